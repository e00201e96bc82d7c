"""Matches test ids against what people type for them, in `expect` and in `why`."""

import functools
import re


def names_test(pattern: str, id: str) -> bool:
    """Checks whether a pattern names a test: as its id, or as whole parts of it such as a file or a name."""
    return bool(_compile(pattern).search(id))


@functools.cache
def _compile(pattern: str) -> re.Pattern[str]:
    body = ".*".join(map(re.escape, pattern.removeprefix("./").rstrip("/").split("*")))
    return re.compile(rf"(?:^|/|::){body}(?:$|/|::|\[)", re.DOTALL)
