"""Makes a small, awkward pytest project from a seed."""

import random
import signal
import textwrap
from dataclasses import dataclass, field

PYTESTS = {
    "6.2": ("3.8", ["pytest==6.2.5", "pytest-subtests"]),
    "7": ("3.10", ["pytest<8", "pytest-subtests"]),
    "8": ("3.11", ["pytest<9", "pytest-subtests"]),
    "newest": ("3.13", ["pytest>=9"]),
}
PLUGINS = ["pytest-cov", "pytest-xdist", "pytest-rerunfailures", "pyfakefs", "freezegun"]

HEADER = """\
import builtins, io, json, os, shutil, subprocess, sys, tempfile, time, unittest, warnings
from unittest import mock
import pytest

def on_purpose(action):
    # Bare pytest cannot go on after these, so it gets a plain failure in their place.
    if "IS_BARE" in STARTED_WITH:
        raise RuntimeError("in place of a death")
    action()

STARTED_WITH = dict(os.environ)
TRIES = []
"""
HARMLESS = [
    "pass",
    "print('some output'); print('more', file=sys.stderr)",
    "warnings.warn('a warning')",
    "sys.stdout = io.StringIO(); sys.stdout.close()",
    "sys.stderr = None",
    "sys.stdin = io.StringIO('typed'); assert input() == 'typed'",
    "print('\\udc80 \\N{SNOWMAN}')",
    "os.close(1)",
    "os.dup2(os.open(os.devnull, os.O_WRONLY), 2)",
    "os.write(1, b'\\xff\\x1e'); sys.stdout.buffer.write(b'bytes')",
    "os.chdir('/')",
    "os.environ.clear(); os.environ['PYTEST_CURRENT_TEST'] = ''",
    "subprocess.run([sys.executable, '-S', '-c', 'print(1)'], check=True)",
    "pid = os.fork()\nif not pid: os._exit(3)\nassert os.WEXITSTATUS(os.waitpid(pid, 0)[1]) == 3",
]
FAILING = [
    "assert 1 == 2",
    "raise OSError('broken')",
    "pytest.fail('told to')",
    "sys.exit(0)",
    "sys.exit('with a message')",
    "raise GeneratorExit",
    "input()",
]
SKIPPING = ["pytest.skip('not here')", "pytest.xfail('known')", "pytest.importorskip('absent')"]
STOPPING = [
    "pytest.exit('enough')",
    "pytest.exit('enough', returncode=0)",
    "pytest.exit('enough', returncode=7)",
    "raise KeyboardInterrupt",
]
WRECKING = [
    "sys.stdout.close()",
    "sys.__stdout__.close()",
    "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
    "os.closerange(3, 256)",
]
DYING = ["on_purpose(os.abort)", "on_purpose(lambda: os._exit(0))"]
RUNS_ON = "pid = os.fork()\nif not pid: assert {}\nelse: assert os.waitpid(pid, 0)[1] == 0"
WITH_FIXTURES = [
    (
        "monkeypatch",
        "monkeypatch.setattr(json, 'dumps', None); monkeypatch.setattr(json.JSONEncoder, 'encode', None)",
    ),
    (
        "monkeypatch",
        "monkeypatch.setattr(json.JSONEncoder, 'iterencode', None); monkeypatch.setattr(os, 'sep', '|')",
    ),
    ("monkeypatch", "for name in 'write', 'getpid', 'open': monkeypatch.setattr(os, name, mock.Mock())"),
    (
        "monkeypatch",
        "for name in 'time', 'monotonic', 'sleep': monkeypatch.setattr(time, name, lambda *_: 0)",
    ),
    ("monkeypatch", "monkeypatch.setattr(builtins, 'open', mock.mock_open()); assert 1 == pytest.approx(1)"),
    ("fs", "fs.create_file('/made/up'); warnings.warn('faked'); assert os.listdir('/made') == ['up']"),
    ("fs_module", "assert not os.path.exists(__file__); assert 1 == pytest.approx(1)"),
    ("frozen", "assert time.gmtime().tm_year == 2001"),
    ("capsys", "print('mine'); assert capsys.readouterr().out == 'mine\\n'"),
    ("capfd", "os.write(2, b'mine'); assert capfd.readouterr().err == 'mine'"),
    ("capsys", "with capsys.disabled(): print('past the capture')"),
    ("tmp_path", "os.chdir(tmp_path); shutil.rmtree(tmp_path)"),
    ("request", "assert request.config.getoption('capture') == 'fd'"),
]
EMPTIES_TMP = "for name in os.listdir(STARTED_WITH['TMPDIR']):\n    if not name.startswith('pytest'):\n        shutil.rmtree(STARTED_WITH['TMPDIR'] + '/' + name, ignore_errors=True)"  # noqa: E501
MARKS = [
    "skip(reason='later')",
    "skipif(True, reason='never')",
    "xfail",
    "xfail(strict=True)",
    "xfail(raises=OSError)",
    "xfail(run=False)",
    "filterwarnings('error')",
    "chosen",
]
ITEM_HOOKS = [
    "items.reverse()",
    "items.sort(key=lambda item: item.name[::-1])",
    "del items[::3]",
    "config.hook.pytest_deselected(items=items[1::2]); items[:] = items[::2]",
    "items.extend(items[:1])",
    "for item in items: rename(item, item.nodeid + ' (renamed)')",
    "for item in items: rename(item, item.nodeid.partition('::')[0] + '::one_name')",
    "for item in items: rename(item, 'about ' + item.name)",
    "for item in items[:2]: item.add_marker(pytest.mark.skip)",
]
RENAME = """\
def rename(item, nodeid):
    if hasattr(item, "_nodeid"):
        item._nodeid = nodeid
    else:
        item._id = sys.modules["_pytest.nodeid"].coerce_node_id(nodeid)"""
