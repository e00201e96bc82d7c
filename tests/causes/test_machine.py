"""The machine as a cause, against the fake executor."""

import pytest
from support.fakes import fails_if, leaves

from benchgrid.errors import UsageError

ONE_CPU = {"kind": "machine", "name": "cpus", "passing": "4", "failing": "1"}


def on_one_cpu(process):
    return process.machine["cpus"] == "1"


@pytest.mark.parametrize("has_passed", [True, False])
@pytest.mark.parametrize("asked_with", ["1", "4"])
def test_the_usable_cpus_are_named_wherever_why_is_asked(fake, has_passed, asked_with):
    fake.test(fails_if(on_one_cpu), "test_it")
    if has_passed:
        fake.run()
    fake.engine.settings |= {"cpus": "1", "umask": "077"}
    fake.run()
    fake.engine.settings["cpus"] = asked_with
    answer = fake.why("test_it")
    assert (answer["verdict"], answer["factors"]) == ("machine", [ONE_CPU])
    assert answer["cause"] == {"changes": [{"name": "cpus", "passing": "4", "failing": "1"}]}
    assert "one usable CPU" in answer["summary"]
    assert "--with cpus=1 -- " in answer["command"]


def test_trials_that_were_made_on_other_cpus_are_not_used_again(fake):
    fake.test(fails_if(on_one_cpu), "test_it")
    fake.engine.settings["cpus"] = "1"
    fake.run()
    fake.why("test_it")
    fake.engine.settings["cpus"] = "4"
    assert fake.why("test_it")["evidence"][0]["failures"] == 0


def test_a_setting_that_cannot_be_had_here_does_not_hide_the_others(fake):
    @fake.test
    def test_it(process):
        if process.machine["umask"] != fake.engine.settings["umask"]:
            raise PermissionError("this machine does not allow it")
        assert not on_one_cpu(process)

    usual = fake.engine.settings
    fake.engine.settings = usual | {"cpus": "1", "umask": "077", "tmp": "/no/such/folder"}
    fake.run()
    fake.engine.settings = usual | {"tmp": "/tmp"}
    assert fake.why("test_it")["factors"] == [ONE_CPU]


def test_a_polluter_that_needs_the_runs_machine_is_named_with_it(fake):
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: on_one_cpu(process) and process.state["dirt"]), "test_it")
    fake.engine.settings["cpus"] = "1"
    fake.run()
    fake.engine.settings["cpus"] = "4"
    assert {each["kind"] for each in fake.why("test_it")["factors"]} == {"earlier test", "machine"}


def test_an_inherited_variable_is_named_and_its_value_is_stored_only_if_harmless(fake):
    fake.test(fails_if(lambda process: "MY_MODE" in process.env), "test_it")
    fake.engine.inherited = {"MY_MODE": "private-value", "TZ": "JST-9", "EDITOR": "private-editor"}
    folder = fake.run().report.folder
    assert fake.why("test_it")["factors"] == [
        {"kind": "machine", "name": "MY_MODE", "passing": None, "failing": "***"}
    ]
    stored = "".join(path.read_text() for path in folder.rglob("*.json*"))
    assert ('"$TZ": "JST-9"' in stored, "private-" in stored) == (True, False)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("cpus", "1"),
            ("cpu_count", "128"),
            ("open_files", "256"),
            ("address_space", "8G"),
            ("stack", "1M"),
        ),
        *(("umask", "077"), ("home", "missing"), ("tmp", "long"), ("listing", "reversed"), ("load", "busy")),
        *(
            ("clock", "2024-02-29T12:00:00"),
            ("clock", "2024-12-31T12:00:00"),
            ("clock", "2024-03-10T01:30:00"),
        ),
        ("start_method", "spawn"),
    ],
)
def test_a_hunt_tries_each_setting(fake, name, value):
    fake.test(fails_if(lambda process: process.machine.get(name) == value), "test_it")
    fake.run()
    answer = fake.why("test_it", hunts=True)
    assert [(each["name"], each["failing"]) for each in answer["factors"]] == [(name, value)]
    assert fake.run(with_words=[answer["command"].split("--with ")[1].split()[0]]).exit_code == 1


def test_pythons_that_differ_in_their_start_method_are_told_apart_by_that(fake):
    fake.index.add("lib", "1")
    fake.matrix("axes: {python: ['3.13', '3.14']}")

    @fake.test
    def test_it(process):
        assert process.machine.get("start_method", "fork" if process.python == "3.13" else "other") == "fork"

    fake.run()
    assert fake.why("test_it")["factors"] == [
        {"kind": "machine", "name": "start_method", "passing": "fork", "failing": "forkserver"}
    ]


@pytest.mark.parametrize(
    "word", ["cpus=0", "umask=9", "stack=8 MB", "clock=2023-02-29", "clock=noon", "home=/no/such", "tmp=here"]
)
def test_a_bad_value_is_refused_with_what_is_allowed(fake, word):
    with pytest.raises(UsageError, match=f"--with {word.partition('=')[0]}"):
        fake.run(with_words=[word])


def test_an_axis_of_the_matrix_keeps_its_name(fake):
    fake.matrix("axes: {load: {light: {}, heavy: {env: {HEAVY: 1}}}}")
    fake.test(fails_if(lambda process: "HEAVY" in process.env), "test_it")
    assert fake.run(selectors=["light"], with_words=["load=heavy"]).exit_code == 1
