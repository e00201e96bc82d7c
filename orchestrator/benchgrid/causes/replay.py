"""The `replay` folder of a reproducer: a trial as JSON, and the part of the probe that runs it."""

import importlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from benchgrid.engines.protocol import probe_files
from benchgrid.probe import NAME_IN_CELL
from benchgrid.probe.protocol.messages import Json
from benchgrid.run.sources.snapshot import FOLDER
from benchgrid.run.trial import Trial

_FOR_THE_ORDER = (
    "__init__.py",
    "gpu/__init__.py",
    "gpu/driver.py",
    "pytest_api/",
    "replay/__init__.py",
    "replay/plugin.py",
)
"""The files of the probe that run tests in a given order, and wait for the GPU after each."""


class HeldInstrument(NamedTuple):
    """One of a trial's instruments, as a reproducer's README presents it."""

    name: str
    summary: str
    settings: Json
    file: str


def held_instruments(trial: Trial) -> list[HeldInstrument]:
    settings = trial.instrument_settings or {}
    held = []
    for name in trial.instruments:
        docstring = importlib.import_module(f"benchgrid.probe.instruments.{name}").__doc__ or ""
        summary = docstring.partition("\n")[0]
        file = f"replay/{NAME_IN_CELL}/instruments/{name}.py"
        held.append(HeldInstrument(name, summary, settings.get(name, {}), file))
    return held


def replay_files(trial: Trial, secrets: Sequence[str], project_modules: Sequence[str]) -> dict[str, str]:
    """Returns the text of each file of the folder. `secrets` has the names of the secret variables."""
    described = {
        "instruments": {each.name: each.settings for each in held_instruments(trial)},
        "repeat": trial.repeat,
        "tests": trial.tests,
        "files": trial.files,
        "root": f"../{FOLDER}",
        "timeout": trial.timeout,
        "framework": trial.placement.cell.values["framework"],
        "project_modules": project_modules,
        "secrets": secrets,
    }
    texts = {"replay/trial.json": json.dumps(described, indent=1) + "\n"}
    for name, path in probe_files():
        if _is_needed(name.removeprefix(f"{NAME_IN_CELL}/"), trial):
            texts[f"replay/{name}"] = path.read_text(encoding="utf-8")
    return texts


def _is_needed(file: str, trial: Trial) -> bool:
    """Checks whether a trial needs a file of the probe. An instrument may use any that runs among the tests."""
    if trial.instruments:
        return not file.startswith("supervisor/")
    return file.startswith(_FOR_THE_ORDER)
