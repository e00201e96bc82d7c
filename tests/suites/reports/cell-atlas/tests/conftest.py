import atlas
import pytest


@pytest.fixture
def blood():
    return atlas.blood_cells()
