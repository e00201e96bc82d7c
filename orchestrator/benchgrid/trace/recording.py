"""Records the test on both sides, and checks that the traces can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchgrid.factors.kinds.seed import SEED
from benchgrid.probe.protocol.tracing import CALLS, OPERATIONS, Instruction, Place
from benchgrid.results import recordings
from benchgrid.trace.array_store import spread_that_fits
from benchgrid.trace.records import Trace, project_frame, varying_places, where_paths_part
from benchgrid.trace.sides import Side
from benchgrid.trace.tracer import Method, TracedRun, Tracer

_MOST_SEEDS = 12
_RUNS_TO_VARY = 4
HOOKS = ((CALLS, OPERATIONS), (CALLS,), (OPERATIONS,))
"""If tracing changes an outcome, it is tried again with fewer hooks."""


class NoAnswerError(Exception):
    """Says, in whole sentences, why nothing can be named."""


class DisagreementError(NoAnswerError):
    """Two runs on one side have computed other numbers."""


class DoesNotPassError(NoAnswerError):
    """The side on which the test was to pass is of no use, though another may be."""


@dataclass(frozen=True)
class Recording:
    """The two sides with their traces, each of which a second run has matched, but for any `varying` operations."""

    tracer: Tracer
    method: Method
    failing_side: Side
    passing_side: Side
    failing: Trace
    """Its steps hold their distance from the passing side's, where that was measured."""
    passing: Trace
    keeps_outcomes: bool = True
    """Whether the test is known to fail and to pass in them. If not, they show only how the numbers move."""
    varying: Sequence[Place] = ()
    """The operations whose results change from run to run on the failing side."""

    @property
    def is_one_way(self) -> bool:
        """Whether the failing side is another machine's recording, which cannot be given our results."""
        return self.failing_side.recorded is not None

    @property
    def paths_part(self) -> str | None:
        """The site at which the two runs go on to different operations, if they do."""
        if self.is_one_way and CALLS in self.method.hooks:
            # Another device makes other operations for the same calls.
            return where_paths_part(self.failing.only_calls(), self.passing.only_calls())
        return where_paths_part(self.failing, self.passing)


class _WrongOutcomeError(Exception):
    def __init__(self, side: Side, run: TracedRun) -> None:
        self.side, self.run = side, run


def record(tracer: Tracer, failing: Side, passing: Side) -> Recording:
    """Records both sides with as many hooks as keep their outcomes. Raises NoAnswerError."""
    if failing.recorded:
        stored = failing.recorded.stored
        tracer.arrays.add(failing.recorded.folder / recordings.ARRAYS)
        try:
            return _twice(tracer, failing, passing, Method(tuple(stored.hooks), stored.seed))
        except _WrongOutcomeError as wrong:
            raise DoesNotPassError(f"In {passing.name}, the test {wrong.run.outcome} too.") from None

    changed = ""
    for hooks in HOOKS:
        try:
            return _with_seeds(tracer, failing, passing, Method(hooks))
        except _WrongOutcomeError as wrong:
            _check_untraced(tracer, wrong.side, must_fail=wrong.side is failing)
            changed = (
                changed
                or f"In {wrong.side.name} it {wrong.run.outcome} when it was traced, and not otherwise."
            )
    raise NoAnswerError(f"Tracing changes the outcome. {changed}")


def find_varying(tracer: Tracer, side: Side) -> list[Place]:
    """Returns the operations whose results change from run to run, though the seeds are fixed."""
    method = Method(seed=None if SEED in side.setup else 0)
    first = tracer.run(side, method, "traced by itself").read()
    for _ in range(_RUNS_TO_VARY):
        if places := varying_places(first, tracer.run(side, method, "traced again").read()):
            return places
    return []


def record_opened(closed: Recording, regions: frozenset[str], *, keeps_outcomes: bool = True) -> Recording:
    """Records both sides again inside some regions. Raises NoAnswerError if an outcome is to be kept, and changes."""
    method = replace(closed.method, opened=closed.method.opened | regions)
    try:
        return _twice(closed.tracer, closed.failing_side, closed.passing_side, method, keeps_outcomes)
    except _WrongOutcomeError as wrong:
        raise NoAnswerError(f"With that opened, the test {wrong.run.outcome} in {wrong.side.name}.") from None


