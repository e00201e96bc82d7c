"""Plays GitHub's part in a workflow: its expressions, its order of jobs, checkouts, artifacts and caches.

Each `run:` step is really run, in a checkout of its own. What is imitated follows GitHub's documents.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from support.git import git

_TOKEN = re.compile(r"'(?:[^']|'')*'|&&|\|\||[=!]=|!|[\w.-]+\(?|\S")
_OPERATORS = {"&&": "and", "||": "or", "!": "not"}
_NOT_IN_ARTIFACTS = re.compile(r'[":<>|*?\r\n]')


def evaluate(expression, context):
    """Returns the value of an expression. A name that the context lacks is empty."""
    words = []
    for token in _TOKEN.findall(expression):
        if re.fullmatch(r"[a-z][\w.-]*", token):
            words.append(repr(context.get(token, "")))
        else:
            words.append(_OPERATORS.get(token, token))
    status = context["job.status"]
    functions = {
        "always": lambda: True,
        "cancelled": lambda: status == "cancelled",
        "failure": lambda: status == "failure",
        "format": str.format,
        "fromJSON": json.loads,
    }
    return eval(" ".join(words), functions)


def expand(text, context):
    return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: str(evaluate(match[1], context) or ""), str(text))


def is_wanted(job_or_step, context):
    """Checks its `if`. Without a function of the status, all before it must have succeeded."""
    condition = job_or_step.get("if", "'yes'").removeprefix("${{").removesuffix("}}")
    needs_success = not re.search(r"(always|cancelled|failure)\(", condition)
    return bool(evaluate(condition, context)) and not (needs_success and context["job.status"] != "success")


@dataclass
class Job:
    folder: Path
    runs_on: str
    status: str = "success"
    log: str = ""
    steps: list = field(default_factory=list)
    """The names of those that ran."""
    outputs: dict = field(default_factory=dict)

    @property
    def summary(self):
        return (self.folder / "summary").read_text()

    @property
    def temp(self):
        return self.folder / "temp"


class GitHub:
    """A repository on GitHub, which is a project's own. `skipped` names the steps that are only noted."""

    def __init__(self, project, folder, env=(), skipped=()):
        self.project, self.folder, self.env, self.skipped = project, folder, dict(env), skipped
        self.caches = []
        """Each with its ref and its key, the oldest first."""
        self.run_id = 7

    def start(self, workflow, event, commit="main", **context):
        """Returns a run of a workflow that has not begun. A pull request's `commit` is its merge."""
        self.run_id += 1
        sha = git(self.project.folder, "rev-parse", commit).strip()
        ref = "refs/pull/1/merge" if event == "pull_request" else "refs/heads/main"
        text = git(self.project.folder, "show", f"{sha}:.github/workflows/{workflow}")
        own = {"event_name": event, "sha": sha, "ref": ref, "run_id": self.run_id}
        if event == "pull_request":
            own["base_ref"] = "main"
        context |= {f"github.{name}": value for name, value in own.items()}
        return Run(self, yaml.safe_load(text), context)


