"""`fix` on planted bugs that look like rounding. `-rP` shows its reasons."""

import pytest
from support.fixes import fix, generated, with_two_orders

pytestmark = pytest.mark.slow
PROGRAMS, IN_ONE_PROJECT = 200, 25


def fix_programs(project, programs):
    with_two_orders(project)
    for seed, program in programs.items():
        project.write(f"tests/test_{seed:03}.py", program["text"])
    project.run(exit=1)
    found = fix(project, exit=None)
    for each in found["fixes"] + found["unfixed"]:
        for test in each["tests"]:
            print(
                "RESULT",
                test,
                programs[int(test[11:14])]["kind"],
                each.get("summary") or each["reason"],
                sep=" | ",
            )
    return found


@pytest.mark.parametrize("first", range(0, PROGRAMS, IN_ONE_PROJECT))
def test_no_bug_gets_a_patch(project, first):
    programs = generated(range(first, first + IN_ONE_PROJECT), have_bugs=True)
    found = fix_programs(project, programs)
    assert found["fixes"] == []
    judged = [test for each in found["unfixed"] if "--budget" not in each["reason"] for test in each["tests"]]
    assert len(judged) == IN_ONE_PROJECT


def test_the_same_programs_without_their_bugs_get_one(project):
    found = fix_programs(project, generated(range(14), have_bugs=False))
    assert [each["kind"] for each in found["fixes"]] == ["tolerance"] * 13
    # A sound variance of data with a large mean also amplifies the rounding of its inputs.
    assert [each["tests"] for each in found["unfixed"]] == [["tests/test_009.py::test_it"]]
