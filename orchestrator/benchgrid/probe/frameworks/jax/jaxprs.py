"""Evaluates the program of a jitted function one equation at a time, and a loop one iteration at a time."""

from __future__ import annotations

import functools
import itertools
import os
from typing import Any, Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

Apply = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]
"""Takes an equation, followed by the calls that it lies within, and its inputs. Returns its outputs."""
Run = Callable[[Any, Sequence[Any]], Sequence[Any]]
"""Takes a program and its arguments, and returns its results."""

CONTROL_FLOW = ("scan", "while", "cond")
"""The primitives that `replay` takes. `fori_loop` and `map` are made of the first two, and `switch` of the third."""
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
        return evaluate(body, inputs, _apply)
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


def only_control_flow(program: Any) -> Any:
    """Returns a program's one equation, if it is no more than a loop or a conditional that was called eagerly."""
    jaxpr = _bare(program)
    if len(jaxpr.eqns) != 1:
        return None
    (equation,) = jaxpr.eqns
    is_all = list(equation.invars) == list(jaxpr.invars) and list(equation.outvars) == list(jaxpr.outvars)
    return equation if is_all and equation.primitive.name in CONTROL_FLOW else None


def origin_of(program: Any) -> tuple[str, str]:
    """Returns the name and the file of the function that a program was traced from, as far as JAX has them."""
    text = getattr(_bare(program).debug_info, "func_src_info", None) or ""
    name, _, file = text.partition(" at ")
    return name, file


def is_part_of_jax(program: Any) -> bool:
    file = origin_of(program)[1]
    return not file or file.startswith(_JAX)


def count_steps(equation: Any, inputs: Sequence[Any], most: int) -> int:
    """Returns how many equations a replay would run, or some number above `most`. A loop within counts as one."""
    params = equation.params
    if equation.primitive.name == "scan":
        return int(params["length"]) * _size(params["jaxpr"])
    if equation.primitive.name == "cond":
        return max(map(_size, params["branches"]))
    test, body = params["cond_jaxpr"], params["body_jaxpr"]
    size = max(1, _size(test) + _size(body))
    return int(_count_iterations(test, body, most // size + 1, *_while_inputs(equation, inputs))) * size


def replay(equation: Any, inputs: Sequence[Any], run: Run, on_branch: Callable[[bool], None]) -> list[Any]:
    """Carries out a loop or a conditional in Python, and has `run` compute each iteration or the chosen branch."""
    if equation.primitive.name == "scan":
        return _replay_scan(equation, inputs, run)
    if equation.primitive.name == "while":
        return _replay_while(equation, inputs, run, on_branch)
    branches = equation.params["branches"]
    index = int(inputs[0])
    on_branch(index > 0)
    # XLA takes the last branch for an index that is out of range.
    return list(run(branches[index if 0 <= index < len(branches) else -1], inputs[1:]))


def is_key(value: Any) -> bool:
    """Checks for an array of random keys, which has no numbers to read."""
    return not isinstance(value.dtype, np.dtype)


def _replay_scan(equation: Any, inputs: Sequence[Any], run: Run) -> list[Any]:
    body, length = equation.params["jaxpr"], equation.params["length"]
    # The parameters that count these differ between versions. What is scanned has one more axis outside the body.
    scanned = _count_with_another_axis(equation.invars, _bare(body).invars)
    carried = len(equation.outvars) - _count_with_another_axis(equation.outvars, _bare(body).outvars)
    end = len(inputs) - scanned
    constants, carry, sequences = inputs[: end - carried], inputs[end - carried : end], inputs[end:]

    rows: list[Sequence[Any]] = [()] * length
    for index in reversed(range(length)) if equation.params["reverse"] else range(length):
        items = _items_at(sequences, index) if sequences else ()
        results = run(body, [*constants, *carry, *items])
        carry, rows[index] = results[:carried], results[carried:]
    return [*carry, *map(_stacked, zip(*rows))]


def _count_with_another_axis(outside: Sequence[Any], inside: Sequence[Any]) -> int:
    count = 0
    for outer, inner in zip(outside, inside):
        count += len(outer.aval.shape) != len(inner.aval.shape)
    return count


@jax.jit  # type: ignore[untyped-decorator]
def _items_at(sequences: Sequence[Any], index: Any) -> list[Any]:
    return [sequence[index] for sequence in sequences]


def _stacked(items: Sequence[Any]) -> Any:
    # JAX would compile a program with an argument for each iteration.
    return jnp.stack(items) if is_key(items[0]) else jnp.asarray(np.stack(items))


def _replay_while(
    equation: Any, inputs: Sequence[Any], run: Run, on_branch: Callable[[bool], None]
) -> list[Any]:
    test_constants, body_constants, carry = _while_inputs(equation, inputs)
    while True:
        (goes_on,) = run(equation.params["cond_jaxpr"], [*test_constants, *carry])
        is_taken = bool(np.any(np.asarray(goes_on)))
        on_branch(is_taken)
        if not is_taken:
            return list(carry)
        results = run(equation.params["body_jaxpr"], [*body_constants, *carry])
        carry = _advanced(goes_on, results, carry) if np.ndim(goes_on) else results


def _while_inputs(equation: Any, inputs: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
    """Returns the constants of a `while`'s condition, those of its body, and the values that it carries."""
    first = equation.params["cond_nconsts"]
    second = first + equation.params["body_nconsts"]
    return inputs[:first], inputs[first:second], inputs[second:]


@jax.jit  # type: ignore[untyped-decorator]
def _advanced(goes_on: Any, results: Sequence[Any], carry: Sequence[Any]) -> list[Any]:
    """Returns the next values of a `while`. Under `vmap`, each member of the batch stops by itself."""
    advanced = []
    for new, old in zip(results, carry):
        mask = jax.lax.broadcast_in_dim(goes_on, old.shape, tuple(range(goes_on.ndim)))
        advanced.append(jax.lax.select(mask, new, old))
    return advanced


@functools.partial(jax.jit, static_argnums=(0, 1))
def _count_iterations(
    test: Any, body: Any, most: int, test_constants: Any, body_constants: Any, carry: Any
) -> Any:
    def goes_on(carry: Any) -> Any:
        return evaluate(test, [*test_constants, *carry], _apply)[0]

    def is_counting(state: Any) -> Any:
        count, carry = state
        return jnp.any(goes_on(carry)) & (count < most)

    def advance(state: Any) -> Any:
        count, carry = state
        return count + 1, _advanced(goes_on(carry), evaluate(body, [*body_constants, *carry], _apply), carry)

    return jax.lax.while_loop(is_counting, advance, (0, list(carry)))[0]


@functools.lru_cache(maxsize=None)
def _size(program: Any) -> int:
    """Returns the number of equations in a program, with those of the user's functions that it calls."""
    size = 0
    for equation in _bare(program).eqns:
        body = body_of(equation)
        size += 1 if body is None or is_part_of_jax(body) else _size(body)
    return size


def _apply(path: Sequence[Any], inputs: Sequence[Any]) -> Sequence[Any]:
    return bind(path[0], inputs)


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
