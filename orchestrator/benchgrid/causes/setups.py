"""Set-ups: the cells and suites in which experiments run a test, each with one thing or another changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from benchgrid.images.lock import Pins
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.matrix.changes import Changes, Index
from benchgrid.matrix.constraints import contents
from benchgrid.matrix.requirements import conda_name, pip_name
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.redaction import HIDDEN
from benchgrid.run.secrets import passed_variables
from benchgrid.run.sources.snapshot import Snapshot


@dataclass(frozen=True)
class Setup:
    """A cell and a suite, which need not be in any matrix. Its methods return changed copies."""

    name: str
    """The cell's name, with each change but those to variables and instruments."""
    cell: Cell
    suite: Suite
    preferred: Pins = field(default_factory=dict)
    """The versions that its image should keep where it can."""
    env_changes: Mapping[str, str | None] = field(default_factory=dict)
    instruments: tuple[str, ...] = ()
    """Describes each instrument that it has been given."""
    sources: Snapshot | None = None
    """Those of another commit, in place of the working tree."""

    @property
    def title(self) -> str:
        """Its name with all its changes. Evidence is kept under this, so it differs for each set-up."""
        changes = [
            f"{name} unset" if value is None else f"{name}={value}"
            for name, value in self.env_changes.items()
        ]
        changes += self.instruments
        return f"{self.name} with {', '.join(changes)}" if changes else self.name

    @property
    def cell_of_suite(self) -> Cell:
        """The cell without its other suites, which may need more GPUs."""
        return replace(self.cell, suites=(self.suite,))

    @property
    def env(self) -> dict[str, str]:
        """The variables that the cell and the suite set, less those that `pass_env` overrides."""
        passed = passed_variables(self.cell)
        own = {**self.cell.changes.env, **self.suite.env}
        return {name: value for name, value in own.items() if name not in passed or name in self.not_passed}

    @property
    def not_passed(self) -> tuple[str, ...]:
        """The names in `pass_env` that have been given a value of their own."""
        return tuple(
            name for name in self.cell.pass_env if name in self.env_changes and name in self.suite.env
        )

    def with_values(self, values: Mapping[str, str], matrix: Matrix) -> "Setup":
        """Gives axes other values, and swaps what the old values change for what the new ones do."""
        cell, top = self.cell, matrix.top_changes
        old, new = (
            Changes.combine(
                matrix.value_changes.get((axis, source.get(axis, "")), Changes()) for axis in values
            )
            for source in (cell.values, values)
        )
        changed = replace(
            cell,
            axes={**cell.axes, **values},
            values={**cell.values, **values},
            stated=cell.stated.union(values),
            changes=Changes.combine([top, cell.changes.without(old).without(top), new]),
        )
        changed = next((known for known in matrix.cells if known.values == changed.values), changed)
        derived = self._derived(", ".join(f"{axis}={value}" for axis, value in values.items()), changed)
        # The versions that one policy chose would defeat another, as the oldest would the newest.
        is_alike = Recipe.of(cell, "").policy == Recipe.of(changed, "").policy
        return derived if is_alike else replace(derived, preferred={})

    def with_env(self, env: Mapping[str, str | None]) -> "Setup":
        """Sets variables, over any value from the matrix, the suite or the machine.

        None takes away the matrix's and the suite's value. So does HIDDEN, which stands for the machine's.
        """

        def others(variables: Mapping[str, str]) -> dict[str, str]:
            return {name: value for name, value in variables.items() if name not in env}

        new = {name: value for name, value in env.items() if value is not None and value != HIDDEN}
        cell = replace(self.cell, changes=replace(self.cell.changes, env=others(self.cell.changes.env)))
        suite = replace(self.suite, env=others(self.suite.env) | new)
        return replace(self, cell=cell, suite=suite, env_changes={**self.env_changes, **env})

    def with_instrument(self, name: str, settings: Json | None = None, title: str = "") -> "Setup":
        """Adds an optional instrument. `title` must tell its settings from any others that are tried."""
        suite = replace(self.suite, instruments={**self.suite.instruments, name: settings or {}})
        return replace(self, suite=suite, instruments=(*self.instruments, title or f"the instrument {name}"))

    def without_instrument(self, name: str) -> "Setup":
        others = {other: settings for other, settings in self.suite.instruments.items() if other != name}
        return self.with_suite(f"no {name}", replace(self.suite, instruments=others))

    def with_suite(self, change: str, suite: Suite) -> "Setup":
        """Takes another suite. `change` says in the title how that differs."""
        return replace(self._derived(change, self.cell), suite=suite)

    def with_versions(
        self, versions: Mapping[str, str | None], free: frozenset[str] = frozenset()
    ) -> "Setup":
        """Pins packages, or with None stops asking for them. Those that are `free` move if they must.

        A package keeps any address that it has, since a stranger may have published its name.
        """
        changes, loosened = self.cell.changes, free.union(versions)
        pip = [_unpinned(text) if pip_name(text) in loosened else text for text in changes.pip]
        pip = [text for text in pip if versions.get(pip_name(text) or "", "") is not None]
        pip += [f"{name}=={version}" for name, version in versions.items() if version]
        conda = [conda_name(spec) if conda_name(spec) in loosened else spec for spec in changes.conda]
        title = ", ".join(
            f"{name} {version}" if version else f"no {name}" for name, version in versions.items()
        )
        changes = replace(
            changes,
            pip=tuple(dict.fromkeys(pip)),
            conda=tuple(conda),
            # The preferred versions stand for the date and the resolution, which would bar another release.
            as_of=None,
            resolution=None,
            constraints=tuple(contents(file).without(versions, free) for file in changes.constraints),
            # A wheel that gave way to another build would be a second, unseen change.
            from_pypi=tuple(
                sorted({*changes.from_pypi, *(n for n, p in self.preferred.items() if not p.build)})
            ),
        )
        return self._derived(title, replace(self.cell, changes=changes))

    def with_address(self, package: str, address: str | None) -> "Setup":
        """Takes a package from a commit or an archive, or with None from its index. Its title stays."""
        pip = [f"{package} @ {address}"] if address else []
        for text in self.cell.changes.pip:
            if pip_name(text) == package and (requirement := Requirement(text)).url:
                requirement.url = None
                text = str(requirement)
            pip.append(text)
        return replace(self, cell=replace(self.cell, changes=replace(self.cell.changes, pip=tuple(pip))))

    def with_sources(self, sources: Mapping[str, Index | None]) -> "Setup":
        """Takes packages from other indexes, or with None from PyPI or conda-forge. Its title stays."""
        origins = {name: index for index in self.cell.changes.indexes for name in index.packages} | dict(
            sources
        )
        indexes: dict[str, Index] = {}
        for package, index in sorted(origins.items(), key=lambda origin: origin[0] in sources):
            if index:
                is_taken = index.name in indexes and indexes[index.name].url != index.url
                name = f"{index.name}-other" if is_taken else index.name
                earlier = indexes[name].packages if name in indexes else ()
                indexes[name] = Index(name, index.url, tuple(sorted([*earlier, package])))
        changes = replace(self.cell.changes, indexes=tuple(indexes.values()))
        return replace(self, cell=replace(self.cell, changes=changes))

    def as_of(self, day: date) -> "Setup":
        cell = replace(self.cell, changes=replace(self.cell.changes, as_of=day))
        return replace(self, name=f"{self.name} as of {day}", cell=cell, preferred={})

    def _derived(self, change: str, cell: Cell) -> "Setup":
        return replace(self, name=f"{self.name} with {change}" if change else self.name, cell=cell)


def _unpinned(text: str) -> str:
    requirement = Requirement(text)
    requirement.specifier = SpecifierSet()
    return str(requirement)
