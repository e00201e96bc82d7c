"""Seeds the generators that the tests leave to chance: as each is imported, and again before each test.

Its settings are a `seed`, and under `others` any generators that get another. Each further test takes the next seed.
"""

from __future__ import annotations

import functools
from typing import Any

from ..generators import GENERATORS
from ..protocol.execution import Execution
from .base import Instrument


class Seed(Instrument):
    is_optional = True
    needs_pytest = False

    def install(self) -> None:
        self._modules: dict[str, Any] = {}
        self._seeded_by_project: set[str] = set()
        self._is_seeding = False
        self._tests_begun = 0
        for name, generator in GENERATORS.items():
            self.context.after_import(generator.module, functools.partial(self._on_import, name))

    def before_setup(self, item: Any) -> None:
        self._tests_begun += 1
        for name in self._modules:
            if name not in self._seeded_by_project:
                self._seed(name)

    def after_test(self, execution: Execution) -> None:
        execution.attach("seed", {"seed": self._seed_of(""), "generators": list(self._modules)})

    def _seed_of(self, name: str) -> int:
        """Returns a generator's seed for the running test. An empty name gives the one that they share."""
        settings = self.context.settings
        first: int = settings.get("others", {}).get(name, settings["seed"])
        return first + max(0, self._tests_begun - 1)

    def _seed(self, name: str) -> None:
        self._is_seeding = True
        try:
            GENERATORS[name].seed(self._modules[name], self._seed_of(name))
        finally:
            self._is_seeding = False

    def _on_import(self, name: str, module: Any) -> None:
        self._modules[name] = module
        self._seed(name)
        dotted_name = GENERATORS[name].seeding_function
        if dotted_name:
            self._watch(name, module, dotted_name)

    def _watch(self, name: str, module: Any, dotted_name: str) -> None:
        """Wraps a seeding function, to notice a project that seeds as it is imported. That seed must stand."""
        *path, function = dotted_name.split(".")
        owner = module
        for attribute in path:
            owner = getattr(owner, attribute)
        real = getattr(owner, function)

        @functools.wraps(real)
        def watched(*args: Any, **kwargs: Any) -> Any:
            has_seed = any(value is not None for value in (*args, *kwargs.values()))
            if has_seed and not (self._is_seeding or self._tests_begun):
                self._seeded_by_project.add(name)
            return real(*args, **kwargs)

        setattr(owner, function, watched)


INSTRUMENT = Seed
