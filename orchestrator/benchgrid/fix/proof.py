"""Proves a patch: its tests fail without it and pass with it, and the others that it reaches keep their outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.causes.search.sampling import CannotRunError, Count
from benchgrid.causes.trials import TrialRunner
from benchgrid.factors.setup import Setup
from benchgrid.findings.modes import FailureMode
from benchgrid.findings.words import abridged
from benchgrid.fix.case import Case, Effort
from benchgrid.fix.proposal import NoFixError, Proposal
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.execution import FAILING, IDLE, PASSING, Execution, Outcome
from benchgrid.probe.protocol.ids import TestId, file_of, is_phase, overlaps, twin_on_cpu
from benchgrid.probe.protocol.messages import Json
from benchgrid.results.model import headline

_RUNS_TO_BLAME = 3
"""Another test's outcome must differ in so many pairs of runs, since it may be flaky."""


@dataclass
class Proof:
    """The runs that a patch rests on."""

    without: dict[str, Count] = field(default_factory=dict)
    with_it: dict[str, Count] = field(default_factory=dict)
    """What came of its tests in each cell."""
    not_run: dict[str, str] = field(default_factory=dict)
    """Why it was not proved in each other cell."""
    others: set[TestId] = field(default_factory=set)
    """The other tests that have kept their outcomes, or have got better ones."""
    mended: dict[str, set[TestId]] = field(default_factory=dict)
    """Those that it has mended too, in each cell."""

    def to_json(self) -> Json:
        cells = {}
        for name, count in self.with_it.items():
            cells[name] = {"without": self.without[name]._asdict(), "with": count._asdict()}
        return {"cells": cells, "not_run": self.not_run, "other_tests": len(self.others)}


def prove(case: Case, proposal: Proposal) -> Proof:
    """Raises NoFixError unless the patch holds in every cell that can run here."""
    proof = Proof(not_run=dict(case.not_run))
    before, after = case.copy.runner(), case.copy.runner(proposal.files)
    effort = case.effort(is_random=proposal.is_random)
    for name, setup in case.setups.items():
        try:
            _prove_in(name, setup, case, proposal, (before, after), effort, proof)
        except CannotRunError as error:
            if name == case.failure.cell.name and proposal.kind != "bound":
                raise
            proof.not_run[name] = " ".join(str(error).split())
    if not any(count.failures for count in proof.without.values()):
        raise NoFixError("It did not fail again without the patch, so nothing shows that a patch mends it.")
    if not any(count.runs for count in proof.with_it.values()):
        reasons = "".join(f" In {name}: {reason}" for name, reason in proof.not_run.items())
        raise NoFixError(f"With the patch, it ran in no cell.{reasons}")
    return proof


def _prove_in(
    cell: str,
    setup: Setup,
    case: Case,
    proposal: Proposal,
    runners: tuple[TrialRunner, TrialRunner],
    effort: Effort,
    proof: Proof,
) -> None:
    before, after = runners
    setup, patched = case.around_new_bounds(setup) if proposal.kind == "bound" else (setup, setup)
    without = _runs(case, before, setup, proposal.tests, effort)
    lucky = case.answer.witness if cell == case.failure.cell.name and case.is_left_to_chance else None
    if proposal.kind == "bound":
        lucky = None  # It names the old releases.
    if lucky:
        without += _runs(case, before, lucky, proposal.tests[:1], Effort(1))
    proof.without[cell] = _count(without)
    show_progress(f"without the patch, in {cell}: {proof.without[cell]}")

    with_it = _runs(case, after, patched, proposal.tests, effort)
    if lucky:
        with_it += _runs(case, after, lucky, proposal.tests[:1], Effort(1))
    show_progress(f"with the patch, in {cell}: {_count(with_it)}")
    failures = [execution for execution in with_it if execution.outcome in FAILING]
    if failures and cell != case.failure.cell.name and _fail_for_another_cause(failures, without, case):
        proof.not_run[cell] = (
            f"it fails there for another cause, as it did before: {headline(failures[0].message)}"
        )
        return
    if failures:
        raise NoFixError(
            f"With the patch, {failures[0].id} still fails in {cell}: {headline(failures[0].message)}"
        )
    if without and not with_it:
        raise NoFixError(f"With the patch, it no longer runs in {cell}.")
    proof.with_it[cell] = _count(with_it)
    _check_others(cell, setup, patched, case, proposal, runners, proof)


