import numpy as np


def chord(radius, offset):
    return 2 * np.sqrt(radius**2 - offset**2)


def flat_rays(pixels):
    x, y = np.meshgrid(*[np.linspace(-1, 1, pixels)] * 2)
    return np.stack([x, y, np.ones_like(x)], axis=-1)


def dome_rays(pixels):
    x, y = np.meshgrid(*[np.linspace(-1, 1, pixels)] * 2)
    radius = np.hypot(x, y)
    tilt = radius * np.pi / 2
    rays = np.stack([np.sin(tilt) * x / radius, np.sin(tilt) * y / radius, np.cos(tilt)], axis=-1)
    return np.nan_to_num(rays)
