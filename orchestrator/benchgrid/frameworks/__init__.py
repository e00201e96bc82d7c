"""What the host knows about each framework: one module and one `Framework` for each."""

from benchgrid.frameworks.jax import JAX
from benchgrid.frameworks.tensorflow import TENSORFLOW
from benchgrid.frameworks.torch import TORCH

FRAMEWORKS = {framework.name: framework for framework in (JAX, TORCH, TENSORFLOW)}
"""By the value of the `framework` axis. Where a project or a report has several, the earliest is taken."""

CPU_BUILDS = {name: build for each in FRAMEWORKS.values() for name, build in each.cpu_builds.items()}
"""By the name of each package that PyPI builds for GPUs."""

CONDA_BUILDS = {name: build.conda for name, build in CPU_BUILDS.items() if build.conda}
"""conda-forge's CPU build of each of those that has one."""

FRAMEWORK_PACKAGES = {package: each.name for each in FRAMEWORKS.values() for package in each.packages}
"""The framework that each package on PyPI is a release of."""

RUNTIMES = {each.runtime: each.name for each in FRAMEWORKS.values() if each.runtime}
"""The framework whose compiled code each package holds."""

PREALLOCATION = {name: values for each in FRAMEWORKS.values() for name, values in each.preallocation.items()}
"""For each variable, the value that stops a framework from reserving most of a GPU, and the one that lets it."""

COMPANIONS = {package for each in FRAMEWORKS.values() for package in each.companions}
"""The packages that a framework's instructions install beside it."""

BUILT_FOR_HARDWARE = {*FRAMEWORK_PACKAGES, *RUNTIMES, *CONDA_BUILDS}
"""The released packages of which their makers' own indexes offer a build for each kind of hardware."""
