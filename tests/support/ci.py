"""Writes small workflows of GitHub Actions, for `init` to read."""

import json

WORKFLOW = ".github/workflows/ci.yml"


def job(*steps, **keys):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {"runs-on": "ubuntu-latest", "steps": steps, **keys}


def workflow(*steps, **keys):
    return jobs(test=job(*steps, **keys))


def jobs(**named):
    return {WORKFLOW: json.dumps({"on": "push", "jobs": named})}
