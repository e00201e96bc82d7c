"""Reads the cause that `why` has stored, from which `repro` and `trace` start."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchgrid.causes.failure import RecordedFailure
from benchgrid.factors.kinds import kind_of
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.kinds.variable import HASH_SEED_FACTOR
from benchgrid.factors.setup import (
    Factor,
    Setup,
    Value,
)
from benchgrid.probe.protocol.ids import file_of
from benchgrid.probe.protocol.messages import Json
from benchgrid.results import answers


@dataclass(frozen=True)
class StoredCause:
    """What `why` has stored about a failure."""

    failing: Setup
    cure: Setup
    """The values that make the test pass in that set-up, if they leave its order as it is."""
    runs: int = 1
    """How many runs are all but sure to show the failure."""
    in_one_process: bool = False
    sides: Sequence[Setup] = ()
    """For a release, the set-up just before it and the one with it."""


def stored_json(failure: RecordedFailure) -> Json:
    """Returns the newest answer that covers a failure, which may be another test's, or an empty one."""
    suite = failure.suite.name
    for stored in answers.read_files(failure.folder):
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            is_there = stored["cell"] == failure.cell.name and stored.get("suite", suite) == suite
            if is_there and failure.test in stored.get("tests", [stored["test"]]):
                return dict(stored)
    return {}


def stored_cause(failure: RecordedFailure) -> StoredCause | None:
    stored = stored_json(failure)
    try:
        if "setups" not in stored:
            return _migrated(stored, failure)
        setups = stored["setups"]
        failing, cure = Setup.from_json(setups["failing"]), Setup.from_json(setups["cure"])
        sides = [Setup.from_json(rows) for rows in setups.get("sides", [])]
        for factor in itertools.chain(failing, cure, *sides):
            kind_of(factor)  # It raises KeyError for a kind that this version lacks.
        return StoredCause(failing, cure, int(setups["runs"]), bool(setups["in_one_process"]), sides)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None  # `repro` and `trace` can do without an answer that is absent or damaged.


def stored_rebuilt(failure: RecordedFailure) -> Setup | None:
    """Returns as much of another machine's software as `why` could have here."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return Setup.from_json(stored_json(failure)["rebuilt"])
    return None


def _migrated(stored: dict[str, Any], failure: RecordedFailure) -> StoredCause | None:
    """Reads an answer that has no set-ups, but a `cause`, and perhaps the trial that failed."""
    cause, trial = stored["cause"], stored.get("failing_trial", {})
    if not cause:
        return None
    failing = failure.setup
    if stored["verdict"] == "order":
        tests = trial.get("tests", [*cause["tests"], failure.test]) * trial.get("repeat", 1)
        imports = [file for file in trial.get("files", []) if file not in map(file_of, tests)]
        failing |= earlier(imports + tests[:-1])
    if stored["verdict"] == "seed":
        failing |= {SEED: str(cause["failing"])}

    cure: dict[Factor, Value] = {}
    for change in cause.get("changes", []):
        name, passing = change["name"], change["passing"]
        if stored["verdict"] == "package":
            cure[Factor("package", name)] = passing and f"=={passing}"
        elif name in failure.cell.values:
            cure[Factor("axis", name)] = passing
        else:
            cure[Factor("variable", name)] = passing
        if name == HASH_SEED_FACTOR.name:
            failing |= {HASH_SEED_FACTOR: change["failing"]}
    is_flaky = stored["verdict"] == "flaky"
    runs = int(stored.get("runs_to_fail", 1)) if is_flaky or trial.get("repeat", 1) == 1 else 1
    return StoredCause(failing, Setup(cure), runs, is_flaky and trial.get("repeat", 1) > 1)
