"""Corrects the bounds on a dependency in the project's own metadata: it raises a floor, or keeps out a release."""

import contextlib
import os
import re
from dataclasses import replace
from pathlib import PurePosixPath

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from benchgrid import notices
from benchgrid.causes.answer import Answer
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.why import FailureQuery, why
from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import BenchgridError
from benchgrid.factors.kinds import kind_of
from benchgrid.factors.kinds.package import Release
from benchgrid.factors.releases import releases_for, usable_releases
from benchgrid.factors.setup import Difference, Factor
from benchgrid.fix.case import Case
from benchgrid.fix.edits import Edit, Text
from benchgrid.fix.proposal import Files, NoFixError, Proposal
from benchgrid.fix.requirement_edits import PACKAGING, Bound, edits_for
from benchgrid.matrix.project import read_metadata
from benchgrid.probe.protocol.execution import FAILING, PASSING
from benchgrid.probe.protocol.ids import file_of, is_phase, overlaps
from benchgrid.results.model import TestKey
from benchgrid.results.store import RunRequest

_MOST_FLOORS, _MOST_EXCLUDED = 12, 4


def propose(case: Case, seconds: float) -> Proposal:
    """Corrects the bounds of the packages that `why` has named, and then any floors that those had hidden."""
    answer, files, sentences, bounds = case.answer, dict[str, bytes](), [], []
    for _ in range(_MOST_FLOORS):
        found = [_bound_for(case, answer, each) for each in _packages_in(answer)]
        # Of packages that move together, the project may name only one.
        declared = [bound for bound in found if _edited(case, files, bound)]
        if not declared and not (found and not found[0].is_floor):
            break
        for bound in declared or found[:1]:
            files |= _edited(case, files, bound) or _added(case, files, bound)
            sentences += [_describe(bound, answer), *_on_lost_pythons(case, answer, bound)]
            bounds.append(bound)
        next_answer = _next_floor(case, files, seconds) if bounds[-1].is_floor else None
        if not next_answer:
            break
        answer = next_answer
    if not files:
        raise NoFixError(
            f"{answer.summary} The project's metadata has no requirement that allows that release."
        )
    evidence = {
        "bounds": [
            {"package": each.package, "failing": each.failing, "passing": each.passing} for each in bounds
        ]
    }
    return Proposal("bound", files, " ".join(sentences), case.tests, True, evidence)


def _packages_in(answer: Answer) -> list[Difference]:
    """Returns the packages of a cause that have one release where it passes, and another where it fails."""
    found = []
    for pair in answer.cause:
        found += [
            each
            for each in pair.differences
            if each.factor.kind == "package" and each.passing and each.failing
        ]
    return found


def _bound_for(case: Case, answer: Answer, difference: Difference) -> Bound:
    factor = difference.factor
    passing, failing = (str(kind_of(factor).show(value)).partition("+")[0] for value in difference[1:])
    releases = _Releases(case, answer, factor)
    if not any(pair.is_adjacent for pair in answer.cause):
        failing = releases.next_to(passing, failing)
    bound = Bound(factor.name, failing, passing)
    return bound if bound.is_floor else replace(bound, excluded=releases.few_that_fail_from(failing))


class _Releases:
    """Tries the releases of one package on an answer's test. A bound must keep out any failure, of whatever kind."""

    def __init__(self, case: Case, answer: Answer, factor: Factor) -> None:
        self._case, self._answer, self._factor = case, answer, factor
        self._runner, self._setup = case.copy.runner(), answer.cause[0].failing

    def next_to(self, passing: str, failing: str) -> str:
        """Returns the release that fails beside one that passes. `why` passes over those that fail in another way."""
        low, high = sorted(map(Version, (passing, failing)))
        with contextlib.suppress(BenchgridError):
            between = [each for each in self._listed() if low < Version(each.version) < high]
            for release in reversed(between) if Version(passing) == high else between:
                with contextlib.suppress(CannotRunError):
                    if self._passes(release):
                        break
                    return release.version
            else:
                return failing
        raise NoFixError(
            f"{self._answer.summary} The first release that differs was not found, so its bound is not known."
        )

    def few_that_fail_from(self, failing: str) -> list[str]:
        """Returns the failing releases if they are few, and the newest passes. The fault was then the package's own."""
        with contextlib.suppress(BenchgridError, CannotRunError):
            later = [each for each in self._listed() if Version(each.version) > Version(failing)]
            if later and self._passes(later[-1]):
                for count, release in enumerate(later[:_MOST_EXCLUDED]):
                    if self._passes(release):
                        return [failing, *(each.version for each in later[:count])]
        return []

    def _listed(self) -> list[Release]:
        """Returns the releases, the oldest first."""
        listed = usable_releases(self._factor.name, self._runner.resolve(self._setup))
        return [Release.on(each.index, each.version) for each in reversed(listed)]

    def _passes(self, release: Release) -> bool:
        setup = self._setup | {self._factor: release}
        executions = self._case.run(self._runner, setup, [self._answer.failure.test])
        return not any(each.outcome in FAILING for each in executions)


