import pytest
from support.grids import Cell, grid, margin, result

from benchgrid.findings import margins


def sites(*comparisons):
    return margins.sites(
        grid(Cell({"n": str(n)}, [result("t", margins=[c])]) for n, c in enumerate(comparisons))
    )


def test_each_site_has_its_worst_cell_and_the_worst_site_is_first():
    found = sites(margin(0.2), margin(0.7), margin(0.9, site="b.py:1"), margin(None, site="c.py:1"))
    assert [(site.site, site.cell) for site in found] == [
        ("c.py:1", "3"),
        ("b.py:1", "2"),
        ("test_a.py:7", "1"),
    ]


def test_a_site_keeps_the_worst_of_the_tests_that_share_it():
    results = [result(id, margins=[margin(value)]) for id, value in [("a", 0.1), ("b", 0.8), ("c", 0.3)]]
    [site] = margins.sites(grid([Cell({}, results)]))
    assert (site.worst.test.id, site.worst.margin) == ("b", 0.8)


def test_a_test_that_is_marked_to_fail_sets_no_tolerance():
    results = [result("marked", "xfailed", margins=[margin(370.0)]), result("plain", margins=[margin(0.7)])]
    assert [site.worst.margin for site in margins.sites(grid([Cell({}, results)]))] == [0.7]


def test_a_cell_that_was_not_what_it_claimed_sets_no_tolerance():
    untrue = grid([Cell({}, [result("t", margins=[margin(3.0)])])])
    untrue.cells[0].is_true = False
    assert margins.sites(untrue) == []


@pytest.mark.parametrize(
    ("comparison", "advice"),
    [
        (margin(0.4), ""),
        (margin(0.95), ""),
        (margin(2.5, atol=1e-6), "it may be rounding: `benchgrid fix` finds out"),
        (margin(2.5, rtol=0.0, atol=2.0, error=0.05), "too large to be rounding"),
        (
            margin(2.5, rtol=0.0, atol=2.0, error=0.05, dtype="bfloat16"),
            "it may be rounding: `benchgrid fix` finds out",
        ),
        (margin(10.0, dtype="float64"), "too large to be rounding"),
        (margin(None, rtol=0.0, error=1e-8), "a tolerance of 0 allows no rounding"),
        (margin(None), "a value is not finite"),
    ],
)
def test_advice(comparison, advice):
    assert sites(comparison)[0].advice == advice
