"""The single changes to a set-up that an expert would try, to make a test pass or to make it fail."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from benchgrid.causes.conclusions import Factor
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.setups import Setup
from benchgrid.probe.protocol.requests import HASH_SEED

_PREALLOCATION = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": ("false", "true"),
    "TF_FORCE_GPU_ALLOW_GROWTH": ("true", "false"),
}
"""For each variable, the value that turns preallocation off, and the one that turns it on."""
_TIME_ZONES = ("UTC0", "JST-9", "PST8PDT")
"""In POSIX's form, which needs no database of zones. One lies east, and one west with summer time."""
_ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0"}
_UTF8 = {"LC_ALL": "C.UTF-8"}
_MOST_VARIABLES = 20


class Change(NamedTuple):
    factors: list[Factor]
    """Each has its new value as `passing`, and its present one as `failing`."""
    setup: Setup

    @property
    def name(self) -> str:
        return self.factors[0].name


def single_changes(investigation: Investigation, start: Setup) -> Iterator[Change]:
    """Yields changes to threads, the instruction set, precision, preallocation, the time zone and the encoding."""
    values, runner = start.cell.values, investigation.runner
    on_gpu = bool(runner.fit(start).gpus)
    yield _of_axis(investigation, start, "threads", "2" if values["threads"] == "1" else "1")
    same_isa = (values["isa"], runner.executor.engine.host().isa)
    yield from (
        _of_axis(investigation, start, "isa", isa) for isa in ("native", "avx2", "avx") if isa not in same_isa
    )
    if on_gpu and values["precision"] != "highest":
        yield _of_axis(investigation, start, "precision", "highest")
    if not on_gpu and values["precision"] == "tf32":
        yield _of_axis(investigation, start, "precision", "default")
    for name, (off, on) in _PREALLOCATION.items() if on_gpu else ():
        yield _of_variables(
            investigation, start, {name: on if investigation.value_of(name, start) == off else off}
        )

    envs = [*({"TZ": zone} for zone in _TIME_ZONES), _ASCII]
    if any(investigation.value_of(name, start) for name in ("LC_ALL", "LC_CTYPE", "LANG")):
        envs.append(_UTF8)
    for env in envs:
        if any(investigation.value_of(name, start) != value for name, value in env.items()):
            yield _of_variables(investigation, start, env)


def removals(investigation: Investigation, start: Setup) -> Iterator[Change]:
    """Yields the set-up without each variable that the matrix or the suite sets, and each instrument of `--with`."""
    for name in [name for name in start.env if name != HASH_SEED][:_MOST_VARIABLES]:
        without = start.with_env({name: None})
        if (now := start.env[name]) != (left := investigation.value_of(name, without)):
            yield Change([Factor(name, left, now)], without)
    for name in investigation.failure.suite.instruments:
        value = investigation.failure.request.overrides[name]
        yield Change([Factor(name, None, value)], start.without_instrument(name))


def stand_ins(investigation: Investigation, start: Setup) -> Iterator[Change]:
    """Yields the set-up on hardware that this machine may lack: with TF32, and on the other vendor's CPU."""
    if start.cell.values["framework"] != "none" and start.cell.values["precision"] != "tf32":
        yield _of_axis(investigation, start, "precision", "tf32")
    vendor = investigation.failure.record.observed.get("cpu", "")
    if other := {"amd": "intel", "intel": "amd"}.get(vendor):
        change = _of_axis(investigation, start, "cpu", other)
        yield change._replace(factors=[Factor("cpu", other, vendor)])


def _of_axis(investigation: Investigation, start: Setup, axis: str, value: str) -> Change:
    factor = Factor(axis, value, start.cell.values[axis])
    return Change([factor], start.with_values({axis: value}, investigation.runner.matrix))


def _of_variables(investigation: Investigation, start: Setup, env: Mapping[str, str]) -> Change:
    factors = [Factor(name, value, investigation.value_of(name, start)) for name, value in env.items()]
    return Change([factor for factor in factors if factor.passing != factor.failing], start.with_env(env))
