"""The settings and generators of the interpreter and of well-known libraries, as slots.

Each reader takes a library's module, once the tests have imported it, and starts nothing in it.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator, Mapping, Tuple

from .slots import Slot

Slots = Iterator[Tuple[str, Slot]]


def _table(prefix: str, values: Mapping[str, Any], assign: Callable[[str, Any], object]) -> Slots:
    for name, value in values.items():
        yield f"{prefix}{name}", Slot(value, functools.partial(assign, name))


def _keywords(prefix: str, values: Mapping[str, Any], setter: Callable[..., object]) -> Slots:
    return _table(prefix, values, lambda name, value: setter(**{name: value}))


def _sys(module: Any) -> Slots:
    yield "sys.path", Slot(module.path, functools.partial(setattr, module, "path"))
    yield "sys.recursionlimit", Slot(module.getrecursionlimit(), module.setrecursionlimit)


def _warnings(module: Any) -> Slots:
    def assign(filters: Any) -> None:
        module.resetwarnings()
        module.filters.extend(filters)

    yield "warnings.filters", Slot(list(module.filters), assign)


def _logging(module: Any) -> Slots:
    yield "logging.disable", Slot(module.root.manager.disable, module.disable)
    for name, logger in {"root": module.root, **module.root.manager.loggerDict}.items():
        if isinstance(logger, module.Logger):
            settings = {"propagate": logger.propagate, "disabled": logger.disabled}
            yield from _table(f"logging.{name}.", settings, functools.partial(setattr, logger))
            yield f"logging.{name}.level", Slot(logger.level, logger.setLevel)


def _locale(module: Any) -> Slots:
    yield "locale", Slot(module.setlocale(module.LC_ALL), functools.partial(module.setlocale, module.LC_ALL))


def _decimal(module: Any) -> Slots:
    context = module.getcontext()
    settings = {"prec": context.prec, "rounding": context.rounding}
    return _table("decimal.", settings, lambda name, value: setattr(module.getcontext(), name, value))


def _random(module: Any) -> Slots:
    yield "random's generator", Slot(module.getstate(), module.setstate)


def _numpy(module: Any) -> Slots:
    yield from _keywords("numpy.seterr.", module.geterr(), module.seterr)
    yield from _keywords("numpy.printoptions.", module.get_printoptions(), module.set_printoptions)


def _numpy_random(module: Any) -> Slots:
    yield "numpy's generator", Slot(module.get_state(), module.set_state)


def _pandas(module: Any) -> Slots:
    options = module._config.config
    names = options._registered_options.keys() - options._deprecated_options.keys()
    return _table("pandas.", {name: module.get_option(name) for name in sorted(names)}, module.set_option)


def _matplotlib(module: Any) -> Slots:
    # Looking up `backend` would choose one.
    values = {name: value for name, value in dict.items(module.rcParams) if name != "backend"}
    return _table("matplotlib.", values, module.rcParams.__setitem__)


def _sklearn(module: Any) -> Slots:
    return _keywords("sklearn.", module.get_config(), module.set_config)


def _jax(module: Any) -> Slots:
    return _table("", module.config.values, module.config.update)


def _torch(module: Any) -> Slots:
    dtype = str(module.get_default_dtype()).rpartition(".")[2]
    yield "torch.default_dtype", Slot(dtype, lambda name: module.set_default_dtype(getattr(module, name)))
    yield (
        "torch's generator",
        Slot(module.get_rng_state().tolist(), functools.partial(_set_torch_state, module)),
    )
    for name, getter, setter in (
        ("grad_enabled", "is_grad_enabled", "set_grad_enabled"),
        ("anomaly_enabled", "is_anomaly_enabled", "set_anomaly_enabled"),
        ("num_threads", "get_num_threads", "set_num_threads"),
        ("deterministic_algorithms", "are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
        ("float32_matmul_precision", "get_float32_matmul_precision", "set_float32_matmul_precision"),
    ):
        yield f"torch.{name}", Slot(getattr(module, getter)(), getattr(module, setter))
    cudnn = module.backends.cudnn
    flags = {name: getattr(cudnn, name) for name in ("enabled", "benchmark", "deterministic", "allow_tf32")}
    yield from _table("torch.backends.cudnn.", flags, functools.partial(setattr, cudnn))
    yield "torch.default_device", Slot(str(module.get_default_device()), module.set_default_device)


def _set_torch_state(module: Any, state: Any) -> None:
    module.set_rng_state(module.tensor(state, dtype=module.uint8, device="cpu"))


def _tensorflow(module: Any) -> Slots:
    config, experimental = module.config, module.config.experimental
    yield (
        "tensorflow.run_functions_eagerly",
        Slot(config.functions_run_eagerly(), config.run_functions_eagerly),
    )
    is_on = experimental.tensor_float_32_execution_enabled()
    yield "tensorflow.tensor_float_32", Slot(is_on, experimental.enable_tensor_float_32_execution)


def _keras(module: Any) -> Slots:
    for name in ("floatx", "epsilon", "image_data_format"):
        yield f"keras.{name}", Slot(getattr(module.backend, name)(), getattr(module.backend, f"set_{name}"))
    policies = module.mixed_precision
    yield "keras.dtype_policy", Slot(policies.global_policy().name, policies.set_global_policy)


READERS: dict[str, Callable[[Any], Slots]] = {
    "jax": _jax,
    "torch": _torch,
    "tensorflow": _tensorflow,
    "keras": _keras,
    "numpy": _numpy,
    "pandas": _pandas,
    "matplotlib": _matplotlib,
    "sklearn": _sklearn,
    "numpy.random": _numpy_random,
    "random": _random,
    "decimal": _decimal,
    "locale": _locale,
    "logging": _logging,
    "warnings": _warnings,
    "sys": _sys,
}
"""By the name of the module that each reads."""
