from prep import scale


def test_ends():
    assert scale.to_unit_range([[2], [4], [6]]).tolist() == [[0], [0.5], [1]]
