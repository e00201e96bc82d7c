"""Records torch's operations, forward and backward, with a dispatch mode."""

from __future__ import annotations

import functools
import types
from typing import Any, Callable

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ... import import_hooks
from ...tracing.arrays import Array
from ...tracing.recorder import Operation, Recorder
from ...tracing.stacks import Stack

_COMPILED = "torch.compile"
_COPIES = frozenset({"aten.clone", "aten._unsafe_view", "aten._local_scalar_dense", "aten.lift_fresh_copy"})
"""These compute nothing, and one device needs them where another does not."""
_UNFILLED = ("aten.empty", "aten.new_empty")


def install(recorder: Recorder) -> None:
    _Mode(recorder).__enter__()
    import_hooks.after_import("torch._dynamo.eval_frame", functools.partial(_watch_compiler, recorder))


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._forward_stacks: dict[int, Stack] = {}
        """The stack that made each node of autograd's graph, by the node's number."""
        self._stacks: dict[Stack, Stack] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # That would import the compiler, which takes seconds. It never runs under this mode.

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        # A mode reaches no thread but the test's and those of autograd, during which the test's waits.
        if not self._recorder.is_on or not hasattr(function, "overloadpacket"):
            return function(*args, **kwargs)
        name, stack = self._name_and_stack(str(function.overloadpacket))
        if name.startswith(_UNFILLED):
            return _filled(function(*args, **kwargs))
        if _only_moves(function, args, kwargs):
            return function(*args, **kwargs)
        is_scratch = _is_workspace if "rnn" in name or "cudnn" in name else None
        return self._recorder.run(Operation(name, function, args, kwargs, stack, is_scratch=is_scratch))

    def _name_and_stack(self, name: str) -> tuple[str, Stack]:
        """Gives an operation of the backward pass its node's name, and the lines that made the node."""
        node = torch._C._current_autograd_node()
        if node is None:
            stack = self._recorder.stacks.current()
        else:
            name = f"{name} in {node.name().rpartition('::')[2]}"
            stack = self._forward_stacks.get(node._sequence_nr()) or self._recorder.stacks.current()
        stack = self._stacks.setdefault(stack, stack)
        # Autograd has made this operation's node, if it has one, just before.
        self._forward_stacks.setdefault(torch.autograd._get_sequence_nr() - 1, stack)
        return name, stack


def _only_moves(function: Any, args: Any, kwargs: Any) -> bool:
    name = str(function.overloadpacket)
    if name == "aten._to_copy":
        return kwargs.get("dtype") in (None, args[0].dtype)
    return function.is_view or name in _COPIES


def _filled(tensor: Any) -> Any:
    """Makes an unfilled tensor hold zeros, since its garbage would differ between any two runs."""
    return tensor.zero_() if tensor.layout == torch.strided and not tensor.is_quantized else tensor


def _is_workspace(array: Array) -> bool:
    return array.dtype == "uint8"


def _watch_compiler(recorder: Recorder, eval_frame: Any) -> None:
    """Records a compiled function as a whole. Under a dispatch mode it would silently run uncompiled."""
    compile_function = eval_frame.OptimizeContext.__call__

    def compile_recorded(context: Any, function: Any) -> Any:
        compiled = compile_function(context, function)
        if not isinstance(compiled, types.FunctionType):
            return compiled  # A module, whose `forward` has come through here.
        if _COMPILED in recorder.opened:
            return function

        def without_mode(*args: Any, **kwargs: Any) -> Any:
            with _disable_current_modes():
                return compiled(*args, **kwargs)

        return functools.wraps(compiled)(_recorded(recorder, compiled, without_mode))

    eval_frame.OptimizeContext.__call__ = compile_recorded


def _recorded(recorder: Recorder, compiled: Any, without_mode: Callable[..., Any]) -> Callable[..., Any]:
    name = f"{_COMPILED}({compiled.__name__})"

    def call(*args: Any, **kwargs: Any) -> Any:
        if not recorder.is_on:
            return compiled(*args, **kwargs)
        stack = recorder.stacks.current()
        return recorder.run(Operation(name, without_mode, args, kwargs, stack, region=_COMPILED))

    return call
