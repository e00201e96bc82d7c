"""Two people with one repository: each has a home, a cache, an interpreter and a clone, and they share only a file."""

import json
import shlex
import shutil
import subprocess
import sys
import zipfile

from support.git import git
from support.project import Project
from uv import find_uv_bin


class User(Project):
    def __init__(self, folder, env, name, packages=(), python=sys.executable):
        self.home = folder / f"home of {name}"
        super().__init__(self.home / "work" / "lib", env)
        self.python = self.home / "env" / "bin" / "python"
        uv = [find_uv_bin(), "--quiet", "--no-config"]
        subprocess.run([*uv, "venv", "--python", python, self.home / "env"], check=True)
        self.install = lambda *words: subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "--python", self.python, *words], check=True
        )
        self.install("pytest", *packages)
        self.env.pop("VIRTUAL_ENV", None)
        self.env |= {"HOME": str(self.home), "USER": name, "LOGNAME": name}
        self.env |= {
            "BENCHGRID_CACHE": str(self.home / "cache"),
            "PATH": f"{self.python.parent}:{env['PATH']}",
        }

    def commit(self):
        if not (self.folder / ".git").exists():
            git(self.folder, "init", "-q")
        git(self.folder, "add", ".")
        git(self.folder, "commit", "-q", "--allow-empty", "-m", "A change")
        return git(self.folder, "rev-parse", "HEAD").strip()

    def clone(self, other):
        git(self.folder, "clone", "-q", str(other.folder), ".")

    def under(self, *words):
        """Has every later command start under another, such as `taskset`."""
        self.command = [*words, *self.command]

    def send(self, maintainer, *words, name="failure.zip", env=()):
        """Runs the reporter's one command, and hands over its file."""
        done = self.benchgrid("run", "--record", "--out", name, *words, exit=1, env=env)
        shutil.copy(self.folder / name, maintainer.folder)
        return done

    def type(self, command, **options):
        """Runs a command that benchgrid has printed."""
        return self.benchgrid(*shlex.split(command)[1:], **options)

    def why(self, *words, file="failure.zip", exit=0):
        """Returns each answer about a file, by the last part of its test's id."""
        done = self.benchgrid("why", "--run", file, "--json", *words, exit=exit, timeout=1800)
        return {answer["test"].rpartition("::")[2]: answer for answer in json.loads(done.stdout)["answers"]}


def factors(answer):
    return [(each["kind"], each["name"], each["failing"]) for each in answer["factors"]]


def text_in(file):
    """Returns all that a packed run holds, with its members' names."""
    with zipfile.ZipFile(file) as archive:
        return "".join(name + archive.read(name).decode("latin-1") for name in archive.namelist())
