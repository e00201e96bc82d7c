import numpy as np


def add_qubit(amplitudes):
    state = np.array(amplitudes, dtype=complex)
    size = len(state)
    state.resize(2 * size)
    return state
