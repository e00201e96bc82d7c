"""The executor, through which every command runs anything in a cell."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.axes import claims
from benchgrid.axes.base import Fit
from benchgrid.cancel import Cancel
from benchgrid.engines.protocol import Build, Engine, Limits
from benchgrid.files import digest
from benchgrid.hardware.gpus import Gpu
from benchgrid.images.lock import Image
from benchgrid.matrix.cell import Cell, Driver, Suite
from benchgrid.probe.protocol.events import Collected, SuiteEnded
from benchgrid.probe.protocol.execution import Execution
from benchgrid.probe.protocol.facts import Facts
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.protocol.requests import HASH_SEED
from benchgrid.results.events import ClaimBroken
from benchgrid.run import secrets
from benchgrid.run.arguments import Arguments
from benchgrid.run.budget import Budget, Need
from benchgrid.run.cards import Cards
from benchgrid.run.connection import Connection
from benchgrid.run.running_cell import RunningCell
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.trial import Cache, Placement, Trial


@dataclass
class TrialResult:
    """All that came of running a trial once."""

    executions: list[Execution] = field(default_factory=list)
    collected: list[TestId] | None = None
    """The tests that pytest collected, or None if it did not get so far."""
    error: str | None = None
    """Why pytest could not run the suite."""
    broken_claim: str | None = None
    """How the cell differed from its claims. Its executions are then no evidence."""
    benchmarks: list[TestId] = field(default_factory=list)
    """The collected tests that the trial has left for a later one."""


def _with_other_releases(instruments: Mapping[str, Json], placement: Placement) -> Mapping[str, Json]:
    """Has the instrument `machine` put the fetched releases in place of an interpreter's own."""
    dropped = [name for name, specifier in placement.cell.other_releases.items() if specifier is None]
    if placement.image or not (placement.fetched or dropped):
        return instruments
    settings = dict(instruments.get("machine", {}))
    settings["hidden"] = sorted({*settings.get("hidden", ()), *placement.fetched, *dropped})
    folders = [str(wheel.folder) for _, wheel in sorted(placement.fetched.items())]
    settings["added"] = [*settings.get("added", ()), *folders]
    return {**instruments, "machine": settings}


