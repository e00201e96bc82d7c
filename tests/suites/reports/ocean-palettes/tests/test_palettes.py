import ocean
from matplotlib import cm
from matplotlib.colors import to_hex


def test_deep_water_is_dark():
    assert to_hex(ocean.PALETTES["depth"](1.0)) == "#01579b"


def test_palettes_are_found_by_name():
    for name, palette in ocean.PALETTES.items():
        assert cm.get_cmap(f"ocean.{name}") is palette


def test_palettes_are_smooth():
    assert {palette.N for palette in ocean.PALETTES.values()} == {256}
