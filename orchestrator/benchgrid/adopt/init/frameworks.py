"""Recognises frameworks: by projects' names for them, by their packages, and by the variables that choose them."""

import re
from collections.abc import Iterable

from benchgrid import frameworks
from benchgrid.adopt.init.repository import Repository
from benchgrid.axes import AXES, DEFAULTS, rules_for

FRAMEWORKS = list(frameworks.FRAMEWORKS)
SWITCH = re.compile(r"(?:[A-Z0-9]+_)*(?:BACKEND|FRAMEWORK)S?")
"""The name of a variable that chooses a library's back end."""
_SPELLINGS = {**{name: name for name in FRAMEWORKS}, **AXES["framework"].aliases, "numpy": "none"}


def framework_named(word: str) -> str | None:
    """Returns the value of the `framework` axis that a project's name for a back end means. NumPy is `none`."""
    return _SPELLINGS.get(word.lower())


def framework_of_package(name: str | None) -> str | None:
    """Returns the framework that a package is, or is a build of."""
    if not name:
        return None
    for framework in frameworks.FRAMEWORKS.values():
        if name in framework.packages or name in framework.other_names or name == framework.runtime:
            return framework.name
    return None


def without_framework(requirements: Iterable[str], framework: str) -> list[str]:
    """Returns some requirements, less those that ask for a framework in any version."""
    return [text for text in requirements if framework_of_package(text.removesuffix("[cpu]")) != framework]


def built_in_env(framework: str) -> dict[str, str]:
    """Returns the variables that benchgrid sets by itself for a framework."""
    env: dict[str, str] = {}
    for rule in rules_for(DEFAULTS | {"framework": framework}):
        env.update(rule.env)
    return env


def switches_in(repository: Repository, files: Iterable[str]) -> list[str]:
    """Returns the variables that some files read, whose names say that they choose a back end."""
    switches = []
    for file in files:
        text = repository.read(file)
        if not re.search(r"environ|getenv", text):
            continue
        for name in re.findall(r"""["']([A-Z][A-Z0-9_]+)["']""", text):
            if "_" in name and SWITCH.fullmatch(name) and name not in switches:
                switches.append(name)
    return switches


def spelling_in(repository: Repository, word: str) -> str:
    """Returns the name for a back end that the library's own code quotes most often."""
    texts = [repository.read(file) for file in repository.library_files]

    def times_quoted(name: str) -> int:
        return sum(text.count(f'"{name}"') + text.count(f"'{name}'") for text in texts)

    framework = framework_named(word)
    others = [name for name, meant in _SPELLINGS.items() if meant == framework]
    return max([word, *others], key=times_quoted)
