"""Simulates TF32 on a CPU. It is the format in which recent NVIDIA GPUs multiply float32 values.

TF32 has the exponent of float32 and 10 of its 23 mantissa bits. Only the inputs of a product are
rounded, here to nearest with ties to even; the sums stay in float32.
"""

from __future__ import annotations

from ..frameworks import FRAMEWORKS
from ..protocol.facts import Facts
from .base import Instrument, UnavailableError


class Tf32(Instrument):
    is_optional = True
    needs_pytest = False

    @staticmethod
    def prove(framework: str) -> Facts:
        try:
            FRAMEWORKS[framework].simulate_tf32()
        except NotImplementedError as error:
            raise UnavailableError(str(error)) from error
        rounded = FRAMEWORKS[framework].observe_tf32()
        for operation, is_rounded in rounded.items():
            if not is_rounded:
                raise UnavailableError(f"{operation} was not rounded")
        return {"tf32": rounded}

    def install(self) -> None:
        framework = self.context.request.framework
        self.context.after_import(framework, lambda _: FRAMEWORKS[framework].simulate_tf32())


INSTRUMENT = Tf32
