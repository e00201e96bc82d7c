"""Writes the two workflows for GitHub Actions, and says which cells each of them runs."""

import importlib.metadata
import json
import re
from collections.abc import Sequence
from enum import StrEnum
from importlib.resources import files
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from benchgrid import __version__
from benchgrid.matrix.cell import Runner

UNKNOWN_ADDRESS = "git+https://set-this-address.invalid/benchgrid"
HISTORY = "github"
"""The folder among the results in which a workflow keeps its earlier runs."""
HOSTED_RUNNERS = (
    Runner("github", cores=4, labels=("ubuntu-24.04",)),
    Runner("github-arm", cpu="arm64", cores=4, labels=("ubuntu-24.04-arm",)),
)


class Side(StrEnum):
    """Whose runners a workflow uses."""

    HOSTED = "hosted"
    SELF_HOSTED = "self-hosted"

    @property
    def file(self) -> str:
        name = "matrix" if self is Side.HOSTED else "matrix-self-hosted"
        return f".github/workflows/{name}.yml"


def workflow(
    side: Side, requirement: str, matrix_file: str, branches: Sequence[str], *, has_submodules: bool = False
) -> str:
    """Returns the text of a workflow. `matrix_file` starts at the top of the repository.

    The user's values enter as variables, so that no `run:` line holds anything but our own text.
    """
    import jinja2  # It is slow to load, and `plan` needs none.

    # GitHub has taken the braces.
    templates = jinja2.Environment(
        "[%", "%]", "<<", ">>", "[#", "#]", trim_blocks=True, keep_trailing_newline=True
    )
    template = templates.from_string((files(__package__) / "templates/workflow.yml.j2").read_text())
    return template.render(
        side=side,
        is_hosted=side is Side.HOSTED,
        requirement=_literal(requirement),
        matrix_file=_literal(matrix_file),
        history=_literal(str(PurePosixPath(matrix_file).parent / "results" / HISTORY)),
        branches=json.dumps([re.sub(r"[+!]", r"\\\g<0>", branch) for branch in branches]),
        has_submodules=has_submodules,
    )


def _literal(value: str) -> str:
    return json.dumps(value.replace("${{", "${{ '${{' }}"))  # GitHub would evaluate it as an expression.


def own_requirement() -> str:
    """Returns the pip requirement that installs this same benchgrid on another machine."""
    origin = json.loads(importlib.metadata.distribution("benchgrid").read_text("direct_url.json") or "{}")
    if not origin:
        return f"benchgrid=={__version__}"
    address = urlsplit(origin["url"])
    # The runners cannot reach a folder here, and a package of this name on an index may be anyone's.
    if origin.get("vcs_info", {}).get("vcs") != "git" or not address.hostname:
        return f"benchgrid @ {UNKNOWN_ADDRESS}"
    # They have no key for SSH either, and no login belongs in the file.
    server = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    if "ssh" in address.scheme:
        server = f"https://{address.hostname}"
    requirement = f"benchgrid @ git+{server}{address.path}@{origin['vcs_info']['commit_id']}"
    if origin.get("subdirectory"):
        requirement += f"#subdirectory={origin['subdirectory']}"
    return requirement
