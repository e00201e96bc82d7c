import datetime

import jax
import pytest


@pytest.fixture
def key():
    return jax.random.key(datetime.date.today().toordinal())
