"""A cell that is up and waiting for work. This is the one way in which anything runs tests."""

import contextlib
import io
import json
import os
import posixpath
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchgrid.cancel import Cancel
from benchgrid.engines import probe_files
from benchgrid.engines.protocol import Engine, Environment, Limits, Sandbox
from benchgrid.errors import EngineError, tail
from benchgrid.execution import caches, sources
from benchgrid.hardware import qemu, switches
from benchgrid.hardware.fit import TF32_SIMULATED, Fit
from benchgrid.hardware.gpus import Gpu
from benchgrid.matrix.cell import Cell, Project, Suite
from benchgrid.probe.requests import Launch, Tests
from benchgrid.results.store import Event

_EMULATOR = "emulator"


class Connection:
    def __init__(self, cell: Cell, fit: Fit, sandbox: Sandbox, python: str, cwd: str, cancel: Cancel) -> None:
        self._cell, self._fit, self._sandbox, self._cancel = cell, fit, sandbox, cancel
        self._python = f"{sandbox.root}/{_EMULATOR}/bin/python" if fit.emulator else python
        self._caps: Mapping[str, str] | None = {} if cell.values["isa"] == "native" else None
        self.root = f"{sandbox.root}/{sources.FOLDER}"
        self._cwd = cwd
        self._project: Event = {}
        self._cache_env: Mapping[str, str] = {}
        self._rewritten: str | None = None

    def variables(self, suite: Suite) -> dict[str, str]:
        """Without those of `pass_env`. Raises NoCapError."""
        if self._caps is None:
            self._caps = {}
            uncapped = self._observe(self._launch(suite, framework="none"))["facts"]
            self._caps = switches.isa_caps(self._cell.values["isa"], uncapped) if uncapped else {}
        return switches.variables(self._cell, self._fit, self._caps, suite.env)

    def observe(self, suite: Suite) -> Event:
        return self._observe(self._launch(suite, self._cell.values["framework"]))

    def run(self, suite: Suite, tests: Tests) -> Iterator[Event]:
        return self._ask(
            launch=asdict(self._launch(suite, self._cell.values["framework"])), tests=vars(tests)
        )

    def interact(self, suite: Suite, command: Sequence[str]) -> int:
        launch = self._launch(suite, self._cell.values["framework"])
        terminal = {"TERM": os.environ.get("TERM", "dumb"), "PS1": f"({self._cell.name}) $ "}
        return self._sandbox.interact(command, {**launch.env, **terminal}, launch.cwd)

    def fetch(self, path: str, destination: Path) -> bool:
        return self._sandbox.get(posixpath.normpath(f"{sources.FOLDER}/{self._cwd}/{path}"), destination)

    def install_project(self) -> None:
        """Raises EngineError with the end of the backend's output."""
        if not (project := self._cell.project):
            return
        site = f"{self._sandbox.root}/site"
        launch = self._launch(Suite("project"), "none")
        launch.cwd = posixpath.normpath(f"{launch.cwd}/{project.path}")
        done = self._script(launch, "project", installer_argument(project, site))
        if done["failure"]:
            raise EngineError(
                f"building {project.name} {done['failure']}. Its output ends:\n{tail(done['output'])}"
            )
        self._project = done["facts"] | {"scripts": f"{site}/bin"}

    def project_paths(self, root: str) -> list[str]:
        """Where the installed project would be imported from, in a sandbox at another root."""
        return [path.replace(self._sandbox.root, root, 1) for path in self._project.get("paths", [])]

    def origin_of(self, file: str) -> str | None:
        """Where a file of the sandbox came from, or None if that is the image."""
        if not file.startswith(f"{self._sandbox.root}/"):
            return None
        return file.removeprefix(f"{self.root}/").removeprefix(f"{self._sandbox.root}/")

    @contextlib.contextmanager
    def keeping_compiled(self, key: str) -> Iterator[None]:
        with caches.lent("compiled", key, self._sandbox) as folder:
            self._cache_env = caches.compile_variables(folder)
            yield
        self._cache_env = {}

    @contextlib.contextmanager
    def keeping_rewritten(self, key: str) -> Iterator[None]:
        with caches.lent("rewritten", key, self._sandbox) as self._rewritten:
            yield
        self._rewritten = None

    def _observe(self, launch: Launch) -> Event:
        return self._script(launch, "observe", launch.framework, *["tf32"] * launch.simulate_tf32)

    def _script(self, launch: Launch, module: str, *arguments: str) -> Event:
        return list(self._ask(launch=asdict(launch), script={"module": module, "arguments": arguments}))[-1]

    def _launch(self, suite: Suite, framework: str) -> Launch:
        passed = {name: os.environ[name] for name in self._cell.pass_env if name in os.environ}
        env = {**self._sandbox.env, **self._cache_env, **self.variables(suite), **passed}
        if self._project:
            env["PYTHONPATH"] = ":".join(filter(None, [*self._project["paths"], env.get("PYTHONPATH")]))
            env["PATH"] = f"{self._project['scripts']}:{env['PATH']}"
        if self._fit.emulator:
            env["PATH"] = f"{posixpath.dirname(self._python)}:{env['PATH']}"
        scale = qemu.SLOWDOWN if self._fit.emulator else 1
        return Launch(
            python=self._python,
            cwd=posixpath.normpath(f"{self.root}/{self._cwd}"),
            env=env,
            timeout=suite.timeout * scale,
            startup_timeout=max(60, 3 * suite.timeout) * scale,
            memory=self._cell.memory,
            framework=framework,
            simulate_tf32=TF32_SIMULATED in self._fit.stand_ins,
            project_modules=self._project.get("modules", []),
            rewritten=self._rewritten,
        )

    def _ask(self, **request: object) -> Iterator[Event]:
        secrets = [os.environ[name] for name in self._cell.pass_env if len(os.environ.get(name, "")) >= 6]
        self._cancel.check()
        self._sandbox.send(json.dumps(request).encode() + b"\n")
        try:
            for line in self._sandbox.lines():
                if not line.rstrip().endswith(b"}"):
                    continue  # The supervisor was killed as it wrote.
                event = json.loads(line)
                if event["event"] == "done":
                    return
                yield _hide(event, secrets) if secrets else event
        except EngineError:
            self._cancel.check()
            raise


