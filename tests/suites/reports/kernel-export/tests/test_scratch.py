import pytest
from kernels.scratch import Scratch


def test_folders_differ():
    assert Scratch().path != Scratch().path


def test_nothing_outlives_the_process():
    path = Scratch().path
    Scratch.sweep()
    assert not path.exists()
    with pytest.raises(RuntimeError):
        Scratch()
