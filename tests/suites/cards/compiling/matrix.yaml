framework: jax
cuda: 13
suites: {s: {path: test_models.py, shards: auto}}
