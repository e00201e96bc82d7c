"""Runs another test over and over in a second process, for as long as this one's tests run.

Its settings are that `test`, and `apart` if it is to have its own copy of the sources, as in another shard.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from typing import Any

from .. import NAME_IN_CELL
from ..protocol.ids import file_of
from ..protocol.requests import NEIGHBOUR_VARIABLE, PytestRequest
from .base import Instrument, UnavailableError

_HEAD_START = 0.1
"""In seconds. Of two tests that set up the same thing, it is the later that finds it half done."""


class Beside(Instrument):
    is_optional = True

    def install(self) -> None:
        request, settings = self.context.request, self.context.settings
        assert isinstance(request, PytestRequest)
        root = request.root
        env = dict(os.environ, PYTEST_XDIST_WORKER="gw1")
        if settings.get("apart"):
            env["TMPDIR"] = env["HOME"] = tempfile.mkdtemp()
            root = shutil.copytree(root, os.path.join(env["HOME"], "src"), symlinks=True)
        arguments = [word.replace(request.root, root) for word in (*request.own_args, *request.args)]
        file = os.path.join(root, file_of(settings["test"]))
        if os.path.isfile(file):
            arguments.append(file)

        # The neighbour writes to one pipe as it begins its test, and this process to the other to stop it.
        self._ready: int | None
        self._ready, writer = os.pipe()
        reader, stop = os.pipe()
        task = {"root": root, "test": settings["test"], "ready": writer, "stop": reader}
        env[NEIGHBOUR_VARIABLE] = json.dumps(task)
        process = subprocess.Popen(
            [sys.executable, "-m", "pytest", "-p", f"{NAME_IN_CELL}.drivers.neighbour", *arguments],
            cwd=os.getcwd().replace(request.root, root),
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[writer, reader],
        )
        os.close(writer)
        os.close(reader)
        atexit.register(_stop, process, stop, os.getpid(), request.launch.timeout / 2)

    def before_setup(self, item: Any) -> None:
        if self._ready is not None:
            has_begun, self._ready = os.read(self._ready, 1), None
            if not has_begun:
                raise UnavailableError(f"a second process could not run {self.context.settings['test']}")
            time.sleep(_HEAD_START)


def _stop(process: subprocess.Popen[bytes], pipe: int, parent: int, seconds: float) -> None:
    """Lets the other test end its run, since a lock or a file that it left could spoil later trials."""
    if os.getpid() == parent:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.write(pipe, b"1")
            process.wait(seconds)
        process.kill()


INSTRUMENT = Beside
