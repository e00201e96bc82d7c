import matplotlib


class Picker:
    """The state of a dialogue that chooses the colours of a detector's image."""

    def __init__(self):
        self.choices = sorted(name for name in matplotlib.colormaps if not name.endswith("_r"))
        self.chosen = "viridis"

    def reverse(self):
        self.chosen = self.chosen[:-2] if self.chosen.endswith("_r") else f"{self.chosen}_r"

    def colour(self, level):
        return matplotlib.colormaps[self.chosen](level)
