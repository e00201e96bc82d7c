"""Records each executable that JAX runs: an eager operation, or a jitted function as a whole.

Running with jit off would hide the differences that come from fusion. So a jitted function is opened by
compiling it again with each intermediate value as an output.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, Callable, Iterator, Sequence

import jax
import jax.numpy as jnp

from ...tracing.arrays import ArrayType
from ...tracing.recorder import Operation, Recorder
from ...tracing.stacks import Line, Stack
from . import jaxprs

_MOST_EQUATIONS = 1_000
"""Each swap inside a function compiles it again, which for a larger one takes too long."""


class JaxArrays(ArrayType):
    """Reads and changes JAX's arrays."""

    def holds(self, value: Any) -> bool:
        return isinstance(value, jnp.ndarray) and not isinstance(value, jax.core.Tracer)

    def to_numpy(self, value: Any) -> Any:
        return value

    def with_numbers(self, value: Any, numbers: Any) -> Any:
        if value.shape != numbers.shape:
            raise ValueError("it has another shape in the other cell")
        # This keeps the array's devices, and whether its type is weak.
        return value.at[...].set(numbers.astype(value.dtype))


def install(recorder: Recorder) -> None:
    from jax._src import pjit, source_info_util

    execute = pjit._pjit_call_impl_python

    @functools.lru_cache(maxsize=None)
    def opened(program: Any) -> _OpenedFunction:
        return _OpenedFunction(recorder, program)

    def execute_recorded(*args: Any, **params: Any) -> Any:
        __tracebackhide__ = True
        if not recorder.is_on_here:
            return execute(*args, **params)
        program, name = params["jaxpr"], params["name"]
        rest: list[Any] = []  # What JAX returns besides the outputs differs between its versions.

        def run(*args: Any) -> Any:
            with recorder.switched(on=False):
                outputs, *rest[:] = execute(*args, **params)
            return outputs

        def in_float64() -> Any:
            return jaxprs.in_float64(lambda apply: jaxprs.evaluate(program, args, apply))

        # In a backward pass, JAX's own traceback is that of the forward operation.
        forward_stack = recorder.stacks.of(_lines_of(source_info_util.current().traceback))
        stack = forward_stack or recorder.stacks.current()
        if jaxprs.is_part_of_jax(program):
            title, region = f"jax.{name.lstrip('_')}", ""
        else:
            title = region = f"jax.jit({name})"
        is_open = region in recorder.opened
        function: Callable[..., Any] = run
        if is_open:
            function = functools.partial(opened(program).run, region, run, stack)
        operation = Operation(
            title, function, args, {}, stack, region=region, is_open=is_open, in_float64=in_float64
        )
        return (recorder.run(operation), *rest)

    # Once it has this data, JAX's C++ code runs an executable without coming back to Python.
    assert pjit._get_fastpath_data
    pjit._get_fastpath_data = lambda *args, **kwargs: None
    pjit._pjit_call_impl_python = execute_recorded


class _OpenedFunction:
    """A jitted function, compiled so that the inputs and outputs of each equation come out."""

    def __init__(self, recorder: Recorder, program: Any) -> None:
        self._recorder, self._program = recorder, program
        self._paths: list[Sequence[Any]] = []
        """Each equation, with the calls that it lies within."""
        self._exposed = jax.jit(self._expose)

    def run(self, name: str, run_whole: Callable[..., Any], stack: Stack, *args: Any) -> Any:
        """Runs the function, and records its equations. The host checks whether that has changed its result."""
        recorder = self._recorder
        given = {}
        try:
            with recorder.switched(on=False):
                results, values = self._exposed(args, {})
        except Exception as error:
            recorder.note(f"the inside of {name}: it could not be opened ({str(error)[:200]})")
            return run_whole(*args)
        for number, path in enumerate(list(self._paths)):
            inputs, outputs = values[number]
            swapped = recorder.run(self._operation(path, inputs, outputs, stack))
            if swapped is not outputs:
                given[number] = swapped
                with recorder.switched(on=False):
                    results, values = self._exposed(args, given)
        run_whole(*args)  # JAX needs its executable too. It comes last, as it may use its arguments up.
        return results

    def _operation(self, path: Sequence[Any], inputs: Any, outputs: Any, stack: Stack) -> Operation:
        """Returns an equation that has already been computed, as an operation for the recorder."""
        equation = path[0]
        name = equation.primitive.name
        body = jaxprs.body_of(equation)
        if body is not None:
            name = jaxprs.origin_of(body)[0].lstrip("_") or name

        def in_float64() -> Any:
            return jaxprs.in_float64(lambda apply: apply(path, inputs))

        lines = itertools.chain(_traced_lines(path), stack)
        full_stack = self._recorder.stacks.of(lines)
        return Operation(f"jax.{name}", lambda *_: outputs, inputs, {}, full_stack, in_float64=in_float64)

    def _expose(self, args: Sequence[Any], given: dict[int, Any]) -> tuple[Any, Any]:
        """Evaluates the function, with the given outputs in place of some equations' own."""
        self._paths = []
        values: list[tuple[Any, Any]] = []

        def apply(path: Sequence[Any], inputs: Sequence[Any]) -> Sequence[Any]:
            if len(values) == _MOST_EQUATIONS:
                raise ValueError(f"it has more than {_MOST_EQUATIONS:,} operations")
            outputs = jaxprs.bind(path[0], inputs)
            self._paths.append(path)
            values.append((inputs, outputs))
            return given.get(len(values) - 1, outputs)  # type: ignore[no-any-return]

        results = jaxprs.evaluate(self._program, args, apply, enters_jax=False)
        return results, values


def _lines_of(traceback: Any) -> Iterator[Line]:
    """Yields the lines of one of JAX's tracebacks. Its `user_frame` would drop all of a conda environment."""
    if not traceback:
        return
    for frame in traceback.frames:
        yield frame.file_name, frame.line_num, frame.function_name.rpartition(".")[2]


def _traced_lines(path: Sequence[Any]) -> Iterator[Line]:
    """Yields the lines that made an equation and the calls around it, within their traced functions."""
    for equation in path:
        for file, number, function in _lines_of(equation.source_info.traceback):
            if function.startswith("trace_to_"):
                break  # The lines beyond are those of whichever call came first.
            yield file, number, function
