"""Times benchgrid beside what people use now: `nox -s speed -- [ROW...] [--runs N] [--engine NAME]`.

The contenders of a row take turns, so that a slow spell of the machine falls on all of them.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from cold import cold_builds
from experiments import bisect_numpy, one_package_changed, why_on_a_hash_seed, why_on_haiku
from race import Race
from warm import (
    compile_cache,
    isolation,
    listing,
    one_test,
    repeats,
    shipped_cells,
    six_environments,
    trivial_tests,
)

ROWS = {
    "change": one_package_changed,
    "why": why_on_haiku,
    "seed": why_on_a_hash_seed,
    "bisect": bisect_numpy,
    "cells": shipped_cells,
    "environments": six_environments,
    "trivial": trivial_tests,
    "one": one_test,
    "cold": cold_builds,
    "cache": compile_cache,
    "repeats": repeats,
    "list": listing,
    "isolation": isolation,
}


def medians(race: Race, runs: int) -> dict[str, dict[str, float]]:
    """Each contender's median of each quantity."""
    contenders = race.baselines | race.ours
    samples: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in contenders}
    for run in range(1, runs + 1):
        for name in contenders if run % 2 else reversed(contenders):
            figures = contenders[name]()
            print(f"  run {run}, {name}: {written(figures)}", file=sys.stderr, flush=True)
            for unit, figure in figures.items():
                samples[name][unit].append(figure)
    return {
        name: {unit: statistics.median(each) for unit, each in of.items()} for name, of in samples.items()
    }


def written(figures: dict[str, float]) -> str:
    return ", ".join(f"{figure:.2f} {unit}" for unit, figure in figures.items())


def print_ratios(row: str, race: Race, found: dict[str, dict[str, float]]) -> None:
    for ours in race.ours:
        for baseline in race.baselines:
            ratios = ", ".join(f"{found[ours][unit] / of:.2f}" for unit, of in found[baseline].items())
            sides = f"{ours}: {written(found[ours])} | {baseline}: {written(found[baseline])}"
            print(f"| {row} | {sides} | {ratios} | {race.target} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s speed --", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default, all")
    parser.add_argument("--runs", type=int, default=5, help="of each contender (default: 5)")
    parser.add_argument("--engine", action="append", choices=["local", "docker"], help="by default, both")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}. Choose from {', '.join(ROWS)}.")

    # An installed benchgrid has its bytecode, and so do the tools that it is timed against.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print("| Row | benchgrid | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    for row in options.rows or ROWS:
        with tempfile.TemporaryDirectory(prefix="speed-") as folder:
            for race in ROWS[row](Path(folder), options.engine or ["local", "docker"]):
                print_ratios(row, race, medians(race, options.runs))


main()
