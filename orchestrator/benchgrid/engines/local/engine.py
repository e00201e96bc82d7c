"""Runs cells in environments under the cache, and keeps each trial from changing them."""

import contextlib
import functools
import getpass
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines import building
from benchgrid.engines.local import copies, installing, seal
from benchgrid.engines.protocol import SYSTEM_PATH, Build, Environment, Limits, Sandbox
from benchgrid.engines.subprocess_sandbox import Interpreter, inherited_settings, open_sandbox, require_linux
from benchgrid.files import remove_tree
from benchgrid.hardware.host import Host, this_machine
from benchgrid.images.lock import Image
from benchgrid.images.single_package import Wheels
from benchgrid.matrix.cell import Cell

_SHARED_BY_RUNS = ("envs", "downloads", "projects")
"""The folders of the cache from which other runs take their packages."""


class LocalEngine:
    """Installs the locks under the cache, and runs cells as child processes."""

    name = "local"
    needs_locks = True
    isolates = False
    python: str | None = None
    wheels: Wheels | None = None

    def __init__(self) -> None:
        require_linux(self.name)
        self._left_intact: dict[Path, int | None] = {}
        """The editions that trials have found intact as they ended. Each spares one later trial its first check."""

    def host(self) -> Host:
        return this_machine()

    def unavailable_reason(self, cell: Cell) -> str | None:
        return None

    def standing_note(self, cell: Cell) -> str | None:
        return None if cell.network else "the local engine cannot keep tests off the network"

    def caveats(self, cell: Cell) -> list[str]:
        if cell.changes.apt:
            return [f"the local engine installs no apt packages ({', '.join(cell.changes.apt)})"]
        return []

    def installed_versions(self) -> Mapping[str, str]:
        return {}

    def inherited_variables(self) -> Mapping[str, str]:
        return {}

    def machine(self) -> Mapping[str, str]:
        return inherited_settings()

    def environment(self, image: Image | None, cancel: Cancel) -> Environment:
        assert image
        prefix = settings.cache("envs") / image.lock.digest[:20]
        return Environment(str(prefix), f"{prefix}/bin/python", image.lock.file.platform)

    @contextlib.contextmanager
    def prepare(self, image: Image | None, build: Build) -> Iterator[Environment]:
        assert image
        environment = self.environment(image, build.cancel)
        prefix = Path(environment.id)
        installation = installing.InstalledEnvironment(image, prefix, build)

        def is_intact() -> bool:
            return (
                self._left_intact.pop(prefix, 0) == installing.edition_of(prefix) or installation.is_intact()
            )

        with building.leased(environment.name, is_intact, installation.install, build.cancel):
            yield environment

    @contextlib.contextmanager
    def open(self, environment: Environment, limits: Limits) -> Iterator[Sandbox]:
        """Makes a sandbox that gets nothing of this machine's environment, such as PYTHONPATH."""
        env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "PYTHONNOUSERSITE": "1"}
        with contextlib.suppress(KeyError, OSError):
            env["USER"] = getpass.getuser()
        prefix = Path(environment.id)
        with contextlib.ExitStack() as stack:
            # CUDA has a setuid program make its device on first use, and that cannot work in a user's namespace.
            needs_setuid = limits.gpus and os.geteuid() and not os.path.exists("/dev/nvidia-uvm")
            copy = None
            if needs_setuid or not allows_overlays():
                copy = stack.enter_context(copies.borrow(prefix))
            interpreter = _PrivateInterpreter(prefix, copy, self._left_intact)
            yield stack.enter_context(open_sandbox(interpreter, env, limits))


class _PrivateInterpreter(Interpreter):
    """An environment as one sandbox has it: under an overlay, or else as a copy."""

    def __init__(self, prefix: Path, copy: Path | None, left_intact: dict[Path, int | None]) -> None:
        super().__init__(f"{copy or prefix}/bin/python")
        self._prefix, self._copy, self._left_intact = prefix, copy, left_intact
        self._edition = installing.edition_of(prefix)

    def fresh_command(self, command: Sequence[str], layer: Path) -> list[str]:
        self._edition = installing.edition_of(self._prefix)
        if self._copy:
            copies.refresh(self._copy, self._prefix)
            return list(command)
        return _under_overlay(command, self._prefix, layer)

    def damage(self) -> str | None:
        self._left_intact.pop(self._prefix, None)
        if installing.edition_of(self._prefix) != self._edition:
            return "another run found it changed, and installed it again"
        changed = seal.changed_files(self._prefix)
        if changed:
            return f"{changed[0]} is no longer as it was installed"
        self._left_intact[self._prefix] = self._edition
        return None


@functools.cache
def allows_overlays() -> bool:
    """Checks whether this machine lets a sandbox have an overlay, and replace a folder in it as an installer does."""
    lower, layer = Path(tempfile.mkdtemp(dir=settings.cache("envs"))), Path(tempfile.mkdtemp())
    try:
        (lower / "folder" / "inner").mkdir(parents=True)
        replace_folder = ["/bin/sh", "-c", 'rm -r "$0" && mkdir "$0" "$0/inner"', str(lower / "folder")]
        done = subprocess.run(_under_overlay(replace_folder, lower, layer), capture_output=True)
        return done.returncode == 0
    finally:
        remove_tree(lower)
        remove_tree(layer)


def _under_overlay(command: Sequence[str], prefix: Path, layer: Path) -> list[str]:
    folders = [prefix, layer, *map(settings.cache, _SHARED_BY_RUNS)]
    script = Path(__file__).with_name("overlay.py")
    return [sys.executable, "-I", "-S", str(script), *map(str, folders), "--", *command]
