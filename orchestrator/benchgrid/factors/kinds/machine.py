"""The machine that a test runs on: its settings, the files in its home, its variables, its packages, the engine.

A setting's factor has no `item`. That of a file in the home has the file's path, and the others say what they are.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from packaging.version import Version

from benchgrid.errors import UsageError
from benchgrid.factors import homes
from benchgrid.factors.kind import Cost, Draft, Kind, Precedence, Resolved, Typed, Values
from benchgrid.factors.setup import Difference, Factor, Value, difference
from benchgrid.matrix.cell import Matrix
from benchgrid.probe import machine
from benchgrid.probe.protocol.requests import HASH_SEED
from benchgrid.probe.redaction import HIDDEN
from benchgrid.results.model import CellResult

ENGINE = Factor("machine", "engine")
"""Its value is a name, or a name with the interpreter that the engine is to use."""
INTERPRETER = Factor("machine", "interpreter")
HARDWARE = Factor("machine", "hardware")
STAND_INS = Factor("machine", "stand-ins")
HOME = Factor("machine", "home")
CLOCK = Factor("machine", "clock")
LOAD = Factor("machine", "load")
PASSED = "pass_env"
"""The name of the factors for the variables that `pass_env` takes from the machine."""
VARIABLE, PACKAGE = "/variable", "/package"
"""The items of an inherited variable, and of a package that is there or not. No path in a home starts so."""
EDITABLE = "editable"
"""A package's value may be this, its version, None to hide it, or a version with a fingerprint to fetch it."""


class Setting(NamedTuple):
    """A setting that can be varied."""

    values: str
    """A pattern for the values that it takes."""
    advice: str
    """The same in words."""
    words: str
    """How to describe a value."""
    symptoms: str
    """A pattern for the failures that it is known to cause."""


_SIZE, _A_SIZE = r"[1-9]\d{0,12}[KMG]?|unlimited", "a size such as 512M, or unlimited"
_COUNT, _A_COUNT = r"[1-9]\d{0,3}", "a number from 1 to 9999"
_OF_CPUS = r"cpu|n_jobs|worker|parallel|pool"
SETTINGS = {
    "cpus": Setting(_COUNT, _A_COUNT, "{} usable CPUs", _OF_CPUS),
    "cpu_count": Setting(_COUNT, _A_COUNT, "a count of {} CPUs", _OF_CPUS),
    "open_files": Setting(r"[1-9]\d{1,9}", "a number from 10", "a limit of {} open files", r"open.files"),
    "address_space": Setting(_SIZE, _A_SIZE, "{} of address space", r"memory|alloc|new thread|failed to map"),
    "stack": Setting(_SIZE, _A_SIZE, "{} of stack", r"recursion|SIGSEGV"),
    "umask": Setting(
        r"0?[0-7]{3}", "three octal digits, such as 077", "the umask {}", r"permission|0o\d|_mode"
    ),
    "home": Setting(
        r"empty|missing|/.*", "empty, missing or a folder's whole path", "the home {}", r"home|~/"
    ),
    "tmp": Setting(
        r"long|spaces|link|/.*",
        "long, spaces, link or a folder's whole path",
        "the temporary folder {}",
        r"too long|tempfile|tmpdir",
    ),
    "listing": Setting(
        r"sorted|reversed",
        "sorted or reversed",
        "{} listings of folders",
        r"listdir|glob\b|iterdir|scandir|walk\(",
    ),
    "clock": Setting(
        r"\d{4}-.*", "a time such as 2024-02-29T12:00", "the clock at {}", r"datetime|today|\bday|year|now\("
    ),
    "load": Setting(r"busy", "busy", "a {} CPU", r"timeout|timed out|deadline|elapsed|timings|perf_counter"),
    "start_method": Setting(
        r"fork|spawn|forkserver",
        "fork, spawn or forkserver",
        "the start method {}",
        r"pickle|multiprocessing|fork",
    ),
}
_ORDINARY = {"umask": "022", "home": machine.EMPTY, "tmp": "/tmp", "address_space": machine.UNLIMITED}
_LEAST_ORDINARY = {"open_files": "4096", "stack": "8M"}
_ORDINARY_DAY = "2024-06-12T12:00:00"
_HARSH = (
    {"cpus": "1"},
    {"cpus": "1", "cpu_count": "1"},
    {"cpu_count": "128"},
    {"open_files": "256"},
    {"umask": "077"},
    {"umask": "002"},
    {"home": machine.MISSING},
    *({"tmp": kind} for kind in machine.ODD_FOLDERS),
    {"clock": "2024-02-29T12:00:00"},
    {"clock": "2024-12-31T12:00:00"},
    {"load": "busy"},
    {"stack": "1M"},
    {"address_space": "8G"},
)
_CHANGES_OF_DAYLIGHT_SAVING = ("2024-03-10T01:30:00", "2024-11-03T03:00:00")
"""Half an hour before one in the zone PST8PDT, and an hour after the other."""
_NOT_TO_UNSET = {"PATH", "HOME", "TMPDIR", HASH_SEED}
_FIRST_WITH_FORKSERVER = Version("3.14")


