"""Makes some functions of an array library inexact: in the kernels of torch and JAX, and in Python elsewhere."""

import functools
import warnings

NAMES = ("tanh", "sin", "cos", "atan", "asinh")
errors = {}
libraries = []


def plant(library, faults):
    errors.clear()
    errors.update(faults)
    INSTALLERS[library]()
    if library == "jax":
        __import__("jax").clear_caches()


def inexact(name, function):
    def call(*args):
        result = function(*args)
        return result * (1 + errors[name]) if name in errors else result

    return call


@functools.cache
def in_numpy():
    import numpy

    for name in NAMES:
        setattr(numpy, name, functools.wraps(getattr(numpy, name))(inexact(name, getattr(numpy, name))))


@functools.cache
def in_tensorflow():
    import tensorflow as tf

    for name in NAMES:
        setattr(tf, name, functools.wraps(getattr(tf, name))(inexact(name, getattr(tf, name))))


@functools.cache
def in_torch():
    import torch

    libraries.append(torch.library.Library("aten", "IMPL"))
    for name in NAMES:
        kernel = torch.library.get_kernel(f"aten::{name}", "CPU").call_boxed
        with warnings.catch_warnings(action="ignore"):
            libraries[0].impl(name, inexact(name, kernel), "CPU", with_keyset=True)


@functools.cache
def in_jax():
    from jax import lax
    from jax._src.interpreters import mlir

    def rule(name, lower, context, operand, **params):
        (result,) = lower(context, operand, **params)
        return mlir.lower_fun(inexact(name, lambda value: value), multiple_results=False)(context, result)

    for name in NAMES:
        primitive = getattr(lax, f"{name}_p")
        lowering = functools.partial(rule, name, mlir._lowerings[primitive].rule)
        mlir.register_lowering(primitive, lowering, platform="cpu")


INSTALLERS = {"numpy": in_numpy, "tensorflow": in_tensorflow, "torch": in_torch, "jax": in_jax}
