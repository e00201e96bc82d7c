import atexit
import shutil
import tempfile
from pathlib import Path


class Scratch:
    """A folder that lasts until the interpreter exits."""

    live = set()  # noqa: RUF012

    def __init__(self):
        if self.live is None:
            raise RuntimeError("the interpreter is shutting down")
        self.path = Path(tempfile.mkdtemp())
        self.live.add(self.path)

    @classmethod
    def sweep(cls):
        paths, cls.live = cls.live, None
        for path in paths or ():
            shutil.rmtree(path, ignore_errors=True)


atexit.register(Scratch.sweep)
