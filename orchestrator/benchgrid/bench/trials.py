"""Times benchmarks in one process, with the machine's cores to itself, and reads their times."""

import contextlib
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
    threads = [None if placement.fit.gpus else placement.cell.threads for placement in placements]
    return None if None in threads else max(filter(None, threads))


def timed(trial: Trial, tests: Sequence[TestId], cores: int | None) -> Trial:
    """Returns a trial that times some of another's tests, on the same cores and GPUs each time."""
    placement = trial.placement
    models = [gpu.model for gpu in placement.fit.gpus]
    model = next((model for model in models if models.count(model) >= placement.cell.gpu_count), None)
    gpus = tuple(gpu for gpu in placement.fit.gpus if gpu.model == model)[: placement.cell.gpu_count]
    return replace(
        trial,
        placement=replace(placement, fit=replace(placement.fit, gpus=gpus)),
        arguments=(*_OPTIONS, *trial.arguments, "--maxfail=0"),
        instruments=(*trial.instruments, _INSTRUMENT),
        instrument_settings={**(trial.instrument_settings or {}), _INSTRUMENT: {"cores": cores}},
        tests=tuple(tests),
        files=tuple(sorted(set(map(file_of, tests)))),
        in_one_process=True,
    )


def sample_of(test: TestId, result: TrialResult) -> Sample | NoSample:
    """Returns what a trial measured of a benchmark. One that fails has no time, since a wrong answer is easily fast."""
    # A file that cannot be imported, or a start-up that crashes, stands for the tests in it.
    own = [each for each in result.executions if is_beneath(test, each.id) or each.id == START_UP]
    if failure := next((each for each in own if each.outcome in FAILING), None):
        return NoSample(_describe(failure), has_failed=True)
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
    return ": ".join(filter(None, [execution.outcome.value, headline(execution.message)]))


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
