from latents import options

options.accelerate = False

from latents import images  # noqa: E402


def test_decoding_enlarges():
    assert images.decode(images.blank(2)).shape == (3, 16, 16)
