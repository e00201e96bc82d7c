"""Says what a change has to do with each failure of a grid, from the verdicts that `--since` has stored."""

from collections import Counter
from collections.abc import Sequence

from benchgrid.findings.finding import Age
from benchgrid.findings.words import abridged, plural
from benchgrid.probe.protocol.execution import FAILING, Outcome
from benchgrid.results.events import Compared, Verdict
from benchgrid.results.model import CellResult, TestKey

_AGES = {
    Verdict.BROKEN: Age.REGRESSION,
    Verdict.ADDED: Age.REGRESSION,
    Verdict.DIFFERENT: Age.REGRESSION,
    Verdict.UNDECIDED: Age.TOO_RARE,
    Verdict.FLAKY: Age.FLAKY_ON_BOTH,
    Verdict.KNOWN: Age.AT_BASE,
}
_MOST_PACKAGES = 6

_Failure = tuple[CellResult, TestKey]


class AgesAgainstBase:
    unread = 0

    def of(self, cell: CellResult, test: TestKey) -> Age:
        return _AGES.get(cell.verdict_on(test) or Verdict.UNKNOWN, Age.NOT_COMPARED)

    def counts(self, cells: Sequence[CellResult]) -> dict[Age, int]:
        counts = Counter[Age]()
        for cell in cells:
            counts.update(self.of(cell, test) for test in cell.where(FAILING))
        return {age: counts[age] for age in Age if counts[age]}

    def remarks(self, failures: Sequence[_Failure]) -> list[str]:
        """Returns the evidence for each verdict among some failures, from the first failure that has it."""
        by_verdict: dict[Verdict, list[_Failure]] = {verdict: [] for verdict in Verdict}
        for cell, test in failures:
            by_verdict[cell.verdict_on(test) or Verdict.UNKNOWN].append((cell, test))
        remarks = []
        for alike in filter(None, by_verdict.values()):
            cell, test = alike[0]
            remark = _evidence(cell.compared.get(test))
            if len(alike) < len(failures):
                tests = plural(len({test for _, test in alike}), "test")
                cells = list(dict.fromkeys(cell.label for cell, _ in alike))
                remark = f"{tests} in {abridged(cells)}: {remark}"
            remarks.append(remark)
        return remarks


def _evidence(compared: Compared | None) -> str:
    if not compared:
        return "The run ended before it was compared with the base. Use --resume."
    verdict, message = compared.verdict, compared.message.removesuffix(".")
    if verdict is Verdict.UNKNOWN:
        return f"It could not be compared with the base: {message}."
    if verdict is Verdict.ADDED:
        return "The base has no such test."
    if verdict is Verdict.KNOWN:
        return f"It failed in the same way in {_share(compared.there)} at the base."
    if compared.before in (Outcome.SKIPPED, Outcome.XFAILED):
        return f"At the base it is {compared.before}."

    again = f"It failed again in {_share(compared.here)}"
    if verdict is Verdict.DIFFERENT:
        sentences = [f"{again}. At the base it fails in another way: {message}."]
    else:
        sentences = [f"{again}, and in {_share(compared.there)} at the base."]
    if compared.needs_neighbours:
        sentences.append("It does so only after the tests before it.")
    versions = [
        f"{name} {version}" if version else f"no {name}" for name, version in compared.packages.items()
    ]
    if versions:
        sentences.append(f"The base has {abridged(versions, _MOST_PACKAGES)}.")
    return " ".join(sentences)


def _share(count: tuple[int, int]) -> str:
    failures, runs = count
    return f"{failures:,} of {plural(runs, 'run')}"
