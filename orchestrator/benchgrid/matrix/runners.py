"""Reads `runners`: which machines provide which hardware."""

import re
from collections.abc import Iterator, Mapping

from benchgrid.axes import AXES, spell_value
from benchgrid.matrix.cell import Runner
from benchgrid.matrix.model import RunnerEntry
from benchgrid.matrix.problems import Problems

_NO_GPU = ("none", "false", "no", "0")


def read_runners(entries: Mapping[str, RunnerEntry], problems: Problems) -> Iterator[Runner]:
    """Yields each runner with its values in their normal spelling, and records any errors in `problems`."""
    for name, entry in entries.items():
        place = ("runners", name)
        typed = [("cpu", entry.cpu), ("isa", entry.isa), *(("cuda", major) for major in entry.cuda)]
        for axis, value in typed:
            if spell_value(axis, value) not in set(AXES[axis].values) - {"native", "none"}:
                message = f"a runner cannot have {axis}: {value}. {AXES[axis].advice(value)}"
                problems.error((*place, axis), message)
        if not entry.labels and entry.slurm is None and not problems.has_error(place):
            problems.error(
                place, f"the runner {name!r} needs `labels` for GitHub Actions, or `slurm` options."
            )
        gpu = None if (entry.gpu or "").lower() in _NO_GPU else entry.gpu
        if gpu and re.fullmatch(r"\d\d?", gpu):
            problems.warn(
                (*place, "gpu"),
                f"`gpu` names a model. For a number, write `gpu: any` and `gpu_count: {gpu}`.",
            )
        if entry.gpu_count and not gpu and not problems.has_error(place):
            problems.error(
                (*place, "gpu_count"), "`gpu_count` needs `gpu` beside it. Add `gpu: any`, or the model."
            )
        yield Runner(
            name=name,
            cpu=spell_value("cpu", entry.cpu),
            isa=spell_value("isa", entry.isa),
            cores=entry.cores,
            gpu=gpu,
            gpu_count=entry.gpu_count,
            cuda=tuple(spell_value("cuda", major) for major in entry.cuda),
            labels=tuple(entry.labels),
            slurm=None if entry.slurm is None else tuple(entry.slurm),
        )
