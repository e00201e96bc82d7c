import io
import time
from pathlib import Path

import numpy as np

CACHE = Path("datasets")


def slow_source():
    """Stands for a download."""
    archive = io.BytesIO()
    np.savez(archive, counts=np.random.default_rng(3).poisson(2, (600, 50)))
    archive.seek(0)
    while block := archive.read(16384):
        yield block
        time.sleep(0.15)


def blood_cells():
    path = CACHE / "blood.npz"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for block in slow_source():
                file.write(block)
    with np.load(path) as archive:
        return archive["counts"]


def normalise(counts):
    return counts / counts.sum(axis=1, keepdims=True)


def nearest(query, reference):
    return np.array([np.linalg.norm(reference - row, axis=1).argmin() for row in query])
