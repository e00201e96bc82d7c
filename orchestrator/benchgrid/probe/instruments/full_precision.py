"""Turns TF32 off for `precision: highest`, where no environment variable can.

It is done in each framework that the tests import, since the cell's own need not be the only one.
"""

from __future__ import annotations

import functools

from ..frameworks import FRAMEWORKS
from ..protocol.facts import Facts
from .base import Instrument


class FullPrecision(Instrument):
    is_optional = True
    needs_pytest = False

    @staticmethod
    def prove(framework: str) -> Facts:
        """Sets the switch for the products that are then observed."""
        if framework in FRAMEWORKS:
            FRAMEWORKS[framework].disable_tf32()
        return {}

    def install(self) -> None:
        for name in FRAMEWORKS:
            self.context.after_import(name, functools.partial(_disable_tf32, name))


def _disable_tf32(name: str, module: object) -> None:
    FRAMEWORKS[name].disable_tf32()


INSTRUMENT = FullPrecision
