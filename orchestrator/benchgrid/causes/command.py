"""Makes the command that shows a failure."""

import shlex
from collections import Counter
from collections.abc import Sequence

from benchgrid.causes.answer import Answer
from benchgrid.engines.choose import engine_options
from benchgrid.factors.kinds.earlier_test import order_of
from benchgrid.factors.kinds.repeats import REPEATS
from benchgrid.factors.overrides import as_options
from benchgrid.factors.setup import Setup, difference
from benchgrid.probe.protocol.ids import is_phase


def command_for(answer: Answer, single_command: Sequence[str]) -> str:
    """Returns the command, from the start of one that runs the cell. It holds the whole of the failing set-up."""
    if answer.fails_only_elsewhere:
        return ""
    failure, oracle, witness = answer.failure, answer.oracle, answer.witness_anywhere
    words = [*single_command, *engine_options(oracle.runner.engine_of(witness))]
    if len(failure.cell.suites) > 1:
        words += ["--suite", failure.suite.name]
    changed = difference(Setup.of(failure.cell, failure.suite.name), witness)
    words += as_options({factor: value for factor, (_, value) in changed.items()})

    # A test that must run several times first is repeated, with all the others.
    order = Counter([*order_of(witness), failure.test])
    repeats = int(str(witness.get(REPEATS, 1)))
    in_one_process = max(order.values()) * repeats
    runs = max(answer.runs_to_fail * repeats, in_one_process)
    if runs > 1:
        words += ["--repeat", str(runs)]
        is_cheap = oracle.repeats_in_one_process and witness == failure.setup
        if in_one_process == 1 and not is_cheap:
            words.append("--fresh")

    tests = [id for id in order if id != failure.test] + [failure.test]
    tests = [id for id in tests if not is_phase(id)]
    if tests:
        words.append("--")
        for argument in witness.of_kind("argument").values():
            words += shlex.split(str(argument or ""))
        # xdist would give each test or repeat to another process.
        has_xdist = failure.has_xdist
        if failure.is_from_elsewhere:
            has_xdist = "pytest-xdist" in oracle.runner.resolve(witness).packages
        if has_xdist and (len(tests) > 1 or runs > 1):
            words.append("-n0")
    return shlex.join(words + tests)
