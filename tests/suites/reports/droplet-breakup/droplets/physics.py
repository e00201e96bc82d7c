import numpy as np

from .storage import Storage


def fall_speed(radii):
    """NaN where a droplet is outside the fitted range."""
    return Storage(np.where(radii.data < 40, 0.012 * radii.data**2, np.nan))


def fragments(volumes, smallest):
    count = Storage.allocate(volumes.data.size)
    count *= 0
    count += Storage(volumes.data // smallest)
    return count
