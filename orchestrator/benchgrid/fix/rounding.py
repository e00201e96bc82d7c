"""Decides whether a comparison's error is plain rounding. Anything else may be a bug, and gets no wider tolerance."""

import contextlib
import itertools
import re
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.causes.oracle import Oracle
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors.kinds import all_kinds
from benchgrid.findings.margins import ceiling_of
from benchgrid.fix.case import Case
from benchgrid.fix.proposal import Files, NoFixError
from benchgrid.fix.readings import GAUGE, Gauge, Sample, samples_of
from benchgrid.probe.protocol.gauging import JITTER, NARROWED, WIDE
from benchgrid.probe.protocol.ids import TestId, twin_on_cpu
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.protocol.tracing import CALLS, Instruction, Swap
from benchgrid.trace.array_store import ArrayStore, first_that_fit, spread_that_fits
from benchgrid.trace.measures import LEAST_GAIN, Amplifier, possible_amplifiers
from benchgrid.trace.records import Trace, operation_at_site, project_frame
from benchgrid.trace.sides import Side
from benchgrid.trace.tracer import Method, Plan, Tracer

_ALIKE = 10
"""Two errors within this factor of each other count as of one size."""
_MOST_WITHOUT_TF32 = 0.25
_NOISIER = 5
"""How many times the effect of an ulp an error may be, where no higher precision can show what it is."""
_OF_HARDWARE = re.compile(
    r"blas|isa|threads|cpu|OPENBLAS_CORETYPE|ATEN_CPU_CAPABILITY|(MKL|NPY)_.*|.*_NUM_THREADS"
)
"""The factors that choose among a library's kernels, and so change only the rounding."""
_ALGORITHM = re.compile(r"(scipy|sklearn)\.|.*\b(linalg|fft)[._]")
_JITTERS = ("1", "2", "3")
_MOST_AMPLIFIERS = 3
_PRECISION = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}
_FINEST_FOR_FLOAT32 = 1e-8
"""A test with a finer tolerance was not written for float32, so a cast to that may be the bug."""
_REAL_TYPE = {"complex64": "float32", "complex128": "float64", "complex": "float64"}


class NotRoundingError(NoFixError):
    """The numbers differ by more than rounding, as when a library has changed what it computes."""


def types_of(sample: Sample) -> list[str]:
    """Returns the types in which a compared value may have been computed, the narrowest first.

    A Python float hides its own. So does a difference from a reference in float64, which is compared with zero.
    """
    dtype = _REAL_TYPE.get(sample.reading["dtype"], sample.reading["dtype"])
    is_hidden = dtype not in _PRECISION or (dtype == "float64" and not sample.reading["scale"])
    if not is_hidden:
        return [dtype]
    if max(sample.reading["rtol"], sample.reading["atol"]) < _FINEST_FOR_FLOAT32:
        return ["float64"]
    return ["float32", "float64"]


def check_size(sample: Sample, dtype: str | None = None) -> None:
    """Raises NoFixError if an error is larger than rounding can be in a type, which by default is its own."""
    dtype = dtype or types_of(sample)[0]
    if sample.error > ceiling_of(dtype):
        size = f"{sample.error:.2g} of the expected values" if sample.error < 1e200 else "not finite"
        raise NotRoundingError(
            f"At {sample.where}, the error in {sample.cell} is {size}. That is too large to be rounding, which "
            f"accounts for at most {ceiling_of(dtype):g} in {dtype}."
        )


def check_spread(gauge: Gauge, sample: Sample, samples: Sequence[Sample], files: Files) -> float:
    """Returns how far the cells, seeds or runs are from each other, relative to the error. It must be near that."""

    def others() -> Iterator[Sample]:
        yield from samples
        # A matrix of one cell has other sound environments too.
        resolved = gauge.case.copy.runner(files).resolve(sample.setup)
        for values in all_kinds()["axis"].guesses(resolved):
            with contextlib.suppress(CannotRunError):
                yield from gauge.once(
                    sample.cell, sample.setup | values, [sample.test], files, sample.process
                )

    spread, own = 0.0, twin_on_cpu(sample.test)
    for other in others():
        if twin_on_cpu(other.test) == own and other.site == sample.site:
            spread = max(spread, _distance(sample, other) / sample.reading["gap"])
        if spread >= 1 / _ALIKE:
            return spread
    raise NoFixError(
        f"At {sample.where}, the error is the same in every cell and run that was tried, so no difference in rounding "
        "explains it. The code or the expected value may be wrong."
    )


def _distance(one: Sample, other: Sample) -> float:
    """Returns how far two runs of one comparison are from each other, as far as their samples show."""
    pairs = zip(one.reading["gaps"], other.reading["gaps"], strict=False)
    return max(
        abs(one.reading["gap"] - other.reading["gap"]), *(abs(first - second) for first, second in pairs)
    )


