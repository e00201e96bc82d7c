"""Records a test's array operations for `trace`, from the first import to the end of the test's body.

Its settings are `protocol.tracing.Settings`. The plan and the trace travel in the request's exchange folder.
"""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.util
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from ..frameworks import FRAMEWORKS, LIBRARIES
from ..protocol.execution import Execution
from ..protocol.facts import Facts
from ..protocol.gauging import JITTER, WIDE
from ..protocol.tracing import CALLS, OPERATIONS
from .base import Instrument, UnavailableError

if TYPE_CHECKING:
    from ..tracing.recorder import Recorder
    from ..tracing.rounding import Rounding

_FRAMES_PER_CALL = 4
"""How many frames a recorded call takes in place of one."""


class TraceInstrument(Instrument):
    is_optional = True

    @staticmethod
    def prove(framework: str) -> Facts:
        if not importlib.util.find_spec("numpy"):
            raise UnavailableError("it needs NumPy in the cell. Add numpy to the matrix's `pip`")
        return {}

    def install(self) -> None:
        from ..tracing.calls import Hooks
        from ..tracing.stacks import Stacks

        request = self.context.request
        layouts = [library.layout for library in LIBRARIES.values()]
        self._stacks = Stacks(
            request.root, getattr(request, "files", None) or (), request.counterparts, layouts
        )
        self._earlier_tests = len(getattr(request, "order", None) or [None]) - 1
        """How many tests are still to run before the one to trace. Their operations are a part of its trace."""
        self._way, *self._how = self.context.settings.get("rounding", [""])
        self._hooks = Hooks(self._stacks.is_standard, layouts)
        self.context.after_import("numpy", lambda _: self._recorder())
        for name in FRAMEWORKS:
            self.context.after_import(name, functools.partial(self._hook_into, name))
        if CALLS in self.context.settings["hooks"]:
            self._rewrite_imports()

    def after_call(self, item: Any) -> None:
        if self._hooks.recorder and not self._earlier_tests:
            self._hooks.recorder.close()

    def after_test(self, execution: Execution) -> None:
        self.after_call(None)  # A test whose set-up has failed is never called.
        self._earlier_tests = max(0, self._earlier_tests - 1)

    def _recorder(self) -> Recorder:
        """Returns the recorder. It needs NumPy, so it is made only once the tests have imported that."""
        from ..tracing.recorder import Recorder

        if not self._hooks.recorder:
            folder, opened = self.context.request.exchange_folder, self.context.settings["opened"]
            self._hooks.recorder = Recorder(str(folder), self._stacks, opened)
            self._hooks.rounding = self._rounding(self._hooks.recorder)
            os.register_at_fork(after_in_child=self._hooks.recorder.abandon)
        return self._hooks.recorder

    def _rounding(self, recorder: Recorder) -> Rounding | None:
        from ..tracing.rounding import Jitter, Widening

        if self._way == JITTER:
            return Jitter(recorder, *self._how)
        return Widening(recorder, *self._how) if self._way == WIDE else None

    def _hook_into(self, name: str, module: ModuleType) -> None:
        recorder = self._recorder()
        if self._way == WIDE:
            FRAMEWORKS[name].allow_double(module)
        recorder.arrays.types.append(FRAMEWORKS[name].array_type())
        try:
            if OPERATIONS in self.context.settings["hooks"]:
                FRAMEWORKS[name].trace_operations(recorder)
        except Exception as error:
            recorder.note(f"the operations inside {name}: this version cannot be hooked ({error!r})")

    def _rewrite_imports(self) -> None:
        """Rewrites each file of the project, and of the opened libraries, as it is imported."""
        from ..pytest_api.internals import before_rewriting_asserts
        from ..tracing import rewriter
        from ..tracing.stacks import FileKind

        stacks, real_get_code = self._stacks, SourceFileLoader.get_code

        def is_wanted(path: str) -> bool:
            return (
                stacks.kind_of(path) is FileKind.PROJECT
                or stacks.package_of(path) in self.context.settings["opened"]
            )

        def rewrite(module: ast.Module, path: str) -> None:
            if is_wanted(path):
                checks = rewriter.rewrite(module, ignores_assertions=self._way == WIDE)
                stacks.lines_of_checks.update((path, line) for line in checks)

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if not is_wanted(loader.path):
                return real_get_code(loader, name)
            module = ast.parse(loader.get_data(loader.path), loader.path)
            rewrite(module, loader.path)
            return compile(module, loader.path, "exec", dont_inherit=True)

        for method, name in rewriter.HOOK_NAMES.items():
            setattr(builtins, name, getattr(self._hooks, method))
        sys.setrecursionlimit(sys.getrecursionlimit() * _FRAMES_PER_CALL)
        before_rewriting_asserts(rewrite)
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


INSTRUMENT = TraceInstrument
