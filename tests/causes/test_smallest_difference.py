"""Causes of several kinds, packages that move together, and commits, against the fake engine."""

from datetime import date, timedelta

import pytest
from support.fakes import FILE, fails_if, leaves, written

OLD_AND_NEW = "pip: [app, lib]\naxes: {deps: {old: {pip: [app==1, lib==1]}, new: {}}}"
TEST = f"{FILE}::test_it"


def factors(answer):
    return [tuple(factor.values()) for factor in answer["factors"]]


def version(process, package):
    return int(process.packages[package])


def publish(fake, app_requires=lambda number: [], count=8):
    for number in range(1, count + 1):
        day = date.today() - timedelta(100 * (count - number))
        fake.index.add("app", str(number), app_requires(number), day=day)
        fake.index.add("lib", str(number), day=day)


def raises_at(line, statement="assert it"):
    """Returns a function that fails a fake test with a traceback."""

    def fail(process):
        process.execution.details = f">       {statement}\n\n{FILE}:{line}: AssertionError"
        raise AssertionError("planted")

    return fail


def test_a_failure_that_needs_a_polluter_and_a_release_is_named_in_full(fake):
    publish(fake)
    fake.matrix(OLD_AND_NEW)
    fake.fillers(5)
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda p: p.state["dirt"] and version(p, "lib") >= 5), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert answer["verdict"] == "order"
    assert factors(answer) == [
        ("earlier test", f"{FILE}::test_polluter", None, "first"),
        ("package", "lib", "4", "5"),
    ]
    assert "It also takes lib 5: with lib 4 it passes." in answer["summary"]


@pytest.mark.parametrize(
    "matrix",
    [
        "axes: {job: {quick: {}, full: {args: -ra -W error --durations=5, env: {A: 1, B: 1}}}}",
        "args: -ra -W error --durations=5\nenv: {A: 1, B: 1}",
    ],
    ids=["another cell passes", "no cell passes"],
)
def test_an_argument_and_a_variable_are_named_in_full(fake, matrix):
    fake.matrix(matrix)
    fake.test(fails_if(lambda process: "error" in process.args and "B" in process.env), "test_it")
    fake.run()
    assert factors(fake.why("test_it")) == [
        ("argument", "args", None, "-W error"),
        ("variable", "B", None, "1"),
    ]


def test_an_argument_that_the_user_typed_is_named_and_kept_in_the_command(fake):
    fake.test(fails_if(lambda process: "error" in process.args), "test_it")
    fake.run(pytest_args=["-ra", "-W", "error"])
    answer = fake.why("test_it")
    assert factors(answer) == [("argument", "args", None, "-W error")]
    assert answer["command"].endswith(f"-- -ra -W error {TEST}")


def test_a_plugin_that_only_lets_an_argument_run_is_not_blamed(fake):
    fake.index.add("plugin", "1")
    fake.matrix("axes: {job: {quick: {}, full: {pip: plugin, args: -ra --cov}}}")

    @fake.test
    def test_it(process):
        if "--cov" in process.args and "plugin" not in process.packages:
            raise SystemError("unrecognized arguments")
        assert "--cov" not in process.args

    fake.run()
    assert factors(fake.why("test_it")) == [("argument", "args", None, "--cov")]


def test_a_variable_and_a_release_are_named_in_full(fake):
    publish(fake)
    fake.matrix(OLD_AND_NEW.replace("new: {}", "new: {env: {A: 1, B: 1}}"))
    fake.test(fails_if(lambda process: "B" in process.env and version(process, "app") >= 3), "test_it")
    fake.run()
    assert factors(fake.why("test_it")) == [("package", "app", "2", "3"), ("variable", "B", None, "1")]