def keeps_results(closed: Recording, opened: Recording) -> bool:
    """Checks whether the regions, and the calls around them, give the same bits now that they are open."""
    for before, after in ((closed.failing, opened.failing), (closed.passing, opened.passing)):
        made = {digest for step in after.steps.values() for digest in step.outputs}
        calls = (step for step in before.steps.values() if before.place_of(step).is_call)
        if not all(made.issuperset(step.outputs) for step in calls):
            return False
        if any(before.place_of(step).region for step in before.steps_unlike(after)):
            return False
    return True


def _with_seeds(tracer: Tracer, failing: Side, passing: Side, method: Method) -> Recording:
    """Records without seeds, and if the runs differ, with the first seed that keeps both outcomes."""
    if SEED in failing.setup:
        return _twice(tracer, failing, passing, method)
    seeds, earlier = [None, *range(_MOST_SEEDS)], None
    for seed in seeds:
        try:
            return _twice(tracer, failing, passing, replace(method, seed=seed))
        except NoAnswerError:
            if seed is not None:
                raise
        except _WrongOutcomeError as wrong:
            trace = wrong.run.read()
            # Where a seed has changed nothing, the next will not either.
            if seed == seeds[-1] or (earlier and not earlier.first_departure(trace)):
                raise
            earlier = trace
    raise AssertionError("the last seed returns or raises")


def _twice(
    tracer: Tracer, failing: Side, passing: Side, method: Method, keeps_outcomes: bool = True
) -> Recording:
    """Traces each side twice. The second runs also fetch and measure the arrays that differed in the first."""

    varying: list[Place] = []

    def run(side: Side, purpose: str, plan: dict[str, Instruction] | None = None) -> Trace:
        seeded = "" if method.seed is None else f", with seed {method.seed}"
        made = tracer.run(side, method, purpose + seeded, plan)
        if keeps_outcomes and not (made.has_failed if side is failing else made.has_passed):
            raise _WrongOutcomeError(side, made)
        return made.read()

    def again(side: Side, first: Trace, plan: dict[str, Instruction]) -> Trace:
        second = run(side, "traced again", plan)
        place = first.first_departure(second)
        # The swaps are searched on the passing side, so only that one must repeat itself.
        if side is failing and (method.seed is not None or SEED in side.setup):
            varying.extend(varying_places(first, second))
        if place and place not in varying:
            raise DisagreementError(
                f"Two runs in {side.name} do not agree with each other, even with the seeds fixed. They first differ "
                f"in {place.operation} at {project_frame(place).site}."
            )
        return second

    purpose = f"traced inside {', '.join(sorted(method.opened))}" if method.opened else "traced"
    if failing.recorded:
        level = failing.recorded.level_with(method.opened)
        if not level:
            raise NoAnswerError("The recording has no run that failed with that opened.")
        method = replace(method, opened=frozenset(level.opened))
        theirs, passed = failing.recorded.read(level), run(passing, purpose)
        measured = again(passing, passed, _plan_to_measure(theirs, passed, tracer))
        return Recording(tracer, method, failing, passing, theirs.seen_from(measured), passed, keeps_outcomes)

    failed, passed = run(failing, purpose), run(passing, purpose)
    chosen = spread_that_fits(passed.steps_unlike(failed))
    again(passing, passed, {step.key: Instruction(saves_inputs=True, saves_outputs=True) for step in chosen})
    measuring = {step.key: Instruction(saves_outputs=True, compare_outputs=step.outputs) for step in chosen}
    failed = again(failing, failed, measuring)
    return Recording(tracer, method, failing, passing, failed, passed, keeps_outcomes, varying)


def _plan_to_measure(theirs: Trace, ours: Trace, tracer: Tracer) -> dict[str, Instruction]:
    """Has our side save the arrays that differ from a recording's, and measure how far they are from those."""
    plan = {}
    for step in spread_that_fits(ours.steps_unlike(theirs)):
        plan[step.key] = Instruction(saves_inputs=True, saves_outputs=True)
        if tracer.arrays.has(theirs.steps[step.key].outputs):
            plan[step.key]["compare_outputs"] = theirs.steps[step.key].outputs
    return plan


def _check_untraced(tracer: Tracer, side: Side, *, must_fail: bool) -> None:
    run = tracer.run(side, Method(hooks=()), "not traced")
    if must_fail and not run.has_failed:
        raise NoAnswerError(
            f"Run alone in {side.name}, the test {run.outcome}. `benchgrid why` may find what it takes to fail."
        )
    if not must_fail and not run.has_passed:
        raise DoesNotPassError(f"Run alone in {side.name}, the test {run.outcome} too.")
