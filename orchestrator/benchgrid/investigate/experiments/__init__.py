"""The experiments of `why`. Each is a module here that sets `EXPERIMENT` to a `base.Experiment`."""

import importlib

from benchgrid.investigate.experiments.base import Experiment

EXPERIMENTS = (
    "own_earlier_run",
    "alone",
    "order",
    "rare_failure",
    "needs",
    "chance",
    "hash_seed",
    "suite_difference",
    "cell_difference",
    "setting_changes",
    "fixed_hash_seed",
    "suite_variables",
)
"""Of those that cost the same, the earlier is tried first."""


def load_experiments() -> list[Experiment]:
    return [importlib.import_module(f"{__name__}.{name}").EXPERIMENT for name in EXPERIMENTS]
