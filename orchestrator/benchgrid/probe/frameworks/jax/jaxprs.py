"""Evaluates the program of a jitted function one equation at a time."""

from __future__ import annotations

import itertools
import os
from typing import Any, Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

Apply = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]
"""Takes an equation, followed by the calls that it lies within, and its inputs. Returns its outputs."""

_CALLS = {
    **dict.fromkeys(["jit", "pjit", "remat2"], "jaxpr"),
    **dict.fromkeys(["closed_call", "custom_jvp_call", "custom_vjp_call"], "call_jaxpr"),
}
"""The primitives that only call another program, with the parameter that holds it. `remat2` is `checkpoint`."""
_JAX = os.path.dirname(jax.__file__)


def evaluate(
    program: Any, args: Sequence[Any], apply: Apply, enters: Callable[[Any], bool], within: Sequence[Any] = ()
) -> list[Any]:
    """Evaluates a jaxpr, and within it the programs that it calls, if `enters` accepts them."""
    jaxpr = _bare(program)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*getattr(program, "consts", ()), *args]))

    def read(variable: Any) -> Any:
        return variable.val if hasattr(variable, "val") else values[variable]

    for equation in jaxpr.eqns:
        inputs, body, path = list(map(read, equation.invars)), body_of(equation), [equation, *within]
        is_entered = body is not None and enters(body)
        outputs = evaluate(body, inputs, apply, enters, path) if is_entered else apply(path, inputs)
        values.update(zip(equation.outvars, outputs))
    return list(map(read, jaxpr.outvars))


def bind(equation: Any, inputs: Sequence[Any], params: dict[str, Any] | None = None) -> list[Any]:
    """Applies one equation to some inputs."""
    primitive, body = equation.primitive, body_of(equation)
    if body is not None:
        return evaluate(body, inputs, lambda path, inputs: bind(path[0], inputs), lambda _: True)
    found = primitive.get_bind_params(params or equation.params)
    # Older versions return functions to put before the inputs as well.
    first, params = found if isinstance(found, tuple) else ((), found)
    outputs = primitive.bind(*first, *inputs, **params)
    return list(outputs) if primitive.multiple_results else [outputs]


def body_of(equation: Any) -> Any:
    return equation.params.get(_CALLS.get(equation.primitive.name))


def origin_of(program: Any) -> tuple[str, str]:
    """Returns the name and the file of the function that a program was traced from, as far as JAX has them."""
    text = getattr(_bare(program).debug_info, "func_src_info", None) or ""
    name, _, file = text.partition(" at ")
    return name, file


def is_part_of_jax(program: Any) -> bool:
    file = origin_of(program)[1]
    return not file or file.startswith(_JAX)


def in_float64(compute: Callable[[Apply], Sequence[Any]]) -> list[Any]:
    """Calls a function with an `Apply` that works in double precision, and returns its results on the host."""

    def apply(path: Sequence[Any], inputs: Sequence[Any]) -> Sequence[Any]:
        inputs = [
            jnp.asarray(each, _wider(each.dtype)) if _wider(getattr(each, "dtype", None)) else each
            for each in inputs
        ]
        if (body := body_of(path[0])) is not None:
            return evaluate(body, inputs, apply, lambda _: True)
        params = path[0].params
        if path[0].primitive.name == "custom_linear_solve":
            # Its inputs are the constants of four programs, of which the third solves, and then the right side.
            ends = list(itertools.accumulate(params["const_lengths"]))
            own = [*inputs[ends[1] : ends[2]], *inputs[ends[3] :]]
            return evaluate(params["jaxprs"].solve, own, apply, lambda _: True)
        return bind(path[0], inputs, {name: _wider(value) or value for name, value in params.items()})

    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
        return list(map(np.asarray, compute(apply)))


def _wider(dtype: Any) -> Any:
    """Returns the double-precision counterpart of a floating-point type, and None for anything else."""
    if not isinstance(dtype, np.dtype) or not jnp.issubdtype(dtype, jnp.inexact):
        return None
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def _bare(program: Any) -> Any:
    """Returns the jaxpr within a closed jaxpr. Newer versions have one class for both."""
    return getattr(program, "jaxpr", program)
