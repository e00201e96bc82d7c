"""Gives a test that TF32 fails a fixture which has it compute in full precision."""

from benchgrid.fix import rounding
from benchgrid.fix.case import Case
from benchgrid.fix.fixture_edits import Fixture, files_with_fixture
from benchgrid.fix.proposal import Files, NoFixError, Proposal
from benchgrid.fix.readings import Gauge

_FULL_PRECISION = {
    "jax": ('with jax.default_matmul_precision("float32"):\n    yield', ""),
    "torch": (
        "matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn\n"
        "saved = matmul.allow_tf32, cudnn.allow_tf32\nmatmul.allow_tf32 = cudnn.allow_tf32 = False",
        "matmul.allow_tf32, cudnn.allow_tf32 = saved",
    ),
    "tensorflow": (
        "saved = tensorflow.config.experimental.tensor_float_32_execution_enabled()\n"
        "tensorflow.config.experimental.enable_tensor_float_32_execution(False)",
        "tensorflow.config.experimental.enable_tensor_float_32_execution(saved)",
    ),
}


def propose(case: Case) -> Proposal:
    """Turns TF32 off for the first test's function, unless that would hide a bug or an unstable formula."""
    gauge, (cell, setup) = Gauge(case, case.of_first_function), next(iter(case.setups.items()))
    fatal = [sample for sample in gauge.once(cell, setup, gauge.tests, {}) if sample.is_fatal]
    rounding.check_trace(case, fatal[0] if fatal else None)

    frameworks = list(dict.fromkeys(case.framework_of(each) for each in case.setups.values()))
    installed = case.failure.record.observed.get("packages", {})
    names = [name for name in _FULL_PRECISION if name in frameworks]
    files: Files = {}
    for name in names or [name for name in _FULL_PRECISION if name in installed]:
        files = files_with_fixture(
            case, files, case.tests[0], _full_precision(name, is_optional=len(frameworks) > 1)
        )
    if not files:
        raise NoFixError("The cause is TF32, in a library whose switch for it benchgrid does not know.")
    for sample in fatal:
        rounding.check_tf32(gauge, sample, files)
    return Proposal("precision", files, "A fixture turns TF32 off while the test runs.", gauge.tests)


def _full_precision(framework: str, *, is_optional: bool) -> Fixture:
    """Returns the fixture for one framework. It is optional if the test also runs where that is not installed."""
    purpose = "Turns off TF32, which keeps only 10 bits of each factor."
    before, after = _FULL_PRECISION[framework]
    if not is_optional:
        return Fixture("full_precision", purpose, [framework], before, after)
    check = f'{framework} = sys.modules.get("{framework}")\nif not {framework}:\n    yield\n    return\n'
    return Fixture(f"full_precision_in_{framework}", purpose, ["sys"], check + before, after)
