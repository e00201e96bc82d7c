"""Runs experiments within a time budget, and keeps a notebook so that none is made twice."""

import contextlib
import functools
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from benchgrid.cancel import Cancel
from benchgrid.engines.protocol import Build, Engine
from benchgrid.errors import CancelledError, EngineError, LockError
from benchgrid.execution.arguments import Arguments
from benchgrid.execution.sources import Snapshot
from benchgrid.files import digest
from benchgrid.hardware import claims, gpus
from benchgrid.hardware.fit import EMULATED, TF32_SIMULATED, Fit, fit
from benchgrid.hardware.switches import NoCapError
from benchgrid.images import folder as image_folder
from benchgrid.images.lock import Image, Pins
from benchgrid.images.locker import Locker
from benchgrid.images.recipe import Recipe
from benchgrid.images.targets import Target, image_targets
from benchgrid.investigate.sampling import CannotRunError, Count
from benchgrid.investigate.setups import Setup
from benchgrid.investigate.subject import file_of
from benchgrid.investigate.symptoms import kind_of
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.probe.requests import Tests
from benchgrid.probe.selection import is_beneath
from benchgrid.results import store
from benchgrid.results.model import FAILING, PASSING, headline
from benchgrid.results.store import Event
from benchgrid.runner.connection import Connection, connect


class OutOfTimeError(Exception):
    pass


@dataclass
class Tally:
    """What became of the test over some runs."""

    passes: int = 0
    failures: dict[str, int] = field(default_factory=dict)
    """By the kind of failure."""
    messages: dict[str, str] = field(default_factory=dict)
    obstacle: str | None = None

    @property
    def count(self) -> Count:
        failures = sum(self.failures.values())
        return Count(failures, failures + self.passes)


