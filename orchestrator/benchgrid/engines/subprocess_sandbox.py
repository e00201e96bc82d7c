"""A sandbox that is a temporary folder and a child process."""

import contextlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from benchgrid.cancel import run_in_foreground
from benchgrid.engines.protocol import SUPERVISE, Limits
from benchgrid.errors import EngineError, UsageError, tail
from benchgrid.files import locked, remove_tree
from benchgrid.hardware.gpus import driver_libraries_on_path, visible_devices
from benchgrid.probe import machine
from benchgrid.probe.output import describe_exit

PREFIX = "benchgrid-cell-"
IN_USE = "in-use"

# The shell clears up after the supervisor, in case benchgrid was killed and cannot.
_RUN_THEN_REMOVE = 'root=$1; shift; "$@"; status=$?; chmod -R u+rwX "$root"; rm -rf "$root"; exit $status'


def require_linux(engine: str) -> None:
    if sys.platform != "linux":
        raise UsageError(f"the {engine} engine needs Linux. Start Docker, and use `--engine docker`.")


def inherited_settings(home: str = machine.EMPTY) -> dict[str, str]:
    """Returns the settings of the machine that a sandbox takes from this process."""
    return {**machine.of_this_process(), "home": home, "tmp": tempfile.gettempdir()}


class Interpreter:
    """An interpreter that a sandbox uses as it is. A subclass keeps one sandbox's changes from the next."""

    def __init__(self, python: str) -> None:
        self.python = python

    def fresh_command(self, command: Sequence[str], layer: Path) -> list[str]:
        """Returns a command that finds the environment as it was installed. `layer` is free for it to use."""
        return list(command)

    def damage(self) -> str | None:
        """Returns how the files that other sandboxes use too have changed since then, if they have."""
        return None


class SubprocessSandbox:
    """A folder of this machine, and the supervisor as a child process."""

    _process: subprocess.Popen[bytes]

    def __init__(
        self, root: Path, interpreter: Interpreter, inherited: Mapping[str, str], stack: contextlib.ExitStack
    ) -> None:
        self.root, self.python = str(root), interpreter.python
        self.env: dict[str, str] = {}
        self._interpreter, self._inherited, self._stack = interpreter, inherited, stack
        self._errors = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def put(self, archive: IO[bytes]) -> None:
        with tarfile.open(fileobj=archive, mode="r|") as tar:
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)
            tar.extractall(self.root)

    def link(self, folder: Path, name: str) -> bool:
        link = Path(self.root, name)
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(folder)
        return True

    def start(self) -> None:
        self._start_supervisor()
        self._stack.callback(self._close)

    def restart(self) -> None:
        assert self._process.stdin
        assert self._process.stdout
        self._process.kill()  # The shell, which would remove the sandbox. The supervisor ends with its input.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.stdout.read()
        self._close()
        for name in ("home", "tmp", "layers"):
            remove_tree(Path(self.root, name))
        self._start_supervisor()

    def damage(self) -> str | None:
        return self._interpreter.damage()

    def send(self, line: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError, ValueError):  # Reading will say what happened.
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def lines(self) -> Iterator[bytes]:
        assert self._process.stdout
        # Not `yield from`, which would close the pipe along with this generator.
        while line := self._process.stdout.readline():
            yield line
        status = self._process.wait()
        if status > 128:
            status = 128 - status  # The shell reports a signal as 128 plus its number.
        self._errors.seek(0)
        output = tail(self._errors.read().decode(errors="replace"))
        raise EngineError(f"the cell's supervisor {describe_exit(status)}.\n{output}".strip())

    def interact(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        variables = {**self._inherited, "TMPDIR": f"{self.root}/tmp", **env}
        program = os.path.join(cwd, command[0]) if "/" in command[0] else command[0]
        if not shutil.which(program, path=env["PATH"]):
            raise UsageError(f"there is no command {command[0]!r} to run.")
        return run_in_foreground(self._fresh(command, "shell"), variables, cwd)

    def get(self, path: str, destination: Path) -> bool:
        source = Path(self.root, path)
        if source.is_symlink() or not source.exists():
            return False
        destination.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, destination / source.name, ignore=_irregular, dirs_exist_ok=True)
        elif source.is_file():
            shutil.copy(source, destination)
        return True

    def _start_supervisor(self) -> None:
        for name in ("home", "tmp"):
            Path(self.root, name).mkdir(exist_ok=True)
        supervisor = self._fresh([sys.executable, "-I", "-S", "-c", SUPERVISE, f"{self.root}/probe"], "tests")
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _RUN_THEN_REMOVE, "sh", self.root, *supervisor],
            env={**self._inherited, "TMPDIR": f"{self.root}/tmp"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,  # Ctrl-C goes to benchgrid alone, which then stops things in order.
        )

    def _fresh(self, command: Sequence[str], purpose: str) -> list[str]:
        return self._interpreter.fresh_command(command, Path(self.root, "layers", purpose))

    def _close(self) -> None:
        for pipe in (self._process.stdin, self._process.stdout):
            assert pipe
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(15)


@contextlib.contextmanager
def open_sandbox(
    interpreter: Interpreter, inherited: Mapping[str, str], limits: Limits
) -> Iterator[SubprocessSandbox]:
    # Not under the cache: a socket in a test's temporary folder needs a short path.
    root = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    with contextlib.ExitStack() as stack:
        stack.enter_context(locked(root / IN_USE))
        stack.callback(remove_tree, root)
        sandbox = SubprocessSandbox(root, interpreter, {"HOME": f"{root}/home", **inherited}, stack)
        sandbox.env = {"PATH": f"{Path(interpreter.python).parent}:{inherited['PATH']}"}
        if "PYTHONPATH" in inherited:
            sandbox.env["PYTHONPATH"] = inherited["PYTHONPATH"]
        if limits.gpus:
            sandbox.env |= visible_devices(limits.gpus)
            if "LD_LIBRARY_PATH" not in inherited:
                sandbox.env |= _link_driver(root / "driver")
        yield sandbox


def _link_driver(folder: Path) -> dict[str, str]:
    """Links the driver into a folder if the loader needs help to find it, and returns the variable for that."""
    libraries = driver_libraries_on_path()
    if not libraries:
        return {}
    folder.mkdir()
    for library in libraries:
        (folder / library.name).symlink_to(library)
    return {"LD_LIBRARY_PATH": str(folder)}


def _irregular(folder: str, names: list[str]) -> list[str]:
    """Returns the names of the links, pipes and devices in a folder, which are not to be copied."""
    irregular = []
    for name in names:
        path = Path(folder, name)
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            irregular.append(name)
    return irregular
