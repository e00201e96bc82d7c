"""Lists what the CI does beyond the draft."""

import configparser
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchgrid.adopt.init.choice import Candidate
from benchgrid.adopt.init.ci.credentials import shown
from benchgrid.adopt.init.ci.model import Kind
from benchgrid.adopt.init.frameworks import framework_named
from benchgrid.adopt.init.repository import Repository, is_within
from benchgrid.adopt.init.suites import Suite


def other_suites(chosen: Sequence[Candidate], candidates: Sequence[Candidate]) -> list[Suite]:
    """Returns the CI's other runs of pytest and its test scripts, each with only the variables that it adds."""
    known = {name for each in chosen for name in each.suite.env}
    suites: list[Suite] = []
    for each in sorted(candidates, key=lambda each: -each.reach):
        suite = replace(each.suite, timeout=0)
        like = [run.suite for run in chosen if run.back_end == each.back_end]
        suite.env = {
            name: value
            for name, value in suite.env.items()
            if name not in known or (like and like[0].env.get(name) != value)
        }
        is_covered = not suite.env and any(
            (suite.args == run.suite.args or not (suite.args or run.suite.is_selective))
            and all(is_within(path, run.suite.paths) for path in suite.paths)
            for run in chosen
        )
        is_wanted = not suite.is_script or re.search("test|example", suite.paths[0])
        if is_covered or not is_wanted or suite.is_guessed or each.is_unusual or suite in suites:
            continue
        if alike := [s for s in suites if suite.is_script and s.is_script and s.env == suite.env]:
            alike[0].paths = list(dict.fromkeys([*alike[0].paths, *suite.paths]))
        else:
            suites.append(suite)
    return suites


def notes_on_ci(chosen: Sequence[Candidate], candidates: Sequence[Candidate]) -> Iterator[str]:
    """Yields a sentence for each kind of thing that the CI's runs of pytest have, and the chosen ones lack."""
    runs = [each for each in candidates if not each.suite.is_script]
    keys = {
        each.label[0] for each in chosen if each.label and re.search("(?i)back.?end|framework", each.label[0])
    }
    values = [(each.command.job.values | each.suite.env).get(key) for each in runs for key in sorted(keys)]
    if len(chosen) > 1 and (others := [value for value in values if value and not framework_named(value)]):
        yield f"CI also tests with {_listed(others)}. Give such a back end an axis of your own."
    if any(each.names(Kind.PRERELEASE) for each in runs):
        yield "CI also tests pre-releases. See `prerelease`, `indexes`, `relock` and `allow_failure`."
    if any(each.names(Kind.LOWEST) for each in runs):
        yield "CI also tests the oldest versions. See `resolution: lowest`."
    usual = [
        each
        for each in runs
        if not (each.is_unusual or each.suite.is_guessed) and (len(chosen) < 2 or each.back_end)
    ]
    for kinds, what in (
        ((Kind.PACKAGE, Kind.CONDA, Kind.FILE), "Other jobs of the CI also install"),
        ((Kind.EXTRA, Kind.GROUP), "Other jobs of the CI also take the extras or groups"),
    ):
        taken = {name for each in chosen for name in each.names(*kinds)}
        if names := [name for each in usual for name in each.names(*kinds) if name not in taken]:
            yield f"{what} {_listed(names)}."
    if names := [name for each in chosen for name in each.names(Kind.APT)]:
        yield f"CI installs {_listed(names)} with apt. Put any that the tests need under `apt`."
    if any(word.startswith("--cov") for each in chosen for word in _words(each)):
        yield "CI measures coverage, which slows a run. For that, add its `--cov` options to `args`."
    if any(
        re.match("-n|--numprocesses|--splits|--num-shards", word) for each in chosen for word in _words(each)
    ):
        yield "CI splits the tests among processes. For that, give the suite `shards: 2` or more."
    if origins := [each.command.job.origin for each in runs if each.command.job.is_occasional]:
        origins = [name for name in origins if all(each.command.job.origin != name for each in chosen)]
        if origins:
            yield f"These do not run for every change, or not on a CPU: {_listed(origins, 3)}."
    if origins := [each.command.job.origin for each in runs if each.suite.is_guessed]:
        yield f"Some tests are named in a way that was not understood, in {_listed(origins, 2)}."


def _words(run: Candidate) -> list[str]:
    return [*run.command.words, *run.command.env.get("PYTEST_ADDOPTS", "").split()]


def notes_on_repository(repository: Repository) -> Iterator[str]:
    modules = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, AttributeError):
        modules.read_string(repository.read(".gitmodules"))
    for section in modules.sections():
        path = modules.get(section, "path", fallback="")
        if (found := repository.find(path)) and not next(os.walk(repository.folder / found), (0, 1, 1))[2]:
            yield f"The submodule {path} is empty. Run `git submodule update --init` first."
    for name in (".circleci", ".gitlab-ci.yml", "azure-pipelines.yml"):
        if repository.find(name) and not repository.glob(".github/workflows/*"):
            yield f"{name} was not read."
    yield from repository.notes


def _listed(names: Sequence[str], most: int = 6) -> str:
    names = list(dict.fromkeys(map(shown, names)))
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
