"""Finds what the tests of an order leave behind: the state whose return makes the failing test pass."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from benchgrid.causes.conclusions import Conclusion, Factor, Untested, Verdict
from benchgrid.causes.evidence import Evidence
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.history import ids_before_last
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.reduce import reduce
from benchgrid.causes.search.sampling import CannotRunError, Count, SamplingPolicy, inverted
from benchgrid.causes.setups import Setup
from benchgrid.causes.speculation import Run, likely_suspects, speculate
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.redaction import HIDDEN

_MOST_SINGLY, _MOST_SIBLINGS, _LONGEST_VALUES = 8, 3, 120
_NOT_FOUND = "The state that is left behind was not found."


class _Difference(NamedTuple):
    factor: Factor
    literal: str | None
    """What to restore, or None for the value that the same process had before its first test."""


def _applies(investigation: Investigation) -> bool:
    cause = investigation.cause
    return bool(cause and cause.verdict is Verdict.ORDER) and investigation.failure.is_pytest_test


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    cause, test = investigation.cause, investigation.failure.test
    assert cause
    first = ids_before_last(cause.trial, test) or [test] * (cause.runs - 1)
    if cause.runs > 1 and test not in first:
        yield Untested("what is left behind: it fails only at times in that order")
        return
    needed: list[_Difference] = []
    found = needed
    try:
        differences = _differences(investigation, first)
        found = needed = _restored(investigation, first, differences)
        # Of an object's attributes, the one that is found first may be the one that says least.
        for sibling in _siblings(needed, differences):
            if all(_passes(investigation, first, [sibling], runs).failures == runs for runs in (1, 2)):
                found = [*found, sibling]
    except CannotRunError as error:
        yield Untested(f"what is left behind: {error}")
    factors = [_for_the_reader(investigation, each.factor) for each in found]
    changes = ", and ".join(map(_describe, factors))
    which = "any of those" if len(found) > len(needed) else "that"
    sentence = f"That changes {changes}. With {which} put back, it passes." if found else _NOT_FOUND
    details = {**cause.details, "state": [factor._asdict() for factor in factors]}
    yield replace(cause, details=details, summary=f"{cause.summary} {sentence}")


def _differences(investigation: Investigation, first: Sequence[TestId]) -> list[_Difference]:
    """Returns what the earlier tests have changed, and then what differs from a process without their imports."""
    watched = investigation.failing.with_instrument("state", title="its state recorded")

    def state_after(ids: Sequence[TestId], seen: Evidence | None) -> Mapping[str, Any]:
        states = (seen or investigation.run(watched, 1, ids, in_any_way=True)).attachments("state")
        return states[0] if states else {"changed": {}, "literals": {}}

    in_order, by_itself = speculate(investigation, [Run(watched, first), Run(watched)])
    after, alone = state_after(first, in_order), state_after((), by_itself)["literals"]
    found = {name: _Difference(Factor(name, *texts), None) for name, texts in after["changed"].items()}
    for name, literal in after["literals"].items():
        usual = alone.get(name, "None" if name.startswith("$") else literal)
        is_known = name in found and found[name].factor.passing == usual
        if usual != literal and not is_known:
            found[name] = _Difference(Factor(name, usual, literal), usual)
    return sorted(found.values(), key=lambda each: each.literal is not None)


def _restored(
    investigation: Investigation, first: Sequence[TestId], differences: Sequence[_Difference]
) -> list[_Difference]:
    """Returns the fewest differences whose undoing makes the test pass."""
    oracle = functools.partial(_passes, investigation, first)

    def run_with(chosen: Sequence[_Difference]) -> Run:
        return Run(_undoing(investigation, chosen), first)

    # To put back one thing can break another, so a large set that does not pass is tried again in parts.
    in_process = [each for each in differences if each.literal is None]
    groups = [tuple(differences), tuple(in_process), *((each,) for each in differences[:_MOST_SINGLY])]
    for group in dict.fromkeys(filter(None, groups)):
        if oracle(group, 1).failures:
            likely = likely_suspects(investigation, group, run_with, passing=True)
            found = reduce(group, oracle, SamplingPolicy(), likely=likely)
            if found and not investigation.evidence(*run_with(found)).failures:
                return found
    return []


def _passes(
    investigation: Investigation, first: Sequence[TestId], chosen: Sequence[_Difference], runs: int
) -> Count:
    """Runs the test with some differences undone, and counts each pass as a failure, for the search to find."""
    return inverted(investigation.run(_undoing(investigation, chosen), runs, first, in_any_way=True).count)


def _undoing(investigation: Investigation, chosen: Sequence[_Difference]) -> Setup:
    names = [each.factor.name for each in chosen]
    what = " and ".join(names) if len(names) <= 2 else f"{names[0]} to {names[-1]} ({len(names)} values)"
    settings = {"restore": {each.factor.name: each.literal for each in chosen}}
    return investigation.failing.with_instrument("state", settings, f"{what or 'nothing'} put back")


def _siblings(found: Sequence[_Difference], differences: Sequence[_Difference]) -> list[_Difference]:
    """Returns a few other differences in the object that holds the one that was found."""
    owner = found[0].factor.name.rpartition(".")[0] if len(found) == 1 else ""
    others = [
        each for each in differences if each not in found and each.factor.name.rpartition(".")[0] == owner
    ]
    return others[:_MOST_SIBLINGS] if owner else []


def _describe(factor: Factor) -> str:
    values = f" from {factor.passing or 'unset'} to {factor.failing or 'unset'}"
    return factor.name + (values if len(values) <= _LONGEST_VALUES else "")


def _for_the_reader(investigation: Investigation, factor: Factor) -> Factor:
    """Returns a variable under its plain name, with its value from the matrix, and anything else as it is."""
    if not factor.name.startswith("$"):
        return factor
    name = factor.name[1:]

    def value(text: str | None) -> str | None:
        if text == repr(HIDDEN):
            return investigation.value_of(name) or HIDDEN
        return None if text in (None, "None") else (text or "").strip("'\"")

    return Factor(name, value(factor.passing), value(factor.failing))


EXPERIMENT = Experiment(Cost.FOLLOW_UP, _applies, _run)
