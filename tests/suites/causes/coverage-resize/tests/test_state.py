from qstate import add_qubit


def test_new_qubit_starts_at_zero():
    assert add_qubit([0.6, 0.8]).tolist() == [0.6, 0.8, 0, 0]
