"""Reads the programs that one job of the CI starts, and records those that install packages or run tests."""

import ast
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from benchgrid.adopt.init.ci import installers
from benchgrid.adopt.init.ci import shell_syntax as syntax
from benchgrid.adopt.init.ci.installers import Options
from benchgrid.adopt.init.ci.makefiles import recipe_lines
from benchgrid.adopt.init.ci.model import (
    ROOT,
    UNKNOWN,
    Command,
    Install,
    InstallKind,
    Job,
    ToolEnvironment,
    uncarried,
    unknown_keys,
)
from benchgrid.adopt.init.ci.nox import nox_sessions
from benchgrid.adopt.init.ci.project_tools import hatch_environment, pixi_environment
from benchgrid.adopt.init.ci.shell import ASSIGNMENT, Shell
from benchgrid.adopt.init.ci.tox import tox_environments
from benchgrid.adopt.init.frameworks import framework_named, spelling_in, switches_in
from benchgrid.adopt.init.repository import Repository, folder_of
from benchgrid.adopt.init.requirements import is_tool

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
    "conda run": installers.CONDA_VALUES,
    "mamba run": installers.CONDA_VALUES,
    "micromamba run": installers.CONDA_VALUES,
}
_MOST_WRAPPERS = 10
# The commands that change nothing about the tests. Any other that is not read below is listed.
_HARMLESS = re.compile(
    r"(echo|printf|ls|cat|pwd|which|printenv|set|shopt|exit|return|sleep|date|df|du|free|lscpu|nproc|uname|tee"
    r"|grep|head|tail|wc|tree|mkdir|deactivate|venv|build|nvidia-smi|python -(V|-version)|(source|\.) \S*activate"
    r"|(pip|uv|uv pip|poetry|conda|mamba|micromamba|pixi|hatch) (list|freeze|show|check|info|config|cache|tree|venv"
    r"|build|activate|env (list|show)|python (list|find)|--version|-V)|apt(-get)? update|git (status|log|diff))( .*)?",
    re.DOTALL,
)
_OPTIONS_OF_TOX_AND_NOX = """
    -e -s --session --sessions --develop --skip-pkg-install -v -vv -vvv -q --verbose -r --recreate --colored
    --skip-missing-interpreters --non-interactive --error-on-missing-interpreters --forcecolor --parallel-no-spinner
"""
_PROGRAMS_TO_READ = (
    "pytest|pip|uv|uvx|poetry|pdm|conda|mamba|micromamba|tox|nox|hatch|pixi|python|coverage run"
)


