"""An executor whose cells are simulated in this process, for quick tests of what is built on it.

A test of the fake suite is a function of a `FakeProcess`. Only the sandbox and the probe are faked: trials,
requests, claims, journals and reports are the real ones.
"""

import contextlib
import functools
import random
import textwrap
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

from support.fake_index import FakeIndex
from support.git import git
from support.gpus import uuid_of

from benchgrid.causes.bisect import BisectOptions, bisect_test
from benchgrid.causes.whole_run import why_run
from benchgrid.causes.why import FailureQuery, open_failure, why
from benchgrid.engines import choose
from benchgrid.engines.choose import EngineChoice
from benchgrid.engines.protocol import Environment
from benchgrid.hardware.gpus import Gpu, visible_devices
from benchgrid.hardware.host import Host
from benchgrid.matrix.load import load
from benchgrid.probe.drivers import selection
from benchgrid.probe.protocol.events import Collected, Observation, SuiteEnded
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.ids import file_of
from benchgrid.probe.protocol.requests import ObserveRequest
from benchgrid.results import store
from benchgrid.results.store import RunRequest
from benchgrid.run import caches, locking
from benchgrid.run.connection import Connection
from benchgrid.run.executor import Executor
from benchgrid.run.request import RunOptions
from benchgrid.run.run import run_matrix

FILE = "tests/test_it.py"


class Crash(BaseException):
    """Ends a fake process."""


class Interrupt(BaseException):
    """Stops a run, as Ctrl-C does."""


@dataclass
class FakeProcess:
    env: dict
    args: list
    files: Counter
    """What tests have left in the sandbox."""
    random: random.Random
    imported: set
    state: Counter = field(default_factory=Counter)
    """What tests have left in this process."""
    instruments: list = field(default_factory=list)
    settings: dict = field(default_factory=dict)
    """Those of each instrument."""
    packages: dict = field(default_factory=dict)
    """The version of each package in the cell's lock."""
    sources: Path | None = None
    """The folder with the project's files, as the commit under test has them."""
    neighbours: list = field(default_factory=list)
    """The tests that other processes run at the same time."""
    machine: dict = field(default_factory=dict)
    """The machine's settings, with any that the trial has changed."""
    python: str = ""
    hash_seed: int | None = None
    position: int = 0
    execution: Execution | None = None
    """That of the running test, to which it can attach what an instrument would."""

    def __post_init__(self):
        self.hash_seed = int(
            self.env.get("PYTHONHASHSEED") or self.hash_seed or self.random.randrange(1000, 2**32)
        )


class FakeEngine:
    name, needs_locks, isolates, python, wheels = "fake", False, False, None, None

    def __init__(self):
        self.hardware = Host("amd", "a fake CPU", "avx2", 4, 2**34)
        self.inherited, self.versions = {}, {}
        self.settings = {"cpus": "4", "cpu_count": "4", "umask": "022", "home": "empty"}
        self.build_error = None

    def host(self):
        return self.hardware

    def unavailable_reason(self, cell):
        return None

    def standing_note(self, cell):
        return None

    def caveats(self, cell):
        return []

    def installed_versions(self):
        return self.versions

    def inherited_variables(self):
        return self.inherited

    def machine(self):
        return self.settings

    def environment(self, image, cancel):
        return Environment(image.lock.digest if image else "fake", "python", "linux-64")

    def prepare(self, image, build):
        if self.build_error:
            raise self.build_error
        return contextlib.nullcontext()


