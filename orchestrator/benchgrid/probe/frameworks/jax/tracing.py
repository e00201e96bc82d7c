"""Records each executable that JAX runs: an eager operation, or a jitted function as a whole.

Running with jit off would hide the differences that come from fusion. So a jitted function is opened by
compiling it again with each intermediate value as an output. A loop is opened by compiling its body so, once, and
calling that for each iteration.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, Callable, Iterator, Sequence, Tuple

import jax
import jax.numpy as jnp

from ...tracing.arrays import ArrayType
from ...tracing.recorder import Operation, Recorder
from ...tracing.stacks import FileKind, Line, Stack, Stacks
from . import jaxprs

_MOST_EQUATIONS = 1_000
"""Each swap inside a function compiles it again, which for a larger one takes too long."""
_MOST_STEPS_IN_LOOPS = 100_000
"""How many equations one run records inside loops. A loop that would go beyond that stays whole."""

_Output = Tuple[int, int]
"""The number of an equation in its program, and that of one of its outputs."""


class JaxArrays(ArrayType):
    """Reads and changes JAX's arrays."""

    def holds(self, value: Any) -> bool:
        return isinstance(value, jnp.ndarray) and not isinstance(value, jax.core.Tracer)

    def to_numpy(self, value: Any) -> Any:
        return value

    def with_numbers(self, value: Any, numbers: Any) -> Any:
        if value.shape != numbers.shape:
            raise ValueError("it has another shape in the other cell")
        return _overwritten(value, numbers.astype(value.dtype))

    def in_double(self, value: Any) -> Any:
        return value.astype(jnp.complex128 if jnp.iscomplexobj(value) else jnp.float64)


def install(recorder: Recorder) -> None:
    from jax._src import pjit, source_info_util

    execute = pjit._pjit_call_impl_python
    opener = _Opener(recorder)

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
        operation = Operation(f"jax.{name.lstrip('_')}", run, args, {}, stack, in_float64=in_float64)
        loop = jaxprs.only_control_flow(program)
        if not jaxprs.is_part_of_jax(program):
            operation.name = operation.region = f"jax.jit({name})"
            if operation.region in recorder.opened:
                operation.function = functools.partial(
                    opener.run_function, program, operation.name, stack, run
                )
        elif loop:
            operation.region = opener.region_of(loop, stack)
            if operation.region in recorder.opened:
                operation.function = functools.partial(opener.run_loop, loop, stack, run)
        return (recorder.run(operation), *rest)

    # Once it has this data, JAX's C++ code runs an executable without coming back to Python.
    assert pjit._get_fastpath_data
    pjit._get_fastpath_data = lambda *args, **kwargs: None
    pjit._pjit_call_impl_python = execute_recorded


