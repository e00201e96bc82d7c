"""The answer of `why`: its verdict, what it takes to show the failure, and how it is stored."""

import contextlib
import json
import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchgrid.causes.conclusions import LeakedState, RuledOut, Untested
from benchgrid.causes.evidence import is_numeric
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.sampling import Count, SamplingPolicy
from benchgrid.causes.wording import Wording
from benchgrid.factors.kinds import gpu, kind_of, machine
from benchgrid.factors.kinds.axis import values_of
from benchgrid.factors.kinds.earlier_test import EARLIER_TEST
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.setup import (
    Difference,
    Factor,
    Setup,
    Value,
    passing_values,
)
from benchgrid.findings import rates
from benchgrid.findings.failures import FailureText
from benchgrid.findings.words import plural
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json
from benchgrid.results.answers import INCONCLUSIVE

_OF_CHANGES = ("axis", "package", "setting", "machine")
"""The verdicts whose `cause` is a list of changes."""


@dataclass
class Answer:
    """What an investigation has concluded."""

    failure: RecordedFailure
    oracle: Oracle
    witness: Setup
    """The recorded set-up, with whatever else it takes for the test to fail."""
    tests: list[TestId]
    """The test, and then the others that have been shown to share its cause."""
    cause: list[Pair] = field(default_factory=list)
    """A pair of set-ups for each part of the smallest difference. The first gives the verdict."""
    state: LeakedState | None = None
    conditions: list[Pair] = field(default_factory=list)
    """Other single changes with which the test passes."""
    untested: list[Untested] = field(default_factory=list)
    has_measured: bool = False
    """Whether the test has failed by itself, and its rate is known."""
    has_fixed_hash_seed: bool = False
    is_complete: bool = False
    """Whether every lead that applies has been followed to its end."""
    ran_out_of_time: bool = False
    processes: int = 0
    trace: Json | None = None
    """The answer of `trace`."""
    command: str = ""
    """A command that shows the failure."""
    rebuilt: Setup | None = None
    """For a failure from another machine, as much of its software as could be had here."""
    _ruled_out: dict[str, RuledOut] = field(default_factory=dict)

    def note(self, conclusion: RuledOut | Untested) -> None:
        if isinstance(conclusion, RuledOut):
            self._ruled_out.setdefault(conclusion.text, conclusion)
        elif conclusion not in self.untested:
            self.untested.append(conclusion)

    @contextlib.contextmanager
    def counting_processes(self) -> Iterator[None]:
        """Counts the processes of a block as this answer's, since answers may share a runner."""
        before = self.oracle.runner.processes
        try:
            yield
        finally:
            self.processes += self.oracle.runner.processes - before

    def take_over(self, earlier: Json) -> None:
        """Keeps what a stored answer with the same cause has found besides."""
        self.tests = list(dict.fromkeys([*self.tests, *earlier.get("tests", [])]))
        trace = earlier.get("trace")
        if isinstance(trace, dict) and trace.get("causes") and self.cause:
            self.trace = trace

    def take(self, pairs: Sequence[Pair], witness: Setup) -> None:
        """Takes the minimiser's pairs as the cause."""
        self.cause, self.witness = [], witness
        for pair in pairs:
            factor, passing, _ = pair.differences[0]
            if pair.is_adjacent or not kind_of(factor).blames_one_step:
                self.cause.append(pair)
            else:
                described = kind_of(factor).describe(factor, passing)
                self.note(
                    Untested(f"which {factor.name} it is: it passes with {described}", has_passed_there=True)
                )

    # The verdict.

    @property
    def verdict(self) -> str:
        if self.cause:
            return self._verdict_of(self.cause[0])
        return self._without_a_cause()[0]

    @property
    def summary(self) -> str:
        if not self.cause:
            return self._without_a_cause()[1]
        sentences = [self._words.of_cause(self.verdict, self.cause[0], self._first_differences())]
        for pair in self.cause:
            if pair.failed.trial.placement.fit.gpus and pair.passed.trial.placement.fit.gpus:
                sentences += filter(
                    None, [gpu.meaning_of(each.factor, each.passing) for each in pair.differences]
                )
        for pair in self.cause:
            if pair not in self._first_parts():
                sentences.append(self._words.of_further_part(self._verdict_of(pair), pair))
        if self.ran_out_of_time and self.verdict == "package" and not self.cause[0].is_adjacent:
            sentences.append(self._words.of_narrowest_range().strip())
        flake = self.oracle.count(self.cause[0].passing)
        if flake.failures and self.verdict != "order":
            sentences.append(f"It is also flaky: even then it {flake}.")
        if self.failure.is_hunt or self.failure.is_from_elsewhere:
            for stand_in in self.cause[0].failed.trial.placement.fit.stand_ins:
                sentences.append(f"That rests on a stand-in: {stand_in}.")
        return " ".join(sentences)

    @property
    def is_conclusive(self) -> bool:
        return self.verdict not in INCONCLUSIVE

    @property
    def certainty(self) -> str:
        """A sentence on the runs that the verdict rests on."""
        if not self.cause:
            setups = len({self.oracle.trial(setup).digest for setup in self.oracle.tried})
            return f"That rests on {plural(self.oracle.runs, 'run')} in {plural(setups, 'set-up')}."
        failing, passing = (
            self.oracle.count(side) for side in (self.cause[0].failing, self.cause[0].passing)
        )
        return (
            f"Confirmed both ways: it failed {failing.failures:,} of {failing.runs:,} runs with the cause, "
            f"and {passing.failures:,} of {passing.runs:,} without."
        )

    @property
    def line(self) -> str | None:
        """The project's line that `trace` has found, or else its innermost line in the traceback."""
        if self.trace and self.trace["causes"]:
            return str(self.trace["causes"][0]["site"])
        failures = self.oracle.evidence(self.cause[0].failing).failures if self.cause else []
        # The run of a hunt has no failure to show.
        failure = failures[-1] if self.failure.is_hunt and failures else self.failure.result
        caller = FailureText.of(failure.message, failure.details).caller
        return str(caller) if caller else None

    def source_at(self, site: str) -> str:
        """Returns the text of a line, unless the sources have changed since the run."""
        file, _, number = site.rpartition(":")
        snapshot = self.oracle.runner.executor.snapshot
        if not self.oracle.runner.has_sources_of(self.failure.record) or not number.isdecimal():
            return ""
        return linecache.getline(str(snapshot.root / file), int(number)).strip()

    @property
    def ruled_out(self) -> list[str]:
        texts = list(self._ruled_out)
        if self.has_measured and self._alone.always:
            what = "chance" if self.has_fixed_hash_seed else "chance, and the hash seed"
            texts.insert(0, f"{what}: it fails in every new process")
        return texts

    @property
    def pair_to_trace(self) -> Pair | None:
        """The first part of the cause that leaves the order of tests as it is, if `trace` may find a line for it."""
        for pair in self.cause:
            if self._verdict_of(pair) in _OF_CHANGES and self.failure.is_pytest_test:
                return pair
        return None

    @property
    def fails_only_elsewhere(self) -> bool:
        """Whether the test has failed on another machine, and nothing here has made it do so."""
        return self.failure.is_from_elsewhere and not (self.cause or self._alone.failures)

    @property
    def can_be_traced(self) -> bool:
        """Whether numbers that differ between two set-ups fail the test."""
        if self.fails_only_elsewhere:
            return self.failure.recording is not None and self.oracle.has_seen_a_pass
        pair = self.pair_to_trace
        if not pair:
            return False
        # `assert torch.equal(a, b)` need show no number.
        return is_numeric(pair.failed.failures[-1]) or pair.differences[0].factor.name == "determinism"

    @property
    def _words(self) -> Wording:
        return Wording(self.failure, self.oracle, self.state)

    @property
    def _alone(self) -> Count:
        return self.oracle.count(self.failure.setup)

    def _verdict_of(self, pair: Pair) -> str:
        factor, passing, _ = pair.differences[0]
        if factor.kind == EARLIER_TEST and passing is not None:
            return "needs"
        if factor.kind == "axis" and len(values_of(factor.name, self.failure.matrix)) < 2:
            return "setting"  # The matrix does not vary it.
        return kind_of(factor).verdict

    def _without_a_cause(self) -> tuple[str, str]:
        if self.has_measured and self._alone.is_mixed:
            return "flaky", f"It is flaky by itself: {rates.describe(*self._alone)}."
        if self.trace and self.trace["causes"]:
            return "operation", self._passes_here()
        if not self.is_complete:
            return "inconclusive", f"No cause was established.{self._words.of_narrowest_range()}"
        if self._alone.failures:
            has_passed = self.failure.passes or self.oracle.has_seen_a_pass
            if has_passed or any(each.has_passed_there for each in self.untested):
                text = "It fails alone every time here. It has also passed, and what differed then was not found."
                return "inconclusive", text
            return (
                "always",
                "It fails alone, every time, with every setting tried. Look at the test and the code.",
            )
        if self.oracle.has_seen_a_failure:
            return (
                "inconclusive",
                "It passes alone. It has failed again here, but what that takes was not found.",
            )
        if self.failure.is_hunt:
            return "not-reproduced", "Nothing that was tried made it fail."
        if other_way := self.oracle.evidence(self.failure.setup).other_way:
            return "not-reproduced", f"It now fails in another way ({other_way}). Run the matrix again."
        if self.failure.is_from_elsewhere:
            advice = (
                "" if self.failure.recording else " If numbers differ, ask for a file from `run --record`."
            )
            return "not-reproduced", self._passes_here() + advice
        summary = "It did not fail again here, alone or in its recorded order."
        if not self.oracle.runner.has_sources_of(self.failure.record):
            summary += " The sources have changed since, which may have mended it. Run the tests again."
        return "not-reproduced", summary

    def _passes_here(self) -> str:
        left = dict.fromkeys(each.difference for each in self.untested if each.difference)
        if not left:
            return "It passes here, though all that their run has recorded of its set-up was rebuilt."
        return f"It passes here, with all of their set-up that could be rebuilt. What is left: {'; '.join(left)}."

    def _first_parts(self) -> list[Pair]:
        """Returns the parts of the cause that its verdict speaks of."""
        verdicts = _OF_CHANGES if self.verdict in _OF_CHANGES else [self.verdict]
        return [pair for pair in self.cause if self._verdict_of(pair) in verdicts]

    def _first_differences(self) -> list[Difference]:
        found = []
        for pair in self._first_parts():
            for each in pair.differences:
                # A pair that was not split can have several kinds.
                if self.verdict in _OF_CHANGES or each.factor.kind == pair.differences[0].factor.kind:
                    found.append(each)
        return found

    # What it takes to show the failure.

    @property
    def runs_to_fail(self) -> int:
        """How many runs of the witness are all but sure to show the failure."""
        count = self.oracle.count(self.witness) if self.cause or self.has_measured else Count()
        return SamplingPolicy.for_count(count).runs if count.failures else 1

    @property
    def witness_anywhere(self) -> Setup:
        """The witness, with the settings of its machine that it takes, so that it fails in another shell too."""
        recorded = {} if self.failure.is_from_elsewhere else machine.factors_of(self.failure.record.machine)
        stated: dict[Factor, Value] = {}
        for pair in self.cause:
            for factor, _, failing in pair.differences:
                if machine.is_in_home(factor):
                    stated[machine.HOME] = recorded.get(machine.HOME)
                elif factor.kind == "machine" and machine.can_vary(factor) and factor in recorded:
                    stated[factor] = failing
        return Setup({**stated, **self.witness})

    # JSON.

    def to_json(self) -> Json:
        """Returns the answer as `why --json` prints it.

        test, suite, cell: The failure that was investigated.
        tests: That test, and the others that were shown to share its cause.
        factors: The whole smallest difference, each part as `{kind, name, passing, failing}`. A `kind` is
            `axis`, `suite`, `package`, `date`, `commit`, `variable`, `argument`, `limit`, `earlier test`,
            `neighbour`, `seed`, `fill` or `machine`. Null means unset, and `***` hides a value from the
            machine.
        verdict, cause: The kind of answer, which the first factor decides, and its details.
        conditions: Other changes that also make it pass, each as `{name, passing, failing}`.
        line: The line that `trace` found, or else the project's innermost line in the traceback.
        trace: The answer of `trace`, or null.
        command: A command that shows the failure. If only another machine has it, this is for that machine,
            or empty.
        summary, evidence, ruled_out, untested: The text of the answer, and its experiments.
        runs, processes: The runs of the test, and all the test processes that the answer took.
        """
        factors = {}
        for pair in self.cause:
            for each in pair.differences:
                change = {"kind": each.factor.kind, **_change(each)}
                factors[json.dumps(change)] = change  # A test that must run three times is listed once.
        conditions = []
        for pair in self.conditions:
            conditions += [_change(each) for each in pair.differences]
        return {
            "verdict": self.verdict,
            "cause": self._details(),
            "factors": list(factors.values()),
            "conditions": conditions,
            "ruled_out": self.ruled_out,
            "untested": [each.text for each in self.untested],
            "runs": self.oracle.runs,
            "command": (self.trace or {}).get("command") or self.command,
            "test": self.failure.test,
            "cell": self.failure.cell.name,
            "suite": self.failure.suite.name,
            "summary": self.summary,
            "processes": self.processes,
            "tests": self.tests,
            "line": self.line,
            "trace": self.trace,
            "evidence": [
                {"experiment": what, **count._asdict()} for what, count in self.oracle.listed.items()
            ],
        }

    def _details(self) -> Json | None:
        """Returns the `cause` of the JSON, whose shape depends on the verdict.

        axis, package, setting, machine: `{changes}`, each as `{name, passing, failing}`. A variable, an
            argument, a timeout and an axis that the matrix does not vary are each a `setting`.
        commit: `{commit, subject}`. The hash is null for changes that are not committed.
        order: `{tests, state}`: what must run first, and what it leaves behind. A file stands for its import.
            `grows` lists resources that built up.
        needs: `{tests}`: it fails alone, and passes once these have run.
        concurrency: `{tests}`: it fails while these run at the same time.
        uninitialised: `{site}`: where the unfilled array is made, or null.
        seed: `{generators, passing, failing, runs, failures}`. The counts are those without a seed.
        operation: `{operations}`, each as `{operation, site}`: another machine's results for these make it
            fail here.
        flaky: `{runs, failures}`: it fails now and then, and nothing stopped that.
        always: Null. It has passed in no stored run and no trial.
        not-reproduced, inconclusive: Null. It never failed here, or no cause was confirmed. The exit code is
            1.
        """
        if self.verdict == "flaky":
            return {"runs": self._alone.runs, "failures": self._alone.failures}
        if self.trace and self.verdict == "operation":
            return {
                "operations": [
                    {key: each[key] for key in ("operation", "site")} for each in self.trace["causes"]
                ]
            }
        if not self.cause:
            return None
        differences = self._first_differences()
        _, passing, failing = differences[0]
        names = list({each.factor.name: None for each in differences})
        match self.verdict:
            case "order":
                state = self.state or LeakedState()
                return {
                    "tests": names,
                    "state": [_change(each) for each in (*state.needed, *state.alternatives)],
                    **({"grows": [_change(each) for each in state.grows]} if state.grows else {}),
                }
            case "needs":
                return {"tests": names}
            case "concurrency":
                return {"tests": [failing]}
            case "seed":
                seeds = {"passing": passing and int(str(passing)), "failing": failing and int(str(failing))}
                return {
                    "generators": [name for name in names if name != SEED.name],
                    **seeds,
                    **self._alone._asdict(),
                }
            case "uninitialised":
                return {"site": None if names == [FILL.name] else names[0]}
            case "commit":
                return {"commit": failing, "subject": self._words.subject_of(failing)}
        return {"changes": [_change(each) for each in differences]}

    def to_stored(self) -> Json:
        stored = self.to_json()
        if setups := self.setups_to_store():
            stored["setups"] = setups
        if self.rebuilt:
            stored["rebuilt"] = self.rebuilt.to_json()
        return stored

    def setups_to_store(self) -> Json | None:
        """Returns the set-ups that `repro` and `trace` start from, as they are once read back."""
        if not (self.cause or self.verdict == "flaky"):
            return None
        pair = self.pair_to_trace
        setups = {
            "failing": self.witness_anywhere.to_json(),
            "cure": Setup(passing_values(pair.differences) if pair else {}).to_json(),
            "runs": self.runs_to_fail,
            "in_one_process": self.oracle.repeats_in_one_process and self.witness == self.failure.setup,
        }
        # An old release may work only with the other packages of its time.
        if pair and kind_of(pair.differences[0].factor).moves_together:
            setups["sides"] = [pair.passing.to_json(), pair.failing.to_json()]
        stored: Json = json.loads(json.dumps(setups))
        return stored


def _change(difference: Difference) -> Json:
    factor, passing, failing = difference
    return {
        "name": factor.name,
        "passing": kind_of(factor).show(passing),
        "failing": kind_of(factor).show(failing),
    }
