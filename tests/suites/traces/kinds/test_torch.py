"""Differences in torch's backward pass, its compiler and its transforms. Comments mark what `trace` must name."""

import os

import pytest
import torch

LIBRARY = "torch"
FAULTS = {"cos": 1e-2, "tanh": 2e-7}
IS_FAULTY = os.environ["FAULTY"] == "yes"
X = torch.linspace(0.5, 1.5, 16)
COSINE = torch.sin(X + torch.pi / 2)


def check(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


def test_backward():
    x = X.clone().requires_grad_()
    aside = torch.tanh(x)  # harmless
    y = torch.sin(x)  # cause
    (y + 0 * aside).sum().backward()
    check(x.grad, COSINE)


def test_a_step_of_training_with_a_recurrent_layer():
    layer, weight = torch.nn.LSTM(4, 4), torch.nn.Parameter(X.clone())
    optimizer = torch.optim.SGD([weight, *layer.parameters()], lr=1, foreach=True)
    loss = torch.sin(weight).sum()  # cause
    (loss + layer(torch.randn(3, 1, 4))[0].sum()).backward()
    optimizer.step()
    check(weight.detach(), X - COSINE)


def test_inference_mode_and_bfloat16():
    with torch.inference_mode():
        result = torch.cos(X.bfloat16())  # cause
    torch.testing.assert_close(
        result.float(), torch.sin(X.bfloat16().float() + torch.pi / 2), rtol=6e-3, atol=1e-5
    )


def test_transforms():
    def wave(x):
        return torch.sin(x)  # cause

    check(torch.func.vmap(torch.func.grad(wave))(X), COSINE)


def wave(x):
    shifted = x + 0
    return torch.cos(shifted)  # cause


@pytest.mark.filterwarnings("ignore")
def test_compiled_to_the_same_kernels():
    check(torch.compile(wave, backend="aot_eager", fullgraph=True)(X), COSINE)


@pytest.mark.filterwarnings("ignore")
def test_only_the_compiled_code_differs():
    def backend(graph, _):
        return lambda *args: [each * (1.01 if IS_FAULTY else 1) for each in graph(*args)]

    result = torch.compile(lambda x: x * 2, backend=backend)(X)  # cause
    check(result, X + X)
