"""Writes a folder that shows a failure with Docker alone."""

import shlex
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2

from benchgrid.errors import UsageError
from benchgrid.execution import sources
from benchgrid.files import remove_tree
from benchgrid.investigate.inquiry import Inquiry
from benchgrid.investigate.sampling import Count, Standard
from benchgrid.investigate.subject import file_of
from benchgrid.reports.markdown import code, fenced
from benchgrid.runner.connection import installer_argument


@dataclass(frozen=True)
class Steps:
    """How to make the test fail."""

    first: Sequence[str] = ()
    repeat: int = 1
    count: Count | None = None
    """What came of trying that here."""


def choose(inquiry: Inquiry, first: Sequence[str] | None) -> Steps:
    """The test alone if that fails. Otherwise after what `why` found, or after all that ran before it."""
    subject = inquiry.subject
    repeat = Standard.for_count(Count(subject.result.failures, subject.result.runs)).runs
    count = inquiry.run(inquiry.failing, 1, first or (), fresh=True)
    if first or count.failures or repeat > 1:
        return Steps(first or (), repeat, count)
    first = [
        *(file for file in subject.files if file not in map(file_of, subject.predecessors)),
        *subject.predecessors,
    ]
    first = [id for id in first if id != file_of(subject.test.id)]
    return Steps(first, repeat, inquiry.run(inquiry.failing, 1, first, fresh=True))


def write(inquiry: Inquiry, steps: Steps, folder: Path) -> None:
    subject, image = inquiry.subject, inquiry.lab.image(inquiry.failing)
    if not image:
        raise UsageError(
            "a reproducer needs a lock, and the current engine has none. Start with `benchgrid capture`."
        )
    snapshot = inquiry.lab.snapshot
    with inquiry.lab.open(inquiry.failing) as connection:
        env, project_paths = connection.variables(subject.suite), connection.project_paths("/work")
    project = subject.cell.project
    python = image.lock.python

    def located(id: str) -> str:
        """An id starts at the root of the sources, or in site-packages."""
        is_ours = (snapshot.root / file_of(id)).exists()
        return (
            f"/work/{sources.FOLDER}/{id}" if is_ours else f"/opt/env/lib/python{python}/site-packages/{id}"
        )

    test = subject.test.id
    ids = [located(id) for id in (*steps.first, test) if not id.startswith("(")]
    whole = [*subject.suite.paths, *(["--pyargs", *subject.suite.pyargs] if subject.suite.pyargs else [])]
    limit = subject.suite.timeout
    command = ["python", "-m", "pytest", "-s", "-p", "no:randomly", "-o", f"faulthandler_timeout={limit:g}"]
    fields = {
        "subject": subject,
        "observed": subject.record.observed,
        "steps": steps,
        "env": env,
        "project": project,
        "project_paths": ":".join(project_paths),
        "installer_argument": project and installer_argument(project, "/work/site"),
        "cwd": f"/work/{sources.FOLDER}/{snapshot.cwd}",
        "command": [*command, *inquiry.suite.args, *(whole if test.startswith("(") else ids)],
        "limit": round(limit * (len(steps.first) + 1) + 60),
        "needs_gpu": subject.cell.wants_gpu and "no-gpu" not in subject.record.stand_ins,
    }
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(fileobj=snapshot.open(), mode="r|") as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(folder)
        (folder / "pytest.ini").unlink()
        texts = {
            **image.files,
            "run.sh": _render("run.sh", fields),
            "README.md": _render("README.md", fields),
        }
        if project:
            texts["install_project.py"] = (files("benchgrid.probe") / "project.py").read_text()
        texts["Dockerfile"] += _render("Dockerfile", fields)
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8", errors="backslashreplace")
    except BaseException:
        remove_tree(folder)
        raise


def _render(name: str, fields: Mapping[str, object]) -> str:
    jinja = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    jinja.filters |= {"quote": shlex.quote, "code": code, "fenced": fenced}
    return jinja.from_string((files(__package__) / "templates" / f"{name}.j2").read_text()).render(fields)
