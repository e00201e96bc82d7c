# Which GPUs the makers' builds run on. The least driver for each CUDA major is in axes/cuda.py.

# The compute capability of a card, for `plan`, which knows a runner's card only by its name.
# Source: NVIDIA, "CUDA GPU Compute Capability".
cards:
  3.7: [k80]
  5.2: [m40, m60, gtx980]
  6.0: [p100, gp100]
  6.1: [p4, p40, gtx1060, gtx1070, gtx1080, titanxp]
  7.0: [v100, v100s, gv100, titanv]
  7.5: [t4, t4g, gtx1650, gtx1660, rtx2060, rtx2070, rtx2080, titanrtx,
        quadrortx4000, quadrortx5000, quadrortx6000, rtx8000]
  8.0: [a30, a100, a800]
  8.6: [a2, a10, a10g, a16, a40, a4000, a5000, a6000, rtx3060, rtx3070, rtx3080, rtx3090]
  8.9: [l4, l40, l40s, rtx4060, rtx4070, rtx4080, rtx4090, rtx4000ada, rtx5000ada, rtx6000ada]
  9.0: [h100, h200, h800, gh200]
  10.0: [b200, gb200]
  10.3: [b300, gb300]
  12.0: [rtx5060, rtx5070, rtx5080, rtx5090, rtxpro6000]
  12.1: [gb10]

# Each entry is a range of builds, oldest first within a package. A build that no entry matches is not judged.
#
# packages, versions   what it applies to
# variant              what follows the `+` in the version; by default nothing, as on PyPI
# platform             by default, any
# beside               the start of another package's name, which tells the maker's wheel from conda-forge's build
# framework            if set, the cells of other frameworks are not judged by it
# lowest               the lowest compute capability
# highest_major        the highest major capability for which it has machine code
# has_ptx              whether the driver can compile it for a later card
# has_cuda             false for a build that runs on no GPU
builds:
  - &torch
    name: torch
    packages: [torch]
    versions: ">=1.13,<2.1"
    platform: linux-64
    beside: nvidia-
    framework: torch
    lowest: 3.7
    highest_major: 8
    source: pytorch/builder, manywheel/build_cuda.sh on the release branches
  - <<: *torch
    versions: ">=2.1,<2.8"
    lowest: 5.0
    highest_major: 9
    source: pytorch/builder, manywheel/build_cuda.sh up to 2.5, and users' reports for 2.6 and 2.7
  - <<: *torch
    versions: ">=2.8,<2.11"
    lowest: 7.0
    highest_major: 12
    source: pytorch/pytorch, .ci/manywheel/build_cuda.sh, and the kernels in the wheel of 2.10.0
  - &newest-torch
    <<: *torch
    versions: ">=2.11"
    lowest: 7.5
    highest_major: null
    source: pytorch/pytorch, .ci/manywheel/build_env_setup.py
  - <<: *newest-torch
    platform: linux-aarch64
    lowest: 8.0
  - <<: *torch
    versions: ">=2.6"
    variant: cu126
    lowest: 5.0
    highest_major: 9
    source: pytorch/pytorch, RELEASE.md
  - <<: *torch
    versions: ">=2.8,<2.11"
    variant: cu128
    lowest: 7.0
    highest_major: 12
    source: pytorch/pytorch, .ci/manywheel/build_cuda.sh
  - <<: *newest-torch
    variant: cu128

  - name: JAX
    packages: [jax-cuda12-plugin]
    framework: jax
    lowest: 5.2
    source: MIN_COMPUTE_CAPABILITY in jax/_src/xla_bridge.py

  - &tensorflow
    name: TensorFlow
    packages: [tensorflow]
    versions: ">=2.15,<2.17"
    platform: linux-64
    framework: tensorflow
    lowest: 5.0
    highest_major: 9
    has_ptx: true
    source: "\"What's new in TensorFlow 2.17\""
  - <<: *tensorflow
    versions: ">=2.17,<2.23"
    lowest: 6.0
    source: the kernels in the wheel of 2.22.0, and "What's new in TensorFlow 2.17"
  - name: TensorFlow
    packages: [tensorflow, tf-nightly]
    platform: linux-aarch64
    framework: tensorflow
    has_cuda: false
    source: tensorflow/docs, site/en/install/pip.md

  - &cudnn
    name: cuDNN
    packages: [nvidia-cudnn-cu12, nvidia-cudnn-cu13, cudnn]
    versions: "<9.11"
    lowest: 5.0
    source: NVIDIA, the cuDNN support matrices of 8.9 to 9.10.2, and the kernels in the wheel of 9.10.2
  - <<: *cudnn
    versions: ">=9.11"
    lowest: 7.5
    source: >-
      NVIDIA, the cuDNN support matrix of 9.17; the kernels of libcudnn_ops in the wheel of 9.29; and torch's own
      check in torch/backends/cudnn, which names 9.11
