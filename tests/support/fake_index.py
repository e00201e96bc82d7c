"""A package index and a solver in this process, with which the fake engine has real locks."""

from datetime import date
from types import SimpleNamespace

from packaging.requirements import Requirement
from packaging.version import Version

from benchgrid.errors import LockError
from benchgrid.images import listing, solve
from benchgrid.images.lock import CondaPackage, Lock, LockFile, PypiPackage


class FakeIndex:
    def __init__(self, monkeypatch):
        self.packages = {}
        monkeypatch.setattr(solve, "solve", self._solve)
        monkeypatch.setattr(listing, "releases", self._releases)

    def add(self, name, version, requires=(), *, day=date.min, yanked=False):
        release = SimpleNamespace(
            version=version,
            requires=list(map(Requirement, requires)),
            day=day,
            is_yanked=yanked,
            has_wheels=True,
            has_fitting_wheel=True,
        )
        self.packages.setdefault(name, []).append(release)

    def _releases(self, name, *_):
        return self.packages.get(name, [])

    def _solve(self, recipe, preferred, base, **_):
        chosen = self._choose(list(map(Requirement, recipe.pip)), {}, preferred, recipe.as_of or date.max)
        if chosen is None:
            raise LockError(f"no versions satisfy {', '.join(recipe.pip)}")
        python = CondaPackage(
            name="python",
            version=f"{recipe.python}.0",
            build="0",
            file="python",
            sha256=recipe.python,
            size=1,
        )
        file = LockFile(
            inputs=recipe.digest,
            platform=recipe.platform,
            base=base,
            download_size=1,
            conda={"python": [python]},
        )
        return Lock(file, tuple(PypiPackage(name, chosen[name]) for name in sorted(chosen)))

    def _choose(self, wanted, chosen, preferred, day):
        """Takes the preferred version of each package where it can, and otherwise the newest."""
        if any(each.name in chosen and chosen[each.name] not in each.specifier for each in wanted):
            return None
        if not (names := [each.name for each in wanted if each.name not in chosen]):
            return chosen
        name = names[0]
        liked = preferred[name].version if name in preferred else None
        releases = [release for release in self.packages.get(name, []) if release.day <= day]
        for release in sorted(releases, key=lambda r: (r.version == liked, Version(r.version)), reverse=True):
            found = self._choose(wanted + release.requires, {**chosen, name: release.version}, preferred, day)
            if found is not None:
                return found
        return None
