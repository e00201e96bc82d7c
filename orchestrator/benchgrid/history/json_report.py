"""The history for programs."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from benchgrid.history.changes import Changes
from benchgrid.history.creep import Creep
from benchgrid.history.episodes import changes_of
from benchgrid.history.review import Review
from benchgrid.history.timelines import TestHistory


def render(review: Review) -> Iterator[str]:
    """Yields the JSON with a line for each run and each test, so that a long history is never held as text."""
    runs = [
        {"id": run.id, "created": run.created.isoformat(), "commit": run.record.commit} for run in review.runs
    ]
    yield '{"runs": [\n' + ",\n".join(map(json.dumps, runs)) + '\n],\n"tests": ['
    separator = "\n"
    judged = (history for history in review.tests if history.judgement)
    for test, histories in itertools.groupby(judged, key=lambda history: history.test):
        cells = {history.timeline.label: _cell(review, history) for history in histories}
        yield separator + json.dumps({**test._asdict(), "cells": cells})
        separator = ",\n"
    yield "\n]}\n"


def _cell(review: Review, history: TestHistory) -> dict[str, Any]:
    assert history.judgement
    fields: dict[str, Any] = {
        "state": history.judgement.state,
        "since": history.entry(history.judgement.since).run.id,
        "outcomes": list(map(history.outcomes().get, review.runs)),
    }
    changes, creep = changes_of(history), review.creeping.get(history)
    optional = {
        "changed": changes and _changed(changes),
        "creep": creep and _creep(creep),
        "no_longer_run": not history.is_current,
        "allow_failure": history.timeline.last.allow_failure,
    }
    return fields | optional


def _changed(changes: Changes) -> dict[str, Any]:
    return {
        "commit": _pair(changes.commits),
        "sources": changes.sources,
        "packages": {name: _pair(versions) for name, versions in changes.packages.items()},
        "lock": changes.lock,
        "machine": _pair(changes.machine),
        "settings": bool(changes.settings or changes.passed or changes.arguments or changes.engine),
    }


def _pair(values: tuple[str | None, str | None] | None) -> dict[str, str | None] | None:
    return {"old": values[0], "new": values[1]} if values else None


def _creep(creep: Creep) -> dict[str, Any]:
    return {
        "since": creep.first.run.id,
        "old": round(creep.first.margin, 4),
        "new": round(creep.last.margin, 4),
    }
