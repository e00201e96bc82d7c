"""Runs a reproducer's trial under plain pytest or plain Python, with no supervisor and no benchgrid.

`trial.json` says what to run. `plugin.py` runs the tests that it lists, and `instruments.py` installs its instruments.
"""

from __future__ import annotations

import json
import os
from typing import Any

TRIAL_VARIABLE = "BENCHGRID_REPLAY"
"""Holds the path of `trial.json`."""


def read_trial() -> dict[str, Any]:
    """Reads `trial.json`, and makes its `root` an absolute path."""
    path = os.path.abspath(os.environ[TRIAL_VARIABLE])
    with open(path, "rb") as file:
        trial: dict[str, Any] = json.load(file)
    trial["root"] = os.path.normpath(os.path.join(os.path.dirname(path), trial["root"]))
    return trial
