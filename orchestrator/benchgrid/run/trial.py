"""A trial: a value that says completely what to run."""

import functools
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum

from benchgrid.axes.base import Fit
from benchgrid.engines.protocol import Environment
from benchgrid.files import digest
from benchgrid.images.lock import Image
from benchgrid.images.single_package import Fetched
from benchgrid.matrix.cell import Cell, Driver, Project
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.protocol.requests import Shard


class Cache(StrEnum):
    """A folder that is kept from one sandbox to the next. Its value names it in benchgrid's cache."""

    BYTECODE = "rewritten"
    """The test files as pytest rewrote them."""
    COMPILED = "compiled"
    """What the frameworks compiled."""
    DRIVER = "ptx"
    """What NVIDIA's driver compiled from PTX."""


@dataclass(frozen=True)
class Placement:
    """A cell as one machine runs it: with which hardware, from which image, in which engine."""

    cell: Cell
    fit: Fit
    image: Image | None
    environment: Environment
    engine: str
    cpu_model: str
    fetched: Mapping[str, Fetched] = field(default_factory=dict)
    """The releases that go ahead of an interpreter's own, where there is no image to have them."""
    finds_gpu: bool = False
    """Whether the cell was lent no GPU, but leaves the machine's in sight, as bare pytest does."""

    def describe(self) -> Json:
        """Returns, as JSON, all about it that can change a test's outcome."""
        cell = self.cell
        return {
            "engine": self.engine,
            "environment": self.environment.name,
            "lock": self.image and self.image.lock.digest,
            "cpu": self.cpu_model,
            "gpus": sorted({gpu.model for gpu in self.fit.gpus}),
            "stand_ins": list(self.fit.stand_ins),
            "values": dict(cell.values),
            "memory": cell.memory,
            "network": cell.network,
            "project": cell.project and _describe(cell.project),
            "local_packages": [_describe(package) for package in cell.local_packages],
            "pass_env": sorted(cell.pass_env),
        }


def _describe(project: Project) -> Json:
    described = asdict(project)
    if project.is_editable:
        del described["is_editable"]  # As a trial does, it leaves a default out of the digest.
    return described


@dataclass(frozen=True)
class Trial:
    """What to run, where, and with which variables. `Executor.trial` makes one, and `replace` varies it."""

    placement: Placement
    sources: str
    """The digest of the snapshot."""
    variables: Mapping[str, str]
    """The built-in variables, the cell's and the suite's. The caps for `isa` follow from the placement."""
    timeout: float
    gpu_count: int = 1
    """How many of the cell's GPUs it sees, if the cell has any."""
    private_variables: str = ""
    """A salted hash of the values that come from this machine, which are never stored."""
    not_passed: tuple[str, ...] = ()
    """The names in `pass_env` that take their values from `variables`, and not from the machine."""
    instruments: tuple[str, ...] = ()
    """The optional instruments to use."""
    instrument_settings: Mapping[str, Json] | None = None
    targets: tuple[str, ...] = ()
    """What pytest is to collect, the scripts, or the id of the command."""
    arguments: tuple[str, ...] = ()
    """pytest's other arguments, or those of each script."""
    driver: Driver = Driver.PYTEST
    command: str = ""
    collects_only: bool = False
    select: tuple[str, ...] = ()
    """If given, only these ids and the ids beneath them are run."""
    only: tuple[TestId, ...] | None = None
    """Like `select`, but it leaves the order as it is."""
    first: tuple[TestId, ...] = ()
    """These ids and the ids beneath them are run before the others."""
    shard: Shard | None = None
    tests: tuple[TestId, ...] | None = None
    """If given, exactly these tests are run, in this order. One may appear more than once."""
    files: tuple[TestId, ...] | None = None
    """If given, only these test files are imported."""
    repeat: int = 1
    """How many times in a row each test is run."""
    is_repeated: bool = False
    """Whether further trials repeat it in the same sandbox, as under `--fresh`."""
    shuffle: int | None = None
    """The seed of the tests' order, if that is random."""
    hash_seed: int | None = None
    """Python's hash seed, where no variable sets one. With None, each run of the trial draws its own."""
    expected: tuple[str, ...] = ()
    """The patterns of `expect`, whose failures do not count towards pytest's exit status."""
    in_one_process: bool = False
    """Whether xdist is overruled."""
    defers_benchmarks: bool = False
    """Whether the tests that use pytest-benchmark are left for a later trial."""
    caches: tuple[Cache, ...] = ()
    is_speculative: bool = False
    """Whether it is run beside other trials with no check on their effect. It then gives no evidence."""

    @property
    def machine(self) -> Json:
        """The settings that it has in place of the machine's own."""
        return dict((self.instrument_settings or {}).get("machine", {}))

    def describe(self) -> Json:
        """Returns the trial as JSON, to be stored beside its executions.

        What is empty or has its default is left out, so that a new field leaves old digests as they are.
        """
        described = {name: value for name, value in self.placement.describe().items() if value}
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name != "placement" and value != each.default:
                described[each.name] = value
        if self.shard:
            described["shard"] = {**self.shard, "milliseconds": digest(self.shard["milliseconds"])[:20]}
        return described

    @functools.cached_property
    def digest(self) -> str:
        """The trial's identity. Executions of trials with one digest are samples of the same thing."""
        return digest(self.describe())
