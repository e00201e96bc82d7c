version: 1
python: "3.12"
axes:
  mode: {plain: {}, strict: {env: {STRICT: 1}}}
pip: [pytest-benchmark]
pass_env: [WAIT]
expect:
  - {test: test_known, reason: known to fail}
suites:
  unit: tests
runners:
  any: {labels: [self-hosted]}
