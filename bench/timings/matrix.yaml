# How fast each BLAS and each of Keras's back ends is on this machine: `nox -s bench -- -f bench/timings`.
# The first cell is the baseline. It has every suite, and each other cell differs from it in one axis.
axes:
  framework: [jax, torch, tensorflow]
  blas: [openblas, mkl, blis]
exclude:
  - {framework: [torch, tensorflow], blas: [mkl, blis]}
pip: [pytest-benchmark]
suites:
  blas: {path: test_blas.py, when: {framework: jax}}
  keras: {path: test_keras.py, when: {blas: openblas}, pip: [keras]}
  haiku: {path: test_haiku.py, when: {framework: jax, blas: [openblas, mkl]}, pip: [dm-haiku]}
