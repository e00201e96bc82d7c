"""JAX."""

from collections.abc import Mapping

from packaging.version import Version

from benchgrid.frameworks.base import CpuBuild, Framework, NoCapError, Rule

_FIRST_JAXLIB_WITH_CAP = "0.4.34"


def _isa_caps(isa: str, versions: Mapping[str, str]) -> dict[str, str]:
    jaxlib = versions.get("jaxlib")
    if not jaxlib:
        return {}
    # An older XLA aborts on the flag, which it does not know.
    if Version(jaxlib) < Version(_FIRST_JAXLIB_WITH_CAP):
        raise NoCapError(f"jaxlib {jaxlib} cannot be capped to {isa}; that needs {_FIRST_JAXLIB_WITH_CAP}")
    return {"XLA_FLAGS": f"--xla_cpu_max_isa={isa.upper()}"}


JAX = Framework(
    name="jax",
    title="JAX",
    packages=["jax"],
    runtime="jaxlib",
    rules=[
        Rule(pip=["jax"], env={"KERAS_BACKEND": "jax"}),
        # Before 0.4.27, only this extra brings in jaxlib.
        Rule({"cuda": "none"}, pip=["jax[cpu]"], unless=["jaxlib"]),
        Rule({"cuda": "12"}, pip=["jax[cuda12]"]),
        Rule({"cuda": "13"}, pip=["jax[cuda13]"]),
    ],
    cpu_builds={
        "jax": CpuBuild(extras=["cuda*"], cpu_extra="cpu", plugins=["jax-cuda12-plugin", "jax-cuda13-plugin"])
    },
    first_with_cuda_13="0.7.0",
    thread_variables=["NPROC"],  # XLA's CPU client reads it.
    cpu_variables={"JAX_PLATFORMS": "cpu"},
    preallocation={"XLA_PYTHON_CLIENT_PREALLOCATE": ("false", "true")},
    precision_variables={
        "highest": {"JAX_DEFAULT_MATMUL_PRECISION": "highest"},
        "tf32": {"JAX_DEFAULT_MATMUL_PRECISION": "tensorfloat32"},
    },
    simulates_tf32=True,
    isa_caps=_isa_caps,
    flag_variables=["XLA_FLAGS"],
    cache_variables={
        "JAX_COMPILATION_CACHE_DIR": "{folder}/jax",
        # By default JAX keeps only what took a second to compile, and tests compile many small things.
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        # XLA's own caches would put the sandbox's path, which changes, into each entry's key.
        "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none",
    },
    blas_note="blas reaches NumPy, SciPy and jnp.linalg on the CPU, not jnp.dot",
    isa_note="isa does not cap jax's precompiled matrix kernels",
)
