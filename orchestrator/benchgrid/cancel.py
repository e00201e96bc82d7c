"""Stops work on all threads at once: on Ctrl-C, on SIGTERM, or when this process dies."""

import contextlib
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from benchgrid import settings
from benchgrid.errors import CancelledError, UsageError

# Runs a command, and kills its process group when our end of its standard input closes. The system
# closes that even after `kill -9`, when no handler of ours can run.
_KILL_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


class Cancel:
    """A request to stop, which all the threads of a run share."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._callbacks: set[Callable[[], object]] = set()

    @property
    def requested(self) -> bool:
        return self._event.is_set()

    def request(self) -> None:
        """Asks all work to stop, and calls the registered callbacks."""
        self._event.set()
        for callback in self._callbacks.copy():
            callback()

    def check(self) -> None:
        """Raises CancelledError if a stop has been requested."""
        self.sleep(0)

    def sleep(self, seconds: float = 0.1) -> None:
        """Sleeps, but raises CancelledError as soon as a stop is requested."""
        if self._event.wait(seconds):
            raise CancelledError("interrupted.")

    @contextlib.contextmanager
    def calling(self, callback: Callable[[], object]) -> Iterator[None]:
        """Registers a callback for the length of the block, to be called if a stop is requested."""
        self._callbacks.add(callback)
        try:
            self.check()
            yield
        finally:
            self._callbacks.discard(callback)


def interrupt_on_termination() -> None:
    """Makes SIGTERM and a closed terminal act as Ctrl-C does. Under nohup, SIGHUP stays ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def run_in_foreground(command: Sequence[str], env: Mapping[str, str], cwd: str | None = None) -> int:
    """Runs a command on the terminal, and returns its exit status as a shell would.

    Meanwhile this process ignores Ctrl-C, which is meant for the command.
    """
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.run(command, env=env, cwd=cwd).returncode
    except FileNotFoundError as error:
        raise UsageError(f"there is no command {command[0]!r} to run.") from error
    finally:
        signal.signal(signal.SIGINT, previous)
    return status if status >= 0 else 128 - status


def run_logged(
    command: Sequence[str | Path], env: Mapping[str, str], log: Path, cancel: Cancel
) -> tuple[int, str]:
    """Runs a tool and appends its output to a log. Returns its exit status, and the end of that output.

    The tool cannot outlive this process.
    """
    recent = ""
    with subprocess.Popen(
        ["sh", "-c", _KILL_WITH_PARENT, "sh", *command],
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stdin
        assert process.stdout
        with contextlib.closing(process.stdin), cancel.calling(process.stdin.close):
            with log.open("a", buffering=1) as file:
                for line in map(settings.redact, process.stdout):
                    recent = (recent + line)[-20_000:]
                    file.write(line)
            process.wait()
    cancel.check()
    return process.returncode, recent
