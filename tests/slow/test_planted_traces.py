"""`trace` on 50 generated programs, in real environments. `-rP` shows the score."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.planted import LIBRARIES, generate
from support.project import Project

pytestmark = pytest.mark.slow

PROGRAMS = 50
AXES = "axes: {kernels: {exact: {env: {FAULTY: 'no'}}, faulty: {env: {FAULTY: 'yes'}}}}"


def score(folder, env, library, seeds):
    project = Project(folder / library, env)
    project.copy_suite("traces/planted")
    project.matrix(f"{'pip: numpy' if library == 'numpy' else f'framework: {library}'}\n{AXES}")
    programs = {f"tests/test_{seed:02}.py": generate(seed, library) for seed in seeds}
    for file, program in programs.items():
        project.write(file, program.text)
    report = project.run(exit=1)
    assert Counter(test["results"]["faulty"]["outcome"] for test in report.json["tests"]) == {
        "failed": len(seeds)
    }
    scores = []
    for file, program in programs.items():
        answer = json.loads(project.benchgrid("trace", f"{file}::test_it", "--json").stdout)
        named, cleared = ([each["site"] for each in answer[key]] for key in ("causes", "harmless"))
        own, caller = (f"{file}:{line}" for line in (program.line, program.calling_line))
        kinds = {(own,): "found", (caller,): "its jitted function", (): "no answer"}
        scores.append("wrong" if own in cleared else kinds.get(tuple(named), "wrong"))
        print(
            library, file, program.operations, scores[-1], f"{len(cleared)} harmless, {answer['runs']} runs"
        )
        if scores[-1] != "found":
            print("   ", own, named, answer["summary"], answer["untested"])
    shutil.rmtree(project.folder / "results")
    return scores


def test_at_least_45_of_50_are_found_and_none_is_named_wrongly(tmp_path, machine_env):
    shares = {library: range(number, PROGRAMS, len(LIBRARIES)) for number, library in enumerate(LIBRARIES)}
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda library: score(tmp_path, machine_env, library, shares[library]), LIBRARIES)
        scores = Counter(each for result in results for each in result)
    print(dict(scores))
    assert scores["wrong"] == 0
    assert scores["found"] >= 45
