import numpy as np
import pytest
import structure

TRUTH = {
    frozenset(link.split("-"))
    for link in ["age-height", "height-inches", "height-mass", "mass-pounds", "mass-pulse"]
}


@pytest.fixture
def table():
    noise = np.random.default_rng(5).normal(size=(4, 300))
    age = noise[0]
    height = age + 0.6 * noise[1]
    mass = height + 0.6 * noise[2]
    pulse = mass + 0.6 * noise[3]
    return {
        "age": age,
        "height": height,
        "inches": height / 2.54,
        "mass": mass,
        "pounds": mass * 2.2,
        "pulse": pulse,
    }


def test_strength_is_symmetric(table):
    assert structure.strength(table, "age", "mass") == structure.strength(table, "mass", "age")


def test_result_is_a_tree(table):
    assert len(structure.learn_tree(table)) == len(table) - 1


def test_most_links_are_found(table):
    assert len(TRUTH - structure.learn_tree(table)) <= 2
