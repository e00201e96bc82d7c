"""The hooks that follow pytest's collection, give each test its id, and choose what is to run."""

from __future__ import annotations

import sys
import traceback
from typing import Any, Collection, Generator, Mapping

import pytest

from ..gpu.watch import GpuWatch
from ..protocol.events import Collected, Stage
from ..protocol.framing import Sender
from ..protocol.ids import TestId, is_expected, overlaps
from ..protocol.requests import PytestRequest
from ..pytest_api import internals, node_ids
from ..redaction import Redactor
from . import pytest_reports, selection
from .coverage_plugin import CoveragePlugin

HookWrapper = Generator[None, Any, None]

_MOST_ITEMS = 10
_DEPTH = 3
"""How far into a parameter's containers its description goes."""


class CollectionHooks:
    def __init__(self, request: PytestRequest, sender: Sender, gpu: GpuWatch, is_worker: bool) -> None:
        self._request, self._gpu, self._is_worker = request, gpu, is_worker
        self._sender, self._send = sender, sender.send
        self.redactor = Redactor(request.secrets)
        self._collected: list[Any] | None = None
        """The items before any hook chose among them. It is None unless the collection has finished."""
        self._deselected = 0
        self.split_files: Collection[str] = ()
        self._ids: dict[int, TestId] = {}
        self._repeats: set[int] = set()

    def id_of(self, item: Any) -> TestId:
        return self._ids.get(id(item)) or self._name(item)

    def is_repeat(self, item: Any) -> bool:
        """Checks whether an item is a further run of a test, which bare pytest would not make."""
        return id(item) in self._repeats

    def must_not_import(self, collector: Any) -> bool:
        """Checks whether a file or a folder is not wanted, or has killed a process already."""
        request, id = self._request, self._name(collector)
        is_unwanted = request.files is not None and id not in request.files
        return id in request.fatal_collectors or (is_unwanted and internals.is_test_file(collector))

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> None:
        internals.limit_conftests_as_without_settings(early_config, self._request.root)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> HookWrapper:
        self._gpu.after_import()
        self._sender.enter(Stage.IDLE)
        yield
        self._gpu.after_import()

    def pytest_collectstart(self, collector: Any) -> None:
        # This comes before a folder's conftest.py is imported.
        if not isinstance(collector, pytest.Session):
            self._sender.enter(Stage.COLLECTION, self._name(collector))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> HookWrapper:
        id = self._name(collector)
        outcome = yield
        if outcome.excinfo and isinstance(outcome.excinfo[1], SystemExit):
            outcome.force_result(
                internals.failed_collect_report(collector, self._describe_exit(outcome.excinfo[1]))
            )
        if not outcome.excinfo:
            report = outcome.get_result()
            self._gpu.after_import(report.longreprtext if report.failed else "")
            if report.failed and is_expected(self._request.expected, id):
                pytest_reports.mark_expected(report)
            if report.failed or (report.skipped and self._is_selected(id)):
                self._send(pytest_reports.execution_of_collector(id, report))
        self._sender.enter(Stage.IDLE)

    def pytest_deselected(self, items: Any) -> None:
        self._deselected += len(items)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> HookWrapper:
        collected = list(items)
        outcome = yield
        if not outcome.excinfo:
            self._collected = collected

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> HookWrapper:
        """Chooses the tests after every other hook, unless this one is where they are listed."""
        is_listed_now = self._is_worker or session.config.option.collectonly
        if is_listed_now:
            self._choose(session)
        outcome = yield
        if not outcome.excinfo and not is_listed_now:
            self._choose(session)

    def _choose(self, session: Any) -> None:
        """Tells the supervisor which tests are wanted, and leaves in the session the runs that are left of them."""
        if self._collected is None:
            return
        request = self._request
        by_id = node_ids.items_by_id(self._collected, session.items, self._name)
        fixtures = {}
        if request.shard:
            fixtures = {id: internals.shared_with_others(item) for id, item in by_id.items()}
        choice = selection.choose(by_id, request, fixtures)
        self.split_files = choice.split_files
        to_run, deferred = [], []
        for test_id in choice.ids:
            if self._is_deferred(by_id[test_id]):
                deferred.append(test_id)
            else:
                to_run.append(test_id)
        collected = Collected(
            choice.ids,
            deferred,
            deselected=self._deselected + len(by_id) - len(set(choice.ids)),
            max_failures=session.config.option.maxfail or 0,
            digests=self._digests(by_id),
            shared_out=choice.shared_out,
            selects_none=choice.is_empty,
        )
        self._send(collected)
        runs = selection.still_to_run(to_run, request)
        session.items[:] = internals.items_in_order(runs, by_id)
        self._ids = dict(zip(map(id, session.items), runs))
        self._repeats = self._ids.keys() - map(id, by_id.values())

    def _digests(self, items: Mapping[TestId, Any]) -> list[str]:
        """Sums up what was collected, so that a later process can be compared with this one."""
        parameters, pairs = [], []
        for id, item in items.items():
            if hasattr(item, "callspec"):
                text = _describe_parameter(item.callspec.params, _DEPTH)
                # The root of the sources and the secrets may differ between processes.
                text = self.redactor.text(node_ids.without_own_root(text, self._request.root))
                parameters.append(text)
                pairs.append(f"{id} {text}")
        return [selection.digest_of(items), selection.digest_of(parameters), selection.digest_of(pairs)]

    def _name(self, node: Any) -> TestId:
        return TestId(self.redactor.test_id(node_ids.id_of(node, self._request.root)))

    def _describe_exit(self, exit: SystemExit) -> str:
        """Describes a `sys.exit` during an import, with the frames that lie in the sources."""
        frames = traceback.extract_tb(exit.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(self._request.root)] or frames[-1:]
        return f"{''.join(traceback.format_list(own))}SystemExit: {exit.code}, while this was imported"

    def _is_selected(self, collector: TestId) -> bool:
        return not self._request.select or any(overlaps(id, collector) for id in self._request.select)

    def _is_deferred(self, item: Any) -> bool:
        """Checks whether a test is a benchmark that the request leaves for a quiet moment.

        In a run under pytest-cov none is: its timing means little, and the threshold needs all tests in one session.
        """
        if self._request.benchmarks or "pytest_benchmark" not in sys.modules:
            return False
        if "benchmark" not in getattr(item, "fixturenames", ()):
            return False
        return item.config.option.collectonly or not CoveragePlugin(item.config).is_measuring


def _describe_parameter(value: Any, depth: int) -> str:
    """Describes plain data, and names the type of all else, whose own `repr` may be slow or do harm."""
    kind = type(value)
    if kind in (bytes, str):
        return ascii(value[:200])
    if kind is int:
        return ascii(hex(value))  # Python refuses to write a very large number in decimal.
    if kind in (bool, float, type(None)):
        return ascii(value)
    if depth and kind is dict:
        return _describe_parameter(list(value.values()), depth)
    if depth and issubclass(kind, (list, tuple)):
        described = [_describe_parameter(each, depth - 1) for each in value[:_MOST_ITEMS]]
        return f"({','.join(described)})"
    return kind.__name__
