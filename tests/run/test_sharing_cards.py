"""The scheduler, on cards whose memory is modelled. The threads, the locks and the journals are the real ones."""

import contextlib
import json
import random
import threading
import time
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from support.fakes import FakeConnection, Interrupt

from benchgrid.probe.protocol.events import GpuMemory
from benchgrid.probe.protocol.execution import Execution, Outcome

GIB = 2**30


class Memory:
    """What each sandbox holds of each card. Like a framework, a sandbox keeps the most that it has taken."""

    def __init__(self, fake, gib):
        self.gib, self.refusals = gib, 0
        self.most_at_once, self.cells_at_once = 0, 0
        self.held, self._lock = defaultdict(dict), threading.Lock()
        connect, ask = fake._connect, FakeConnection._ask

        @contextlib.contextmanager
        def holding(executor, placement, gpus):
            with connect(executor, placement, gpus) as connection:
                on_card, key = self.held[gpus[0].uuid], id(connection._files)
                with self._lock:
                    on_card[key] = [placement.cell.name, 0]
                    self.most_at_once = max(self.most_at_once, len(on_card))
                    self.cells_at_once = max(self.cells_at_once, len({cell for cell, _ in on_card.values()}))
                try:
                    time.sleep(0.02)  # It starts up, and the others have time to join it.
                    yield connection
                finally:
                    with self._lock:
                        del on_card[key]

        def measuring(connection, request):
            for event in ask(connection, request):
                if isinstance(event, Execution):
                    with self._lock:
                        in_use = self._in_use(connection._gpus[0].uuid)
                    yield GpuMemory(in_use * GIB)
                yield event

        fake.monkeypatch.setattr(fake, "_connect", holding)
        fake.monkeypatch.setattr(FakeConnection, "_ask", measuring)

    def _in_use(self, card):
        return sum(gib for _, gib in self.held[card].values())

    def take(self, process, gib):
        card = process.env["CUDA_VISIBLE_DEVICES"]
        with self._lock:
            own = self.held[card][id(process.files)]
            if self._in_use(card) - own[1] + gib > self.gib:
                self.refusals += 1
                raise RuntimeError("CUDA out of memory")
            own[1] = max(own[1], gib)
        time.sleep(0.003)

    def others_beside(self, process):
        with self._lock:
            return len(self.held[process.env["CUDA_VISIBLE_DEVICES"]]) - 1


def machine(fake, cards=1, gib=40, cores=8, **fields):
    fake.engine.hardware = replace(fake.engine.hardware, cores=cores, memory=2**38)
    fake.add_cards(cards, free_memory=gib * GIB, **fields)
    return Memory(fake, gib)


def outcomes(finished):
    grid = finished.report.analysis.grid
    return {(cell.name, test.id): result.outcome for cell in grid.cells for test, result in cell.items()}


def in_a_thread(function):
    """Returns a function's result, and fails if that takes so long that it must be stuck."""
    results = []
    thread = threading.Thread(target=lambda: results.append(function()), daemon=True)
    thread.start()
    thread.join(60)
    assert results, "it has not ended"
    return results[0]


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.slow) for n in range(8, 200))]
)
def test_sharing_gives_the_outcomes_of_a_run_in_series(fake, seed):
    draw = random.Random(seed)
    memory = machine(fake, draw.randint(1, 2), 40, draw.choice([2, 4, 8]))

    def add_class(number, sizes, is_broken):
        def test(process, step):
            memory.take(process, sizes[step])
            # Each needs those before it in its class, unless one of them has failed.
            assert (process.state[number], is_broken) == (step, False)
            process.state[number] += 1

        for step in range(len(sizes)):
            fake.test(lambda process, step=step: test(process, step), f"Test{number}::test_{step}")

    for number in range(draw.randint(4, 12)):
        sizes = draw.choices([1, 4, 12, 25, 39, 50], [8, 6, 4, 3, 1, 0.5], k=draw.randint(1, 3))
        add_class(number, sizes, is_broken=draw.random() < 0.1)
    company = []
    fake.test(lambda process: company.append(memory.others_beside(process)), "test_benchmark")

    matrix = f"cuda: 12\naxes: {{copy: {list('abc')[: draw.randint(1, 3)]}}}"
    fake.matrix(matrix)
    in_series = outcomes(fake.run(jobs=1))
    fake.matrix(matrix, f"{{unit: {{path: tests, shards: {draw.randint(2, 6)}}}}}")
    for _ in range(2):
        assert outcomes(in_a_thread(fake.run)) == in_series
    assert set(company) == {0}
    assert memory.cells_at_once == 1
    assert not any(memory.held.values())


def big_tests(fake, memory, gib, matrix="cuda: 12", shards=4):
    fake.matrix(matrix, f"{{unit: {{path: tests, shards: {shards}}}}}")
    for number in range(8):
        fake.test(lambda process: (memory.take(process, gib), time.sleep(0.05)), f"test_it[{number}]")