HOOK_STYLES = [
    "def pytest_collection_modifyitems(config, items):",
    "@pytest.hookimpl(hookwrapper=True, tryfirst=True)\ndef pytest_collection_modifyitems(config, items):\n    yield",
    "def pytest_collection_finish(session):\n    config, items = session.config, session.items",
]
FAILS_SESSION = [
    "def pytest_sessionfinish(session):\n    session.exitstatus = 1",
    "def pytest_sessionfinish(session, exitstatus):\n    session.exitstatus = exitstatus or 9",
    "def pytest_sessionfinish():\n    raise OSError('in a hook')",
    "def pytest_unconfigure():\n    sys.exit(1)",
]
OTHER_HOOKS = [
    "def pytest_sessionfinish(session):\n    session.exitstatus = 0",
    "def pytest_sessionfinish(session, exitstatus):\n    session.exitstatus = 0 if exitstatus == 5 else exitstatus",
    "@pytest.hookimpl(trylast=True)\ndef pytest_sessionfinish(exitstatus):\n    os._exit(exitstatus)",
    "@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n    report = (yield).get_result()\n"
    "    if report.skipped and report.when == 'call':\n        report.outcome = 'failed'",
    "def pytest_runtest_setup(item):\n    if item.name.endswith('2'):\n        pytest.skip('by a hook')",
]
STOPPING_HOOKS = [
    "def pytest_configure():\n    {}",
    "def pytest_sessionstart():\n    {}",
    "def pytest_itemcollected():\n    {}",
    "def pytest_runtest_logfinish():\n    {}",
    "def pytest_terminal_summary():\n    {}",
]
OWN_LOOP = """\
def pytest_runtestloop(session):
    from _pytest.runner import runtestprotocol
    for item, following in zip(session.items, [*session.items[1:], None]):
        runtestprotocol(item, nextitem=following)
    return True"""
