"""Checks whether a test passes with earlier packages or at an earlier commit, and narrows that down."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace

from benchgrid.causes.bisection import Question
from benchgrid.causes.commit_search import by_commit
from benchgrid.causes.conclusions import Cause, Conclusion, RuledOut, Untested, Verdict
from benchgrid.causes.evidence import Evidence
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.package_difference import (
    addresses_in,
    narrow_to_package,
    packages_apart,
    python_packages,
)
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.setups import Setup
from benchgrid.errors import UsageError

Search = Generator[Conclusion, None, bool]
"""Yields its conclusions, and returns whether the test passed in the past."""


def other_versions(investigation: Investigation, versions: Mapping[str, str]) -> dict[str, str]:
    """Returns those of some versions that differ from the failing set-up's.

    pip is only conda's companion, and a package from an address has no other releases to try.
    """
    image = investigation.runner.image(investigation.failing)
    own, fixed = python_packages(image), {"pip", *addresses_in(image)}
    return {
        name: version
        for name, version in versions.items()
        if own.get(name, version) != version and name not in fixed
    }


def since_versions(investigation: Investigation, versions: Mapping[str, str], description: str) -> Search:
    """Tries the failing set-up with other versions of its packages. If it passes, finds the release that matters."""
    failing, runner = investigation.failing, investigation.runner
    if not (others := other_versions(investigation, versions)):
        return False
    passing = replace(failing.with_versions(others), name=f"{failing.name} with {description}")
    try:
        passing = replace(passing, preferred=runner.pins(passing))
        if investigation.fails(passing):
            text = f"the releases since {description}: it fails without them too"
            yield RuledOut(text, investigation.evidence(passing))
            return False
    except CannotRunError as error:
        yield Untested(f"{description}: {error}")
        return False
    yield from narrow_to_package(
        investigation, passing, failing, packages_apart(investigation, passing, failing, ())
    )
    if not investigation.cause:
        yield Untested(f"why it passes with {description}: no package explained that", is_lead=True)
    return True


def since_commit(investigation: Investigation, commits: Sequence[str]) -> Search:
    """Tries some commits, the newest first, and bisects from the first at which the test passes."""
    snapshot, head = investigation.runner.executor.snapshot, investigation.runner.executor.snapshot.commit
    if not head:
        return False
    candidates = [*([head] if snapshot.is_dirty else []), *(commit for commit in commits if commit != head)]
    bad, evidence = head, None
    for commit in candidates:
        try:
            setup = investigation.runner.checkouts.setup_at(
                investigation.failing, commit, investigation.failure.test
            )
            if setup.sources and setup.sources.digest == snapshot.digest:
                continue  # What git calls a change, such as the locks, does not reach a cell.
            if not investigation.fails(setup):
                yield (
                    _uncommitted(investigation, setup)
                    if commit == head
                    else _bisected(investigation, commit, bad)
                )
                return True
            bad, evidence = commit, investigation.evidence(setup)
        except CannotRunError as error:
            yield Untested(f"the commit {commit[:10]}: {error}")
    if evidence:
        yield RuledOut(f"recent changes to the project: it fails at {bad[:10]} too", evidence)
    return False


def _uncommitted(investigation: Investigation, at_head: Setup) -> Conclusion:
    if not investigation.confirms(investigation.failing, at_head):
        return Untested("the last commit: it passed at first, but that did not hold up")
    summary = "It fails because of changes that are not committed yet. At the last commit it passes."
    details = {"commit": None, "subject": "changes that are not committed"}
    evidence = investigation.evidence(investigation.failing), investigation.evidence(at_head)
    return _cause(investigation, details, summary, *evidence)


def _bisected(investigation: Investigation, good: str, bad: str) -> Conclusion:
    question = Question(
        investigation.runner, investigation.failing, investigation.failure.test, investigation.fresh
    )
    try:
        answer = by_commit(question, good, bad)
    except UsageError as error:
        return Untested(f"the commits since {good[:10]}, at which it passes: {error}", is_lead=True)
    for commit, evidence in answer.probes.items():
        investigation.counts[f"alone, at {answer.name_of(commit)}"] = evidence.count
    if not (answer.before and answer.after and answer.exact and answer.change == "broke"):
        lines = [f"It passes at {good[:10]}.", *answer.remarks]
        return Untested(f"which commit it is: no single one was found. {' '.join(lines)}", is_lead=True)
    summary = f"It has failed since the commit {answer.name_of(answer.after)}. Just before, it passes."
    if answer.moved:
        summary += f" With that commit, these packages change: {', '.join(answer.moved)}."
    details = {"commit": answer.after, "subject": answer.subjects[answer.after]}
    return _cause(investigation, details, summary, answer.probes[answer.after], answer.probes[answer.before])


def _cause(
    investigation: Investigation,
    details: Mapping[str, object],
    summary: str,
    failing: Evidence,
    passing: Evidence,
) -> Cause:
    trial = investigation.trial_alone()
    return Cause(Verdict.COMMIT, details, summary, failing, passing, trial, investigation.policy.runs)