def _describe(bound: Bound, answer: Answer) -> str:
    name = bound.package
    if bound.is_floor:
        return f"The true floor of {name} is {bound.passing}, since {bound.failing} fails."
    how = "excludes it, since a later release passes" if bound.excluded else "caps it"
    line = f" To support it instead, start at {answer.line}." if answer.line else ""
    return f"It passes with {name} {bound.passing} and fails with {bound.failing}, so the patch {how}.{line}"


def _on_lost_pythons(case: Case, answer: Answer, bound: Bound) -> list[str]:
    """Says if a floor leaves no release for the oldest Python that the project supports."""
    project = case.failure.cell.project
    if not (project and bound.is_floor):
        return []
    with contextlib.suppress(BenchgridError, InvalidSpecifier):
        supported = SpecifierSet(read_metadata(case.copy.matrix.folder / project.path).python)
        pythons = [f"3.{minor}" for minor in range(8, 20) if supported and f"3.{minor}.99" in supported]
        for python in pythons[:1]:
            listed = releases_for(bound.package, case.copy.runner().resolve(answer.cause[0].passing), python)
            allowed = [each for each in listed if Version(each.version) >= Version(bound.passing)]
            if allowed and all(each.reason_to_skip for each in allowed):
                return [f"No such release is built for Python {python}, so raise `requires-python` too."]
    return []


def _next_floor(case: Case, files: Files, seconds: float) -> Answer | None:
    """Runs the cell with its new floors, and returns the answer about a failure that the old ones had hidden."""
    failure, copy = case.failure, case.copy
    if not (copy.engine.needs_locks and failure.nearest_passes):
        return None
    own, passing = failure.cell.name, failure.nearest_passes[0].record
    _, setup = case.around_new_bounds(case.setups[own])
    for execution in case.run_whole(copy.runner(files), setup, []):
        test = TestKey(failure.suite.name, execution.id)
        was_hidden = any(overlaps(test.id, each) for each in case.tests) or not failure.record.get(test)
        elsewhere = passing.get(test)
        passes_elsewhere = elsewhere.outcome in PASSING if elsewhere else "::" not in test.id
        if execution.outcome in FAILING and was_hidden and passes_elsewhere:
            paths = [] if is_phase(test.id) else [str(copy.root / file_of(test.id))]
            request = RunRequest(selectors=[own, passing.name], suites=[test.suite], pytest_args=paths)
            matrix, report = copy.run(files, request)
            choice = EngineChoice(copy.engine.name, copy.engine.python)
            with notices.silenced():
                return why(
                    FailureQuery(matrix, [report.folder], test.id, [own], choice), seconds, lambda _: []
                )
    return None


# Editing the requirements.


def _metadata_files(case: Case) -> list[str]:
    """Returns the project's packaging files, and the requirements files that those or the matrix name."""
    copy, project = case.copy, case.failure.cell.project
    folder = copy.name_of(copy.matrix.folder / project.path) if project else "."
    files = [
        name for name in (os.path.normpath(f"{folder}/{name}") for name in PACKAGING) if name in copy.names
    ]
    texts = [copy.read(name) for name in [*files, *[copy.matrix_name] * copy.matrix.has_file]]
    listings = [name for name in copy.names if name.endswith((".txt", ".in"))]
    for _ in range(3):  # One requirements file may include another.
        for name in listings:
            path = PurePosixPath(name)
            is_usual = not copy.matrix.has_file and path.name == "requirements.txt" and len(path.parts) == 1
            is_named = path.name != "MANIFEST.in" and any(path.name.encode() in text for text in texts)
            if name not in files and (is_usual or is_named):
                files.append(name)
                texts.append(copy.read(name))
    return files


def _edited(case: Case, files: Files, bound: Bound) -> dict[str, bytes]:
    """Returns the files that allow the failing release, as they are with the bound. The matrix's own come last."""
    python, edited = case.failure.record.observed.get("python", ""), {}
    for names in (_metadata_files(case), [case.copy.matrix_name] * case.copy.matrix.has_file):
        for name in names:
            text = Text(name, case.copy.read(name, files))
            if edits := list(edits_for(text, bound, python)):
                edited[name] = text.edited(edits)
        if edited:
            break
    return edited


def _added(case: Case, files: Files, bound: Bound) -> dict[str, bytes]:
    """Returns the metadata with a requirement on a package that only another dependency brings in."""
    requirement = bound.package + ",".join(bound.clauses)
    for name in _metadata_files(case):
        file = Text(name, case.copy.read(name, files))
        listed = re.search(
            r"""(?m)^[ \t]*(?:dependencies|.*\binstall_requires) *= *\[(\s*)(["'])""", file.text
        )
        if listed:
            joint = listed[1] if "\n" in listed[1] else " "
            return {
                name: file.edited(
                    [Edit(listed.end(1), listed.end(1), f"{listed[2]}{requirement}{listed[2]},{joint}")]
                )
            }
        if listed := re.search(r"(?m)^install_requires *= *\r?\n([ \t]+)", file.text):
            return {name: file.edited([Edit(listed.end(), listed.end(), f"{requirement}\n{listed[1]}")])}
    for name in _metadata_files(case):
        if not name.endswith(PACKAGING):
            file = Text(name, case.copy.read(name, files))
            return {name: file.edited([file.before_line(len(file.text) + 2, f"{requirement}\n")])}
    raise NoFixError(
        f"It needs {requirement}, and no list of the project's requirements was found to put that in."
    )
