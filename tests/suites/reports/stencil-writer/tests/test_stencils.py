import subprocess
import sys
from pathlib import Path

import numpy as np
import stencils


def test_fourth_derivative():
    np.testing.assert_allclose(stencils.weights(4), [1, -4, 6, -4, 1])


def test_command_prints_the_weights():
    command = Path(sys.executable).name.replace("python", "stencil")
    assert subprocess.check_output([command, "2"], text=True) == "1 -2 1\n"
