"""Shows a run as it goes: a line for each step, and on a terminal, a bar for each cell at work."""

import contextlib
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from benchgrid.cli import console
from benchgrid.findings.words import tally
from benchgrid.probe.protocol.events import Collected, LiveText
from benchgrid.probe.protocol.execution import FAILING, Execution, Outcome
from benchgrid.reports.safe_text import inert
from benchgrid.reports.wording import STAND_INS
from benchgrid.results.events import AttemptBegan, CellError, CellUnavailable, ClaimBroken
from benchgrid.results.store import RunRequest
from benchgrid.run.recorder import CellEvent, CellFinished, Listener, StatusChanged, WriteFailed
from benchgrid.run.tasks import Task

_WORTH_A_LINE = ("building", "pulled", "retrying", "starting over")


class TerminalDisplay:
    """Shows a run on standard error."""

    @contextlib.contextmanager
    def watch(self, tasks: Sequence[Task], request: RunRequest) -> Iterator[Listener]:
        working = [task for task in tasks if not task.failure]
        announce_stand_ins(working)
        if working:
            order = "" if request.shuffle is None else f", shuffled with seed {request.shuffle}"
            console.notice(f"Running {_which_cells(working, tasks)} with the {request.engine} engine{order}.")
        bars = _progress_bars(disable=request.single or not console.err.is_terminal)
        with contextlib.ExitStack() as stack:
            if not bars.disable:
                stack.enter_context(bars)
            yield _CellLines([task.title for task in working], request.repeat, bars)


def announce_stand_ins(tasks: Sequence[Task]) -> None:
    """Says once for each stand-in that the tasks use what it is."""
    stand_ins: list[str] = []
    for task in tasks:
        stand_ins += task.fit.stand_ins
    for stand_in in dict.fromkeys(stand_ins):
        console.notice(f"Stand-in ({stand_in}): {STAND_INS[stand_in]}.", "bold yellow")


def _which_cells(working: Sequence[Task], planned: Sequence[Task]) -> str:
    """Names the one cell that runs, or says how many do. A cell may have several tasks."""
    names = {task.cell.name for task in working}
    if len(names) == 1:
        return working[0].cell.name
    return f"{len(names)} of {len({task.cell.name for task in planned})} cells"


@dataclass
class _CellLine:
    """What is known so far of a task that is being shown."""

    bar: TaskID
    counts: Counter[Outcome] = field(default_factory=Counter)
    reason: str = ""
    """Why the cell did not run, or did not run to its end."""


class _CellLines:
    """The listener that keeps each cell's bar up to date, and prints a line when the cell has finished."""

    def __init__(self, working: Sequence[str], repeat: int, bars: Progress) -> None:
        self._waiting, self._total = set(working), len(working)
        self._repeat, self._bars = repeat, bars
        self._cells: dict[str, _CellLine] = {}
        self._held = ""
        self._lock = threading.Lock()

    def __call__(self, name: str, event: CellEvent) -> None:
        # A closed terminal or pipe must not cost the run its results.
        with self._lock, contextlib.suppress(OSError, SystemExit):
            if isinstance(event, WriteFailed):
                console.error(f"{name}: {event.reason} Free some space, then use --resume.")
            elif name in self._waiting:
                if name not in self._cells:
                    self._cells[name] = _CellLine(self._bars.add_task(name, total=None, status=""))
                self._show(name, self._cells[name], event)

    def _show(self, name: str, cell: _CellLine, event: CellEvent) -> None:
        match event:
            case Execution():
                cell.counts[event.outcome] += 1
                self._bars.advance(cell.bar)
            case AttemptBegan():
                cell.counts.clear()
            case StatusChanged(text):
                self._bars.update(cell.bar, status=inert(text))
                if text.startswith(_WORTH_A_LINE):
                    console.notice(f"{name}: {text}", "dim")
            case Collected(ids):
                self._bars.update(cell.bar, completed=0, total=len(ids) * self._repeat)
            case LiveText(text):
                self._stream(text)
            case CellError(reason) | ClaimBroken(reason) | CellUnavailable(reason):
                cell.reason = reason.splitlines()[0]
            case CellFinished():
                self._finish(name, cell)

    def _stream(self, text: str) -> None:
        """Prints live output, but holds back an end that the next piece could make into a workflow command."""
        text = self._held + text
        risky = re.search(r"(?:(?<=\n)[ \t]*:|#+)\Z", text[-200:]) or re.fullmatch(r"[ \t]*:", text)
        self._held = risky[0] if risky else ""
        console.out.file.write(inert(text.removesuffix(self._held)))
        console.out.file.flush()

    def _finish(self, name: str, cell: _CellLine) -> None:
        self._bars.remove_task(cell.bar)
        self._waiting.discard(name)
        is_bad = cell.reason or FAILING & cell.counts.keys()
        parts = []
        counts = tally(cell.counts)
        if counts:
            parts.append(f"{counts}, counting each repeat" if self._repeat > 1 else counts)
        if cell.reason:
            parts.append(cell.reason)
        outcome = "; ".join(parts) or "no result"
        position = f"[{self._total - len(self._waiting)}/{self._total}]"
        console.notice(f"{position} {name}: {outcome}", "red" if is_bad else "")


def _progress_bars(*, disable: bool) -> Progress:
    return Progress(
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False),
        BarColumn(16),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", style="dim", markup=False),
        console=console.err,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=disable,
    )
