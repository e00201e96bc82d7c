"""Reads the environment in a pasted report."""

from benchgrid.adopt.capture.checking import ListVersions, add_guesses, versions_on_index
from benchgrid.adopt.capture.gpu import read_gpu
from benchgrid.adopt.capture.lines import read_lines
from benchgrid.adopt.capture.listings import read_listings
from benchgrid.adopt.capture.machine import read_machine
from benchgrid.adopt.capture.model import Captured, Guess
from benchgrid.adopt.capture.prose import guess_releases, split_off_working
from benchgrid.adopt.capture.summaries import read_summaries
from benchgrid.errors import UsageError
from benchgrid.matrix.reading import MAX_BYTES, MAX_REQUIREMENTS

# With more, the matrix could pass the limits on its size.
_MAX_ENTRIES = MAX_REQUIREMENTS // 4


def from_report(report: str, list_versions: ListVersions = versions_on_index) -> Captured:
    """Returns the environment that a report describes. Listings count most, then summaries, then prose."""
    captured = Captured()
    guesses: list[Guess] = []
    lines = read_listings(read_lines(report), captured)
    text, working = split_off_working("\n".join(line.text for line in lines))
    lines = read_summaries(lines, captured, guesses)
    guesses += guess_releases(lines, captured)
    add_guesses(guesses, captured, list_versions)
    # A framework's nightly build is on no index, but the cell still needs the framework.
    named = Captured(packages={guess.names[0]: guess.version for guess in guesses})
    if framework := captured.framework_of_packages() or named.framework_of_packages():
        captured.values.setdefault("framework", framework)
    read_machine(text, report, captured)
    read_gpu(text, working, captured)
    _check_size(captured)
    return captured


def _check_size(captured: Captured) -> None:
    """Raises UsageError if the report gave nothing to build a matrix from, or more than one can hold."""
    left_out = [name for names in captured.left_out.values() for name in names]
    entries = [*captured.packages, *captured.addresses.values(), *captured.env, *left_out]
    if len(entries) > _MAX_ENTRIES or sum(map(len, entries)) > MAX_BYTES // 8:
        raise UsageError("this names more packages than a matrix can hold. Give one environment's report.")
    has_packages = captured.packages or captured.addresses or captured.doubtful
    if not has_packages and captured.values.keys() <= {"python"}:
        notes = "".join(f" {sentence}." for sentence in captured.describe_left_out())
        raise UsageError(
            f"this holds no packages.{notes} Give the output of `pip freeze`, `pip list` or `conda list`, "
            'a library\'s summary of its environment, or lines such as "optax 0.1.7".'
        )
