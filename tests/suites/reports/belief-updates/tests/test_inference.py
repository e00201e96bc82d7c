import beliefs
import numpy as np
import pytest


@pytest.fixture
def model():
    return [beliefs.random_distribution(*shape) for shape in [(4, 3), (4,), (3,)]]


def test_beliefs_are_normalised(model):
    for belief in beliefs.infer(*model):
        assert float(belief.sum()) == pytest.approx(1, abs=1e-5)


def test_backends_agree(model):
    for ours, reference in zip(beliefs.infer(*model), beliefs.infer_with_numpy(*model), strict=True):
        np.testing.assert_allclose(ours, reference, rtol=5e-7)


def test_flat_evidence_leaves_the_priors():
    rows, columns = np.array([0.1, 0.2, 0.3, 0.4]), np.array([0.5, 0.25, 0.25])
    np.testing.assert_allclose(beliefs.infer(np.ones((4, 3)), rows, columns)[0], rows, rtol=1e-5)
