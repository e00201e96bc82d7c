import influence
import numpy as np
import pytest
import torch


@pytest.fixture
def data():
    inputs = torch.from_numpy(np.random.default_rng(5).normal(size=(40, 3))).float()
    return inputs, inputs @ torch.tensor([0.5, -0.25, 0.1])


def test_leverages_count_the_parameters(data):
    assert influence.leverage(data[0]).sum().item() == pytest.approx(4, abs=1e-3)


def test_clean_samples_have_no_influence(data):
    assert influence.self_influence(influence.fit(*data), *data).max() < 4e-4


def test_wrong_label_stands_out(data):
    inputs, targets = data
    targets[7] += 10
    assert influence.self_influence(influence.fit(inputs, targets), inputs, targets).argmax() == 7
