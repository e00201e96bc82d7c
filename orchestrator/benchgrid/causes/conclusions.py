"""What an experiment can conclude: a cause, something that is ruled out, or something that was not tested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from benchgrid.causes.evidence import Evidence
from benchgrid.causes.setups import Setup
from benchgrid.run.trial import Trial


class Verdict(StrEnum):
    """The kind of answer that `why` gives."""

    ORDER = "order"
    NEEDS = "needs"
    AXIS = "axis"
    PACKAGE = "package"
    SETTING = "setting"
    SEED = "seed"
    CONCURRENCY = "concurrency"
    UNINITIALISED = "uninitialised"
    COMMIT = "commit"
    FLAKY = "flaky"
    ALWAYS = "always"
    NOT_REPRODUCED = "not-reproduced"
    INCONCLUSIVE = "inconclusive"


class Factor(NamedTuple):
    """Something with one value where the test passes and another where it fails. None means unset or absent."""

    name: str
    passing: str | None
    failing: str | None


def differing_factors(passing: Mapping[str, str], failing: Mapping[str, str]) -> list[Factor]:
    factors = [Factor(name, passing.get(name), failing.get(name)) for name in sorted({*passing, *failing})]
    return [factor for factor in factors if factor.passing != factor.failing]


@dataclass(frozen=True)
class Cause:
    """Why the test fails. It takes executions that failed with the cause, and others that did not."""

    verdict: Verdict
    details: Mapping[str, object]
    """The `cause` of the JSON."""
    summary: str
    failing: Evidence
    passing: Evidence
    trial: Trial
    """A trial that fails, in the cell where the failure was recorded."""
    runs: int = 1
    """How many runs of the test are all but sure to show the failure."""
    is_final: bool = True
    """If not, it stands only until a later experiment finds another."""
    setup: Setup | None = None
    """The set-up of the trial, unless it is the recorded one."""
    overrides: Mapping[str, str] = field(default_factory=dict)
    """What `--with` must be given to make that set-up."""

    factors: Sequence[Factor] = ()
    """The changes that it names, if it is of such a kind."""

    def __post_init__(self) -> None:
        if not self.failing.failures:
            raise ValueError("a cause needs an execution that failed")
        if not (self.passing.passes or self.passing.other_failures):
            raise ValueError("a cause needs an execution without the failure")


@dataclass(frozen=True)
class RuledOut:
    """Something that does not decide whether the test fails. It takes executions that failed."""

    text: str
    evidence: Evidence

    def __post_init__(self) -> None:
        if not self.evidence.failures:
            raise ValueError("ruling something out needs an execution that failed")


@dataclass(frozen=True)
class Untested:
    """Something that could not be tried, with the reason."""

    text: str
    is_lead: bool = False
    """Whether the test was recorded to pass there. The verdict cannot then be `always`."""


@dataclass(frozen=True)
class Condition:
    """A single change, besides the cause, with which the test passes. It takes executions that passed."""

    factors: Sequence[Factor]
    """One, or the few variables that make one change."""
    passing: Evidence

    def __post_init__(self) -> None:
        if not self.passing.passes:
            raise ValueError("a condition needs an execution that passed")

    @property
    def text(self) -> str:
        return describe_values([(factor.name, factor.passing) for factor in self.factors])


Conclusion = Cause | Condition | RuledOut | Untested


def describe_values(values: Sequence[tuple[str, str | None]], joint: str = "=") -> str:
    return " and ".join(f"no {name}" if value is None else f"{name}{joint}{value}" for name, value in values)


def describe_factors(verdict: Verdict, factors: Sequence[Factor]) -> str:
    """Returns the sentence that blames some factors."""
    joint = " " if verdict is Verdict.PACKAGE else "="
    failing = describe_values([(factor.name, factor.failing) for factor in factors], joint)
    passing = describe_values([(factor.name, factor.passing) for factor in factors], joint)
    return f"It fails because of {failing}. With {passing} it passes."
