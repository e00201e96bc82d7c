"""Writes what is known of an environment as a matrix."""

import json
import re
from datetime import date

from packaging.version import InvalidVersion, Version

from benchgrid.adopt.capture.model import Captured, Reason
from benchgrid.adopt.capture.names import INSTALLERS
from benchgrid.axes import AXES, DEFAULTS


def as_matrix(captured: Captured, as_of: date | None = None) -> str:
    """Returns the text of a matrix. Every value is quoted, and every comment is one line."""
    requirements, values = _requirements(captured), captured.values
    lines = [
        "# An environment, written by `benchgrid capture`. Point `suites` at the tests to run in it.",
        "version: 1",
    ]
    if "python" not in values:
        default = DEFAULTS["python"]
        lines.append(
            f"# The report names no Python that a cell can have. Set `python` if it is not {default}."
        )
    lines += [f"{axis}: {json.dumps(values[axis])}" for axis in AXES if axis in values]
    if as_of:
        lines.append(f"as_of: {as_of.isoformat()}")
    lines += [
        f"# {re.sub(r'[^ -~]', '?', note)}" for note in (*captured.notes, *captured.describe_left_out())
    ]
    if requirements:
        lines += ["pip:", *(f"  - {requirement}" for requirement in requirements)]
    if captured.doubtful:
        lines += _doubtful(captured, has_key=bool(requirements))
    if captured.env:
        lines += ["env:", *(f"  {name}: {json.dumps(value)}" for name, value in sorted(captured.env.items()))]
    return "\n".join([*lines, "suites:", "  tests: .", ""])


def _doubtful(captured: Captured, *, has_key: bool) -> list[str]:
    """Returns the comments that become items of `pip` once their marks are removed."""
    lines = [
        "# These names are guesses. Before you take one in, check that it is the package that the report means."
    ]
    if not has_key:
        lines.append("# pip:")
    for name, version in sorted(captured.doubtful.items()):
        pin = json.dumps(f"{name}=={version}")
        lines.append(f"  # - {pin}" if has_key else f"#   - {pin}")
    return lines


def _requirements(captured: Captured) -> list[str]:
    """Returns the items of `pip`, and notes each package with an invalid version as left out."""
    items = []
    for name, version in sorted(captured.packages.items()):
        if name in INSTALLERS or name in captured.addresses:
            continue
        try:
            pin = json.dumps(f"{name}=={Version(version).public}")
        except InvalidVersion:
            captured.leave_out(name, Reason.BAD_VERSION)
        else:
            items.append(f"{pin}  # unchecked: no index answered" if name in captured.unchecked else pin)
    return [*items, *map(json.dumps, captured.addresses.values())]
