"""What `clean` does when other runs go on beside it."""

import os
import tempfile

from benchgrid.engines import cleaning, subprocess_sandbox
from benchgrid.files import remove_tree


def test_a_sandbox_that_ends_after_it_was_listed_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ended, abandoned = (tmp_path / f"{subprocess_sandbox.PREFIX}{name}" for name in ("ended", "abandoned"))
    for folder in (ended, abandoned):
        folder.mkdir()
        (folder / subprocess_sandbox.IN_USE).touch()
        os.utime(folder / subprocess_sandbox.IN_USE, (1, 1))
    items = list(cleaning.local_items())
    remove_tree(ended)
    fates = {item.name: fate for item, fate in cleaning.clean(items, 0, dry_run=False)}
    assert (len(items), fates) == (2, {f"sandbox {abandoned}": cleaning.Fate.REMOVED})
