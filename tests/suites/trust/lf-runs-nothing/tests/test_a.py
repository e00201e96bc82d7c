def test_ok():
    pass


def test_old():
    raise AssertionError