class JobReader:
    """Records what one job installs and runs. A shell calls it with each program that it would start."""

    def __init__(self, job: Job, commands: list[Command]) -> None:
        self._job = job
        self._commands = commands

    def __call__(self, shell: Shell, words: list[str]) -> None:
        for _ in range(_MOST_WRAPPERS):
            while words and (assignment := ASSIGNMENT.fullmatch(words[0])):
                shell.env[assignment[1]] = assignment[2]
                words = words[1:]
            if not words:
                return
            words = self._read(shell, words)

    def _read(self, shell: Shell, words: list[str]) -> list[str]:
        """Records what a command does, and returns the command that it starts in turn, if any."""
        program = re.sub(r"^(python|pip)[\d.]+$", r"\1", words[0].rpartition("/")[2])
        rest = words[1:]
        line = " ".join([program, *rest])
        if _HARMLESS.fullmatch(line):
            return []
        if re.match(rf"({_PROGRAMS_TO_READ})\b", line) and UNKNOWN in line:
            self._job.unread.append(f"a value that `{program}` is given")
        match [program, *rest]:
            case _ if program in _WRAPPERS:
                return Options(rest, _WRAPPERS[program], stop=True).others
            case [_, "run", *others] if f"{program} run" in _WRAPPERS:
                return Options(others, _WRAPPERS[f"{program} run"], stop=True).others
            case ["timeout", *_]:
                return Options(rest, ("-k", "-s"), stop=True).others[1:]
            case ["coverage", "run", *others]:
                return ["python", *_without_coverage_options(others)]
            case ["python", *_]:
                return self._python(shell, rest)
            case ["uv", *_]:
                return self._uv(shell, Options(rest, installers.UV_VALUES, stop=True).others)

            case ["pytest" | "py.test", *_]:
                self._record(shell, self._job, rest)
            case ["unittest", *_]:
                options = Options(rest, ("-s", "--start-directory", "-p", "--pattern", "-t", "-k"))
                paths = options.values("-s", "--start-directory") + options.others
                self._record(shell, self._job, [path for path in paths if shell.find(path)])

            case ["pip", *_] if "install" in rest:
                self._install(shell, installers.from_pip(shell, rest[rest.index("install") + 1 :]))
            case ["installer", *_]:
                self._install(
                    shell, installers.from_pip(shell, [word for word in rest if word.endswith(".whl")])
                )
            case ["poetry", "install" | "sync", *others]:
                self._install(shell, installers.from_poetry(shell, others))
            case ["conda" | "mamba" | "micromamba", *_] if {"install", "create", "update"} & set(rest[:2]):
                self._install(shell, installers.from_conda(shell, rest[2:] if rest[0] == "env" else rest[1:]))
            case ["apt" | "apt-get", *_] if "install" in rest:
                self._install(shell, installers.from_apt(rest[rest.index("install") + 1 :]))

            case ["tox" | "nox", *_]:
                self._tox_or_nox(shell, program, rest)
            case ["hatch", *_]:
                self._hatch(shell, Options(rest, ("-e", "--env"), stop=True))
            case ["pixi", "run", *others]:
                options = Options(others, ("-e", "--environment", "--manifest-path"), stop=True)
                name = options.last("-e", "--environment")
                self._environment(shell, pixi_environment(shell.repository, name, options.others))
            case ["pixi", "install", *_]:
                pass  # Each `pixi run` says what it needs.

            case ["make", *_]:
                if not _make(shell, Options(rest, ("-C", "-f", "-j"))):
                    self._pass_over(words)
            case ["bash" | "sh", *_]:
                options = Options(rest, ("-c", "-o"), stop=True)
                shell.child().run("\n".join(options.values("-c")))
                self._script(shell, options.others)
            case _ if "/" in words[0]:
                self._script(shell, words)
            case [syntax.UNPARSED]:
                self._job.unread.append(syntax.UNPARSED)
            case _ if program in ("pip", "poetry", "pdm") or not is_tool(program):
                self._pass_over([program, *rest])
        return []

    def _pass_over(self, words: Sequence[str]) -> None:
        """Lists a command that is not understood. Of its arguments, which may be secret, it shows one plain word."""
        plain = [words[0], *itertools.takewhile(re.compile("[a-z-]{1,12}").fullmatch, words[1:2])]
        self._job.unread.append(f"`{' '.join(plain)}`")

    def _install(self, shell: Shell, installs: Iterable[Install]) -> None:
        for install in installs:
            if install.kind is InstallKind.UNREAD:
                self._job.unread.append(install.name)
                continue
            if not shell.is_certain and install.name and install.kind is not InstallKind.UNCARRIED:
                self._job.unread.append(f"whether it installs {install.name}")
            if install.kind is InstallKind.PROJECT:
                # A project that is installed again stays as it was installed last.
                other_way = install._replace(is_built=not install.is_built)
                for position, earlier in enumerate(self._job.installs):
                    if earlier == other_way:
                        self._job.installs[position] = install
            self._job.installs.append(install)

    def _record(self, shell: Shell, job: Job, words: Sequence[str], *, is_script: bool = False) -> None:
        """Records a run of pytest or of a script, with a copy of its job, since later steps change that."""
        if not (shell.is_certain or is_script):
            job.unread.append("whether pytest runs, and must pass")
        job = replace(job, installs=list(dict.fromkeys(job.installs)))
        self._commands.append(
            Command(job, tuple(words), dict(shell.env), shell.cwd, shell.is_certain, is_script)
        )

    def _uv(self, shell: Shell, words: list[str]) -> list[str]:
        options = Options(words[1:], installers.UV_VALUES, stop=True)
        self._job.python = options.last("-p", "--python") or self._job.python
        match words:
            case ["pip", "install", *rest]:
                self._install(shell, installers.from_pip(shell, rest))
            case ["pip", "sync", *files]:
                self._install(
                    shell, installers.from_pip(shell, [f"-r{name}" for name in files if name[:1] != "-"])
                )
            case ["python", "install" | "pin", version]:
                self._job.python = version
            case ["tool", "run", *rest]:
                return ["uvx", *rest]
            case ["sync" | "run", *_]:
                self._install(shell, installers.from_uv(shell, options))
                if options.others and options.others[0].endswith(".py"):
                    return ["python", *options.others]
                return options.others
            case ["tool" | "python", "install", *_]:
                pass
            case _:
                self._pass_over(["uv", *words])
        return []

    def _python(self, shell: Shell, words: list[str]) -> list[str]:
        repository = shell.repository
        match _without_python_options(words):
            case ["-m", module, *rest]:
                script = repository.find_module(f"{module}.__main__") or repository.find_module(module)
                if not script or not _is_test_runner(repository, script):
                    return [module, *rest]
                self._test_runner(shell, script, rest)
            case ["setup.py", "install", *_]:
                return ["pip", "install", "."]
            case ["setup.py", "develop", *_]:
                return ["pip", "install", "-e", "."]
            case [path, *rest] if path.endswith(".py") and path != "setup.py":
                script = shell.find(path)
                if script and _is_test_runner(repository, script):
                    self._test_runner(shell, script, rest)
                elif script:
                    self._record(shell, self._job, [script], is_script=True)
                    self._job.unread.append(f"what {script} does")
                else:
                    self._job.unread.append(f"`python {path}`")
            case others:
                self._pass_over(["python", *others])
        return []

    def _test_runner(self, shell: Shell, script: str, words: Sequence[str]) -> None:
        """Records a project's own test runner as one run of pytest for each back end that it is given."""
        repository = shell.repository
        paths = _tests_beside(repository, script)
        note = uncarried(f"CI starts pytest through {script}. Check what else that does.")
        installs = [*self._job.installs, note]
        back_ends = [word for word in words if framework_named(word)]
        if not back_ends:
            self._record(shell, replace(self._job, installs=installs), paths)
        for back_end in back_ends:
            job = replace(self._job, values={"back end": back_end}, installs=list(installs))
            for line in _pip_lines_for(repository, script, back_end):
                job.installs += installers.from_pip(shell, line.split())
            env = shell.env | _switch_for(repository, script, back_end)
            self._record(replace(shell, env=env), job, paths)

    def _script(self, shell: Shell, words: list[str]) -> None:
        """Follows a script of the repository. One that is not Python is taken for a shell script."""
        if not words:
            return
        path = shell.find(words[0])
        if path and path.endswith(".py"):
            self._python(shell, words)
        elif path:
            shell.child([f"{ROOT}/{path}", *words[1:]]).run(shell.repository.read(path))
        else:
            self._pass_over(words[:1])

    def _hatch(self, shell: Shell, options: Options) -> None:
        match [word for word in options.others if not word.startswith("+")]:
            case ["run", first, *rest]:
                name, _, command = first.rpartition(":")
                name = name or options.last("-e", "--env") or "default"
                self._environment(shell, hatch_environment(shell.repository, name, [command, *rest]))
            case ["test", *rest]:
                words = ["pytest"] + [word for word in rest if shell.find(word)]
                self._environment(shell, hatch_environment(shell.repository, "hatch-test", words))
            case others:
                self._pass_over(["hatch", *others])

    def _tox_or_nox(self, shell: Shell, program: str, words: list[str]) -> None:
        end = words.index("--") if "--" in words else len(words)
        options = Options(words[:end], ("-e", "-s", "--session", "--sessions"))
        arguments = words[end + 1 :]
        if options.has("--notest", "--install-only", "-l", "--list"):
            return
        if program == "tox":
            names = options.values("-e") or shell.env.get("TOXENV", "").split()
            may_build = not options.has("--develop", "--skip-pkg-install")
            environments = tox_environments(shell.repository, names, arguments, may_build=may_build)
        else:
            names = options.values("-e", "-s", "--session", "--sessions")
            environments = nox_sessions(shell.repository, names, arguments)
        self._job.unread += unknown_keys(options.names, _OPTIONS_OF_TOX_AND_NOX, program)
        if not environments:
            self._job.unread.append(f"which environments `{program}` runs")
        for environment in environments:
            self._environment(shell, environment)

    def _environment(self, shell: Shell, environment: ToolEnvironment) -> None:
        """Follows an environment of tox, nox, Hatch or pixi, which starts with only the system's packages."""
        job = replace(
            self._job,
            python=environment.python or self._job.python,
            values=self._job.values | environment.values,
            installs=[install for install in self._job.installs if install.kind is InstallKind.APT],
        )
        job.unread += environment.unread
        inner = replace(shell.child(), on_program=JobReader(job, self._commands), cwd=".")
        inner.env |= environment.env
        for line in environment.script:
            inner.run(line)


