"""The hooks that follow pytest's collection, give each test its id, and choose what is to run."""

from __future__ import annotations

import sys
import traceback
from typing import Any, Callable, Collection, Generator, Mapping

import pytest

from ..protocol.events import Collected, Stage
from ..protocol.framing import Sender
from ..protocol.ids import TestId, is_expected, overlaps
from ..protocol.requests import PytestRequest
from ..pytest_api import internals, node_ids
from ..redaction import Redactor
from . import pytest_reports, selection
from .coverage_plugin import CoveragePlugin
from .selection import digest_of

HookWrapper = Generator[None, Any, None]

_SIMPLE_TYPES = (bool, bytes, float, int, str, type(None))
_MOST_ITEMS = 10
_DEPTH = 3


class CollectionHooks:
    def __init__(self, request: PytestRequest, sender: Sender, is_worker: bool) -> None:
        self._request, self._is_worker = request, is_worker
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
        request, id = self._request, self._name(collector)
        is_unwanted = request.files is not None and id not in request.files
        return id in request.fatal_collectors or (is_unwanted and internals.is_test_file(collector))

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> None:
        internals.limit_conftests_as_without_settings(early_config, self._request.root)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> HookWrapper:
        self._sender.enter(Stage.IDLE)
        yield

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
                internals.failed_collect_report(collector, self._describe(outcome.excinfo[1]))
            )
        if not outcome.excinfo:
            report = outcome.get_result()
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
        if not (yield).excinfo:
            self._collected = collected

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> HookWrapper:
        """Chooses the tests after every other hook, unless this one is where they are listed."""
        is_listed_now = self._is_worker or session.config.option.collectonly
        if is_listed_now:
            self._choose(session)
        if not (yield).excinfo and not is_listed_now:
            self._choose(session)

    def _choose(self, session: Any) -> None:
        if self._collected is None:
            return
        request = self._request
        by_id = node_ids.items_by_id(self._collected, session.items, self._name)
        fixtures = (
            {id: internals.shared_with_others(item) for id, item in by_id.items()} if request.shard else {}
        )
        choice = selection.choose(by_id, request, fixtures)
        chosen, self.split_files = choice.ids, choice.split_files
        deferred = [id for id in chosen if self._is_deferred(by_id[id])]
        deselected = self._deselected + len(by_id) - len(set(chosen))
        max_failures = session.config.option.maxfail or 0
        summed_up = digests(by_id, self._clean)
        self._send(
            Collected(
                chosen, deferred, deselected, max_failures, summed_up, choice.shared_out, choice.is_empty
            )
        )
        runs = selection.still_to_run([id for id in chosen if not self._is_deferred(by_id[id])], request)
        session.items[:] = internals.items_in_order(runs, by_id)
        self._ids = dict(zip(map(id, session.items), runs))
        self._repeats = self._ids.keys() - map(id, by_id.values())

    def _name(self, node: Any) -> TestId:
        return TestId(self.redactor.test_id(node_ids.id_of(node, self._request.root)))

    def _clean(self, text: str) -> str:
        return self.redactor.text(node_ids.without_own_root(text, self._request.root))

    def _describe(self, exit: SystemExit) -> str:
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


def digests(items: Mapping[TestId, Any], clean: Callable[[str], str]) -> list[str]:
    """Returns the digests of `Collected`. `clean` takes from a text what may differ between processes."""
    parameters = {
        id: clean(_describe(item.callspec.params, _DEPTH))
        for id, item in items.items()
        if hasattr(item, "callspec")
    }
    pairs = (f"{id} {text}" for id, text in parameters.items())
    return [digest_of(items), digest_of(parameters.values()), digest_of(pairs)]


def _describe(value: Any, depth: int) -> str:
    """Describes plain data, and names the type of all else, whose own `repr` may be slow or do harm."""
    kind = type(value)
    if kind in _SIMPLE_TYPES:
        return ascii(value[:200] if kind in (bytes, str) else hex(value) if kind is int else value)
    if depth and kind is dict:
        return _describe(list(value.values()), depth)
    if depth and issubclass(kind, (list, tuple)):
        return f"({','.join(_describe(each, depth - 1) for each in value[:_MOST_ITEMS])})"
    return kind.__name__
