"""The leads for a failure from another machine. They rebuild its set-up here, and say what could not be."""

import itertools
from collections.abc import Iterator, Mapping

from benchgrid.axes import AXES, isa
from benchgrid.causes import elsewhere
from benchgrid.causes.conclusions import Untested
from benchgrid.causes.leads.base import QUICK_SECONDS, Case, Likelihood, Proposal, Proposals
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.errors import LockError
from benchgrid.factors import kinds
from benchgrid.factors.kind import Values
from benchgrid.factors.kinds import machine
from benchgrid.factors.kinds.argument import arguments
from benchgrid.factors.kinds.axis import values_of
from benchgrid.factors.kinds.earlier_test import EARLIER_TEST, earlier
from benchgrid.factors.kinds.package import releases_of
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.kinds.variable import HASH_SEED_FACTOR
from benchgrid.factors.overrides import factors_of
from benchgrid.factors.setup import Factor, Value, difference
from benchgrid.findings.words import abridged
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.images.names import is_for_gpus, is_version
from benchgrid.matrix.cell import Driver
from benchgrid.packing.harmless import is_harmless_variable
from benchgrid.probe.protocol.facts import Facts
from benchgrid.probe.redaction import HIDDEN

_MOST_SINGLY, _MOST_ADDED, _MOST_CELLS = 12, 40, 4
_TRIES, _TRIES_IF_FLAKY = 2, 10
_MOST_CPUS = 128
"""A pool starts a process for each CPU that it is told of."""
_FOLDERS = ("home", "tmp")
_INSTALLERS = {"pip", "uv", "wheel", "benchgrid"}
_OF_ANY_MACHINE = ("shm", "load")
"""The settings that differ between almost any two machines."""


def likelihood(case: Case) -> Likelihood:
    return Likelihood.LIKELY if case.failure.is_from_elsewhere else Likelihood.NONE


def likelihood_at_home(case: Case) -> Likelihood:
    return Likelihood.NONE if case.failure.is_from_elsewhere else Likelihood.LIKELY


def likelihood_of_a_rare_flake(case: Case) -> Likelihood:
    """A test that failed again to be recorded is no rare flake, or else its seed is known."""
    return Likelihood.NONE if case.failure.is_from_elsewhere and case.failure.recording else Likelihood.LIKELY


def their_setup(case: Case) -> Proposals:
    """Proposes ever more of the other machine's set-up, the cheapest first. Then it lists what is left."""
    try:
        facts = case.oracle.runner.observe(case.start)
    except CannotRunError as error:
        yield Untested(f"their set-up: {error}")
        return
    yield from _Rebuilding(case, facts).proposals()


def our_other_cells(case: Case) -> Proposals:
    """Proposes the matrix's other cells, which the run from elsewhere may not have had."""
    failure = case.failure
    setups = elsewhere.our_setups(failure.cell, failure.suite.name, case.oracle.runner)
    for setup in itertools.islice(setups, 1, _MOST_CELLS + 1):
        title, setup = case.oracle.title(setup), setup | failure.setup.of_kind("argument")
        yield Proposal(title, setup, rules_out=f"the cell: it fails in {title} too", is_plainer=True)


