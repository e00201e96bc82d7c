"""`nox -s gpu`: checks each of benchgrid's claims about GPUs on a real card, and prints a table."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from gpu import checks, suites  # noqa: E402

BASICS = "basics"
BENCHGRID = [sys.executable, "-m", "benchgrid"]


def parse_arguments():
    parts = [BASICS, *dict.fromkeys(name for name, *_ in suites.CHECKS)]
    parser = argparse.ArgumentParser(prog="nox -s gpu --", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default, all"
    )
    parser.add_argument("--framework", action="append", choices=checks.FRAMEWORKS, help="by default, all")
    parser.add_argument("--engine", choices=["auto", "docker", "local", "current"])
    parser.add_argument("--python", help="the interpreter for the current engine")
    parser.add_argument("--cuda", choices=["12", "13"], help="by default 12, or what that interpreter has")
    parser.add_argument("--minutes", type=float, default=45, help="the time limit, without builds")
    given = parser.parse_args()
    for part in set(given.parts) - set(parts):
        parser.error(f"there is no part {part!r}. Choose from {', '.join(parts)}.")
    given.parts, given.framework = given.parts or parts, given.framework or checks.FRAMEWORKS
    return given


def major_in(python):
    """Returns the CUDA major of an interpreter's packages."""
    from benchgrid.engines.current import cuda_majors, find_python, inspect_interpreter

    return max(cuda_majors(inspect_interpreter(find_python(python))["packages"]), default="12")


class Session:
    def __init__(self, given):
        self._given, self.folder = given, Path(tempfile.mkdtemp(prefix="benchgrid-gpu-"))
        self._is_current = given.python or given.engine == "current"
        self._major = given.cuda or (major_in(given.python) if self._is_current else "12")
        self._options = ["--engine", given.engine] if given.engine else []
        self._options += ["--python", given.python] if given.python else []
        self.seconds_left, self.report = given.minutes * 60, {"cells": []}
        shutil.copytree(suites.SUITES.with_name("gpu"), self.folder / BASICS)
        self._basics = [*given.framework, "cpu", f"cuda{self._major}", "-f", self.folder / BASICS]

    def require_a_card(self):
        if self._is_current:
            return
        listing = subprocess.run(
            [*BENCHGRID, "list", "--json", *self._basics], stdout=subprocess.PIPE, text=True
        )
        on_gpu = [cell for cell in json.loads(listing.stdout)["cells"] if cell["axes"]["cuda"] != "none"]
        if not any(cell["available"] for cell in on_gpu):
            sys.exit(f"Nothing can be checked here: {on_gpu[0]['reason']}.")

    def rows(self):
        if BASICS in self._given.parts:
            yield from self._check_basics()
        for number, (name, framework, claim, check) in enumerate(suites.CHECKS):
            if name in self._given.parts and framework in self._given.framework:
                folder = self.folder / f"{number}-{name}"
                suite = suites.Suite(
                    suites.SUITES / name, folder, self._major, self._options, self.seconds_left
                )
                self._build("-f", suite.matrix)
                yield checks.Row(f"{claim} (`{name}`)", framework, *checks.outcome(check, suite))
                self.seconds_left = suite.seconds

    def _check_basics(self):
        self._build(*self._basics)
        out, deadline = self.folder / "run", time.monotonic() + self.seconds_left
        print(
            suites.run_within(["run", *self._basics, *self._options, "--out", out], deadline), file=sys.stderr
        )
        self.seconds_left = deadline - time.monotonic()
        if not (out / "report.json").exists():
            return [checks.Row("All", "all", checks.NOT_RUN, "the run has left no report")]
        self.report = json.loads((out / "report.json").read_text())
        return checks.rows(self.report, self._given.framework)

    def _build(self, *words):
        if not self._is_current and self.seconds_left > 0:
            subprocess.run([*BENCHGRID, "build", *words, *self._options], stdout=sys.stderr)


def main():
    given, rows = parse_arguments(), []
    session = Session(given)
    session.require_a_card()
    try:
        for row in session.rows():
            rows.append(row)
    except KeyboardInterrupt:
        rows.append(checks.Row("The rest", "all", checks.NOT_RUN, "it was interrupted"))
    print(checks.table(session.report, rows, given.minutes * 60 - session.seconds_left))
    print(f"\nThe runs and their reports are in {session.folder}.", file=sys.stderr)
    sys.exit(checks.exit_code(rows))


main()
