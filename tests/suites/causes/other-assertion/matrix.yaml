axes:
  blas: [openblas, netlib]
pip: [scipy==1.13.1, numpy<2.1, hypothesis]
suites: {tests: test_total.py}
