import pytest

PILE = []


@pytest.mark.parametrize("i", range(7))
def test_add(i):
    PILE.append(i)


def test_room_is_left():
    assert len(PILE) < 7
