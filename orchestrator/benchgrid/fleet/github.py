"""What GitHub Actions needs: the workflow, its dynamic matrix, and annotations."""

import importlib.metadata
import json
import os
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import islice
from pathlib import Path

from benchgrid import __version__
from benchgrid.errors import UsageError
from benchgrid.files import append_whole
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.failures import Failure
from benchgrid.findings.finding import Age, Finding
from benchgrid.findings.words import plural
from benchgrid.matrix.cell import Runner
from benchgrid.probe.protocol.ids import file_of
from benchgrid.reports import markdown, wording
from benchgrid.reports.safe_text import printable
from benchgrid.results.model import Status
from benchgrid.results.plan_file import Plan

UNKNOWN_ADDRESS = "git+https://set-this-address.invalid/benchgrid"
_MOST_ANNOTATIONS = 10
"""The most errors, and the most warnings, that GitHub shows for a step."""


def workflow(requirement: str, matrix_file: str) -> str:
    """Returns the text of the workflow file.

    The two values enter as variables, so that no `run:` line holds anything but our own text.
    """
    text = (files(__package__) / "templates/workflow.yml").read_text()
    for name, value in (("REQUIREMENT", requirement), ("MATRIX_FILE", matrix_file)):
        literal = value.replace("${{", "${{ '${{' }}")  # GitHub would evaluate it as an expression.
        text = text.replace(f"<{name}>", json.dumps(literal))
    return text


def own_requirement() -> str:
    """Returns the pip requirement that installs this same benchgrid on another machine."""
    origin = json.loads(importlib.metadata.distribution("benchgrid").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and re.match(r"https://[^@?]+$", origin["url"]):
        return f"benchgrid @ git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    # The runners cannot reach a folder here, and a package of this name on an index may be anyone's.
    if origin:
        return f"benchgrid @ {UNKNOWN_ADDRESS}"
    return f"benchgrid=={__version__}"


def job_matrix(plan: Plan, runners: Sequence[Runner]) -> str:
    """Returns the JSON for the workflow's dynamic matrix: each job with its runner's labels, and whether it records."""
    labels = {runner.name: runner.labels for runner in runners}
    jobs = []
    for job in plan.jobs:
        jobs.append({"job": job.name, "labels": labels[job.runner]})
        if job.gpu_count:
            jobs[-1]["record"] = "yes"
    return json.dumps({"include": jobs})


def step_file(variable: str, usage: str) -> Path:
    """Returns a file that GitHub gives a step in a variable. Raises UsageError outside a workflow."""
    path = os.environ.get(variable)
    if not path:
        raise UsageError(f"--github is for {usage}. `benchgrid init --github` writes one.")
    return Path(path)


def write_summary(analysis: Analysis) -> None:
    """Adds the report to the summary of the running step."""
    file = step_file("GITHUB_STEP_SUMMARY", "a step of a workflow")
    append_whole(file, "".join(markdown.render(analysis)))


def annotations(analysis: Analysis) -> list[str]:
    """Returns the `::error` commands for missing cells, cells in error and findings, up to GitHub's limit.

    Those that are allowed follow as `::warning` commands, which have a limit of their own.
    """
    errors = _annotations(analysis, "error", is_allowed=False)
    warnings = _annotations(analysis, "warning", is_allowed=True)
    return [*islice(errors, _MOST_ANNOTATIONS), *islice(warnings, _MOST_ANNOTATIONS)]


def _annotations(analysis: Analysis, level: str, *, is_allowed: bool) -> Iterator[str]:
    problems = wording.problems(analysis.grid.cells)
    missing_first = sorted(problems, key=lambda problem: problem.status is not Status.MISSING)
    for problem in missing_first:
        if problem.is_allowed == is_allowed:
            names = ", ".join(cell.label for cell in problem.cells[:10])
            title = f"{plural(len(problem.cells), 'cell')} {problem.kind}"
            yield _command(level, f"{names}: {problem.reason}", title=title)
    for finding in analysis.findings:
        if finding.is_allowed == is_allowed:
            title = f"New: {finding.title}" if finding.age is Age.NEW else finding.title
            yield _command(level, _message(finding), title=title, **_place(finding.example))


def _message(finding: Finding) -> str:
    lines = [finding.example.test.id]
    differing = wording.differing_messages(finding)
    if differing:
        lines.append(wording.MESSAGES_DIFFER)
        lines += differing
    else:
        lines.append(finding.example.result.message[:1500])
    lines += finding.past
    lines.append(finding.command())
    return "\n".join(lines)


def _place(failure: Failure) -> dict[str, str]:
    """Returns the test's file, and the first line of it in the traceback."""
    file = file_of(failure.test.id)
    if not file.endswith(".py"):
        return {}
    for frame in failure.text.traceback.frames:
        if frame.file == file:
            return {"file": file, "line": str(frame.line)}
    return {"file": file}


def _command(level: str, message: str, **properties: str) -> str:
    """Returns a workflow command, such as `::error title=...::message`."""
    listed = []
    for name, value in properties.items():
        escaped = _escape(value).replace(":", "%3A").replace(",", "%2C")
        listed.append(f"{name}={escaped}")
    return f"::{level} {','.join(listed)}::{_escape(message)}"


def _escape(text: str) -> str:
    return printable(text[:2000]).replace("%", "%25").replace("\n", "%0A")
