from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).parent / "samples"


def positions(path):
    header = 2 if path.suffix == ".xyz" else 0
    return np.loadtxt(path, skiprows=header, usecols=(1, 2, 3))


def bond_length(atoms, first, second):
    return np.linalg.norm(atoms[first] - atoms[second])
