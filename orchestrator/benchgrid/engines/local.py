"""The engine that needs no Docker and no root: the same locks, installed under the cache."""

import contextlib
import getpass
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines import building
from benchgrid.engines.protocol import Build, Environment, Limits, Sandbox
from benchgrid.engines.subprocess_sandbox import open_sandbox, require_linux
from benchgrid.files import remove_tree
from benchgrid.hardware.host import Host, this_machine
from benchgrid.images.lock import Image
from benchgrid.matrix.cell import Cell

COMPLETE = "benchgrid-complete"
"""Written last. An environment cannot be built aside and moved, since its files hold its path."""


class LocalEngine:
    name = "local"
    needs_locks = True
    isolates = False
    python: str | None = None

    def __init__(self) -> None:
        require_linux(self.name)

    def host(self) -> Host:
        return this_machine()

    def unavailable_reason(self, cell: Cell) -> str | None:
        return None

    def caveats(self, cell: Cell) -> list[str]:
        caveats = [] if cell.network else ["the local engine cannot keep tests off the network"]
        if cell.changes.apt:
            caveats.append(f"the local engine installs no apt packages ({', '.join(cell.changes.apt)})")
        return caveats

    def installed_versions(self) -> Mapping[str, str]:
        return {}

    def inherited_variables(self) -> Mapping[str, str]:
        return {}

    def environment(self, image: Image | None, cancel: Cancel) -> Environment:
        assert image
        prefix = settings.cache("envs") / image.lock.digest[:20]
        return Environment(str(prefix), f"{prefix}/bin/python", image.lock.file.platform)

    @contextlib.contextmanager
    def prepare(self, image: Image | None, build: Build) -> Iterator[Environment]:
        assert image
        environment = self.environment(image, build.cancel)
        prefix = Path(environment.id)
        is_complete = (prefix / COMPLETE).exists
        with building.leased(environment.name, is_complete, lambda: _install(image, prefix, build), build):
            yield environment

    def open(self, environment: Environment, limits: Limits) -> AbstractContextManager[Sandbox]:
        """Makes a sandbox that gets nothing of this machine's environment, such as PYTHONPATH."""
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "PYTHONNOUSERSITE": "1"}
        with contextlib.suppress(KeyError, OSError):
            env["USER"] = getpass.getuser()
        return open_sandbox(environment.python, env, limits)


def _install(image: Image, prefix: Path, build: Build) -> None:
    building.announce_build(image, build)
    what = f"installing {image.name}"
    remove_tree(prefix)
    try:
        with building.context_of(image) as locks, building.downloading(build) as downloads:
            layers = building.split_locks(what, image, locks, build)
            building.install_step(what, ["everything", layers, prefix, downloads], build)
        (prefix / COMPLETE).write_text(image.name)
    except BaseException:
        remove_tree(prefix)
        raise
