pip: [numpy==2.2.6, pytest-xdist==3.8.0]
suites:
  unit: {path: tests, args: -n 2}