class MachineKind(Kind):
    name = "machine"
    verdict = "machine"
    cost = Cost.PROCESS
    # The engine has to be known first, and a variable of the matrix wins over the machine's.
    precedence = Precedence.SOURCES
    names = tuple(SETTINGS)
    symptoms = {name: setting.symptoms for name, setting in SETTINGS.items()}  # noqa: RUF012

    def apply(self, values: Values, draft: Draft) -> None:
        engine = values.get(ENGINE)
        draft.engine = self.show(engine)
        draft.python = engine[1] if isinstance(engine, tuple) else self.show(values.get(INTERPRETER))
        settings: dict[str, Any] = {}
        for factor, value in sorted(values.items()):
            if factor.item == VARIABLE and value != HIDDEN:
                settings.setdefault("variables", {})[factor.name] = value
            elif factor.item == PACKAGE and value is None:
                settings.setdefault("hidden", []).append(factor.name)
            elif factor.item == PACKAGE and value == EDITABLE:
                settings["imports_sources"] = True
            elif factor.item == PACKAGE and isinstance(value, tuple) and draft.fetch:
                settings.setdefault("added", []).append(str(draft.fetch(factor.name, *value)))
            elif is_in_home(factor):
                settings.setdefault("in_home", {})[factor.item] = value
                # With this, a stored trial is not used once the file has been edited.
                settings.setdefault("stamps", []).append(value and homes.stamp(str(value)))
            elif not factor.item and factor.name in SETTINGS and value is not None:
                settings[factor.name] = value
        draft.machine = settings

    def read(self, resolved: Resolved) -> Values:
        """Returns the settings that are known without a run, and the variables that come from the machine."""
        values = factors_of(resolved.machine)
        if resolved.image:
            python = Version(resolved.image.lock.python.removesuffix("t"))
            values[Factor(self.name, "start_method")] = (
                "fork" if python < _FIRST_WITH_FORKSERVER else "forkserver"
            )
        return values

    def value_of(self, factor: Factor, resolved: Resolved) -> Value:
        engine, python = resolved.draft.engine, resolved.draft.python
        if factor == ENGINE:
            return (engine, python) if engine and python else engine
        if factor == INTERPRETER:
            return python
        if factor.item == PACKAGE:
            return resolved.packages.get(factor.name)
        if is_in_home(factor):
            path = os.path.join(resolved.draft.machine.get("home", resolved.machine["home"]), factor.item)
            return path if os.path.isabs(path) and os.path.lexists(path) else None
        return self.read(resolved).get(factor)

    def differences(self, passing: Resolved, failing: Resolved) -> list[Difference]:
        """Returns the start method if two Pythons differ in it, which is all of a machine that an axis can bring."""
        found = super().differences(passing, failing)
        return [
            each for each in found if each.factor.name == "start_method" and each.passing and each.failing
        ]

    def recorded(self, cell: CellResult) -> Values:
        values: dict[Factor, Value] = {
            ENGINE: cell.engine,
            INTERPRETER: cell.request.python,
            HARDWARE: cell.hardware,
            STAND_INS: ", ".join(cell.stand_ins) or None,
        }
        return values | factors_of(cell.machine) | passed_values(cell.origin.get("passed", ""))

    def parse(self, typed: Typed, matrix: Matrix) -> Values:
        is_an_axis = any(typed.name in cell.values for cell in matrix.cells)
        if typed.sign != "=" or typed.name not in SETTINGS or is_an_axis:
            return {}
        return {Factor(self.name, typed.name): _checked(typed.name, typed.value)}

    def spell(self, factor: Factor, value: Value) -> str | None:
        if factor.item == VARIABLE and value not in (None, HIDDEN):
            return f"env:{factor.name}={value}"
        if factor.item == PACKAGE and isinstance(value, tuple):
            return f"{factor.name}=={value[0]}"
        return None if factor.item else super().spell(factor, value)

    def describe(self, factor: Factor, value: Value) -> str:
        if is_in_home(factor):
            return f"the file ~/{factor.item}" if value else f"no ~/{factor.item}"
        if factor.item == PACKAGE and value == EDITABLE:
            return f"{factor.name} imported from the sources"
        if factor.item == PACKAGE:
            return f"{factor.name} {self.show(value)} installed" if value else f"no {factor.name}"
        if factor.item == VARIABLE and value == HIDDEN:
            return f"the machine's {factor.name}"
        if factor.item:
            return super().describe(factor, value)
        if factor == ENGINE:
            return f"the {self.show(value) or 'usual'} engine"
        if value is None:
            return f"the machine's own {factor.name}"
        if factor.name in SETTINGS:
            return _in_words(factor.name, str(value))
        return f"the {factor.name} {value}"

    def guesses(self, resolved: Resolved) -> Iterator[Values]:
        """Yields an ordinary value for each setting that is out of the ordinary, and then other ordinary ones."""
        yield from self.oddities(resolved)
        yield settings_as_values({"cpus": "1"})
        yield settings_as_values({"clock": _ORDINARY_DAY})
        for order in ("sorted", "reversed"):
            yield settings_as_values({"listing": order})
        for method in ("fork", "spawn"):
            yield settings_as_values({"start_method": method})

    def oddities(self, resolved: Resolved) -> Iterator[Values]:
        """Yields a change to each thing that this machine has brought along."""
        present = {**resolved.machine, **resolved.draft.machine}
        ordinary = _ORDINARY | {"cpus": present.get("cpu_count", "")}
        for name, least in _LEAST_ORDINARY.items():
            if 0 < machine.limit_as_number(present.get(name, least)) < machine.limit_as_number(least):
                ordinary[name] = least
        for name, value in ordinary.items():
            if value and present.get(name, value) != value:
                yield settings_as_values({name: value})
        if inherited := [
            factor for factor in self.read(resolved) if factor.item == VARIABLE and can_vary(factor)
        ]:
            yield dict.fromkeys(inherited)

    def stand_ins(self, resolved: Resolved) -> Iterator[Values]:
        for moment in _CHANGES_OF_DAYLIGHT_SAVING:
            yield {Factor("variable", "TZ"): "PST8PDT", CLOCK: moment}
        for settings in _HARSH:
            yield settings_as_values(settings)

    def parts(
        self, whole: Difference, beneath: Sequence[Difference], attachments: Sequence[Any]
    ) -> list[Difference]:
        """Returns the entries of a home, or of a folder in it."""
        factor, passing, failing = whole
        if not (factor == HOME or is_in_home(factor)) or machine.MISSING in (passing, failing):
            return []
        parts = []
        for name, paths in homes.differing_entries(self.show(passing), self.show(failing)).items():
            parts.append(Difference(HOME._replace(item=os.path.join(factor.item, name)), *paths))
        return parts


