"""Turns TF32 off for `precision: highest`, where no environment variable can.

Under XLA, TensorFlow asks only its own switch. It is set whenever TensorFlow is imported, since the cell's
framework need not be the only one.
"""

from __future__ import annotations

from ..frameworks import tensorflow
from ..protocol.facts import Facts
from .base import Instrument


class FullPrecision(Instrument):
    is_optional = True
    needs_pytest = False

    @staticmethod
    def prove(framework: str) -> Facts:
        """Sets the switch for the products that are then observed."""
        if framework == "tensorflow":
            tensorflow.disable_tf32()
        return {}

    def install(self) -> None:
        self.context.after_import("tensorflow", lambda _: tensorflow.disable_tf32())


INSTRUMENT = FullPrecision
