# An attention test that fails on GPUs only, and workers that die when forked after JAX has started.
pip: [keras]
timeout: 60

axes:
  framework: [jax, torch, tensorflow]
  cuda: [none, 12, 13]
  precision: [highest, tf32]

exclude:
  - {framework: tensorflow, cuda: 13}  # TensorFlow has no build for CUDA 13.

suites:
  attention: test_attention.py
  fork:
    path: test_fork.py
    when: {framework: jax, precision: highest}
    timeout: 20