SHARED_FAILURE = "raise OSError('a shared tear-down failed')"
WRITES_TO_ENVIRONMENT = """
SITE = os.path.dirname(os.path.dirname(pytest.__file__))

def imports(statement):
    return not subprocess.run([sys.executable, '-c', statement], cwd='/', env={}).returncode

def test_writes_to_its_environment():
    # The first check fails if any earlier project's writes have stayed.
    assert imports('import iniconfig, freezegun.config; assert not hasattr(iniconfig, "X")')
    assert not os.path.exists(SITE + '/planted.py')
"""
WRITES = [
    "with open(SITE + '/iniconfig/__init__.py', 'a') as file: file.write('X = 1')\n"
    "assert imports('from iniconfig import X')",
    "with open(SITE + '/planted.py', 'w'): pass\nassert imports('import planted')",
    "shutil.move(SITE + '/freezegun', SITE + '/planted.py')\n"
    "shutil.copytree(SITE + '/planted.py', SITE + '/freezegun')",
    "os.chmod(SITE + '/iniconfig/__init__.py', 0o700)\nos.symlink('nowhere', SITE + '/planted.py')",
]
TOUCHED = ["iniconfig", "freezegun", "planted.py"]
"""All that those statements change in site-packages."""
STEPS = """
class TestSteps:
    made = []
    def test_makes(self): self.made.append(1)
    def test_reads(self): assert self.made

@pytest.fixture(scope='module')
def shared(): return []
def test_fills(shared): shared.append(1)
def test_between(): pass
def test_empties(shared): assert shared
"""
PAUSE = """
def test_pause():
    # The first time that benchgrid runs this, it is interrupted here.
    if "IS_BARE" not in STARTED_WITH and not os.path.exists(STARTED_WITH['PAUSED']):
        open(STARTED_WITH['PAUSED'], 'w').close()
        time.sleep(50)
"""


@dataclass
class Case:
    pytest: str
    files: dict = field(default_factory=dict)
    arguments: list = field(default_factory=list)
    expect: list = field(default_factory=list)
    fails_session: bool = False
    """Whether pytest would exit with a failure even if every test passed."""
    shards: int = 1
    interruption: signal.Signals | None = None
    """The signal that stops the run in `test_pause`, after which it is resumed."""
    writes_to_environment: bool = False


def generate(seed):
    return _Generator(random.Random(seed), random.Random(f"parts {seed}")).case


