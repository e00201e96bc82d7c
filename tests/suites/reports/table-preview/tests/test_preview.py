import shutil

import numpy as np
import preview


def test_small_table_is_whole():
    assert preview.render(np.eye(2)) == ["    1.0    0.0", "    0.0    1.0", "2 rows"]


def test_footer_counts_hidden_rows():
    assert preview.render(np.zeros((500, 2)))[-1] == "500 rows"


def test_big_table_fills_the_screen():
    screen = shutil.get_terminal_size()
    lines = preview.render(np.ones((120, 30)))
    assert len(lines) == screen.lines
    assert screen.columns - len(lines[0]) in range(preview.CELL)
