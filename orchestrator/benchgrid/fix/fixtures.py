"""The patches that give a test a fixture: to put back what it leaks, to compute in full precision, or to seed it."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchgrid.factors.kinds.earlier_test import EARLIER_TEST
from benchgrid.factors.setup import Difference
from benchgrid.fix import rounding
from benchgrid.fix.case import Case
from benchgrid.fix.edits import Edit, Source
from benchgrid.fix.proposal import Files, NoFixError, Proposal
from benchgrid.fix.readings import Gauge
from benchgrid.probe.protocol.ids import TestId, file_of, is_test


class Fixture(NamedTuple):
    name: str
    purpose: str
    imports: Sequence[str]
    before: str
    after: str = ""
    """What it runs once the test is over."""

    def code(self, indent: str) -> str:
        imports = "".join(f"import {module}\n" for module in dict.fromkeys(self.imports))
        body = f'"""{self.purpose}"""\n{imports}{chr(10) if imports else ""}{self.before}\n'
        body += f"yield\n{self.after}\n" if self.after else ""
        return f"@pytest.fixture\ndef {self.name}():\n{textwrap.indent(body.replace('    ', indent), indent)}"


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
_FULL_PRECISION = {
    "jax": ('with jax.default_matmul_precision("highest"):\n    yield', ""),
    "torch": (
        "matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn\n"
        "saved = matmul.allow_tf32, cudnn.allow_tf32\nmatmul.allow_tf32 = cudnn.allow_tf32 = False",
        "matmul.allow_tf32, cudnn.allow_tf32 = saved",
    ),
    "tensorflow": (
        "saved = tensorflow.config.experimental.tensor_float_32_execution_enabled()\n"
        "tensorflow.config.experimental.enable_tensor_float_32_execution(False)",
        "tensorflow.config.experimental.enable_tensor_float_32_execution(saved)",
    ),
}
_SEEDING = {
    "random": ("random", "random.seed({})"),
    "numpy": ("numpy", "numpy.random.seed({})"),
    "torch": ("torch", "torch.manual_seed({})"),
    "tensorflow": ("tensorflow", "tensorflow.random.set_seed({})"),
    "keras": ("keras", "keras.utils.set_random_seed({})"),
}
_FRESH_GENERATORS = ("default_rng", "RandomState", "SeedSequence", "Random")


# Leaked state.


def isolations(case: Case) -> Iterator[Proposal]:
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
                    files = _with_fixture(case, files, leaker, _restoring(case, each, leaker, copier))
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


# TF32.


def precision(case: Case) -> Proposal:
    """Turns TF32 off for the first test's function, unless that would hide a bug or an unstable formula."""
    gauge, (cell, setup) = Gauge(case, case.of_first_function), next(iter(case.setups.items()))
    fatal = [sample for sample in gauge.once(cell, setup, gauge.tests, {}) if sample.is_fatal]
    rounding.check_trace(case, fatal[0] if fatal else None)

    frameworks = list(dict.fromkeys(case.framework_of(each) for each in case.setups.values()))
    installed = case.failure.record.observed.get("packages", {})
    names = [name for name in _FULL_PRECISION if name in frameworks]
    files: Files = {}
    for name in names or [name for name in _FULL_PRECISION if name in installed]:
        files = _with_fixture(
            case, files, case.tests[0], _full_precision(name, is_optional=len(frameworks) > 1)
        )
    if not files:
        raise NoFixError("The cause is TF32, in a library whose switch for it benchgrid does not know.")
    for sample in fatal:
        rounding.check_tf32(gauge, sample, files)
    return Proposal("precision", files, "A fixture turns TF32 off while the test runs.", gauge.tests)


def _full_precision(framework: str, *, is_optional: bool) -> Fixture:
    """Returns the fixture for one framework. It is optional if the test also runs where that is not installed."""
    purpose = "Turns off TF32, which keeps only 10 bits of each factor."
    before, after = _FULL_PRECISION[framework]
    if not is_optional:
        return Fixture("full_precision", purpose, [framework], before, after)
    check = f'{framework} = sys.modules.get("{framework}")\nif not {framework}:\n    yield\n    return\n'
    return Fixture(f"full_precision_in_{framework}", purpose, ["sys"], check + before, after)


# Seeds.


