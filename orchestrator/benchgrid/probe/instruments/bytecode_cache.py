"""Saves pytest from rewriting the assertions of a file that has not changed since an earlier run.

pytest's own cache lies beside the file and holds its path, so a new copy of the sources never has one.
"""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import sys
import warnings
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..originals import Original
from .base import Instrument, UnavailableError

if TYPE_CHECKING:
    from ..pytest_api.internals import Rewriter


_REVISION = 2
"""Changes with what the probe itself adds to the code."""


class BytecodeCache(Instrument):
    def install(self) -> None:
        from ..pytest_api.internals import wrap_rewriter

        folder, root = self.context.request.bytecode_folder, self.context.request.root
        if folder and not wrap_rewriter(lambda real: _cached(real, folder, root)):
            raise UnavailableError("this pytest rewrites assertions in another way")


def _cached(real: Rewriter, folder: str, root: str) -> Rewriter:
    """Wraps pytest's rewriter, so that it keeps each file's code in a folder, with a hash of the source."""

    def rewrite_test(path: Any, config: Any) -> tuple[Any, CodeType]:
        __tracebackhide__ = True
        # Environments share the folder, and installed files may be rewritten too.
        relative = str(path).replace(f"{root}/", "", 1).replace(f"{sys.prefix}/", "/", 1)
        name = hashlib.sha256(relative.encode(errors="surrogateescape"))
        kept = f"{folder}/{name.hexdigest()[:32]}"
        with Original.open(path, "rb") as file:
            options = repr((_REVISION, sys.flags.optimize, config.getini("enable_assertion_pass_hook")))
            stamp = hashlib.sha256(options.encode() + file.read()).digest()
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError), Original.open(kept, "rb") as file:
            known, identity, code = marshal.loads(file.read())
            if known == stamp:
                return identity or Original.stat(path), _with_filename(code, str(path))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                identity, code = real(path, config)
        except Exception:
            code = None
        if code is None:
            # A file that draws a warning is never kept, so that every run is given the warning.
            return real(path, config)
        # pytest identifies the source by its hash, or in older releases by its `stat`.
        with contextlib.suppress(OSError):
            with Original.open(f"{kept}.{Original.getpid()}", "xb") as draft:
                marshal.dump((stamp, identity if isinstance(identity, bytes) else None, code), draft)
            Original.replace(draft.name, kept)
        # A set that is loaded may have another order than one that is compiled, and a test's id may come from that.
        return identity, marshal.loads(marshal.dumps(code))

    return rewrite_test


def _with_filename(code: CodeType, path: str) -> CodeType:
    """Returns code, with the functions in it, as if it had been compiled from another path."""
    if code.co_filename == path:
        return code
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constant = _with_filename(constant, path)
        constants.append(constant)
    return code.replace(co_filename=path, co_consts=tuple(constants))


INSTRUMENT = BytecodeCache
