"""The host's end of the protocol: turns trials into requests to a sandbox's supervisor, and reads its events."""

import contextlib
import functools
import io
import json
import os
import posixpath
import shutil
import tarfile
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.axes import claims
from benchgrid.axes.isa import caps_for, with_caps
from benchgrid.cancel import Cancel
from benchgrid.engines.protocol import Sandbox
from benchgrid.errors import CancelledError, EngineError, first_error
from benchgrid.git import empty_submodules
from benchgrid.hardware import qemu
from benchgrid.hardware.gpus import Gpu, visible_devices
from benchgrid.matrix.cell import Driver, Project
from benchgrid.probe.protocol.events import (
    Installation,
    Observation,
    Stopped,
    SuiteEnded,
    SupervisorEvent,
    parse_supervisor_event,
)
from benchgrid.probe.protocol.facts import Facts
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json, Message
from benchgrid.probe.protocol.requests import (
    EXCHANGE_OUT,
    Claim,
    InstallRequest,
    Launch,
    ObserveRequest,
    ProgramsRequest,
    PytestRequest,
    Request,
    SuiteRequest,
    TypedText,
)
from benchgrid.results import coverage_data
from benchgrid.run import caches, projects, secret_files, secrets
from benchgrid.run.archives import add_programs, put_folder
from benchgrid.run.programs import programs_of
from benchgrid.run.sources.snapshot import FOLDER, Snapshot
from benchgrid.run.trial import Cache, Placement, Trial

_EMULATOR = "emulator"
_EXCHANGE = "exchange"
_SECONDS_FOR_PTX = 90 * 60
"""The time that start-up gains where the driver must compile a framework's kernels."""


@dataclass(frozen=True)
class Checkpoint:
    """How far earlier work got with a trial, so that it is not done again."""

    done: Mapping[TestId, int] = field(default_factory=dict)
    """How many executions each id has already."""
    fatal_collectors: Sequence[TestId] = ()
    fatal_fixtures: Mapping[str, str] = field(default_factory=dict)
    coverage_files: Sequence[Path] = ()
    """The stored data of what those executions covered."""


