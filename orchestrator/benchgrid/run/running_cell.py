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
    GpuMemory,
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
from benchgrid.run.cards import Seat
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
    """A started sandbox, with the share of the machine that it holds."""

    def __init__(
        self,
        connection: Connection,
        seat: Seat,
        budget: Budget,
        cores: contextlib.ExitStack,
        repair: Callable[[], None],
    ) -> None:
        """`repair` installs the environment again if it is no longer intact."""
        self.connection, self.seat = connection, seat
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
                CellError(_with_output(reason, observation)),
            ]
            # If Python works at all, the tests still run, to show what the same fault does to them.
            return ClaimCheck(events, None if facts else reason)

        notes = [InstrumentUnavailable(name, reason) for name, reason in observation.unavailable.items()]
        for note in notes:
            if note.instrument in trial.instruments:
                return _unavailable(_missing_instrument(note))

        broken = self._broken_claims(trial, observation)
        if broken:
            reason = "; ".join(broken)
            if trial.placement.fit.gpus and facts["device"] == "cpu":
                # The framework's own warning is what says why it fell back.
                reason = _with_output(reason, observation)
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
                case GpuMemory(size):
                    yield GpuMemory(self.seat.share_of(size))
                case InstrumentUnavailable() if event.instrument in trial.instruments:
                    yield ClaimBroken(_missing_instrument(event))
                case ClaimUndone(claim, setting, is_partial=True):
                    yield Noted(f"some tests ran with {setting}, and so without {claim}")
                case ClaimUndone(claim, setting):
                    yield ClaimBroken(
                        f"claimed {claim}, but the tests ran with {setting}. "
                        "Look for that in conftest.py, or leave the claim out of the matrix"
                    )
                case SuiteEnded():
                    damage = self.connection.damage()
                    if damage:
                        self._is_damaged = True
                        yield ClaimBroken(
                            f"its environment changed while the tests ran: {damage}. Run it again"
                        )
                    yield event
                case _:
                    assert not isinstance(event, Installation | Observation | ClaimUndone | Stopped)
                    yield event

    @contextlib.contextmanager
    def alone_on_machine(self) -> Iterator[None]:
        """Gives up its share of the cores, and waits until it can have them all. No other shard is then on its card."""
        self._cores.close()
        with self._budget.hold(self._budget.everything):
            yield

    def _broken_claims(self, trial: Trial, observation: Observation) -> list[str]:
        """Returns a sentence for each way in which the cell differs from its axes, its lock or its GPUs."""
        placement, variables = trial.placement, self.connection.variables(trial)
        broken = claims.broken(placement.cell, placement.fit, observation.facts, variables)
        if placement.image:
            wheels, from_conda = _locked_versions(placement.image)
            broken += claims.unlike_lock(placement.cell, wheels, from_conda, observation)
        if not chooses_own_gpus(placement.cell, variables):
            broken += claims.other_gpus(self.connection.gpus_of(trial), observation.facts)
        return broken

    def _check_process(self, trial: Trial, facts: ProcessFacts) -> Iterator[JournalEvent]:
        """Yields where a test process imported the project from, and each claim that the process has broken."""
        places = {}
        for module, file in facts.imported_from.items():
            places[module] = self.connection.source_of(file) or file
        if places:
            yield Imported(places)
        for reason in claims.broken_by_tests(trial.placement.cell, trial.placement.fit, facts):
            yield ClaimBroken(reason)
        for module, file in facts.imported_from.items():
            wanted = self.connection.packages.wanted_in_place_of(module, file)
            if wanted:
                yield ClaimBroken(f"the tests imported {module} from {places[module]}, not from {wanted}")


def _locked_versions(image: Image) -> tuple[dict[str, str | None], dict[str, str]]:
    """Returns the versions of an image's wheels, and of its Python packages from conda-forge."""
    wheels = {}
    for wheel in image.lock.pypi:
        # The version of a commit or an archive may be known only once it has been built.
        wheels[wheel.name] = None if wheel.url else wheel.version
    from_conda = {package.pypi or package.name: package.version for package in image.lock.conda}
    return wheels, from_conda


def _unavailable(reason: str) -> ClaimCheck:
    return ClaimCheck([CellUnavailable(reason)], reason)


def _missing_instrument(event: InstrumentUnavailable) -> str:
    return f"the instrument `{event.instrument}` is needed, but is unavailable: {event.reason}"


def _with_output(reason: str, observation: Observation) -> str:
    """Adds both ends of an observation's output to a reason: a library complains first, and Python's stack is last."""
    lines = observation.output.strip().splitlines()
    if len(lines) > 24:
        lines[12:-11] = ["..."]
    output = tail("\n".join(lines))
    return f"{reason}\n{output}".strip()
