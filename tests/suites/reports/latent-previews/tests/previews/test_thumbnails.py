from latents import images


def test_blank_is_grey():
    assert images.thumbnail(images.blank(2)).tolist() == [[127, 127], [127, 127]]


def test_size_is_kept():
    assert images.thumbnail(images.blank(5)).shape == (5, 5)
