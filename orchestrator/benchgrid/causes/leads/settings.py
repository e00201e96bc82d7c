"""The leads that take away what the cell was given, or try what an expert would."""

from collections.abc import Sequence

from benchgrid.causes.conclusions import Untested
from benchgrid.causes.leads.base import Case, Proposal, Proposals
from benchgrid.factors import kinds
from benchgrid.factors.kind import Values
from benchgrid.factors.kinds.variable import HASH_SEED_FACTOR
from benchgrid.factors.setup import Factor, Setup, Value


def plain_setup(case: Case) -> Proposals:
    """Proposes the cell without `--with`, and then without any variable or argument that it has been given."""
    failure = case.failure
    plain = Setup.of(failure.cell, failure.suite.name)
    if failure.record.request.overrides:
        rules_out = "--with: it fails without it too"
        yield Proposal("the cell without --with", plain, rules_out=rules_out, is_plainer=True)
    given: dict[Factor, Value] = {}
    for name in ("variable", "argument"):
        given |= dict.fromkeys(kinds.all_kinds()[name].read(case.resolved))
    given.pop(HASH_SEED_FACTOR, None)
    if len(given) > 1:
        rules_out = "its variables and arguments: it fails without them too"
        yield Proposal(
            "no variable and no argument", case.start | given, rules_out=rules_out, is_plainer=True
        )


def single_changes(case: Case) -> Proposals:
    """Proposes each change that a kind of factor suggests, to make the test pass."""
    setups = {case.start | values: values for values in _guesses(case)}
    hints: Sequence[bool | None] = [None] * len(setups)
    # A hint can spare a run that would only be a condition's. To rule something out, it takes an isolated trial.
    if case.blamed or case.oracle.is_isolated(case.start):
        hints = case.oracle.look_ahead(list(setups))
    for (setup, values), seems_to_fail in zip(setups.items(), hints, strict=True):
        if not (case.blamed and seems_to_fail) and not case.blamed & values.keys():
            title = kinds.describe(values)
            yield Proposal(title, setup, rules_out=f"{next(iter(values)).name}: it fails with {title} too")
    if case.failure.cell.wants_gpu and not case.resolved.has_gpu:
        yield Untested("precision and preallocation on a GPU: this machine has none")


def harsher_settings(case: Case) -> Proposals:
    """Proposes the same changes, and stand-ins for other hardware, to make the test fail."""
    changes = _guesses(case)
    for kind in kinds.all_kinds().values():
        changes += kind.stand_ins(case.resolved)
    for values in changes:
        # `--with` can take nothing away, so no command would show such a failure.
        if None not in values.values():
            yield Proposal(kinds.describe(values), case.start | values, to_failing=True)


def _guesses(case: Case) -> list[Values]:
    guesses = []
    for kind in kinds.all_kinds().values():
        for values in kind.guesses(case.resolved):
            if not case.blamed & values.keys() and case.oracle.runner.differences(
                case.start | values, case.start
            ):
                guesses.append(values)
    return guesses