class FakeConnection(Connection):
    def __init__(self, project, placement, gpus, executor):
        sandbox = SimpleNamespace(root="/sandbox", env={"PATH": "/bin", **project.engine.inherited})
        sandbox.env |= visible_devices(gpus) if gpus else {}
        sandbox.python, sandbox.restart, sandbox.damage = "python", lambda: None, lambda: None
        sandbox.get = lambda path, destination: False
        super().__init__(placement, sandbox, gpus, executor.snapshot, executor.cancel)
        self._fake, self._files, self._root = project, Counter(), executor.snapshot.root
        self._python = placement.image.lock.python if placement.image else "3.12"
        self._locked = (
            {each.name: each.version for each in placement.image.lock.pypi} if placement.image else {}
        )

    def _ask(self, request):
        self._cancel.check()
        if isinstance(request, ObserveRequest):
            facts = {
                "python": f"{self._python}.0",
                "cpu": "amd",
                "cpu_model": self._fake.engine.hardware.model,
            }
            facts |= {"packages": self._locked, "device": "gpu" if self._gpus else "cpu", **self._fake.facts}
            facts["machine"] = self._fake.engine.settings | request.launch.machine
            yield Observation(facts, dict(self._fake.unavailable_instruments))
        else:
            yield from self._run_tests(request)

    def _run_tests(self, request):
        fake = self._fake
        fake.requests.append(request)
        tests = {
            id: test for id, test in fake.tests.items() if file_of(id) in (request.files or [file_of(id)])
        }
        choice = selection.choose(tests, request)
        chosen, shared_out = choice.ids, choice.shared_out
        deferred = [id for id in chosen if "benchmark" in id and not request.benchmarks]
        yield Collected(
            chosen,
            deferred,
            len(tests) - len(set(chosen)),
            shared_out=shared_out,
            selects_none=choice.is_empty,
        )
        process, number, position = None, 0, 0
        to_run = [] if "--collect-only" in request.args else [id for id in chosen if id not in deferred]
        to_run = list(selection.still_to_run(to_run, request))
        has_workers = "-n2" in request.args and not request.in_one_process
        for place, id in enumerate(to_run):
            if not process:
                imported = set(map(file_of, tests))
                process = FakeProcess(request.launch.env, request.args, self._files, fake.random, imported)
                process = replace(
                    process, packages=self._locked, sources=self._root, hash_seed=request.hash_seed
                )
                process.machine, process.python = fake.engine.settings | request.launch.machine, self._python
                number, position = number + 1, 0
            position += 1
            execution = Execution(id, Outcome.PASSED, 0.1, number, position)
            process.neighbours = [request.instrument_settings.get("beside", {}).get("test")]
            if has_workers:
                # Two workers take the tests in turns, though here they share their state.
                execution.process, process.neighbours = 1 + place % 2, to_run[max(place - 1, 0) : place + 2]
            process.execution, process.instruments = execution, request.instruments
            process.settings, process.position = request.instrument_settings, position
            try:
                tests[id](process)
            except Interrupt:
                self._cancel.request()
            except Crash:
                execution.outcome, execution.message, process = Outcome.CRASHED, "Killed by SIGABRT.", None
            except Exception as error:
                execution.outcome, execution.message = Outcome.FAILED, f"{type(error).__name__}: {error}"
            self._cancel.check()
            fake.executed.append((self._cell.name, id))
            yield execution
        yield SuiteEnded()


