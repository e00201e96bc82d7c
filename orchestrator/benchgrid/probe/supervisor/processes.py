"""The supervisor's view of the processes beneath it, through /proc."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import resource
import secrets
import signal
import subprocess
import time
from dataclasses import replace

from .. import machine
from ..protocol.requests import HASH_SEED, LARGEST_HASH_SEED, Launch

AROUND_PROBE = os.path.abspath(os.path.join(__file__, "../../.."))
"""The folder from which the probe is imported. Its working files are there too, since tests clear out TMPDIR."""

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_CGROUP_OOM_FILES = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_LIBC = ctypes.CDLL(None)
_STATE, _PARENT, _THREADS, _EXIT_CODE = 0, 1, 17, 49
"""The places of some fields in what `_stat` returns."""
_ENDED = "ZX"
"""The states of a zombie and of a dead process."""


def adopt_orphans() -> None:
    """Makes orphaned processes our children, so that a test's daemon can be found and ended."""
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class Child:
    """A process in the cell.

    It has its own session, so a test that signals its group misses the supervisor.
    """

    def __init__(self, launch: Launch, command: list[str], output: int, env: dict[str, str]) -> None:
        changed = launch.machine.get("variables", {})
        inherited = {name: value for name, value in os.environ.items() if name not in changed}
        env = {**inherited, **launch.env, **env}
        if env.get("TMPDIR"):
            # A test may have removed it, and Python would then fall back to the machine's own.
            with contextlib.suppress(OSError):
                os.mkdir(env["TMPDIR"])
        env["PYTHONPATH"] = search_path(env.get("PYTHONPATH"), AROUND_PROBE)
        self._popen = subprocess.Popen(
            command,
            cwd=launch.cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=functools.partial(_prepare, launch),
        )
        self.pid = self._popen.pid
        machine.start_load(launch.machine, self.pid)

    def poll(self) -> int | None:
        """Returns its exit status, negative for a signal, and reaps the orphans that have ended."""
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    break
                if pid == self.pid:
                    self._popen.returncode = exit_status(status)
        return self._popen.returncode

    def end(self) -> None:
        """Ends it, and every other process that the supervisor is responsible for."""
        kill_tree(os.getpid())
        self.poll()


def search_path(*parts: str | None) -> str:
    """Joins the parts of a PYTHONPATH. An empty one is left out, since it would mean the working directory."""
    return os.pathsep.join(part for part in parts if part)


def with_hash_seed(launch: Launch, seed: int | None) -> Launch:
    """Gives all of a suite's processes one hash seed, so that they go through a set in the same order."""
    if {**os.environ, **launch.env}.get(HASH_SEED):
        return launch
    seed = seed or 1 + secrets.randbelow(LARGEST_HASH_SEED)
    return replace(launch, env={**launch.env, HASH_SEED: str(seed)})


def _prepare(launch: Launch) -> None:
    """Runs in a child, before its program does."""
    _die_first()
    machine.set_for_this_process(launch.machine)


def _die_first() -> None:
    """Has the kernel kill this process when the supervisor dies, and ahead of it when memory runs out."""
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("500")


def exit_status(wait_status: int) -> int:
    if os.WIFSIGNALED(wait_status):
        return -os.WTERMSIG(wait_status)
    return os.WEXITSTATUS(wait_status)


def is_alive(pid: int) -> bool:
    stat = _stat(pid)
    return bool(stat) and stat[_STATE] not in _ENDED


def zombie_status(pid: int) -> int | None:
    """Returns the exit status of a process that is not our child, until its parent collects it."""
    stat = _stat(pid)
    if len(stat) > _EXIT_CODE and stat[_STATE] == "Z":
        return exit_status(int(stat[_EXIT_CODE]))
    return None


def descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if not name.isdigit():
            continue
        pid = int(name)
        stat = _stat(pid)
        # A process whose first thread has ended shows as a zombie while the others run.
        if stat and (stat[_STATE] not in _ENDED or int(stat[_THREADS]) > 1):
            children.setdefault(int(stat[_PARENT]), []).append(pid)
    found = list(children.get(root, []))
    for pid in found:  # The list grows as it is read.
        found += children.get(pid, [])
    return found


def kill_tree(root: int) -> None:
    """Kills all beneath a process, again and again since those may fork, and that process unless it is this one."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        victims = descendants(root)
        for pid in victims:
            send_signal(pid, signal.SIGKILL)
        if root != os.getpid():
            send_signal(root, signal.SIGKILL)
        if not victims:
            return
        time.sleep(0.005)


def send_signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def memory_of(pids: list[int], limit: int = 0) -> int:
    """Returns the bytes of memory that these processes hold and that cannot be paged back to a file.

    Counting the pages that forks share only once is slow, so that is done only past the limit.
    """
    total = sum(_bytes_listed(f"/proc/{pid}/status", "RssAnon|RssShmem") for pid in pids)
    if total > limit and len(pids) > 1:
        total = sum(_bytes_listed(f"/proc/{pid}/smaps_rollup", "Pss_Anon|Pss_Shmem") for pid in pids) or total
    return total


def oom_kills() -> int:
    """Counts the processes that the kernel has killed for memory, in the container or else the machine."""
    files = ["/proc/vmstat"]
    if in_container():
        files = [*_CGROUP_OOM_FILES, *files]
    for file in files:
        count = re.search(r"^oom_kill (\d+)", _read(file), re.MULTILINE)
        if count:
            return int(count[1])
    return 0


def in_container() -> bool:
    return os.getpid() == 1


def _bytes_listed(file: str, names: str) -> int:
    """Adds up some of the sizes in a file of /proc, which gives them in KiB."""
    return 1024 * sum(map(int, re.findall(rf"^(?:{names}):\s+(\d+)", _read(file), re.MULTILINE)))


def _stat(pid: int) -> list[str]:
    """Returns the fields of /proc/PID/stat after the command's name, which may hold spaces and brackets."""
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def _read(file: str) -> str:
    try:
        with open(file, errors="replace") as opened:
            return opened.read()
    except OSError:
        return ""
