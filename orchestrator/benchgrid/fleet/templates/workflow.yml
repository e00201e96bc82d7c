# Plans the matrix, runs each part on a runner that has its hardware, and merges the results.
name: Matrix

# Never add `pull_request`: a fork could then run its own code on the self-hosted runners.
on:
  push:
    branches: [main, master]
  workflow_dispatch:

permissions: {}

concurrency:
  group: matrix-${{ github.ref }}
  cancel-in-progress: true

env:
  REQUIREMENT: <REQUIREMENT>
  MATRIX_FILE: <MATRIX_FILE>
  # Optional: a registry through which the runners share their images.
  BENCHGRID_REGISTRY: ${{ vars.BENCHGRID_REGISTRY }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    permissions:
      contents: read # To check out the matrix.
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Install benchgrid
        run: |
          python3 -m venv "$RUNNER_TEMP/benchgrid"
          "$RUNNER_TEMP/benchgrid/bin/pip" install --quiet "$REQUIREMENT"
      - name: Plan
        id: plan
        run: |
          "$RUNNER_TEMP/benchgrid/bin/benchgrid" lock --check -f "$MATRIX_FILE"
          "$RUNNER_TEMP/benchgrid/bin/benchgrid" plan -f "$MATRIX_FILE" --github --out "$RUNNER_TEMP/plan"
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: run-plan
          path: ${{ runner.temp }}/plan
          overwrite: true

  run:
    name: ${{ matrix.job }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.labels }}
    timeout-minutes: 180
    permissions:
      contents: read # To check out the tests.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: # Add `submodules: recursive` or `lfs: true` if the tests need those.
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: latest-known
          enable-cache: false
      - name: Install benchgrid
        # uv finds a Python of 3.11 or later, or else fetches one. Ubuntu 22.04's own is 3.10.
        run: |
          uv venv --no-project --no-config --seed --python '>=3.11' "$RUNNER_TEMP/benchgrid"
          "$RUNNER_TEMP/benchgrid/bin/pip" install --quiet "$REQUIREMENT"
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: run-plan
          path: ${{ runner.temp }}/plan
      - name: Run
        env:
          JOB: ${{ matrix.job }}
          # A GPU job records its failures, so that `benchgrid why --run ARTIFACT.zip` needs no GPU.
          RECORD: ${{ matrix.record }}
        # With exec, a cancellation reaches benchgrid, which then removes its containers.
        run: |
          exec "$RUNNER_TEMP/benchgrid/bin/benchgrid" run -f "$MATRIX_FILE" --strict ${RECORD:+--record} \
            --plan "$RUNNER_TEMP/plan" --job "$JOB" --out "$RUNNER_TEMP/results"
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: always()
        with:
          name: run-${{ matrix.job }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results

  merge:
    name: Merge
    needs: [plan, run]
    if: always() && needs.plan.result == 'success'
    runs-on: ubuntu-latest
    permissions:
      contents: read # To check out the sources that annotations point into.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 200 # So that the history can name the commits between two runs.
          persist-credentials: false
      - name: Install benchgrid
        run: |
          python3 -m venv "$RUNNER_TEMP/benchgrid"
          "$RUNNER_TEMP/benchgrid/bin/pip" install --quiet "$REQUIREMENT"
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          pattern: run-*
          path: ${{ runner.temp }}/runs
      # A cache cannot be changed, so each run saves a new one, and the next restores the newest by its prefix.
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        continue-on-error: true
        with:
          path: ${{ runner.temp }}/history
          key: benchgrid-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: benchgrid-history-
      - name: Add this run to the history
        continue-on-error: true
        env:
          KEEP_RUNS: 50
          KEEP_MIB: 500
        # The last two runs are kept whatever their size. The history needs no logs and no reports.
        run: |
          kept="$RUNNER_TEMP/history/$GITHUB_RUN_ID/$GITHUB_RUN_ATTEMPT"
          results="$(dirname "$MATRIX_FILE")/results"
          mkdir -p "$kept" "$results"
          ln -s "$RUNNER_TEMP/history" "$results/earlier-workflows"
          (
            cd "$RUNNER_TEMP/runs"
            find . \( -name run.json -o -name plan.json -o -name events.jsonl \) -exec cp --parents -t "$kept" {} +
            cd "$RUNNER_TEMP/history"
            du -sk -- * | sort -k2,2nr |
              awk -v runs="$KEEP_RUNS" -v mib="$KEEP_MIB" '{ kib += $1 } NR > 2 && (NR > runs || kib > 1024 * mib) { print $2 }' |
              xargs -r rm -rf --
          )
          "$RUNNER_TEMP/benchgrid/bin/benchgrid" history -f "$MATRIX_FILE" --out "$RUNNER_TEMP/history.html"
      - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        continue-on-error: true
        with:
          path: ${{ runner.temp }}/history
          key: benchgrid-history-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Merge
        run: |
          "$RUNNER_TEMP/benchgrid/bin/benchgrid" report "$RUNNER_TEMP/runs" -f "$MATRIX_FILE" --github --out "$RUNNER_TEMP/report.html"
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: always()
        with:
          name: report
          path: |
            ${{ runner.temp }}/report.html
            ${{ runner.temp }}/history.html
          overwrite: true
