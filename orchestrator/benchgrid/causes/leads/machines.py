"""The leads that go to the machines of the stored runs: their settings, their variables and what they had installed."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from benchgrid.causes.conclusions import Untested
from benchgrid.causes.failure import RecordedPass
from benchgrid.causes.leads.base import QUICK_SECONDS, Case, Proposal, Proposals
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors import kinds
from benchgrid.factors.kind import Resolved, Values
from benchgrid.factors.kinds import machine
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.kinds.machine import CLOCK, HOME, LOAD, PACKAGE, VARIABLE
from benchgrid.factors.overrides import factors_of
from benchgrid.factors.setup import Factor, Setup, Value, difference
from benchgrid.findings.words import abridged
from benchgrid.probe.redaction import HIDDEN
from benchgrid.results.model import CellResult
from benchgrid.results.store import find_runs, read_manifest

_MOST_MACHINES, _MOST_SINGLY = 3, 8


def machine_where_it_failed(case: Case) -> Proposals:
    """Proposes the settings of the run, where those of this machine are others."""
    present = machine.KIND.read(case.resolved)
    wanted = _changes(present, _recorded(case.failure.record), case.resolved)
    # A setting that only a run can observe may well be the same here.
    for factor in list(wanted):
        if factor in case.start or not (factor in present or factor.item):
            del wanted[factor]
    if not wanted:
        return
    yield from _together_or_singly(case, case.start, wanted, to_failing=True)
    order = case.failure.order.all_before_failure()
    if order and case.seconds_of(order) < 3 * QUICK_SECONDS:
        yield Proposal(
            "the run's machine, in its order", case.start | wanted | earlier(order), to_failing=True
        )


def moment_when_it_failed(case: Case) -> Proposals:
    """Proposes the clock of the run, and a busy CPU if the run had one or the failure is about time."""
    failure = case.failure
    created = min(read_manifest(run).created for run in find_runs(failure.folder))
    if abs((datetime.now(UTC) - created).total_seconds()) > 600:
        moment = created.isoformat(timespec="seconds")
        yield Proposal("the run's clock", case.start | {CLOCK: moment}, to_failing=True)
    was_busy = failure.record.observed.get("machine", {}).get(LOAD.name) == "busy"
    if was_busy or failure.clues.point_to({LOAD: "busy"}):
        yield Proposal("a busy CPU", case.start | {LOAD: "busy"}, to_failing=True, tries=2)


def settings_where_it_passed(case: Case) -> Proposals:
    """Proposes the settings and the variables that other runs had when it passed."""
    failed = _recorded(case.failure.record)
    present = machine.KIND.read(case.resolved)
    for found in _passes_on_other_machines(case):
        wanted = _changes(failed, _recorded(found.record), case.resolved)
        if wanted and not case.blamed & wanted.keys():
            # Without its value from the run, the answer could not say with what it fails.
            start = case.start | {factor: failed.get(factor) for factor in wanted if factor not in present}
            yield from _together_or_singly(case, start, wanted, to_failing=False)


def environments_where_it_passed(case: Case) -> Proposals:
    """Proposes to take away the packages that only one side has, and tries the other side's engine."""
    failure = case.failure
    for found in _passes_on_other_machines(case):
        yield from _without_lone_packages(case, case.start, failure.record, found.record, to_failing=False)
        engine = failure.engine_of(found.record)
        if engine:
            yield from _in_other_engine(case, found, case.start | engine)
        elif not case.resolved.image:
            yield from _with_lost_packages(case, found.record)
        differing = difference(found.record.machine, failure.record.machine)
        fixed = [
            name for name in differing if name[0] != "$" and not machine.can_vary(Factor("machine", name))
        ]
        if fixed and found.record.machine:
            yield Untested(
                f"{', '.join(fixed)}: they differ from the run {found.folder.name}, and cannot be varied"
            )


def _in_other_engine(case: Case, found: RecordedPass, passing: Setup) -> Proposals:
    """Makes the engine in which it passed ever more like the failing one, and else proposes that engine itself."""
    failed, title = case.failure.record, f"the engine of {found.folder.name}"
    try:
        resolved = case.oracle.runner.resolve(passing)
        if case.oracle.run(passing).failures:
            yield Untested(f"{title}: it passed there in the run, and not now", has_passed_there=True)
            return
    except CannotRunError as error:
        yield Untested(f"{title}: {error}", has_passed_there=True)
        return
    versions = _other_versions(resolved.packages, failed.observed.get("packages", {}))
    changes: list[Values] = [_changes(_recorded(found.record), _recorded(failed), resolved)]
    if resolved.wheels:
        published = resolved.wheels.from_index.keys() & failed.observed.get("fingerprints", {}).keys()
        changes.append(
            {factor: versions.pop(factor) for factor in list(versions) if factor.name in published}
        )
    elif resolved.image:
        python = ".".join(failed.observed.get("python", "").split(".")[:2])
        changes += [versions, {Factor("axis", "python"): python}]
    for values in changes:
        described = f"{title} with {abridged([factor.name for factor in values])} as in the failing run"
        yield Proposal(described, passing | values, to_failing=True, start=passing, is_elsewhere=True)
    yield from _without_lone_packages(case, passing, found.record, failed, to_failing=True)
    if versions and not resolved.image:
        names = abridged([factor.name for factor in versions])
        yield Untested(f"the versions of {names}, which differ too: they are not from an index")
    yield Proposal(title, passing, has_passed_there=True, is_smallest=True)


