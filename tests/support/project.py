"""A throwaway project, and the real command run on it."""

import json
import shutil
import subprocess
import sys
import textwrap
import time
import zipfile
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[2]
SUITES = REPOSITORY / "tests" / "suites"
COMMAND = [sys.executable, "-m", "benchgrid"]
NUMPY_FOR_TENSORFLOW = "numpy<2.6"
"""TensorFlow 2.22 accepts NumPy 2.6, and cannot be imported with it."""


class Project:
    def __init__(self, folder, env):
        self.folder = folder
        self.env = dict(env)
        self.command = COMMAND
        self._started = []
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def matrix(self, text="", suites="{unit: tests}"):
        (self.folder / "tests").mkdir(exist_ok=True)
        self.write("matrix.yaml", f"{textwrap.dedent(text)}\nsuites: {suites}\n")

    def tests(self, text, name="test_it.py"):
        """Writes a file of tests, and a plain matrix if there is none yet."""
        self.write(
            f"tests/{name}",
            "import os, signal, subprocess, sys, time\nimport pytest\n" + textwrap.dedent(text),
        )
        if not (self.folder / "matrix.yaml").exists():
            self.matrix()

    def wheel(self, name, version, files):
        """Writes a wheel of pure Python into the project."""
        info = f"{name}-{version}.dist-info"
        files = {
            **files,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(self.folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)

    def copy_suite(self, name):
        shutil.copytree(SUITES / name, self.folder, dirs_exist_ok=True)

    def benchgrid(self, *words, exit=None, env=(), timeout=900):
        done = subprocess.run(
            [*self.command, *map(str, words)],
            cwd=self.folder,
            env={**self.env, **dict(env)},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        done.text = " ".join((done.stdout + done.stderr).split())
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        assert exit is None or done.returncode == exit, done.stdout + done.stderr
        return done

    def start(self, *words, env=()):
        process = subprocess.Popen(
            [*self.command, *map(str, words)],
            cwd=self.folder,
            env={**self.env, **dict(env)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def run(self, *words, engine="local", exit=None, env=(), command="run", timeout=900):
        """Runs the matrix, and returns its JSON report."""
        done = self.benchgrid(command, "--engine", engine, *words, exit=exit, env=env, timeout=timeout)
        latest = max(self.folder.glob("**/report.json"), key=lambda path: path.stat().st_mtime)
        return Report(latest.read_text(), done, latest.parent)

    def report(self, *folders):
        done = self.benchgrid("report", *folders, "--format", "json")
        return Report(done.stdout, done, None)

    def events(self, run, cell="default"):
        path = self.folder / run / "cells" / cell / "events.jsonl"
        return path.read_text() if path.exists() else ""

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
            process.stdout.close()


class Report:
    def __init__(self, text, done, folder):
        self.json = json.loads(text)
        self.text, self.exit, self.stdout, self.folder = done.text, done.returncode, done.stdout, folder
        self.cells = {cell["name"]: cell for cell in self.json["cells"]}
        self.cell = self.json["cells"][0]

    @property
    def statuses(self):
        return {name: cell["status"] for name, cell in self.cells.items()}

    def test(self, name):
        """By the last part of its id."""
        (found,) = [test for test in self.json["tests"] if short(test["id"]) == name]
        return found

    def result(self, name, cell=None):
        return self.test(name)["results"][cell or self.cell["name"]]

    def outcomes(self, cell=None):
        cell = cell or self.cell["name"]
        return {
            short(test["id"]): test["results"][cell]["outcome"]
            for test in self.json["tests"]
            if cell in test["results"]
        }


def short(id):
    return id.rpartition("::")[2]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return value


def processes_with(word):
    """Those with a word in their command line, in containers too."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if any(word in part for part in process.info["cmdline"] or [])
    ]
