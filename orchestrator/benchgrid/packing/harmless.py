"""What a packed run may hold. Both the writer and the reader keep only this, so no other code meets the rest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from packaging.utils import is_normalized_name

from benchgrid.axes import DEFAULTS
from benchgrid.engines.choose import NAMES
from benchgrid.factors.kinds.gpu import SWITCHES
from benchgrid.factors.kinds.machine import SETTINGS
from benchgrid.probe.protocol.events import (
    Collected,
    FrameworkImport,
    GpuMemory,
    GpuUse,
    InstrumentUnavailable,
    SuiteEnded,
)
from benchgrid.probe.protocol.execution import FAILING, Execution
from benchgrid.probe.protocol.facts import Facts
from benchgrid.probe.protocol.requests import FILL_VALUES
from benchgrid.probe.redaction import HIDDEN
from benchgrid.results import events
from benchgrid.results.events import JournalEvent, Origin
from benchgrid.results.store import Manifest, RunRequest
from benchgrid.run.secrets import is_setting

_ARGUMENT = re.compile(
    r"-[xqvsl]+|--(exitfirst|quiet|verbose|showlocals|runxfail|strict-markers|cov|cov-branch|no-cov)"
    r"|--tb[= ]\w+|--capture[= ](fd|sys|no|tee-sys)|--assert[= ](plain|rewrite)"
    r"|--import-mode[= ](prepend|append|importlib)|(-n ?|--numprocesses[= ])([0-9]|[12][0-9]|auto|logical)"
    r"|--dist[= ](no|each|load|loadscope|loadfile|loadgroup|worksteal)"
    r"|--(randomly|hypothesis)-seed[= ][0-9]{1,20}|-p ?no:(randomly|cacheprovider|xdist|cov|warnings|faulthandler)"
    # A category with a dot in it would be imported.
    r"|-W ?(error|ignore|default|always)(::[A-Za-z]*Warning)?",
    re.ASCII,
)
"""The options of pytest that name no code, no file and no further tests."""
_OPTION = re.compile(r"--[A-Za-z][\w-]{0,60}|-[A-Za-z]", re.ASCII)
_ONLY_SELECTS = ("-k", "--deselect", "--ignore", "--ignore-glob", "--lf", "--ff", "--maxfail", "--durations")

# Without a colon or a slash, a value names no module and no file.
_VALUE = re.compile(r"[\w .,+-]{0,80}", re.ASCII)
_ZONE = re.compile(r"[A-Za-z<][\w<>,.:+-]{0,60}(/[\w,.:+-]{1,30}){0,3}", re.ASCII)
_VERSION = re.compile(r"\w[\w.!+-]{0,100}", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40,64}")
_MOST_HASH_SEEDS = 2**31 + 10**6

_KEPT_AS_THEY_ARE = (
    *(Collected, FrameworkImport, GpuMemory, GpuUse, InstrumentUnavailable, SuiteEnded),
    *(
        events.AttemptEnded,
        events.CellError,
        events.CellUnavailable,
        events.ClaimBroken,
        events.Imported,
        events.Noted,
    ),
)


def is_harmless_variable(name: str, value: str) -> bool:
    if name == "TZ":
        return bool(_ZONE.fullmatch(value)) and ".." not in value
    return is_setting(name) and bool(_VALUE.fullmatch(value))


def harmless_manifest(manifest: Manifest) -> Manifest:
    """Returns a manifest without its paths, its patterns and any of its request that is not on the lists."""
    cells = [cell.model_copy(update={"values": DEFAULTS | cell.values}) for cell in manifest.cells]
    changes = {"matrix": "", "signatures": [], "hash_seed": _hash_seed(manifest.hash_seed), "cells": cells}
    return manifest.model_copy(update={**changes, "project": "", "request": _request(manifest.request)})


def harmless_event(event: JournalEvent) -> JournalEvent | None:
    """Returns what may be kept of an event, if anything."""
    match event:
        case events.AttemptBegan():
            engine = event.engine if event.engine in NAMES else None
            notes = [note for note in event.notes if "--with " not in note]
            return replace(event, engine=engine, notes=notes, origin=_origin(event.origin), rerun=())
        case events.Observed():
            return replace(event, facts=_facts(event.facts))
        case events.TrialBegan():
            return replace(event, trial=_seeds(event.trial or {}))
        case Execution() if event.outcome in FAILING:
            return replace(event, attachments=None)
        case Execution():
            return replace(event, attachments=None, details="", output="")
    return event if isinstance(event, _KEPT_AS_THEY_ARE) else None


def _request(request: RunRequest) -> RunRequest:
    arguments, withheld = _arguments(request.pytest_args)
    overrides = {}
    for key, value in request.overrides.items():
        kind, _, name = key.rpartition(":")
        if _is_harmless_override(key, value):
            overrides[key] = value
        elif (
            kind not in ("axis", "package", "date") and name not in DEFAULTS
        ):  # The results say what those came to.
            withheld.append(f"--with {name}")
    return RunRequest(
        pytest_args=arguments,
        repeat=request.repeat,
        fresh=request.fresh,
        shuffle=request.shuffle,
        overrides=overrides,
        is_packed=True,
        withheld=list(dict.fromkeys([*request.withheld, *withheld])),
    )


def _arguments(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns pytest's harmless arguments, and the names of the other options. The results say which tests ran."""
    kept, withheld = [], []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        option = _OPTION.match(word)
        if not option:
            continue
        if _ARGUMENT.fullmatch(word) and " " not in word:
            kept.append(word)
        elif _ARGUMENT.fullmatch(f"{word} {following}"):
            kept += [word, following]
        elif option[0] not in _ONLY_SELECTS:
            withheld.append(option[0])
    return kept, withheld


