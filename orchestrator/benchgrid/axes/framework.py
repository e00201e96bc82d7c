"""The `framework` axis. Its values and rules are those of the descriptors in `frameworks/`."""

from collections.abc import Iterator
from dataclasses import replace

from benchgrid.axes.base import Axis
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.frameworks.base import Rule
from benchgrid.probe.protocol.facts import Facts


def _rules() -> list[Rule]:
    """Returns each framework's rules, limited to its own cells."""
    rules = []
    for name, framework in FRAMEWORKS.items():
        for rule in framework.rules:
            rules.append(replace(rule, when={"framework": name, **rule.when}))
    return rules


def _aliases() -> dict[str, str]:
    aliases: dict[str, str] = {}
    for name, framework in FRAMEWORKS.items():
        aliases |= dict.fromkeys(framework.aliases, name)
    return aliases


class FrameworkAxis(Axis):
    """Its claim needs no check here: the probe imports the framework and computes with it, or the cell fails."""

    name = "framework"
    default = "none"
    values = (*FRAMEWORKS, "none")
    aliases = _aliases()
    owns = ("nvidia-*", "cuda-*")
    rules = _rules()

    def observations(self, facts: Facts, framework: str) -> Iterator[str]:
        for package, version in facts.get("packages", {}).items():
            if framework in FRAMEWORKS and package in FRAMEWORKS[framework].packages:
                yield f"{package} {version}"
        blas = facts.get("framework", {}).get("blas")
        if blas:
            yield f"BLAS: {blas}"
