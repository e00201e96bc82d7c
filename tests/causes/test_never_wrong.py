"""`why` against planted causes, with a flake on top and decoys around them. `-rP` prints the scores."""

import random
import uuid
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import pytest
from support.fakes import FILE, FakeProject, leaves, written

DECOY_AXIS = "size: {small: {env: {SIZE: 1}}, large: {env: {SIZE: 9}}}"
CONFOUNDED = "exclude: [{mode: a, size: large}, {mode: b, size: small}]"
OLD_AND_NEW = (
    "pip: [app, lib, other]\naxes: {mode: {a: {pip: [app==1, lib==1, other==1]}, b: {env: {LOUD: 1}}}}"
)
GENERATORS = ["random", "numpy", "torch"]
GUILTY = f"{FILE}::test_guilty"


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


class Planted(NamedTuple):
    matrix: str
    fails: object
    """The condition under which the test fails."""
    factors: list
    """The whole cause. Each factor is its kind, its name, and where that matters, its failing value."""
    coarser: tuple = ()
    """The names of other factors that it is true to blame, though they are not the smallest difference."""


LIB = ("package", "lib", "4")
PLANTED = {
    "order": Planted("env: {DECOY: 1}", lambda p: p.state["dirt"], [("earlier test", GUILTY, "first")]),
    "needs": Planted("env: {DECOY: 1}", lambda p: not p.state["dirt"], [("earlier test", GUILTY, None)]),
    "variable": Planted(
        f"axes: {{mode: {{a: {{}}, b: {{env: {{JIT: 1, LOUD: 1}}}}}}, {DECOY_AXIS}}}\n{CONFOUNDED}",
        lambda p: "JIT" in p.env,
        [("variable", "JIT", "1")],
        ("mode",),
    ),
    "axis": Planted(
        f"axes: {{threads: [1, 2], {DECOY_AXIS}}}",
        lambda p: p.env["OMP_NUM_THREADS"] == "2",
        [("axis", "threads", "2")],
    ),
    "zone": Planted(
        "env: {TZ: JST-9, DECOY: 1}", lambda p: p.env.get("TZ") == "JST-9", [("variable", "TZ", "JST-9")]
    ),
    "hash seed": Planted("env: {DECOY: 1}", lambda p: p.hash_seed % 3 == 0, [("variable", "PYTHONHASHSEED")]),
    "seed": Planted("env: {DECOY: 1}", lambda p: drawn(p, "numpy") < 0.3, [("seed", "numpy")], ("seed",)),
    "unfilled": Planted(
        "env: {DECOY: 1}",
        lambda p: unfilled(p, "guilty.py:2") == "nan",
        [("fill", "guilty.py:2", "nan")],
        ("fill",),
    ),
    "package": Planted(OLD_AND_NEW, lambda p: int(p.packages["lib"]) >= 4, [LIB], ("mode",)),
    "commit": Planted("env: {DECOY: 1}", lambda p: int(written(p, "step")) >= 3, [("commit", "commit")]),
    "neighbour": Planted("args: -n2", lambda p: GUILTY in p.neighbours, [("neighbour", "beside", GUILTY)]),
    "order and package": Planted(
        OLD_AND_NEW,
        lambda p: p.state["dirt"] and int(p.packages["lib"]) >= 4,
        [("earlier test", GUILTY, "first"), LIB],
        ("mode",),
    ),
    "argument and variable": Planted(
        "axes: {mode: {a: {}, b: {args: -ra -W error --durations=3, env: {JIT: 1, LOUD: 1}}}}",
        lambda p: "error" in p.args and "JIT" in p.env,
        [("argument", "args", "-W error"), ("variable", "JIT", "1")],
        ("mode",),
    ),
    "only the flake": Planted(f"axes: {{{DECOY_AXIS}}}", lambda p: False, []),
}


