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

from ..protocol.execution import Execution
from ..redaction import HIDDEN
from ..state.libraries import READERS
from ..state.project import ProjectState
from ..state.slots import Slot
from .base import Instrument

_ROOT = "<root>"
"""Stands for the folder of the sources, which differs between sandboxes."""
_SHORTEST_SECRET = 8


class State(Instrument):
    is_optional = True

    def install(self) -> None:
        self._first_env = {
            name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")
        }
        self._before: dict[str, Slot] = {}
        self._project_before: ProjectState | None = None
        self._found: dict[str, Any] | None = None
        # A test may be the first to import a library.
        for name in READERS:
            self.context.after_import(name, functools.partial(self._note_defaults, name))

    def before_setup(self, item: Any) -> None:
        is_last = item is item.session.items[-1]
        if self._project_before and not is_last:
            return
        request = self.context.request
        own_package = getattr(getattr(item, "module", None), "__package__", None) or ""
        project = ProjectState(request.root, [*request.project_modules, own_package.partition(".")[0]])
        now = self._of_process()
        for name in filter(sys.modules.__contains__, READERS):
            now.update(_of_library(name, sys.modules[name]))
        now.update(project.slots)
        if not self._project_before:
            self._project_before = project
            self._before.update(now)
        if is_last:
            self._compare(now, project)

    def after_test(self, execution: Execution) -> None:
        if self._found:
            execution.attach("state", self._found)

    def _note_defaults(self, name: str, module: Any) -> None:
        self._before.update(_of_library(name, module))

    def _compare(self, now: dict[str, Slot], project: ProjectState) -> None:
        assert self._project_before
        before = self._before
        for name in now.keys() - before.keys():
            before.update(self._absent(name, self._project_before))
        for name in before.keys() - now.keys():
            now.update(self._absent(name, project))
        changed = [name for name in now if name in before and now[name].differs_from(before[name])]
        root = self.context.request.root
        literals = {name: self._shown(slot.literal) for name, slot in now.items()}
        self._found = {
            "changed": {
                name: [self._shown(before[name].text), self._shown(now[name].text)] for name in changed
            },
            "literals": {name: text for name, text in literals.items() if text not in (None, HIDDEN)},
        }
        for name, literal in self.context.settings.get("restore", {}).items():
            # What cannot be put back stays as it is, so the test still fails and it is not named.
            with contextlib.suppress(Exception):
                if literal is None:
                    before[name].restore()
                else:
                    now[name].assign(ast.literal_eval(literal.replace(_ROOT, root)))

    def _shown(self, text: str | None) -> str | None:
        """Returns a value as it may be stored. One that holds a variable's first value may hold a secret."""
        if text is None:
            return None
        text = text.replace(self.context.request.root, _ROOT)
        is_private = any(
            len(value) >= _SHORTEST_SECRET and value in text for value in self._first_env.values()
        )
        return HIDDEN if is_private else text

    def _absent(self, name: str, project: ProjectState) -> dict[str, Slot]:
        if name.startswith("$"):
            return {name: Slot(None, functools.partial(self._set_variable, name[1:]))}
        slot = project.slot_for_absent(name)
        return {name: slot} if slot else {}

    def _of_process(self) -> dict[str, Slot]:
        """Returns the variables and the working directory. A variable's first value may be a secret."""
        slots = {}
        for name in sorted({*self._first_env, *os.environ}):
            if not name.startswith("PYTEST_"):
                value = os.environ.get(name)
                shown = HIDDEN if value is not None and value == self._first_env.get(name) else value
                slots[f"${name}"] = Slot(shown, functools.partial(self._set_variable, name))
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = "a folder that was removed"
        return {**slots, "the working directory": Slot(folder, os.chdir)}

    def _set_variable(self, name: str, value: str | None) -> None:
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = self._first_env[name] if value == HIDDEN else value
        if name == "TZ":
            time.tzset()


def _of_library(name: str, module: Any) -> dict[str, Slot]:
    """Returns a library's slots, as far as this version of it has them."""
    slots = {}
    with contextlib.suppress(Exception):
        for key, slot in READERS[name](module):
            slots[key] = slot
    return slots


INSTRUMENT = State