def _without_lone_packages(
    case: Case, start: Setup, own: CellResult, other: CellResult, *, to_failing: bool
) -> Proposals:
    """Proposes a set-up without the packages that another run lacked."""
    hidden = {Factor("machine", name, PACKAGE): None for name in _lone_packages(case, own, other)}
    return _together_or_singly(case, start, hidden, to_failing=to_failing)


def _with_lost_packages(case: Case, passed: CellResult) -> Proposals:
    """Proposes to give the user's interpreter what it had when the test passed, without a change to it."""
    failed, facts = case.failure.record, passed.observed
    lost: dict[Factor, Value] = {}
    for name in _lone_packages(case, passed, failed):
        if name in facts.get("fingerprints", {}):
            lost[Factor("machine", name, PACKAGE)] = facts["packages"][name], facts["fingerprints"][name]
    yield from _together_or_singly(case, case.start, lost, to_failing=False)
    # With several, nothing says which of them the sources are.
    were_editable = sorted(set(facts.get("editable", [])) - set(failed.observed.get("editable", [])))
    if len(were_editable) == 1:
        values = {Factor("machine", were_editable[0], PACKAGE): machine.EDITABLE}
        yield Proposal(kinds.describe(values), case.start | values)


def _lone_packages(case: Case, own: CellResult, other: CellResult) -> list[str]:
    """Returns the packages of one run that another lacked, with the plugins and those that the failure names first."""
    others = other.observed.get("packages")
    lone = sorted(own.observed.get("packages", {}).keys() - others.keys()) if others else []
    return sorted(lone, key=lambda name: "pytest" not in name and name not in case.failure.clues.text)


def _together_or_singly(case: Case, start: Setup, changes: Values, *, to_failing: bool) -> Proposals:
    """Proposes some changes all at once, and if the test cannot be run so, the first few by themselves."""
    singly = [{factor: value} for factor, value in changes.items() if len(changes) > 1][:_MOST_SINGLY]
    for values in [changes, *singly]:
        title = abridged([kinds.describe({factor: value}) for factor, value in values.items()])
        rules_out = "" if to_failing else f"the machine where it passed: it fails with {title} too"
        is_elsewhere = to_failing and start != case.start
        yield Proposal(title, start | values, to_failing, rules_out, start=start, is_elsewhere=is_elsewhere)
        with contextlib.suppress(CannotRunError):
            if values is changes and case.oracle.count(start | values).runs:
                return


def _passes_on_other_machines(case: Case) -> Iterator[RecordedPass]:
    """Yields the latest pass of this cell on each of a few machines."""
    seen: list[Setup] = []
    for found in case.failure.passes_in_other_runs:
        recorded = kinds.recorded(found.record).without("commit")
        if recorded not in seen and len(seen) < _MOST_MACHINES:
            seen.append(recorded)
            yield found


def _recorded(record: CellResult) -> dict[Factor, Value]:
    """Returns the settings and the variables that a run's tests had from the machine, or from `--with`."""
    changed = Setup(factors_of(record.request.overrides)).of_kind("machine")
    return machine.factors_of(record.machine) | changed


def _changes(own: Values, other: Values, resolved: Resolved) -> dict[Factor, Value]:
    """Returns the changes that make one machine as like another as can be."""
    changes = {}
    for factor, (_, wanted) in difference(own, other).items():
        if not (other and machine.can_vary(factor)) or wanted == HIDDEN:
            continue
        is_folder = factor.name in (HOME.name, "tmp") and str(wanted).startswith("/")
        if is_folder and (resolved.is_in_container or not os.path.isdir(str(wanted))):
            continue
        if wanted or factor.item == VARIABLE:
            changes[factor] = wanted
    return changes


def _other_versions(own: Mapping[str, str], other: Mapping[str, str]) -> dict[Factor, Value]:
    """Returns the other side's version of each package that both have."""
    versions: dict[Factor, Value] = {}
    for name, (before, after) in difference(own, other).items():
        if before and after and name != "pip":
            versions[Factor("package", name)] = f"=={after.partition('+')[0]}"
    return versions
