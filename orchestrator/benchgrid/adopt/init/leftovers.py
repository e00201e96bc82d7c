"""Lists what the CI does beyond the draft."""

import configparser
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.adopt.init.choice import CandidateRun
from benchgrid.adopt.init.ci.credentials import shown
from benchgrid.adopt.init.ci.model import InstallKind
from benchgrid.adopt.init.frameworks import framework_named
from benchgrid.adopt.init.repository import Repository, is_within
from benchgrid.adopt.init.suites import DraftSuite

_LONGEST_PHRASE, _PHRASES_IN_A_NOTE = 60, 5


def other_suites(chosen: Sequence[CandidateRun], candidates: Sequence[CandidateRun]) -> list[DraftSuite]:
    """Returns the CI's other runs of pytest and its test scripts, each with only the variables that it adds."""
    suites: list[DraftSuite] = []
    for candidate in sorted(candidates, key=lambda each: -each.reach):
        suite = replace(candidate.suite, timeout=0, env=_added_variables(candidate, chosen))
        if suite.is_guessed or candidate.is_unusual or suite in suites:
            continue
        if any(_covers(run.suite, suite) for run in chosen):
            continue
        if not suite.is_script:
            suites.append(suite)
        elif re.search("test|example", suite.paths[0]) and not suite.paths[0].startswith("."):
            _add_script(suite, suites)
    return suites


def _added_variables(candidate: CandidateRun, chosen: Sequence[CandidateRun]) -> dict[str, str]:
    """Returns the variables that no chosen run sets, or that the one for the same back end sets otherwise."""
    alike = [run for run in chosen if run.back_end == candidate.back_end]
    added = {}
    for name, value in candidate.suite.env.items():
        is_known = any(name in run.suite.env for run in chosen)
        if not is_known or (alike and alike[0].suite.env.get(name) != value):
            added[name] = value
    return added


def _covers(chosen: DraftSuite, other: DraftSuite) -> bool:
    """Checks whether a chosen suite runs all the tests of another, in the same way."""
    if other.env or not all(is_within(path, chosen.paths) for path in other.paths):
        return False
    return other.args == chosen.args or not (other.args or chosen.is_selective)


def _add_script(script: DraftSuite, suites: list[DraftSuite]) -> None:
    """Adds a script to the suite of those with the same variables, or as a new suite."""
    for suite in suites:
        if suite.is_script and suite.env == script.env:
            suite.paths = list(dict.fromkeys(suite.paths + script.paths))
            return
    suites.append(script)


def notes_on_what_was_not_read(repository: Repository, chosen: Sequence[CandidateRun]) -> Iterator[str]:
    """Yields all that was not understood in the jobs that the draft follows, or else in any that may run tests."""
    by_job = {} if chosen else repository.unread
    for run in chosen:
        by_job.setdefault(run.job.origin, []).extend(run.job.unread)
    for origin, unread in by_job.items():
        phrases = list(dict.fromkeys(shown(phrase)[:_LONGEST_PHRASE] for phrase in unread))
        for start in range(0, len(phrases), _PHRASES_IN_A_NOTE):
            yield f"Not understood in {origin}: {', '.join(phrases[start : start + _PHRASES_IN_A_NOTE])}."
    if repository.unread and not chosen:
        yield "No job was seen to run pytest, so the draft follows only the project's own settings."


def notes_on_ci(
    chosen: Sequence[CandidateRun], candidates: Sequence[CandidateRun], *, tries_oldest: bool
) -> Iterator[str]:
    """Yields a sentence for each kind of thing that the CI's runs of pytest have, and the chosen ones lack."""
    runs = [run for run in candidates if not run.suite.is_script]
    back_ends = _other_back_ends(chosen, runs)
    if back_ends and len(chosen) > 1:
        yield f"CI also tests with {_listed(back_ends)}. Give such a back end an axis of your own."
    yield from _notes_on_installs(chosen, runs, tries_oldest)
    yield from _notes_on_options(chosen)
    yield from _notes_on_jobs(chosen, runs)


