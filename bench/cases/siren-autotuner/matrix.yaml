# Training with sine activations sometimes dies while XLA compiles it for an A100.
# The failure is at compile time, so each repeat needs a new process: run it with --repeat 20 --fresh.
framework: jax

axes:
  cuda: [12]
  gpu: [a100, rtx3080]
  precision: [default, highest]

include:
  - {cuda: 12, as_of: 2024-02-20, pip: [jax==0.4.24, jaxlib==0.4.24]}
  - {cuda: none, precision: highest, as_of: 2024-02-20, pip: [jax==0.4.24, jaxlib==0.4.24]}
  - {cuda: none, precision: tf32, as_of: 2024-02-20, pip: [jax==0.4.24, jaxlib==0.4.24]}
  # The report's JAX has no build for CUDA 13. These show whether a later one fails too, on any card.
  - {cuda: 13, precision: default}
  - {cuda: 13, precision: highest}

suites:
  siren: test_siren.py
