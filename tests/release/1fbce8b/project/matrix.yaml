version: 1
python: "3.12"
axes:
  mode:
    plain: {}
    strict: {env: {STRICT: 1}}
project: .
extras: [extra]
groups: [timing]
resolution: highest
constraints: constraints.txt
prerelease: false
relock: false
from_pypi: [pytest]
indexes:
  ours: {url: "https://wheels.example.org/simple", packages: [kernels]}
args: [--strict-markers]
pass_env: [WAIT]
include:
  - {mode: plain, allow_failure: true}
suites:
  unit: {path: tests, shards: 2, gpu_count: 1}
  examples: {scripts: examples/*.py, when: {mode: plain}}
  smoke: {command: python -c "import sample", when: {mode: plain}}
runners:
  any: {labels: [self-hosted]}
