"""The leads that take away what the cell was given, or try what an expert would."""

from collections.abc import Iterable, Sequence

from benchgrid.causes.conclusions import Untested
from benchgrid.causes.leads.base import Behaviour, Case, Likelihood, Proposal, Proposals
from benchgrid.causes.leads.chance import has_arrays
from benchgrid.factors import kinds
from benchgrid.factors.kind import Values
from benchgrid.factors.kinds.earlier_test import order_of
from benchgrid.factors.kinds.variable import HASH_SEED_FACTOR
from benchgrid.factors.setup import Factor, Setup, Value

_OF_THE_MATRIX = ("variable", "argument")
"""The kinds of factor that a matrix gives to a cell."""


def likelihood_of_a_setting(case: Case) -> Likelihood:
    return Likelihood.GUESS if case.failure.clues.points_to_a_release else Likelihood.LIKELY


def plain_setup(case: Case) -> Proposals:
    """Proposes the cell without `--with`, without its variables and arguments, and on an ordinary machine."""
    failure = case.failure
    plain = Setup.of(failure.cell, failure.suite.name)
    if failure.record.request.overrides and not failure.is_from_elsewhere:
        rules_out = "--with: it fails without it too"
        yield Proposal("the cell without --with", plain, rules_out=rules_out, is_plainer=True)
    given: dict[Factor, Value] = {}
    for name in _OF_THE_MATRIX:
        given |= dict.fromkeys(kinds.all_kinds()[name].read(case.resolved))
    given.pop(HASH_SEED_FACTOR, None)
    if given:
        rules_out = "its variables and arguments: it fails without them too"
        yield Proposal(
            "no variable and no argument", case.start | given, rules_out=rules_out, is_plainer=True
        )
    ordinary: dict[Factor, Value] = {}
    for values in kinds.all_kinds()["machine"].oddities(case.resolved):
        ordinary |= values
    rules_out = "this machine's own settings and variables: it fails with ordinary ones too"
    yield Proposal("an ordinary machine", case.start | ordinary, rules_out=rules_out, is_plainer=True)


def suggested_changes(case: Case) -> Proposals:
    """Proposes the changes that are known to cure failures which look like this one."""
    return one_at_a_time(case, filter(case.failure.clues.point_to, _guesses(case)))


def single_changes(case: Case) -> Proposals:
    """Proposes each change that a kind of factor suggests, though nothing points to it."""
    guesses = _guesses(case)
    if case.behaviour is Behaviour.IS_FLAKY:
        # Each takes many runs, and a machine's setting seldom makes a test fail only now and then.
        guesses = [each for each in guesses if _kind(each) != "machine" or case.failure.clues.point_to(each)]
    yield from one_at_a_time(case, guesses)
    if case.failure.cell.wants_gpu and not case.resolved.has_gpu:
        yield Untested("the switches of a GPU, such as its precision: this machine has none")


def conditions(case: Case) -> Proposals:
    """Proposes the changes that may cure the failure too, now that it has a cause."""
    clues, wanted = case.failure.clues, []
    # Whatever an assertion says of arrays, such as the order of equal elements, may depend on their kernels.
    may_be_kernels = clues.is_assertion and has_arrays(case.failure) and not order_of(case.start)
    for values in _guesses(case):
        is_given = _kind(values) in _OF_THE_MATRIX and None in values.values()
        if clues.points_to_a_release:
            # Only an option can matter to that, as `-W error` does to a deprecation.
            can_matter = _kind(values) == "argument" and clues.point_to(values)
        else:
            can_matter = is_given or clues.point_to(values) or (may_be_kernels and _kind(values) == "axis")
        if can_matter:
            wanted.append(values)
    return one_at_a_time(case, wanted)


def harsher_settings(case: Case) -> Proposals:
    """Proposes the same changes, and stand-ins for other machines, to make the test fail."""
    changes = _guesses(case)
    for kind in reversed(list(kinds.all_kinds().values())):
        changes += kind.stand_ins(case.resolved)
    for values in changes:
        # `--with` can take nothing away, so no command would show such a failure.
        if None not in values.values():
            yield Proposal(kinds.describe(values), case.start | values, to_failing=True)


def one_at_a_time(case: Case, changes: Iterable[Values]) -> Proposals:
    setups = {case.start | values: values for values in changes}
    hints: Sequence[bool | None] = [None] * len(setups)
    # A hint can spare a run that would only be a condition's. To rule something out, it takes an isolated trial.
    if case.blamed or case.oracle.is_isolated(case.start):
        hints = case.oracle.look_ahead(list(setups))
    for (setup, values), seems_to_fail in zip(setups.items(), hints, strict=True):
        if not (case.blamed and seems_to_fail) and not case.blamed & values.keys():
            first = next(iter(values))
            if first.kind == "machine" and first.item:
                name, title = "the machine's variables", "none of them"
            else:
                name, title = first.name, kinds.describe(values)
            yield Proposal(title, setup, rules_out=f"{name}: it fails with {title} too")


def _guesses(case: Case) -> list[Values]:
    """Returns the changes that the kinds of factor suggest, with those of the machine last."""
    guesses = []
    for kind in kinds.all_kinds().values():
        for values in kind.guesses(case.resolved):
            is_a_change = case.oracle.runner.differences(case.start | values, case.start)
            if is_a_change and not case.blamed & values.keys():
                guesses.append(values)
    return sorted(guesses, key=lambda values: _kind(values) == "machine")


def _kind(values: Values) -> str:
    return next(iter(values)).kind
