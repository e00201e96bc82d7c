"""The answer of `why`: its verdict, what stands behind it, and how it is stored."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.causes.conclusions import (
    Cause,
    Conclusion,
    Condition,
    Factor,
    RuledOut,
    Untested,
    Verdict,
)
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.history import ids_before_last
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.symptoms import is_numeric
from benchgrid.files import digest, write_atomically
from benchgrid.matrix.overrides import as_options
from benchgrid.probe.protocol.ids import is_phase
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.protocol.requests import HASH_SEED
from benchgrid.run.trial import Trial


@dataclass
class Answer:
    """What the experiments have concluded so far."""

    investigation: Investigation
    conditions: list[Condition] = field(default_factory=list)
    ruled_out: list[RuledOut] = field(default_factory=list)
    untested: list[Untested] = field(default_factory=list)
    is_complete: bool = False
    """Whether every experiment that applies has run to its end."""

    def add(self, conclusion: Conclusion) -> None:
        match conclusion:
            case Cause():
                self.investigation.cause = conclusion
            case Condition():
                self.conditions.append(conclusion)
            case RuledOut():
                self.ruled_out.append(conclusion)
            case Untested() if conclusion not in self.untested:
                self.untested.append(conclusion)

    @property
    def cause(self) -> Cause | None:
        return self.investigation.cause

    @property
    def verdict(self) -> Verdict:
        return self._verdict_and_summary()[0]

    @property
    def summary(self) -> str:
        return self._verdict_and_summary()[1]

    @property
    def is_conclusive(self) -> bool:
        return self.verdict not in (Verdict.INCONCLUSIVE, Verdict.NOT_REPRODUCED)

    @property
    def can_be_traced(self) -> bool:
        """Whether numbers that differ between two set-ups fail the test, so that `trace` may find the line."""
        cause = self.cause
        if not cause or cause.verdict not in (Verdict.AXIS, Verdict.PACKAGE, Verdict.SETTING):
            return False
        return self.investigation.failure.is_pytest_test and is_numeric(cause.failing.failures[-1])

    def command(self, single_command: Sequence[str]) -> str:
        """Returns a command that shows the failure, from the start of one that runs its cell."""
        investigation, failure = self.investigation, self.investigation.failure
        words, runs, tests = list(single_command), investigation.policy.runs, [failure.test]
        needs_processes, overrides = investigation.fresh, dict(failure.request.overrides)
        if self.cause:
            trial = self.cause.trial
            overrides |= self.cause.overrides
            order = [*ids_before_last(trial, failure.test), failure.test]
            tests = [*(id for id in dict.fromkeys(order) if id != failure.test), failure.test]
            # A test that must run several times first is repeated, with all the others.
            in_one_process = max(Counter(order).values())
            runs = max(self.cause.runs, in_one_process)
            needs_processes = needs_processes and trial.repeat == in_one_process == 1
        if len(failure.cell.suites) > 1:
            words += ["--suite", failure.suite.name]
        words += as_options(overrides)
        if runs > 1:
            words += ["--repeat", str(runs), "--fresh"] if needs_processes else ["--repeat", str(runs)]
        if named := [id for id in tests if not is_phase(id)]:
            # xdist would give each test or repeat to another process.
            in_order = ["-n0"] if failure.has_xdist and (len(named) > 1 or runs > 1) else []
            words += ["--", *investigation.pytest_options, *in_order, *named]
        return shlex.join(words)

    def to_json(self, command: str) -> Json:
        investigation = self.investigation
        return {
            "verdict": self.verdict,
            "cause": self.cause and self.cause.details,
            "conditions": [factor._asdict() for each in self.conditions for factor in each.factors],
            "ruled_out": [each.text for each in self.ruled_out],
            "untested": [each.text for each in self.untested],
            "runs": investigation.runner.runs,
            "command": command,
            "test": investigation.failure.test,
            "cell": investigation.failure.cell.name,
            "summary": self.summary,
            "processes": investigation.runner.processes,
            "evidence": [
                {"experiment": what, **count._asdict()} for what, count in investigation.counts.items()
            ],
        }

    def store(self, command: str) -> None:
        """Stores the answer beside the experiments, with the trial that fails, for `repro`."""
        stored = self.to_json(command)
        # A reproducer has no instruments, and only the cell's own settings and a hash seed.
        if self.cause and self.cause.overrides.keys() <= {HASH_SEED}:
            stored |= {"failing_trial": self.cause.trial.describe(), "runs_to_fail": self.cause.runs}
        write_atomically(_file_of_answer(self.investigation.failure), json.dumps(stored, indent=1))

    def _verdict_and_summary(self) -> tuple[Verdict, str]:
        investigation = self.investigation
        if self.cause:
            return self.cause.verdict, self.cause.summary
        if not self.is_complete:
            return Verdict.INCONCLUSIVE, "No cause was established."
        if investigation.is_hunting:
            return Verdict.NOT_REPRODUCED, "Nothing that was tried made it fail."
        if not investigation.fails_alone:
            if other_way := investigation.other_failure_alone:
                return (
                    Verdict.NOT_REPRODUCED,
                    f"It now fails in another way ({other_way}). Run the matrix again.",
                )
            return Verdict.NOT_REPRODUCED, "It did not fail again here, alone or in its recorded order."
        if investigation.is_flaky_alone:
            return Verdict.INCONCLUSIVE, "It fails alone nearly every time, but it has also passed here."
        has_passed = investigation.failure.passes or investigation.has_seen_a_pass
        if has_passed or any(each.is_lead for each in self.untested):
            summary = (
                "It fails alone every time here. It has also passed, and what differed then was not found."
            )
            return Verdict.INCONCLUSIVE, summary
        return (
            Verdict.ALWAYS,
            "It fails alone, every time, with every setting tried. Look at the test and the code.",
        )


def stored_failing_trial(investigation: Investigation) -> tuple[Trial, int] | None:
    """Returns the trial that `why` found to fail, for the sources as they are now, and the runs that it needs."""
    failure, runner = investigation.failure, investigation.runner
    try:
        stored = json.loads(_file_of_answer(failure).read_bytes())
        if described := stored.get("failing_trial"):
            trial = replace(
                runner.trial(investigation.failing, [failure.test], described.get("repeat", 1)),
                tests=tuple(described["tests"]),
                files=tuple(described["files"]),
            )
            # Of the variables, only a hash seed can be the experiment's and not the matrix's.
            seed = {name: value for name, value in described["variables"].items() if name == HASH_SEED}
            return replace(trial, variables={**seed, **trial.variables}), int(stored["runs_to_fail"])
        if stored["verdict"] == Verdict.ORDER:  # The first release stored no trial.
            return runner.trial(investigation.failing, [*stored["cause"]["tests"], failure.test]), 1
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass  # `repro` can do without an answer that is absent or damaged.
    return None


def stored_changes(failure: RecordedFailure) -> tuple[Verdict, list[Factor]] | None:
    """Returns the axes, packages or settings that `why` has named as the cause of a failure, if it has."""
    try:
        stored = json.loads(_file_of_answer(failure).read_bytes())
        return Verdict(stored["verdict"]), [Factor(**change) for change in stored["cause"]["changes"]]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def experiments_folder(failure: RecordedFailure) -> Path:
    return failure.folder / "experiments"


def file_about(failure: RecordedFailure, command: str, suffix: str) -> Path:
    """Returns where a command keeps its answer about a failure."""
    name = digest([[failure.suite.name, failure.test], failure.cell.name])[:12]
    return experiments_folder(failure) / f"{command}-{name}{suffix}"


def _file_of_answer(failure: RecordedFailure) -> Path:
    return file_about(failure, "why", ".json")
