"""The choice of the image from which another is derived."""

import functools
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import REPOSITORY

from benchgrid.engines.docker.builder import Contents, nearest_relative
from benchgrid.images import folder
from benchgrid.images.targets import image_targets
from benchgrid.matrix.load import load


@functools.cache
def shipped_targets():
    targets = image_targets(load(REPOSITORY / "matrix.yaml"), "linux-64").targets
    return {target.name: target for target in targets}


def shipped(name, base="base"):
    target = shipped_targets()[f"{name}-linux-64"]
    return Contents.of(folder.read(REPOSITORY / "images" / target.name).image(target), base)


def listed(*images):
    return [{"RepoTags": [f"benchgrid-x:{n:020}"], "Labels": image.labels} for n, image in enumerate(images)]


@pytest.mark.parametrize("framework", ["jax-cpu", "torch-cpu", "tensorflow-cpu", "jax-cuda12"])
def test_an_image_with_another_blas_is_a_parent(framework):
    mkl, openblas = shipped(f"{framework}-mkl"), shipped(f"{framework}-openblas")
    assert nearest_relative(openblas, listed(mkl))[1] == mkl
    assert nearest_relative(mkl, listed(openblas))[1] == openblas


def test_another_framework_cuda_or_base_is_none():
    others = [shipped(f"{name}-mkl") for name in ("torch-cuda12", "jax-cuda13", "jax-cpu")]
    assert (
        nearest_relative(shipped("jax-cuda12-mkl"), listed(*others, shipped("jax-cuda12-mkl", "other")))
        is None
    )


def test_a_users_image_with_our_labels_is_none():
    image = shipped("jax-cpu-mkl")
    assert (
        nearest_relative(
            image, [{"RepoTags": tags, "Labels": image.labels} for tags in (["benchgrid-my:1"], None)]
        )
        is None
    )


def test_a_chain_of_derived_images_ends():
    image = shipped("jax-cpu-mkl")
    assert [bool(nearest_relative(image, listed(replace(image, generation=n)))) for n in (7, 8)] == [
        True,
        False,
    ]


CONTENTS = st.builds(
    lambda versions, generation: Contents(
        "family", frozenset(f"pypi p{n} {v}" for n, v in enumerate([*versions, *[1] * 8]) if v), generation
    ),
    st.lists(st.integers(0, 2), min_size=5, max_size=5),
    st.integers(0, 3),
)


@given(CONTENTS, st.lists(CONTENTS, max_size=6))
def test_the_parent_is_the_nearest_of_those_that_lose_little(wanted, built):
    fitting = [each for each in built if 4 * len(each.packages - wanted.packages) <= len(each.packages)]
    found = nearest_relative(wanted, listed(*built))
    assert bool(found) == bool(fitting)
    if found:
        assert found[1] in fitting
        assert all(
            len(found[1].packages ^ wanted.packages) <= len(each.packages ^ wanted.packages)
            for each in fitting
        )
