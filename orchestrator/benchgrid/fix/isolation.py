"""Gives the test that leaks some state a fixture which puts that state back."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from benchgrid.factors.kinds.earlier_test import EARLIER_TEST
from benchgrid.factors.setup import Difference
from benchgrid.fix.case import Case
from benchgrid.fix.fixture_edits import Fixture, files_with_fixture
from benchgrid.fix.proposal import Files, NoFixError, Proposal
from benchgrid.probe.protocol.ids import TestId, file_of, is_test


class _Setting(NamedTuple):
    """How to read and to write one of the settings that `why` can name. `{0}` is the rest of its name."""

    module: str
    read: str
    write: str


_SETTINGS = {
    r"the working directory": _Setting("os", "os.getcwd()", "os.chdir(saved)"),
    r"sys\.path": _Setting("sys", "list(sys.path)", "sys.path[:] = saved"),
    r"sys\.recursionlimit": _Setting("sys", "sys.getrecursionlimit()", "sys.setrecursionlimit(saved)"),
    r"warnings\.filters": _Setting("warnings", "list(warnings.filters)", "warnings.filters[:] = saved"),
    r"logging\.disable": _Setting("logging", "logging.root.manager.disable", "logging.disable(saved)"),
    r"logging\.(.+)\.level": _Setting(
        "logging", 'logging.getLogger("{0}").level', 'logging.getLogger("{0}").setLevel(saved)'
    ),
    r"logging\.(.+)\.(\w+)": _Setting(
        "logging", 'logging.getLogger("{0}").{1}', 'logging.getLogger("{0}").{1} = saved'
    ),
    r"locale": _Setting(
        "locale", "locale.setlocale(locale.LC_ALL)", "locale.setlocale(locale.LC_ALL, saved)"
    ),
    r"decimal\.\w+": _Setting("decimal", "decimal.getcontext().copy()", "decimal.setcontext(saved)"),
    r"random's generator": _Setting("random", "random.getstate()", "random.setstate(saved)"),
    r"numpy\.seterr\.\w+": _Setting("numpy", "numpy.geterr()", "numpy.seterr(**saved)"),
    r"numpy\.printoptions\.(\w+)": _Setting(
        "numpy", 'numpy.get_printoptions()["{0}"]', "numpy.set_printoptions({0}=saved)"
    ),
    r"numpy's generator": _Setting("numpy", "numpy.random.get_state()", "numpy.random.set_state(saved)"),
    r"pandas\.([\w.]+)": _Setting("pandas", 'pandas.get_option("{0}")', 'pandas.set_option("{0}", saved)'),
    r"matplotlib\.([\w.]+)": _Setting(
        "matplotlib", 'matplotlib.rcParams["{0}"]', 'matplotlib.rcParams["{0}"] = saved'
    ),
    r"sklearn\.\w+": _Setting("sklearn", "sklearn.get_config()", "sklearn.set_config(**saved)"),
    r"(jax_\w+)": _Setting("jax", 'jax.config.values["{0}"]', 'jax.config.update("{0}", saved)'),
    r"torch's generator": _Setting("torch", "torch.get_rng_state()", "torch.set_rng_state(saved)"),
    r"torch\.(backends\.[\w.]+)": _Setting("torch", "torch.{0}", "torch.{0} = saved"),
    r"torch\.(\w+_enabled)": _Setting("torch", "torch.is_{0}()", "torch.set_{0}(saved)"),
    r"torch\.deterministic_algorithms": _Setting(
        "torch", "torch.are_deterministic_algorithms_enabled()", "torch.use_deterministic_algorithms(saved)"
    ),
    r"torch\.(\w+)": _Setting("torch", "torch.get_{0}()", "torch.set_{0}(saved)"),
    r"keras\.dtype_policy": _Setting(
        "keras", "keras.mixed_precision.global_policy()", "keras.mixed_precision.set_global_policy(saved)"
    ),
    r"keras\.(\w+)": _Setting("keras", "keras.backend.{0}()", "keras.backend.set_{0}(saved)"),
    r"tensorflow\.run_functions_eagerly": _Setting(
        "tensorflow",
        "tensorflow.config.functions_run_eagerly()",
        "tensorflow.config.run_functions_eagerly(saved)",
    ),
    r"tensorflow\.tensor_float_32": _Setting(
        "tensorflow",
        "tensorflow.config.experimental.tensor_float_32_execution_enabled()",
        "tensorflow.config.experimental.enable_tensor_float_32_execution(saved)",
    ),
}


def proposals(case: Case) -> Iterator[Proposal]:
    """Yields patches that put the state back after the tests that leak it, the plainest first."""
    state = case.answer.state
    if not (state and state.needed):
        raise NoFixError(
            f"{case.answer.summary} Without the state that is left behind, no fixture can put it back."
        )
    leakers = [TestId(each.factor.name) for each in case.differences if each.factor.kind == EARLIER_TEST]
    for leaker in leakers:
        if not is_test(leaker):
            raise NoFixError(f"{leaker} leaves that state as it is imported, where no fixture can reach it.")
    for needed in [state.needed, *([each] for each in state.alternatives)]:
        names = " and ".join(each.factor.name for each in needed)
        for copier in ("copy", "deepcopy"):
            files: Files = {}
            for leaker in dict.fromkeys(leakers):
                for each in needed:
                    files = files_with_fixture(case, files, leaker, _restoring(case, each, leaker, copier))
            summary = f"A fixture puts {names} back after {' and '.join(dict.fromkeys(leakers))}."
            yield Proposal("isolation", files, summary, case.tests, reaches_whole_suite=True)
            if not any(str(each.passing).startswith(("{", "[")) for each in needed):
                break


def _restoring(case: Case, state: Difference, leaker: TestId, copier: str) -> Fixture:
    """Returns the fixture for one piece of state, by the name that `why` has given it."""
    name = state.factor.name
    title = "restore_" + "_".join(
        re.findall(r"[a-z0-9]+", name.rpartition(".")[2].lower().replace("'s", ""))[-3:]
    )
    plain_name = re.sub(r"'s|[^A-Za-z0-9_. ]", "", name)
    purpose = f"Keeps a change to {plain_name} from reaching later tests."
    if state.factor.kind == "variable":
        key = repr(name).replace("'", '"')
        after = f"os.environ.pop({key}, None)\nif saved is not None:\n    os.environ[{key}] = saved"
        if name == "TZ":
            return Fixture(
                title, purpose, ["os", "time"], f"saved = os.environ.get({key})", f"{after}\ntime.tzset()"
            )
        return Fixture(title, purpose, ["os"], f"saved = os.environ.get({key})", after)

    path = name.removesuffix("'s cache")
    module = _module_of(case, path)
    for pattern, setting in _SETTINGS.items() if not module else ():
        if match := re.fullmatch(pattern, name):
            read, write = (code.format(*match.groups()) for code in setting[1:])
            return Fixture(title, purpose, [setting.module], f"saved = {read}", write)
    if not module or not re.fullmatch(r"[\w.]+", path):
        raise NoFixError(
            f"The state that is left behind is {name}, and benchgrid knows no code that puts it back."
        )

    imports, start = [module], ""
    if f"/{file_of(leaker)}".endswith(f"/{module.replace('.', '/')}.py"):
        imports, path = [], path.removeprefix(f"{module}.")
        start = "" if "." in path else f"global {path}\n"
    if name.endswith("'s cache"):
        return Fixture(title, purpose, imports, f"yield\n{path}.cache_clear()")
    if state.passing is None:
        return Fixture(
            title,
            purpose,
            ["contextlib", *imports],
            f"{start}yield\nwith contextlib.suppress(AttributeError, NameError):\n    del {path}",
        )
    if str(state.passing).startswith(("{", "[", "set(")):
        # Others may hold the same container, so it is filled again in place.
        refill = (
            "original[:] = saved"
            if str(state.passing).startswith("[")
            else "original.clear()\noriginal.update(saved)"
        )
        before = f"{start}original, saved = {path}, copy.{copier}({path})"
        return Fixture(title, purpose, ["copy", *imports], before, f"{refill}\n{path} = original")
    if str(state.passing).startswith("array("):
        return Fixture(
            title,
            purpose,
            imports,
            f"{start}original, saved = {path}, {path}.copy()",
            f"original[...] = saved\n{path} = original",
        )
    return Fixture(title, purpose, imports, f"{start}saved = {path}", f"{path} = saved")


def _module_of(case: Case, path: str) -> str | None:
    """Returns the longest start of a dotted name that is one of the project's modules."""
    parts = path.split(".")
    for count in range(len(parts) - 1, 0, -1):
        stem = "/".join(parts[:count])
        if any(f"/{name}".endswith((f"/{stem}.py", f"/{stem}/__init__.py")) for name in case.copy.names):
            return ".".join(parts[:count])
    return None