class Executor:
    """Prepares an environment, takes the cores and the GPU, checks the claims, and runs a trial."""

    def __init__(self, engine: Engine, snapshot: Snapshot, jobs: int | None = None) -> None:
        self.engine, self.snapshot = engine, snapshot
        self.cancel = Cancel()
        self.budget = Budget(engine.host(), jobs, self.cancel)
        self._cards = Cards(self.cancel)
        self._checked: dict[str, frozenset[str]] = {}
        """For each check of claims that has held, the instruments that it found to be unavailable."""

    def for_sources(self, snapshot: Snapshot) -> "Executor":
        """Returns an executor for other sources, which shares this one's cores, and stops when it does."""
        other = copy.copy(self)
        other.snapshot = snapshot
        return other

    def place(self, cell: Cell, fit: Fit, image: Image | None) -> Placement:
        """Returns a cell as this executor's engine runs it. It builds nothing, but may fetch a wheel."""
        environment = self.engine.environment(image, self.cancel)
        cell = secrets.with_inherited_credentials(cell, self.engine.inherited_variables())
        fetched = {}
        for name, specifier in cell.other_releases.items():
            if specifier and self.engine.wheels and (wheel := self.engine.wheels.fetch(name, specifier)):
                fetched[name] = wheel
        host = self.engine.host()
        finds_gpu = cell.is_as_found and "cuda" not in cell.stated and bool(host.gpus)
        return Placement(cell, fit, image, environment, self.engine.name, host.model, fetched, finds_gpu)

    def trial(self, placement: Placement, suite: Suite, arguments: Arguments | None = None) -> Trial:
        """Returns the trial that runs a suite once, narrowed by any arguments that the user gave to pytest."""
        cell, arguments = placement.cell, arguments or Arguments()
        variables = claims.variables(cell, placement.fit, suite.env)
        for name in {**cell.changes.env, **suite.env}:
            variables[name] = secrets.masked(variables[name], cell)
        private = self.private_variables(cell)
        if self.engine.python:
            private["the interpreter"] = self.engine.python  # Two may have the same versions, and other code.
        private |= self.engine.machine()
        instruments = _with_other_releases(suite.instruments, placement)
        targets = arguments.targets(suite, self.snapshot.cwd)
        if cell.is_as_found and not arguments.tests:
            targets = []  # pytest then goes by its `testpaths`.
        words = [secrets.masked(word, cell) for word in cell.arguments_of(suite)]
        if suite.driver is Driver.PYTEST:
            words += arguments.options
        return Trial(
            placement,
            sources=self.snapshot.digest,
            variables=variables,
            timeout=suite.timeout,
            gpu_count=suite.gpu_count if placement.fit.gpus else 1,
            private_variables=secrets.salted_hash(private),
            instruments=(*claims.instruments(cell, placement.fit), *instruments),
            instrument_settings=instruments or None,
            targets=tuple(targets),
            arguments=tuple(words),
            driver=suite.driver,
            command=secrets.masked(suite.command, cell),
            select=arguments.tests,
            in_one_process="beside" in suite.instruments,
        )

    def private_variables(self, cell: Cell) -> dict[str, str]:
        """Returns the variables that reach a cell's tests from this machine's environment."""
        return {**self.engine.inherited_variables(), **secrets.passed_variables(cell)}

    def machine(self, cell: Cell) -> dict[str, str]:
        """Returns what may be stored of the machine as a cell's tests have it. Each variable is there as `$NAME`."""
        machine = dict(self.engine.machine())
        for name, value in sorted(self.private_variables(cell).items()):
            # A credential may come and go between attempts that are otherwise the same.
            if not secrets.is_credential(name):
                machine[f"${name}"] = secrets.storable(name, value, cell)
        return machine

    @contextlib.contextmanager
    def open(
        self,
        placement: Placement,
        build: Build,
        *,
        caches: tuple[Cache, ...] = (),
        gpu_memory: int | None = None,
        need: Need | None = None,
        on_built: Callable[[], None] = lambda: None,
        set_status: Callable[[str], None] = lambda _: None,
    ) -> Iterator[RunningCell]:
        """Starts a cell in a new sandbox, once its image is built and its GPUs and its cores are free.

        `caches` go in with the sources. A trial's other caches follow when it needs them. With `gpu_memory`, it
        shares its card with the cell's other shards. `need` takes the place of the cell's usual share of the host.
        """
        with contextlib.ExitStack() as stack, contextlib.ExitStack() as cores:
            with self.budget.hold(Need(1)):
                stack.enter_context(self.engine.prepare(placement.image, build))
            on_built()
            set_status("waiting for a GPU" if placement.fit.gpus else "waiting")
            seat = stack.enter_context(self._cards.seat(placement.cell, placement.fit.gpus, gpu_memory))
            cores.enter_context(self.budget.hold(need or Need.of(placement.cell)))
            set_status("starting")
            connection = stack.enter_context(self._connect(placement, seat.gpus, caches))

            def repair() -> None:
                stack.enter_context(self.engine.prepare(placement.image, build))

            yield RunningCell(connection, seat, self.budget, cores, repair)

    def execute(self, trial: Trial, build: Build, exchange: Path | None = None) -> TrialResult:
        """Runs a trial in a sandbox of its own, since one test can pollute another through files too.

        `exchange` is a folder with files for an instrument, which also gets those that the instrument leaves.
        """
        result = TrialResult()
        with self.open(trial.placement, build, caches=trial.caches) as cell, contextlib.ExitStack() as stack:
            reason = self._check_once(cell, trial)
            if reason:
                return TrialResult(broken_claim=reason)
            if exchange:
                stack.enter_context(cell.connection.exchanging(exchange))
            for event in cell.run(trial):
                match event:
                    case Execution():
                        result.executions.append(event)
                    case Collected(ids, deferred):
                        result.collected, result.benchmarks = ids, deferred
                    case SuiteEnded(error):
                        result.error = error
                    case ClaimBroken(reason):
                        result.broken_claim = reason
        return result

    def observe(self, trial: Trial, build: Build) -> Facts:
        """Returns what a trial's processes would find in its cell."""
        with self.open(trial.placement, build) as cell:
            return cell.connection.observe(trial).facts

    def _check_once(self, cell: RunningCell, trial: Trial) -> str | None:
        """Checks a cell's claims, unless they have held with the same variables and GPUs. Returns why they do not."""
        gpus = cell.connection.gpus_of(trial)
        variables = {**trial.variables, HASH_SEED: None}  # No claim depends on that.
        key = digest([trial.placement.describe(), variables, trial.not_passed, trial.instruments, gpus])
        if key in self._checked:
            cell.connection.unavailable_instruments = self._checked[key]
            return None
        reason = cell.check(trial).reason
        if not reason:
            self._checked[key] = cell.connection.unavailable_instruments
        return reason

    @contextlib.contextmanager
    def _connect(
        self, placement: Placement, gpus: tuple[Gpu, ...], caches: tuple[Cache, ...]
    ) -> Iterator[Connection]:
        """Makes a sandbox, and starts its supervisor."""
        limits = Limits(placement.cell.memory, placement.cell.network, gpus)
        with self.engine.open(placement.environment, limits) as sandbox:
            connection = Connection(placement, sandbox, gpus, self.snapshot, self.cancel)
            # The project is built with the cell's variables, and no suite's.
            trial = replace(self.trial(placement, Suite("project")), caches=caches)
            with connection.started(trial, self.private_variables(placement.cell)):
                yield connection
