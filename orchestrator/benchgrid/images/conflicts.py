"""Explains a failed solve: the requirements that conflict, and the keys of the matrix that could end that."""

import contextlib
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from benchgrid.errors import LockError
from benchgrid.images.held import held_versions
from benchgrid.images.names import NUMERICS, name_on_pypi
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.changes import Index
from benchgrid.matrix.project import read_metadata
from benchgrid.matrix.requirements import pip_name

_MOST_REQUIREMENTS = 6


class UnsolvableError(LockError):
    """A solver found no solution, as opposed to being unable to reach its source."""

    def __init__(
        self, source: str, output: str, provided: Mapping[str, str] = {}, indexes: Mapping[str, Index] = {}
    ) -> None:
        self.indexes = dict(indexes)
        """The index of each package that was not looked for on PyPI."""
        lines = _from_uv(output) if source == "PyPI" else _from_rattler(output)
        self.source, self.output, self.provided = source, output, provided
        self.reasoning = " ".join(lines)
        is_last_step_obvious = len(lines) > 1 and lines[-1].startswith("And because you require")
        lines = _ends(lines[:-1] if is_last_step_obvious else lines, 1 if source == "PyPI" else 3)
        shown = (line if len(line) <= 400 else f"{line[:240]} ... {line[-150:]}" for line in lines)
        super().__init__(f"{source} has no solution:\n" + textwrap.indent("\n".join(shown), "  "))


class SourceBuildError(LockError):
    """The solver had to build a release from source to learn its requirements, and could not."""

    def __init__(self, release: str, log: str) -> None:
        super().__init__(
            f"{release} has no wheel for this Python, and its source does not build. "
            f"Ask for another version under `pip`, or change `python`. The log ends:\n{log}"
        )


class UnusableError(LockError):
    """A solution holds packages that cannot work together, or the wrong CUDA."""


class _Asked(NamedTuple):
    """A requirement, and where the matrix has it from."""

    name: str
    text: str
    key: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.text} (`{self.key}`{self.detail and ': '}{self.detail})"


def explain(error: LockError, recipe: Recipe, matrix: Matrix) -> str:
    """Returns the message for a failure to lock. For a conflict, its first line names the requirements."""
    if not isinstance(error, UnsolvableError):
        return str(error)
    mentioned = {
        name_on_pypi(word) for word in re.findall(r"(?<![\w.-])[A-Za-z_](?:[\w.-]*\w)?", error.reasoning)
    }
    involved = _involved([a for a in dict.fromkeys(_asked(recipe, matrix)) if a.name in mentioned], error)
    listed = list(map(str, involved[:_MOST_REQUIREMENTS]))
    if len(involved) > _MOST_REQUIREMENTS:
        listed.append(f"{len(involved) - _MOST_REQUIREMENTS} more")
    lines = [str(error)]
    if listed:
        lines.insert(0, f"{_joined(listed, 'and')} {'conflict' if len(listed) > 1 else 'cannot be met'}.")
    from_conda = [
        name
        for name, version in error.provided.items()
        if f"only {name}" in error.reasoning or f"{name}=={version}" in error.reasoning
    ]
    if from_conda:
        lines.append(f"From conda-forge come: {', '.join(f'{n} {error.provided[n]}' for n in from_conda)}.")
    for name in sorted(error.indexes.keys() & mentioned):
        lines.append(f"{name} is taken only from the index {error.indexes[name].name!r}.")
    keys = [asked.key for asked in involved] + list(_other_keys(error, recipe, mentioned, from_conda))
    change = f"Change {_joined([f'`{key}`' for key in dict.fromkeys(keys or ['pip'])], 'or')}."
    return "\n".join([*lines, " ".join([change, *_advice(error, recipe, involved, from_conda)])])


def _involved(mentioned: Sequence[_Asked], error: UnsolvableError) -> list[_Asked]:
    """Returns, of several requirements on one package, those whose bounds the solver quotes, if it quotes any."""

    def weight(asked: _Asked) -> tuple[bool, bool]:
        clauses = re.findall(r"[<>=!~]=*[\w.*+]+", asked.text)
        return any(re.search(rf"{re.escape(c)}(?!\.?\d)", error.reasoning) for c in clauses), bool(clauses)

    return [a for a in mentioned if weight(a) == max(weight(b) for b in mentioned if b.name == a.name)]


