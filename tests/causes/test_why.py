"""`why`, against the fake executor, with causes that are planted."""

import itertools
import json
import random
from collections import Counter
from dataclasses import replace

import pytest
from support.fakes import FILE, Crash, counts_runs, fails_if, leaves

from benchgrid import notices
from benchgrid.causes import leads
from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.leads.base import Behaviour, Lead, Likelihood
from benchgrid.causes.oracle import Pair
from benchgrid.errors import EngineError
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.kinds.variable import variables
from benchgrid.run import secrets


def ids(*names):
    """The cause of an `order`, in which no state is found: the fake executor has no instruments."""
    return {"tests": [f"{FILE}::{name}" for name in names], "state": []}


def change(name, passing, failing):
    return {"changes": [{"name": name, "passing": passing, "failing": failing}]}


def verdict_of(answer):
    return answer["verdict"], answer["cause"]


def test_a_polluter_is_found_among_a_thousand_in_twenty_processes(fake):
    fake.fillers(617)
    fake.test(leaves("dirt"), "test_polluter")
    fake.fillers(382, "test_more")
    fake.test(fails_if(lambda process: process.state["dirt"]), "test_victim")
    fake.run()
    answer = fake.why("test_victim")
    assert verdict_of(answer) == ("order", ids("test_polluter"))
    assert answer["processes"] == len(fake.requests) - 1
    assert answer["processes"] <= 20
    assert answer["command"].endswith(f"default --engine fake -- {FILE}::test_polluter {FILE}::test_victim")


def test_two_polluters_that_are_needed_together_are_both_named(fake):
    for number in range(8):
        fake.test(leaves(number), f"test_n[{number}]")
    fake.test(fails_if(lambda process: process.state[1] and process.state[6]), "test_victim")
    fake.run()
    assert fake.why("test_victim")["cause"] == ids("test_n[1]", "test_n[6]")


def test_a_file_is_named_for_its_import(fake):
    fake.test(fails_if(lambda process: "tests/test_c.py" in process.imported), "test_victim")
    for file in "bcd":
        fake.test(lambda process: None, "test_other", f"tests/test_{file}.py")
    fake.run()
    assert verdict_of(fake.why("test_victim")) == ("order", {"tests": ["tests/test_c.py"], "state": []})


@pytest.mark.parametrize("seed", range(12))
def test_an_order_is_found_whichever_shuffled_repeats_had_it(fake, seed):
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"]), "test_victim")
    fake.fillers(6)
    fake.run(repeat=8, fresh=True, shuffle=seed * 8)
    assert verdict_of(fake.why("test_victim")) == ("order", ids("test_polluter"))


def test_a_test_that_passes_only_in_some_orders_is_told_what_it_needs(fake):
    fake.test(leaves("model"), "test_maker")
    fake.test(fails_if(lambda process: not process.state["model"]), "test_user")
    fake.fillers(6)
    fake.run(repeat=8, fresh=True, shuffle=3)
    answer = fake.why("test_user")
    assert verdict_of(answer) == ("needs", {"tests": [f"{FILE}::test_maker"]})
    assert not any("order" in line for line in answer["ruled_out"])
    assert answer["command"].endswith(f"default --engine fake -- {FILE}::test_user")


def test_a_polluter_that_must_run_three_times_is_found(fake):
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"] >= 3), "test_victim")
    fake.run(repeat=5)
    answer = fake.why("test_victim")
    assert verdict_of(answer) == ("order", ids("test_polluter"))
    assert "has run 3 times" in answer["summary"]
    assert "--repeat 3 -- " in answer["command"]


def test_a_file_left_by_an_earlier_process_is_found(fake):
    def crash(process):
        raise Crash

    fake.test(leaves("dirt", "files"), "test_polluter")
    fake.test(crash, "test_crash")
    fake.test(fails_if(lambda process: process.files["dirt"]), "test_victim")
    fake.run()
    assert verdict_of(fake.why("test_victim")) == ("order", ids("test_polluter"))


@pytest.mark.parametrize(("fatal_run", "where"), [(2, "state"), (4, "state"), (2, "files")])
def test_a_test_that_spoils_its_own_later_run_is_named_itself(fake, fatal_run, where):
    count = counts_runs(where)
    fake.test(fails_if(lambda process: count(process) >= fatal_run), "test_it")
    fake.run(repeat=10, fresh=where == "files")
    answer = fake.why("test_it")
    assert verdict_of(answer) == ("order", ids("test_it"))
    assert f"--repeat {fatal_run} -- " in answer["command"]


