"""Chooses the number of shards for `shards: auto`: as many as the machine has room for, and the suite repays."""

import contextlib
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.hardware.host import Host
from benchgrid.matrix.cell import Cell, Driver, Suite
from benchgrid.probe.drivers.selection import most_shards
from benchgrid.probe.protocol.ids import is_among, is_beneath
from benchgrid.run.budget import Budget, Need
from benchgrid.run.cards import room_on
from benchgrid.run.request import Work
from benchgrid.run.sources import pytest_settings
from benchgrid.run.tasks import Task

_UNMEASURED_GPU_MEMORY = 3 * 2**30
"""What JAX's own CI allows each of its workers."""
_LEAST_SECONDS, _LEAST_SECONDS_WITH_FRAMEWORK = 3, 10
"""The least work for a shard. Each pays to check its claims and to import the tests, which takes about so long."""
_GUESSED_SECONDS, _GUESSED_SECONDS_WITH_FRAMEWORK = 0.1, 2
"""For a test function that has never run, with all its parameters. A framework may have to compile for it."""
_TEST_FUNCTION = re.compile(rb"(?m)^\s*(?:async )?def test")
_XDIST = re.compile(r"-n(?!0$)|--numprocesses")


def with_auto_shards(tasks: Sequence[Task], work: Work, host: Host, budget: Budget) -> list[Task]:
    """Gives each such suite its number. `work.earlier` keeps that, so that a later attempt has the same shards."""
    on_gpu = sum(1 for task in tasks if task.fit.gpus)
    on_cpu = sum(1 for task in tasks if not (task.failure or task.fit.gpus))
    settled = []
    for task in tasks:
        cell = task.cell
        # A plan gives each of a cell's numbered shards a job, and so has fixed how many there are.
        is_fixed = work.continues and cell.name in work.continues.shards
        if task.failure or is_fixed or not any(suite.has_auto_shards for suite in cell.suites):
            settled.append(task)
            continue
        # The cells that run at the same time share the cores.
        cells_at_once = min(on_gpu, len(host.gpus)) if task.fit.gpus else on_cpu
        room = math.ceil(budget.room_for(Need.of(cell)) / cells_at_once)
        if task.fit.gpus:
            size = work.earlier.gpu_memory.get(cell.name, _UNMEASURED_GPU_MEMORY)
            room = min(room, *(room_on(gpu, cell, size) for gpu in task.fit.gpus))

        chosen, suites = work.earlier.shards.setdefault(cell.name, {}), []
        for suite in cell.suites:
            if suite.has_auto_shards and suite.name not in chosen:
                chosen[suite.name] = max(1, min(room, _shards_that_repay(suite, cell, work)))
            suites.append(replace(suite, shards=chosen.get(suite.name, suite.shards)))
        settled.append(replace(task, cell=replace(cell, suites=tuple(suites))))
    return settled


def _shards_that_repay(suite: Suite, cell: Cell, work: Work) -> int:
    arguments, has_framework = work.arguments, cell.values["framework"] != "none"
    has_workers = any(map(_XDIST.match, [*cell.arguments_of(suite), *arguments.options]))
    if has_workers or arguments.picks_by_name:
        return 1

    known = work.earlier.milliseconds.get(cell.name, {}).get(suite.name, {})
    failed = set(work.earlier.failures.get(cell.name, {}).get(suite.name, ()))
    durations = {}
    for id, milliseconds in known.items():
        is_named = not arguments.tests or any(is_beneath(id, test) for test in arguments.tests)
        if is_named and (not work.request.failed or is_among(id, failed)):
            durations[id] = milliseconds
    if durations:
        seconds, most = sum(durations.values()) / 1000, most_shards(durations)
    else:
        most = 1 if arguments.tests else _count_tests(suite, work.matrix.folder)
        seconds = most * (_GUESSED_SECONDS_WITH_FRAMEWORK if has_framework else _GUESSED_SECONDS)
    least = _LEAST_SECONDS_WITH_FRAMEWORK if has_framework else _LEAST_SECONDS
    return min(most, int(seconds * work.request.repeat / least))


def _count_tests(suite: Suite, folder: Path) -> int:
    """Counts the scripts or the test functions of a suite that has never run."""
    if suite.driver is not Driver.PYTEST:
        return len(suite.paths)
    count = 0
    for path in suite.paths:
        top = folder / path.partition("::")[0]
        for file in [top] if top.is_file() else _test_files_in(top):
            with contextlib.suppress(OSError):
                count += len(_TEST_FUNCTION.findall(file.read_bytes()))
    return count


def _test_files_in(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        # An environment holds other people's tests.
        inner[:] = [name for name in inner if not name.startswith(".") and name != "site-packages"]
        for name in names:
            if pytest_settings.matches(Path(name), ["test*.py", "*_test.py"]):
                yield Path(folder, name)
