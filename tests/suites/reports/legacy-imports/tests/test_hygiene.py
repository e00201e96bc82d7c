import re
from pathlib import Path

import spectra


def test_nothing_uses_the_legacy_module():
    users = []
    for path in sorted(Path(spectra.__file__).parent.glob("*.py")):
        with path.open() as source:
            if any(re.match(r"\s*(from|import) .*\blegacy\b", line) for line in source):
                users.append(path.name)
    assert users == []
