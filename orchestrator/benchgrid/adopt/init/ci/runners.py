"""Reads a project's own Python script that starts pytest for the back ends that it is given."""

import ast
import re
import warnings
from collections.abc import Iterator

from benchgrid.adopt.init.frameworks import framework_named, spelling_in, switches_in
from benchgrid.adopt.init.repository import Repository, folder_of, is_within


def is_test_runner(repository: Repository, script: str) -> bool:
    """Checks whether a script's job is to start pytest."""
    starts_pytest = re.search(r"""pytest\.main\(|-m pytest|["']pytest["' ]""", repository.read(script))
    name = script.removesuffix("/__main__.py").rpartition("/")[2]
    return bool(starts_pytest) and "test" in name and script not in repository.test_files


def paths_of(repository: Repository, script: str) -> list[str]:
    """Returns the script's own folder if the tests lie there, and otherwise nothing."""
    folder = folder_of(script)
    return (
        [folder] if folder != "." and any(is_within(file, [folder]) for file in repository.test_files) else []
    )


def env_for(repository: Repository, script: str, back_end: str) -> dict[str, str]:
    """Returns the variable that chooses a back end, if the script or the files beside it name just one."""
    beside = [file for file in repository.python_files if folder_of(file) == folder_of(script)]
    names = switches_in(repository, beside)
    return {names[0]: spelling_in(repository, back_end)} if len(names) == 1 else {}


def installs_for(repository: Repository, script: str, back_end: str) -> Iterator[str]:
    """Yields pip's arguments from the script's table of what each back end needs, if it has one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(repository.read(script))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    if "pip install" not in repository.read(script):
        return
    for table in (node for node in ast.walk(tree) if isinstance(node, ast.Dict)):
        for key, value in zip(table.keys, table.values, strict=True):
            name = str(key.value) if isinstance(key, ast.Constant) else ""
            if isinstance(value, ast.List) and framework_named(name) == framework_named(back_end):
                yield from (str(item.value) for item in value.elts if isinstance(item, ast.Constant))
