# Runs the cells that need your own hardware. A fork can add a workflow that asks for the same runners,
# so limit their group to this file, or else require approval for all external contributors.
name: Matrix on self-hosted runners

on: # Never add `pull_request`.
  push:
    branches: ["main"]
  schedule: # It runs the cells with `relock`, and keeps the history from expiring.
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      commit:
        description: The full hash of a pull request's commit, which you have read

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ inputs.commit }}

env:
  REQUIREMENT: "."
  MATRIX_FILE: "matrix.yaml"
  HISTORY: "results/github"
  BENCHGRID_ENGINE: docker
  # Optional: a registry through which the runners share their images.
  BENCHGRID_REGISTRY: ${{ !inputs.commit && vars.BENCHGRID_REGISTRY || '' }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - name: Refuse a branch, which could move after it was read
        if: inputs.commit
        env:
          COMMIT: ${{ inputs.commit }}
        run: '[[ $COMMIT =~ ^[0-9a-f]{40}$ ]] || { echo "::error::Give all 40 digits of a hash."; exit 1; }'
      - &checkout
        uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: ${{ inputs.commit }}
          fetch-depth: 0
          persist-credentials: false
      - &uv
        uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: latest-known
          enable-cache: false
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - &install
        name: Install benchgrid
        run: uv tool install --no-config --python '>=3.11' "$REQUIREMENT"
      - &history
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ env.HISTORY }}
          key: benchgrid-self-hosted-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: benchgrid-self-hosted-history-
      - name: Plan
        id: plan
        env:
          BASE: ${{ inputs.commit && github.sha }}
        run: |
          benchgrid lock --check -f "$MATRIX_FILE"
          benchgrid plan -f "$MATRIX_FILE" --github --on self-hosted --since "$BASE" --out "$RUNNER_TEMP/plan"
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: steps.plan.outputs.matrix
        with:
          name: run-plan
          path: ${{ runner.temp }}/plan
          overwrite: true

  run:
    name: ${{ matrix.job }}
    needs: plan
    if: needs.plan.outputs.matrix
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.labels }}
    timeout-minutes: 180
    steps:
      - *checkout
      - *uv
      - *install
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: run-plan
          path: ${{ runner.temp }}/plan
      - name: Run
        env:
          JOB: ${{ matrix.job }}
          RECORD: ${{ matrix.record }} # A GPU's failures can then be traced without one.
        # With exec, a cancellation reaches benchgrid, which then removes its containers.
        run: |
          exec benchgrid run -f "$MATRIX_FILE" --strict ${RECORD:+--record} \
            --plan "$RUNNER_TEMP/plan" --job "$JOB" --out "$RUNNER_TEMP/results"
      - name: Look for the causes
        if: failure()
        continue-on-error: true
        run: exec benchgrid why -f "$MATRIX_FILE" --run "$RUNNER_TEMP/results" --budget 5m
      - name: Look for a patch
        if: failure()
        continue-on-error: true
        run: exec benchgrid fix -f "$MATRIX_FILE" --run "$RUNNER_TEMP/results" --budget 5m >/dev/null
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: always()
        with:
          name: run-${{ matrix.job }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results
      - name: Leave nothing that a pull request has built
        if: always() && inputs.commit
        run: env -u BENCHGRID_ENGINE benchgrid clean

  merge:
    name: Merge
    needs: [plan, run]
    if: ${{ !cancelled() && needs.plan.outputs.matrix }}
    runs-on: ubuntu-24.04
    steps:
      - *checkout
      - *uv
      - *install
      - *history
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          pattern: run-*
          path: ${{ runner.temp }}/runs
      - name: Merge
        run: benchgrid report "$RUNNER_TEMP/runs" -f "$MATRIX_FILE" --github --out "$RUNNER_TEMP/pages/report.html"
      - name: Draw the history
        if: ${{ !cancelled() }}
        continue-on-error: true
        run: benchgrid history -f "$MATRIX_FILE" --out "$RUNNER_TEMP/pages/history.html"
      - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: ${{ !cancelled() && (github.event_name == 'push' || github.event_name == 'schedule') }}
        with:
          path: ${{ env.HISTORY }}
          key: benchgrid-self-hosted-history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/pages
          overwrite: true