def _asked(recipe: Recipe, matrix: Matrix) -> Iterator[_Asked]:
    origins = _origins_in_project(matrix)
    for text in recipe.own_requirements:
        if name := pip_name(text):
            yield _Asked(name, text.partition(";")[0].strip(), *origins.get(text, ("pip", "")))
    for spec in recipe.conda:
        yield _Asked(name_on_pypi(spec), spec, "conda")
    for text, file in held_versions(recipe).files.items():
        yield _Asked(pip_name(text) or "", text, "constraints", file)
    for text in filter(recipe.applies, recipe.overrides):
        yield _Asked(pip_name(text) or "", text, "project", "an override")
    for text in filter(recipe.applies, recipe.project_limits):
        yield _Asked(pip_name(text) or "", text, "project", "a constraint")
    for rule in recipe.rules:
        key = "cuda" if recipe.cuda != "none" else "framework"
        yield from (
            _Asked(pip_name(t) or "", t, key, getattr(recipe, key))
            for t in rule.pip
            if not t.endswith("[cpu]")
        )
    yield from (_Asked(pip_name(text) or "", text, "cuda", recipe.cuda) for text in recipe.limits)


def _origins_in_project(matrix: Matrix) -> dict[str, tuple[str, str]]:
    """Returns the key and the part of the project that each of the project's requirements comes from."""
    origins: dict[str, tuple[str, str]] = {}
    if project := matrix.cells[0].project:
        with contextlib.suppress(ValueError, LookupError):
            metadata = read_metadata(matrix.folder / project.path)
            origins = dict.fromkeys(project.build_requirements, ("project", "its build"))
            origins |= dict.fromkeys(metadata.requirements([], []), ("project", ""))
            parts = {("extras", name): metadata.requirements([name], []) for name in metadata.extras}
            parts |= {("groups", name): metadata.requirements([], [name]) for name in metadata.groups}
            used = {text for cell in matrix.cells for text in cell.changes.pip}
            for origin, requirements in parts.items():
                if used.issuperset(requirements):
                    origins = dict.fromkeys(requirements, origin) | origins
    return origins


def _other_keys(
    error: UnsolvableError, recipe: Recipe, mentioned: Collection[str], from_conda: Collection[str]
) -> Iterator[str]:
    if "python" in mentioned or re.search(r"\bC?Python\b", error.reasoning):
        yield "python"
    if recipe.as_of and re.search(r"exclude-newer|upload|publish|cutoff", error.output):
        yield "as_of"
    if recipe.on_indexes.union(error.indexes).intersection(mentioned):
        yield "indexes"
    if recipe.blas != "bundled" and {*NUMERICS, "libblas"} & {
        *(from_conda if error.source == "PyPI" else mentioned)
    }:
        yield "blas"


def _advice(
    error: UnsolvableError, recipe: Recipe, involved: Collection[_Asked], from_conda: Collection[str]
) -> Iterator[str]:
    if error.source != "PyPI":
        from_conda = sorted({asked.name for asked in involved if asked.key != "conda"})
    if recipe.blas != "bundled" and set(NUMERICS).intersection(from_conda):
        yield "With `blas: bundled`, NumPy and SciPy are PyPI's wheels."
    elif from_conda:
        yield f"With `from_pypi: [{', '.join(from_conda)}]`, wheels take the place of conda-forge's builds."
    if not recipe.prerelease and "--prerelease" in error.output:
        yield "A pre-release would fit, which `prerelease: true` allows."
    if re.search(r"not found in the package registry|no version of \S+\+", error.reasoning):
        yield "Check its spelling. A package from another index needs an entry under `indexes`."


def _ends(lines: list[str], count: int) -> list[str]:
    """Returns the first and the last few of some lines."""
    return lines if len(lines) <= 2 * count + 1 else [*lines[:count], "...", *lines[-count:]]


def _joined(items: list[str], word: str) -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else items[0]


def _from_uv(output: str) -> list[str]:
    """Returns uv's reasoning, a step to a line, without its markers, its lists of versions or its hints."""
    text = re.split(r"\n\s*hint:", output)[0].partition("No solution found")[2].partition("\n")[2]
    text = " ".join(re.sub(r"^\s*(cause:|╰─▶)", "", text).split())
    text = re.sub(r"\{[^{}]*\}|(?<=\.) \(\d+\)|we know from \(\d+\) that ", "", text)
    text = re.sub(r"(\b[\w.\[\]-]+)([<>=!]\S+)(?: \1[<>=!]\S+)+ (\1[<>=!]\S+)", r"\1\2 ... \3", text)
    text = re.sub(
        r",? we can conclude that (your requirements|the-image).{0,30} unsatisfiable", ", nothing fits", text
    )
    text = text.replace("the-image depends on", "you require").replace("the-image", "your requirements")
    return re.split(r"(?<=\.) (?=(?:And b|B)ecause )", text)


def _from_rattler(output: str) -> list[str]:
    """Returns rattler's reasoning, which lists every build that it tried, with those lists cut short."""
    text = output.strip().removeprefix("Cannot solve the request because of: ")
    lines = (re.sub(r"( \| [^|]+?){3,} \|", " | ... |", line)[:200] for line in text.splitlines())
    return list({line.replace("├", "└"): line for line in lines}.values())
