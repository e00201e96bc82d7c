"""Runs bare pytest, and works out from that what benchgrid must say.

`DIFFERENCES` names each way in which the two may differ. `docs/guides/running.md` lists the same ones.
"""

import ast
import contextlib
import fnmatch
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from parity.generator import TOUCHED

CRASH = "A process dies"
INTERNAL_ERROR = "pytest has an internal error"
IMPORT = "A file cannot be imported"
FLAKE = "A test passes when a plugin reruns it"
EXPECT = "`expect` matches a test"
UNFINISHED = "pytest stops early with status 0"
STATUS_RESET = "A hook resets the status to 0"
NO_TEST = "No test is left to run"
DIFFERENCES = [CRASH, INTERNAL_ERROR, IMPORT, FLAKE, EXPECT, UNFINISHED, STATUS_RESET, NO_TEST]

FAILING = {"failed", "error", "crashed", "flaky"}
_DEATH = "in place of a death"


@dataclass
class Run:
    """One test or one import, as bare pytest ran it."""

    id: str
    outcome: str = "not-run"
    reports: list = field(default_factory=list)
    """Its last attempt's reports: the phase, the outcome, whether it was an xfail, and the text."""
    was_rerun: bool = False

    def failed_with(self, text):
        return any(outcome == "failed" and text in details for _, outcome, _, details in self.reports)


@dataclass
class Bare:
    status: int
    output: str
    has_collected: bool = False
    is_broken: bool = False
    tests: list = field(default_factory=list)
    imports: dict = field(default_factory=dict)


@dataclass
class Prediction:
    outcomes: list
    """Pairs of an id and its outcome."""
    is_green: bool
    differences: set
    bare: Bare


def predict(case, python):
    """Returns what benchgrid must say of a generated project, and the differences that apply to it."""
    differences = set()
    bare = run_bare(case, python)
    if any(run.outcome == "error" for run in bare.imports.values()):
        differences.add(IMPORT)
        bare = run_bare(case, python, "--continue-on-collection-errors")
    runs = [*bare.imports.values(), *bare.tests]
    is_green = bare.status == 0

    for run in runs:
        if run.failed_with(_DEATH) and not any("on_purpose(sys.exit)" in text for *_, text in run.reports):
            differences.add(CRASH)
            run.outcome = "crashed"
        elif run.was_rerun and run.outcome == "passed":
            differences.add(FLAKE)
            run.outcome, is_green = "flaky", False
    had_failures = any(run.outcome in FAILING for run in runs)
    for run in runs:
        is_matched = any(_matches(pattern, run.id) for pattern in case.expect)
        if is_matched and run.failed_with("a shared tear-down failed"):
            run.outcome = "error"
        elif is_matched and run.outcome in {*FAILING, "passed"}:
            differences.add(EXPECT)
            run.outcome = "xpassed" if run.outcome == "passed" else "xfailed"
    if any(run.outcome in FAILING for run in runs):
        differences |= {STATUS_RESET} if is_green else set()
        is_green = False
    elif had_failures:
        is_green = not case.fails_session and not _was_interrupted(bare)

    if not bare.has_collected or any(run.outcome == "not-run" for run in runs):
        differences |= {UNFINISHED} if bare.status == 0 else set()
        is_green = False
    elif not bare.tests and bare.status in (0, 5):
        differences.add(NO_TEST)
        is_green = bool(runs) and not any(run.outcome in FAILING for run in runs)
    if bare.is_broken and bare.status:
        # benchgrid goes on in a new process, so bare pytest speaks only for the tests that it got past.
        differences.add(INTERNAL_ERROR)
        runs = [*bare.imports.values(), *[run for run in bare.tests if run.reports][:-1]]
    # A test that ends the session before it has an outcome is an error.
    outcomes = [
        (run.id, "error" if run.outcome == "not-run" and run.reports else run.outcome) for run in runs
    ]
    return Prediction(outcomes, is_green, differences, bare)


def run_bare(case, python, *arguments):
    with tempfile.TemporaryDirectory() as name, _undoing_writes(case, python):
        folder = Path(name)
        for file, text in case.files.items():
            (folder / "project" / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / "project" / file).write_text(text)
        for each in ("tmp", "records", "plugin"):
            (folder / each).mkdir()
        shutil.copy(Path(__file__).with_name("recorder.py"), folder / "plugin")
        env = {"TMPDIR": folder / "tmp", "RECORDS": folder / "records", "PYTHONPATH": folder / "plugin"}
        done = subprocess.run(
            [python, "-m", "pytest", "-p", "recorder", *arguments, "tests", *case.arguments],
            cwd=folder / "project",
            env={**env, "IS_BARE": "1", "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=120,
        )
        bare = Bare(done.returncode, done.stdout.decode(errors="replace"))
        read_records(folder / "records", bare)
    return bare


@contextlib.contextmanager
def _undoing_writes(case, python):
    """Puts back what the tests of a project change in the environment of bare pytest."""
    if not case.writes_to_environment:
        yield
        return
    site = next(Path(python).parents[1].glob("lib/python*/site-packages"))
    with tempfile.TemporaryDirectory() as kept:
        subprocess.run(
            ["cp", "-a", *(name for name in TOUCHED if (site / name).exists()), kept], cwd=site, check=True
        )
        yield
        subprocess.run(["rm", "-rf", *TOUCHED], cwd=site, check=True)
        subprocess.run(["cp", "-a", f"{kept}/.", site], check=True)


def read_records(folder, bare):
    """Adds what the recorder has written. Each of xdist's workers collects all the tests, and runs some."""
    for file in folder.iterdir():
        runs_of_item, run, is_rerun = defaultdict(list), None, False
        for kind, *fields in map(ast.literal_eval, file.read_text().splitlines()):
            if kind == "collected":
                bare.has_collected, bare.tests = True, bare.tests or [Run(name) for _, name in fields[0]]
                for (item, _), each in zip(fields[0], bare.tests, strict=True):
                    runs_of_item[item].append(each)
            elif kind == "broken":
                bare.is_broken = True
            elif kind == "import":
                id, outcome, text = fields
                report = ("import", outcome, False, text)
                bare.imports[id] = Run(id, "error" if outcome == "failed" else outcome, [report])
            elif kind == "began":
                unused = [each for each in runs_of_item[fields[0]] if not each.reports]
                is_rerun = is_rerun or not unused
                run = run if is_rerun else unused[0]
                run.reports, run.was_rerun, is_rerun = [("began", "passed", False, "")], is_rerun, False
            elif run:
                run.reports.append(tuple(fields))
                is_rerun = is_rerun or fields[1] == "rerun"
    for run in bare.tests:
        run.outcome = _outcome(run.reports)


def _outcome(reports):
    failed = {when for when, outcome, *_ in reports if outcome in ("failed", "rerun")}
    if failed:
        return "failed" if failed & {"call", "subtest"} else "error"
    for when, outcome, was_xfail, _ in reports:
        if when != "subtest" and was_xfail:
            return "xfailed" if outcome == "skipped" else "xpassed"
        if when != "subtest" and outcome == "skipped":
            return "skipped"
    return "passed" if any(when == "call" for when, *_ in reports) else "not-run"


def _matches(pattern, id):
    return any(fnmatch.fnmatchcase(part, pattern) for part in re.split(r"/|::|\[", id)) and id != "."


def _was_interrupted(bare):
    """Checks whether something other than the failures of tests ended the session with a bad status."""
    return bare.status not in (0, 1)
