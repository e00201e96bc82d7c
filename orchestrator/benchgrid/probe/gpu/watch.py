"""Keeps a fault on the GPU with the test that caused it, and notes what each test took of the card.

A kernel's fault shows only in a later call, and then in every call until the process ends. So the probe waits for the
GPU after each phase. The supervisor blames the phase in which it hears of a fault, and starts a new process.
"""

from __future__ import annotations

from ..frameworks import gpu_counters
from ..frameworks.base import GpuCounters
from ..originals import Original
from ..protocol.events import GpuFault, GpuMemory
from ..protocol.execution import Execution
from ..protocol.framing import Sender
from .driver import DRIVER, flush_printed
from .use import USE_LOG

_SECONDS_BETWEEN_MEASURES = 0.1
_NOTHING = GpuCounters(allocations=0, held=0, peak=0)


class GpuWatch:
    """It does nothing in a process that can see no GPU, or in a fork."""

    def __init__(self, sender: Sender, *, has_gpu: bool) -> None:
        self._sender, self._has_gpu = sender, has_gpu
        self._fault: str | None = None
        self._counters = _NOTHING
        self._most_in_use, self._next_measure = 0, 0.0

    def check(self) -> None:
        """Waits for the GPU, and reports the first fault. The process goes on, so that the test is torn down."""
        if self._has_gpu and not self._fault and not self._sender.in_child:
            self._fault = DRIVER.fault()
            if self._fault:
                flush_printed()
                self._sender.send(GpuFault(self._fault))

    def end_if_dead(self, details: str = "") -> None:
        """Ends the process if its context is unusable. `details` has any traceback of the work that did that."""
        self.check()
        if self._fault and not self._sender.in_child:
            self._sender.send(GpuFault(self._fault, details))
            USE_LOG.finish()
            Original.exit(1)

    def after_import(self, details: str = "") -> None:
        self.end_if_dead(details)
        if DRIVER.has_had_context:
            self._counters = gpu_counters() or _NOTHING

    def after_test(self, execution: Execution) -> None:
        self.end_if_dead(execution.details)
        if not DRIVER.has_had_context:
            return
        USE_LOG.update()
        before, self._counters = self._counters, gpu_counters() or _NOTHING
        # The counters are never reset, since tests read them too. So only a new peak is known to be this test's.
        if self._counters.peak and self._counters.peak != before.peak:
            execution.gpu_peak = self._counters.peak
        execution.used_gpu = bool(execution.gpu_peak) or self._counters.allocations > before.allocations
        if Original.monotonic() >= self._next_measure:
            self._measure()

    def finish(self) -> None:
        """Takes the last measures, while the frameworks still have their counts."""
        self._measure()
        USE_LOG.finish()

    def _measure(self) -> None:
        """Reports a new peak of the card's memory. Frameworks keep what they have once taken, so few are missed."""
        if DRIVER.has_had_context and not self._sender.in_child:
            self._next_measure = Original.monotonic() + _SECONDS_BETWEEN_MEASURES
            in_use = DRIVER.memory_in_use()
            if in_use > self._most_in_use:
                self._most_in_use = in_use
                self._sender.send(GpuMemory(in_use))
