"""A trial's digest covers all that it says, and stays the same from release to release."""

from dataclasses import fields, replace

import pytest

from benchgrid.axes.base import Fit
from benchgrid.engines.protocol import Environment
from benchgrid.matrix.cell import Cell, Driver
from benchgrid.run import secrets
from benchgrid.run.trial import Cache, Placement, Trial

PLACEMENT = Placement(
    Cell({}, {"cpu": "any"}), Fit("linux-64"), None, Environment("e", "python", "linux-64"), "local", "EPYC"
)
TRIAL = Trial(PLACEMENT, "sources", {"A": "1"}, 300.0)
OTHER_VALUES = {
    "placement": replace(PLACEMENT, cpu_model="Xeon"),
    "sources": "edited",
    "variables": {"A": "2"},
    "timeout": 1.0,
    "gpu_count": 2,
    "private_variables": "a hash",
    "not_passed": ("TOKEN",),
    "instruments": ("tf32",),
    "instrument_settings": {"fill": {"value": 0}},
    "targets": ("tests",),
    "arguments": ("-x",),
    "driver": Driver.SCRIPTS,
    "command": "make test",
    "collects_only": True,
    "only": (),
    "first": ("t.py",),
    "shard": {"number": 1, "count": 2, "milliseconds": {}},
    "select": ("t.py",),
    "tests": (),
    "files": (),
    "repeat": 2,
    "is_repeated": True,
    "hash_seed": 5,
    "expected": ("test_known",),
    "shuffle": 0,
    "in_one_process": True,
    "defers_benchmarks": True,
    "is_speculative": True,
    "caches": (Cache.COMPILED,),
}


@pytest.mark.parametrize("name", [field.name for field in fields(Trial)])
def test_every_field_changes_the_digest(name):
    assert replace(TRIAL, **{name: OTHER_VALUES[name]}).digest != TRIAL.digest


def test_the_digest_of_a_stored_trial_stays_as_it_is():
    """If it changed, a run that an earlier release began would start over when it is resumed."""
    assert TRIAL.digest[:16] == "126ca7e423c1caa0"


def test_a_private_value_hashes_alike_on_one_machine_and_otherwise_on_another(tmp_path, monkeypatch):
    def hashed(machine, value):
        monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path / machine))
        return secrets.salted_hash({"TOKEN": value})

    assert hashed("here", "1") == hashed("here", "1")
    assert len({hashed("here", "1"), hashed("here", "2"), hashed("there", "1")}) == 3
