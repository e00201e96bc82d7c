"""`run --record`: runs each failing test again under the tracer, and stores its array operations with the run."""

import contextlib
import functools
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.causes.failure import RecordedFailure, failure_of
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError
from benchgrid.causes.why import FailureQuery, open_runner, oracle_for
from benchgrid.engines.choose import EngineChoice
from benchgrid.factors.kinds.earlier_test import earlier, order_of
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.setup import Setup
from benchgrid.files import remove_tree, write_atomically
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.failures import Failure
from benchgrid.findings.words import abridged, plural
from benchgrid.matrix.cell import Matrix
from benchgrid.notices import notify
from benchgrid.packing import pack
from benchgrid.packing.privacy import Privacy
from benchgrid.probe.protocol.execution import DEATHS
from benchgrid.probe.protocol.ids import is_test
from benchgrid.probe.protocol.tracing import CALLS, EVERY_STEP, Instruction, Swap
from benchgrid.results import recordings
from benchgrid.results.recordings import Confirmation, Index, Level, StoredRecording
from benchgrid.trace.array_store import ArrayStore
from benchgrid.trace.recorded import as_stored
from benchgrid.trace.records import Trace
from benchgrid.trace.reply import Reply
from benchgrid.trace.sides import Side
from benchgrid.trace.tracer import Method, Tracer

MOST_TESTS = 10
SECONDS = 15 * 60

_MOST_SEEDS, _MOST_LEVELS = 8, 4
_LONGEST_ORDER_SECONDS = 60
_ROOM_FOR_TRACES, _MOST_TRACE_BYTES = 10_000_000, 60 * 2**20
_SAVE_ALL = {EVERY_STEP: Instruction(saves_outputs=True)}
_ALIKE_ANYWHERE = re.compile(
    r"(r?add|r?sub(tract)?|mul(tiply)?|neg(ative)?|abs(olute)?|relu|where|select(_n)?|(zeros|ones|full|empty)(_like)?"
    r"|(as)?array|tensor|constant|from_numpy|numpy|to|cpu|cuda|detach|clone|copy|astype|reshape|ravel|view|flatten"
    r"|transpose|permute|(un)?squeeze|expand_dims|broadcast\w*|concat\w*|cat|stack|pad|tile|repeat|slice)_?(v2)?"
)
"""Operations that seldom differ between machines. Their results can be computed again, so they are the first to go."""


class _NotRecordedError(Exception):
    """Says why a test has no recording."""


def record_failures(matrix: Matrix, folder: Path, analysis: Analysis, reply: Reply | None = None) -> Index:
    """Records the failures of the run in a folder. With a reply, it also tries that on its test."""
    failures = _in_turns(analysis)
    if reply:
        failures.sort(key=lambda failure: failure.test.id != reply.plan.test)
    remove_tree(folder / recordings.FOLDER)  # An earlier attempt may have had other failures.
    if not failures:
        return Index()
    (folder / recordings.FOLDER).mkdir()

    first = failures[0].cell
    query = FailureQuery(matrix, [folder], "", [], EngineChoice(first.engine, first.request.python))
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(open_runner(query, folder, [failure.cell for failure in failures]))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="arrays-", dir=folder)))
        recorder = _RunRecorder(folder / recordings.FOLDER, scratch, pack.privacy_for(matrix, first.request))
        stack.callback(recorder.arrays.close)
        with runner.within(SECONDS):
            for each in failures:
                failure = failure_of(matrix, folder, analysis.grid.cells, each.cell, each.test)
                recorder.add(failure, oracle_for(failure, runner), reply)
        return recorder.finish()


def _in_turns(analysis: Analysis) -> list[Failure]:
    """Returns a run's failures, with one of each finding before the second of any."""
    ranked: list[tuple[int, Failure]] = []
    for finding in analysis.findings:
        ranked += enumerate(finding.failures)
    return [failure for _, failure in sorted(ranked, key=lambda pair: pair[0])]


