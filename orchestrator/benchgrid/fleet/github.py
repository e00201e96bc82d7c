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
from benchgrid.findings.finding import Age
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
        text = text.replace(f"<{name}>", json.dumps(value.replace("${{", "${{ '${{' }}")))
    return text


def own_requirement() -> str:
    """Returns the pip requirement that installs this same benchgrid on another machine."""
    origin = json.loads(importlib.metadata.distribution("benchgrid").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and re.match(r"https://[^@?]+$", origin["url"]):
        return f"benchgrid @ git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    # The runners cannot reach a folder here, and a package of this name on an index may be anyone's.
    return f"benchgrid @ {UNKNOWN_ADDRESS}" if origin else f"benchgrid=={__version__}"


def job_matrix(plan: Plan, runners: Sequence[Runner]) -> str:
    """Returns the JSON for the workflow's dynamic matrix: each job with its runner's labels."""
    labels = {runner.name: runner.labels for runner in runners}
    return json.dumps({"include": [{"job": job.name, "labels": labels[job.runner]} for job in plan.jobs]})


def step_file(variable: str, usage: str) -> Path:
    """Returns a file that GitHub gives a step in a variable. Raises UsageError outside a workflow."""
    if not (path := os.environ.get(variable)):
        raise UsageError(f"--github is for {usage}. `benchgrid init --github` writes one.")
    return Path(path)


def write_summary(analysis: Analysis) -> None:
    append_whole(step_file("GITHUB_STEP_SUMMARY", "a step of a workflow"), "".join(markdown.render(analysis)))


def annotations(analysis: Analysis) -> list[str]:
    """Returns the `::error` commands for missing cells, cells in error and findings, up to GitHub's limit.

    Those that are allowed follow as `::warning` commands, which have a limit of their own.
    """
    errors, warnings = (_annotations(analysis, is_allowed) for is_allowed in (False, True))
    return [*islice(errors, _MOST_ANNOTATIONS), *islice(warnings, _MOST_ANNOTATIONS)]


def _annotations(analysis: Analysis, is_allowed: bool) -> Iterator[str]:
    level = "warning" if is_allowed else "error"
    for problem in sorted(
        wording.problems(analysis.grid.cells), key=lambda p: p.status is not Status.MISSING
    ):
        if problem.is_allowed == is_allowed:
            names = ", ".join(cell.label for cell in problem.cells[:10])
            title = f"{plural(len(problem.cells), 'cell')} {problem.kind}"
            yield _command(level, f"{names}: {problem.reason}", title=title)
    for finding in analysis.findings:
        if finding.is_allowed == is_allowed:
            example = finding.example
            differing = wording.differing_messages(finding)
            said = [wording.MESSAGES_DIFFER, *differing] if differing else [example.result.message[:1500]]
            message = "\n".join([example.test.id, *said, *finding.past, finding.command()])
            title = f"New: {finding.title}" if finding.age is Age.NEW else finding.title
            yield _command(level, message, title=title, **_place(example))


def _place(failure: Failure) -> dict[str, str]:
    """Returns the test's file, and the first line of it in the traceback."""
    file = file_of(failure.test.id)
    if not file.endswith(".py"):
        return {}
    lines = [frame.line for frame in failure.text.traceback.frames if frame.file == file]
    return {"file": file, "line": str(lines[0])} if lines else {"file": file}


def _command(level: str, message: str, **properties: str) -> str:
    def escape(text: str) -> str:
        return printable(text[:2000]).replace("%", "%25").replace("\n", "%0A")

    listed = (
        f"{name}={escape(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    return f"::{level} {','.join(listed)}::{escape(message)}"
