"""Keeps the result of each trial of an investigation, so that a command which is run again repeats none."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchgrid.probe.protocol.execution import Execution
from benchgrid.probe.protocol.messages import Json, Message
from benchgrid.results import journal
from benchgrid.run.executor import TrialResult
from benchgrid.run.trial import Trial


@dataclass
class StoredTrial(Message):
    """A trial and its result, as one line of the journal."""

    KIND = "trial"

    key: str
    setup: str
    trial: Json
    result: TrialResult

    def to_json(self) -> Json:
        executions = [execution.to_json() for execution in self.result.executions]
        return {**super().to_json(), "result": {**vars(self.result), "executions": executions}}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        result = fields["result"]
        executions = list(map(Execution.from_json, result["executions"]))
        stored = TrialResult(executions, result["collected"], result["error"], result["broken_claim"])
        return cls(fields["key"], fields["setup"], fields["trial"], stored)


class TrialCache:
    """The trials in a folder's journal.

    The first release stored counts of another kind there. They stay, but are not used, since they do not
    say with which variables they were made.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._asked: Counter[str] = Counter()
        with journal.reporting_damage(folder):
            objects = [
                fields for fields in journal.read_objects(folder) if fields["event"] == StoredTrial.KIND
            ]
            self._results = {stored.key: stored.result for stored in map(StoredTrial.from_json, objects)}

    def result_of(self, trial: Trial, setup: str, execute: Callable[[Trial], TrialResult]) -> TrialResult:
        """Returns a further result of a trial: a stored one that this command has not had yet, or a new one."""
        if not self.unused(trial):
            self.add(trial, setup, execute(trial))
        self._asked[trial.digest] += 1
        return self._results[_key(trial, self._asked[trial.digest])]

    def unused(self, trial: Trial) -> int:
        """Counts the stored results of a trial that this command has not had yet."""
        asked = self._asked[trial.digest]
        return next(n for n in itertools.count() if _key(trial, asked + n + 1) not in self._results)

    def add(self, trial: Trial, setup: str, result: TrialResult) -> None:
        """Stores a result, which `result_of` gives after those that are stored already."""
        key = _key(trial, self._asked[trial.digest] + self.unused(trial) + 1)
        self._results[key] = result
        journal.append(self._folder, StoredTrial(key, setup, trial.describe(), result))


def _key(trial: Trial, number: int) -> str:
    """Returns the key of a result. The same trial again is a new sample, so its number is a part of that."""
    return f"{trial.digest[:20]}-{number}"