def _other_back_ends(chosen: Sequence[CandidateRun], runs: Sequence[CandidateRun]) -> list[str]:
    """Returns the values of the CI's choice of a back end that are no framework of benchgrid's."""
    keys = set()
    for run in chosen:
        if run.label and re.search("(?i)back.?end|framework", run.label.name):
            keys.add(run.label.name)
    back_ends = []
    for run in runs:
        for key in sorted(keys):
            value = (run.job.values | run.suite.env).get(key)
            if value and not framework_named(value):
                back_ends.append(value)
    return back_ends


def _notes_on_installs(
    chosen: Sequence[CandidateRun], runs: Sequence[CandidateRun], tries_oldest: bool
) -> Iterator[str]:
    if _installed(runs, InstallKind.PRERELEASE):
        yield "CI also tests pre-releases. See `prerelease`, `indexes`, `relock` and `allow_failure`."
    if _installed(runs, InstallKind.LOWEST) and not tries_oldest:
        yield "CI also tests the oldest versions. See `resolution: lowest`."
    usual = []
    for run in runs:
        if not run.is_unusual and not run.suite.is_guessed and (len(chosen) < 2 or run.back_end):
            usual.append(run)
    for kinds, what in (
        ((InstallKind.PACKAGE, InstallKind.CONDA, InstallKind.FILE), "install"),
        ((InstallKind.EXTRA, InstallKind.GROUP), "take the extras or groups"),
    ):
        taken = set(_installed(chosen, *kinds))
        others = [name for name in _installed(usual, *kinds) if name not in taken]
        if others:
            yield f"Other jobs of the CI also {what} {_listed(others)}."
    from_apt = _installed(chosen, InstallKind.APT)
    if from_apt:
        yield f"CI installs {_listed(from_apt)} with apt. Put any that the tests need under `apt`."


def _installed(runs: Sequence[CandidateRun], *kinds: InstallKind) -> list[str]:
    names = []
    for run in runs:
        names += run.installed(*kinds)
    return names


def _notes_on_options(chosen: Sequence[CandidateRun]) -> Iterator[str]:
    words: list[str] = []
    for run in chosen:
        words += run.command.words
        words += run.command.env.get("PYTEST_ADDOPTS", "").split()
    if any(word.startswith("--cov") for word in words):
        yield "CI measures coverage, which slows a run. For that, add its `--cov` options to `args`."
    if any(word.startswith(("-n", "--numprocesses", "--splits", "--num-shards")) for word in words):
        yield "CI splits the tests among processes. For that, give the suite `shards: auto`."


def _notes_on_jobs(chosen: Sequence[CandidateRun], runs: Sequence[CandidateRun]) -> Iterator[str]:
    followed = {run.job.origin for run in chosen}
    occasional = []
    not_understood = []
    for run in runs:
        if run.job.is_occasional and run.job.origin not in followed:
            occasional.append(run.job.origin)
        if run.suite.is_guessed:
            not_understood.append(run.job.origin)
    if occasional:
        yield f"These do not run for every change, or not on a CPU: {_listed(occasional, 3)}."
    if not_understood:
        yield f"Some tests are named in a way that was not understood, in {_listed(not_understood, 2)}."


def notes_on_repository(repository: Repository) -> Iterator[str]:
    modules = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, AttributeError):
        modules.read_string(repository.read(".gitmodules"))
    for section in modules.sections():
        path = modules.get(section, "path", fallback="")
        found = repository.find(path)
        if found and _is_folder_without_files(repository.folder / found):
            yield f"The submodule {path} is empty. Run `git submodule update --init` first."
    for name in (".circleci", ".gitlab-ci.yml", "azure-pipelines.yml"):
        if repository.find(name) and not repository.glob(".github/workflows/*"):
            yield f"{name} was not read."
    yield from repository.notes


def _is_folder_without_files(path: Path) -> bool:
    for _, _, files in os.walk(path):
        return not files
    return False


def _listed(names: Sequence[str], most: int = 6) -> str:
    names = list(dict.fromkeys(map(shown, names)))
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return ", ".join(names)