def _is_harmless_override(key: str, value: str) -> bool:
    if key == "seed":
        return bool(re.fullmatch(r"[0-9]{1,9}", value))
    if key == "fill":
        return value in FILL_VALUES
    if key.startswith("gpu:"):
        return SWITCHES.get(key.removeprefix("gpu:")) == value
    if key.startswith("machine:"):
        return _is_harmless_setting(key.removeprefix("machine:"), value)
    return is_harmless_variable(key, value)


def _is_harmless_setting(name: str, value: str) -> bool:
    """Checks whether a value is one that `--with` takes for a setting of the machine, and no folder."""
    if name == "clock":
        return bool(re.fullmatch(r"20\d\d-(0[1-9]|1[0-2])-[0-3]\dT[\d:+-]{5,14}", value, re.ASCII))
    return (
        name in SETTINGS and bool(re.fullmatch(SETTINGS[name].values, value, re.ASCII)) and "/" not in value
    )


def _machine(recorded: Mapping[str, str]) -> dict[str, str]:
    """Returns a machine's settings without its folders, and its variables without any value that is not harmless."""
    machine = {}
    for name, value in recorded.items():
        if re.fullmatch(r"\$\w+", name, re.ASCII):
            machine[name] = value if is_harmless_variable(name[1:], value) else HIDDEN
        elif name in ("user", "shm") or _is_harmless_setting(name, value):
            machine[name] = value
    return machine


def _origin(origin: Origin) -> Origin:
    kept = cast(Origin, {key: value for key, value in origin.items() if key in Origin.__annotations__})
    kept.pop("passed", None)
    kept.pop("hash_seed", None)
    kept["machine"] = _machine(origin.get("machine", {}))
    if not _COMMIT.fullmatch(origin.get("commit") or ""):
        kept["commit"] = None
    return kept


def _facts(facts: Facts) -> Facts:
    kept = cast(Facts, {key: value for key, value in facts.items() if key in Facts.__annotations__})
    kept.pop("gpu_uuids", None)
    kept["machine"] = _machine(facts.get("machine", {}))
    kept["packages"] = {}
    for name, version in facts.get("packages", {}).items():
        if is_normalized_name(name) and _VERSION.fullmatch(version):
            kept["packages"][name] = version
    return kept


def _seeds(trial: Mapping[str, Any]) -> dict[str, int]:
    """Returns what a reader needs of a trial. The rest has variables and paths."""
    kept = {
        name: trial[name] for name in ("shuffle", "defers_benchmarks") if isinstance(trial.get(name), int)
    }
    if seed := _hash_seed(trial.get("hash_seed")):
        kept["hash_seed"] = seed
    return kept


def _hash_seed(value: object) -> int | None:
    return value if isinstance(value, int) and 0 < value < _MOST_HASH_SEEDS else None
