"""A suite's time limit, and the number of GPUs that it sees."""

from dataclasses import replace

from benchgrid.factors.kind import Draft, Kind, Resolved, Values
from benchgrid.factors.setup import Factor

_TIMEOUT = Factor("limit", "timeout")
_GPU_COUNT = Factor("limit", "gpu_count")


class LimitKind(Kind):
    name = "limit"

    def apply(self, values: Values, draft: Draft) -> None:
        wanted = {**_limits(draft), **values}
        timeout, gpu_count = float(str(wanted[_TIMEOUT])), int(str(wanted[_GPU_COUNT]))
        draft.suite = replace(draft.suite, timeout=timeout, gpu_count=gpu_count)

    def read(self, resolved: Resolved) -> Values:
        return _limits(resolved.draft)


def _limits(draft: Draft) -> Values:
    return {_TIMEOUT: f"{draft.suite.timeout:.12g}", _GPU_COUNT: str(draft.suite.gpu_count)}


KIND = LimitKind()
