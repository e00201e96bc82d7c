"""Finds what the tests of an order leave behind: the state whose return makes the failing test pass."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchgrid.causes.conclusions import LeakedState
from benchgrid.causes.minimise import Minimiser
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors.kinds.earlier_test import EARLIER_TEST
from benchgrid.factors.kinds.state import AS_AT_START, WATCHED
from benchgrid.factors.setup import Difference, Factor, Setup, Value, passing_values
from benchgrid.findings.signatures import may_lack_gpu_memory
from benchgrid.probe.redaction import HIDDEN

_MOST_SINGLY, _MOST_SIBLINGS = 8, 3
_LEAST_GROWTH = {"descriptors": 4, "memory": 64, "threads": 2, "GPU memory": 2048}
"""Memory is in MiB. A first context takes up to a GiB of a card."""


def find_leaked_state(oracle: Oracle, minimiser: Minimiser, failing: Setup) -> LeakedState:
    """Returns the state that matters in a set-up with earlier tests, by its values. Raises CannotRunError."""
    watched = failing | {WATCHED: "yes"}
    after = _state(oracle, watched)
    changed, ways_back = _changes(after, after["literals"])
    needed = _fewest_to_restore(oracle, minimiser, failing, ways_back)
    if not needed:
        # An import may have changed something, which only a process without the earlier tests can show.
        changed, ways_back = _changes(after, _state(oracle, watched.without(EARLIER_TEST))["literals"])
        needed = _fewest_to_restore(oracle, minimiser, failing, ways_back)
    # Of an object's attributes, the one that is found first may be the one that says least.
    siblings = [each for each in _siblings(needed, ways_back) if _cures(oracle, failing, [each], runs=3)]

    def for_the_reader(found: Sequence[Difference]) -> list[Difference]:
        return [_readable(oracle, failing, changed[each.factor]) for each in found]

    least = {} if needed else dict(_LEAST_GROWTH)
    # Whatever state holds that memory, the memory is what the test lacks.
    if any(map(may_lack_gpu_memory, oracle.evidence(failing).failures)):
        least["GPU memory"] = _LEAST_GROWTH["memory"]
    owners, factors = set(map(_owner, needed)) - {""}, {each.factor for each in needed}
    beside = [each for each in changed.values() if _owner(each) in owners and each.factor not in factors]
    return LeakedState(for_the_reader(needed), for_the_reader(siblings), _growth(after, least), beside)


def _growth(state: Mapping[str, Any], least: Mapping[str, int]) -> list[Difference]:
    """Returns those of some resources of which the process has come to hold at least so much more."""
    grown = []
    for name, (before, after) in state.get("usage", {}).items():
        if name in least and after - before >= least[name]:
            unit = " MiB" if name.endswith("memory") else ""
            grown.append(Difference(Factor("state", name), f"{before}{unit}", f"{after}{unit}"))
    return grown


def _changes(
    after: Mapping[str, Any], alone: Mapping[str, str]
) -> tuple[dict[Factor, Difference], list[Difference]]:
    """Returns the state that differs, and a difference that undoes each piece.

    First comes what the earlier tests have changed, and then what differs from a process without their imports.
    """
    changed: dict[Factor, Difference] = {}
    ways_back: dict[Factor, Value] = {}
    for name, (before, now) in after["changed"].items():
        factor = Factor("state", name)
        changed[factor], ways_back[factor] = Difference(factor, before, now), AS_AT_START
    for name, literal in after["literals"].items():
        factor = Factor("state", name)
        # A variable that the other process does not list is unset there. Anything else is only not loaded.
        usual = alone.get(name, "None" if name.startswith("$") else literal)
        is_known = factor in changed and changed[factor].passing == usual
        if usual != literal and not is_known:
            ways_back.pop(factor, None)
            changed[factor], ways_back[factor] = Difference(factor, usual, literal), usual
    return changed, [Difference(factor, way, None) for factor, way in ways_back.items()]


def _state(oracle: Oracle, watched: Setup) -> Mapping[str, Any]:
    states = oracle.run(watched, in_any_way=True).attachments("state")
    if not states:
        return {"changed": {}, "literals": {}}
    state: Mapping[str, Any] = states[0]
    return state


def _fewest_to_restore(
    oracle: Oracle, minimiser: Minimiser, failing: Setup, ways_back: Sequence[Difference]
) -> Sequence[Difference]:
    # To put back one thing can break another, so a large set that does not pass is tried again in parts.
    groups = [tuple(ways_back), tuple(each for each in ways_back if each.passing == AS_AT_START)]
    groups += [(each,) for each in ways_back[:_MOST_SINGLY]]
    for group in dict.fromkeys(groups):
        with oracle.hastily():
            if not (group and _cures(oracle, failing, group, runs=1)):
                continue
            pair = minimiser.fewest(failing, failing | passing_values(group), group, to_failing=False)
        pair = pair and oracle.pair(pair.passing, pair.failing, pair.differences)
        if pair and not pair.passed.failures:
            return pair.differences
    return []


def _cures(oracle: Oracle, failing: Setup, chosen: Sequence[Difference], runs: int) -> bool:
    try:
        passes = oracle.sampler(failing | passing_values(chosen), seeks_passes=True)
        # After the first, the runs can go side by side.
        return passes(1).always and (runs == 1 or passes(runs - 1).always)
    except CannotRunError:
        return False


def _siblings(found: Sequence[Difference], ways_back: Sequence[Difference]) -> list[Difference]:
    """Returns a few other differences in the object that holds the one that was found."""
    if len(found) != 1 or not _owner(found[0]):
        return []
    others = [each for each in ways_back if each != found[0] and _owner(each) == _owner(found[0])]
    return others[:_MOST_SIBLINGS]


def _owner(difference: Difference) -> str:
    return difference.factor.name.rpartition(".")[0]


def _readable(oracle: Oracle, failing: Setup, state: Difference) -> Difference:
    """Returns a variable under its plain name, with its value from the matrix, and anything else as it is."""
    if not state.factor.name.startswith("$"):
        return state
    variable = Factor("variable", state.factor.name[1:])

    def value(literal: Value) -> Value:
        if literal == repr(HIDDEN):
            return oracle.runner.value_of(variable, failing) or HIDDEN
        if literal in (None, "None"):
            return None
        return str(literal).strip("'\"")

    return Difference(variable, value(state.passing), value(state.failing))