def test_shards_start_together_until_their_memory_is_measured(fake):
    memory = machine(fake)
    big_tests(fake, memory, 15)
    assert not fake.run().exit_code
    assert (memory.most_at_once, bool(memory.refusals)) == (4, True)
    memory.most_at_once = memory.refusals = 0
    assert not fake.run().exit_code
    assert (memory.most_at_once, memory.refusals) == (2, 0)


@pytest.mark.parametrize(
    ("fields", "matrix"),
    [({"is_exclusive": True}, "cuda: 12"), ({}, "cuda: 12\nenv: {XLA_PYTHON_CLIENT_PREALLOCATE: true}")],
)
def test_some_shards_never_share_a_card_but_take_another(fake, fields, matrix):
    memory = machine(fake, cards=2, **fields)
    big_tests(fake, memory, 1, matrix)
    assert not fake.run().exit_code
    assert (memory.most_at_once, len(memory.held)) == (1, 2)


def test_shards_that_fit_stay_on_one_card(fake):
    memory = machine(fake, cards=2)
    big_tests(fake, memory, 1)
    assert not fake.run().exit_code
    assert (memory.most_at_once, len(memory.held)) == (4, 1)


def test_the_trials_of_why_have_the_card_to_themselves(fake):
    memory = machine(fake)
    big_tests(fake, memory, 50)
    fake.run()
    memory.most_at_once = 0
    fake.why("test_it[0]")
    assert memory.most_at_once == 1


def test_a_shard_that_the_host_had_no_memory_for_runs_again_alone(fake):
    attempts = Counter()

    def test(process):
        attempts["runs"] += 1
        if attempts["runs"] == 1:
            process.execution.outcome = Outcome.OOM

    fake.matrix(suites="{unit: {path: tests, shards: 2}}")
    fake.test(test, "test_large")
    fake.fillers(3)
    finished = fake.run()
    assert (finished.exit_code, attempts["runs"]) == (0, 2)
    assert "test_large ran out of memory" in " ".join(finished.report.analysis.grid.cells[0].notes)


# shards: auto


def lasting(seconds):
    return lambda process: setattr(process.execution, "duration", seconds)


def chosen(finished, cell="default"):
    return json.loads((finished.report.folder / "earlier.json").read_text())["shards"][cell]["unit"]


def auto(fake, durations, matrix="", name="test_it[{}]"):
    fake.matrix(matrix, "{unit: {path: tests, shards: auto}}")
    for number, seconds in enumerate(durations):
        fake.test(lasting(seconds), name.format(number))
    fake.run()


@pytest.mark.parametrize(
    ("durations", "name", "shards"),
    [
        ([0.1] * 40, "test_it[{}]", 1),
        ([1] * 9, "test_it[{}]", 3),
        ([5] * 40, "test_it[{}]", 4),
        ([100, 20, 20, 20], "test_it[{}]", 2),
        ([5] * 40, "TestOne::test_{}", 1),
    ],
)
def test_auto_goes_by_the_cores_and_the_last_durations(fake, durations, name, shards):
    auto(fake, durations, name=name)
    finished = fake.run()
    assert (chosen(finished), len(outcomes(finished))) == (shards, len(durations))


def test_auto_leaves_a_narrowed_run_whole_and_shares_the_cores_among_cells(fake):
    auto(fake, [5] * 40, "axes: {copy: [a, b]}")
    assert chosen(fake.run(), "a") == 2
    assert chosen(fake.run(selectors=["a"]), "a") == 4
    assert chosen(fake.run(selectors=["a"], jobs=3), "a") == 3
    assert chosen(fake.run(selectors=["a"], pytest_args=["tests/test_it.py::test_it[3]"]), "a") == 1


def test_auto_goes_by_the_memory_of_the_card(fake):
    memory = machine(fake, gib=16, cores=16)
    fake.test(lambda process: memory.take(process, 7), "test_large")
    auto(fake, [5] * 40, "cuda: 12")
    assert chosen(fake.run()) == 2


def test_auto_counts_the_tests_of_a_suite_that_has_never_run(fake):
    fake.matrix(suites="{unit: {path: tests, shards: auto}}")
    fake.fillers(100)
    (fake.folder / "tests/test_it.py").write_text("def test_it(): pass\n" * 100)
    assert chosen(fake.run()) == 3


def test_a_resumed_run_keeps_its_shards_on_another_machine(fake):
    auto(fake, [5] * 40)
    interruptions = [Interrupt]

    def test(process):
        if interruptions:
            raise interruptions.pop()

    fake.test(test, "test_last")
    assert fake.run().is_interrupted
    fake.engine.hardware = replace(fake.engine.hardware, cores=2)
    finished = fake.run(resume=True)
    assert (chosen(finished), finished.exit_code, len(outcomes(finished))) == (4, 0, 41)
