"""Says what a user would not expect of the copy: its size, and the files beside the tests that it lacks."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from benchgrid.run.sources.tree import SourceTree

_LARGE_BYTES = 50 * 10**6
_MANY_FILES = 10_000
_MOST_NAMES = 3


def large_copy(tree: SourceTree) -> Iterator[str]:
    """Yields a notice if the copy is large, without counting what the matrix asks for under `data`."""
    sizes = {file: os.path.getsize(file) for file in tree.files - tree.data if os.path.isfile(file)}
    total = sum(sizes.values())
    if total < _LARGE_BYTES and len(sizes) < _MANY_FILES:
        return
    root = tree.roots.root
    weights: Counter[Path] = Counter()
    for file, size in sizes.items():
        for path in (file.relative_to(root), *file.relative_to(root).parents[:-1]):
            weights[path] += size if total >= _LARGE_BYTES else 1
    heaviest = max(weights.values())
    largest = max(
        (path for path in weights if weights[path] > 0.8 * heaviest), key=lambda path: len(path.parts)
    )
    yield (
        f"Each cell gets a copy of {total / 10**6:,.0f} MB in {len(sizes):,} files, of which {largest} is the "
        "largest part. Have git ignore what the tests do not need, or list it under the suite's `data` if they do."
    )


def left_behind(tree: SourceTree, beside_tests: Collection[Path]) -> Iterator[str]:
    """Yields a notice of the ignored files in the suites' folders, since a test may be made from each."""
    paths = (file.relative_to(tree.roots.root) for file in beside_tests if not tree.has(file))
    names = sorted(str(path) for path in paths if not any(map(_is_clutter, path.parts)))
    if names:
        more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        yield (
            f"git ignores {', '.join(names[:_MOST_NAMES])}{more}, so no cell gets {'them' if names[1:] else 'it'}. "
            "List what the tests read under the suite's `data`."
        )


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.endswith((".egg-info", ".pyc", ".log", ".o", "~"))
