"""Makes the trial that times some benchmarks, reads their times, and lets only one command time at once."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from benchgrid import settings
from benchgrid.bench.rounds import NoSample, Sample
from benchgrid.cancel import Cancel
from benchgrid.files import BusyError, locked
from benchgrid.notices import notify
from benchgrid.probe.protocol.execution import FAILING, Execution, Outcome
from benchgrid.probe.protocol.ids import START_UP, TestId, file_of, is_beneath
from benchgrid.results.model import headline
from benchgrid.run.executor import TrialResult
from benchgrid.run.trial import Placement, Trial

_INSTRUMENT = "timing"
_OPTIONS = ("--benchmark-enable", "--benchmark-only", "--benchmark-max-time=0.1")
"""Projects often turn benchmarks off in `addopts`. Time is better spent on more processes than on longer ones."""


def cores_for(placements: Iterable[Placement]) -> int | None:
    """Returns to how many cores all these cells are held, or None for all, which a GPU's driver may need."""
    cores = 0
    for placement in placements:
        if placement.fit.gpus:
            return None
        cores = max(cores, placement.cell.threads)
    return cores


def timed(trial: Trial, tests: Sequence[TestId], cores: int | None) -> Trial:
    """Returns a trial that times some of another's tests, on the same cores and GPUs each time."""
    return replace(
        trial,
        placement=_on_fixed_gpus(trial.placement),
        arguments=(*_OPTIONS, *trial.arguments, "--maxfail=0"),
        instruments=(*trial.instruments, _INSTRUMENT),
        instrument_settings={**(trial.instrument_settings or {}), _INSTRUMENT: {"cores": cores}},
        tests=tuple(tests),
        files=tuple(sorted(set(map(file_of, tests)))),
        in_one_process=True,
    )


def _on_fixed_gpus(placement: Placement) -> Placement:
    """Narrows a placement to just as many GPUs as its cell needs, all of the first model that has enough."""
    needed = placement.cell.gpu_count
    by_model = defaultdict(list)
    for gpu in placement.fit.gpus:
        by_model[gpu.model].append(gpu)
    chosen = []
    for gpus in by_model.values():
        if len(gpus) >= needed:
            chosen = gpus[:needed]
            break
    return replace(placement, fit=replace(placement.fit, gpus=tuple(chosen)))


def sample_of(test: TestId, result: TrialResult) -> Sample | NoSample:
    """Returns what a trial measured of a benchmark. One that fails has no time, since a wrong answer is easily fast."""
    # A file that cannot be imported, or a start-up that crashes, stands for the tests in it.
    own = [each for each in result.executions if is_beneath(test, each.id) or each.id == START_UP]
    for execution in own:
        if execution.outcome in FAILING:
            return NoSample(_describe(execution), has_failed=True)
    if not own:
        return NoSample(result.error or "pytest did not collect it")
    execution = own[-1]
    if execution.outcome not in (Outcome.PASSED, Outcome.XPASSED):
        return NoSample(_describe(execution))
    timing = (execution.attachments or {}).get(_INSTRUMENT)
    if not timing:
        return NoSample("it passed, but timed nothing with pytest-benchmark's fixture")
    return Sample(timing["median"], timing["first_call"], timing["includes_first_call"])


def _describe(execution: Execution) -> str:
    message = headline(execution.message)
    return f"{execution.outcome.value}: {message}" if message else execution.outcome.value


@contextlib.contextmanager
def sole_timer(cancel: Cancel) -> Iterator[None]:
    """Waits until no other command with this cache is timing benchmarks. They would all pick the same cores."""
    file = settings.cache("logs") / "timing.lock"
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(file))
        except BusyError:
            notify("Waiting for another command that is timing benchmarks on this machine.")
            stack.enter_context(locked(file, wait=cancel.sleep))
        yield
