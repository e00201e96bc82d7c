# The cells of `nox -s gpu`. Those that matter most come first, in case time runs out.
pip: [numpy]
timeout: 120

axes:
  setup:
    plain: {}
    pair: {}
    preallocated: {env: {XLA_PYTHON_CLIENT_PREALLOCATE: true, TF_FORCE_GPU_ALLOW_GROWTH: false}}
    hidden: {}
  precision: [default, highest, tf32]
  framework:
    jax: {}
    torch: {}
    tensorflow: {pip: [numpy<2.6]}  # TensorFlow 2.22 accepts NumPy 2.6, and cannot be imported with it.
  cuda: [none, 12, 13]

exclude:
  - {framework: tensorflow, cuda: 13}
  - {framework: torch, setup: preallocated}  # torch reserves no memory in advance.
  - {setup: [pair, preallocated, hidden], precision: [highest, tf32]}
  - {setup: [pair, preallocated, hidden], cuda: none}
  - {precision: [highest, tf32], cuda: none}

suites:
  plain:
    path: [test_devices.py::test_one_gpu, test_memory.py, test_fork.py]
    when: {setup: plain, precision: default, cuda: [12, 13]}
  cpu:
    path: [test_devices.py::test_no_gpu, test_precision.py::test_layers]
    when: {cuda: none}
  highest:
    path: [test_precision.py::test_nothing_is_rounded, test_precision.py::test_layers]
    when: {precision: highest}
  tf32:
    path: test_precision.py::test_a_product_is_rounded
    when: {precision: tf32}
  pair:
    path: test_devices.py::test_two_gpus
    gpu_count: 2
    when: {setup: pair}
  preallocated:
    path: test_memory.py
    when: {setup: preallocated}
  hidden:
    path: test_hidden.py
    when: {setup: hidden}
