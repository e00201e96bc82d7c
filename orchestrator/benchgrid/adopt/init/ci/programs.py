"""Reads the programs that one job of the CI starts, and records those that install packages or run tests."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from benchgrid.adopt.init.ci import installers, runners
from benchgrid.adopt.init.ci.installers import Options
from benchgrid.adopt.init.ci.makefiles import recipe_lines
from benchgrid.adopt.init.ci.model import Command, Environment, Install, Job, Kind
from benchgrid.adopt.init.ci.nox import nox_sessions
from benchgrid.adopt.init.ci.project_tools import hatch_environment, pixi_environment
from benchgrid.adopt.init.ci.shell import ASSIGNMENT, ROOT, Shell
from benchgrid.adopt.init.ci.tox import tox_environments
from benchgrid.adopt.init.frameworks import framework_named

# Programs that start the rest of their command line, with their options that take a value.
_WRAPPERS = {
    "sudo": ("-u",),
    "env": ("-u",),
    "time": (),
    "exec": (),
    "xvfb-run": ("-s", "-n"),
    "uvx": installers.UV_VALUES,
    "poetry run": (),
    "pdm run": (),
    "pipenv run": (),
    "pipx run": ("--spec",),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), installers.CONDA_VALUES),
}
_MOST_WRAPPERS = 10


class JobReader:
    """Is called by a shell with each program that it would start."""

    def __init__(self, job: Job, commands: list[Command]) -> None:
        self.job, self._commands = job, commands

    def __call__(self, shell: Shell, words: list[str]) -> None:
        for _ in range(_MOST_WRAPPERS):
            while words and (match := ASSIGNMENT.fullmatch(words[0])):
                shell.env[match[1]], words = match[2], words[1:]
            if not words:
                return
            words = self._read(shell, words)

    def _read(self, shell: Shell, words: list[str]) -> list[str]:
        """Records what a command does, and returns the command that it starts in turn, if any."""
        program, rest = re.sub(r"^(python|pip)[\d.]+$", r"\1", words[0].rpartition("/")[2]), words[1:]
        for count in (0, 1):
            if (name := " ".join([program, *rest[:count]])) in _WRAPPERS:
                return Options(rest[count:], _WRAPPERS[name], stop=True).others
        match [program, *rest]:
            case ["pytest" | "py.test", *_]:
                self._record(shell, rest)
            case ["unittest", *_]:
                options = Options(rest, ("-s", "--start-directory", "-p", "--pattern", "-t", "-k"))
                paths = [*options.values("-s", "--start-directory"), *options.others]
                self._record(shell, [path for path in paths if shell.find(path)])
            case ["python", *_]:
                return self._python(shell, rest)
            case ["coverage", "run", *others]:
                start = next((n for n, word in enumerate(others) if word == "-m" or word.endswith(".py")), 0)
                return ["python", *others[start:]]
            case ["timeout", *_]:
                return Options(rest, ("-k", "-s"), stop=True).others[1:]
            case ["uv", *_]:
                return self._uv(shell, Options(rest, installers.UV_VALUES, stop=True).others)
            case ["pip", *_] if "install" in rest:
                self._install(installers.from_pip(shell, rest[rest.index("install") + 1 :]))
            case ["installer", *_]:
                self._install(installers.from_pip(shell, [word for word in rest if word.endswith(".whl")]))
            case ["poetry", "install" | "sync", *others]:
                self._install(installers.from_poetry(shell, others))
            case ["conda" | "mamba" | "micromamba", *_] if {"install", "create", "update"} & set(rest[:2]):
                self._install(installers.from_conda(shell, rest[2:] if rest[0] == "env" else rest[1:]))
            case ["apt" | "apt-get", *_] if "install" in rest:
                self._install(installers.from_apt(rest[rest.index("install") + 1 :]))
            case ["hatch", *_]:
                self._hatch(shell, Options(rest, ("-e", "--env"), stop=True))
            case ["pixi", "run", *others]:
                options = Options(others, ("-e", "--environment", "--manifest-path"), stop=True)
                name = "".join(options.values("-e", "--environment")[-1:]) or "default"
                self._environment(shell, pixi_environment(shell.repository, name, options.others))
            case ["pdm" | "pipenv" | "bazel", "test" | "install" | "sync", *_]:
                if "test" in " ".join([self.job.origin, *rest]):
                    shell.repository.notes.append(f"What CI does through `{program}` was not read.")
            case ["make", *_]:
                self._make(shell, Options(rest, ("-C", "-f", "-j")))
            case ["tox" | "nox", *_]:
                self._environments(shell, program, rest)
            case ["bash" | "sh", *_]:
                options = Options(rest, ("-c", "-o"), stop=True)
                shell.child().run("\n".join(options.values("-c")))
                self._shell_script(shell, options.others)
            case _ if "/" in words[0]:
                self._shell_script(shell, words)
        return []

    def _install(self, installs: Iterable[Install]) -> None:
        for install in installs:
            if install.kind is Kind.PROJECT:
                # A project that is installed again stays as it was installed last.
                other_way = install._replace(is_built=not install.is_built)
                self.job.installs = [install if each == other_way else each for each in self.job.installs]
            self.job.installs.append(install)

    def _record(self, shell: Shell, words: Sequence[str], *, is_script: bool = False) -> None:
        job = replace(self.job, installs=list(dict.fromkeys(self.job.installs)))
        self._commands.append(
            Command(job, tuple(words), dict(shell.env), shell.cwd, shell.is_certain, is_script)
        )

    def _uv(self, shell: Shell, words: list[str]) -> list[str]:
        options = Options(words[1:], installers.UV_VALUES, stop=True)
        self.job.python = "".join(options.values("-p", "--python")[-1:]) or self.job.python
        match words:
            case ["pip", "install", *rest]:
                self._install(installers.from_pip(shell, rest))
            case ["pip", "sync", *files]:
                self._install(installers.from_pip(shell, [f"-r{name}" for name in files if name[:1] != "-"]))
            case ["python", "install" | "pin", version]:
                self.job.python = version
            case ["tool", "run", *rest]:
                return ["uvx", *rest]
            case ["sync" | "run", *_]:
                self._install(installers.from_uv(shell, options))
                is_script = "".join(options.others[:1]).endswith(".py")
                return ["python", *options.others] if is_script else options.others
        return []

    def _python(self, shell: Shell, words: list[str]) -> list[str]:
        while words and words[0].startswith("-") and not words[0].startswith(("-m", "-c")):
            words = words[2:] if words[0] in ("-W", "-X") else words[1:]
        match words:
            case ["-m", module, *rest]:
                script = shell.repository.find_module(f"{module}.__main__") or shell.repository.find_module(
                    module
                )
                if not script or not runners.is_test_runner(shell.repository, script):
                    return [module, *rest]
                self._runner(shell, script, rest)
            case ["setup.py", "install", *_]:
                return ["pip", "install", "."]
            case ["setup.py", "develop", *_]:
                return ["pip", "install", "-e", "."]
            case [path, *rest] if (
                path.endswith(".py") and path != "setup.py" and (script := shell.find(path))
            ):
                if runners.is_test_runner(shell.repository, script):
                    self._runner(shell, script, rest)
                else:
                    self._record(shell, [script], is_script=True)
        return []

    def _runner(self, shell: Shell, script: str, words: Sequence[str]) -> None:
        """Records a project's own test runner as one run of pytest for each back end that it is given."""
        repository = shell.repository
        paths = [f"{ROOT}/{path}" for path in runners.paths_of(repository, script)]
        back_ends = [word for word in words if framework_named(word)]
        note = Install(Kind.UNCARRIED, f"CI starts pytest through {script}. Check what else that does.")
        if not back_ends:
            JobReader(replace(self.job, installs=[*self.job.installs, note]), self._commands)._record(
                shell, paths
            )
        for name in back_ends:
            job = replace(self.job, values={"back end": name}, installs=[*self.job.installs, note])
            for line in runners.installs_for(repository, script, name):
                job.installs += installers.from_pip(shell, line.split())
            env = shell.env | runners.env_for(repository, script, name)
            JobReader(job, self._commands)._record(replace(shell, env=env), paths)

    def _shell_script(self, shell: Shell, words: Sequence[str]) -> None:
        path = shell.find(words[0]) if words else None
        if path and path.endswith(".py"):
            self._python(shell, list(words))
        elif path:
            shell.child([f"{ROOT}/{path}", *words[1:]]).run(shell.repository.read(path))

    def _make(self, shell: Shell, options: Options) -> None:
        shell = replace(shell, cwd=shell.find("".join(options.values("-C")[-1:]) or "."))
        names = [*options.values("-f"), "GNUmakefile", "makefile", "Makefile"]
        if path := next(filter(None, map(shell.find, names)), None):
            for line in recipe_lines(shell.repository.read(path), options.others, shell.env):
                shell.child().run(line)

    def _hatch(self, shell: Shell, options: Options) -> None:
        match [word for word in options.others if not word.startswith("+")]:
            case ["run", first, *rest]:
                name, _, command = first.rpartition(":")
                name = name or "".join(options.values("-e", "--env")[-1:]) or "default"
                self._environment(shell, hatch_environment(shell.repository, name, [command, *rest]))
            case ["test", *rest]:
                paths = [word for word in rest if shell.find(word)]
                self._environment(
                    shell, hatch_environment(shell.repository, "hatch-test", ["pytest", *paths])
                )

    def _environments(self, shell: Shell, program: str, words: list[str]) -> None:
        end = words.index("--") if "--" in words else len(words)
        options, arguments = Options(words[:end], ("-e", "-s", "--session", "--sessions")), words[end + 1 :]
        if options.has("--notest", "--install-only", "-l", "--list"):
            return
        if program == "tox":
            names = options.values("-e") or shell.env.get("TOXENV", "").split()
            environments = tox_environments(
                shell.repository,
                names,
                arguments,
                may_build=not options.has("--develop", "--skip-pkg-install"),
            )
        else:
            names = options.values("-e", "-s", "--session", "--sessions")
            environments = nox_sessions(shell.repository, names, arguments)
        for environment in environments:
            self._environment(shell, environment)

    def _environment(self, shell: Shell, environment: Environment) -> None:
        """Follows an environment of tox, nox, Hatch or pixi, which starts with nothing installed."""
        job = replace(
            self.job,
            python=environment.python or self.job.python,
            values=self.job.values | environment.values,
            installs=[each for each in self.job.installs if each.kind is Kind.APT],
        )
        inner = replace(shell.child(), on_program=JobReader(job, self._commands), cwd=".")
        inner.env |= environment.env
        for line in environment.script:
            inner.run(line)
