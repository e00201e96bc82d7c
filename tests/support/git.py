"""git, for the tests that need a repository. They skip where it is not installed."""

import subprocess

from support.guards import require_programs


def git(folder, *words):
    require_programs("git")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", "-C", folder, *identity, *words], text=True)


def commit_all(folder):
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        git(folder, *words)