class _Generator:
    def __init__(self, chance, parts):
        self.chance = chance
        self.case = Case(chance.choices(list(PYTESTS), [3, 1, 1, 4])[0])
        self.names = []
        # What ran before a test must be the same in both runs, which rules out some pairs of troubles.
        self.trouble = chance.choices(
            [None, "stop", "wreck", "death", "fork", "two workers", "loop"], [8, 4, 1, 2, 2, 2, 1]
        )[0]
        self.failure_rate = chance.choice([0, 0, 0.1, 0.3])
        if self.trouble in (None, "death", "two workers"):
            self.case.shards = parts.choice([1, 1, 1, 1, 2, 3])
            self.case.interruption = parts.choice(
                [*[None] * 7, signal.SIGINT, signal.SIGTERM, signal.SIGKILL]
            )
        self.is_divided = self.case.shards > 1 or bool(self.case.interruption)
        self.is_in_one_piece = self.trouble not in ("death", "two workers") and not self.is_divided
        self.fixtures = [f"fixture_{number}" for number in range(chance.randrange(4))]
        self.case.files = {
            "pytest.ini": "[pytest]\nmarkers = chosen\n",
            "lib.py": "def unused():\n    return 1\n",
            "tests/conftest.py": self.conftest(),
        }
        for number in range(chance.randint(1, 3)):
            self.case.files[f"tests/{self.pick(['', '', 'sub/'])}test_file{number}.py"] = self.module()
        self.add_parts(parts)
        self.options()

    def add_parts(self, chance):
        """Adds the files that show whether parts add up, and whether one run can change another."""
        case = self.case
        if case.interruption:
            case.files["tests/test_file0_pause.py"] = HEADER + PAUSE
        elif case.shards > 1 and self.trouble is None:
            case.files["tests/test_steps.py"] = HEADER + STEPS
        # Under bare pytest, a worker that ends itself loses the coverage that benchgrid keeps.
        ends_workers = (
            self.trouble == "two workers" and "os._exit(exitstatus)" in case.files["tests/conftest.py"]
        )
        if self.is_divided and chance.random() < 0.5 and not ends_workers:
            # Only the tests of the first file and the last together cover all of it.
            case.files["halves.py"] = "def first():\n    return 1\n\ndef last():\n    return 2\n"
            for name, half in (("test_a_half", "first"), ("test_z_half", "last")):
                case.files[f"tests/{name}.py"] = f"import halves\ndef test_half(): halves.{half}()\n"
            case.arguments += ["--cov=halves", "--cov-fail-under=100"]
            case.fails_session = None
        # A hook may have a test run twice, which would then meet its own writes unless it was in another part.
        if chance.random() < 0.15 and "items.extend" not in case.files["tests/conftest.py"]:
            case.writes_to_environment = True
            write = textwrap.indent(chance.choice(WRITES), "    ")
            case.files["tests/test_a_write.py"] = f"{HEADER}{WRITES_TO_ENVIRONMENT}{write}\n"

    def pick(self, choices):
        return self.chance.choice(choices)

    def sometimes(self, rate):
        return self.chance.random() < rate

    def statement(self):
        if self.trouble == "stop" and self.sometimes(0.12):
            return self.pick(STOPPING)
        if self.trouble == "wreck" and self.sometimes(0.2):
            return self.pick(WRECKING)
        if self.sometimes(self.failure_rate):
            return self.pick(FAILING)
        if self.sometimes(0.1):
            return self.pick(SKIPPING)
        return self.pick([*HARMLESS, EMPTIES_TMP]) if self.is_in_one_piece else self.pick(HARMLESS[:3])

    def conftest(self):
        parts = [
            HEADER,
            RENAME,
            "@pytest.fixture\ndef frozen():\n    import freezegun\n    with freezegun.freeze_time('2001-01-01'): yield",
            *map(self.fixture, self.fixtures),
        ]
        if self.sometimes(0.35):
            styles = HOOK_STYLES[:2] if self.trouble == "two workers" else HOOK_STYLES
            parts.append(f"{self.pick(styles)}\n    {self.pick(ITEM_HOOKS)}")
        if self.sometimes(0.1):
            self.case.fails_session = True
            parts.append(self.pick(FAILS_SESSION))
        elif self.sometimes(0.2):
            parts.append(self.pick(OTHER_HOOKS))
        if self.trouble == "stop" and self.sometimes(0.25):
            self.case.fails_session = None  # It depends on the hook, so `expect` is left out.
            parts.append(self.pick(STOPPING_HOOKS).format(self.pick(STOPPING)))
        if self.trouble == "loop":
            parts.append(OWN_LOOP)
        return "\n\n".join(parts) + "\n"

    def fixture(self, name):
        scope = self.pick(["function", "class", "module", "package", "session"])
        options = self.pick(["", "", ", autouse=True", ", params=[1, 2]"])
        teardown = "pass"
        if scope == "function":
            teardown = self.statement()
        elif self.is_in_one_piece and self.sometimes(self.failure_rate + 0.1):
            teardown = self.pick(STOPPING) if self.trouble == "stop" else SHARED_FAILURE
        if scope == "class" and teardown == SHARED_FAILURE:
            # Outside a class, such a fixture is the test's own.
            teardown = f"if request.cls: {teardown}"
        setup = self.statement()
        if self.is_divided and scope != "function" and "warn" in setup:
            # One test's filter can make it an error, which pytest then keeps for the rest of that session alone.
            setup = "pass"
        return _block(
            f"@pytest.fixture(scope={scope!r}{options})\ndef {name}(request):",
            setup,
            "yield",
            teardown,
        )

    def module(self):
        parts = [HEADER]
        if self.sometimes(0.05 + self.failure_rate / 3):
            parts.append(
                self.pick(["import absent", "on_purpose(sys.exit)", "def broken(:", "pytest.skip('wrongly')"])
            )
        elif self.sometimes(0.07):
            parts.append(self.pick(["pytest.importorskip('absent')", "pytestmark = pytest.mark.skip"]))
        elif self.trouble == "stop" and self.sometimes(0.1):
            parts.append(self.pick(STOPPING))
        elif self.trouble == "death" and self.sometimes(0.1):
            parts.append(self.pick(DYING))
        if self.is_in_one_piece and self.sometimes(0.05):
            parts.append(_block("def teardown_module():", SHARED_FAILURE))
        for _ in range(self.chance.randint(1, 4)):
            parts.append(self.pick([self.function] * 4 + [self.test_class, self.unittest_case])())
        return "\n\n".join(parts) + "\n"

    def name(self):
        self.names.append(f"test_{len(self.names)}")
        return self.names[-1]

    def function(self, first=()):
        arguments = [*first, *(name for name in self.fixtures if self.sometimes(0.4))]
        lines, body = [], self.statement()
        if self.trouble == "fork":
            self.trouble = "has forked"
            return _block(f"def {self.name()}({', '.join(first)}):", RUNS_ON.format(self.sometimes(0.5)))
        if self.trouble == "death" and self.sometimes(0.3):
            return _block(f"def {self.name()}({', '.join(first)}):", self.pick(DYING))
        if self.sometimes(0.2):
            lines.append(f"@pytest.mark.{self.pick(MARKS)}")
        if self.sometimes(0.2) and self.is_in_one_piece:
            fixture, body = self.pick(WITH_FIXTURES)
            arguments.append(fixture)
        elif self.sometimes(0.1):
            arguments.append("subtests")
            body = _block("with subtests.test():", body) + "\n" + self.statement()
        elif self.sometimes(0.1) and self.is_in_one_piece and self.trouble != "loop":
            lines.append("@pytest.mark.flaky(reruns=2)")
            body = f"TRIES.append(1)\nassert len(TRIES) > {self.chance.randrange(4)}"
        elif self.sometimes(0.15):
            lines += [
                "@pytest.mark.parametrize('b', ['c', 'b-c'])",
                "@pytest.mark.parametrize('a', ['a-b', 'a'])",
            ]
            arguments += ["a", "b"]
            body = _block("if (a, b) == ('a', 'b-c'):", body)
        elif self.sometimes(0.05):
            lines.append("@pytest.mark.parametrize('nothing', [])")
            arguments.append("nothing")
        return _block("\n".join([*lines, f"def {self.name()}({', '.join(arguments)}):"]), body)

    def test_class(self):
        return _block(f"class TestClass{len(self.names)}:", self.function(["self"]), self.function(["self"]))

    def unittest_case(self):
        parts = [
            _block(f"def {name}(self):", self.statement())
            for name in ("setUp", "tearDown")
            if self.sometimes(0.3)
        ]
        if self.is_in_one_piece and self.sometimes(0.15):
            parts.append(_block("@classmethod\ndef tearDownClass(cls):", SHARED_FAILURE))
        mark = self.pick(["", "", "@unittest.expectedFailure\n", "@unittest.skip('later')\n"])
        parts.append(_block(f"{mark}def {self.name()}(self):", self.statement()))
        subtest = _block("with self.subTest(n=1):", self.statement())
        parts.append(_block(f"def {self.name()}(self):", subtest))
        return _block(f"class Case{len(self.names)}(unittest.TestCase):", *parts)

    def options(self):
        case, arguments = self.case, self.case.arguments
        # xdist has listed the tests by the time of this hook, so it would not hear of a change to them.
        has_late_hook = "pytest_collection_finish" in case.files["tests/conftest.py"]
        can_stop = self.is_in_one_piece and self.trouble != "loop"
        if self.trouble == "two workers":
            # The other two never run the second of two tests with one id, which a resume or a shard then would.
            mode = self.pick(["load", "loadfile", "loadscope"])
            arguments += ["-n", "2", "--dist", "load" if self.is_divided else mode]
        elif self.trouble in (None, "stop", "death") and self.sometimes(0.12) and not has_late_hook:
            arguments += ["-n", "1"]
            can_stop = False  # An old xdist's worker goes on for as long as the word to stop takes.
        if can_stop and self.sometimes(0.2):
            arguments.append(self.pick(["-x", "--maxfail=2", "--stepwise"]))
        if self.sometimes(0.15):
            arguments += self.pick(
                [["-k", "not _1"], ["-k", "_0 or _2"], ["-k", "nothing_at_all"], ["-m", "chosen"]]
            )
        if self.sometimes(0.15):
            arguments.append(
                self.pick(["-s", "--capture=sys", "--capture=tee-sys", "-q", "-vv", "--runxfail", "-l"])
            )
        if self.is_in_one_piece and self.trouble != "loop" and self.sometimes(0.07):
            arguments.append("--reruns=1")
        if self.sometimes(0.12) and "halves.py" not in case.files:
            threshold = self.pick([0, 100])
            arguments += ["--cov=.", f"--cov-fail-under={threshold}"]
            case.fails_session = case.fails_session or (
                None if case.fails_session is None else bool(threshold)
            )
        if case.fails_session is not None and self.trouble != "wreck" and self.sometimes(0.3):
            case.expect = self.pick(
                [["*"], ["test_file0.py"], self.chance.sample(self.names, (len(self.names) + 1) // 2)]
            )


def _block(head, *body):
    return head + "\n" + textwrap.indent("\n".join(body), "    ")