class Lab:
    def __init__(
        self,
        matrix: Matrix,
        engine: Engine,
        snapshot: Snapshot,
        folder: Path,
        notify: Callable[[str], None],
        stand_ins: Collection[str] = (),
    ) -> None:
        self.matrix, self.engine, self.notify = matrix, engine, notify
        self.runs = self.processes = 0
        self.snapshot, self._folder = snapshot, folder
        self._allowed = frozenset({EMULATED, TF32_SIMULATED, *stand_ins})
        self._cancel = Cancel()
        self._build = Build(folder / "build.log", self._cancel, notify)
        self._made: Counter[str] = Counter()
        self._confirmed: set[str] = set()
        self._images: dict[str, Image | str] = {}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        notes = [event for event in store.read_events(folder) if event["event"] == "experiment"]
        self._notebook = {note["key"]: note["tally"] for note in notes}

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Past the budget, the experiment under way is stopped, and raises OutOfTimeError."""
        timer = threading.Timer(seconds, self._cancel.request)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def setup_of(self, cell: Cell) -> Setup:
        setup = Setup(cell.name, cell)
        return replace(setup, preferred=self.pins(setup))

    def fit(self, cell: Cell) -> Fit:
        fitted = fit(cell, self.engine.host(), self._allowed)
        if reason := fitted.reason or self.engine.unavailable_reason(cell):
            raise CannotRunError(reason)
        return fitted

    def pins(self, setup: Setup) -> Pins:
        image = self.image(setup)
        return image.lock.pins if image else {}

    def image(self, setup: Setup) -> Image | None:
        """The matrix's own lock if it has this image. Any other goes in the lab's folder, not the user's."""
        recipe = Recipe.of(setup.cell, self.fit(setup.cell).platform)
        if not self.engine.needs_locks:
            return None
        key = digest([recipe.digest, setup.preferred])[:12]
        if key not in self._images:
            try:
                self._images[key] = self._own_image(recipe) or self._new_image(key, recipe, setup.preferred)
            except LockError as error:
                self._images[key] = " ".join(str(error).split())[:400]
        if isinstance(image := self._images[key], str):
            raise CannotRunError(image)
        return image

    def run(
        self,
        setup: Setup,
        suite: Suite,
        test: str,
        runs: int,
        *,
        first: Sequence[str] = (),
        fresh: bool = True,
    ) -> Tally:
        """Makes further runs of a test, after the tests in `first`, and with the files in it imported."""
        total = Tally()
        for repeat in [1] * runs if fresh or first else [runs]:
            tally = self._once(setup, suite, test, first, repeat)
            if tally.obstacle:
                raise CannotRunError(tally.obstacle)
            total.passes += tally.passes
            total.failures = dict(Counter(total.failures) + Counter(tally.failures))
            total.messages |= tally.messages
        return total

    def collect(self, setup: Setup, suite: Suite) -> list[str]:
        with self.open(setup) as connection:
            args = [*Arguments().targets(suite, self.snapshot.cwd), *suite.args, "--collect-only"]
            events = list(connection.run(suite, Tests(connection.root, args, in_one_process=True)))
        # A file that cannot be imported stands for its tests.
        return [id for event in events for id in event.get("ids", [event["id"]] if "id" in event else [])]

    @contextlib.contextmanager
    def open(self, setup: Setup) -> Iterator[Connection]:
        """Always a new sandbox, since one test can pollute another through files too."""
        fitted = self.fit(setup.cell)
        with (
            self.engine.prepare(self.image(setup), self._build) as environment,
            gpus.borrow(fitted.gpus, self._cancel) as gpu,
            connect(
                setup.cell, fitted, gpu, self.engine, environment, self.snapshot, self._cancel
            ) as connection,
        ):
            yield connection

    @functools.cached_property
    def _bench(self) -> list[object]:
        """What an outcome depends on, beyond its set-up: the hardware, and an interpreter that has no lock."""
        host = self.engine.host()
        bench: list[object] = [self.engine.name, host.model, sorted({gpu.model for gpu in host.gpus})]
        if not self.engine.needs_locks:
            with self.engine.prepare(None, self._build) as environment:
                bench += [environment.id, environment.python]
        return bench

    def _once(self, setup: Setup, suite: Suite, test: str, first: Sequence[str], repeat: int) -> Tally:
        image, cell = self.image(setup), setup.cell
        place = digest(
            [image and image.lock.digest, cell.values, cell.changes.env, cell.changes.apt, cell.memory]
        )
        what = digest([place, self._bench, self.snapshot.digest, asdict(suite), test, first, repeat])
        # The same experiment again is a new sample, so its number is part of its name.
        self._made[what] += 1
        key = f"{what[:20]}-{self._made[what]}"
        if key not in self._notebook:
            try:
                self._cancel.check()
                self._notebook[key] = asdict(self._perform(setup, place, suite, test, first, repeat))
            except CancelledError as error:
                raise OutOfTimeError from error
            with contextlib.closing(store.Journal(self._folder)) as journal:
                journal.write(
                    {"event": "experiment", "key": key, "setup": setup.title, "tally": self._notebook[key]}
                )
        tally = Tally(**self._notebook[key])
        self.runs, self.processes = self.runs + tally.count.runs, self.processes + 1
        return tally

    def _perform(
        self, setup: Setup, place: str, suite: Suite, test: str, first: Sequence[str], repeat: int
    ) -> Tally:
        try:
            with self.open(setup) as connection:
                if place not in self._confirmed and (broken := self._broken_claims(connection, setup, suite)):
                    return Tally(obstacle=broken)
                self._confirmed.add(place)
                tests = Tests(
                    root=connection.root,
                    args=[*Arguments().targets(suite, self.snapshot.cwd), *suite.args, "--maxfail=0"],
                    order=[id for id in (*first, test) if "::" in id],
                    files=sorted({file_of(id) for id in (*first, test)}),
                    repeat=repeat,
                    in_one_process=True,
                )
                return _tally(test, connection.run(suite, tests))
        except NoCapError as error:
            return Tally(obstacle=str(error))
        except EngineError as error:
            # Not for the notebook: a build may work next time.
            raise CannotRunError(str(error).partition(" The log ends")[0]) from error

    def _broken_claims(self, connection: Connection, setup: Setup, suite: Suite) -> str | None:
        seen, fitted = connection.observe(suite), self.fit(setup.cell)
        if seen["failure"]:
            return None  # A crash on import may be the very failure in question.
        broken = claims.broken(setup.cell, fitted, seen["facts"], connection.variables(suite))
        return claims.why_tf32_is_not_simulated(fitted, seen["facts"]) or "; ".join(broken)

    def _own_image(self, recipe: Recipe) -> Image | None:
        plan = image_targets(self.matrix, self.engine.host().platform)
        targets = [target for target in plan.targets if target.recipe == recipe][:1]
        return (
            next(iter(Locker(self.matrix, plan).current(targets).images.values()), None) if targets else None
        )

    def _new_image(self, key: str, recipe: Recipe, preferred: Pins) -> Image:
        from benchgrid.images.render import render
        from benchgrid.images.solve import solve

        target = Target(f"trial-{recipe.platform}", recipe, {})
        folder = self._folder / "images" / key
        if not (image := image_folder.read(folder).image(target)):
            image = render(target, solve(recipe, preferred, recipe.base), "")
            image_folder.write(folder, image)
        return image


def _tally(test: str, events: Iterator[Event]) -> Tally:
    """A file that cannot be imported, or a start-up that crashes, is a failure of the test in it."""
    tally, excuse = Tally(), "pytest did not collect it"
    for event in events:
        if event["event"] == "suite-end":
            excuse = event["error"] or excuse
        elif (
            event["event"] == "collected"
            and "::" not in test
            and not tally.count.runs
            and not test.startswith("(")
        ):
            tally.passes += 1
        elif event["event"] == "result" and (is_beneath(test, event["id"]) or event["id"] == "(start-up)"):
            if event["outcome"] in FAILING:
                kind = kind_of(test, event["outcome"], event.get("message", ""), event.get("details", ""))
                tally.failures[kind] = tally.failures.get(kind, 0) + 1
                tally.messages[kind] = headline(event.get("message", ""))
            elif event["outcome"] in PASSING:
                tally.passes += 1
            else:
                excuse = f"it was {event['outcome']}: {event.get('message', '')}"
    if test.startswith("(") and not tally.count.runs:
        tally.passes += 1
    return tally if tally.count.runs else Tally(obstacle=excuse)
