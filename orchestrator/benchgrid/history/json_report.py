"""The history as JSON."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from benchgrid.history.changes import RunChanges
from benchgrid.history.creep import Creep
from benchgrid.history.episodes import changes_of
from benchgrid.history.index import PastRun
from benchgrid.history.review import Review
from benchgrid.history.timelines import TestHistory


def render(review: Review) -> Iterator[str]:
    """Yields the JSON with a line for each run and each test, so that a long history is never held as text."""
    runs = ",\n".join(json.dumps(_run(run)) for run in review.runs)
    yield '{"runs": [\n' + runs + '\n],\n"tests": ['
    separator = "\n"
    judged = (history for history in review.tests if history.judgement)
    for test, histories in itertools.groupby(judged, key=lambda history: history.test):
        cells = {history.timeline.label: _cell(review, history) for history in histories}
        yield separator + json.dumps({"suite": test.suite, "id": test.id, "cells": cells})
        separator = ",\n"
    yield "\n]}\n"


def _run(run: PastRun) -> dict[str, Any]:
    return {"id": run.id, "created": run.created.isoformat(), "commit": run.record.commit}


def _cell(review: Review, history: TestHistory) -> dict[str, Any]:
    """Returns a test's history in one cell.

    state, since: `new`, `failing`, `flaky`, `fixed` or `passing`, and the id of the run in which that began.
    outcomes: The outcome in each of `runs`, or null.
    changed: What differs between the run `since` and the one before, or null. `commit`, `machine` and each of
        `packages` are `{old, new}` or null. `sources`, `lock` and `settings` are true or false.
    creep: Null, or `{since, old, new}` for a margin that is rising.
    no_longer_run, allow_failure: True or false.
    """
    assert history.judgement
    return {
        "state": history.judgement.state,
        "since": history.entry(history.judgement.since).run.id,
        "outcomes": history.outcomes_in(review.runs),
        "changed": _changed(changes_of(history)),
        "creep": _creep(review.creeping.get(history)),
        "no_longer_run": not history.is_current,
        "allow_failure": history.timeline.last.allow_failure,
    }


def _changed(changes: RunChanges | None) -> dict[str, Any] | None:
    if not changes:
        return None
    return {
        "commit": _pair(changes.commits),
        "sources": changes.sources,
        "packages": {name: _pair(versions) for name, versions in changes.packages.items()},
        "lock": changes.lock,
        "machine": _pair(_machines(changes)),
        "settings": any(
            [changes.settings, changes.passed, changes.arguments, changes.engine, changes.shuffle]
        ),
    }


def _machines(changes: RunChanges) -> tuple[str, str] | None:
    """Describes the old and the new machine by what differs: its hardware, and its settings as `NAME=VALUE`."""
    sides = []
    for side in (0, 1):
        parts = [changes.machine[side] or "unknown"] if changes.machine else []
        for name, move in changes.machine_settings.items():
            parts.append(f"{name}={move[side] or 'unset'}")
        sides.append(", ".join(parts))
    return (sides[0], sides[1]) if any(sides) else None


def _pair(values: tuple[str | None, str | None] | None) -> dict[str, str | None] | None:
    if not values:
        return None
    old, new = values
    return {"old": old, "new": new}


def _creep(creep: Creep | None) -> dict[str, Any] | None:
    if not creep:
        return None
    return {
        "since": creep.first.run.id,
        "old": round(creep.first.margin, 4),
        "new": round(creep.last.margin, 4),
    }
