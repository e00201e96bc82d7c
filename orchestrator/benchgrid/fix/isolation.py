"""Gives the test that leaks some state a fixture which puts that state back."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchgrid.factors.kinds.earlier_test import EARLIER_TEST
from benchgrid.factors.setup import Difference, Value
from benchgrid.findings.words import abridged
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

_REFILLS = {
    ("{", "set(", "defaultdict(", "OrderedDict("): "original.clear()\noriginal.update(saved)",
    ("[",): "original[:] = saved",
    ("array(",): "original[...] = saved",
}
"""By how the text of a value starts."""
_MOST_BESIDE = 5


def proposals(case: Case) -> Iterator[Proposal]:
    """Yields patches that put the state back after the tests that leak it, the most complete first."""
    state = case.answer.state
    if not (state and state.needed):
        raise NoFixError(f"{case.answer.summary} No fixture can put back what is not known.")
    leakers = [TestId(each.factor.name) for each in case.differences if each.factor.kind == EARLIER_TEST]
    for leaker in leakers:
        if not is_test(leaker):
            raise NoFixError(f"{leaker} leaves that state as it is imported, where no fixture can reach it.")
    # To put back only what this one victim needs could leave an object at odds with itself.
    choices = [(*state.needed, *state.beside[:_MOST_BESIDE]), tuple(state.needed)]
    for pieces in dict.fromkeys([*choices, *((each,) for each in state.alternatives)]):
        files: Files = {}
        for leaker in dict.fromkeys(leakers):
            files = files_with_fixture(case, files, leaker, _restoring(case, pieces, leaker))
        names = abridged([each.factor.name for each in pieces])
        summary = f"A fixture puts {names} back after {abridged(list(dict.fromkeys(leakers)))}."
        yield Proposal("isolation", files, summary, case.tests, reaches_whole_suite=True)


class _Restoration(NamedTuple):
    """The code that saves one piece of state, and the code that puts it back. Both use the name `saved`."""

    imports: Sequence[str]
    before: str
    after: str


def _restoring(case: Case, pieces: Sequence[Difference], leaker: TestId) -> Fixture:
    parts = list(dict.fromkeys(_restoration(case, each, leaker) for each in pieces))
    before: list[str] = []
    after: list[str] = []
    for number, part in enumerate(parts, 1):
        for lines, code in ((before, part.before), (after, part.after)):
            if code:
                lines.append(
                    re.sub(r"(?<![.\w])(saved|original)\b", rf"\g<1>{number}", code)
                    if len(parts) > 1
                    else code
                )
    name = re.sub(r"'s|[^A-Za-z0-9_. ]", "", pieces[0].factor.name)
    if len(pieces) > 1:
        name = name.rpartition(".")[0] or name
    title = "_".join(["restore", *re.findall(r"[a-z0-9]+", name.rpartition(".")[2].lower())[-3:]])
    imports = sorted({module for part in parts for module in part.imports})
    purpose = f"Keeps a change to {name} from reaching later tests."
    return Fixture(title, purpose, imports, "\n".join(before), "\n".join(after))


def _restoration(case: Case, state: Difference, leaker: TestId) -> _Restoration:
    """Returns the code for one piece of state, by the name that `why` has given it."""
    name = state.factor.name
    if state.factor.kind == "variable":
        return _of_variable(name)
    path = name.removesuffix("'s cache")
    module = _module_of(case, path)
    for pattern, setting in _SETTINGS.items() if not module else ():
        if match := re.fullmatch(pattern, name):
            read, write = (code.format(*match.groups()) for code in setting[1:])
            return _Restoration((setting.module,), f"saved = {read}", write)
    if not module or not re.fullmatch(r"[\w.]+", path):
        raise NoFixError(
            f"The state that is left behind is {name}, and benchgrid knows no code that puts it back."
        )

    imports: tuple[str, ...] = (module,)
    if f"/{file_of(leaker)}".endswith(f"/{module.replace('.', '/')}.py"):
        imports, path = (), path.removeprefix(f"{module}.")
    if name.endswith("'s cache"):
        return _Restoration(imports, "", f"{path}.cache_clear()")
    code = _of_attribute(path, state.passing)
    start = "" if "." in path else f"global {path}\n"
    return _Restoration((*code.imports, *imports), f"{start}{code.before}".strip(), code.after)


def _of_variable(name: str) -> _Restoration:
    key = json.dumps(name, ensure_ascii=False)
    before = f"saved = os.environ.get({key})"
    after = f"os.environ.pop({key}, None)\nif saved is not None:\n    os.environ[{key}] = saved"
    if name == "TZ":
        return _Restoration(("os", "time"), before, f"{after}\ntime.tzset()")
    return _Restoration(("os",), before, after)


def _of_attribute(path: str, first_value: Value) -> _Restoration:
    """Chooses the code by how the attribute looked at first. Others may hold a container, so it is filled in place."""
    if first_value is None:
        after = f"with contextlib.suppress(AttributeError, NameError):\n    del {path}"
        return _Restoration(("contextlib",), "", after)
    text = str(first_value)
    refills = [code for start, code in _REFILLS.items() if text.startswith(start)]
    if not refills:
        return _Restoration((), f"saved = {path}", f"{path} = saved")
    # A deep copy of other objects than data would put strangers in their place.
    copier = "deepcopy" if re.search(r"[\[{]", text[1:]) and "<" not in text else "copy"
    before = f"original = {path}\nsaved = copy.{copier}(original)"
    return _Restoration(("copy",), before, f"{refills[0]}\n{path} = original")


def _module_of(case: Case, path: str) -> str | None:
    """Returns the longest start of a dotted name that is one of the project's modules."""
    parts = path.split(".")
    for count in range(len(parts) - 1, 0, -1):
        stem = "/".join(parts[:count])
        if any(f"/{name}".endswith((f"/{stem}.py", f"/{stem}/__init__.py")) for name in case.copy.names):
            return ".".join(parts[:count])
    return None
