import molfiles
import pytest


def test_water_has_three_atoms():
    assert molfiles.positions(molfiles.SAMPLES / "water.xyz").shape == (3, 3)


def test_triple_bond():
    atoms = molfiles.positions(molfiles.SAMPLES / "nitrogen.geom")
    assert molfiles.bond_length(atoms, 0, 1) == pytest.approx(1.098)
