"""The settings of the machine that a process inherits: how to read them, and how to change them without root.

Each value is text, as `--with` takes it. The instrument `machine` changes those that exist only within Python.
"""

from __future__ import annotations

import contextlib
import os
import re
import resource
import subprocess
import tempfile
from typing import Any, Iterator, Mapping

Settings = Mapping[str, Any]

EMPTY, MISSING = "empty", "missing"
"""The homes that are no folder of this machine."""
ODD_FOLDERS = {"long": "long" * 50, "spaces": "with some spaces", "link": "link"}
"""The name of each kind of temporary folder that can be made."""
UNLIMITED = "unlimited"
_LIMITS = {
    "open_files": resource.RLIMIT_NOFILE,
    "address_space": resource.RLIMIT_AS,
    "stack": resource.RLIMIT_STACK,
}
_UNITS = {"G": 2**30, "M": 2**20, "K": 2**10}
_NOWHERE = "/proc/no-home"
"""Not even root can make this folder."""
_LOOPS_FOR_A_CPU, _MOST_BUSY_CPUS = 4, 2


# Reading.


def of_this_process() -> dict[str, str]:
    """Returns the settings that this process hands on to its children."""
    settings = {"cpus": str(len(os.sched_getaffinity(0))), "cpu_count": str(os.cpu_count())}
    for name, limit in _LIMITS.items():
        settings[name] = limit_as_text(name, resource.getrlimit(limit)[0])
    # `os.umask` can read it only by changing it, which other threads would notice.
    with open("/proc/self/status", errors="replace") as status:
        umask = re.search(r"Umask:\s*0(\d+)", status.read())
    if umask:
        settings["umask"] = umask[1]
    return settings


def observe() -> dict[str, str]:
    """Returns those, and all else about the machine that a run records."""
    import multiprocessing

    settings = of_this_process()
    settings["start_method"] = multiprocessing.get_start_method() or ""
    settings["user"] = "root" if os.geteuid() == 0 else "not root"
    settings["load"] = "busy" if os.getloadavg()[0] > 2 * (os.cpu_count() or 1) else "quiet"
    with contextlib.suppress(OSError):
        settings["listing"] = _order_of_listings()
    with contextlib.suppress(OSError):
        shared = os.statvfs("/dev/shm")
        # Machines of one type differ by a few pages.
        megabytes = shared.f_blocks * shared.f_frsize / _UNITS["M"]
        settings["shm"] = f"{megabytes:.0f}M" if megabytes < 1024 else f"{megabytes / 1024:.0f}G"
    return settings


def _order_of_listings() -> str:
    """Finds out in which order the temporary folder's file system lists a folder."""
    names = list("hcfagbed")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            os.mkdir(os.path.join(folder, name))
        listed = "".join(os.listdir(folder))
    made = "".join(names)
    return {"abcdefgh": "sorted", made: "oldest first", made[::-1]: "newest first"}.get(listed, "hashed")


def limit_as_text(name: str, limit: int) -> str:
    if limit == resource.RLIM_INFINITY:
        return UNLIMITED
    if name != "open_files":
        for unit, size in _UNITS.items():
            if limit % size == 0:
                return f"{limit // size}{unit}"
    return str(limit)


def limit_as_number(text: str) -> int:
    if text == UNLIMITED:
        return resource.RLIM_INFINITY
    return int(text.rstrip("GMK")) * _UNITS.get(text[-1], 1)


# Changing.


def set_for_this_process(settings: Settings) -> None:
    """Sets the usable CPUs, the limits and the umask. The instrument reports any that was not allowed."""
    if "cpus" in settings or settings.get("load") == "busy":
        os.sched_setaffinity(0, _cpus(settings))
    for name, limit in _LIMITS.items():
        if name in settings:
            with contextlib.suppress(ValueError, OSError, OverflowError):
                resource.setrlimit(limit, (limit_as_number(settings[name]), resource.getrlimit(limit)[1]))
    if "umask" in settings:
        os.umask(int(settings["umask"], 8))


def _cpus(settings: Settings) -> list[int]:
    """Returns the CPUs to use. A process may take any of its cgroup's, even if it was started on fewer."""
    own = os.sched_getaffinity(0)
    if "cpus" not in settings:
        # Only a few are kept busy, since others may be using the rest of a large machine.
        return sorted(own)[:_MOST_BUSY_CPUS]
    os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
    others = os.sched_getaffinity(0) - own
    return [*sorted(own), *sorted(others)][: int(settings["cpus"])]


def start_load(settings: Settings, pid: int) -> None:
    """Keeps the CPUs of a process busy until that ends, if the settings ask for it."""
    if settings.get("load") != "busy":
        return
    for cpu in os.sched_getaffinity(pid):
        for _ in range(_LOOPS_FOR_A_CPU):
            # In a session of its own, each gets as large a share as all of the tests' processes together.
            loop = subprocess.Popen(
                ["/bin/sh", "-c", f"while [ -e /proc/{pid} ]; do :; done"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
            os.sched_setaffinity(loop.pid, [cpu])


@contextlib.contextmanager
def folders(settings: Settings, home: str, scratch: str | None = None) -> Iterator[dict[str, str]]:
    """Makes the home and the temporary folder that the settings ask for, and gives the variables that name them.

    `home` is the usual one, and `scratch` is where to make another.
    """
    variables = {}
    with contextlib.ExitStack() as stack:
        if "home" in settings or "in_home" in settings:
            wanted, entries = settings.get("home", home), settings.get("in_home", {})
            if wanted == MISSING:
                wanted = _NOWHERE
            elif entries or wanted == EMPTY:
                like = None if wanted == EMPTY else wanted
                wanted = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))
                _fill_with_links(wanted, like, entries)
            # Packages that were installed with `--user` must still be found.
            variables["PYTHONUSERBASE"] = os.environ.get("PYTHONUSERBASE", f"{home}/.local")
            variables["HOME"] = wanted
        if "tmp" in settings:
            variables["TMPDIR"] = stack.enter_context(_temporary_folder(settings["tmp"]))
        yield variables


def _fill_with_links(folder: str, like: str | None, entries: Mapping[str, str | None]) -> None:
    """Links all that another folder has into an empty one, except for some paths, which lead elsewhere or nowhere."""
    targets: dict[str, str | None] = {}
    if like and os.path.isdir(like):
        targets = {name: os.path.join(like, name) for name in os.listdir(like)}
    deeper: dict[str, dict[str, str | None]] = {}
    for path, target in entries.items():
        name, _, rest = path.partition("/")
        if rest:
            deeper.setdefault(name, {})[rest] = target
        else:
            targets[name] = target
    for name, inner in deeper.items():
        source = targets.pop(name, None)
        if source or any(inner.values()):
            os.mkdir(os.path.join(folder, name))
            _fill_with_links(os.path.join(folder, name), source, inner)
    for name, target in targets.items():
        if target:
            os.symlink(target, os.path.join(folder, name))


@contextlib.contextmanager
def _temporary_folder(kind: str) -> Iterator[str]:
    """Makes one of the odd folders, or a plain one within a given folder."""
    if kind not in ODD_FOLDERS:
        with tempfile.TemporaryDirectory(dir=kind) as folder:
            yield folder
        return
    with tempfile.TemporaryDirectory() as parent:
        folder = os.path.join(parent, ODD_FOLDERS[kind])
        if kind == "link":
            os.symlink(tempfile.mkdtemp(dir=parent), folder)
        else:
            os.mkdir(folder)
        yield folder