class Run:
    def __init__(self, github, workflow, context):
        assert context["github.event_name"] in workflow[True]  # YAML reads `on` as True.
        self.github, self.workflow, self.context = github, workflow, context
        self.folder = github.folder / str(context["github.run_id"])
        self.artifacts = self.folder / "artifacts"
        self.attempt, self.is_cancelled = 0, False
        self.jobs = {}
        """The latest attempt at each job, by its key and the `job` of its matrix."""

    def attempt_it(self, env=(), cancels_after=None):
        """Runs the jobs, or in a later attempt those that have failed and those after them. Returns their results."""
        self.attempt += 1
        self.is_cancelled = False
        results, needs, again = {}, {}, set()
        for key, table in self.workflow["jobs"].items():
            needed = [table["needs"]] if isinstance(table.get("needs"), str) else table.get("needs", [])
            context = self.context | needs | {"github.run_attempt": self.attempt, "job.status": "success"}
            if any(results[name] != "success" for name in needed):
                context["job.status"] = "failure"
            if self.is_cancelled:
                context["job.status"] = "cancelled"
            results[key] = "skipped"
            if is_wanted(table, context):
                jobs = []
                for entry in self._matrix(table, context):
                    place = key, entry.get("job", "")
                    if place not in self.jobs or self.jobs[place].status != "success" or again & set(needed):
                        own = context | {f"matrix.{name}": value for name, value in entry.items()}
                        self.jobs[place] = self._run_job(place, table, own, dict(env), cancels_after)
                        again.add(key)
                    jobs.append(self.jobs[place])
                results[key] = min(
                    (job.status for job in jobs), key=["cancelled", "failure", "success"].index
                )
                needs |= {f"needs.{key}.outputs.{name}": value for name, value in jobs[0].outputs.items()}
            needs[f"needs.{key}.result"] = results[key]
        return results

    def job(self, key):
        (job,) = [job for place, job in self.jobs.items() if key in place]
        return job

    def _matrix(self, table, context):
        if "strategy" not in table:
            return [{}]
        return evaluate(table["strategy"]["matrix"][3:-2], context)["include"]

    def _run_job(self, place, table, context, env, cancels_after):
        job = Job(self.folder / f"{'-'.join(place)}-{self.attempt}", expand(table["runs-on"], context))
        (job.folder / "checkout").mkdir(parents=True)
        job.temp.mkdir()
        context = context | {"runner.temp": job.temp.as_posix(), "job.status": "success"}
        declared = {name: expand(value, context) for name, value in self.workflow["env"].items()}
        context |= {f"env.{name}": value for name, value in declared.items()}
        for step in table["steps"]:
            if not is_wanted(step, context):
                continue
            name = step.get("name") or step.get("uses", "run").partition("@")[0]
            job.steps.append(name)
            if name in self.github.skipped:
                outputs = None
            elif "uses" in step:
                given = {key: expand(value, context) for key, value in step.get("with", {}).items()}
                outputs = self._use(name, given, job)
            else:
                own = {name: expand(value, context) for name, value in step.get("env", {}).items()}
                outputs = self._run_step(step, job, declared | own | self.github.env | env)
            context[f"steps.{step.get('id')}.outcome"] = "failure" if outputs is None else "success"
            context |= {
                f"steps.{step.get('id')}.outputs.{key}": value for key, value in (outputs or {}).items()
            }
            if outputs is None and not (step.get("continue-on-error") or name in self.github.skipped):
                job.status = context["job.status"] = "failure"
            if name == cancels_after:
                job.status = context["job.status"] = "cancelled"
                self.is_cancelled = True
        job.outputs = {name: expand(value, context) for name, value in table.get("outputs", {}).items()}
        return job

    def _run_step(self, step, job, env):
        """Returns a step's outputs, or None if it has failed."""
        assert "${{" not in step["run"]
        if step.get("name") == "Install benchgrid":
            return {}  # It has a test of its own.
        output = job.folder / "output"
        output.write_text("")
        env |= {
            "PATH": f"{Path(sys.executable).parent}:{env.get('PATH', os.environ['PATH'])}",
            "RUNNER_TEMP": str(job.temp),
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": self.context["github.event_name"],
            "GITHUB_RUN_ID": str(self.context["github.run_id"]),
            "GITHUB_RUN_ATTEMPT": str(self.attempt),
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(job.folder / "summary"),
        }
        done = subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            cwd=job.folder / "checkout",
            env=self.github.project.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        job.log += done.stdout
        assert "Traceback (most recent call last)" not in done.stdout, done.stdout
        if done.returncode:
            return None
        return dict(line.split("=", 1) for line in output.read_text().splitlines())

    def _use(self, action, given, job):
        """Returns an action's outputs, or None if it has failed."""
        checkout = job.folder / "checkout"
        path = checkout / given.get("path", "")
        match action:
            case "actions/checkout":
                assert given["fetch-depth"] == "0"
                commit = given.get("ref") or self.context["github.sha"]
                git(checkout, "init", "-q")
                git(
                    checkout,
                    "fetch",
                    "-q",
                    self.github.project.folder,
                    "+refs/heads/*:refs/remotes/origin/*",
                    commit,
                )
                git(checkout, "checkout", "-q", "--detach", commit)
            case "actions/upload-artifact" if path.exists():
                artifact = self.artifacts / given["name"]
                is_taken = artifact.exists() and given.get("overwrite") != "True"
                if is_taken or any(_NOT_IN_ARTIFACTS.search(file.name) for file in path.rglob("*")):
                    return None
                shutil.rmtree(artifact, ignore_errors=True)
                shutil.copytree(path, artifact, ignore=shutil.ignore_patterns(".*"))
            case "actions/download-artifact":
                for artifact in self.artifacts.glob(given.get("name") or given["pattern"]):
                    shutil.copytree(artifact, path / (artifact.name if "pattern" in given else ""))
            case "actions/cache/restore":
                return self._restore(given, path)
            case "actions/cache/save":
                copy = self.github.folder / "caches" / str(len(self.github.caches))
                _copy(path, copy)
                self.github.caches.append((self.context["github.ref"], given["key"], copy))
        return {}

    def _restore(self, given, path):
        """Takes the newest cache that fits, from the run's own ref or else from the default branch."""
        for scope in (self.context["github.ref"], "refs/heads/main"):
            for ref, key, copy in reversed(self.github.caches):
                if ref == scope and key.startswith(given.get("restore-keys", given["key"])):
                    _copy(copy, path)
                    return {"cache-hit": "true" if key == given["key"] else "false"}
        return {}


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
