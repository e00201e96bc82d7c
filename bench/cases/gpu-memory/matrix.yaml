# TensorFlow feeds the data and Haiku trains. With their defaults, each reserves most of the GPU.
framework: jax

axes:
  cuda:
    none: {pip: [dm-haiku, tensorflow-cpu]}
    12: {pip: [dm-haiku, "tensorflow[and-cuda]"]}
    13: {pip: [torch]}  # TensorFlow has no build for CUDA 13, so torch competes with JAX there.
  preallocation:
    "off": {}
    "on": {env: {XLA_PYTHON_CLIENT_PREALLOCATE: true, TF_FORCE_GPU_ALLOW_GROWTH: false}}

suites:
  training:
    path: test_training.py
    when: {cuda: [none, 12]}
  torch:
    path: test_beside_torch.py
    when: {cuda: 13}
