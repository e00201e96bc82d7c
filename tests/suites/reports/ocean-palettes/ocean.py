from matplotlib import cm
from matplotlib.colors import LinearSegmentedColormap

STOPS = {"depth": ["#e0f7fa", "#01579b"], "salinity": ["#1b5e20", "#fffde7"]}
PALETTES = {name: LinearSegmentedColormap.from_list(name, stops) for name, stops in STOPS.items()}

for name, palette in PALETTES.items():
    cm.register_cmap(f"ocean.{name}", palette)
