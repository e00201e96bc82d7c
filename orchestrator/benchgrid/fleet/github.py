"""What the steps of a workflow give to GitHub Actions: its dynamic matrix, a summary, annotations and a history."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from benchgrid.errors import UsageError
from benchgrid.files import append_whole, remove_tree, write_atomically
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.failures import Failure
from benchgrid.findings.finding import Age, Finding
from benchgrid.findings.words import plural
from benchgrid.fleet.workflows import HISTORY
from benchgrid.matrix.cell import Runner
from benchgrid.reports import markdown, wording
from benchgrid.reports.safe_text import printable
from benchgrid.results import answers, journal, plan_file, store
from benchgrid.results.model import Status
from benchgrid.results.plan_file import Plan

_MOST_ANNOTATIONS = 10
"""The most errors, and the most warnings, that GitHub shows for a step."""
_PREFIXES = {Age.NEW: "New: ", Age.REGRESSION: "Regression: "}
_MOST_PATCHES, _LONGEST_PATCH = 5, 20_000
_MOST_RUNS, _MOST_BYTES = 50, 500 * 2**20


def job_matrix(plan: Plan, runners: Sequence[Runner], locks: Mapping[str, str]) -> str:
    """Returns the JSON for the workflow's dynamic matrix. `locks` has the key under which a job caches its image."""
    by_name = {runner.name: runner for runner in runners}
    jobs = []
    for job in plan.jobs:
        runner = by_name[job.runner]
        entry: dict[str, object] = {"job": job.name, "labels": runner.labels}
        if job.gpu_count:
            entry["record"] = "yes"
        if runner.cpu == "arm64":
            entry["arm"] = True
        if job.name in locks:
            entry |= {"lock": locks[job.name], "cell": job.cells[0]}
        jobs.append(entry)
    return json.dumps({"include": jobs})


def step_file(variable: str, usage: str) -> Path:
    """Returns a file that GitHub gives a step in a variable. Raises UsageError outside a workflow."""
    path = os.environ.get(variable)
    if not path:
        raise UsageError(f"--github is for {usage}. `benchgrid init --github` writes one.")
    return Path(path)


def keep_in_history(runs: Sequence[Path], results: Path) -> None:
    """Copies what the history needs of this workflow's runs among the results, and drops the oldest there."""
    number, attempt = os.environ.get("GITHUB_RUN_ID", ""), os.environ.get("GITHUB_RUN_ATTEMPT", "")
    if not (number.isdecimal() and attempt.isdecimal()):
        return
    history = results / HISTORY
    history.mkdir(parents=True, exist_ok=True)
    write_atomically(history / ".gitignore", "*\n")
    for position, run in enumerate(runs):
        files = [path for name in (store.MANIFEST, plan_file.FILE) for path in run.glob(name)]
        for file in [*files, *run.glob(f"cells/*/{journal.FILE}"), *run.glob(f"cells/*/*/{journal.FILE}")]:
            copy = history / number / f"{attempt}-{position}" / file.relative_to(run)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    size = 0
    kept = [folder for folder in history.iterdir() if folder.name.isdecimal()]
    for newer, folder in enumerate(sorted(kept, key=lambda folder: -int(folder.name))):
        size += sum(file.stat().st_size for file in folder.rglob("*"))
        # The last two stay whatever their size, so that a new failure can be told from a known one.
        if newer >= 2 and (newer >= _MOST_RUNS or size > _MOST_BYTES):
            remove_tree(folder)


def write_summary(analysis: Analysis, runs: Sequence[Path]) -> None:
    """Adds the report to the summary of the running step, with the patches that `fix` has left in some runs."""
    patches = {}
    for run in runs:
        file = run / answers.FOLDER / answers.PATCH
        if file.is_file():
            patches[file.read_text(errors="replace")] = run.name
    parts = list(markdown.render(analysis))
    for patch, run_name in islice(patches.items(), _MOST_PATCHES):
        where = markdown.code(f"{run_name}/{answers.FOLDER}/{answers.PATCH}")
        parts.append(f"## A proved patch\n\nIt is {where} among the artifacts.\n\n")
        if len(patch) <= _LONGEST_PATCH:
            parts.append(markdown.fenced(patch.removesuffix("\n"), "diff", _LONGEST_PATCH) + "\n\n")
    append_whole(step_file("GITHUB_STEP_SUMMARY", "a step of a workflow"), "".join(parts))


def annotations(analysis: Analysis, root: str = ".") -> list[str]:
    """Returns the `::error` commands for missing cells, cells in error and findings, up to GitHub's limit.

    Those that do not count follow as `::warning` commands, which have a limit of their own. `root` is the folder at
    which test ids start, from the top of the repository.
    """
    errors = _annotations(analysis, root, "error", counts=True)
    warnings = _annotations(analysis, root, "warning", counts=False)
    return [*islice(errors, _MOST_ANNOTATIONS), *islice(warnings, _MOST_ANNOTATIONS)]


def _annotations(analysis: Analysis, root: str, level: str, *, counts: bool) -> Iterator[str]:
    problems = wording.problems(analysis.grid.cells)
    missing_first = sorted(problems, key=lambda problem: problem.status is not Status.MISSING)
    for problem in missing_first:
        if problem.is_allowed != counts:
            names = ", ".join(cell.label for cell in problem.cells[:10])
            title = f"{plural(len(problem.cells), 'cell')} {problem.kind}"
            yield _command(level, f"{names}: {problem.reason}", title=title)
    for finding in analysis.findings:
        if finding.is_red == counts:
            title = _PREFIXES.get(finding.age or Age.KNOWN, "") + finding.title
            yield _command(level, _message(finding), title=title, **_place(finding.example, root))


def _message(finding: Finding) -> str:
    lines = [finding.example.test.id]
    differing = wording.differing_messages(finding)
    if differing:
        lines.append(wording.MESSAGES_DIFFER)
        lines += differing
    else:
        lines.append(finding.example.result.message[:1500])
    lines += [*finding.causes, *finding.past]
    lines.append(finding.command())
    return "\n".join(lines)


def _place(failure: Failure, root: str) -> dict[str, str]:
    file, line = failure.place
    place = {}
    if file:
        place["file"] = str(PurePosixPath(root, file))
    if line:
        place["line"] = str(line)
    return place


def _command(level: str, message: str, **properties: str) -> str:
    """Returns a workflow command, such as `::error title=...::message`."""
    listed = []
    for name, value in properties.items():
        escaped = _escape(value).replace(":", "%3A").replace(",", "%2C")
        listed.append(f"{name}={escaped}")
    return f"::{level} {','.join(listed)}::{_escape(message)}"


def _escape(text: str) -> str:
    return printable(text[:2000]).replace("%", "%25").replace("\n", "%0A")