def check_trace(case: Case, sample: Sample | None = None) -> None:
    """Raises NoFixError if `trace` has found that the project's own code makes the error large."""
    trace = case.answer.trace or {}
    amplifier, chaos = trace.get("amplifier"), trace.get("chaos")
    if amplifier and not amplifier["library_site"]:
        # The experiments tell a residual from an unstable formula.
        may_be_residual = sample and _may_be_residual(sample, amplifier["site"])
        if not (may_be_residual or _is_a_librarys_algorithm(amplifier["operation"], amplifier["stack"])):
            raise _unstable(f"{amplifier['operation']} at {amplifier['site']}", amplifier["gain"])
    if chaos and chaos["fails_test"]:
        raise NoFixError(
            f"The loop around {chaos['site']} is chaotic, so no tolerance would hold on every machine."
        )


def check_tf32(gauge: Gauge, sample: Sample, files: Files) -> None:
    """Raises NoFixError unless TF32 alone makes a comparison's error. The files turn it off."""
    check_size(sample, "float32")
    for full in gauge.again(sample, files):
        if (full.test, full.number) != (sample.test, sample.number):
            continue
        if full.reading["gap"] > sample.reading["gap"] * _MOST_WITHOUT_TF32:
            raise NoFixError(
                f"At {sample.where}, the error of {sample.error:.2g} is still {full.error:.2g} without TF32, so much "
                "of it has another cause. The code or the expected value may be wrong."
            )
        with contextlib.ExitStack() as stack:
            _Experiments(gauge.case, full, files, stack).check_no_amplifier()


def _may_be_residual(sample: Sample, site: str) -> bool:
    """Checks whether a line of the test or its helpers may make a difference that is then compared with zero."""
    return not sample.reading["scale"] and site.rpartition(":")[0] in dict(sample.site)


def _is_a_librarys_algorithm(operation: str, stack: Sequence[str]) -> bool:
    """Checks whether the test itself calls a solver or the like, which is no formula of the project's."""
    return len(stack) == 1 and bool(_ALGORITHM.match(operation))


def _unstable(operation: str, gain: float | None) -> NoFixError:
    how_much = f"{float(f'{gain:.2g}'):,.0f} times as large" if gain and gain < 1e15 else "far larger"
    return NoFixError(
        f"The code is unstable: {operation} makes the rounding error of its inputs {how_much}. "
        "Mend that line, since a looser test would hide it."
    )