class _Opener:
    """Runs the programs that the host has asked to open, and records their equations.

    It is called with the recorder off, so that its own use of JAX is not recorded. The host checks whether opening
    has changed a result.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._exposed = functools.lru_cache(maxsize=None)(_ExposedProgram)
        self._room = _MOST_STEPS_IN_LOOPS

    def run_function(
        self, program: Any, name: str, stack: Stack, run_whole: Callable[..., Any], *args: Any
    ) -> Any:
        """Runs a jitted function one equation at a time."""
        try:
            results = self._run(program, args, stack, is_in_loop=False)
        except Exception as error:
            self._recorder.note(f"the inside of {name}: it could not be opened ({str(error)[:200]})")
            return run_whole(*args)
        run_whole(*args)  # JAX needs its executable too. It comes last, as it may use its arguments up.
        return results

    def run_loop(self, equation: Any, stack: Stack, run_whole: Callable[..., Any], *inputs: Any) -> Any:
        """Runs a loop one iteration at a time, or the chosen branch of a conditional."""
        recorder, whole = self._recorder, run_whole(*inputs)
        name = self.region_of(equation, stack)
        if not name:
            return whole

        def run(program: Any, args: Sequence[Any]) -> Any:
            return self._run(program, args, stack, is_in_loop=True)

        def on_branch(is_taken: bool) -> None:
            file, line, _ = stack[0]
            recorder.note_branch(file, line, is_taken, stack)

        try:
            steps = jaxprs.count_steps(equation, inputs, self._room)
            if steps > self._room:
                raise ValueError(f"the opened loops would make more than {_MOST_STEPS_IN_LOOPS:,} operations")
            if not steps:
                return whole
            self._room -= steps
            replayed = jaxprs.replay(equation, inputs, run, on_branch)
        except Exception as error:
            recorder.note(f"the inside of {name}: it could not be opened ({str(error)[:200]})")
            return whole
        return list(map(self._in_place_of, whole, replayed))

    def region_of(self, equation: Any, stack: Stack) -> str:
        """Names a loop by the project's line, so that the host can open it and leave the others as they are."""
        stacks = self._recorder.stacks
        for file, line, _ in stack:
            if stacks.kind_of(file) is FileKind.PROJECT:
                return f"jax.{equation.primitive.name} at {stacks.short(file)}:{line}"
        return ""

    def _in_place_of(self, own: Any, replayed: Any) -> Any:
        """Returns a loop's replayed output. Where that is the compiled loop's own, nothing need be run again."""
        if jaxprs.is_key(own):
            return replayed
        if self._recorder.digests(own) == self._recorder.digests(replayed):
            return own
        return _overwritten(own, replayed)

    def _run(self, program: Any, args: Sequence[Any], stack: Stack, *, is_in_loop: bool) -> Any:
        """Records each equation of a program, and computes the later ones again wherever one is swapped."""
        exposed = self._exposed(program)
        given: dict[_Output, Any] = {}
        results, values = exposed.compute(args, given)
        for number, path in enumerate(exposed.paths):
            inputs, outputs = values[number]
            own_stack = exposed.stack_of(number, stack, self._recorder.stacks)
            operation = self._operation(path, inputs, outputs, own_stack, stack if is_in_loop else None)
            swapped = self._recorder.run(operation)
            count = len(given)
            for index, (new, own) in enumerate(zip(swapped, outputs)):
                if new is not own:
                    given[number, index] = new
            if len(given) > count:
                results, values = exposed.compute(args, given)
        return results

    def _operation(
        self, path: Sequence[Any], inputs: Any, outputs: Any, stack: Stack, loop_stack: Stack | None
    ) -> Operation:
        """Returns an equation that has already been computed, as an operation for the recorder.

        `loop_stack` is that of the opened loop in which it lies, if there is one. All within such a loop is open.
        """
        equation = path[0]
        name = equation.primitive.name
        body = jaxprs.body_of(equation)
        if body is not None:
            name = jaxprs.origin_of(body)[0].lstrip("_") or name

        def computed(*_: Any) -> Any:
            return outputs

        def in_float64() -> Any:
            return jaxprs.in_float64(lambda apply: apply(path, inputs))

        operation = Operation(f"jax.{name}", computed, inputs, {}, stack, in_float64=in_float64)
        if equation.primitive.name in jaxprs.CONTROL_FLOW:
            if loop_stack is None:
                operation.region = self.region_of(equation, stack)
            if loop_stack is not None or operation.region in self._recorder.opened:
                operation.function = functools.partial(self.run_loop, equation, stack, computed)
            if stack == loop_stack:
                # With the name and the lines of the loop around it, it would get that one's keys.
                operation.name += " within a loop"
        return operation


class _ExposedProgram:
    """A program, compiled so that the inputs and outputs of each equation come out."""

    def __init__(self, program: Any) -> None:
        self._program = program
        self.paths: list[Sequence[Any]] = []
        """Each equation, with the calls that it lies within."""
        self._compiled = jax.jit(self._expose)
        self._latest: dict[_Output, Any] = {}
        """The latest value of each output that has ever been given."""
        self._stacks: dict[tuple[int, Stack], Stack] = {}

    def compute(self, args: Sequence[Any], given: dict[_Output, Any]) -> tuple[Any, Any]:
        """Returns the results, and each equation's inputs and outputs, with the given values in place of some.

        The iterations of a loop may each have other outputs swapped. So one program takes all that were ever given,
        each with a switch, and is compiled again only when a further one comes up.
        """
        choices = {}
        if given:
            self._latest.update(given)
            for output, value in self._latest.items():
                choices[output] = (output in given, value)
        return self._compiled(list(args), choices)  # type: ignore[no-any-return]

    def stack_of(self, number: int, outer: Stack, stacks: Stacks) -> Stack:
        """Returns the lines that led to an equation, given those that led to the program."""
        if (number, outer) not in self._stacks:
            self._stacks[number, outer] = stacks.of(itertools.chain(_traced_lines(self.paths[number]), outer))
        return self._stacks[number, outer]

    def _expose(self, args: Sequence[Any], choices: dict[_Output, tuple[Any, Any]]) -> tuple[Any, Any]:
        paths: list[Sequence[Any]] = []
        values: list[tuple[Any, Any]] = []

        def apply(path: Sequence[Any], inputs: Sequence[Any]) -> Sequence[Any]:
            number = len(values)
            if number == _MOST_EQUATIONS:
                raise ValueError(f"it has more than {_MOST_EQUATIONS:,} operations")
            outputs = jaxprs.bind(path[0], inputs)
            paths.append(path)
            values.append((inputs, outputs))
            chosen = list(outputs)
            for index, own in enumerate(outputs):
                if (number, index) in choices:
                    is_given, value = choices[number, index]
                    chosen[index] = jax.lax.select(is_given, value, own)
            return chosen

        results = jaxprs.evaluate(self._program, args, apply, enters_jax=False)
        self.paths = paths
        return results, values


@jax.jit  # type: ignore[untyped-decorator]
def _overwritten(array: Any, numbers: Any) -> Any:
    """Returns an array with other numbers. This keeps its devices, and whether its type is weak."""
    return array.at[...].set(numbers)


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