class _Rebuilding:
    """Adds one group of their factors after another to our set-up, and keeps those with which the test can run."""

    def __init__(self, case: Case, our_facts: Facts) -> None:
        self._case, self._failure, self._record = case, case.failure, case.failure.record
        self._theirs, self._ours = case.failure.record.observed, our_facts
        self._values = case.resolved.draft.cell.values
        self._start = self._setup = case.start
        self._unmet: dict[Factor, tuple[Value, str]] = {}
        """The values with which the test could not be run, each with the reason."""

    def proposals(self) -> Proposals:
        order = self._failure.order.all_before_failure()
        is_quick = self._case.seconds_of(order) < 3 * QUICK_SECONDS
        yield from self._add("their settings", self._settings())
        if is_quick:
            yield from self._add("their order", earlier(order), whole=True)
        yield from self._add("their packages", self._packages())
        self._case.rebuilt = self._setup.without(EARLIER_TEST, SEED.kind)
        yield from self._add("their kernels", self._kernels())
        yield from self._add("the packages that only they have", self._in_a_container())
        yield from self._build("their environment", self._environment())
        if not is_quick:
            yield from self._add("their order", earlier(order), whole=True)
        if self._theirs.get("cpu") != self._ours.get("cpu"):
            yield from self._build("their CPU", self._axes({"cpu": self._theirs.get("cpu")}))
        yield from self._left()

    def _add(self, title: str, values: Values, *, whole: bool = False) -> Proposals:
        """Proposes some more values all at once, and if the test cannot be run so, the first few one by one."""
        singly = [{factor: value} for factor, value in values.items()][:_MOST_SINGLY]
        for attempt in [values] if whole or len(values) < 2 else [values, *singly]:
            setup = self._setup | attempt
            if setup == self._setup:
                continue
            try:
                if not self._case.oracle.count(setup).runs:
                    self._case.oracle.run(setup)
            except CannotRunError as error:
                self._unmet |= {factor: (value, str(error)) for factor, value in attempt.items()}
                continue
            self._setup = setup
            self._unmet = {factor: why for factor, why in self._unmet.items() if factor not in attempt}
            tries = _TRIES_IF_FLAKY if self._failure.count.is_mixed else _TRIES
            yield Proposal(title, setup, to_failing=True, tries=tries, start=self._start)

    def _build(self, title: str, axes: Values) -> Proposals:
        """Proposes values that an interpreter cannot be given. In place of ours, both sides are then built."""
        if not axes:
            return
        before = self._start, self._setup
        if self._case.resolved.wheels and machine.ENGINE not in self._start:
            built = self._as_built()
            self._start |= built
            self._setup = self._setup | built | self._setup.of_kind("package")
        unchanged = self._setup
        # An old release may have a wheel only for their Python.
        packages = {}
        for factor, (value, _) in self._unmet.items():
            if factor.kind == "package" and self._is_on_index(factor.name):
                packages[factor] = value
        if packages:
            yield from self._add(title, {**axes, **packages}, whole=True)
        yield from self._add(title, axes)
        if self._setup == unchanged:
            self._start, self._setup = before

    def _as_built(self) -> dict[Factor, Value]:
        """Returns the values that have the local engine build what the tests use of our interpreter."""
        built = self._axes({"python": _minor(self._ours)})
        if not self._failure.matrix.has_file:
            for name in filter(self._is_on_index, sorted(self._case.own_packages)):
                built[Factor("package", name)] = f"=={self._ours['packages'][name]}"
        return built | {machine.ENGINE: "local"}

    def _is_on_index(self, name: str) -> bool:
        """Checks that the index has the very package that our interpreter has, and not a stranger's of its name."""
        try:
            if self._case.resolved.wheels:
                self._case.resolved.wheels.releases(name)
        except LockError:
            return False
        return True

    # What they had.

    def _settings(self) -> dict[Factor, Value]:
        """Returns their variables, arguments, seeds and limits, and all that the user has named."""
        ours = machine.factors_of({**self._case.resolved.machine, **self._ours.get("machine", {})})
        values: dict[Factor, Value] = {}
        for factor, (own, wanted) in difference(ours, machine.factors_of(self._record.machine)).items():
            if factor.item == machine.VARIABLE:
                # A file cannot take away any variable that it could not set.
                if wanted != HIDDEN and is_harmless_variable(factor.name, str(wanted or own)):
                    values[HASH_SEED_FACTOR if factor.name == HASH_SEED_FACTOR.name else factor] = wanted
            elif wanted and machine.can_vary(factor) and factor.name not in _FOLDERS:
                values[factor] = wanted
        values |= factors_of(self._record.request.overrides)
        values = {factor: self._within_reach(factor, value) for factor, value in values.items()}
        if self._failure.suite.driver is Driver.PYTEST:
            values |= arguments(self._record.request.pytest_args)
        if self._failure.recording:
            values[SEED] = str(self._failure.recording.stored.seed)
        values |= self._failure.named
        return {factor: value for factor, value in values.items() if value != ours.get(factor)}

    def _within_reach(self, factor: Factor, wanted: Value) -> Value:
        """Returns a setting, or for a number of CPUs no more than this machine can take."""
        most = {"cpus": self._case.resolved.host.cores, "cpu_count": _MOST_CPUS}
        if factor.kind != "machine" or factor.item or factor.name not in most:
            return wanted
        return str(min(int(str(wanted)), most[factor.name]))

    def _packages(self) -> dict[Factor, Value]:
        """Returns their release of each of the project's own packages, with those that the failure names first."""
        own, theirs = releases_of(self._case.resolved), self._other_versions()
        values: dict[Factor, Value] = {}
        for name in sorted(theirs, key=lambda name: name not in self._failure.clues.packages):
            factor = Factor("package", name)
            if name not in own or own[name].address or factor in self._setup or not self._is_published(name):
                continue
            if name in self._case.own_packages and self._can_be_had({factor: f"=={theirs[name]}"}):
                values[factor] = f"=={theirs[name]}"
        return values

    def _in_a_container(self) -> dict[Factor, Value]:
        """Returns the likeliest of the packages that only they have, if a container can keep those from doing harm."""
        values: dict[Factor, Value] = {}
        if not self._case.oracle.runner.can_contain(self._case.resolved.draft.cell):
            return values
        fingerprints = self._theirs.get("fingerprints", {})
        for name in self._lone_packages():
            if name in fingerprints and self._is_published(name) and not is_for_gpus(name):
                values[Factor("machine", name, machine.PACKAGE)] = (
                    self._theirs["packages"][name],
                    fingerprints[name],
                )
        return dict(itertools.islice(values.items(), _MOST_ADDED))

    def _lone_packages(self) -> list[str]:
        """Returns the packages that only they have, with the plugins and those that the failure names first."""
        lone = self._theirs.get("packages", {}).keys() - self._ours["packages"].keys() - _INSTALLERS
        lone -= {factor.name for factor in self._failure.named}
        return sorted(
            lone, key=lambda name: ("pytest" not in name, name not in self._failure.clues.text, name)
        )

    def _is_published(self, name: str) -> bool:
        return name not in self._theirs.get("unpublished", []) and is_version(self._theirs["packages"][name])

    def _can_be_had(self, values: Values) -> bool:
        """Fetches a wheel for an interpreter, so that one which is missing does not hold up the others."""
        try:
            if self._case.resolved.wheels:
                self._case.oracle.runner.resolve(self._start | values)
        except CannotRunError as error:
            self._unmet |= {factor: (value, str(error)) for factor, value in values.items()}
            return False
        return True

    def _other_versions(self) -> dict[str, str]:
        """Returns their version of each package that both have, where that is another release."""
        versions, theirs = {}, self._theirs.get("packages", {})
        for name in sorted(theirs.keys() & self._ours["packages"].keys() - _INSTALLERS):
            if _release(theirs[name]) != _release(self._ours["packages"][name]):
                versions[name] = _release(theirs[name])
        return versions

    def _kernels(self) -> dict[Factor, Value]:
        """Returns their threads and their instruction set, and for a GPU its TF32, which is then simulated."""
        wanted: dict[str, str | None] = {}
        threads = _threads(self._theirs)
        if threads and threads != _threads(self._ours):
            wanted["threads"] = str(min(threads, self._case.resolved.host.cores))
        if isa.highest_in(self._theirs) != isa.highest_in(self._ours):
            wanted["isa"] = isa.highest_in(self._theirs)
        precision = self._record.values["precision"]
        if precision == "tf32" or (self._theirs.get("device") == "gpu" and precision != "highest"):
            wanted["precision"] = "tf32"
        if "precision" in wanted and self._values["framework"] == "none":
            # TF32 is simulated in a cell's framework, so both sides say which one the tests use.
            used = {name.partition("-")[0] for name in self._case.own_packages} & FRAMEWORKS.keys()
            framework = self._axes({"framework": min(used, default=None)})
            self._start, self._setup = self._start | framework, self._setup | framework
        return self._axes(wanted)

    def _environment(self) -> dict[Factor, Value]:
        """Returns their Python, their BLAS, and their value of each of the matrix's own axes."""
        wanted = {axis: self._record.values.get(axis) for axis in self._values.keys() - AXES.keys()}
        if _minor(self._theirs) != _minor(self._ours):
            wanted["python"] = _minor(self._theirs)
        if self._ours.get("blas") not in (None, self._theirs.get("blas")):
            wanted["blas"] = self._theirs.get("blas")
        return self._axes(wanted)

    def _axes(self, wanted: Mapping[str, str | None]) -> dict[Factor, Value]:
        """Returns those of some values that their axes can have, since a stranger has chosen them."""
        values: dict[Factor, Value] = {}
        for axis, value in wanted.items():
            if not value or (axis != "python" and value == self._values[axis]):
                continue
            is_allowed = (
                AXES[axis].allows(value) if axis in AXES else value in values_of(axis, self._failure.matrix)
            )
            if is_allowed:
                values[Factor("axis", axis)] = value
        return values

    # What is left.

    def _left(self) -> Iterator[Untested]:
        """Yields all that is still known to differ."""
        for what, reason in (*self._hardware_left(), *self._packages_left(), *self._settings_left()):
            yield Untested(f"{what}: {reason}", difference=what)
        for factor, (value, reason) in self._unmet.items():
            what = kinds.describe({factor: value})
            if factor.kind == EARLIER_TEST:
                what = "the order of their tests"
            yield Untested(f"{what}: {' '.join(reason.split())}", difference=what)

    def _hardware_left(self) -> Iterator[tuple[str, str]]:
        theirs, ours = self._theirs, self._ours
        has_same_gpu = ours.get("device") == "gpu" and ours.get("gpu") == theirs.get("gpu")
        if theirs.get("device") == "gpu" and not has_same_gpu:
            yield f"their {theirs.get('gpu', 'GPU')}", "nothing stands in for a GPU's kernels"
        if theirs.get("cpu_model") != ours.get("cpu_model"):
            yield f"their {theirs.get('cpu_model', 'CPU')}", "no stand-in has all the kernels of another CPU"
        if _minor(theirs) == _minor(ours) and theirs.get("python") != ours.get("python"):
            yield f"Python {theirs.get('python')}", "only its minor version can be chosen"
        if theirs.get("blas") != ours.get("blas") and theirs.get("blas") not in (None, *AXES["blas"].values):
            yield f"the BLAS {theirs.get('blas')}", "no cell can have it"

    def _packages_left(self) -> Iterator[tuple[str, str]]:
        tried = {factor.name for factor in (*self._setup, *self._unmet) if _is_a_package(factor)}
        can_vary = releases_of(self._case.resolved)
        for name, version in self._other_versions().items():
            # A package that can be varied and was not is one that the tests never import.
            if name not in tried and not (name in can_vary and self._is_published(name)):
                yield f"{name} {version}", "on one side it did not come from an index, so it is not looked up"
        lone = [name for name in self._lone_packages() if name not in tried]
        if lone:
            release = f"{lone[0]}=={_release(self._theirs['packages'][lone[0]])}"
            reason = f"those are installed only in a container. If you trust one, name it: --with {release}"
            yield f"packages that only they have ({abridged(lone)})", reason

    def _settings_left(self) -> Iterator[tuple[str, str]]:
        theirs, ours = self._record.machine, {**self._case.resolved.machine, **self._ours.get("machine", {})}
        named = {factor.name for factor in self._failure.named}
        hidden = [name[1:] for name, value in theirs.items() if value == HIDDEN and name[1:] not in named]
        if hidden:
            remedy = "the file has no values. Ask, and add --with NAME=VALUE"
            yield f"their variables {abridged(hidden)}", remedy
        if withheld := self._record.request.withheld:
            remedy = "a file cannot give these. Ask, and add them to this command"
            yield f"their options {abridged(withheld)}", remedy
        for name, (_, value) in difference(ours, theirs).items():
            if value and name[0] != "$" and name not in _OF_ANY_MACHINE:
                factor = Factor("machine", name)
                if not machine.can_vary(factor) or self._within_reach(factor, value) != value:
                    yield f"their {name} ({value})", "this machine cannot have that"


def _is_a_package(factor: Factor) -> bool:
    return factor.kind == "package" or factor.item == machine.PACKAGE


def _release(version: str) -> str:
    """Returns a version without a label such as `+cu128`."""
    return version.partition("+")[0]


def _minor(facts: Facts) -> str:
    return ".".join(facts.get("python", "").split(".")[:2]) + ("t" if facts.get("free_threaded") else "")


def _threads(facts: Facts) -> int | None:
    return max((pool["threads"] for pool in facts.get("pools", []) if "threads" in pool), default=None)
