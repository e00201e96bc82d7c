"""Tries the same requirements as of earlier dates, for a test that fails wherever else it has been tried."""

from collections.abc import Iterator
from datetime import date, timedelta

from benchgrid.causes.conclusions import Conclusion, Untested
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.package_difference import python_packages
from benchgrid.causes.past import other_versions, since_versions
from benchgrid.causes.search.sampling import CannotRunError

_DAYS_BACK = (30, 180, 365, 730)
_OF_PYTEST = {
    "pytest",
    "pluggy",
    "iniconfig",
    "packaging",
    "pygments",
    "typing-extensions",
    "exceptiongroup",
    "tomli",
}


def _applies(investigation: Investigation) -> bool:
    return investigation.always_fails_alone and investigation.runner.executor.engine.needs_locks


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    failing = investigation.failing
    latest = failing.cell.changes.as_of or date.today()
    tried: dict[str, str] = {}
    for days in _DAYS_BACK:
        day = latest - timedelta(days)
        try:
            versions = python_packages(investigation.runner.image(failing.as_of(day)))
        except CannotRunError as error:
            yield Untested(f"the packages of {day}: {error}")
            continue
        older = other_versions(investigation, versions)
        news = {name for name, version in older.items() if tried.get(name) != version}
        # pytest and what it brings are seldom the cause, so for their sake only the last day gets an environment.
        if news - _OF_PYTEST or (news and days == _DAYS_BACK[-1]):
            tried = older
            if (yield from since_versions(investigation, versions, f"the packages of {day}")):
                return


EXPERIMENT = Experiment(Cost.BUILD, _applies, _run)
