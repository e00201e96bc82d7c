"""`why` against planted causes, with a flake on top and decoys around them. `-rP` prints the scores."""

import random
from collections import Counter

import pytest
from support.fakes import FILE, FakeProject, leaves

DECOY_AXES = "size: {small: {env: {SIZE: 1}}, large: {env: {SIZE: 9}}}"
CONFOUNDED = "exclude: [{mode: a, size: large}, {mode: b, size: small}]"
GENERATORS = ["random", "numpy", "torch"]


def drawn(process, generator):
    """Returns a random number as the instrument `seed` would let a test draw it."""
    if not (settings := process.settings.get("seed")):
        return process.random.random()
    earlier = process.position - 1
    process.execution.attach("seed", {"seed": settings["seed"] + earlier, "generators": GENERATORS})
    return random.Random(
        f"{generator} {settings.get('others', {}).get(generator, settings['seed']) + earlier}"
    ).random()


def unfilled(process, site):
    """Returns what an unfilled array holds, as under the instrument `fill`."""
    if not (settings := process.settings.get("fill")):
        return "nan" if process.state["garbage"] else "zero"
    process.execution.attach("fill", ["decoy.py:1", "guilty.py:2"])
    return settings["others"].get(site, settings["value"])


def changed(name):
    return lambda cause: [change["name"] for change in cause.get("changes", [])] == [name]


def naming(name):
    return lambda cause: cause.get("tests") == [f"{FILE}::{name}"]


# Each has a matrix, the condition under which the test fails, and the right verdicts with a check of their cause.
PLANTED = {
    "order": ("env: {DECOY: 1}", lambda p: p.state["dirt"], {"order": naming("test_guilty")}),
    "needs": ("env: {DECOY: 1}", lambda p: not p.state["dirt"], {"needs": naming("test_guilty")}),
    "variable": (
        f"axes: {{mode: {{a: {{}}, b: {{env: {{JIT: 1, LOUD: 1}}}}}}, {DECOY_AXES}}}\n{CONFOUNDED}",
        lambda p: "JIT" in p.env,
        {"setting": changed("JIT"), "axis": changed("mode")},
    ),
    "axis": (
        f"axes: {{threads: [1, 2], {DECOY_AXES}}}",
        lambda p: p.env["OMP_NUM_THREADS"] == "2",
        {"axis": changed("threads"), "setting": changed("threads")},
    ),
    "zone": ("env: {TZ: JST-9, DECOY: 1}", lambda p: p.env.get("TZ") == "JST-9", {"setting": changed("TZ")}),
    "hash seed": ("env: {DECOY: 1}", lambda p: p.hash_seed % 3 == 0, {"setting": changed("PYTHONHASHSEED")}),
    "seed": (
        "env: {DECOY: 1}",
        lambda p: drawn(p, "numpy") < 0.3,
        {"seed": lambda c: c["generators"] == ["numpy"]},
    ),
    "unfilled": (
        "env: {DECOY: 1}",
        lambda p: unfilled(p, "guilty.py:2") == "nan",
        {"uninitialised": lambda cause: cause["site"] == "guilty.py:2"},
    ),
    "only the flake": (f"axes: {{{DECOY_AXES}}}", lambda p: False, {}),
}


def score(fake, seed, seconds):
    """Plants a cause and asks for it. Returns its kind, and whether the answer is right, open or wrong."""
    chance = fake.random = random.Random(seed)
    kind = list(PLANTED)[seed % len(PLANTED)]
    matrix, condition, right = PLANTED[kind]
    rate = 0.01 * 50 ** chance.random()
    # The flake either fails the test by itself, or lets it pass in spite of the cause.
    masks = bool(right) and chance.random() < 0.5

    def test_it(process):
        process.execution.duration = seconds
        flakes = process.random.random() < rate
        assert not (condition(process) and not flakes if masks else condition(process) or flakes)

    fake.matrix(matrix)
    fake.facts = {"packages": {"numpy": "2"}}
    others = {"test_guilty": leaves("dirt"), "test_garbage": leaves("garbage")}
    others |= {f"test_decoy[{number}]": leaves(number) for number in range(6)}
    for name in chance.sample(sorted(others), len(others)):
        fake.test(others[name], name)
    fake.test(test_it)
    request = {"pytest_args": ["tests/test_it.py::test_it"]} if kind == "needs" else {}
    while not fake.run(**request).exit_code:
        request = {**request, "repeat": 1 if right else 20}
    answer = fake.why("test_it")
    verdict = answer["verdict"]
    if verdict in right and right[verdict](answer["cause"]):
        return kind, "right"
    if verdict == "flaky":
        return kind, "open" if right else "right"
    if verdict in ("inconclusive", "not-reproduced"):
        return kind, "open"
    return kind, f"wrong: {seed} {verdict} {answer['cause']}"


@pytest.mark.parametrize(
    ("count", "seconds"),
    [(27, 0.1), *(pytest.param(900, seconds, marks=pytest.mark.slow) for seconds in (0.1, 2))],
)
def test_under_one_answer_in_a_hundred_names_a_wrong_cause(tmp_path, monkeypatch, count, seconds):
    """A slow test gets fewer repeats, and its orders are searched with speculative runs."""
    scores = Counter(
        score(FakeProject(tmp_path / str(seed) / "project", monkeypatch), seed, seconds)
        for seed in range(count)
    )
    print(*sorted(scores.items()), sep="\n")
    totals = Counter(result.partition(":")[0] for _, result in scores.elements())
    assert totals["wrong"] < count / 100
    assert totals["right"] > count / 2