def is_in_home(factor: Factor) -> bool:
    return factor.name == HOME.name and factor.item not in ("", VARIABLE, PACKAGE)


def can_vary(factor: Factor) -> bool:
    """Checks whether a recorded factor is a setting or a variable that a trial can be given."""
    if factor.item == VARIABLE:
        return factor.name not in _NOT_TO_UNSET
    return not factor.item and factor.name in SETTINGS and factor.name not in ("listing", LOAD.name)


def settings_as_values(settings: Mapping[str, str]) -> dict[Factor, Value]:
    return {Factor("machine", name): value for name, value in settings.items()}


def factors_of(recorded: Mapping[str, str]) -> dict[Factor, Value]:
    """Returns the factors of what a run records of its machine, where a variable's name starts with `$`."""
    values: dict[Factor, Value] = {}
    for name, value in recorded.items():
        if name.startswith("$"):
            values[Factor("machine", name[1:], VARIABLE)] = value
        else:
            values[Factor("machine", name)] = value
    return values


def changes_in_words(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Names what differs between the machines of two runs, as in `cpus 2 -> 1`, if both have recorded theirs."""
    moves = difference(old, new) if old and new else {}
    names = sorted(moves, key=lambda name: name.startswith("$"))
    return [f"{name} {moves[name][0] or 'unset'} -> {moves[name][1] or 'unset'}" for name in names]


def passed_values(marks: str) -> dict[Factor, Value]:
    """Returns a factor for each `NAME=MARK` that a run has stored in place of a passed value."""
    values: dict[Factor, Value] = {}
    for word in marks.split():
        name, _, mark = word.partition("=")
        values[Factor("machine", PASSED, name)] = mark
    return values


def _checked(name: str, value: str) -> str:
    """Returns a value that was typed, as a run would record it. Raises UsageError."""
    refusal = UsageError(f"--with {name} takes {SETTINGS[name].advice}, not {value!r}.")
    if not re.fullmatch(SETTINGS[name].values, value):
        raise refusal
    if value.startswith("/") and not os.path.isdir(value):
        raise UsageError(f"--with {name}: there is no folder {value}.")
    if name == "clock":
        try:
            return datetime.fromisoformat(value).isoformat()
        except ValueError as error:
            raise refusal from error
    if name in ("address_space", "stack"):
        return machine.limit_as_text(name, machine.limit_as_number(value))
    return value[-3:] if name == "umask" else value


def _in_words(name: str, value: str) -> str:
    special = {
        ("cpus", "1"): "one usable CPU",
        ("cpu_count", "1"): "a count of one CPU",
        ("address_space", machine.UNLIMITED): "no limit on the address space",
        ("stack", machine.UNLIMITED): "no limit on the stack",
        ("home", machine.EMPTY): "an empty home",
        ("home", machine.MISSING): "a home that does not exist",
        ("tmp", "long"): "a long path for the temporary folder",
        ("tmp", "spaces"): "spaces in the temporary folder's path",
        ("tmp", "link"): "a link as the temporary folder",
    }
    return special.get((name, value)) or SETTINGS[name].words.format(value)


KIND = MachineKind()
