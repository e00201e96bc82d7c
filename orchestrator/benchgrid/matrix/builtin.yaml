# What the built-in axes mean. Every scalar is read as text.

# values    the usual values
# pattern   further values, with `example` for messages
# label     how a value appears in a cell's name; `labels` has the exceptions
# owns      packages whose versions are meant to follow this axis (present if the axis changes the image)
axes:
  framework:
    default: none
    values: [jax, torch, tensorflow, none]
    aliases: {pytorch: torch, tf: tensorflow}
    owns: [nvidia-*, cuda-*]
  cuda:
    default: none
    values: [none, 12, 13]
    pattern: '1[23]\.\d{1,2}'
    example: a minor such as 12.8
    aliases: {cpu: none, "no": none, "off": none, "false": none}
    label: "cuda{}"
    labels: {none: cpu}
    owns: [nvidia-*, cuda-*]
  blas:
    default: bundled
    values: [openblas, mkl, blis, netlib, bundled]
    owns: [libblas, libcblas, liblapack, liblapacke, _openmp_mutex]
  cpu:
    default: any
    values: [amd, intel, arm64, any]
    aliases: {aarch64: arm64, arm: arm64}
  python:
    default: "3.12"
    pattern: '3\.([89]|[1-9]\d)(\.\d{1,2})?|3\.(1[3-9]|[2-9]\d)(\.\d{1,2})?t'
    example: 3.8 or later, such as 3.12, or 3.13t or later for a free-threaded build
    label: "py{}"
    owns: [python, python_abi, cpython, libpython, python-gil, python-freethreading]
  gpu:
    default: any
    values: [any]
    pattern: '[a-z0-9][a-z0-9_.-]{0,39}'
    example: words of a model's name, such as a100 or rtx3080
  isa:
    default: native
    values: [native, avx, avx2, avx512]
    aliases: {avx-512: avx512, avx512f: avx512}
  threads:
    default: 1
    pattern: '[1-9]\d{0,3}'
    example: a number, such as 2
    label: "threads{}"
  precision:
    default: default
    values: [default, highest, tf32]

reserved: [rocm, os, base, driver, compiler]

# What a cell without CUDA takes in place of a package that PyPI builds for GPUs, whatever asks for it.
#
# conda     conda-forge's CPU build. torch's own follows `blas`, so it is in the rules below.
# wheel     another package on PyPI, for x86-64
# extras    extras that bring in CUDA, with `cpu_extra` to take their place
# plugins   packages that only those extras need
cpu_builds:
  torch: {conda: pytorch}
  torchvision: {conda: torchvision * cpu*}
  torchaudio: {conda: torchaudio * cpu*}
  torchcodec: {conda: torchcodec * cpu*}
  tensorflow: {wheel: tensorflow-cpu, extras: [and-cuda]}
  tensorflow-cpu: {extras: [and-cuda]}
  tf-nightly: {extras: [and-cuda]}
  jax:
    extras: [cuda*]
    cpu_extra: cpu
    plugins: [jax-cuda12-plugin, jax-cuda13-plugin]

# Each rule whose `when` matches a cell applies to it. `cuda` matches by major.
#
# pip, conda   packages to install, `unless` the matrix itself names one of those listed there, in `apt` too
# compiler     a conda package that locks of the first release lack, for images dated `since` or later
# limits       bounds on PyPI packages, if something else brings them in
# minor        PyPI packages that are held to the minor, when `cuda` has one
# env          variables, which the matrix can override
# driver, capability   the least that a GPU must have, from NVIDIA's release notes for CUDA 12.0 and 13.0.
#                      hardware/compatibility.yaml has what the locked libraries need beyond that.
# impossible   why no such image exists
rules:
  - when: {framework: jax}
    pip: [jax]
    env: {KERAS_BACKEND: jax}
  - when: {framework: jax, cuda: none}
    pip: ["jax[cpu]"]  # Before 0.4.27, only this extra brings in jaxlib.
    unless: [jaxlib]
  - when: {framework: jax, cuda: 12}
    pip: ["jax[cuda12]"]
  - when: {framework: jax, cuda: 13}
    pip: ["jax[cuda13]"]

  # PyPI's torch is a CUDA build, so the CPU builds come from conda-forge.
  - when: {framework: torch}
    env: {KERAS_BACKEND: torch}
  - when: {framework: torch, cuda: none, blas: mkl}
    conda: [pytorch * cpu_mkl*]
  - when: {framework: torch, cuda: none, blas: [openblas, blis, netlib]}
    conda: [pytorch * cpu_generic*]
  - when: {framework: torch, cuda: none, blas: bundled}
    conda: [pytorch * cpu*]
  # torch.compile builds C++ on a CPU, and Triton's launchers in C on a GPU. It came with torch 2.0.
  - when: {framework: torch}
    compiler: gxx
    since: 2023-03-15
    unless: [build-essential, g++, cxx-compiler, compilers, gxx_linux-64, gxx_linux-aarch64]
  # Its version decides its CUDA major: barring the other runtime leads the solver to the right one.
  - when: {framework: torch, cuda: 12}
    pip: [torch]
    limits: [nvidia-cuda-runtime<13]
  - when: {framework: torch, cuda: 13}
    pip: [torch]
    limits: [nvidia-cuda-runtime-cu12<12]

  - when: {framework: tensorflow}
    env: {KERAS_BACKEND: tensorflow}
  - when: {framework: tensorflow, cuda: none, platform: linux-64}
    pip: [tensorflow-cpu]
    unless: [tensorflow, tf-nightly, tf-nightly-cpu]
  - when: {framework: tensorflow, cuda: none, platform: linux-aarch64}
    pip: [tensorflow]
    unless: [tf-nightly]
  - when: {framework: tensorflow, cuda: 12}
    pip: ["tensorflow[and-cuda]"]
    unless: [tf-nightly]
  - when: {framework: tensorflow, cuda: 13}
    impossible: TensorFlow publishes no build for CUDA 13

  - when: {cuda: 12}
    driver: 525
    minor: [nvidia-cuda-runtime-cu12, nvidia-cuda-nvrtc-cu12, nvidia-cuda-nvcc-cu12,
            nvidia-cuda-cupti-cu12, nvidia-nvjitlink-cu12, nvidia-cublas-cu12]
  - when: {cuda: 12, framework: none}
    pip: [nvidia-cuda-runtime-cu12]
  - when: {cuda: 13}
    driver: 580
    capability: 7.5
    minor: [nvidia-cuda-runtime, nvidia-cuda-nvrtc, nvidia-cuda-nvcc, nvidia-cuda-cupti]
  - when: {cuda: 13, framework: none}
    pip: ["nvidia-cuda-runtime>=13,<14"]

  # PyPI's NumPy and SciPy carry their own OpenBLAS; only conda-forge's can load another library.
  - when: {blas: openblas}
    conda: [numpy, scipy, libblas * *openblas]
  - when: {blas: mkl}
    conda: [numpy, scipy, libblas * *mkl]
  - when: {blas: blis}
    conda: [numpy, scipy, libblas * *blis]
  - when: {blas: netlib}
    conda: [numpy, scipy, libblas * *netlib]
  - when: {blas: mkl, platform: linux-aarch64}
    impossible: MKL exists for x86-64 only

  # Left alone, JAX and TensorFlow each reserve most of a GPU, and cannot share it.
  - when: {cuda: [12, 13]}
    env: {XLA_PYTHON_CLIENT_PREALLOCATE: "false", TF_FORCE_GPU_ALLOW_GROWTH: "true"}