@contextlib.contextmanager
def connect(
    cell: Cell,
    fit: Fit,
    gpu: Gpu | None,
    engine: Engine,
    environment: Environment,
    snapshot: sources.Snapshot,
    cancel: Cancel,
) -> Iterator[Connection]:
    with engine.open(environment, Limits(cell.memory, cell.network, gpu)) as sandbox:
        sandbox.put(_tools(fit, sandbox.root, environment.python))
        sandbox.put(snapshot.open())
        sandbox.start()
        # An empty line tells the supervisor to hand over what has finished, and stop.
        with cancel.calling(lambda: sandbox.send(b"\n")):
            connection = Connection(cell, fit, sandbox, environment.python, snapshot.cwd, cancel)
            connection.install_project()
            yield connection


def installer_argument(project: Project, site: str) -> str:
    """For `probe/project.py`."""
    given = {name: getattr(project, name) for name in ("name", "backend_paths", "is_compiled")}
    return json.dumps({**given, "backend_name": project.backend, "site": site})


def _tools(fit: Fit, root: str, python: str) -> io.BytesIO:
    files = {f"probe/{name}": path.read_bytes() for name, path in probe_files.files()}
    if fit.emulator:
        files |= {f"{_EMULATOR}/{name}": path.read_bytes() for name, path in fit.emulator.files()}
        launcher = fit.emulator.launcher(f"{root}/{_EMULATOR}", python).encode()
        files |= {f"{_EMULATOR}/bin/{name}": launcher for name in ("python", "python3")}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for folder in sorted({str(parent) for name in files for parent in Path(name).parents[:-1]}):
            tar.addfile(sources.entry(folder, kind=tarfile.DIRTYPE, mode=0o755))
        for name, data in files.items():
            tar.addfile(sources.entry(name, len(data), mode=0o755), io.BytesIO(data))
    archive.seek(0)
    return archive


def _hide(event: Event, secrets: list[str]) -> Event:
    """A test may print a variable that was passed to it, and those are never stored."""

    def hidden(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(hidden, value))
        for secret in secrets if isinstance(value, str) else ():
            value = value.replace(secret, "***")
        return value

    texts = ("message", "details", "output", "notes", "text", "error", "stopped")
    return {name: hidden(value) if name in texts else value for name, value in event.items()}