def _make(shell: Shell, options: Options) -> bool:
    """Follows the recipes that a call of make would run, and returns whether there are any."""
    shell = replace(shell, cwd=shell.find(options.last("-C") or "."))
    for name in [*options.values("-f"), "GNUmakefile", "makefile", "Makefile"]:
        if path := shell.find(name):
            lines = list(recipe_lines(shell.repository.read(path), options.others, shell.env))
            for line in lines:
                shell.child().run(line)
            return bool(lines)
    return False


def _without_python_options(words: list[str]) -> list[str]:
    while words and words[0].startswith("-") and not words[0].startswith(("-m", "-c")):
        option, *words = words
        if option in ("-W", "-X"):
            words = words[1:]  # Its value is the next word.
    return words


def _without_coverage_options(words: list[str]) -> list[str]:
    for position, word in enumerate(words):
        if word == "-m" or word.endswith(".py"):
            return words[position:]
    return words


# A project's own test runner: a Python script that starts pytest for the back ends that it is given.


def _is_test_runner(repository: Repository, script: str) -> bool:
    starts_pytest = re.search(r"""pytest\.main\(|-m pytest|["']pytest["' ]""", repository.read(script))
    name = script.removesuffix("/__main__.py").rpartition("/")[2]
    return bool(starts_pytest) and "test" in name and script not in repository.test_files


