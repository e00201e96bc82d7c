"""Our results for the causes in a recording, which go back to its owner. With those the test should pass there."""

import base64
import io
import os
import shlex
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from benchgrid.causes.failure import RecordedFailure
from benchgrid.errors import UsageError
from benchgrid.factors.overrides import spelt
from benchgrid.packing import pack, unpack
from benchgrid.probe.protocol.tracing import Instruction
from benchgrid.results import recordings
from benchgrid.results.recordings import Digest, Hooks, Seed, StepKey
from benchgrid.trace.sources import Source
from benchgrid.trace.swaps import Swaps

_PLAN = "reply.json"
_INLINE = "data:"
_LONGEST_INLINE = 3000
"""A reply that is no longer than this is written into the command, so that there is no file to send."""
_MOST_NAMED = 20


class Plan(BaseModel):
    """How to run a test, and the results to give it."""

    test: str
    seed: Seed
    hooks: Hooks
    opened: list[str]
    outputs: dict[StepKey, list[Digest]]


class Reply(NamedTuple):
    plan: Plan
    arrays: bytes


def make_reply(
    failure: RecordedFailure, causes: Sequence[Source], harmless: Sequence[Source], swaps: Swaps
) -> bytes:
    """Packs what the causes compute here when all else is as in the recording, random numbers too."""
    recording, tracer = swaps.recording, swaps.recording.tracer
    plan = swaps.harming_plan(harmless)
    keys = [call.passing.key for cause in causes for call in cause.calls]
    plan.update((key, Instruction(saves_outputs=True)) for key in keys)
    ours = tracer.run(recording.passing_side, recording.method, "to save our results for them", plan).read()
    outputs = {key: list(ours.steps[key].outputs) for key in keys if key in ours.steps}

    arrays = io.BytesIO()
    digests = dict.fromkeys(digest for each in outputs.values() for digest in each)
    written = recordings.write_arrays(arrays, digests, tracer.arrays.read, pack.MOST_BYTES * 9 // 10)
    method = recording.method
    fields: dict[str, object] = {
        "test": failure.test,
        "seed": method.seed,
        "hooks": method.hooks,
        "opened": sorted(method.opened),
    }
    fields["outputs"] = {key: each for key, each in outputs.items() if written.issuperset(each)}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_PLAN, Plan.model_validate(fields).model_dump_json())
        archive.writestr(recordings.ARRAYS, arrays.getvalue())
    return file.getvalue()


def command_for_them(failure: RecordedFailure, reply: bytes) -> tuple[str, Path | None]:
    """Returns the command that tries a reply, and the file that must go with it if it is too long to be inside."""
    record, file = failure.record, None
    given = _INLINE + base64.urlsafe_b64encode(reply).decode()
    if len(given) > _LONGEST_INLINE:
        file = failure.file_about("reply", ".zip")
        file.write_bytes(reply)
        given = file.name

    assert failure.recording
    stored = failure.recording.stored
    words = ["benchgrid", "run"]
    if stored.cell != "default":
        words.append(stored.cell)
    if failure.matrix.has_file and stored.cell == failure.cell.name:
        if failure.matrix.file != Path("matrix.yaml").absolute():
            words += ["-f", os.path.relpath(failure.matrix.file)]
        words += ["--engine", record.engine or "auto"]
    if record.stand_ins:
        words.append("--emulate")
    words += [*spelt(record.request.overrides), "--out", "confirmed.zip", "--confirm", given]
    tests = [*stored.after, failure.test] if len(stored.after) <= _MOST_NAMED else []
    return shlex.join([*words, "--", *record.request.pytest_args, *tests]), file


def read_reply(given: str) -> Reply:
    """Reads what was given to `--confirm`. It is a stranger's, and holds only numbers."""
    is_inline = given.startswith(_INLINE)
    if not (is_inline or os.path.isfile(given)):
        raise UsageError(
            f"--confirm: there is no file {given}. Save the one that came with the command here."
        )
    with unpack.refusing("--confirm: its data" if is_inline else given):
        data = (
            base64.urlsafe_b64decode(given[len(_INLINE) :]) if is_inline else unpack.read_limited(Path(given))
        )
        archive = unpack.open_checked(data, most_members=2)
        plan = Plan.model_validate_json(unpack.read_member(archive, _PLAN))
        arrays = unpack.checked_arrays(unpack.read_member(archive, recordings.ARRAYS))
        held = zipfile.ZipFile(io.BytesIO(arrays)).namelist()
        if not {f"{digest}.npy" for each in plan.outputs.values() for digest in each}.issubset(held):
            raise ValueError("it lacks an array")
    return Reply(plan, arrays)
