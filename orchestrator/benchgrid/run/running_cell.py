"""A cell that is up: checks its claims, and runs trials in it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from benchgrid.axes import claims
from benchgrid.axes.cuda import chooses_own_gpus
from benchgrid.errors import tail
from benchgrid.frameworks.base import NoCapError
from benchgrid.images.lock import Image
from benchgrid.probe.protocol.events import (
    ClaimUndone,
    ConsoleText,
    DebuggerUsed,
    Installation,
    InstrumentUnavailable,
    LiveText,
    Observation,
    ProcessFacts,
    Stopped,
    SuiteEnded,
)
from benchgrid.results.events import (
    CellError,
    CellUnavailable,
    ClaimBroken,
    Imported,
    JournalEvent,
    Noted,
    Observed,
)
from benchgrid.run.budget import Budget
from benchgrid.run.connection import Checkpoint, Connection
from benchgrid.run.trial import Trial

TrialEvent = JournalEvent | ConsoleText | LiveText | DebuggerUsed


@dataclass(frozen=True)
class ClaimCheck:
    """What came of comparing a cell with its claims."""

    events: Sequence[JournalEvent]
    reason: str | None = None
    """Why the tests must not be run, if they must not."""
    is_confirmed: bool = False


class RunningCell:
    def __init__(
        self, connection: Connection, budget: Budget, cores: contextlib.ExitStack, repair: Callable[[], None]
    ) -> None:
        """`repair` installs the environment again if it is no longer intact."""
        self.connection = connection
        self._budget, self._cores, self._repair = budget, cores, repair
        self._is_used = self._is_damaged = False

    def check(self, trial: Trial) -> ClaimCheck:
        """Observes the cell with a trial's variables and instruments, and compares that with its claims."""
        try:
            observation = self.connection.observe(trial)
        except NoCapError as error:
            return _unavailable(str(error))
        facts = observation.facts
        if observation.failure:
            reason = f"the cell could not be confirmed: its first computation {observation.failure}."
            events: list[JournalEvent] = [
                Observed(facts, False),
                CellError(f"{reason}\n{_first_and_last(observation.output)}".strip()),
            ]
            # If Python works at all, the tests still run, to show what the same fault does to them.
            return ClaimCheck(events, None if facts else reason)
        notes = [InstrumentUnavailable(*entry) for entry in observation.unavailable.items()]
        for note in notes:
            if note.instrument in trial.instruments:
                return _unavailable(_missing_instrument(note))
        placement = trial.placement
        variables = self.connection.variables(trial)
        broken = claims.broken(placement.cell, placement.fit, facts, variables)
        if placement.image:
            broken += claims.unlike_lock(placement.cell, *_locked(placement.image), observation)
        if not chooses_own_gpus(placement.cell, variables):
            broken += claims.other_gpus(self.connection.gpus_of(trial), facts)
        if broken:
            reason = "; ".join(broken)
            if placement.fit.gpus and facts["device"] == "cpu":
                # The framework's own warning is what says why it fell back.
                reason = f"{reason}\n{_first_and_last(observation.output)}".strip()
            return ClaimCheck([Observed(facts, False), ClaimBroken(reason)], reason)
        return ClaimCheck([Observed(facts, True), *notes], is_confirmed=True)

    def run(
        self, trial: Trial, checkpoint: Checkpoint | None = None, *, live: bool = False
    ) -> Iterator[TrialEvent]:
        """Runs a trial, and yields its events as they come, with any claim that its own process broke."""
        if self._is_damaged:
            self._repair()
        if self._is_used:
            self.connection.restart()
        self._is_used, self._is_damaged = True, False
        for event in self.connection.run(trial, checkpoint or Checkpoint(), live=live):
            match event:
                case ProcessFacts():
                    yield from self._check_process(trial, event)
                case InstrumentUnavailable() if event.instrument in trial.instruments:
                    yield ClaimBroken(_missing_instrument(event))
                case ClaimUndone(claim, setting, is_partial=True):
                    yield Noted(f"some tests ran with {setting}, and so without {claim}")
                case ClaimUndone(claim, setting):
                    yield ClaimBroken(
                        f"claimed {claim}, but the tests ran with {setting}. "
                        "Look for that in conftest.py, or leave the claim out of the matrix"
                    )
                case SuiteEnded() if damage := self.connection.damage():
                    self._is_damaged = True
                    yield ClaimBroken(f"its environment changed while the tests ran: {damage}. Run it again")
                    yield event
                case _:
                    assert not isinstance(event, Installation | Observation | ClaimUndone | Stopped)
                    yield event

    @contextlib.contextmanager
    def alone_on_machine(self) -> Iterator[None]:
        """Gives up its share of the cores, and waits until it can have them all."""
        self._cores.close()
        with self._budget.hold(self._budget.everything):
            yield

    def _check_process(self, trial: Trial, facts: ProcessFacts) -> Iterator[JournalEvent]:
        sources = {name: self.connection.source_of(file) for name, file in facts.imported_from.items()}
        if sources:
            yield Imported({name: sources[name] or file for name, file in facts.imported_from.items()})
        yield from map(ClaimBroken, claims.broken_by_tests(trial.placement.cell, trial.placement.fit, facts))
        for name, file in facts.imported_from.items():
            if wanted := self.connection.packages.wanted_in_place_of(name, file):
                yield ClaimBroken(
                    f"the tests imported {name} from {sources[name] or file}, not from {wanted}"
                )


def _locked(image: Image) -> tuple[dict[str, str | None], dict[str, str]]:
    """Returns the versions of an image's wheels, and of its Python packages from conda-forge."""
    # The version of a commit or an archive may be known only once it has been built.
    wheels = {package.name: None if package.url else package.version for package in image.lock.pypi}
    return wheels, {package.pypi or package.name: package.version for package in image.lock.conda}


def _unavailable(reason: str) -> ClaimCheck:
    return ClaimCheck([CellUnavailable(reason)], reason)


def _missing_instrument(event: InstrumentUnavailable) -> str:
    return f"the instrument `{event.instrument}` is needed, but is unavailable: {event.reason}"


def _first_and_last(output: str) -> str:
    """Shortens a crash's output to its ends: a library's complaint comes first, and the Python stack last."""
    lines = output.strip().splitlines()
    return tail("\n".join(lines if len(lines) <= 24 else [*lines[:12], "...", *lines[-11:]]))
