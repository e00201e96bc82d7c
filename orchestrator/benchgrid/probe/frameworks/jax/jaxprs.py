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
    "jit": "jaxpr",
    "pjit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
"""The primitives that only call another program, with the parameter that holds it. `remat2` is `checkpoint`."""
_JAX = os.path.dirname(jax.__file__)


def evaluate(
    program: Any, args: Sequence[Any], apply: Apply, *, enters_jax: bool = True, within: Sequence[Any] = ()
) -> list[Any]:
    """Evaluates a jaxpr, and within it the programs that it calls.

    Without `enters_jax`, a call of one of JAX's own functions is applied as a single equation.
    """
    jaxpr = _bare(program)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*getattr(program, "consts", ()), *args]))

    def read(variable: Any) -> Any:
        is_literal = hasattr(variable, "val")
        return variable.val if is_literal else values[variable]

    for equation in jaxpr.eqns:
        inputs = [read(variable) for variable in equation.invars]
        path = [equation, *within]
        body = body_of(equation)
        outputs: Sequence[Any]
        if body is not None and (enters_jax or not is_part_of_jax(body)):
            outputs = evaluate(body, inputs, apply, enters_jax=enters_jax, within=path)
        else:
            outputs = apply(path, inputs)
        values.update(zip(equation.outvars, outputs))
    return [read(variable) for variable in jaxpr.outvars]


def bind(equation: Any, inputs: Sequence[Any], params: dict[str, Any] | None = None) -> list[Any]:
    """Applies one equation to some inputs."""
    body = body_of(equation)
    if body is not None:
        return evaluate(body, inputs, lambda path, inputs: bind(path[0], inputs))
    primitive = equation.primitive
    keywords = primitive.get_bind_params(params or equation.params)
    functions = ()
    # Older versions return functions to put before the inputs as well.
    if isinstance(keywords, tuple):
        functions, keywords = keywords
    outputs = primitive.bind(*functions, *inputs, **keywords)
    return list(outputs) if primitive.multiple_results else [outputs]


def body_of(equation: Any) -> Any:
    """Returns the program that an equation calls, or None if it is no such call."""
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
    # Older versions have it only in `jax.experimental`.
    owner = jax if hasattr(jax, "enable_x64") else jax.experimental
    with owner.enable_x64(True):
        return [np.asarray(result) for result in compute(_apply_in_float64)]


def _apply_in_float64(path: Sequence[Any], inputs: Sequence[Any]) -> Sequence[Any]:
    equation = path[0]
    inputs = [_widened(value) for value in inputs]
    body = body_of(equation)
    if body is not None:
        return evaluate(body, inputs, _apply_in_float64)
    params = equation.params
    if equation.primitive.name == "custom_linear_solve":
        # Its inputs are the constants of four programs, of which the third solves, and then the right side.
        ends = list(itertools.accumulate(params["const_lengths"]))
        constants, right_side = inputs[ends[1] : ends[2]], inputs[ends[3] :]
        return evaluate(params["jaxprs"].solve, [*constants, *right_side], _apply_in_float64)
    return bind(equation, inputs, {name: _wider(value) or value for name, value in params.items()})


def _widened(value: Any) -> Any:
    dtype = _wider(getattr(value, "dtype", None))
    return jnp.asarray(value, dtype) if dtype else value


def _wider(dtype: Any) -> Any:
    """Returns the double-precision counterpart of a floating-point type, and None for anything else."""
    if not isinstance(dtype, np.dtype) or not jnp.issubdtype(dtype, jnp.inexact):
        return None
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def _bare(program: Any) -> Any:
    """Returns the jaxpr within a closed jaxpr. Newer versions have one class for both."""
    return getattr(program, "jaxpr", program)
