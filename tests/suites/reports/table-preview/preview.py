import shutil

CELL = 7


def render(table):
    """As much of the table as fits on the screen."""
    width, height = shutil.get_terminal_size()
    shown = table[: height - 1, : width // CELL]
    lines = ["".join(f"{value:{CELL}.1f}" for value in row) for row in shown]
    return [*lines, f"{len(table)} rows"]
