"""What the pinned releases stored and printed, and the checks that today's output still holds it."""

import json
import shutil

from support.project import REPOSITORY

RELEASES = REPOSITORY / "tests" / "release"


def copy_project(folder, release="db7a1af"):
    shutil.copytree(RELEASES / release / "project", folder, ignore=shutil.ignore_patterns("__pycache__"))
    # Each run had this file, which would have kept the run out of this repository.
    for run in [*folder.glob("runs/*"), *folder.glob("results/*")]:
        (run / ".gitignore").write_text("*\n")
    return folder


def released_output(name, release="db7a1af"):
    return json.loads((RELEASES / release / "outputs" / f"{name}.json").read_text())


def keys_of(value, path=""):
    """Returns the path of every key in some JSON, such as `.cells[].name`."""
    if isinstance(value, dict):
        return {
            key
            for name, item in value.items()
            for key in {f"{path}.{name}", *keys_of(item, f"{path}.{name}")}
        }
    return {key for item in value for key in keys_of(item, f"{path}[]")} if isinstance(value, list) else set()


def without_new_keys(value, released):
    """Returns today's JSON less the keys that the release did not have, since keys may be added."""
    if isinstance(value, dict) and isinstance(released, dict):
        return {name: without_new_keys(value[name], released[name]) for name in value if name in released}
    if isinstance(value, list) and isinstance(released, list) and len(value) == len(released):
        return list(map(without_new_keys, value, released))
    return value
