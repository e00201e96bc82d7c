"""Runs `fix`, and checks its patches as a user would."""

import json
import shutil
import subprocess

from support.project import SUITES
from uv import find_uv_bin

AXES = "axes: {order: {pairwise: {env: {ORDER: pairwise}}, serial: {env: {ORDER: serial}}}}"


def with_two_orders(project, more="pip: numpy"):
    """Gives a project two cells, in which its sums round otherwise."""
    shutil.rmtree(project.folder / "images", ignore_errors=True)
    project.env["BENCHGRID_ENGINE"] = "local"
    project.matrix(f"{more}\n{AXES}")
    return project


def generated(seeds, *, have_bugs):
    """Returns a program for each seed. The generator needs NumPy, which benchgrid's own environment lacks."""
    script = [SUITES / "fixes/generate_bugs.py", "bugs" if have_bugs else "sound", *map(str, seeds)]
    printed = subprocess.check_output(
        [find_uv_bin(), "run", "--no-project", "--with", "numpy,pytest", *script]
    )
    return dict(zip(seeds, json.loads(printed), strict=True))


def fix(project, *words, exit=0):
    return json.loads(project.benchgrid("fix", "--json", *words, exit=exit, timeout=3600).stdout)


def apply(project, patch):
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=project.folder, check=True)


def added_lines(patch):
    return [line[1:].strip() for line in patch.splitlines() if line.startswith("+") and line[:3] != "+++"]
