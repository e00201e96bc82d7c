# Runs the cells that GitHub's own runners can. Only a regression fails a pull request.
name: Matrix

on:
  push:
    branches: ["main"]
  pull_request:
  merge_group:
  schedule: # It runs the cells with `relock`, and keeps the history from expiring.
    - cron: "23 3 * * *"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  REQUIREMENT: "."
  MATRIX_FILE: "matrix.yaml"
  HISTORY: "results/github"
  BENCHGRID_ENGINE: docker

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - &checkout
        uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - &uv
        uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: latest-known
          enable-cache: false
      - &install
        name: Install benchgrid
        run: uv tool install --no-config --python '>=3.11' "$REQUIREMENT"
      - &history
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ env.HISTORY }}
          key: benchgrid-hosted-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: benchgrid-hosted-history-
      - name: Plan
        id: plan
        env:
          BASE: ${{ github.base_ref && format('origin/{0}', github.base_ref) || github.event.merge_group.base_sha }}
        run: |
          benchgrid lock --check -f "$MATRIX_FILE"
          benchgrid plan -f "$MATRIX_FILE" --github --on hosted --since "$BASE" --out "$RUNNER_TEMP/plan"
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
    runs-on: ${{ matrix.arm && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 180
    steps:
      - *checkout
      - *uv
      - *install
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: run-plan
          path: ${{ runner.temp }}/plan
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        id: cache
        if: matrix.lock
        with: &image
          path: ${{ runner.temp }}/image.tar
          key: benchgrid-image-${{ matrix.lock }}
      - name: Load the image, or build it
        id: image
        if: matrix.lock
        continue-on-error: true # The run tries again, and reports the error.
        env:
          CELL: ${{ matrix.cell }}
        run: |
          if [ -f "$RUNNER_TEMP/image.tar" ]; then exec docker load --quiet --input "$RUNNER_TEMP/image.tar"; fi
          built=$(benchgrid build -f "$MATRIX_FILE" --locked "$CELL")
          docker save --output "$RUNNER_TEMP/image.tar" "${built##* }"
      - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: steps.image.outcome == 'success' && steps.cache.outputs.cache-hit != 'true'
        with: *image
      - name: Run
        env:
          JOB: ${{ matrix.job }}
        # With exec, a cancellation reaches benchgrid, which then removes its containers.
        run: |
          exec benchgrid run -f "$MATRIX_FILE" --strict \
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
          key: benchgrid-hosted-history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/pages
          overwrite: true

  # Require this check. GitHub counts a skipped job as passed, so this one is never skipped.
  passed:
    name: Matrix passed
    needs: [plan, merge]
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - if: needs.plan.result != 'success' || (needs.plan.outputs.matrix && needs.merge.result != 'success')
        run: exit 1
