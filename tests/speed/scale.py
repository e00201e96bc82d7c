"""Measures how merging and rendering scale: `python tests/speed/scale.py [--tests N]`.

Each figure comes from a process of its own, and is CPU time, so that other work on the machine matters less.
"""

import argparse
import json
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import grids

from benchgrid.findings.analysis import Analysis
from benchgrid.reports import formats
from benchgrid.results.merge import load

CELLS = grids.product(
    python=["3.10", "3.11", "3.12", "3.13", "3.14"],
    framework=["jax", "torch"],
    cuda=["none", "12"],
    blas=["openblas", "mkl", "blis", "netlib", "bundled"],
)
SOURCE = "    def test_layer(self):\n" + "        outputs = layer(inputs, training=True)\n" * 12


def result(number: int, axes: dict[str, str], chance: random.Random) -> dict[str, object]:
    """30% of the tests have margins, 5% print, 4% skip somewhere, and 1% fail in a tenth to half of the cells."""
    file = f"tests/layers/test_module_{number // 200}.py"
    id = f"{file}::LayerTest::test_case_{number // 4}[float32-{number % 4}]"
    fields: dict[str, object] = {"duration": round(chance.lognormvariate(-4, 1.5), 6)}
    site = f"{file}:{number % 200 // 4 * 9 + 5}"
    if number % 10 < 3:
        fields["margins"] = [grids.margin(chance.betavariate(1, 12), site=site)]
    if number % 20 == 7:
        fields["output"] = f"Epoch 1/2\n4/4 - loss: {chance.random():.4f}\nEpoch 2/2\n"
    if number % 25 == 3 and axes["cuda"] == "none":
        return grids.result(id, "skipped", message="needs a GPU", duration=1e-4)
    on_mkl = number % 200 == 0 and axes["blas"] == "mkl" and axes["framework"] == "jax"
    if on_mkl:
        excess = 1 + chance.random()
        message = f"AssertionError: \nNot equal to tolerance rtol=1e-05\nMax difference: {excess * 1e-5}"
        fields["margins"] = [grids.margin(excess, site=site)]
    elif number % 200 == 101 and axes["cuda"] == "12":
        message = f"RuntimeError: CUDA error: no kernel image is available for execution ({number})"
    elif chance.random() < 2e-5:
        message = f"TimeoutError: worker {chance.randrange(8)} did not answer"
    else:
        return grids.result(id, **fields)
    details = SOURCE + "".join(f"E       {line}\n" for line in message.splitlines()) + f"\n{site}: Error"
    return grids.result(id, "failed", message=message, details=details, **fields)


def write(run: Path, tests: int) -> None:
    chance = random.Random(0)
    cells = (grids.Cell(axes, [result(number, axes, chance) for number in range(tests)]) for axes in CELLS)
    grids.write_run(run, cells)


def work(task: str, run: Path) -> None:
    if task == "parse":
        for file in run.glob("cells/*/events.jsonl"):
            for line in file.read_text().splitlines():
                json.loads(line)
    elif task == "all":
        formats.write_all(Analysis(load([run])), run)
    else:
        formats.write(Analysis(load([run])), task, run / formats.FORMATS[task][0])


def measure(task: str, run: Path) -> tuple[float, float]:
    """CPU seconds after the imports, and the peak of resident memory in MiB."""
    command = [sys.executable, __file__, "--only", task, "--keep", str(run)]
    seconds, memory = map(float, subprocess.check_output(command).split())
    return seconds, memory


def open_page(page: Path) -> str:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        devtools = tab.context.new_cdp_session(tab)
        devtools.send("Performance.enable")

        def cpu() -> float:
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")

        painted = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
        steps = {
            "usable": lambda: tab.goto(page.as_uri()),
            "all tests": lambda: tab.select_option("#show", "all"),
            "heat map": lambda: tab.select_option("#as", "margin"),
            "search": lambda: tab.fill("#q", "module_1"),
        }
        times = []
        for name, step in steps.items():
            started, used = time.perf_counter(), cpu()
            step()
            tab.wait_for_selector("#table tbody a")
            tab.evaluate(painted)
            times.append(f"{name:10}{cpu() - used:8.2f}{time.perf_counter() - started:9.2f}")
    return "\n".join(times)


def compare_sizes(folder: Path, tests: int) -> None:
    small, large = folder / "small", folder / "large"
    write(small, tests // 10)
    write(large, tests)
    stored = sum(file.stat().st_size for file in large.glob("cells/*/events.jsonl"))
    print(f"{len(CELLS)} cells by {tests:,} tests, {stored / 2**20:.0f} MiB stored")
    print(f"{'':10}{'CPU s':>8}{'x parse':>9}{'MiB':>7}{'x tenth':>9}")
    parse = None
    for task in ("parse", *formats.FORMATS, "all"):
        # A busy neighbour inflates even CPU time, and a short measurement most.
        tenth = statistics.median(measure(task, small)[0] for _ in range(3))
        seconds, memory = measure(task, large)
        parse = parse or seconds
        print(f"{task:10}{seconds:8.2f}{seconds / parse:9.2f}{memory:7.0f}{seconds / tenth:9.1f}", flush=True)
    page = large / "report.html"
    print(
        f"\nThe page, {page.stat().st_size / 2**20:.1f} MiB\n{'':10}{'CPU s':>8}{'clock s':>9}\n{open_page(page)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=20_000, help="in each of the 100 cells")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs and reports")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        started = time.process_time()
        work(options.only, options.keep)
        print(time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    elif options.keep:
        options.keep.mkdir(parents=True)
        compare_sizes(options.keep.resolve(), options.tests)
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare_sizes(Path(folder), options.tests)


if __name__ == "__main__":
    main()
