"""Reads from pytest's settings what decides the files that it collects and imports."""

import configparser
import itertools
import os
import shlex
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

SETTINGS_FILES = (
    *("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
"""In the order in which pytest prefers them."""
_DEFAULTS = {
    "python_files": "test_*.py *_test.py",
    "norecursedirs": "*.egg .* _darcs build CVS dist node_modules venv {arch}",
    "pythonpath": "",
}


@dataclass(frozen=True)
class PytestSettings:
    file: Path | None
    test_files: Sequence[str]
    """The patterns of the files that are collected, doctests included."""
    skipped_folders: Sequence[str]
    python_path: Sequence[Path]
    plugins: Sequence[str]

    @classmethod
    def find(cls, start: Path, top: Path, cwd: Path, arguments: Sequence[str]) -> Self:
        """Reads the nearest settings from a path up to a folder, or those that the arguments name."""
        folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]
        files = [cwd / name for name in _values(arguments, "-c", "--config-file")]
        files += [folder / name for folder in folders for name in SETTINGS_FILES]
        file, found = next(((file, found) for file in files if (found := read(file)) is not None), (None, {}))
        arguments = [*_words(found.get("addopts", "")), *arguments]
        overrides = dict(text.partition("=")[::2] for text in _values(arguments, "-o", "--override-ini"))
        settings = {
            name: _words(value)
            for name, value in (_DEFAULTS | found | overrides).items()
            if name in _DEFAULTS
        }
        doctests = _values(arguments, "--doctest-glob") or ["test*.txt"]
        return cls(
            file,
            [*settings["python_files"], *doctests, *(["*.py"] if "--doctest-modules" in arguments else [])],
            settings["norecursedirs"],
            [(file.parent if file else top) / entry for entry in settings["pythonpath"]],
            _values(arguments, "-p"),
        )


def options_to_force(
    targets: Sequence[Path], top: Path, cwd: Path, arguments: Sequence[str]
) -> dict[str, Path]:
    """Returns the options that lead pytest to the rootdir and the settings that it would choose by itself.

    They are needed only if no settings lie above all the targets. In a cell, pytest would then find the empty
    ones just outside the copy.
    """
    start = Path(os.path.commonpath(targets or [cwd]))
    if PytestSettings.find(start, top, cwd, arguments).file:
        return {}
    folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]
    for name in ("pyproject.toml", "setup.py"):
        if project := next((folder for folder in folders if os.path.isfile(folder / name)), None):
            return {"--rootdir": project}
    for target in targets:
        if file := PytestSettings.find(target, top, cwd, arguments).file:
            return {"-c": file, "--rootdir": file.parent}
    return {"--rootdir": Path(os.path.commonpath([start, cwd]))}


def matches(path: Path, patterns: Iterable[str]) -> bool:
    """Checks whether any pattern fits a path's name, or its end if the pattern has a slash, as pytest does."""
    return any(
        fnmatchcase(str(path), f"*/{pattern}") if "/" in pattern else fnmatchcase(path.name, pattern)
        for pattern in patterns
    )


def read(file: Path) -> dict[str, Any] | None:
    """Returns pytest's section of a file, or None if pytest would pass the file over.

    A file that cannot be parsed has no settings here. pytest says what is wrong with it.
    """
    try:
        text = file.read_text("utf-8-sig", errors="replace")
    except OSError:
        return None
    is_pytests_own = "pytest" in file.name
    try:
        if file.suffix == ".toml":
            document = tomllib.loads(text)
            section = (document if is_pytests_own else document.get("tool", {})).get("pytest")
            section = section and section.get("ini_options", section)
        else:
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(text)
            name = "tool:pytest" if file.suffix == ".cfg" else "pytest"
            section = parser[name] if parser.has_section(name) else None
    except (tomllib.TOMLDecodeError, configparser.Error, AttributeError):
        return {} if is_pytests_own or "pytest" in text else None
    return dict(section or {}) if is_pytests_own or section is not None else None


def _words(value: object) -> list[str]:
    try:
        return list(map(str, value)) if isinstance(value, list) else shlex.split(str(value))
    except ValueError:
        return []


def _values(arguments: Sequence[str], *options: str) -> list[str]:
    """Returns the values of an option, in any of the forms `-o x`, `-ox` and `--option=x`."""
    joined = [f"{option}=" if option.startswith("--") else option for option in options]
    attached = [word[len(start) :] for word in arguments for start in joined if word.startswith(start)]
    following = [word for before, word in itertools.pairwise(arguments) if before in options]
    return [*following, *filter(None, attached)]
