"""Fixes the seed of a test that fails for some random numbers."""

import ast

from benchgrid.fix.case import Case
from benchgrid.fix.fixture_edits import Fixture, definition_of, files_with_fixture
from benchgrid.fix.proposal import NoFixError, Proposal
from benchgrid.probe.protocol.ids import file_of

_SEEDING = {
    "random": ("random", "random.seed({})"),
    "numpy": ("numpy", "numpy.random.seed({})"),
    "torch": ("torch", "torch.manual_seed({})"),
    "tensorflow": ("tensorflow", "tensorflow.random.set_seed({})"),
    "keras": ("keras", "keras.utils.set_random_seed({})"),
}
_FRESH_GENERATORS = ("default_rng", "RandomState", "SeedSequence", "Random")


def propose(case: Case) -> Proposal:
    """Fixes the generators that decide the test to a seed with which it passes."""
    generators = {
        each.factor.name: str(each.passing) for each in case.differences if each.factor.kind == "seed"
    }
    test, files = case.tests[0], dict[str, bytes]()
    if "seed" in generators:
        raise NoFixError("Which of its generators decides it was not found.")
    for name, seed in generators.items():
        source = case.copy.source(file_of(test), files)
        calls = _unseeded_generators(definition_of(source, test)[-1]) or _unseeded_generators(source.tree)
        if calls and name in ("numpy-fresh", "random"):
            files = {source.name: source.edited(source.adding_argument(call, seed) for call in calls)}
        elif name in _SEEDING:
            module, code = _SEEDING[name]
            fixture = Fixture(
                f"seeded_{module}",
                "Fixes the random numbers, for some of which the test fails.",
                [module],
                code.format(seed),
            )
            files = dict(files_with_fixture(case, files, test, fixture))
        else:
            raise NoFixError("Its random numbers come from a generator that the test's file cannot seed.")
    summary = "The seed is fixed to one with which it passes. That may hide a bug which other numbers show."
    return Proposal("seed", files, summary, [test])


def _unseeded_generators(node: ast.AST) -> list[ast.Call]:
    calls = [
        each for each in ast.walk(node) if isinstance(each, ast.Call) and not (each.args or each.keywords)
    ]
    return [
        call
        for call in calls
        if getattr(call.func, "attr", getattr(call.func, "id", "")) in _FRESH_GENERATORS
    ]
