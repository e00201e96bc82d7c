"""What a new axis or a new framework must get right."""

import importlib
import pkgutil

import pytest

from benchgrid import axes, frameworks
from benchgrid.axes import AXES, DEFAULTS, claims
from benchgrid.axes.base import Axis, Fit
from benchgrid.matrix.cell import Cell
from benchgrid.probe import frameworks as in_probe
from benchgrid.probe import libraries
from benchgrid.probe.frameworks.base import FrameworkAdapter


def modules_of(package):
    return {module.name for module in pkgutil.iter_modules(package.__path__)}


def test_every_axis_is_listed():
    for name in modules_of(axes):
        importlib.import_module(f"benchgrid.axes.{name}")
    assert {type(axis) for axis in AXES.values()} == set(Axis.__subclasses__())


@pytest.mark.parametrize("name", AXES)
def test_an_axis_allows_its_default_and_its_aliases_and_reports_on_no_facts(name):
    axis = AXES[name]
    for typed in [axis.default, *axis.values, *axis.aliases]:
        assert axis.allows(axis.spell(typed)), typed
    assert claims.beside_observations(DEFAULTS, [name], {}) == [(name, axis.default, "")]


def test_every_rule_names_values_that_exist():
    for axis in AXES.values():
        for rule in axis.rules:
            for name in rule.when.keys() - {"platform"}:
                wanted = rule.when[name]
                assert set([wanted] if isinstance(wanted, str) else wanted) <= set(AXES[name].values), rule


def test_each_framework_has_a_descriptor_and_an_adapter():
    assert modules_of(frameworks) - {"base"} == set(frameworks.FRAMEWORKS) == set(in_probe.FRAMEWORKS)
    assert modules_of(in_probe) - {"base"} == set(in_probe.LIBRARIES)


@pytest.mark.parametrize("name", frameworks.FRAMEWORKS)
def test_a_descriptor_promises_the_simulation_of_tf32_only_if_the_adapter_has_it(name):
    has_it = type(in_probe.FRAMEWORKS[name]).simulate_tf32 is not FrameworkAdapter.simulate_tf32
    assert frameworks.FRAMEWORKS[name].simulates_tf32 == has_it


def test_preallocation_is_off_in_a_cuda_image_and_in_its_cells():
    values = DEFAULTS | {"cuda": "12.8"}
    off = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    assert [rule.env for rule in axes.rules_for(values) if rule.env] == [off]
    assert off.items() <= claims.variables(Cell({}, values), Fit("linux-64"), {}).items()


def test_the_probe_knows_the_file_of_each_blas():
    files = {
        "bundled": "/env/site-packages/numpy.libs/libscipy_openblas64_.so",
        "openblas": "/env/lib/libopenblasp-r0.3.30.so",
        "mkl": "/env/lib/libmkl_rt.so.2",
        "blis": "/env/lib/libblis.so.4.0.0",
        "netlib": "/env/lib/libblas.so.3.11.0",
    }
    assert [libraries.blas([files[value]]) for value in AXES["blas"].values] == list(AXES["blas"].values)
