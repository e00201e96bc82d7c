"""The options that several commands share, and loading the matrix that they name."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchgrid.cli import console
from benchgrid.errors import UsageError

if TYPE_CHECKING:
    from benchgrid.engines.choose import EngineChoice
    from benchgrid.matrix.cell import Matrix

MATRIX = Path("matrix.yaml")

File = Annotated[Path, Option("--file", "-f", metavar="FILE", help="The matrix, or its folder.")]
Selectors = Annotated[
    list[str] | None,
    Argument(
        metavar="SELECTOR",
        help="Cells' names, labels such as `jax mkl`, or axis=value.",
        show_default=False,
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]
EngineName = Annotated[
    str | None,
    Option(
        "--engine",
        metavar="NAME",
        help="auto, docker, local or current.  [default: BENCHGRID_ENGINE, or auto]",
    ),
]
RecordedEngineName = Annotated[
    str | None,
    Option(
        "--engine",
        metavar="NAME",
        help="auto, docker, local or current.  "
        "[default: the run's, if that was local or current. Otherwise BENCHGRID_ENGINE, or auto]",
    ),
]
Python = Annotated[str | None, Option(metavar="PATH", help="The interpreter for the current engine.")]
Emulate = Annotated[bool, Option("--emulate", help="Run other vendors' CPUs under QEMU.")]
Pairwise = Annotated[bool, Option("--pairwise", help="Only a few cells, which hold every pair of values.")]
Suites = Annotated[
    list[str] | None, Option("--suite", metavar="NAME", help="Only this suite. May be repeated.")
]
Repeat = Annotated[int | None, Option(min=1, max=1_000_000, metavar="N", help="Run each test N times.")]
Since = Annotated[
    str | None, Option(metavar="REV", help="Compare with the commit at which this branch parted from REV.")
]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where the results go.  [default: results/<time>]")]
Locked = Annotated[bool, Option("--locked", help="Never relock: a stale lock is an error.")]
Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", min=1, metavar="N", help="The most cells at once.  [default: the cores]"),
]


def matrix_file(file: Path) -> Path:
    """Returns the matrix's path. `-f` may name the folder that holds it."""
    return file / MATRIX if file.is_dir() else file


def load(file: Path) -> "Matrix":
    """Loads the matrix that `-f` names, and prints its warnings."""
    from benchgrid.matrix.load import load

    matrix = load(matrix_file(file))
    for warning in matrix.warnings:
        console.warn(warning)
    return matrix


def load_or_find(
    file: Path, choice: "EngineChoice", *, names_packages: bool = False
) -> tuple["Matrix", "EngineChoice"]:
    """Loads the matrix, or where there is none, gives the one cell that stands for it with its interpreter."""
    from benchgrid.run.without_matrix import as_found, does_without

    if file == MATRIX and does_without(file):
        return as_found(file, choice, names_packages=names_packages)
    return load(file), choice


def base_of(file: Path, since: str | None) -> str | None:
    """Returns the commit that `--since` means, if it was given. A workflow gives it empty where there is none."""
    from benchgrid.git import merge_base

    return merge_base(matrix_file(file).absolute().parent, since) if since else None


def run_folder(path: Path) -> Path:
    """Returns the folder of a run that the user has named, which may be packed into one file."""
    from benchgrid.packing.unpack import unpack

    return unpack(path) if path.is_file() else path


def selector_words(selectors: list[str] | None) -> list[str]:
    """Returns the words of an option such as `--cell`, which may be repeated or hold several."""
    return " ".join(selectors or []).split()


def read_pasted(path: Path) -> str:
    """Reads text that someone has pasted or saved, from a file or from standard input."""
    import webencodings

    try:
        raw = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"cannot read {path} ({error.strerror}). Name a file, or - for standard input."
        ) from error
    text, _ = webencodings.decode(raw, "utf-8", errors="replace")
    # Text that is copied from a web page often has no-break spaces, which no pattern expects.
    return text.replace("\N{NO-BREAK SPACE}", " ")


def same_options(file: Path, engine: str | None = None, python: str | None = None) -> list[str]:
    """Returns the options that a command printed for the user needs, to run as this one does."""
    words = []
    if file != MATRIX:
        words += ["-f", str(file)]
    if engine:
        words += ["--engine", engine]
    if python:
        words += ["--python", python]
    return words


def single_command(file: Path) -> Callable[[str], list[str]]:
    """Returns a function that gives the start of the command that runs one cell of a matrix."""
    return lambda cell: [*console.launcher("single"), cell, *same_options(file)]


def results_folder(file: Path) -> Path:
    """Returns the folder that holds the runs of the matrix that `-f` names."""
    return matrix_file(file).parent / "results"