def _runs(
    case: Case, runner: TrialRunner, setup: Setup, tests: Sequence[TestId], effort: Effort
) -> list[Execution]:
    """Returns the executions that stand for some tests. For a file that could not be imported, those are its tests'."""
    ids = {*tests, *map(twin_on_cpu, tests)}
    is_whole = not all(map(case.failure.suite.driver.is_test, tests))
    executions = []
    for process in range(effort.processes):
        if is_whole:
            files = [] if any(is_phase(id) or not id.endswith(".py") for id in map(file_of, tests)) else tests
            made = case.run_whole(runner, setup, files, process)
            # A test in such a file may fail for a cause of its own, which the import has hidden.
            made = [each for each in made if each.id in ids or each.outcome in PASSING or "::" not in each.id]
        else:
            made = case.run(runner, setup, tests, process, effort.repeats)
        for execution in made:
            stands_for_one = any(is_phase(id) or overlaps(id, execution.id) for id in ids)
            # A trial of a few tests need not reach a threshold of coverage.
            is_excused = execution.id == "(session)" and execution.id not in ids
            if (
                execution.outcome not in IDLE
                and (stands_for_one or is_phase(execution.id))
                and not is_excused
            ):
                executions.append(execution)
    return executions


def _count(executions: Sequence[Execution]) -> Count:
    return Count(sum(execution.outcome in FAILING for execution in executions), len(executions))


def _fail_for_another_cause(failures: Sequence[Execution], without: Sequence[Execution], case: Case) -> bool:
    """Checks that some failures were there before the patch, and that none is of the kind that it is to mend."""
    known = {(each.id, headline(each.message)) for each in without if each.outcome in FAILING}
    exceptions = {mode.exception for mode in case.failure.modes}
    for failure in failures:
        if (failure.id, headline(failure.message)) not in known or FailureMode.of(
            failure, ""
        ).exception in exceptions:
            return False
    return True


def _check_others(
    cell: str,
    setup: Setup,
    patched: Setup,
    case: Case,
    proposal: Proposal,
    runners: tuple[TrialRunner, TrialRunner],
    proof: Proof,
) -> None:
    """Runs all that the patch reaches. Raises NoFixError if one has become worse."""
    before, after = runners
    if proposal.kind == "bound" and before.resolve(setup).packages == after.resolve(patched).packages:
        return
    tests = [] if proposal.reaches_whole_suite else proposal.tests

    def outcomes(runner: TrialRunner, setup: Setup, process: int) -> dict[TestId, Outcome]:
        return {each.id: each.outcome for each in case.run_whole(runner, setup, tests, process)}

    # The stored run usually shows that nothing is worse, which saves running the suite as it was.
    old = {id: outcome for id, outcome in case.recorded.get(cell, {}).items() if _is_reached(id, tests)}
    new = outcomes(after, patched, 0)
    is_covered = all(id in old or outcome in PASSING for id, outcome in new.items())
    if not (old and is_covered) or _worse(old, new):
        old = outcomes(before, setup, 0)
    worse = _worse(old, new)
    for process in range(1, _RUNS_TO_BLAME):
        if worse:
            worse &= _worse(outcomes(before, setup, process), outcomes(after, patched, process))
    if worse:
        raise NoFixError(f"The patch would change the outcome of {abridged(sorted(worse))} in {cell}.")
    show_progress(f"with the patch, in {cell}: {len(new):,} tests keep their outcomes")
    proof.others |= new.keys() - proposal.tests
    proof.mended[cell] = {id for id in old if old[id] in FAILING and new.get(id, Outcome.PASSED) in PASSING}


def _is_reached(id: TestId, tests: Sequence[TestId]) -> bool:
    return not tests or file_of(id) in map(file_of, tests)


def _worse(old: Mapping[TestId, Outcome], new: Mapping[TestId, Outcome]) -> set[TestId]:
    return {id for id in old.keys() | new.keys() if _is_worse(old.get(id), new.get(id), id)}


def _is_worse(old: Outcome | None, new: Outcome | None, id: TestId) -> bool:
    if old is None:
        # A test that could not be imported before may fail now. A file or a phase that went well had no outcome.
        return new in FAILING and "::" not in id
    if old in FAILING or old is Outcome.XFAILED:
        return old is Outcome.XFAILED and new in FAILING
    return old in PASSING and new not in PASSING and new is not Outcome.XFAILED
