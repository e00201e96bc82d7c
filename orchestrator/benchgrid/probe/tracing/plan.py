"""Carries out what the host has asked for at a step: saves, compares and swaps its arrays."""

from __future__ import annotations

import json
import zipfile
from typing import Any, Sequence

from numpy.lib import format as npy

from ..protocol.tracing import GIVEN_FILE, PLAN_FILE, SAVED_FILE, Difference, Digests, Instruction, Swap
from . import numerics
from .arrays import Array


class Plan:
    """The instructions for one run, the arrays that came with them, and those that go back."""

    def __init__(self, folder: str) -> None:
        with open(f"{folder}/{PLAN_FILE}", "rb") as file:
            self.instructions: dict[str, Instruction] = json.load(file)
        self._given = zipfile.ZipFile(f"{folder}/{GIVEN_FILE}")
        self._saved = zipfile.ZipFile(f"{folder}/{SAVED_FILE}", "w")
        self._known = {name.partition(".")[0] for name in self._given.namelist()}
        """The digests of the arrays that the host has, or will have."""

    def save(self, arrays: Sequence[Array], digests: Digests) -> None:
        for array, digest in zip(arrays, digests):
            if digest not in self._known:
                self._known.add(digest)
                with self._saved.open(zipfile.ZipInfo(f"{digest}.npy"), "w", force_zip64=True) as member:
                    npy.write_array(member, array.numbers, allow_pickle=False)

    def compare(self, arrays: Sequence[Array], digests: Digests, references: Digests) -> Difference:
        if len(arrays) != len(references):
            return numerics.NO_DISTANCE
        return numerics.worst(
            numerics.difference(array.numbers, self._load(reference), array.dtype)
            for array, digest, reference in zip(arrays, digests, references)
            if digest != reference
        )

    def compare_with_exact(self, result: Digests, exact: Sequence[Array], own: Sequence[Array]) -> Difference:
        """Measures a result against the same in float64, in the units of the step's own outputs."""
        return numerics.worst(
            numerics.difference(self._load(digest), wide.numbers, narrow.dtype)
            for digest, wide, narrow in zip(result, exact, own)
            if narrow.numbers.dtype.kind in "fc"
        )

    def replacements(self, swap: Swap, outputs: Sequence[Array], digests: Digests) -> list[Any]:
        """Returns the new numbers for each of a step's outputs, or None for one that stays as it is."""
        starts = swap.get("instead_of", digests)
        if not len(swap["outputs"]) == len(starts) == len(outputs):
            raise ValueError("it has another number of results in the other cell")

        def replacement(array: Array, own: str, start: str, end: str) -> Any:
            if start == end:
                return None
            if own == start:
                return self._load(end)
            return numerics.shifted(array.numbers, self._load(start), self._load(end))

        return list(map(replacement, outputs, digests, starts, swap["outputs"]))

    def close(self) -> None:
        self._saved.close()
        self._given.close()

    def _load(self, digest: str) -> Any:
        with self._given.open(f"{digest}.npy") as member:
            return npy.read_array(member, allow_pickle=False)
