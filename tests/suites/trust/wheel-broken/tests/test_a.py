import mylib


def test_f():
    assert mylib.f() == 1
