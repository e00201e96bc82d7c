from picker import Picker


def test_fresh_dialogue():
    picker = Picker()
    assert picker.chosen in picker.choices
    assert len(picker.choices) == 90


def test_reversing_swaps_the_ends():
    picker = Picker()
    lowest = picker.colour(0.0)
    picker.reverse()
    assert picker.colour(1.0) == lowest
