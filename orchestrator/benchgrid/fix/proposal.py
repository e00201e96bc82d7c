"""What each kind of fix hands to the proof."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json

Files = Mapping[str, bytes]
"""The new contents of some files, by their paths from the root of the sources."""


class NoFixError(Exception):
    """Says, in whole sentences, why there is no patch."""


@dataclass(frozen=True)
class Proposal:
    """A change that is still to be proved."""

    kind: str
    files: Files
    summary: str
    tests: Sequence[TestId]
    """Those that it is to mend. The first is the one whose cause was found."""
    reaches_whole_suite: bool = False
    """If not, it reaches only the files of those tests."""
    evidence: Json = field(default_factory=dict)
    """What the proof says besides its runs."""
    is_random: bool = False
    """Whether the tests' numbers change from run to run, though they may not have been seen to fail by chance."""