def seeds(case: Case) -> Proposal:
    """Fixes the generators that decide the test to a seed with which it passes."""
    generators = {
        each.factor.name: str(each.passing) for each in case.differences if each.factor.kind == "seed"
    }
    test, files = case.tests[0], dict[str, bytes]()
    if "seed" in generators:
        raise NoFixError("Which of its generators decides it was not found.")
    for name, seed in generators.items():
        source = case.copy.source(file_of(test), files)
        calls = _unseeded_generators(_definition(source, test)[-1]) or _unseeded_generators(source.tree)
        if calls and name in ("numpy-fresh", "random"):
            files = {source.name: source.edited(source.adding_argument(call, seed) for call in calls)}
        elif name in _SEEDING:
            module, code = _SEEDING[name]
            fixture = Fixture(
                f"seeded_{module}",
                "Fixes the random numbers, for some of which the test fails.",
                [module],
                code.format(seed),
            )
            files = dict(_with_fixture(case, files, test, fixture))
        else:
            raise NoFixError("Its random numbers come from a generator that the test's file cannot seed.")
    summary = "The seed is fixed to one with which it passes. That may hide a bug which other numbers show."
    return Proposal("seed", files, summary, [test])


def _unseeded_generators(node: ast.AST) -> list[ast.Call]:
    calls = [
        each for each in ast.walk(node) if isinstance(each, ast.Call) and not (each.args or each.keywords)
    ]
    return [
        call
        for call in calls
        if getattr(call.func, "attr", getattr(call.func, "id", "")) in _FRESH_GENERATORS
    ]


# Adding a fixture.


def _with_fixture(case: Case, files: Files, test: TestId, fixture: Fixture) -> Files:
    return {**files, file_of(test): with_fixture(case.copy.source(file_of(test), files), test, fixture)}


def with_fixture(source: Source, test: TestId, fixture: Fixture) -> bytes:
    """Returns a file in which a test uses a fixture. That is defined above it, unless the file has it already."""
    outermost, *_ = path = _definition(source, test)
    function = path[-1]
    indent = (
        source.indent_of(function.body[0].lineno).removeprefix(source.indent_of(function.lineno)) or "    "
    )
    text = re.sub(r"\r\n?", "\n", source.text)
    while fixture.code(indent) not in text and re.search(rf"\b{fixture.name}\b", text):
        fixture = fixture._replace(name=f"{fixture.name}_too")

    edits: list[Edit] = []
    if not any(
        isinstance(node, ast.Import) and _imports_pytest(node) and node.lineno < outermost.lineno
        for node in source.tree.body
    ):
        edits.append(_importing_pytest(source, _first_line(source, outermost)))
    if fixture.code(indent) not in text:
        edits.append(source.before_line(_first_line(source, outermost), f"{fixture.code(indent)}\n\n"))
    mark = f'@pytest.mark.usefixtures("{fixture.name}")'
    if not any(f"@{source.text_of(decorator)}" == mark for decorator in function.decorator_list):
        first = min(node.lineno for node in (function, *function.decorator_list))
        edits.append(source.before_line(first, f"{source.indent_of(function.lineno)}{mark}\n"))
    return source.edited(edits)


def _definition(source: Source, test: TestId) -> list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
    """Returns a test's classes and its function, or for a test that is inherited, only its classes."""
    body, path = source.tree.body, []
    for name in test.partition("[")[0].split("::")[1:]:
        definitions = [
            node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        ]
        found = [node for node in definitions if node.name == name]
        if not found:
            break
        path.append(found[-1])
        body = found[-1].body
    if not path:
        raise NoFixError(f"{source.name} has no definition of {test} that could be given a fixture.")
    return path


def _first_line(source: Source, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> int:
    """Returns the line at which a definition starts, with its decorators and the comments right above it."""
    line = min(each.lineno for each in (node, *node.decorator_list))
    # The first two lines may name the interpreter and the encoding.
    while line > 3 and source.text.startswith("#", source.start_of(line - 1)):
        line -= 1
    return line


def _imports_pytest(node: ast.Import) -> bool:
    return any(alias.name == "pytest" and not alias.asname for alias in node.names)


def _importing_pytest(source: Source, before: int) -> Edit:
    imports = [
        node
        for node in source.tree.body
        if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno < before
    ]
    if not imports:
        return source.before_line(before, "import pytest\n\n\n")
    plain = [node for node in imports if isinstance(node, ast.Import)]
    return source.before_line(((plain or imports)[-1].end_lineno or 0) + 1, "import pytest\n")