class Judge:
    """Makes the experiments on each comparison once, and again only if it shows a much larger error."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._judged: dict[tuple[TestId, int], tuple[float, Json]] = {}

    def evidence_for(self, sample: Sample, samples: Sequence[Sample], files: Files) -> Json:
        """Returns what shows that an error is plain rounding. Raises NoFixError."""
        check_size(sample)
        check_trace(self._case, sample)
        key, gap = (sample.test, sample.number), sample.reading["gap"]
        if key not in self._judged or gap > 2 * self._judged[key][0]:
            with contextlib.ExitStack() as stack:
                experiments = _Experiments(self._case, sample, files, stack)
                evidence = experiments.check_goes_away(self._moved_by_kernels(sample, samples))
                experiments.check_no_amplifier()
            self._judged[key] = gap, evidence
        return self._judged[key][1]

    def _moved_by_kernels(self, sample: Sample, samples: Sequence[Sample]) -> float:
        names = [each.factor.name for each in self._case.differences]
        if not names or not all(map(_OF_HARDWARE.fullmatch, names)) or self._case.is_left_to_chance:
            return 0.0
        same = [each for each in samples if (each.test, each.number) == (sample.test, sample.number)]
        return max(_distance(sample, each) for each in same)


class _Experiments:
    """Runs one sample's test with other roundings."""

    def __init__(self, case: Case, sample: Sample, files: Files, stack: contextlib.ExitStack) -> None:
        self._sample, self._side = sample, Side(sample.cell, sample.setup, ())
        runner = case.copy.runner(files)
        test = case.copy.new_ids(runner, sample.setup).get(sample.test, sample.test)
        oracle = Oracle(runner, test, sample.setup, hash_seed=case.failure.hash_seed + sample.process)
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=case.failure.experiments_folder))
        self._tracer = Tracer(oracle, Path(folder), stack.enter_context(contextlib.closing(ArrayStore())))
        self._method = Method(hooks=(CALLS,), instruments=GAUGE)
        self._dtype = types_of(sample)[0]
        """The type in which the compared value was computed, as far as that is known."""
        self._made: dict[tuple[str, ...], tuple[Sample | None, Trace]] = {}

    def check_goes_away(self, by_kernels: float) -> Json:
        """Raises NoFixError unless the error goes away in higher precision. Returns the evidence.

        `by_kernels` is how far other kernels of the same libraries have been seen to move the comparison.
        """
        sample, gap = self._sample, self._sample.reading["gap"]
        for dtype in types_of(sample):
            wide, trace = self._run("in higher precision", WIDE, dtype)
            if not wide or _distance(sample, wide):
                break  # Something was computed in that type.
        self._dtype = dtype
        check_size(sample, dtype)
        if wide and wide.reading["gap"] <= gap / _ALIKE:
            return {"dtype": dtype, "in_higher_precision": wide.error}
        # A stored expected value keeps its own rounding error. So does a library that has no wider type.
        if wide and NARROWED not in trace.end.notes:
            unexplained, noise = wide.reading["gap"], self._noise()
        else:
            unexplained, noise = gap / _NOISIER, max(self._noise(), by_kernels)
        if unexplained <= noise:
            return {"dtype": dtype, "in_higher_precision": None, "noise": noise / gap * sample.error}
        stays = f"it is still {wide.error:.2g}" if wide else "the test cannot be run"
        raise NotRoundingError(
            f"At {sample.where}, the error of {sample.error:.2g} was not shown to be rounding: in higher precision "
            f"{stays}. The code or the expected value may be wrong."
        )

    def check_no_amplifier(self) -> None:
        """Raises NoFixError if the error goes through an operation of the project's that makes an ulp into many."""
        # What is compared with zero has no scale, so any error of it may be many ulps.
        few_ulps = LEAST_GAIN / _ALIKE * _PRECISION[self._dtype] * self._sample.reading["scale"]
        if self._sample.reading["gap"] <= few_ulps or self._noise() <= few_ulps:
            return
        seed = max(_JITTERS, key=self._deviation)
        (_, plain), (_, jittered) = self._run("as it is"), self._jittered(seed)
        steps = spread_that_fits(plain.steps_unlike(jittered))
        self._tracer.fetch(self._side, self._method, steps, with_inputs=True)
        plan = {
            step.key: Instruction(compare_inputs=step.inputs, compare_outputs=step.outputs) for step in steps
        }
        _, measured = self._run("to follow an ulp", JITTER, self._dtype, seed, plan=plan)
        candidates = []
        for candidate in possible_amplifiers(measured, plain):
            # A cast to a narrower type has a high gain, though its result is off by only an ulp.
            is_large = (candidate.outputs.ulps or LEAST_GAIN) >= LEAST_GAIN / _ALIKE
            stack = [frame.site for frame in candidate.place.frames if frame.kind == "project"]
            if _is_a_librarys_algorithm(candidate.place.operation, stack):
                continue
            if is_large and not self._is_residual(candidate, seed):
                candidates.append(candidate)
        for candidate in candidates[:_MOST_AMPLIFIERS]:
            if self._goes_through(candidate, measured, plain, seed):
                raise _unstable(operation_at_site(candidate.place), candidate.gain)

    def _is_residual(self, candidate: Amplifier, seed: str) -> bool:
        """Checks whether an operation gives the error itself, and so moves by the same share of itself as that does.

        An unstable formula gives a value. Its error is much smaller than that, and moves by a much larger share.
        """
        share = self._deviation(seed) / self._sample.reading["gap"]
        is_in_test = _may_be_residual(self._sample, project_frame(candidate.place).site)
        return is_in_test and share <= _ALIKE * candidate.outputs.size

    def _goes_through(self, candidate: Amplifier, measured: Trace, plain: Trace, seed: str) -> bool:
        keys = [key for key, step in measured.steps.items() if measured.place_of(step) is candidate.place]
        steps = first_that_fit([plain.steps[key] for key in keys if key in plain.steps])
        self._tracer.fetch(self._side, self._method, steps)
        plan = {step.key: Instruction(swaps=[Swap(outputs=step.outputs)]) for step in steps}
        mended, _ = self._run(
            f"with {candidate.place.operation} put right", JITTER, self._dtype, seed, plan=plan
        )
        as_it_is, _ = self._run("as it is")
        return bool(mended and as_it_is and 3 * _distance(as_it_is, mended) < self._deviation(seed))

    def _noise(self) -> float:
        """Returns how far the comparison usually moves when every result moves by an ulp."""
        return statistics.median(map(self._deviation, _JITTERS))

    def _deviation(self, seed: str) -> float:
        (plain, _), (jittered, _) = self._run("as it is"), self._jittered(seed)
        return _distance(plain, jittered) if plain and jittered else 0.0

    def _jittered(self, seed: str) -> tuple[Sample | None, Trace]:
        return self._run("with each result moved by an ulp", JITTER, self._dtype, seed)

    def _run(self, purpose: str, *rounding: str, plan: Plan | None = None) -> tuple[Sample | None, Trace]:
        """Returns the worst of the comparison's readings, if the test got that far, and the trace."""
        if plan is not None or rounding not in self._made:
            run = self._tracer.run(self._side, replace(self._method, rounding=rounding), purpose, plan)
            found = []
            for execution in itertools.chain(run.evidence.executions, run.evidence.other_failures):
                found += samples_of(execution, self._sample.cell, self._sample.setup, self._sample.process)
            own = [
                each for each in found if each.site == self._sample.site and self._is_alike(each, rounding)
            ]
            made = max(own, key=lambda each: each.reading["gap"], default=None), run.read()
            if plan is not None:
                return made
            self._made[rounding] = made
        return self._made[rounding]

    def _is_alike(self, other: Sample, rounding: Sequence[str]) -> bool:
        """Checks that a reading is for the same dtype, where a test goes through several."""
        return other.reading["callers"] == self._sample.reading["callers"] or (
            WIDE in rounding and other.number == self._sample.number
        )
