"""`submit` on a real Slurm, as a user who is not root: root sees every partition, and so hides faults."""

import json
import signal
import subprocess

import pytest
from support import slurm
from support.accounts import ordinary_user
from support.guards import require_cell, require_programs
from support.project import wait_until

TESTS = """
    def test_node():
        print(os.environ["SLURMD_NODENAME"], time.time())
    def test_gate():
        while os.environ["OMP_NUM_THREADS"] == "2" and not os.path.exists(os.environ["GATE"]):
            time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def cluster(slurm_programs):
    require_cell(threads="2")
    with slurm.cluster() as env:
        yield env


@pytest.fixture(scope="module")
def user(slurm_programs, machine_env):
    with ordinary_user(machine_env) as account:
        yield account


@pytest.fixture
def project(user, cluster):
    project = user.project()
    project.env |= cluster
    project.tests(TESTS)
    yield project
    project.close()
    subprocess.run(["scancel", "--user=nobody"], env=project.env | cluster, check=True)
    wait_until(lambda: not slurm.output_of("squeue", "-h", env=cluster))


def two_runners(project, options=""):
    """Both nodes are this machine, so it is their cores that set the runners apart."""
    project.matrix(f"""
        axes: {{threads: [1, 2]}}
        pass_env: [SLURMD_NODENAME]
        env: {{GATE: {project.folder}-gate}}
        runners:
          first: {{cores: 1, slurm: --constraint=amd {options}}}
          second: {{slurm: -C intel {options}}}
    """)


def open_the_gate(project):
    project.folder.with_name(f"{project.folder.name}-gate").touch()


def queue(project, *options, fields="%i"):
    """Returns a line for each job, as root sees them."""
    env = {"SLURM_CONF": project.env["SLURM_CONF"]}
    return slurm.output_of("squeue", "-h", "-o", fields, *options, env=env).splitlines()


def start_and_wait_at_the_gate(project):
    submit = project.start("submit", "--out", "out")

    def is_there():
        assert submit.poll() is None, submit.stdout.read()
        has_begun = '"result"' in project.events("out/jobs/second-default", "threads2")
        return has_begun and (project.folder / "out/jobs/first-default/report.json").exists()

    wait_until(is_there)
    return submit


def test_each_job_runs_on_its_node_and_a_cancelled_one_is_resumed(project):
    two_runners(project)
    submit = start_and_wait_at_the_gate(project)
    subprocess.run(["scancel", "--nodelist=two"], env=project.env, check=True)
    assert submit.wait(60) == 3
    cancelled = project.report("out")
    assert cancelled.outcomes("threads2") == {"test_node": "passed", "test_gate": "not-run"}

    open_the_gate(project)
    assert project.benchgrid("submit", "--resume", "--out", "out", exit=0).text.count("submitted as") == 1
    report = project.report("out")
    assert [report.result("test_node", cell)["output"].split()[0] for cell in report.cells] == ["one", "two"]
    assert report.test("test_node") == cancelled.test("test_node")


def test_jobs_are_followed_after_a_lost_connection_and_cancelled_by_ctrl_c(project, user):
    """The hidden partition would hide the jobs, and so would the user's variables for Slurm's commands."""
    other = user.command("sbatch", "--parsable", "--hold", "--wrap=true")
    other = subprocess.check_output(other, env=project.env, cwd=project.folder, text=True).strip()
    two_runners(project, "--partition=secret")
    project.env |= {"SQUEUE_STATES": "completed", "SCANCEL_STATE": "pending", "SBATCH_WAIT": "1"}
    submit = start_and_wait_at_the_gate(project)
    submit.send_signal(signal.SIGHUP)
    submit.wait(60)

    resumed = project.start("submit", "--resume", "--out", "out")
    assert (
        next(line for line in resumed.stdout if "second-default" in line).strip() == "second-default: running"
    )
    resumed.send_signal(signal.SIGINT)
    assert resumed.wait(60) == 130
    assert queue(project) == [other]


def test_exporting_nothing_leaves_a_job_its_settings(project):
    """The first job would export nothing because of the variable, and the second because of its option too."""
    project.matrix("""
        axes: {threads: [1, 2]}
        pass_env: [MINE]
        runners: {first: {cores: 1, slurm: ''}, second: {slurm: --export=NONE}}
    """)
    project.tests("def test_mine():\n    assert os.environ['MINE'] == 'kept'")
    submit = project.start("submit", env={"SBATCH_EXPORT": "NONE", "MINE": "kept"})
    assert submit.wait(60) == 0, submit.stdout.read()
    assert submit.stdout.read().count("submitted as") == 2


def test_a_job_asks_for_the_gpus_and_memory_that_its_chosen_suites_need_when_it_is_sent(project):
    """The job is held, and Slurm itself says what it asked for. The runner's options look like those for both."""
    own = "--hold --gres=scratch:3 --gres-flags=disable-binding --mem-bind=none"
    matrix = f"cuda: 12\nmemory: 1G\nrunners: {{big: {{gpu: any, slurm: {own}}}}}"
    suites = "{chosen: {path: tests, gpu_count: %d}, other: {path: tests, gpu_count: 8}}"
    for count, options in [(1, ["--suite", "chosen"]), (2, ["--resume"])]:
        project.matrix(matrix, suites % count)
        submit = project.start("submit", "--out", "out", *options)
        wait_until(lambda: queue(project))
        asked = [line.replace("gres:", "").replace("gres/", "") for line in queue(project, fields="%b %m")]
        assert asked == [f"scratch:3,gpu:{count} 1.50G"]
        submit.send_signal(signal.SIGINT)
        assert submit.wait(60) == 130
    project.write("out/slurm.json", "{")
    assert "slurm.json is damaged" in project.benchgrid("submit", "--resume", "--out", "out", exit=2).text
    project.matrix(f"axes: {{size: [renamed]}}\n{matrix}", suites % 1)
    assert "no longer has" in project.benchgrid("submit", "--resume", "--out", "out", exit=2).text


def test_a_job_is_cancelled_though_sbatch_was_interrupted_before_it_named_it(project):
    wrapper = project.write("bin/sbatch", '#!/bin/sh\nPATH=${PATH#*:} sbatch "$@"\nexec sleep 60')
    wrapper.chmod(0o755)
    project.matrix("runners: {any: {slurm: --hold}}")
    submit = project.start("submit", env={"PATH": f"{wrapper.parent}:{project.env['PATH']}"})
    wait_until(lambda: queue(project))
    submit.send_signal(signal.SIGINT)
    assert submit.wait(60) == 130
    assert not queue(project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "variables"), [("--clusters=work", {}), ("", {"SBATCH_CLUSTERS": "work"})]
)
def test_jobs_on_another_cluster_are_followed_and_cancelled(project, options, variables):
    require_programs("slurmdbd", "mariadbd", "mariadb-install-db")
    with slurm.cluster(from_another=True) as login:
        project.env |= login | variables
        two_runners(project, options)
        submit = start_and_wait_at_the_gate(project)
        assert not queue(project)
        assert all(
            id.endswith(";work")
            for id in json.loads((project.folder / "out/slurm.json").read_text()).values()
        )
        submit.send_signal(signal.SIGINT)
        assert submit.wait(60) == 130
        assert not queue(project, "--clusters=work")

        open_the_gate(project)
        project.benchgrid("submit", "--resume", "--out", "out", exit=0)
