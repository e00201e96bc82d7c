"""Solves a draft's cells, and takes out of the draft what cannot be locked."""

import copy
import re
import textwrap
from dataclasses import replace
from pathlib import Path

from benchgrid.adopt.init.ci.credentials import shown
from benchgrid.adopt.init.draft import MatrixDraft
from benchgrid.adopt.init.render import render
from benchgrid.errors import LockError
from benchgrid.hardware.host import this_machine
from benchgrid.images.conflicts import SourceBuildError, UnsolvableError, UnusableError, explain
from benchgrid.images.solve import solve
from benchgrid.images.targets import image_targets
from benchgrid.matrix.load import from_text
from benchgrid.matrix.problems import Problems
from benchgrid.notices import notify

_OF_THE_REQUIREMENTS = (UnsolvableError, SourceBuildError, UnusableError)
_MOST_REPAIRS = 8
_CUDA_MAJORS = ("12", "13")
_LONGEST_REASON = 250


def make_lockable(draft: MatrixDraft, file: Path) -> MatrixDraft:
    """Returns a draft whose cells can all be locked, with a note on each thing that had to go.

    If nothing can be locked, as without a network, the draft stays as it is, with a note that says so.
    """
    notify("Checking that its cells can be locked.")
    checker = _Checker(copy.deepcopy(draft), file)
    try:
        reason = checker.find_one_that_locks()
    except LockError as error:
        reason = checker.safe(str(error))
    if reason:
        return replace(draft, notes=[f"No cell could be locked here: {reason}", *draft.notes])
    checker.narrow_pythons()
    checker.check_other_packages()
    checker.check_cuda()
    return replace(checker.draft, notes=[*checker.notes, *draft.notes])


class _Checker:
    def __init__(self, draft: MatrixDraft, file: Path) -> None:
        self.draft, self._file = draft, file.absolute()
        self.notes: list[str] = []
        self._source_only: set[str] | None = None
        """The packages that have no wheel even in the first cells that could be locked."""

    def find_one_that_locks(self) -> str | None:
        """Gives up what the solver blames, or else tries the other Pythons. Returns why nothing has helped."""
        draft = self.draft
        first_reason = reason = self._reason_against(draft.python)
        for _ in range(_MOST_REPAIRS):
            changes = [each.packages.give_up_one_of(reason) for each in draft.frameworks] if reason else []
            if not any(changes):
                break
            self.notes += [
                f"{change}, so that the draft can be locked." for change in dict.fromkeys(changes) if change
            ]
            reason = self._reason_against(draft.python)
        if not reason:
            return None
        for python in reversed(draft.pythons):
            if python != draft.python and not self._reason_against(python):
                self._note_lack(f"Python {draft.python}", reason)
                draft.pythons.remove(draft.python)
                draft.python = python
                return None
        return self.safe(first_reason or reason)

    def narrow_pythons(self) -> None:
        """Moves each end of the Pythons inwards until it can be locked."""
        pythons = self.draft.pythons
        for end in (-1, 0):
            first, first_reason = pythons[end], None
            while pythons[end] != self.draft.python and (reason := self._reason_against(pythons[end])):
                first_reason = first_reason or reason
                del pythons[end]
            if first_reason:
                self._note_lack(f"Python {first}", first_reason)

    def check_other_packages(self) -> None:
        draft = self.draft
        if draft.tries_oldest and (reason := self._reason_against(draft.pythons[0], deps="oldest")):
            self._note_lack("the oldest dependencies", reason)
            draft.tries_oldest = False
        has_constraints = any(each.packages.constraints for each in draft.frameworks)
        if has_constraints and (reason := self._reason_against(draft.pythons[-1], deps="newest")):
            self._note_lack("the newest dependencies", reason)
            draft.tries_newest = False

    def check_cuda(self) -> None:
        if not self.draft.cuda:
            return
        reasons = []
        for major in _CUDA_MAJORS:
            self.draft.cuda = major
            reason = self._reason_against(self.draft.pythons[-1], cuda=major)
            if not reason:
                return
            reasons.append(reason)
        self._note_lack("CUDA", reasons[0])
        self.draft.cuda = None

    def _reason_against(self, python: str, deps: str | None = None, cuda: str = "none") -> str | None:
        """Solves one kind of cell for each framework, and returns why any cannot be locked or is unlikely to build."""
        matrix = from_text(
            render(replace(self.draft, pythons=[python]), with_runners=False), Problems(self._file)
        )
        usual = matrix.cells[0].values.get("deps")
        cells = []
        for cell in matrix.cells:
            if (cell.values.get("deps"), cell.values["cuda"]) == (deps or usual, cuda):
                cells.append(cell)
        source_only: set[str] = set()
        for target in image_targets(matrix, this_machine().platform).of(cells):
            try:
                source_only |= solve(target.recipe, {}, target.recipe.base).source_only
            except LockError as error:
                # Until one cell is locked, any other error may be the network's, which no change here would mend.
                if self._source_only is None and not isinstance(error, _OF_THE_REQUIREMENTS):
                    raise
                return explain(error, target.recipe, matrix)
        if self._source_only is None:
            self._source_only = source_only
        if not deps and (lacking := source_only - self._source_only):
            return f"{min(lacking)} has no wheel for it."
        return None

    def _note_lack(self, what: str, reason: str) -> None:
        self.notes.append(f"There is no cell with {what}: {self.safe(reason)}")

    def safe(self, reason: str) -> str:
        """Returns a reason in a line, without this machine's folders and mirrors, since the draft is committed."""
        reason = re.sub(r"\w+://\S+", "an index", reason.replace(f"{self._file.parent}/", ""))
        return textwrap.shorten(shown(reason), _LONGEST_REASON, placeholder=" ...")
