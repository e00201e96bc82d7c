"""Renders a page that works offline and has no script, in the report's style, and scales its charts."""

import math
from dataclasses import dataclass
from typing import Self

import jinja2

from benchgrid.reports.safe_text import printable

_MOST_TICKS = 9


def render_page(package: str, template: str, **values: object) -> str:
    """Renders a package's template, which extends `static.html.j2`. Every value enters the page as text."""
    loaders = [jinja2.PackageLoader(package, ""), jinja2.PackageLoader(__package__, "page")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable_value,
    )
    return environment.get_template(template).render(values)


def _printable_value(value: object) -> object:
    if isinstance(value, str):
        return printable(value)
    return value


@dataclass(frozen=True)
class Scale:
    """Maps the values from `low` to `high` onto the coordinates from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    is_logarithmic: bool = False

    @classmethod
    def of_decades(cls, low: float, high: float, start: float, end: float) -> Self:
        """Returns a logarithmic scale that takes in two values, and ends on powers of ten."""
        first, last = math.floor(math.log10(low)), math.floor(math.log10(high)) + 1
        return cls(10.0 ** max(first, -300), 10.0 ** min(last, 300), start, end, is_logarithmic=True)

    def __call__(self, value: float) -> float:
        low, high = self.low, self.high
        if self.is_logarithmic:
            low, high, value = math.log10(low), math.log10(high), math.log10(value)
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)

    def ticks(self) -> list[float]:
        """Returns a few round values within it."""
        if self.is_logarithmic:
            first, last = round(math.log10(self.low)), round(math.log10(self.high))
            return [10.0**power for power in range(first, last + 1, (last - first) // _MOST_TICKS + 1)]
        least = (self.high - self.low) / _MOST_TICKS
        power = 10.0 ** math.floor(math.log10(least))
        for step in (power, 2 * power, 5 * power, 10 * power):
            if step >= least:
                break
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [round(step * multiple, 12) for multiple in range(first, last + 1)]
