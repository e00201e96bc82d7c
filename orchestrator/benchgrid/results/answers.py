"""The answers that `why` has stored with a run, as the reports show them."""

import contextlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

FOLDER = "experiments"
PATCH = "fix.patch"
"""The file in that folder with the last patch that `fix` proved."""
INCONCLUSIVE = ("inconclusive", "not-reproduced")


class _TracedOperation(BaseModel):
    operation: str
    site: str


class _Trace(BaseModel):
    causes: list[_TracedOperation]
    amplifier: _TracedOperation | None = None


class StoredAnswer(BaseModel):
    """The part of an answer's JSON that reports use."""

    test: str
    cell: str
    verdict: str
    summary: str
    suite: str = ""
    command: str = ""
    factors: list[dict[str, Any]] = []
    tests: list[str] = []
    """The tests that were shown to share the cause. Some stored answers have only their `test`."""
    line: str | None = None
    trace: _Trace | None = None

    @property
    def ids(self) -> list[str]:
        return self.tests or [self.test]

    @property
    def text(self) -> str:
        """The cause, and the operation behind it if that is known."""
        if self.verdict in INCONCLUSIVE:
            return f"`why` found no cause. {self.summary}"
        sentences = [f"Cause ({self.verdict}): {self.summary}"]
        if self.trace and self.trace.causes:
            operations = " and ".join(f"{each.operation} at {each.site}" for each in self.trace.causes)
            sentences.append(f"The difference arises in {operations}.")
        if self.trace and self.trace.amplifier:
            sentences.append(f"{self.trace.amplifier.operation} at {self.trace.amplifier.site} amplifies it.")
        return " ".join(sentences)


def read_files(run: Path) -> list[Any]:
    """Returns the JSON of each answer about a run, the newest first. A damaged one is left out."""
    found = []
    for file in sorted((run / FOLDER).glob("why-*.json"), key=lambda file: -file.stat().st_mtime_ns):
        with contextlib.suppress(OSError, ValueError):
            found.append(json.loads(file.read_bytes()))
    return found


def read_answers(runs: Iterable[Path]) -> list[StoredAnswer]:
    """Returns the answers about some runs, less any that says nothing beside a better or a newer one."""
    answers = []
    for run in runs:
        for fields in read_files(run):
            with contextlib.suppress(ValidationError):
                answers.append(StoredAnswer.model_validate(fields))
    return _without_repeats(sorted(answers, key=lambda answer: answer.verdict in INCONCLUSIVE))


def _without_repeats(answers: Sequence[StoredAnswer]) -> list[StoredAnswer]:
    kept = []
    answered: set[tuple[str, str, str]] = set()
    for answer in answers:
        about = {(answer.cell, answer.suite, id) for id in answer.ids}
        if not about <= answered:
            kept.append(answer)
        answered |= about
    return kept
