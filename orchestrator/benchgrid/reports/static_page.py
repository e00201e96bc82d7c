"""Renders a page that works offline and has no script, in the report's style, and scales its charts."""

import math
from dataclasses import dataclass
from typing import Self

import jinja2

from benchgrid.reports.safe_text import printable

_MOST_TICKS = 9


def render_page(package: str, template: str, **values: object) -> str:
    """Renders a package's template, which extends `static.html.j2`. Every value enters the page as text."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(package, ""), jinja2.PackageLoader(__package__, "page")]
        ),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
    )
    return environment.get_template(template).render(values)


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
        low, high, at = (
            math.log10(each) if self.is_logarithmic else each for each in (self.low, self.high, value)
        )
        return round(self.start + (self.end - self.start) * (at - low) / (high - low), 1)

    def ticks(self) -> list[float]:
        """Returns a few round values within it."""
        if self.is_logarithmic:
            first, last = round(math.log10(self.low)), round(math.log10(self.high))
            return [10.0**power for power in range(first, last + 1, (last - first) // _MOST_TICKS + 1)]
        least = (self.high - self.low) / _MOST_TICKS
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        return [
            round(step * n, 12) for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]