class Connection:
    """A sandbox with its supervisor running."""

    def __init__(
        self, placement: Placement, sandbox: Sandbox, gpus: Sequence[Gpu], snapshot: Snapshot, cancel: Cancel
    ) -> None:
        self._placement, self._cell = placement, placement.cell
        self._sandbox, self._snapshot, self._cancel = sandbox, snapshot, cancel
        self._gpus = gpus
        self._sources = f"{sandbox.root}/{FOLDER}"
        self._cwd = posixpath.normpath(f"{self._sources}/{snapshot.cwd}")
        self._secrets = secrets.secrets_of(self._cell)
        self._redactor = secrets.redactor_for(self._cell)
        self.packages = projects.InstalledPackages(sandbox.root)
        self._trials = 0
        """How many it has begun."""
        self._isa_caps: Mapping[str, str] | None = None
        self._facts: Facts = {}
        self.unavailable_instruments: frozenset[str] = frozenset()
        """Those whose proofs have failed in this cell."""
        self._lent_caches: dict[Cache, str] = {}
        self._added: set[str] = set()
        self._stack = contextlib.ExitStack()
        self._sending = threading.Lock()
        self._typing = threading.Thread(target=self._send_typed_text, daemon=True)

    @contextlib.contextmanager
    def started(self, trial: Trial, private_variables: Mapping[str, str]) -> Iterator[None]:
        """Copies the probe, the sources and the trial's caches in, starts the supervisor, and installs the project."""
        self._first_trial = trial
        with self._stack:
            self._upload(trial.caches)
            self._sandbox.start()
            # An empty line tells the supervisor to hand over what has finished, and stop.
            with self._cancel.calling(lambda: self._sandbox.send(b"\n")):
                for project in self._cell.from_sources:
                    key = projects.key_of(project, self._placement, self._snapshot, private_variables)
                    install = functools.partial(self._install, project)
                    if key:
                        projects.install_built_once(key, project, self._sandbox, install, self._cancel)
                    else:
                        install()
                yield

    def restart(self) -> None:
        """Undoes all that a trial has done to the environment. The sources stay as it has left them."""
        self._cancel.check()
        self._sandbox.restart()
        self.packages.installations.clear()
        for project in self._cell.from_sources:
            self._install(project)

    def damage(self) -> str | None:
        """Returns how the environment has been changed from outside the sandbox since that started, if it has."""
        return self._sandbox.damage()

    def variables(self, trial: Trial) -> dict[str, str]:
        """Returns a trial's variables with the caps for `isa`. Raises NoCapError if a library takes no cap."""
        if self._isa_caps is None:
            self._isa_caps = self._find_isa_caps(trial)
        return with_caps(trial.variables, self._isa_caps)

    def gpus_of(self, trial: Trial) -> Sequence[Gpu]:
        """Returns the GPUs that a trial is to see. Another suite of the cell may need more."""
        return self._gpus[: trial.gpu_count]

    def observe(self, trial: Trial) -> Observation:
        """Returns what a process with a trial's variables and instruments finds in the cell."""
        launch = self._launch(trial, self.variables(trial))
        observation = self._observe(
            ObserveRequest(launch, self._cell.values["framework"], list(trial.instruments))
        )
        if self._placement.image:
            observation.facts.pop("fingerprints", None)
        self._facts = observation.facts
        self.unavailable_instruments |= frozenset(observation.unavailable)
        return observation

    def run(self, trial: Trial, checkpoint: Checkpoint, *, live: bool) -> Iterator[SupervisorEvent]:
        """Runs what is left of a trial, and gives its events as they come. `live` asks for its output too."""
        self._trials += 1
        common = self._suite_request(trial, checkpoint, live=live)
        arguments = tuple(self._unmasked(word) for word in trial.arguments)
        trial = replace(trial, arguments=arguments, command=self._unmasked(trial.command))
        if trial.driver is Driver.PYTEST:
            return self._ask(self._pytest_request(common, trial, checkpoint))
        programs = programs_of(trial, common.launch.python, self._snapshot.cwd)
        return self._ask(
            ProgramsRequest(**vars(common), programs=programs, collects_only=trial.collects_only)
        )

    @contextlib.contextmanager
    def exchanging(self, folder: Path) -> Iterator[None]:
        """Copies a folder in for an instrument, and afterwards copies back what that has left for the host."""
        (folder / EXCHANGE_OUT).mkdir(exist_ok=True)
        put_folder(folder, _EXCHANGE, self._sandbox)
        yield
        self._sandbox.get(f"{_EXCHANGE}/{EXCHANGE_OUT}", folder)

    def pass_on_typing(self) -> None:
        """Sends all that the user types from now on to the sandbox, for a debugger there."""
        if not self._typing.ident:
            self._typing.start()

    def interact(self, trial: Trial, command: Sequence[str]) -> int:
        """Runs a command on the user's terminal with a trial's variables, and returns its exit status."""
        launch = self._launch(trial, self.variables(trial))
        terminal = {"TERM": os.environ.get("TERM", "dumb"), "PS1": f"({self._cell.name}) $ "}
        return self._sandbox.interact(command, launch.env | terminal, launch.cwd)

    def fetch(self, path: str, destination: Path) -> dict[str, str]:
        """Copies a file or a folder that the tests have written, given from the matrix's folder.

        Returns the reason for each file that is withheld, since it may hold a secret.
        """
        with tempfile.TemporaryDirectory(prefix="benchgrid-") as folder:
            self._sandbox.get(posixpath.normpath(f"{FOLDER}/{self._snapshot.cwd}/{path}"), Path(folder))
            for file in [*Path(folder).glob("**/.coverage"), *Path(folder).glob("**/.coverage.*")]:
                self._move_coverage(file, str(self._snapshot.root))
            return secret_files.move_cleaned(
                Path(folder), destination, secrets.redactor_for_files(self._cell)
            )

    def fetch_coverage(self, file: str, target: Path) -> bool:
        """Copies a data file of coverage.py out of the sandbox, and returns whether it was one that can be kept."""
        path = posixpath.relpath(file, self._sandbox.root)
        with tempfile.TemporaryDirectory(prefix="benchgrid-") as folder:
            copy = Path(folder, posixpath.basename(path))
            if path.startswith("../") or not self._sandbox.get(path, Path(folder)):
                return False
            is_data = self._move_coverage(copy, coverage_data.STORED_ROOT)
            if not is_data or secret_files.clean(copy, secrets.redactor_for_files(self._cell)):
                return False
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(copy, target)
        return True

    def source_of(self, file: str) -> str | None:
        """Returns the path of a file in the sandbox from the sources' root, or None if it is the image's."""
        if not file.startswith(f"{self._sandbox.root}/"):
            return None
        return file.removeprefix(f"{self._sources}/").removeprefix(f"{self._sandbox.root}/")

    def _suite_request(self, trial: Trial, checkpoint: Checkpoint, *, live: bool) -> SuiteRequest:
        """Returns what a request for pytest and one for programs have in common."""
        variables = self.variables(trial)
        if Cache.COMPILED in trial.caches:
            variables = caches.compile_variables(self._cache(Cache.COMPILED)) | variables
        request = SuiteRequest(
            self._launch(trial, variables),
            root=self._sources,
            select=[self._redactor.test_id(id) for id in trial.select],
            only=_as_list(trial.only),
            first=list(trial.first),
            shard=trial.shard,
            order=_as_list(trial.tests),
            repeat=trial.repeat,
            is_repeated=trial.is_repeated,
            shuffle=trial.shuffle,
            hash_seed=trial.hash_seed,
            done=dict(checkpoint.done),
            live=live,
            framework=self._cell.values["framework"],
            has_gpu=bool(self._gpus) or self._placement.finds_gpu,
            instruments=list(trial.instruments),
            instrument_settings=dict(trial.instrument_settings or {}),
            unavailable_instruments=sorted(self.unavailable_instruments),
            project_modules=self.packages.modules,
            counterparts=self.packages.counterparts,
            project_paths=self.packages.paths,
            claims=claims.to_watch(self._cell, self._placement.fit, variables, self._isa_caps or {}),
            exchange_folder=f"{self._sandbox.root}/{_EXCHANGE}",
        )
        if self._placement.image:
            request.prefix = posixpath.normpath(f"{self._sandbox.python}/../..")
        return request

    def _pytest_request(self, common: SuiteRequest, trial: Trial, checkpoint: Checkpoint) -> PytestRequest:
        if Cache.BYTECODE in trial.caches:
            common.bytecode_folder = self._cache(Cache.BYTECODE)
        if self._placement.image:
            common.claims["packages"] = Claim(value="locked", variables={})
        options = []
        if trial.collects_only:
            options.append("--collect-only")
        elif common.live:
            options.append("-v")
        return PytestRequest(
            **vars(common),
            args=[*options, *trial.targets, *trial.arguments],
            own_args=self._snapshot.options_to_force(trial.targets, trial.arguments, self._sources),
            files=_as_list(trial.files),
            expected=list(trial.expected),
            secrets=self._secrets,
            in_one_process=trial.in_one_process,
            benchmarks=not trial.defers_benchmarks,
            coverage_folder=self._lend_coverage(checkpoint.coverage_files),
            fatal_collectors=list(checkpoint.fatal_collectors),
            fatal_fixtures=dict(checkpoint.fatal_fixtures),
        )

    def _move_coverage(self, file: Path, root: str) -> bool:
        """Makes the paths in a data file start at another root of the sources. Returns False if it is no data file."""
        for installed, own in self.packages.counterparts.items():
            coverage_data.move_root(file, installed, own)
        return coverage_data.move_root(file, self._sources, root)

    def _lend_coverage(self, files: Sequence[Path]) -> str:
        """Copies stored coverage data into a new folder of the sandbox, and returns that."""
        name = f"coverage-{self._trials}"
        if files:
            with tempfile.TemporaryDirectory(prefix="benchgrid-") as folder:
                for file in files:
                    coverage_data.copy(
                        file, Path(folder, file.stem), coverage_data.STORED_ROOT, self._sources
                    )
                put_folder(Path(folder), name, self._sandbox)
        return f"{self._sandbox.root}/{name}"

    def _upload(self, wanted: Sequence[Cache]) -> None:
        """Copies everything in as one archive, since each costs a container a tenth of a second."""
        head = io.BytesIO()
        with tarfile.open(fileobj=head, mode="w") as tar:
            self._stack.enter_context(caches.lent_probe(self._sandbox, tar))
            if self._placement.fit.emulator:
                _add_emulator(self._placement.fit.emulator, self._sandbox, tar)
            for cache in wanted:
                self._cache(cache, tar)
            self._sandbox.put(self._snapshot.open(after=head.getvalue()))

    def _install(self, project: Project) -> None:
        """Installs a package from the sources. Raises EngineError if its build fails."""
        launch = self._launch(self._first_trial, self.variables(self._first_trial))
        arguments = projects.arguments_for(project, self._sandbox.root, self._snapshot)
        if not project.path.endswith(".whl"):
            launch.cwd = arguments["source"]
        (answer,) = self._ask(InstallRequest(launch, arguments))
        assert isinstance(answer, Installation)
        if answer.failure:
            reason = f"building {project.name} {answer.failure}."
            empty = empty_submodules(self._snapshot.root)
            if empty:
                reason += f" If it needs the empty submodule {empty[0]}, run `git submodule update --init`."
            raise EngineError(f"{reason}\n{first_error(answer.output)}")
        self.packages.installations[project] = answer

    def _find_isa_caps(self, trial: Trial) -> Mapping[str, str]:
        """Looks at the cell without any cap, to learn in which spelling its libraries take one."""
        isa = self._cell.values["isa"]
        if isa == "native":
            return {}
        uncapped = self._observe(ObserveRequest(self._launch(trial, trial.variables), "none")).facts
        if "packages" not in uncapped:
            return {}
        return caps_for(isa, uncapped)

    def _observe(self, request: ObserveRequest) -> Observation:
        (answer,) = self._ask(request)
        assert isinstance(answer, Observation)
        return answer

    def _cache(self, cache: Cache, upload: tarfile.TarFile | None = None) -> str:
        """Returns a cache's folder in the sandbox. It is copied in on first use, and back out at the end."""
        if cache not in self._lent_caches:
            key = caches.key_of(cache, self._placement, self._snapshot, self._facts)
            self._lent_caches[cache] = self._stack.enter_context(
                caches.lent(cache, key, self._sandbox, self._cwd, upload)
            )
        return self._lent_caches[cache]

    def _launch(self, trial: Trial, variables: Mapping[str, str]) -> Launch:
        """Returns how to start a process of a trial: its interpreter, its whole environment and its limits."""
        launch = Launch(
            python=self._sandbox.python,
            cwd=self._cwd,
            env=self._environment(trial, variables),
            timeout=trial.timeout,
            startup_timeout=max(60, 3 * trial.timeout),
            memory=self._cell.memory,
            machine=trial.machine,
        )
        if self._placement.fit.ptx_warning:
            launch.startup_timeout += _SECONDS_FOR_PTX
        if self._placement.fit.emulator:
            programs = f"{self._sandbox.root}/{_EMULATOR}/bin"
            launch.python = f"{programs}/python"
            launch.env["PATH"] = f"{programs}:{launch.env['PATH']}"
            launch.timeout *= qemu.SLOWDOWN
            launch.startup_timeout *= qemu.SLOWDOWN
        return launch

    def _environment(self, trial: Trial, variables: Mapping[str, str]) -> dict[str, str]:
        """Returns the sandbox's variables, overridden by the trial's, and those by the ones that are passed."""
        of_machine = trial.machine.get("variables", {})
        env = {
            name: value for name, value in (dict(self._sandbox.env) | of_machine).items() if value is not None
        }
        if trial.gpu_count < len(self._gpus):
            env |= visible_devices(self.gpus_of(trial))
        if self._placement.fit.ptx_warning:
            env |= caches.driver_variables(self._cache(Cache.DRIVER))
        for name, value in variables.items():
            env[name] = self._unmasked(value)
        for name, value in secrets.passed_variables(self._cell).items():
            if name not in trial.not_passed and name not in of_machine:
                env[name] = value
        if added := list(map(self._in_reach, trial.machine.get("added", ()))):
            env["PYTHONPATH"] = ":".join([*added, *filter(None, [env.get("PYTHONPATH")])])
        for name, folders in self.packages.search_paths(self._sandbox.root).items():
            env[name] = f"{folders}:{env[name]}" if env.get(name) else folders
        return env

    def _in_reach(self, folder: str) -> str:
        """Returns where the sandbox finds a package that was fetched. An image gets a copy."""
        if not self._placement.image:
            return folder
        name = f"added/{os.path.basename(folder)}"
        if name not in self._added:
            self._added.add(name)
            put_folder(Path(folder), name, self._sandbox)
        return f"{self._sandbox.root}/{name}"

    def _unmasked(self, text: str) -> str:
        return secrets.unmasked(text, self._cell)

    def _ask(self, request: Request) -> Iterator[SupervisorEvent]:
        """Sends a request, and yields the events that answer it."""
        self._cancel.check()
        self._send(request)
        objects = self._read_objects()
        if self._secrets:
            objects = secrets.without_secrets(objects, self._redactor)
        for fields in objects:
            event = parse_supervisor_event(fields)
            if isinstance(event, Stopped):
                raise CancelledError("interrupted.")
            yield event
            if isinstance(event, Installation | Observation | SuiteEnded):
                return

    def _send(self, message: Message) -> None:
        with self._sending:
            self._sandbox.send(json.dumps(message.to_json()).encode() + b"\n")

    def _send_typed_text(self) -> None:
        """Passes on standard input, and then an empty text for its end."""
        with contextlib.suppress(OSError):
            while typed := os.read(0, 4096):
                self._send(TypedText(typed.decode(errors="surrogateescape")))
        self._send(TypedText(""))

    def _read_objects(self) -> Iterator[Json]:
        """Yields the lines of the supervisor's output, parsed."""
        try:
            for line in self._sandbox.lines():
                try:
                    yield json.loads(line)
                except ValueError:
                    continue  # The supervisor was killed as it wrote.
        except EngineError as error:
            self._cancel.check()
            raise EngineError(self._redactor.text(str(error))) from None


def _add_emulator(emulator: qemu.Emulator, sandbox: Sandbox, tar: tarfile.TarFile) -> None:
    files = {f"{_EMULATOR}/{name}": path.read_bytes() for name, path in emulator.files()}
    launcher = emulator.launcher(f"{sandbox.root}/{_EMULATOR}", sandbox.python).encode()
    files[f"{_EMULATOR}/bin/python"] = files[f"{_EMULATOR}/bin/python3"] = launcher
    add_programs(files, tar)


def _as_list(ids: Sequence[TestId] | None) -> list[TestId] | None:
    return None if ids is None else list(ids)