def _tests_beside(repository: Repository, script: str) -> list[str]:
    """Returns the script's own folder if the tests lie there, and otherwise nothing."""
    folder = folder_of(script)
    if folder != "." and repository.has_tests_in(folder):
        return [f"{ROOT}/{folder}"]
    return []


def _switch_for(repository: Repository, script: str, back_end: str) -> dict[str, str]:
    """Returns the variable that chooses a back end, if the script or the files beside it name just one."""
    beside = [file for file in repository.python_files if folder_of(file) == folder_of(script)]
    names = switches_in(repository, beside)
    if len(names) != 1:
        return {}
    return {names[0]: spelling_in(repository, back_end)}


def _pip_lines_for(repository: Repository, script: str, back_end: str) -> Iterator[str]:
    """Yields pip's arguments from the script's table of what each back end needs, if it has one."""
    tree = repository.read_python(script)
    if not tree or "pip install" not in repository.read(script):
        return
    for name, items in _lists_in_dicts(tree):
        if framework_named(name) == framework_named(back_end):
            for item in items:
                if isinstance(item, ast.Constant):
                    yield str(item.value)


def _lists_in_dicts(tree: ast.Module) -> Iterator[tuple[str, list[ast.expr]]]:
    """Yields the key and the items of each entry such as `"jax": [...]`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant) and isinstance(value, ast.List):
                    yield str(key.value), value.elts