def plant(fake, kind, chance, seconds):
    """Sets up a project with a cause, runs it until it fails, and returns the cause's factors."""
    planted = PLANTED[kind]
    factors = planted.factors
    rate = 0.01 * 50 ** chance.random()
    # The flake either fails the test by itself, or lets it pass in spite of the cause.
    masks = bool(factors) and chance.random() < 0.5

    def test_it(process):
        process.execution.duration = seconds
        flakes = process.random.random() < rate
        assert not (planted.fails(process) and not flakes if masks else planted.fails(process) or flakes)

    fake.matrix(planted.matrix)
    if "package" in kind:
        for version in range(1, 7):
            # A newer app drags a newer lib along.
            fake.index.add("app", str(version), [f"lib>={version}"])
            fake.index.add("lib", str(version))
            fake.index.add("other", str(version))
    else:
        fake.facts = {"packages": {"numpy": "2"}}
    if kind == "commit":
        commits = [fake.commit(f"Step {number}", step=str(number)) for number in range(6)]
        factors = [("commit", "commit", commits[3])]

    others = {"test_guilty": leaves("dirt"), "test_garbage": leaves("garbage")}
    others |= {f"test_decoy[{number}]": leaves(number) for number in range(6)}
    names = chance.sample(sorted(others), len(others))
    for name in sorted(names, key=lambda name: kind == "neighbour" and name == "test_guilty"):
        fake.test(others[name], name)
    fake.test(test_it)
    request = {"pytest_args": ["tests/test_it.py::test_it"]} if kind == "needs" else {}
    while not fake.run(jobs=1, **request).exit_code:
        request = {**request, "repeat": 1 if factors else 20}
    return factors


def score(fake, seed, seconds, cores=4):
    """Plants a cause and asks for it. Returns its kind, and whether it is named in full, in part, or wrongly."""
    chance = fake.random = random.Random(seed)
    fake.monkeypatch.setattr(
        uuid, "uuid4", lambda: uuid.UUID(int=chance.getrandbits(128))
    )  # For the hash seed.
    fake.engine.hardware = replace(fake.engine.hardware, cores=cores)
    kind = list(PLANTED)[seed % len(PLANTED)]
    factors = plant(fake, kind, chance, seconds)
    answer = fake.why("test_it")
    named = [(each["kind"], each["name"], each["failing"]) for each in answer["factors"]]
    right = [each for each in named if any(each[: len(factor)] == factor for factor in factors)]
    if answer["verdict"] == "always":
        return kind, f"wrong: {seed} always"
    for factor in answer["factors"]:
        # A range of releases that holds the boundary is true too.
        is_range = factor["name"] == "lib" and int(factor["passing"]) < 4 <= int(factor["failing"])
        is_right = (factor["kind"], factor["name"], factor["failing"]) in right and factor["name"] != "lib"
        if not (is_right or is_range or factor["name"] in PLANTED[kind].coarser):
            return kind, f"wrong: {seed} {answer['factors']}"
    is_exact = all(each["passing"] == "3" for each in answer["factors"] if each["name"] == "lib")
    if len(named) == len(right) == len(factors) and is_exact and (factors or answer["verdict"] == "flaky"):
        return kind, "full"
    return kind, "part" if named else "none"


@pytest.mark.parametrize(
    ("count", "seconds", "cores"),
    [(28, 0.1, 2), *(pytest.param(1000, seconds, 4, marks=pytest.mark.slow) for seconds in (0.1, 2))],
)
def test_nine_causes_in_ten_are_named_in_full_and_two_in_a_thousand_wrongly(
    tmp_path, monkeypatch, count, seconds, cores
):
    """A slow test gets fewer repeats, and its orders are searched side by side."""
    scores = Counter(
        score(FakeProject(tmp_path / str(seed) / "project", monkeypatch), seed, seconds, cores)
        for seed in range(count)
    )
    totals = Counter(result.partition(":")[0] for _, result in scores.elements())
    print(*sorted(scores.items()), totals, sep="\n")
    assert totals["wrong"] <= 0.002 * count
    # A small sample may fall short of the share by chance.
    assert totals["full"] >= (0.9 if count >= 1000 else 0.75) * count