class FakeProject:
    """A matrix whose commands run on the fake executor."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.results, self.monkeypatch = folder, folder / "results", monkeypatch
        self.engine, self.random = FakeEngine(), random.Random(0)
        self.tests, self.facts, self.unavailable_instruments = {}, {}, {}
        self.requests, self.executed, self.events = [], [], []
        (folder / FILE).parent.mkdir(parents=True)
        (folder / FILE).touch()
        self.matrix()
        monkeypatch.setenv("BENCHGRID_CACHE", str(folder.parent / "cache"))
        monkeypatch.setattr(choose, "engine_name", lambda *_: "fake")
        monkeypatch.setattr(choose, "choose", lambda *_: self.engine)
        monkeypatch.setattr(caches, "lent", lambda kind, *_: contextlib.nullcontext(f"/sandbox/{kind}"))
        monkeypatch.setattr(
            Executor,
            "_connect",
            lambda executor, placement, gpus, _: self._connect(executor, placement, gpus),
        )

    @functools.cached_property
    def index(self):
        """The packages that cells can have. With its first use, the engine begins to lock each image."""
        self.engine.needs_locks = True
        self.monkeypatch.setattr(locking, "pin_base", lambda base: base)
        return FakeIndex(self.monkeypatch)

    def add_cards(self, count=1, **fields):
        """Gives the machine some A100s. Their ids are this process's own, as their lock files are the machine's."""
        cards = [Gpu(str(n), uuid_of(n), "NVIDIA A100", "580.1", 8.0, **fields) for n in range(count)]
        self.engine.hardware = replace(self.engine.hardware, gpus=tuple(cards))

    def commit(self, subject, **files):
        """Writes some files among the tests, commits all, and returns the hash. A test reads them with `written`."""
        if not (self.folder / ".git").exists():
            git(self.folder, "init", "-q")
            (self.folder / ".gitignore").write_text("results\nimages\nmatrix.yaml\n")
        for name, text in files.items():
            (self.folder / "tests" / name).write_text(text)
        git(self.folder, "add", ".")
        git(self.folder, "commit", "-q", "--allow-empty", "-m", subject)
        return git(self.folder, "rev-parse", "HEAD").strip()

    def matrix(self, text="", suites="{unit: tests}"):
        (self.folder / "matrix.yaml").write_text(f"{textwrap.dedent(text)}\nsuites: {suites}\n")

    def test(self, function, name=None, file=FILE):
        """Adds a test. It can be used as a decorator."""
        self.tests[f"{file}::{name or function.__name__}"] = function

    def fillers(self, count, prefix="test_filler"):
        for number in range(count):
            self.test(lambda process: None, f"{prefix}[{number}]")

    def run(self, *, out=None, resume=False, jobs=None, plan=None, job=None, with_words=(), **request):
        options = RunOptions(
            self.results,
            RunRequest(**request),
            out=out,
            resume=resume,
            jobs=jobs,
            plan=plan,
            job=job,
            with_words=with_words,
        )
        return run_matrix(self.load(), options, self, single_command)

    def why(self, test, seconds=60, hunts=False):
        """Returns the answer as its JSON."""
        return why(replace(self._query(test), hunts=hunts), seconds, single_command).to_json()

    def why_run(self, seconds=60, spare=0):
        """Returns the answers about the latest run, as their JSON."""
        found = why_run(self._query(""), seconds, single_command, spare=spare)
        return [answer.to_json() for answer in found.answers]

    def bisect(self, test, good, bad, package=None):
        """Returns the answer as its JSON."""
        options = BisectOptions(test, good, bad, package, [], False, EngineChoice(), self.results)
        return bisect_test(self.load(), options).to_json()

    def failure(self, test):
        """Gives a recorded failure with its oracle."""
        return open_failure(self._query(test))

    def load(self):
        return load(self.folder / "matrix.yaml")

    def watch(self, tasks, request):
        return contextlib.nullcontext(lambda cell, event: self.events.append(event))

    def _query(self, test):
        return FailureQuery(self.load(), store.newest_first(self.results), test, [], EngineChoice())

    @contextlib.contextmanager
    def _connect(self, executor, placement, gpus):
        yield FakeConnection(self, placement, gpus, executor)


def fails_if(condition, error=None):
    """Returns a test that fails where a condition on its process holds."""

    def test(process):
        if condition(process):
            raise error or AssertionError("planted")

    return test


def leaves(name, where="state"):
    """Returns a test that leaves something in the process's `state`, or in the sandbox's `files`."""
    return lambda process: vars(process)[where].update([name])


def counts_runs(where="state"):
    """Returns a function that counts a run in the process or the sandbox, and gives the count."""
    return lambda process: vars(process)[where].update(["runs"]) or vars(process)[where]["runs"]


def written(process, name):
    """Returns the text of a file that `FakeProject.commit` wrote, as a process has it."""
    return (process.sources / "tests" / name).read_text()


def single_command(cell):
    return ["benchgrid", "single", cell]


def results_of(finished, cell=0):
    """Returns the results of a run's cell, by the last part of their ids."""
    return {
        test.id.partition("::")[2]: result
        for test, result in finished.report.analysis.grid.cells[cell].items()
    }