def test_two_axes_that_are_both_needed_are_named(fake):
    fake.matrix("axes: {threads: [1, 2], mode: {a: {}, b: {env: {JIT: 1}}}}")
    fake.test(fails_if(lambda p: "JIT" in p.env and p.env["OMP_NUM_THREADS"] == "2"), "test_it")
    fake.run()
    assert sorted(factors(fake.why("test_it"))) == [
        ("axis", "threads", "1", "2"),
        ("variable", "JIT", None, "1"),
    ]


@pytest.mark.parametrize("oldest_app_breaks", [False, True])
def test_a_package_that_only_drags_the_culprit_in_is_not_blamed(fake, oldest_app_breaks):
    publish(fake, lambda number: [f"lib>={number}"])
    fake.matrix(OLD_AND_NEW)

    @fake.test
    def test_it(process):
        if oldest_app_breaks and version(process, "app") == 1 and version(process, "lib") >= 6:
            raise ImportError("the app needs what the lib has removed")
        assert version(process, "lib") < 6

    fake.run()
    assert factors(fake.why("test_it")) == [("package", "lib", "5", "6")]


def test_a_package_that_drags_a_harmless_one_is_blamed_alone(fake):
    publish(fake, lambda number: [f"lib>={number}"])
    fake.matrix(OLD_AND_NEW)
    fake.test(fails_if(lambda process: version(process, "app") >= 6), "test_it")
    fake.run()
    assert factors(fake.why("test_it")) == [("package", "app", "5", "6")]


