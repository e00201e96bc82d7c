"""The leads that go back to earlier packages and commits."""

from collections.abc import Sequence
from datetime import date, timedelta

from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.leads.base import Behaviour, Case, Proposal, Proposals
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors import kinds
from benchgrid.factors.kind import Values
from benchgrid.factors.kinds.as_of import AS_OF
from benchgrid.factors.kinds.commit import COMMIT
from benchgrid.factors.kinds.package import releases_in
from benchgrid.factors.setup import Factor, Value, difference

_DAYS_BACK = (30, 180, 365, 730)
_COMMITS_BACK = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_OF_PYTEST = {
    *("pytest", "pluggy", "iniconfig", "packaging"),
    *("pygments", "typing-extensions", "exceptiongroup", "tomli"),
}


def earlier_run(case: Case) -> Proposals:
    """Proposes the packages, and then the commit, of the latest run in which it passed in this cell."""
    for folder, record, _ in case.failure.passes_in_other_runs[:1]:
        then = kinds.recorded(record)
        packages = then.of_kind("package")
        for name in record.observed.get("unpublished", []):
            packages.pop(Factor("package", name), None)
        yield from _with_versions(case, packages, f"the packages of the run {folder.name}")
        if then[COMMIT] and record.origin.get("sources") != case.oracle.runner.executor.snapshot.digest:
            yield from _at_commits(case, [str(then[COMMIT])])
        if not case.blamed and case.behaviour is Behaviour.FAILS:
            text = f"why it passed in the run {folder.name}: no package, commit or order explained that"
            yield Untested(text, has_passed_there=True)


def earlier_dates(case: Case) -> Proposals:
    """Proposes the versions that the same requirements had on earlier days."""
    runner = case.oracle.runner
    if not case.resolved.image:
        return
    latest = case.resolved.draft.cell.changes.as_of or date.today()
    tried: Values = {}
    for days in _DAYS_BACK:
        day = latest - timedelta(days)
        try:
            then = releases_in(runner.resolve(case.start | {AS_OF: str(day)}).image)
        except CannotRunError as error:
            yield Untested(f"the packages of {day}: {error}")
            continue
        older = _other_versions(
            case, {Factor("package", name): f"=={each.version}" for name, each in then.items()}
        )
        news = {factor.name for factor in difference(tried, older)}
        # pytest and what it brings are seldom the cause, so for their sake only the last day gets an environment.
        if news - _OF_PYTEST or (news and days == _DAYS_BACK[-1]):
            tried = older
            yield from _with_versions(case, older, f"the packages of {day}")


def earlier_commits(case: Case) -> Proposals:
    """Proposes the project's earlier commits, ever further back."""
    most = f"--max-count={_COMMITS_BACK[-1] + 1}"
    line = (case.oracle.runner.checkouts.ask("rev-list", "--first-parent", most, "HEAD", "--") or "").split()
    if line:
        yield from _at_commits(case, [line[min(steps, len(line) - 1)] for steps in _COMMITS_BACK])


def _with_versions(case: Case, versions: Values, title: str) -> Proposals:
    if others := _other_versions(case, versions):
        rules_out = f"the releases since {title}: it fails without them too"
        yield Proposal(title, case.start | others, rules_out=rules_out, tries=2)


def _other_versions(case: Case, versions: Values) -> dict[Factor, Value]:
    """Returns those of some versions that differ from the case's.

    pip is only conda's companion, and a package from an address has no other releases to try.
    """
    own = releases_in(case.resolved.image)
    others = {}
    for factor, version in versions.items():
        release = own.get(factor.name)
        if not release or release.address or factor.name == "pip" or factor in case.blamed:
            continue
        if version != f"=={release.version}":
            others[factor] = version
    return others


def _at_commits(case: Case, commits: Sequence[str]) -> Proposals:
    """Proposes some commits, the newest first, each against the latest at which the test has failed."""
    oracle, snapshot = case.oracle, case.oracle.runner.executor.snapshot
    if not snapshot.commit or COMMIT in case.blamed:
        return
    failing = case.start
    for commit in dict.fromkeys([snapshot.commit, *commits]):
        if commit == snapshot.commit and not snapshot.is_dirty:
            continue
        setup = case.start | {COMMIT: commit}
        try:
            # What git calls a change, such as the locks, may not reach a cell.
            if oracle.trial(setup).sources == snapshot.digest:
                continue
        except CannotRunError as error:
            yield Untested(f"the commit {commit[:10]}: {error}")
            continue
        # If a flake hid a pass at the oldest too, the verdict would be `always`.
        tries = 6 if commit == commits[-1] else 2
        yield Proposal(f"the commit {commit[:10]}", setup, start=failing, tries=tries)
        if oracle.count(setup).failures:
            failing = setup
        elif oracle.count(setup).runs:
            return
    if failing != case.start:
        text = f"recent changes to the project: it fails at {str(failing[COMMIT])[:10]} too"
        yield RuledOut(text, oracle.evidence(failing))
