"""The split of a suite into shards."""

from hypothesis import given
from hypothesis import strategies as st

from benchgrid.probe.drivers import selection

IDS = st.lists(st.builds("f{}.py::test_{}".format, st.integers(0, 6), st.integers(0, 40)), unique=True)
COUNTS = st.integers(1, 6)


def split(ids, count, durations, fixtures=None):
    return selection.split(ids, count, durations, fixtures or {})


@st.composite
def suites(draw):
    """Gives ids, and the durations of some of them and of a test that is gone."""
    ids = draw(IDS)
    return ids, draw(st.dictionaries(st.sampled_from([*ids, "gone.py::test"]), st.integers(0, 10**5)))


def ids_in(**files):
    return [f"{name}.py::test_{number:03}" for name, count in files.items() for number in range(count)]


def files_of(shard):
    return {id.partition(".")[0] for id in shard}


@given(suites(), COUNTS)
def test_every_test_lands_in_exactly_one_shard(suite, count):
    ids, durations = suite
    shards = split(ids, count, durations)
    assert (len(shards), sorted(id for shard in shards for id in shard)) == (count, sorted(ids))


@given(suites(), COUNTS, st.randoms())
def test_the_order_of_collection_makes_no_difference(suite, count, random):
    ids, durations = suite
    assert split(random.sample(ids, len(ids)), count, durations) == split(ids, count, durations)


@given(IDS, COUNTS)
def test_only_a_file_longer_than_a_fair_share_is_divided(ids, count):
    shards = split(ids, count, {})
    for file in files_of(ids):
        is_short = sum(id.startswith(file) for id in ids) <= len(ids) / count
        assert not is_short or sum(file in files_of(shard) for shard in shards) == 1


@given(st.integers(1, 300), COUNTS)
def test_one_file_is_divided_evenly(size, count):
    assert max(map(len, split(ids_in(a=size), count, {}))) <= size / count + count / 2


def test_durations_outweigh_counts():
    ids = ids_in(slow=2, quick=50, other=50)
    durations = {id: 5000 if id.startswith("slow") else 100 for id in ids}
    assert list(map(files_of, split(ids, 2, durations))) == [{"slow"}, {"other", "quick"}]


def test_a_long_file_fills_up_the_shards_in_runs_of_neighbours():
    ids = ids_in(long=70, short=30)
    assert split(ids, 2, {}) == [ids[70:] + ids[50:70], ids[:50]]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(0, 60)), unique=True), COUNTS)
def test_a_class_is_never_divided(places, count):
    ids = [f"f{file}.py::TestClass{group}::test[a::{number}]" for file, group, number in places]
    classes = [{id.partition("::test[")[0] for id in shard} for shard in split(ids, count, {})]
    assert sum(map(len, classes)) == len(set().union(*classes))


def test_a_parameter_with_colons_makes_no_class():
    ids = [f"a.py::test[x::{number}]" for number in range(10)]
    assert list(map(len, split(ids, 2, {}))) == [5, 5]


def test_tests_that_share_a_fixture_stay_together_even_through_a_third():
    ids = ids_in(a=6)
    fixtures = {ids[0]: ["one"], ids[2]: ["one", "two"], ids[5]: ["two"]}
    assert sorted(map(sorted, split(ids, 2, {}, fixtures))) == [
        [ids[0], ids[2], ids[5]],
        [ids[1], ids[3], ids[4]],
    ]


def test_a_fixture_holds_its_tests_together_until_they_are_many_or_slow():
    few, many = ids_in(a=4), ids_in(a=40)
    fixtures = {id: ["model"] for id in many}
    assert list(map(len, split(few, 2, {}, fixtures))) == [4, 0]
    assert list(map(len, split(few, 2, dict.fromkeys(few, 60_000), fixtures))) == [2, 2]
    assert list(map(len, split(many, 2, {}, fixtures))) == [20, 20]
