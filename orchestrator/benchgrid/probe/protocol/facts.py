"""What the probe finds in a cell. Reports give these as `observed`, so they are dictionaries."""

from __future__ import annotations

from typing import TypedDict


class ThreadPool(TypedDict):
    """A BLAS or an OpenMP runtime that is loaded."""

    library: str
    version: str | None
    kernel: str | None
    threads: int


class FrameworkFacts(TypedDict, total=False):
    """What a framework says about its own kernels."""

    blas: str
    isa: str
    threads: int
    devices: int
    """Into how many devices it has split the CPU, if into several. Each needs a thread."""


class Facts(TypedDict, total=False):
    """What was observed in a cell. A key is absent if it does not apply, or if observation ended early."""

    python: str
    free_threaded: bool
    """Present only for the build of Python that has no global interpreter lock."""
    cpu: str
    cpu_model: str
    machine: dict[str, str]
    """The settings that `machine.observe` lists, such as the usable CPUs and the umask."""
    packages: dict[str, str]
    unpublished: list[str]
    """The packages that pip installed from a folder or an address, and not from an index."""
    editable: list[str]
    """Those of them that are imported from their own folders."""
    fingerprints: dict[str, str]
    """Where no lock says what the packages are, a hash of the metadata of each one that came from an index."""
    blas: str | None
    numpy_isa: list[str]
    pools: list[ThreadPool]
    framework: FrameworkFacts
    device: str
    """Where a computation ran: `cpu` or `gpu`."""
    gpu: str
    gpu_uuids: list[str]
    """The UUID of each GPU that the driver shows, without the `GPU-` or `MIG-` that nvidia-smi puts in front."""
    driver: str
    cuda: str
    cublas: str
    cudnn: str
    tf32: dict[str, bool]
    """Whether a `matmul` and a `convolution` had their inputs rounded to TF32."""
    tf32_compiled: bool
    """Whether a product that the framework had compiled did. Only `precision: highest` looks."""
    imported_from: dict[str, str]
    """The file from which the tests imported each of the project's modules."""
    framework_imported: bool
    """Whether any process that ran tests imported the cell's framework."""
    used_gpu: bool | None
    """Whether the tests or their child processes used a GPU. None means that it cannot be known."""
    gpu_memory: int
    """The most bytes of the GPU that one of its shards took, on average over those that shared the card."""
