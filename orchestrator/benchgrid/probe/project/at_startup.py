"""Sets up the packages that were installed from the sources. A copy of it is `sitecustomize` beside each of them.

It has Python read their `.pth` files. For a package that is tested as a wheel, it also hides the checkout's own
modules, which pytest and `python -m` would otherwise put first.
"""

from __future__ import annotations

import functools
import glob
import json
import os
import site
import sys
from importlib import machinery
from types import FrameType
from typing import Any

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


class _CheckoutFinder(machinery.FileFinder):
    """Finds the modules in a folder of the checkout, less those that must come from the wheel."""

    def __init__(self, path: str, names: list[str], installed: str) -> None:
        super().__init__(path, *_LOADERS)
        self._names, self._installed = names, installed

    def find_spec(self, fullname: str, target: Any = None) -> machinery.ModuleSpec | None:
        # Tests may import their helpers from here, but a module that the wheel needs must be in the wheel.
        if "." not in fullname and (fullname in self._names or _importer().startswith(self._installed)):
            return None
        return super().find_spec(fullname, target)


def _importer() -> str:
    """Returns the file whose `import` statement is running."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
        frame = frame.f_back
    return frame.f_code.co_filename if frame else ""


def _finder_for(folders: list[str], names: list[str], installed: str, path: str) -> _CheckoutFinder:
    if os.path.realpath(path) not in folders:
        raise ImportError(path)  # Python then asks its next hook.
    return _CheckoutFinder(path, names, installed)


def _set_up() -> None:
    packages = os.path.abspath(os.path.join(__file__, "../../.."))
    for installed in sorted(glob.glob(f"{glob.escape(packages)}/*/site-packages")):
        site.addsitedir(installed)
        hidden = os.path.join(os.path.dirname(installed), "hidden.json")
        if os.path.exists(hidden):
            with open(hidden, "rb") as file:
                folders, names = json.load(file)
            sys.path_hooks.insert(0, functools.partial(_finder_for, folders, names, installed))
            sys.path_importer_cache.clear()


if __name__ == "sitecustomize":
    _set_up()
