"""Works with pytest-cov: makes one measurement of a suite that runs in several shards or sessions."""

from __future__ import annotations

import json
import os
import shutil
from typing import Any, Iterator

from ..protocol.events import CoverageBegan, CoverageShare, CoverageWritten
from ..pytest_api.node_ids import without_own_root


class CoveragePlugin:
    """pytest-cov in one session. It does nothing in a session that measures no coverage."""

    def __init__(self, config: Any) -> None:
        self._plugin = config.pluginmanager.get_plugin("_cov")
        self._threshold, self._data_file = 0.0, ""

    @property
    def is_measuring(self) -> bool:
        return getattr(self._plugin, "cov_controller", None) is not None

    def beginning(self) -> CoverageBegan:
        """Notes where the data will be, and returns the event that says that coverage is measured."""
        self._data_file = os.path.abspath(self._plugin.cov_controller.cov.get_option("run:data_file"))
        return CoverageBegan(self._plugin.options.cov_fail_under or 0.0, self._data_file)

    def add_earlier_sessions(self, folder: str) -> None:
        """Puts their data where pytest-cov looks for that of child processes, just before it combines those."""
        if not (self._data_file and os.path.isdir(folder)):
            return
        for name in os.listdir(folder):
            shutil.copyfile(os.path.join(folder, name), f"{self._data_file}.{name}")

    def put_off_threshold(self) -> None:
        """Takes the threshold from pytest-cov, before that judges it at the end of the tests."""
        if self.is_measuring:
            options = self._plugin.options
            self._threshold, options.cov_fail_under = options.cov_fail_under or 0.0, 0

    def events(self, folder: str, root: str, has_failed: bool) -> Iterator[CoverageWritten | CoverageShare]:
        """Yields what was measured. pytest-cov must have finished."""
        if not self.is_measuring:
            return
        coverage = self._plugin.cov_controller.cov
        yield CoverageWritten(coverage.get_data().data_filename())
        if self._threshold:
            # This comes first, so that the threshold is known even if the report then fails.
            yield CoverageShare(self._threshold, 0, {}, {})
            yield self._share(coverage, folder, root, has_failed)

    def _share(self, coverage: Any, folder: str, root: str, has_failed: bool) -> CoverageShare:
        options = self._plugin.options
        threshold = self._threshold
        if has_failed and options.no_cov_on_fail:
            threshold = 0
        precision = getattr(options, "cov_precision", None)
        if precision is None:
            precision = coverage.config.precision
        share = CoverageShare(threshold, precision, totals={}, missed={})
        for path, entry in _report(coverage, os.path.join(folder, "coverage.json")).items():
            name, summary = without_own_root(path, root), entry["summary"]
            share.totals[name] = summary["num_statements"] + summary.get("num_branches", 0)
            share.missed[name] = _missed(entry)
        return share


def _report(coverage: Any, path: str) -> dict[str, Any]:
    """Returns the entry of each file in coverage.py's JSON report, which it refuses to write of nothing."""
    if not coverage.get_data().measured_files():
        return {}
    coverage.json_report(outfile=path, ignore_errors=True)
    with open(path, "rb") as file:
        return dict(json.load(file)["files"])


def _missed(entry: dict[str, Any]) -> list[str]:
    """Returns the lines of a file that did not run, as `12`, and its branches, as `12>15`."""
    missed = [str(line) for line in entry["missing_lines"]]
    if entry["summary"].get("missing_branches"):
        for start, end in entry["missing_branches"]:
            missed.append(f"{start}>{end}")
    return missed
