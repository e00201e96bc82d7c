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
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
"""In the order in which pytest prefers them."""
_DEFAULTS = {
    "python_files": "test_*.py *_test.py",
    "norecursedirs": "*.egg .* _darcs build CVS dist node_modules venv {arch}",
    "pythonpath": "",
}


@dataclass(frozen=True)
class PytestSettings:
    """What a suite's settings and arguments say of the files that pytest reads."""

    file: Path | None
    test_files: Sequence[str]
    """The patterns of the files that are collected, doctests included."""
    skipped_folders: Sequence[str]
    python_path: Sequence[Path]
    plugins: Sequence[str]

    @classmethod
    def find(cls, start: Path, top: Path, cwd: Path, arguments: Sequence[str]) -> Self:
        """Reads the nearest settings from a path up to a folder, or those that the arguments name."""
        file = _settings_file(start, top, cwd, arguments)
        settings = dict(_DEFAULTS)
        if file:
            settings.update(read(file) or {})
        arguments = [*_words(settings.get("addopts", "")), *arguments]
        for override in _values(arguments, "-o", "--override-ini"):
            name, _, value = override.partition("=")
            settings[name] = value

        test_files = _words(settings["python_files"])
        test_files += _values(arguments, "--doctest-glob") or ["test*.txt"]
        if "--doctest-modules" in arguments:
            test_files.append("*.py")
        rootdir = file.parent if file else top
        return cls(
            file,
            test_files,
            skipped_folders=_words(settings["norecursedirs"]),
            python_path=[rootdir / entry for entry in _words(settings["pythonpath"])],
            plugins=_values(arguments, "-p"),
        )


def options_to_force(
    targets: Sequence[Path], top: Path, cwd: Path, arguments: Sequence[str]
) -> dict[str, Path]:
    """Returns the options that lead pytest to the rootdir and the settings that it would choose by itself.

    They are needed only if no settings lie above all the targets. In a cell, pytest would then find the empty
    ones just outside the copy.
    """
    start = Path(os.path.commonpath(targets or [cwd]))
    if _settings_file(start, top, cwd, arguments):
        return {}
    for name in ("pyproject.toml", "setup.py"):
        for folder in folders_up_to(top, start):
            if os.path.isfile(folder / name):
                return {"--rootdir": folder}
    for target in targets:
        file = _settings_file(target, top, cwd, arguments)
        if file:
            return {"-c": file, "--rootdir": file.parent}
    return {"--rootdir": Path(os.path.commonpath([start, cwd]))}


def folders_up_to(top: Path, start: Path) -> list[Path]:
    """Returns a path and the folders above it, the nearest first, as far as `top`."""
    return [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]


def nearest_settings(folders: Iterable[Path]) -> Path | None:
    """Returns the first file in some folders that pytest would take its settings from."""
    for folder in folders:
        for name in SETTINGS_FILES:
            if read(folder / name) is not None:
                return folder / name
    return None


def _settings_file(start: Path, top: Path, cwd: Path, arguments: Sequence[str]) -> Path | None:
    for name in _values(arguments, "-c", "--config-file"):
        if read(cwd / name) is not None:
            return cwd / name
    return nearest_settings(folders_up_to(top, start))


def matches(path: Path, patterns: Iterable[str]) -> bool:
    """Checks whether any pattern fits a path's name, or its end if the pattern has a slash, as pytest does."""
    for pattern in patterns:
        if "/" in pattern:
            if fnmatchcase(str(path), f"*/{pattern}"):
                return True
        elif fnmatchcase(path.name, pattern):
            return True
    return False


def read(file: Path) -> dict[str, Any] | None:
    """Returns pytest's section of a file, or None if pytest would pass the file over.

    A file that cannot be parsed has no settings here. pytest says what is wrong with it.
    """
    try:
        text = file.read_text("utf-8-sig", errors="replace")
    except OSError:
        return None
    # A file that is named after pytest counts as its settings even without a section.
    is_pytests_own = "pytest" in file.name
    try:
        section = _section_of(file, text)
    except (tomllib.TOMLDecodeError, configparser.Error, AttributeError):
        return {} if is_pytests_own or "pytest" in text else None
    if section is None and not is_pytests_own:
        return None
    return dict(section or {})


def _section_of(file: Path, text: str) -> Any:
    if file.suffix == ".toml":
        tables = tomllib.loads(text)
        if "pytest" not in file.name:
            tables = tables.get("tool", {})
        section = tables.get("pytest")
        return section and section.get("ini_options", section)
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    name = "tool:pytest" if file.suffix == ".cfg" else "pytest"
    return parser[name] if parser.has_section(name) else None


def _words(value: object) -> list[str]:
    """Returns the words of a setting, which is a list in TOML, and else text as a shell would split it."""
    if isinstance(value, list):
        return [str(word) for word in value]
    try:
        return shlex.split(str(value))
    except ValueError:
        return []


def _values(arguments: Sequence[str], *options: str) -> list[str]:
    """Returns the values of an option, in any of the forms `-o x`, `-ox` and `--option=x`."""
    values = [word for before, word in itertools.pairwise(arguments) if before in options]
    for word in arguments:
        for option in options:
            prefix = f"{option}=" if option.startswith("--") else option
            if word.startswith(prefix) and word != prefix:
                values.append(word.removeprefix(prefix))
    return values
