"""The rows of experiments: one changed package, and `why` and `bisect` beside earlier releases and a peer."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import docker
from race import PROGRAMS, REPOSITORY, Contender, Race, benchgrid, call, timed, timed_on_cpu, variables_of
from support import daemons

from benchgrid.engines.docker import bases, daemon

FIRST_RELEASE, SECOND_RELEASE = "db7a1af", "1fbce8b"
SIX = [f"1.{minor}.0" for minor in range(17, 5, -1)]
HAIKU_TEST = "test_jit_Recurrent(Conv1DLSTM, dynamic_unroll)"


class Place(NamedTuple):
    """An empty project, with a cache of its own, and for Docker a daemon of its own."""

    project: Path
    env: dict[str, str]
    client: docker.APIClient | None

    def megabytes(self) -> float:
        """What the environments take. A file that several of them link to counts once."""
        if self.client:
            return self.client.df()["LayersSize"] / 1e6
        self._environments.mkdir(parents=True, exist_ok=True)
        return int(call(self._environments, ["du", "-sB1"]).split()[0]) / 1e6

    def remove_environments(self) -> None:
        shutil.rmtree(self._environments, ignore_errors=True)
        if self.client:
            for image in self.client.images("benchgrid-*-linux-*"):
                self.client.remove_image(image["Id"], force=True)
            self.client.prune_builds(filters={"type": "regular"}, all=True)

    @property
    def _environments(self) -> Path:
        return Path(self.env["BENCHGRID_CACHE"], "envs")


def one_package_changed(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    """A one-test jax project, in which each run has a release of six that no environment has had."""
    for engine in engines:
        with _new_engine(folder / engine, engine) as place:
            yield _changing_six(place)


def _changing_six(place: Place) -> Race:
    (place.project / "test_it.py").write_text(
        "import jax.numpy as jnp\ndef test_sum(): assert jnp.arange(4).sum() == 6"
    )
    releases, run = iter(SIX), timed(call, place.project, [PROGRAMS / "benchgrid", "run"], place.env)

    def changed() -> dict[str, float]:
        (place.project / "matrix.yaml").write_text(
            f"framework: jax\npip: six=={next(releases)}\nsuites: {{it: test_it.py}}"
        )
        before = place.megabytes()
        return run() | {"MB stored": place.megabytes() - before}

    first = changed()["MB stored"]
    baselines = {"the warm run, and the first environment": lambda: run() | {"MB stored": first}}
    return Race("3" if place.client else "2, 0.05", {place.env["BENCHGRID_ENGINE"]: changed}, baselines)


def why_on_haiku(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    """Both releases investigate one run, which the earlier has made. Neither keeps trials from its last turn."""
    project = shutil.copytree(REPOSITORY / "bench/cases/haiku-amd", folder / "haiku")
    releases = _releases(folder, SECOND_RELEASE)
    for engine in engines:
        stored = folder / f"run-{engine}"
        command = [sys.executable, "-m", "benchgrid", "run", "--engine", engine]
        subprocess.run(
            command, cwd=project, env=os.environ | releases[SECOND_RELEASE], capture_output=True, check=False
        )
        shutil.move(project / "results", stored)

        def why(env: Mapping[str, str], stored: Path = stored, engine: str = engine) -> None:
            shutil.copytree(stored, project / "results")
            answer = _ask(project, {**os.environ, **env}, "why", HAIKU_TEST, "--engine", engine)
            assert "test_policy_for_reloaded_class" in answer["cause"]["tests"][0], answer
            shutil.rmtree(project / "results")

        baseline = {SECOND_RELEASE: timed(why, releases[SECOND_RELEASE])}
        yield Race("0.5", {engine: timed(why, releases["now"])}, baseline)


def why_on_a_hash_seed(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    """The test fails in about one process in three. A container's time would not be counted, so Docker has no turn."""
    (folder / "test_it.py").write_text('def test_it():\n    assert next(iter({"a", "b", "c"})) != "a"\n')
    (folder / "matrix.yaml").write_text("pip: [pytest-flakedoctor]\nsuites: {it: test_it.py}")
    variables = variables_of(folder, "default")

    def why() -> None:
        answer = json.loads(benchgrid(folder, "why", "test_it", "--json"))
        assert answer["cause"]["changes"][0]["name"] == "PYTHONHASHSEED", answer

    def ours() -> dict[str, float]:
        run = [PROGRAMS / "benchgrid", "run", "--engine", "local"]
        shutil.rmtree(folder / "results", ignore_errors=True)
        while subprocess.run(run, cwd=folder, capture_output=True, check=False).returncode == 0:
            shutil.rmtree(folder / "results")
        return timed_on_cpu(why)()

    def doctor() -> None:
        command = ["python", "-m", "pytest", "test_it.py::test_it", "--doctor"]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
        assert "hash-order dependent" in done.stdout, done.stdout

    yield Race("0.7", {"local": ours}, {"pytest-flakedoctor": timed_on_cpu(doctor)})


def bisect_numpy(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    """Each turn starts with the downloads, and with no environment but the matrix's own."""
    releases = _releases(folder, FIRST_RELEASE)
    for engine in engines:
        with (
            _new_engine(folder / engine, engine) as ours,
            _new_engine(folder / f"first-{engine}", engine) as first,
        ):
            baseline = {FIRST_RELEASE: _bisecting(first, releases[FIRST_RELEASE])}
            yield Race("0.5", {engine: _bisecting(ours, releases["now"])}, baseline)


def _bisecting(place: Place, release: Mapping[str, str]) -> Contender:
    project, env = place.project, {**place.env, **release}
    (project / "test_it.py").write_text("import numpy\ndef test_alias(): numpy.float_")
    (project / "matrix.yaml").write_text("pip: [numpy]\nsuites: {it: test_it.py}")

    def bisect() -> None:
        answer = _ask(project, env, "bisect", "test_alias", "--package=numpy", "--good=1.26.4", "--bad=2.2.6")
        assert (answer["before"], answer["after"]) == ("1.26.4", "2.0.0"), answer

    def contend() -> dict[str, float]:
        shutil.rmtree(project / "results", ignore_errors=True)
        place.remove_environments()
        call(project, [sys.executable, "-m", "benchgrid", "build"], env)
        return timed(bisect)()

    contend()  # This fills the cache of downloads.
    return contend


@contextlib.contextmanager
def _new_engine(folder: Path, engine: str) -> Iterator[Place]:
    (folder / "project").mkdir(parents=True)
    env = {**os.environ, "BENCHGRID_CACHE": f"{folder}/cache", "BENCHGRID_ENGINE": engine}
    if engine == "local":
        yield Place(folder / "project", env, None)
        return
    with daemons.private(daemon.connect(), bases.OWN_BASE) as private:
        yield Place(
            folder / "project", env | private.env | {"BENCHGRID_BASE": bases.OWN_BASE}, private.client
        )


def _releases(folder: Path, commit: str) -> dict[str, dict[str, str]]:
    """Returns the variables with which `python -m benchgrid` is today's code, and that of a commit."""
    call(REPOSITORY, ["git", "archive", f"--output={folder}/earlier.tar", commit, "orchestrator"])
    shutil.unpack_archive(folder / "earlier.tar", folder / "earlier")
    call(folder, [sys.executable, "-m", "compileall", "-q", "earlier"])
    return {"now": {}, commit: {"PYTHONPATH": f"{folder}/earlier/orchestrator"}}


def _ask(project: Path, env: Mapping[str, str], *words: str) -> dict:
    return json.loads(call(project, [sys.executable, "-m", "benchgrid", *words, "--json"], env))
