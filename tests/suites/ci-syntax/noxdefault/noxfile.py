import nox

nox.options.sessions = ["tests"]


@nox.session(default=False)
def slow(session):
    session.install(".[io]", "pytest")
    session.run("pytest", "tests", "--runslow")


@nox.session
def tests(session):
    session.install(".[plot]", "hypothesis", "pytest")
    session.run("pytest", "tests")
