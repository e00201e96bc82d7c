import numpy as np
from droplets import physics
from droplets.storage import Storage


def test_larger_is_faster():
    assert (np.diff(physics.fall_speed(Storage.of([1, 5, 20])).data) > 0).all()


def test_rain_is_out_of_range():
    assert np.isnan(physics.fall_speed(Storage.of(range(100, 123))).data).all()


def test_missing_radii_stay_missing():
    assert np.isnan(physics.fall_speed(Storage.of([np.nan] * 23)).data).all()
