"""Starts a command that sees an environment through an overlay, so that what it writes there stays its own.

It runs as a script, with nothing but the standard library:

    overlay.py ENVIRONMENT LAYER [READ_ONLY_FOLDER ...] -- COMMAND ...

The mounts are in a namespace of the command's own, and go with its last process.
"""

import ctypes
import os
import sys

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _FOLLOWER = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_KEPT_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
"""A user's namespace may not lift these. `statvfs` and `mount` give them the same numbers."""
_LIBC = ctypes.CDLL(None, use_errno=True)


def main(arguments: list[str]) -> None:
    end = arguments.index("--")
    (environment, layer, *read_only), command = arguments[:end], arguments[end + 1 :]
    is_privileged = _LIBC.unshare(_NEW_MOUNTS) == 0
    if not is_privileged:
        _enter_user_namespace()
    _mount("none", "/", "", _RECURSIVE | _FOLLOWER)

    options = [] if is_privileged else ["userxattr"]
    folders = {"lowerdir": environment, "upperdir": f"{layer}/written", "workdir": f"{layer}/work"}
    for option, folder in folders.items():
        os.makedirs(folder, exist_ok=True)
        # By descriptor, since a comma or a colon in a path would be read as part of the options.
        options.append(f"{option}=/proc/self/fd/{os.open(folder, os.O_PATH)}")
    for folder in read_only:
        _mount(folder, folder, "", _BIND | _RECURSIVE)
        _mount("none", folder, "", _REMOUNT | _BIND | _READ_ONLY | os.statvfs(folder).f_flag & _KEPT_FLAGS)
    _mount("overlay", environment, "overlay", 0, ",".join(options))

    # Python ignores these two, and a program would inherit that.
    for broken_pipe_or_large_file in (13, 25):
        _LIBC.signal(broken_pipe_or_large_file, None)
    os.execvp(command[0], command)


def _enter_user_namespace() -> None:
    """Gains the right to mount, and keeps the user's own ids. The command does not inherit that right."""
    user, group = os.getuid(), os.getgid()
    _check(_LIBC.unshare(_NEW_MOUNTS | _NEW_USERS), "unshare")
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    source_, target_, kind_, options_ = map(os.fsencode, (source, target, kind, options))
    _check(_LIBC.mount(source_, target_, kind_, ctypes.c_ulong(flags), options_), target)


def _check(result: int, what: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except OSError as error:
        sys.exit(f"{error.filename or sys.argv[sys.argv.index('--') + 1]}: {error.strerror}")