def test_a_failure_on_the_first_run_of_each_process_needs_the_test_itself(fake):
    count = counts_runs()
    fake.test(fails_if(lambda process: count(process) == 1), "test_it")
    fake.run()
    assert verdict_of(fake.why("test_it")) == ("needs", {"tests": [f"{FILE}::test_it"]})


def test_failing_alone_in_another_way_is_not_the_failure_in_question(fake):
    fake.matrix("axes: {mode: {good: {env: {VALUE: 1}}, bad: {env: {VALUE: 2}}}}")

    @fake.test
    def test_writes(process):
        process.files.update([process.env["VALUE"]])

    @fake.test
    def test_reads(process):
        if not process.files:
            raise FileNotFoundError("value")
        assert process.files["1"]

    fake.run()
    answer = fake.why("test_reads")
    assert verdict_of(answer) == ("order", ids("test_writes"))
    assert "in another way (FileNotFoundError" in answer["summary"]
    assert "It also takes VALUE=2: with VALUE=1 it passes." in answer["summary"]


def test_confounded_axes_are_told_apart_down_to_the_variable(fake):
    fake.matrix("""
        axes:
          mode: {eager: {}, jit: {env: {JIT: 1, VERBOSE: 1}}}
          size: {small: {env: {SIZE: 1}}, large: {env: {SIZE: 9}}}
        exclude: [{mode: eager, size: large}, {mode: jit, size: small}]
    """)
    fake.test(fails_if(lambda process: "JIT" in process.env), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert verdict_of(answer) == ("setting", change("JIT", None, "1"))
    assert "size: it fails with size=small too" in answer["ruled_out"]


def test_an_axis_is_named_where_it_has_no_variable_of_its_own(fake):
    fake.matrix("axes: {threads: [1, 2]}")
    fake.test(fails_if(lambda process: process.env["OMP_NUM_THREADS"] == "2"), "test_it")
    fake.run()
    assert verdict_of(fake.why("test_it")) == ("axis", change("threads", "1", "2"))


def test_a_variable_that_the_suite_overrides_is_not_blamed(fake):
    fake.matrix(
        "axes: {mode: {a: {env: {X: 1}}, b: {env: {X: 2, Y: 1}}}}", "{unit: {path: tests, env: {X: 1}}}"
    )
    fake.test(fails_if(lambda process: process.env.get("X") == "2" or "Y" in process.env), "test_it")
    fake.run()
    assert fake.why("test_it")["cause"] == change("Y", None, "1")


@pytest.mark.parametrize(
    ("suites", "condition", "cause"),
    [
        (
            "{a: tests, b: {path: tests, env: {FAST: 1, LOUD: 1}}}",
            lambda p: "FAST" in p.env,
            ("FAST", None, "1"),
        ),
        ("{a: tests, b: {path: tests, env: {KEY: 1}}}", lambda p: "KEY" not in p.env, ("KEY", "1", None)),
        ("{b: {path: tests, env: {FAST: 1, LOUD: 1}}}", lambda p: "FAST" in p.env, ("FAST", None, "1")),
        (
            "{a: tests, b: {path: tests, args: [-Werror]}}",
            lambda p: "-Werror" in p.args,
            ("args", None, "-Werror"),
        ),
        (
            "{a: tests, b: {path: tests, env: {PYTHONHASHSEED: 7}}}",
            lambda p: p.hash_seed == 7,
            ("PYTHONHASHSEED", "1", "7"),
        ),
        (
            "{b: {path: tests, env: {PYTHONHASHSEED: 7}}}",
            lambda p: p.hash_seed != 3,
            ("PYTHONHASHSEED", "3", "7"),
        ),
    ],
    ids=["sets it", "lacks it", "no other suite", "arguments", "hash seed", "hash seed and no other suite"],
)
def test_what_a_suite_sets_is_named(fake, suites, condition, cause):
    fake.matrix(suites=suites)
    fake.test(fails_if(condition), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert verdict_of(answer) == ("setting", change(*cause))
    if "PYTHONHASHSEED" in suites:
        assert not any("hash seed" in line for line in answer["ruled_out"])


@pytest.mark.parametrize("source", ["matrix", "pass_env", "inherited"])
def test_a_fixed_hash_seed_is_really_changed_wherever_it_comes_from(fake, monkeypatch, source):
    monkeypatch.setenv("PYTHONHASHSEED", "424242")
    fake.matrix(
        {"matrix": "env: {PYTHONHASHSEED: 424242}", "pass_env": "pass_env: [PYTHONHASHSEED]"}.get(source, "")
    )
    fake.engine.inherited = {"PYTHONHASHSEED": "424242"} if source == "inherited" else {}
    fake.test(fails_if(lambda process: process.hash_seed == 424242), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert answer["cause"] == change("PYTHONHASHSEED", "1", "424242" if source == "matrix" else "***")
    stored = "".join(path.read_text() for path in fake.results.rglob("*.json*"))
    assert ("424242" in stored) is (source != "pass_env")


def test_a_hash_seed_that_each_process_draws_is_found(fake):
    fake.test(fails_if(lambda process: process.hash_seed % 3 == 0), "test_it")
    fake.run(repeat=30, fresh=True)
    answer = fake.why("test_it")
    (cause,) = answer["cause"]["changes"]
    assert (answer["verdict"], cause["name"]) == ("setting", "PYTHONHASHSEED")
    assert int(cause["passing"]) % 3 > int(cause["failing"]) % 3 == 0


def test_a_few_lucky_processes_do_not_start_a_search_for_an_order(fake):
    fake.test(fails_if(lambda process: process.hash_seed % 2), "test_it")
    fake.run(repeat=12, fresh=True)
    processes = itertools.count()
    fake.test(fails_if(lambda process: next(processes) >= 5 and process.hash_seed % 2), "test_it")
    answer = fake.why("test_it")
    assert (answer["factors"][0]["name"], answer["processes"] < 100) == ("PYTHONHASHSEED", True)


def test_a_setting_is_found_with_no_passing_cell(fake):
    fake.test(fails_if(lambda process: process.env["OMP_NUM_THREADS"] == "1"), "test_it")
    fake.run()
    assert verdict_of(fake.why("test_it")) == ("setting", change("threads", "2", "1"))


def test_always_lists_what_was_varied(fake):
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert verdict_of(answer) == ("always", None)
    varied = {line.partition(":")[0] for line in answer["ruled_out"]}
    assert varied == {"chance, and the hash seed", "threads", "isa", "TZ", "LC_ALL"} | {
        *("cpus", "clock", "listing", "start_method")
    }


def test_a_failure_that_does_not_come_back_is_not_reproduced(fake):
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    fake.test(lambda process: None, "test_it")
    answer = fake.why("test_it")
    assert verdict_of(answer) == ("not-reproduced", None)
    assert "may have mended it" not in answer["summary"]
    (fake.folder / "library.py").write_text("IS_MENDED = True")
    assert "The sources have changed since, which may have mended it." in fake.why("test_it")["summary"]


def test_a_passing_cell_out_of_reach_leaves_it_inconclusive(fake):
    fake.matrix("axes: {threads: [1, 4]}")
    fake.test(fails_if(lambda process: process.env["OMP_NUM_THREADS"] != "4"), "test_it")
    fake.run()
    fake.engine.hardware = replace(fake.engine.hardware, cores=2)
    answer = fake.why("test_it")
    assert answer["verdict"] == "inconclusive"
    assert "needs 4 cores" in answer["untested"][0]


def test_a_cell_that_cannot_be_built_gives_no_verdict(fake):
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    fake.engine.build_error = EngineError("the disk is full")
    answer = fake.why("test_it")
    assert (answer["verdict"], answer["untested"]) == (
        "inconclusive",
        ["default, where it failed: the disk is full"],
    )
    fake.engine.build_error = None
    assert fake.why("test_it")["verdict"] == "always"


def test_a_cell_that_is_not_what_it_claims_is_no_evidence(fake):
    fake.matrix("cpu: amd")
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    fake.facts = {"cpu": "intel"}
    answer = fake.why("test_it")
    assert (answer["verdict"], answer["runs"]) == ("inconclusive", 0)
    assert "claimed cpu=amd, observed intel" in answer["untested"][0]


@pytest.mark.parametrize(
    "request_", [{"repeat": 60}, {"repeat": 20, "fresh": True, "shuffle": 1}], ids=["one", "fresh"]
)
def test_a_test_that_fails_at_random_is_called_flaky(fake, request_):
    fake.fillers(3)
    fake.test(fails_if(lambda process: process.random.random() < 0.3), "test_it")
    verdicts = Counter()
    for seed in range(3):
        fake.random = random.Random(seed)
        fake.run(**request_)
        verdicts[fake.why("test_it")["verdict"]] += 1
    assert verdicts == {"flaky": 3}


def test_an_axis_is_named_ahead_of_a_variable_that_the_passing_cell_has_too(fake):
    fake.matrix("axes: {threads: [1, 2]}", "{unit: {path: tests, env: {X64: 1}}}")
    fake.test(fails_if(lambda p: "X64" in p.env and p.env["OMP_NUM_THREADS"] == "2"), "test_it")
    fake.run()
    assert verdict_of(fake.why("test_it")) == ("axis", change("threads", "1", "2"))


@pytest.mark.parametrize("seed", range(6))
def test_luck_with_drawn_hash_seeds_is_not_taken_for_a_pass(fake, seed):
    fake.matrix(suites="{a: tests, b: {path: tests, env: {PYTHONHASHSEED: 7}}}")
    fake.test(fails_if(lambda process: process.hash_seed % 2), "test_it")
    fake.random = random.Random(seed)
    while fake.run().report.analysis.grid.cells[0].failing == 2:
        pass  # Until the suite that draws its seed has passed.
    assert fake.why("test_it")["cause"] == change("PYTHONHASHSEED", "2", "7")


@pytest.mark.parametrize("seed", range(6))
def test_a_test_that_nearly_always_fails_is_still_flaky(fake, seed):
    fake.test(fails_if(lambda process: process.random.random() < 0.85), "test_it")
    fake.random = random.Random(seed)
    fake.run(repeat=30, fresh=True)
    assert fake.why("test_it")["verdict"] == "flaky"


@pytest.mark.parametrize("seed", range(6))
def test_a_test_that_each_process_decides_is_shown_with_fresh_repeats(fake, seed):
    @fake.test
    def test_it(process):
        assert process.state.setdefault("luck", process.random.random()) > 0.3

    fake.random = random.Random(seed)
    while not fake.run().exit_code:
        pass  # Until it has failed.
    answer = fake.why("test_it")
    assert (answer["verdict"], "--fresh" in answer["command"]) == ("flaky", True)


def test_a_file_that_the_test_left_in_an_earlier_suite_is_found(fake):
    count = counts_runs("files")
    fake.matrix(suites="{a: tests, b: tests}")
    fake.test(fails_if(lambda process: count(process) > 1), "test_it")
    fake.run()
    assert verdict_of(fake.why("test_it")) == ("order", ids("test_it"))


def test_a_polluter_is_found_for_a_test_that_would_also_spoil_its_third_run(fake):
    count = counts_runs()
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: count(process) >= 3 or process.state["dirt"]), "test_victim")
    fake.run()
    assert verdict_of(fake.why("test_victim")) == ("order", ids("test_polluter"))


def test_a_pass_that_takes_an_earlier_test_in_another_cell_is_explained(fake):
    fake.matrix("axes: {mode: {a: {env: {MAKES: 1}}, b: {}}}")
    fake.test(lambda process: process.state.update(model=int("MAKES" in process.env)), "test_maker")
    fake.test(fails_if(lambda process: not process.state["model"]), "test_user")
    fake.run()
    answer = fake.why("test_user")
    assert verdict_of(answer) == ("needs", {"tests": [f"{FILE}::test_maker"]})
    assert answer["factors"][1] == {"kind": "variable", "name": "MAKES", "passing": "1", "failing": None}


def test_always_is_not_said_of_a_test_that_passed_in_another_cell(fake):
    fake.matrix("axes: {mode: {a: {env: {SAFE: 1}}, b: {}}}")
    fake.test(fails_if(lambda process: "SAFE" not in process.env), "test_it")
    fake.run()
    fake.test(fails_if(lambda process: True), "test_it")
    assert fake.why("test_it")["verdict"] == "inconclusive"


def test_a_setting_that_pass_env_overrides_is_not_ruled_out(fake, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    fake.matrix("pass_env: [OMP_NUM_THREADS]")
    fake.test(fails_if(lambda process: process.env["OMP_NUM_THREADS"] == "1"), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert answer["untested"] == ["threads=2: `pass_env` overrides OMP_NUM_THREADS"]
    assert not any("threads" in line for line in answer["ruled_out"])


def test_a_passed_variable_stays_a_secret_when_an_experiment_sets_it(fake, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2secret")
    fake.matrix("pass_env: [TOKEN]")
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    with fake.failure("test_it") as (failure, oracle):
        for value, seen in [("other", "other"), (None, "hunter2secret")]:
            trial = oracle.run(failure.setup | variables({"TOKEN": value})).trial
            assert fake.requests[-1].launch.env["TOKEN"] == seen
            assert secrets.secrets_of(trial.placement.cell) == {"TOKEN": "hunter2secret"}


def test_the_same_command_again_repeats_no_trial(fake):
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    first, made = fake.why("test_it"), len(fake.requests)
    assert (fake.why("test_it"), len(fake.requests)) == (first, made)


@pytest.mark.parametrize("changed", ["pass_env", "inherited", "suite", "sources", "cpu", "interpreter"])
def test_stored_trials_are_not_used_once_anything_has_changed(fake, monkeypatch, changed):
    monkeypatch.setenv("TOKEN", "the first value")
    fake.matrix("pass_env: [TOKEN]")
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    assert fake.why("test_it")["verdict"] == "always"
    fake.test(lambda process: None, "test_it")
    changes = {
        "pass_env": lambda: monkeypatch.setenv("TOKEN", "another value"),
        "inherited": lambda: fake.engine.inherited.update(MINE="1"),
        "interpreter": lambda: setattr(fake.engine, "python", "another/bin/python"),
        "suite": lambda: fake.matrix("pass_env: [TOKEN]", "{unit: {path: tests, env: {A: 1}}}"),
        "sources": lambda: (fake.folder / FILE).write_text("# edited"),
        "cpu": lambda: setattr(fake.engine, "hardware", replace(fake.engine.hardware, model="another")),
    }
    changes[changed]()
    assert fake.why("test_it")["verdict"] == "not-reproduced"
    assert "first value" not in "".join(path.read_text() for path in fake.results.rglob("*.json*"))


def test_each_trial_is_stored_with_its_executions(fake):
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"]), "test_victim")
    folder = fake.run().report.folder
    answer = fake.why("test_victim")
    stored = list(map(json.loads, (folder / "experiments/events.jsonl").read_text().splitlines()))
    assert len(stored) == answer["processes"]
    for entry in stored:
        ran = [execution["id"] for execution in entry["result"]["executions"]]
        assert ran == entry["trial"]["tests"] * entry["trial"].get("repeat", 1)


def test_leads_are_followed_once_each_and_the_likeliest_first(fake, monkeypatch):
    def lead(name, behaviour, likelihood):
        return Lead(lambda case: iter([Untested(name)]), {behaviour: likelihood})

    listed = [
        lead("guess", Behaviour.FAILS, Likelihood.GUESS),
        lead("likely", Behaviour.FAILS, Likelihood.LIKELY),
        lead("as likely", Behaviour.FAILS, Likelihood.LIKELY),
        lead("never", Behaviour.PASSES, Likelihood.LIKELY),
    ]
    monkeypatch.setattr(leads, "LEADS", listed)
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    assert fake.why("test_it")["untested"] == ["likely", "as likely", "guess"]


def test_a_conclusion_cannot_be_made_without_its_executions(fake):
    fake.test(fails_if(lambda process: "BAD" not in process.env), "test_it")
    fake.run()
    with fake.failure("test_it") as (failure, oracle):
        sides = failure.setup | variables({"BAD": "1"}), failure.setup
        passed, failed = map(oracle.run, sides)
    assert Pair(*sides, [], passed, failed).failed.trial.tests == (f"{FILE}::test_it",)
    for passing, failing in [(passed, passed), (failed, failed)]:
        with pytest.raises(ValueError, match="needs an execution"):
            Pair(*sides, [], passing, failing)
    with pytest.raises(ValueError, match="needs an execution"):
        RuledOut("", passed)


def test_what_a_factors_instrument_attaches_can_be_read(fake):
    @fake.test
    def test_it(process):
        if "fill" in process.instruments:
            process.execution.attach("fill", ["a.py:1"])
        raise AssertionError

    fake.run()
    with fake.failure("test_it") as (failure, oracle):
        assert oracle.run(failure.setup).attachments("fill") == []
        assert oracle.run(failure.setup | {FILL: "nan"}, 2).attachments("fill") == [["a.py:1"], ["a.py:1"]]


def test_a_pass_in_an_earlier_run_is_a_lead_to_the_test_that_is_needed(fake):
    fake.test(leaves("model"), "test_maker", "tests/test_a.py")
    fake.test(fails_if(lambda process: not process.state["model"]), "test_user")
    fake.run()
    fake.run(pytest_args=[f"{FILE}::test_user"])
    assert verdict_of(fake.why("test_user")) == ("needs", {"tests": ["tests/test_a.py::test_maker"]})


def test_always_is_not_said_of_a_test_that_a_stored_run_saw_pass(fake):
    fake.test(lambda process: None, "test_it")
    earlier = fake.run().report.folder
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert answer["verdict"] == "inconclusive"
    assert earlier.name in answer["untested"][0]


def test_a_cell_that_only_another_run_had_is_a_lead(fake):
    fake.matrix("axes: {mode: {a: {env: {SAFE: 1}}, b: {}}}")
    fake.test(fails_if(lambda process: "SAFE" not in process.env), "test_it")
    fake.run(selectors=["a"])
    fake.run(selectors=["b"])
    assert fake.why("test_it")["cause"] == change("SAFE", "1", None)


def test_the_other_changes_that_make_it_pass_are_conditions(fake):
    fake.matrix("axes: {mode: {a: {}, b: {env: {JIT: 1}}}}\nenv: {TZ: JST-9, HARMLESS: 1}")

    def condition(process):
        return "JIT" in process.env and "TZ" in process.env and process.env["OMP_NUM_THREADS"] == "1"

    fake.test(fails_if(condition, AssertionError("assert 0.5 == 0.25")), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert answer["cause"] == change("JIT", None, "1")
    assert [tuple(each.values()) for each in answer["conditions"]] == [
        ("threads", "2", "1"),
        ("TZ", None, "JST-9"),
    ]


def test_a_generator_that_the_file_seeds_once_is_not_taken_for_chance(fake):
    def draw(process):
        process.state["draws"] += 1
        return random.Random(process.state["draws"]).random()

    fake.test(draw, "test_draws")
    fake.test(fails_if(lambda process: draw(process) > 0.5), "test_victim")
    fake.run()
    assert verdict_of(fake.why("test_victim")) == ("order", ids("test_draws"))


def test_a_polluter_is_found_for_a_test_that_is_also_flaky(fake):
    fake.fillers(3)
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"] or process.random.random() < 0.2), "test_victim")
    fake.run()
    assert verdict_of(fake.why("test_victim")) == ("order", ids("test_polluter"))


@pytest.mark.parametrize(
    ("condition", "verdict", "command"),
    [
        (lambda p: p.env["OMP_NUM_THREADS"] == "2", "setting", "fake --with threads=2 -- "),
        (lambda p: p.env.get("LC_ALL") == "C", "setting", "fake --with LC_ALL=C -- "),
        (lambda p: p.state["dirt"], "order", f"default --engine fake -- {FILE}::test_later "),
        (lambda p: p.random.random() < 0.001, "flaky", "fake --repeat "),
        (lambda p: False, "not-reproduced", "default --engine fake -- "),
    ],
)
def test_a_hunt(fake, condition, verdict, command):
    fake.test(fails_if(condition), "test_it")
    fake.test(leaves("dirt"), "test_later")
    assert not fake.run().exit_code
    answer = fake.why("test_it", hunts=True)
    assert (answer["verdict"], command in answer["command"]) == (verdict, True)


def test_why_starts_from_a_run_with_an_override_and_names_it(fake):
    fake.test(fails_if(lambda process: "FAST" in process.env), "test_it")
    fake.run(overrides={"FAST": "1"})
    answer = fake.why("test_it")
    assert answer["cause"] == change("FAST", None, "1")
    assert "--with FAST=1" in answer["command"]
    counts = {each["experiment"]: each["failures"] for each in answer["evidence"]}
    assert (counts["alone, in default"], counts["alone, in default with FAST=1"] > 0) == (0, True)


def test_the_cause_is_shown_once_before_the_runs_that_look_for_details(fake):
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"]), "test_it")
    fake.run()
    shown = []
    with notices.sent_to(shown.append):
        fake.why("test_it")
    (position,) = [n for n, line in enumerate(shown) if "So far: The cause is the order" in line]
    assert not any("its state recorded" in line for line in shown[:position])
    assert any("its state recorded" in line for line in shown[position:])
