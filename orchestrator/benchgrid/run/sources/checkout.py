"""Checks out one of the project's commits aside, without touching the user's working tree or repository."""

import contextlib
import os
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.errors import BenchgridError, UsageError
from benchgrid.git import clone, git
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.load import load
from benchgrid.run.sources.snapshot import FOLDER, Snapshot

_SUBMODULE_MODE = "160000"


class CheckoutError(BenchgridError):
    """Says why a commit cannot be run."""


@dataclass(frozen=True)
class Checkout:
    """A clone of the user's repository, with the files of one commit."""

    top: Path
    """The top of the user's own working tree."""
    folder: Path

    def path_of(self, path: Path) -> Path:
        """Returns where the clone has a path of the working tree."""
        return self.folder / os.path.relpath(os.path.realpath(path.parent), self.top) / path.name

    def put(self, path: Path, contents: bytes) -> None:
        """Writes the clone's version of a file, in place of any link, which could lead out of it."""
        own = self.path_of(path)
        own.parent.mkdir(parents=True, exist_ok=True)
        own.unlink(missing_ok=True)
        own.write_bytes(contents)

    def add_from(self, snapshot: Snapshot, is_wanted: Callable[[Path], bool]) -> list[Path]:
        """Adds some of the working tree's files, where the commit has none of that name. Returns those."""
        added = []
        with tarfile.open(fileobj=snapshot.open(), mode="r|") as tar:
            for member in tar:
                if not (member.isfile() and member.name.startswith(f"{FOLDER}/")):
                    continue
                path = snapshot.root / member.name.removeprefix(f"{FOLDER}/")
                is_free = path.resolve().is_relative_to(self.top) and not os.path.lexists(self.path_of(path))
                if is_free and is_wanted(path) and (contents := tar.extractfile(member)):
                    self.put(path, contents.read())
                    self.path_of(path).chmod(member.mode)
                    added.append(path)
        return added

    def add_submodules(self) -> None:
        """Checks out the submodules that the working tree has checked out, each as this commit had it."""
        for entry in (git(self.folder, "ls-files", "-z", "--stage") or "").split("\0"):
            about, _, name = entry.partition("\t")
            if about.startswith(_SUBMODULE_MODE) and (self.top / name / ".git").exists():
                submodule, commit = Checkout(self.top / name, self.folder / name), about.split()[1]
                if not _fill(submodule, commit):
                    raise CheckoutError(f"the submodule {name} lacks its commit {commit[:10]}. Fetch that")
                submodule.add_submodules()

    def with_matrix(self, matrix: Matrix) -> Matrix:
        """Returns today's matrix as it reads beside the commit's files, and their dependencies."""
        if not matrix.has_file:
            return replace(matrix, file=self.path_of(matrix.file))
        self.put(matrix.file, matrix.file.read_bytes())
        with self.blaming_the_matrix():
            return load(self.path_of(matrix.file))

    @contextlib.contextmanager
    def blaming_the_matrix(self) -> Iterator[None]:
        """Raises CheckoutError in place of an error about the matrix, which is sound in the working tree."""
        try:
            yield
        except UsageError as error:
            reason = " ".join(str(error).replace(f"{self.folder}/", "").split())
            raise CheckoutError(f"the matrix does not fit it: {reason}") from error


@contextlib.contextmanager
def checked_out(folder: Path, commit: str) -> Iterator[Checkout]:
    """Gives a checkout of a commit of a folder's repository, and removes it again. Raises CheckoutError."""
    top = Path(git(folder, "rev-parse", "--show-toplevel") or "")
    with tempfile.TemporaryDirectory(prefix="benchgrid-") as scratch:
        checkout = Checkout(top, Path(scratch).resolve())
        if not _fill(checkout, commit):
            raise CheckoutError(
                "git could not check it out. If this clone is shallow, run `git fetch --unshallow`"
            )
        yield checkout


def _fill(checkout: Checkout, commit: str) -> bool:
    """Gives an empty folder a commit's files, and returns whether that worked."""
    if commit.startswith("-") or not clone(checkout.top, checkout.folder):
        return False
    return git(checkout.folder, "checkout", "--quiet", "--detach", commit) is not None
