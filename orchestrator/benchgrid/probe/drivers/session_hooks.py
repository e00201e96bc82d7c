"""The hooks around the session: its terminal, its end, and its exit status."""

from __future__ import annotations

import contextlib
from io import BufferedWriter, FileIO, TextIOWrapper
from typing import Any, Iterator

import pytest

from ..observe import process_facts
from ..originals import Original
from ..output import FAILING_BYTES, shorten
from ..protocol.events import ConsoleText, DebuggerUsed, PluginSummary, SessionFinished, SessionStopped, Stage
from ..protocol.framing import Sender
from ..protocol.requests import PytestRequest
from ..pytest_api import internals
from . import pytest_reports
from .collection_hooks import HookWrapper
from .coverage_plugin import CoveragePlugin
from .process_setup import CrashRecorder, connect_keyboard


class SessionHooks:
    def __init__(
        self, request: PytestRequest, folder: str, sender: Sender, crashes: CrashRecorder, is_worker: bool
    ) -> None:
        self._request, self._sender, self._send, self._crashes = request, sender, sender.send, crashes
        self._folder, self._is_worker = folder, is_worker
        # xdist shows nothing of a worker's own terminal.
        self._console = _Console(None if is_worker else sender, request.live)
        self._expected_failures = 0
        self._has_lost_worker = False
        self._failures_of_tests: int | None = None
        """pytest's count of failures, as it stood after the last test."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> HookWrapper:
        if self._request.in_one_process and hasattr(config.option, "numprocesses"):
            config.option.numprocesses = 0
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        self._crashes.enable()  # pytest has pointed faulthandler at its own file by now.
        internals.redirect_terminal(session.config, self._console.in_place_of)
        self._coverage = CoveragePlugin(session.config)
        options = session.config.option
        may_debug = getattr(options, "usepdb", False) or getattr(options, "trace", False)
        if self._request.live and may_debug:
            self._send(DebuggerUsed())

    @pytest.hookimpl(optionalhook=True)
    def pytest_enter_pdb(self, config: Any) -> None:
        if self._request.live:
            self._console.send()
            connect_keyboard(self._folder, self._sender)
            internals.keep_standard_input(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and self._request.expected and pytest_reports.is_left_out_of_status(report):
            self._expected_failures += 1

    pytest_collectreport = pytest_runtest_logreport

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: Any) -> HookWrapper:
        """Takes the expected failures off pytest's count, before any other plugin looks at it.

        The exit status then says whether anything else is wrong, such as the coverage.
        """
        if self._coverage.is_measuring and not self._is_worker:
            self._send(self._coverage.beginning())
        outcome = yield
        if self._request.shard or self._request.done or self._has_lost_worker:
            self._coverage.add_earlier_sessions(self._request.coverage_folder)
            self._coverage.put_off_threshold()
        if self._request.done:
            session.testscollected = session.testscollected or 1  # An earlier process has run them all.
        if self._expected_failures and not self._sender.in_child:
            session.testsfailed = max(0, session.testsfailed - self._expected_failures)
            if session.shouldfail and not session.testsfailed:
                self._send(SessionStopped(f"the session was ended early: {session.shouldfail}"))
                outcome.force_result(True)
        self._failures_of_tests = session.testsfailed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        self._has_lost_worker = self._has_lost_worker or bool(error)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self._send(SessionStopped(f"the session was ended early: {excinfo.exconly()[:500]}"))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> HookWrapper:
        """Sends all that is known before the other hooks run, since some projects call `os._exit` in theirs."""
        is_failed_by_plugin = (
            self._failures_of_tests is not None and session.testsfailed > self._failures_of_tests
        )
        self._console.is_live = True
        self._console.send()
        self._sender.enter(Stage.FINISH)
        # Only now, when looking can no longer change what a test sees.
        with contextlib.suppress(Exception):
            self._send(process_facts(self._request.framework, self._request.project_modules))
        if not self._is_worker:
            # A shard that cannot say what it has covered adds nothing towards the threshold.
            with contextlib.suppress(Exception):
                for event in self._coverage.events(self._folder, self._request.root, session.testsfailed > 0):
                    self._send(event)
        yield
        self._console.send()
        self._send(SessionFinished(int(session.exitstatus), is_failed_by_plugin))

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_terminal_summary(self) -> HookWrapper:
        """Takes what plugins add to the summary. pytest writes its own parts in wrappers outside this one."""
        with self._console.copying() as parts:
            yield
        text = "".join(parts).strip("\n")
        if text and not self._is_worker:
            self._send(PluginSummary(shorten(text, FAILING_BYTES)))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self._console.send()
        self._sender.enter(Stage.SHUTDOWN)


class _Console:
    """Takes the place of pytest's terminal, so that its progress is not taken for a test's output.

    It sends its text to the supervisor. Without a sender, it drops the text.
    """

    def __init__(self, sender: Sender | None, is_live: bool) -> None:
        self.is_live = is_live
        """Whether text is sent at each flush, and not in large pieces."""
        self._sender = sender
        self._terminal: Any = None
        self._unsent = ""
        self._copy: list[str] | None = None

    @contextlib.contextmanager
    def copying(self) -> Iterator[list[str]]:
        """Gives a list that gets all the text which is written during the block."""
        self._copy = []
        yield self._copy
        self._copy = None

    def in_place_of(self, terminal: Any) -> _Console:
        self._terminal = terminal
        return self

    def write(self, text: str) -> None:
        self._unsent += text
        if self._copy is not None:
            self._copy.append(text)
        if len(self._unsent) > 3000:
            self.send()

    def flush(self) -> None:
        if self.is_live:
            self.send()
        # A test that has closed pytest's terminal breaks bare pytest, so it must not pass here.
        self._terminal.flush()
        if type(self._terminal) is TextIOWrapper and type(self._terminal.buffer) in (BufferedWriter, FileIO):
            Original.write(self._terminal.fileno(), b"")

    def send(self) -> None:
        text, self._unsent = self._unsent, ""
        if text and self._sender:
            self._sender.send(ConsoleText(text))

    def isatty(self) -> bool:
        return False
