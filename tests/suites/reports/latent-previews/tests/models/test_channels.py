from latents import options


def test_there_is_room_for_colour():
    assert options.channels >= 3
