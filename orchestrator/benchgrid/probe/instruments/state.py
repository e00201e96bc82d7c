"""Records what differs before the last test from before the first, and can put some of it back.

Its settings name under `restore` the slots to put back: each with a literal, or with None for its earlier value.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import sys
import time
from typing import Any

from ..frameworks import LIBRARIES, gpu_counters
from ..gpu.driver import DRIVER
from ..protocol.execution import Execution
from ..redaction import HIDDEN
from ..state import READERS, ProjectState, Slot
from .base import Instrument

_ROOT = "<root>"
"""Stands for the folder of the sources, which differs between sandboxes."""
_SHORTEST_SECRET = 8
_MOST_CLASSES = 20
_READERS = {**{name: library.read_state for name, library in LIBRARIES.items()}, **READERS}


class StateInstrument(Instrument):
    is_optional = True

    def install(self) -> None:
        self._first_env = _variables()
        self._before: dict[str, Slot] = {}
        self._project_before: ProjectState | None = None
        self._found: dict[str, Any] | None = None
        self._set_up: set[tuple[object, object]] = set()
        self._first_usage: dict[str, int] = {}
        # A test may be the first to import a library, whose settings are then read as it is imported.
        for name in _READERS:
            self.context.after_import(name, functools.partial(self._note_defaults, name))

    def before_setup(self, item: Any) -> None:
        is_last = item is item.session.items[-1]
        if self._project_before and not is_last:
            return
        usage = _usage()
        self._first_usage = self._first_usage or usage
        project = self._read_project(item)
        now = self._read_process()
        for name in _READERS:
            if name in sys.modules:
                now.update(_read_library(name, sys.modules[name]))
        now.update(project.slots)
        if not self._project_before:
            self._project_before = project
            self._before.update(now)
        if is_last:
            self._add_absent(self._before, now, self._project_before)
            self._add_absent(now, self._before, project)
            self._found = {"changed": self._changes(now, project), "literals": self._literals(now)}
            self._found["usage"] = {name: [self._first_usage.get(name, 0), usage[name]] for name in usage}
            self._restore(now)

    def before_call(self, item: Any) -> None:
        """Takes what `setup_class` and its like have added to a test's module as a part of the state at the start."""
        module, kind = getattr(item, "module", None), getattr(item, "cls", None)
        if self._found or not module or (module, kind) in self._set_up or len(self._set_up) >= _MOST_CLASSES:
            return
        self._set_up.add((module, kind))
        project = self._read_project(item)
        for name, slot in project.slots.items():
            if name.startswith(f"{module.__name__}."):
                self._before.setdefault(name, slot)
        if self._project_before:
            self._project_before.take_owners_of(project, f"{module.__name__}.")

    def after_test(self, execution: Execution) -> None:
        if self._found:
            execution.attach("state", self._found)

    def _note_defaults(self, name: str, module: Any) -> None:
        self._before.update(_read_library(name, module))

    def _read_project(self, item: Any) -> ProjectState:
        request = self.context.request
        # Tests that are installed with their package lie outside the sources.
        package_of_test = getattr(getattr(item, "module", None), "__package__", None) or ""
        return ProjectState(request.root, [*request.project_modules, package_of_test.partition(".")[0]])

    def _read_process(self) -> dict[str, Slot]:
        """Returns the slots of the variables and of the working directory."""
        env = _variables()
        slots = {}
        for name in sorted({*self._first_env, *env}):
            value = env.get(name)
            if value is not None and value == self._first_env.get(name):
                value = HIDDEN  # A variable's first value may be a secret.
            slots[f"${name}"] = self._slot_of_variable(name, value)
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = "a folder that was removed"
        slots["the working directory"] = Slot(folder, os.chdir)
        return slots

    def _slot_of_variable(self, name: str, value: str | None) -> Slot:
        def assign(new: str | None) -> None:
            if new is None:
                os.environ.pop(name, None)
            elif new == HIDDEN:
                os.environ[name] = self._first_env[name]
            else:
                os.environ[name] = new
            if name == "TZ":
                time.tzset()

        return Slot(value, assign)

    def _add_absent(self, slots: dict[str, Slot], others: dict[str, Slot], project: ProjectState) -> None:
        """Adds an empty slot for each variable and attribute that only the other moment has."""
        for name in others.keys() - slots.keys():
            if name.startswith("$"):
                slots[name] = self._slot_of_variable(name[1:], None)
                continue
            slot = project.slot_for_absent(name)
            if slot:
                slots[name] = slot

    def _changes(self, now: dict[str, Slot], project: ProjectState) -> dict[str, list[str | None]]:
        """Returns the earlier and the present value of each slot that has changed."""
        changes = {}
        for name, slot in now.items():
            before = self._before.get(name)
            if before and slot.differs_from(before) and not project.has_plainer_name(name, self._before):
                changes[name] = [self._shown(before.text), self._shown(slot.text)]
        return changes

    def _literals(self, now: dict[str, Slot]) -> dict[str, str]:
        """Returns each present value that another process could be given."""
        literals = {}
        for name, slot in now.items():
            literal = self._shown(slot.literal)
            if literal is not None and literal != HIDDEN:
                literals[name] = literal
        return literals

    def _restore(self, now: dict[str, Slot]) -> None:
        for name, literal in self.context.settings.get("restore", {}).items():
            # What cannot be put back stays as it is, so the test still fails and it is not named.
            with contextlib.suppress(Exception):
                if literal is None:
                    self._before[name].restore()
                else:
                    now[name].assign(ast.literal_eval(literal.replace(_ROOT, self.context.request.root)))

    def _shown(self, text: str | None) -> str | None:
        """Returns a value as it may be stored. One that holds a variable's first value may hold a secret."""
        if text is None:
            return None
        text = text.replace(self.context.request.root, _ROOT)
        for value in self._first_env.values():
            if len(value) >= _SHORTEST_SECRET and value in text:
                return HIDDEN
        return text


def _usage() -> dict[str, int]:
    """Returns the descriptors, the threads and the MiB of memory that this process holds, on a GPU too."""
    usage = {}
    # With no descriptor left, neither can be read.
    with contextlib.suppress(OSError):
        usage["descriptors"] = len(os.listdir("/proc/self/fd"))
        usage["threads"] = len(os.listdir("/proc/self/task"))
        with open("/proc/self/statm") as sizes:
            usage["memory"] = int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 2**20
    usage = usage or {"descriptors": os.sysconf("SC_OPEN_MAX")}
    if DRIVER.has_had_context:
        # The driver also counts what a framework has freed, and keeps for later.
        counters = gpu_counters()
        usage["GPU memory"] = (counters.held if counters else DRIVER.memory_in_use()) // 2**20
    return usage


def _variables() -> dict[str, str]:
    """Returns the environment without pytest's own variables, which change with each test."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}


def _read_library(name: str, module: Any) -> dict[str, Slot]:
    """Returns a library's slots, as far as this version of it has them."""
    slots = {}
    with contextlib.suppress(Exception):
        for key, slot in _READERS[name](module):
            slots[key] = slot
    return slots


INSTRUMENT = StateInstrument
