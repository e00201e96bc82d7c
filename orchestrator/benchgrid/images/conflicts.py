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
_PACKAGE_NAME = re.compile(r"(?<![\w.-])[A-Za-z_](?:[\w.-]*\w)?")


class UnsolvableError(LockError):
    """A solver found no solution, as opposed to being unable to reach its source."""

    def __init__(
        self, source: str, output: str, provided: Mapping[str, str] = {}, indexes: Mapping[str, Index] = {}
    ) -> None:
        self.source, self.output = source, output
        self.provided = provided
        """The versions that conda-forge's packages held the solver to."""
        self.indexes = dict(indexes)
        """The index of each package that was not looked for on PyPI."""
        if source == "PyPI":
            steps, shown = _from_uv(output), 1
        else:
            steps, shown = _from_rattler(output), 3
        self.reasoning = " ".join(steps)
        if len(steps) > 1 and steps[-1].startswith("And because you require"):
            steps.pop()  # It says only what the user knows.
        text = "\n".join(_shortened(step) for step in _ends(steps, shown))
        super().__init__(f"{source} has no solution:\n" + textwrap.indent(text, "  "))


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

    @classmethod
    def of(cls, requirement: str, key: str, detail: str) -> "_Asked":
        return cls(pip_name(requirement) or "", requirement, key, detail)

    def __str__(self) -> str:
        if self.detail:
            return f"{self.text} (`{self.key}`: {self.detail})"
        return f"{self.text} (`{self.key}`)"


def explain(error: LockError, recipe: Recipe, matrix: Matrix) -> str:
    """Returns the message for a failure to lock. For a conflict, its first line names the requirements."""
    if not isinstance(error, UnsolvableError):
        return str(error)
    mentioned = {name_on_pypi(word) for word in _PACKAGE_NAME.findall(error.reasoning)}
    candidates = [asked for asked in dict.fromkeys(_asked(recipe, matrix)) if asked.name in mentioned]
    involved = _involved(candidates, error.reasoning)
    from_conda = []
    for name, version in error.provided.items():
        if f"only {name}" in error.reasoning or f"{name}=={version}" in error.reasoning:
            from_conda.append(name)

    lines = []
    if involved:
        lines.append(_headline(involved))
    lines.append(str(error))
    if from_conda:
        versions = ", ".join(f"{name} {error.provided[name]}" for name in from_conda)
        lines.append(f"From conda-forge come: {versions}.")
    for name in sorted(error.indexes.keys() & mentioned):
        lines.append(f"{name} is taken only from the index {error.indexes[name].name!r}.")

    keys = [asked.key for asked in involved]
    keys += _other_keys(error, recipe, mentioned, from_conda)
    quoted = [f"`{key}`" for key in dict.fromkeys(keys or ["pip"])]
    advice = [f"Change {_joined(quoted, 'or')}.", *_advice(error, recipe, involved, from_conda)]
    lines.append(" ".join(advice))
    return "\n".join(lines)


def _headline(involved: Sequence[_Asked]) -> str:
    if len(involved) == 1:
        return f"{involved[0]} cannot be met."
    listed = [str(asked) for asked in involved[:_MOST_REQUIREMENTS]]
    if len(involved) > _MOST_REQUIREMENTS:
        listed.append(f"{len(involved) - _MOST_REQUIREMENTS} more")
    return f"{_joined(listed, 'and')} conflict."


def _involved(candidates: Sequence[_Asked], reasoning: str) -> list[_Asked]:
    """Returns, of several requirements on one package, those whose bounds the solver quotes, if it quotes any."""
    weights = {asked: _weight(asked, reasoning) for asked in candidates}
    heaviest: dict[str, int] = {}
    for asked, weight in weights.items():
        heaviest[asked.name] = max(weight, heaviest.get(asked.name, 0))
    return [asked for asked in candidates if weights[asked] == heaviest[asked.name]]


def _weight(asked: _Asked, reasoning: str) -> int:
    """Returns 2 for a requirement whose bound the solver quotes, 1 for one with another bound, and else 0."""
    clauses = re.findall(r"[<>=!~]=*[\w.*+]+", asked.text)
    for clause in clauses:
        if re.search(rf"{re.escape(clause)}(?!\.?\d)", reasoning):
            return 2
    return 1 if clauses else 0


def _asked(recipe: Recipe, matrix: Matrix) -> Iterator[_Asked]:
    """Yields every requirement and bound of an image."""
    origins = _origins_in_project(matrix)
    for text in recipe.own_requirements:
        name = pip_name(text)
        if name:
            key, detail = origins.get(text, ("pip", ""))
            yield _Asked(name, text.partition(";")[0].strip(), key, detail)
    for spec in recipe.conda:
        yield _Asked(name_on_pypi(spec), spec, "conda")
    for text, file in held_versions(recipe).files.items():
        yield _Asked.of(text, "constraints", file)
    for text in recipe.applying(recipe.overrides):
        yield _Asked.of(text, "project", "an override")
    for text in recipe.applying(recipe.project_limits):
        yield _Asked.of(text, "project", "a constraint")
    axis = "framework" if recipe.cuda == "none" else "cuda"
    for rule in recipe.rules:
        for text in rule.pip:
            if not text.endswith("[cpu]"):
                yield _Asked.of(text, axis, getattr(recipe, axis))
    for text in recipe.limits:
        yield _Asked.of(text, "cuda", recipe.cuda)


def _origins_in_project(matrix: Matrix) -> dict[str, tuple[str, str]]:
    """Returns the key and the part of the project that each of the project's requirements comes from."""
    project = matrix.cells[0].project
    if not project:
        return {}
    used: set[str] = set()
    for cell in matrix.cells:
        used.update(cell.changes.pip)
    origins: dict[str, tuple[str, str]] = {}
    with contextlib.suppress(ValueError, LookupError):
        metadata = read_metadata(matrix.folder / project.path)
        origins |= dict.fromkeys(project.build_requirements, ("project", "its build"))
        origins |= dict.fromkeys(metadata.requirements([], []), ("project", ""))
        parts = {("extras", name): metadata.requirements([name], []) for name in metadata.extras}
        parts |= {("groups", name): metadata.requirements([], [name]) for name in metadata.groups}
        for origin, requirements in parts.items():
            if used.issuperset(requirements):
                for text in requirements:
                    origins.setdefault(text, origin)
    return origins


def _other_keys(
    error: UnsolvableError, recipe: Recipe, mentioned: Collection[str], from_conda: Collection[str]
) -> Iterator[str]:
    """Yields the keys that have a part in a conflict without being requirements."""
    if "python" in mentioned or re.search(r"\bC?Python\b", error.reasoning):
        yield "python"
    if recipe.as_of and re.search(r"exclude-newer|upload|publish|cutoff", error.output):
        yield "as_of"
    if recipe.on_indexes.union(error.indexes).intersection(mentioned):
        yield "indexes"
    of_conda = from_conda if error.source == "PyPI" else mentioned
    if recipe.blas != "bundled" and {*NUMERICS, "libblas"}.intersection(of_conda):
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
    if len(lines) <= 2 * count + 1:
        return lines
    return [*lines[:count], "...", *lines[-count:]]


def _shortened(line: str) -> str:
    return line if len(line) <= 400 else f"{line[:240]} ... {line[-150:]}"


def _joined(items: list[str], word: str) -> str:
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} {word} {items[-1]}"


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
    distinct = {}
    for line in text.splitlines():
        line = re.sub(r"( \| [^|]+?){3,} \|", " | ... |", line)[:200]
        distinct[line.replace("├", "└")] = line  # The same step may end a branch of the tree or not.
    return list(distinct.values())