def test_two_packages_that_cannot_be_parted_are_both_the_cause(fake):
    publish(fake, lambda number: [f"lib=={number}"])
    fake.matrix(OLD_AND_NEW)
    fake.test(fails_if(lambda process: version(process, "lib") >= 6), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert sorted(factors(answer)) == [("package", "app", "5", "6"), ("package", "lib", "5", "6")]
    assert "could not be changed one at a time" in answer["summary"]


def test_with_no_green_cell_an_earlier_date_leads_to_the_release(fake):
    publish(fake)
    fake.matrix("pip: [app, lib]")
    fake.test(fails_if(lambda process: version(process, "lib") >= 6), "test_it")
    fake.run()
    assert factors(fake.why("test_it")) == [("package", "lib", "5", "6")]


def test_a_stored_run_leads_to_the_release(fake):
    publish(fake)
    fake.test(fails_if(lambda process: version(process, "lib") >= 3), "test_it")
    for pin in (1, 8):
        fake.matrix(f"pip: [app=={pin}, lib=={pin}]")
        fake.run()
    assert factors(fake.why("test_it")) == [("package", "lib", "2", "3")]


@pytest.mark.parametrize(("adders", "limit", "fillers"), [(7, 7, 0), (40, 25, 30), (300, 300, 0)])
def test_state_that_builds_up_over_any_number_of_tests_is_an_order(fake, adders, limit, fillers):
    fake.fillers(fillers)
    for number in range(adders):
        fake.test(leaves("pile"), f"test_add[{number}]")
    fake.test(fails_if(lambda process: process.state["pile"] >= limit), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert (answer["verdict"], len(answer["cause"]["tests"])) == ("order", limit)
    assert "builds up" in answer["summary"]
    assert answer["processes"] < 220


def test_not_reproduced_is_never_said_of_a_failure_that_came_back(fake):
    failures = iter([True, True])
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"] and next(failures, False)), "test_it")
    fake.run()
    assert fake.why("test_it")["verdict"] == "inconclusive"


def test_a_failure_at_another_line_is_not_the_failure_in_question(fake):
    fake.test(raises_at(12), "test_it")
    fake.run()
    fake.test(raises_at(14), "test_it")
    answer = fake.why("test_it")
    assert (answer["verdict"], "another way" in answer["summary"]) == ("not-reproduced", True)


def test_a_line_that_an_edit_has_moved_is_still_the_same_failure(fake):
    fake.test(raises_at(12), "test_it")
    fake.run()
    (fake.folder / FILE).write_text("\n\n")
    fake.test(raises_at(14), "test_it")
    assert fake.why("test_it")["verdict"] == "always"


def test_bisect_skips_a_release_that_fails_at_another_line(fake):
    publish(fake)
    fake.matrix("pip: [lib]")

    @fake.test
    def test_it(process):
        if version(process, "lib") >= 4:
            raises_at(12 if version(process, "lib") > 4 else 9, "assert another")(process)

    found = fake.bisect(TEST, "1", "8", "lib")
    assert [found[key] for key in ("before", "after", "exact", "skipped")] == ["3", "5", False, ["4"]]


def test_bisect_finds_a_fix_and_names_what_moved_and_what_was_yanked(fake):
    publish(fake, lambda number: [f"lib=={number}"])
    fake.index.packages["app"][4].is_yanked = True
    fake.matrix("pip: [app, lib==8]")
    fake.test(fails_if(lambda process: version(process, "app") <= 5), "test_it")
    found = fake.bisect(TEST, "8", "2", "app")
    assert [found[key] for key in ("before", "after", "change", "yanked")] == ["5", "6", "fixed", ["5"]]
    assert found["moved"] == {"lib": {"before": "5", "after": "6"}}
    assert "does not fail at app 8" in fake.bisect(TEST, "6", "8", "app")["remarks"][0]


def test_bisect_by_date_names_the_day_and_what_changed_on_it(fake):
    fake.index.add("lib", "1")
    fake.index.add("lib", "2", day=date(2024, 12, 4))
    fake.matrix("pip: [lib]")
    fake.test(fails_if(lambda process: version(process, "lib") == 2), "test_it")
    found = fake.bisect(TEST, "2024-11-20", "2024-12-09")
    assert (found["package"], found["before"], found["after"]) == (None, "2024-12-03", "2024-12-04")
    assert found["moved"] == {"lib": {"before": "1", "after": "2"}}


@pytest.fixture
def commits(fake):
    """Seven commits, of which the fourth breaks the test."""
    fake.test(fails_if(lambda process: int(written(process, "step")) >= 3), "test_it")
    return [fake.commit(f"Step {number}", step=str(number)) for number in range(7)]


def test_why_finds_the_commit_with_no_green_run(fake, commits):
    fake.run()
    answer = fake.why("test_it")
    assert (answer["verdict"], answer["cause"]) == ("commit", {"commit": commits[3], "subject": "Step 3"})
    assert factors(answer) == [("commit", "commit", commits[2], commits[3])]


def test_changes_that_are_not_committed_are_blamed(fake, commits):
    fake.commit("Mend it", step="0")
    (fake.folder / "tests/step").write_text("9")
    fake.run()
    assert fake.why("test_it")["cause"] == {"commit": None, "subject": "changes that are not committed"}


def test_no_commit_is_blamed_while_another_may_be_at_fault(fake, commits):
    @fake.test
    def test_it(process):
        if written(process, "step") == "3":
            raise ImportError
        assert int(written(process, "step")) < 3

    fake.run()
    answer = fake.why("test_it")
    assert (answer["verdict"], answer["factors"]) == ("inconclusive", [])
    assert any(commits[3][:10] in line for line in answer["untested"])


def test_each_commit_has_its_own_dependencies(fake):
    publish(fake)
    fake.matrix("pip: -r tests/requirements")
    fake.test(fails_if(lambda process: version(process, "lib") >= 5), "test_it")
    commits = [
        fake.commit(f"Step {n}", requirements=f"lib=={pin}", step=str(n)) for n, pin in enumerate("4466")
    ]
    found = fake.bisect(TEST, commits[0], commits[-1])
    assert (found["after"], found["moved"]) == (commits[2], {"lib": {"before": "4", "after": "6"}})


def test_the_command_holds_the_engine_and_the_interpreter_of_the_run(fake):
    fake.engine.python = "/opt/their/python"
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    assert "--engine fake --python /opt/their/python" in fake.why("test_it")["command"]
