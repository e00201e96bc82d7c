import numpy as np


def energies(hamiltonian):
    return np.linalg.eigvalsh(hamiltonian)


def gap(hamiltonian):
    lowest, second = energies(hamiltonian)[:2]
    return second - lowest


def draw(hamiltonian):
    from matplotlib.figure import Figure

    axes = Figure().subplots()
    for energy in energies(hamiltonian):
        axes.plot([0, 1], [energy, energy])
    return axes
