import itertools
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.images.levelling import differences, groups, lower_versions, preferred_versions, summarise
from benchgrid.images.lock import Pin
from benchgrid.images.recipe import Recipe
from benchgrid.images.targets import Target


def image(values, versions, pip=(), conda=(), as_of=None):
    recipe = Recipe(
        "linux-64",
        values.get("python", "3.12"),
        "none",
        "none",
        "bundled",
        pip,
        conda,
        (),
        as_of,
        (),
        "debian",
    )
    return Target("-".join(values.values()), recipe, values), {n: Pin(v) for n, v in versions.items()}


def test_a_difference_is_summarised_by_label():
    versions = {"none": "2.13.0", "12": "2.10.0", "13": "2.13.0"}
    locked = [image({"cuda": cuda}, {"torch": version}) for cuda, version in versions.items()]
    assert summarise(differences(locked)) == ["torch along cuda: 2.13.0 (cpu, cuda13), 2.10.0 (cuda12)"]


@pytest.mark.parametrize(
    ("axis", "package", "asked"),
    [
        ("cuda", "nvidia-cublas", {}),
        ("v", "numpy", {"pip": ("NumPy<2",)}),
        ("v", "typing-extensions", {"conda": ("typing_extensions <2",)}),
    ],
)
def test_what_is_meant_to_differ_is_left_alone(axis, package, asked):
    locked = old, new = image({axis: "12"}, {package: "1"}, **asked), image({axis: "13"}, {package: "2"})
    assert (
        differences(locked),
        preferred_versions(new[0], [old]),
        lower_versions(*new, locked, [package]),
    ) == ([], {}, {})


def test_images_of_different_dates_are_not_compared():
    locked = old, new = image({"v": "a"}, {"p": "1"}, as_of=date(2024, 1, 1)), image({"v": "b"}, {"p": "2"})
    assert (differences(locked), preferred_versions(new[0], [old]), groups(locked)) == (
        [],
        {},
        [["a"], ["b"]],
    )


def test_an_old_python_holds_no_newer_one_back():
    locked = old, new = image({"python": "3.9"}, {"p": "1"}), image({"python": "3.13"}, {"p": "2"})
    assert (differences(locked), preferred_versions(new[0], [old])) == ([], {})
    assert preferred_versions(image({"python": "3.13t"}, {})[0], locked) == {"p": Pin("2")}


def test_two_spellings_of_a_version_do_not_differ():
    assert differences([image({"v": "a"}, {"p": "2.1"}), image({"v": "b"}, {"p": "2.1.0"})]) == []


@pytest.mark.parametrize(
    ("low", "high"),
    [("1.9", "1.10"), ("2.0rc1", "2.0"), ("2025c", "2025d"), ("9e", "10d"), ("1.0.2", "1.1.1w")],
)
def test_which_version_is_lower(low, high):
    group = one, other = image({"v": "a"}, {"p": low}), image({"v": "b"}, {"p": high})
    assert (lower_versions(*one, group, ["p"]), lower_versions(*other, group, ["p"])) == ({}, {"p": Pin(low)})


locks = st.dictionaries(
    st.tuples(*[st.sampled_from("abc")] * 3),
    st.dictionaries(st.sampled_from("pqr"), st.sampled_from(["1", "2", "10"])),
    min_size=1,
    max_size=7,
).map(lambda found: [image(dict(zip("xyz", at, strict=True)), pins) for at, pins in found.items()])


def distance(one, other):
    return sum(one.values[axis] != other.values[axis] for axis in "xyz")


@given(locks)
def test_each_version_is_borrowed_from_the_nearest_image_that_has_one(locked):
    (target, _), *others = locked
    expected = {}
    for name in "pqr":
        if having := [
            (distance(target, t), n, pins[name]) for n, (t, pins) in enumerate(others) if name in pins
        ]:
            expected[name] = min(having)[2]
    assert preferred_versions(target, locked) == expected


@given(locks)
def test_differences_are_the_unequal_versions_one_axis_apart(locked):
    assert sorted(difference.key for difference in differences(locked)) == sorted(
        (name, one.name, other.name)
        for (one, ours), (other, theirs) in itertools.combinations(locked, 2)
        for name in ours.keys() & theirs.keys()
        if distance(one, other) == 1 and ours[name] != theirs[name]
    )


@given(locks)
def test_groups_are_the_connected_images(locked):
    targets = [target for target, _ in locked]
    expected = set()
    for start in targets:
        reached = [start]
        for _ in targets:
            reached = [target for target in targets if any(distance(target, near) <= 1 for near in reached)]
        expected.add(tuple(sorted(target.name for target in reached)))
    assert sorted(tuple(sorted(group)) for group in groups(locked)) == sorted(expected)


@given(locks, st.sets(st.sampled_from("pqr")))
def test_lowering_brings_the_named_packages_to_their_lowest(locked, packages):
    for target, pins in locked:
        lowest = {
            name: Pin(min((theirs[name].version for _, theirs in locked if name in theirs), key=int))
            for name in packages & pins.keys()
        }
        assert lower_versions(target, pins, locked, packages) == dict(lowest.items() - pins.items())
