"""The experiments of `why`. Each is a module here that sets `EXPERIMENT` to a `base.Experiment`."""

import importlib

from benchgrid.causes.experiments.base import Experiment

EXPERIMENTS = (
    "own_earlier_run",
    "alone",
    "needs",
    "chance",
    "unfilled_memory",
    "concurrency",
    "hunt_settings",
    "order",
    "order_beside_flake",
    "hash_seed",
    "suite_difference",
    "cell_difference",
    "seeds",
    "other_runs",
    "rare_failure",
    "usual_order",
    "setting_changes",
    "fixed_hash_seed",
    "suite_variables",
    "hunt_repeats",
    "earlier_dates",
    "earlier_commits",
    "garbage_left_behind",
    "leaked_state",
    "conditions",
)
"""Of those that cost the same, the earlier is tried first."""


def load_experiments() -> list[Experiment]:
    return [importlib.import_module(f"{__name__}.{name}").EXPERIMENT for name in EXPERIMENTS]
