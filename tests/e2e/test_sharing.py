"""What environments share: bytecode under the cache, and layers on a daemon of the tests' own."""

import json
import subprocess
from pathlib import Path

import pytest
from support import daemons

# Bytecode and the installers' own records hold times and addresses, so only their names are compared.
LISTING = """
import hashlib, json, os, re
found = {}
for folder, folders, files in os.walk("/opt/env"):
    for path in (os.path.join(folder, name) for name in folders + files):
        has_contents = os.path.isfile(path) and not re.search(r"\\.pyc$|/conda-meta/", path)
        found[path] = hashlib.sha256(open(path, "rb").read()).hexdigest() if has_contents else ""
print(json.dumps(found))
"""


def environment_of(report, cell="default"):
    return report.cells[cell]["origin"]["environment"]


def layers(daemon, tag):
    return daemon.client.inspect_image(tag)["RootFS"]["Layers"]


def files_of(project, tag):
    command = ["docker", "run", "--rm", "--network=none", tag, "python", "-c", LISTING]
    return json.loads(subprocess.check_output(command, env=project.env))


def test_bytecode_is_shared_and_belongs_to_its_own_source(project, index):
    index.add("lib", "1.0", body="def where(): return where.__code__.co_filename")
    index.add("lib", "2.0", body="def where(): return where.__code__.co_filename")  # Of the same size.
    axis = "axes: {v: {one: {pip: lib==1.0}, two: {pip: lib==2.0}}}"
    project.matrix(f'indexes: {{own: {{url: "{index.url}", packages: lib}}}}\n{axis}')
    project.tests("""
        def test_it():
            import lib, pluggy
            assert lib.where() == lib.__file__
            assert pluggy.PluginManager.register.__code__.co_filename.startswith(sys.prefix)
            print(lib.__version__, sys.prefix)
    """)
    report = project.run("--jobs", "1", exit=0)
    versions, prefixes = zip(
        *(report.result("test_it", cell)["output"].split() for cell in ("one", "two")), strict=True
    )
    assert versions == ("1.0", "2.0")
    for module in ("__pycache__/turtle.*.pyc", "site-packages/pygments/lexers/__pycache__/ada.*.pyc"):
        one, two = (next(Path(prefix).glob(f"lib/python3.*/{module}")) for prefix in prefixes)
        assert one.samefile(two)


def test_a_derived_image_has_the_files_of_one_that_is_built_whole(project, private_daemon, docker_command):
    project.env |= private_daemon.env
    project.tests("def test_it(): pass")
    project.matrix("conda: [toolz==0.12.0, mdurl]\npip: [six==1.15.0, idna, sniffio]")
    parent = environment_of(project.run(engine="docker", exit=0))
    # One of each changes, one of each goes, one comes, and one moves from PyPI to conda-forge.
    project.matrix("conda: [toolz==0.12.1, sniffio]\npip: [six==1.16.0, wcwidth]")
    derived = environment_of(project.run(engine="docker", exit=0))
    assert layers(private_daemon, derived)[:-1] == layers(private_daemon, parent)
    assert max(step["Size"] for step in private_daemon.client.history(derived)[:3]) < 20e6
    found = files_of(project, derived)

    for tag in (derived, parent):
        private_daemon.client.remove_image(tag)
    assert environment_of(project.run(engine="docker", exit=0)) == derived
    assert not any("update.py" in step["CreatedBy"] for step in private_daemon.client.history(derived))
    assert found == files_of(project, derived)


@pytest.mark.slow
def test_packages_with_a_file_in_common_are_built_whole(project, private_daemon):
    """Both of these install the package `slugify`, so to take one out would break the other."""
    project.env |= private_daemon.env
    project.tests("def test_it():\n    import slugify\n    assert slugify.__file__")
    project.matrix("pip: [python-slugify, unicode-slugify]")
    project.run(engine="docker", exit=0)
    project.matrix("pip: [python-slugify]")
    assert "from its own Dockerfile" in project.run(engine="docker", exit=0).text


@pytest.mark.slow
def test_the_first_builds_on_an_empty_daemon_share_their_layers(project, docker, machine_env):
    """`apt` keeps the images from being derived from each other."""
    project.matrix("blas: openblas\naxes: {tool: {a: {}, b: {apt: jq}, c: {apt: tree}}}")
    project.tests("def test_it(): pass")
    with daemons.private(docker, machine_env["BENCHGRID_BASE"]) as empty:
        report = project.run("--jobs", "3", engine="docker", env=empty.env, exit=0)
        a, b, c = (layers(empty, environment_of(report, cell)) for cell in "abc")
    assert a[:-2] == b[:-3] == c[:-3]