class _RunRecorder:
    """Records one test after another, and at the end shares out the room for their arrays."""

    def __init__(self, folder: Path, scratch: Path, privacy: Privacy) -> None:
        self._folder, self._scratch, self._privacy = folder, scratch, privacy
        self.arrays = ArrayStore()
        self._index = Index()
        self._not_recorded: dict[str, list[str]] = {}
        """The tests that have no recording, by the reason."""
        self._ranks: dict[str, tuple[bool, bool, int, int]] = {}
        """For each array, how well a reader could do without it."""
        self._tried = self._traces = self._with_secrets = self._raw_bytes = self._packed_bytes = 0

    def add(self, failure: RecordedFailure, oracle: Oracle, reply: Reply | None) -> None:
        try:
            self._check_worth_a_run(failure)
            self._tried += 1
            notify(f"Recording {failure.test} in {failure.cell.name}.")
            tracer = Tracer(oracle, self._scratch, self.arrays)
            self._record(failure, tracer, reply if reply and reply.plan.test == failure.test else None)
        except (_NotRecordedError, CannotRunError) as error:
            self._not_recorded.setdefault(" ".join(str(error).split()), []).append(failure.test)
        except OutOfTimeError:
            self._not_recorded.setdefault("the time for recording ran out", []).append(failure.test)

    def finish(self) -> Index:
        """Writes the arrays that fit and the index, and returns that."""
        index = self._index
        for reason, tests in self._not_recorded.items():
            index.left_out.append(f"the operations of {abridged(list(dict.fromkeys(tests)))}: {reason}")
        if index.recordings:
            wanted, room = (
                sorted(self._ranks, key=self._ranks.__getitem__),
                pack.MOST_BYTES - self._packed_bytes,
            )
            written = recordings.write_arrays(
                self._folder / recordings.ARRAYS, wanted, self._public_array, room
            )
            if self._with_secrets:
                index.left_out.append(
                    f"{plural(self._with_secrets, 'array')} with a secret or a private path"
                )
            if lost := len(wanted) - len(written) - self._with_secrets:
                index.left_out.append(f"{lost:,} of {len(wanted):,} arrays, for lack of room")
        write_atomically(self._folder / recordings.INDEX, index.model_dump_json(indent=1))
        return index

    def _check_worth_a_run(self, failure: RecordedFailure) -> None:
        if not is_test(failure.test) or failure.result.outcome in DEATHS:
            raise _NotRecordedError("only a test that pytest runs to its end can be recorded")
        if "numpy" not in failure.record.observed.get("packages", {}):
            raise _NotRecordedError("recording needs NumPy")
        if self._tried == MOST_TESTS:
            raise _NotRecordedError(
                f"only {MOST_TESTS} tests are recorded. To choose them, name them after `--`"
            )

    def _record(self, failure: RecordedFailure, tracer: Tracer, reply: Reply | None) -> None:
        side, method, trace = _failing_run(failure, tracer, reply)
        stored = StoredRecording.model_validate(
            {
                "cell": failure.cell.name,
                "test": failure.test,
                "seed": method.seed,
                "after": order_of(side.setup),
                "hooks": method.hooks,
                "levels": [self._store(trace, method)],
            }
        )
        self._index.recordings.append(stored)

        # The reader cannot ask for another run, so each piece of compiled code is opened now.
        while (regions := _closed_regions(trace) - method.opened) and len(stored.levels) < _MOST_LEVELS:
            method = replace(method, opened=method.opened | regions)
            run = tracer.run(side, method, "recorded with its compiled code opened", _SAVE_ALL)
            if not run.has_failed:
                break
            trace = run.read()
            with contextlib.suppress(_NotRecordedError):
                stored.levels.append(self._store(trace, method))
        if reply:
            stored.confirmation = self._try(reply, side, tracer)

    def _store(self, trace: Trace, method: Method) -> Level:
        """Writes a trace, and notes how much each of its arrays is needed."""
        text = as_stored(trace, functools.cache(self._clean)).model_dump_json()
        raw, packed = self._raw_bytes + len(text), self._packed_bytes + len(zlib.compress(text.encode()))
        if raw > _MOST_TRACE_BYTES or packed > _ROOM_FOR_TRACES:
            raise _NotRecordedError("there is no room for so many operations")
        self._raw_bytes, self._packed_bytes, self._traces = raw, packed, self._traces + 1
        level = Level(file=f"{self._traces}.json", opened=sorted(map(self._clean, method.opened)))
        write_atomically(self._folder / level.file, text)

        for step in trace.steps.values():
            name = trace.place_of(step).operation.partition(" ")[0].rpartition(".")[2].lower()
            rank = bool(_ALIKE_ANYWHERE.fullmatch(name)), bool(method.opened), self._tried, step.output_bytes
            for digest in set(step.outputs).difference(step.inputs):
                self._ranks[digest] = min(rank, self._ranks.get(digest, rank))
        return level

    def _clean(self, text: str) -> str:
        """Takes any path of this machine out of a site. One within the project stays as it is."""
        return self._privacy.text(text) if text.startswith("/") else text

    def _public_array(self, digest: str) -> bytes | None:
        data = self.arrays.read(digest)
        if data and self._privacy.is_in(data):
            self._with_secrets += 1
            return None
        return data

    def _try(self, reply: Reply, side: Side, tracer: Tracer) -> Confirmation:
        """Runs a test with the results of a machine on which it passes."""
        plan = reply.plan
        (self._scratch / "reply.npz").write_bytes(reply.arrays)
        self.arrays.add(self._scratch / "reply.npz")
        method = Method(tuple(plan.hooks), plan.seed, frozenset(plan.opened))
        if not tracer.run(side, method, "as it was recorded").has_failed:
            raise _NotRecordedError(
                "it no longer fails as it did when it was first recorded, so nothing is confirmed"
            )
        swaps = {key: Instruction(swaps=[Swap(outputs=outputs)]) for key, outputs in plan.outputs.items()}
        run = tracer.run(side, method, "with the results that were sent", swaps)
        swapped = [key for key, step in run.read().steps.items() if step.is_swapped]
        return Confirmation(keys=swapped, has_passed=run.gets_past and bool(swapped))


def _failing_run(failure: RecordedFailure, tracer: Tracer, reply: Reply | None) -> tuple[Side, Method, Trace]:
    """Looks for a traced run in which a test fails. It has a seed, so that another machine draws the same numbers."""
    for setup, method in _ways_to_run(failure):
        side, earlier_trace = Side(failure.cell.name, setup, ()), None
        for seed in _seeds(failure, setup, reply):
            run = tracer.run(side, replace(method, seed=seed), "recorded", _SAVE_ALL)
            trace = run.read()
            if not trace.steps:
                raise _NotRecordedError("it makes no array operation")
            if run.has_failed:
                return side, replace(method, seed=seed), trace
            if earlier_trace and not earlier_trace.first_departure(trace):
                break  # Where a seed has changed nothing, the next will not either.
            earlier_trace = trace
    raise _NotRecordedError("it did not fail again")


def _ways_to_run(failure: RecordedFailure) -> Iterator[tuple[Setup, Method]]:
    """Yields the test alone, then after those that ran before it, and last with no hook inside the frameworks."""
    yield failure.setup, Method()
    order = failure.order.all_before_failure()
    if order and sum(failure.order.durations.get(id, 0) for id in order) < _LONGEST_ORDER_SECONDS:
        yield failure.setup | earlier(order), Method()
    yield failure.setup, Method(hooks=(CALLS,))


def _seeds(failure: RecordedFailure, setup: Setup, reply: Reply | None) -> Sequence[int]:
    seeds = [reply.plan.seed] if reply else []
    if setup.get(SEED):
        # In the run, each test before it in its process has taken one seed.
        position = 1 if order_of(setup) else failure.order.failures()[0].position
        seeds.append(int(str(setup[SEED])) + max(position - 1, 0))
    return list(dict.fromkeys([*seeds, *range(_MOST_SEEDS)]))


def _closed_regions(trace: Trace) -> frozenset[str]:
    """Returns the compiled functions and the libraries in which a trace has seen nothing."""
    regions = {trace.place_of(step).region for step in trace.steps.values() if not step.encloses}
    return frozenset(regions - {""})
