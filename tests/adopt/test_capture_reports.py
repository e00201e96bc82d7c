"""`capture` on pasted reports. The texts are made up, in the formats that the libraries print."""

import time
from datetime import date

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.index import serve
from typer.testing import CliRunner

from benchgrid.adopt.capture.captured import as_matrix
from benchgrid.adopt.capture.report import MAX_GUESSES, from_report
from benchgrid.axes import AXES
from benchgrid.cli.app import app
from benchgrid.errors import LockError, UsageError
from benchgrid.hardware.gpus import is_model
from benchgrid.matrix.load import load

NVIDIA_SMI = """\
+-----------------------------------------------------------------------------------------+
| NVIDIA-SMI 580.65.06              Driver Version: 580.65.06      CUDA Version: 13.0     |
|-----------------------------------------+------------------------+----------------------+
| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |
|=========================================+========================+======================|
|   0  NVIDIA A10G                    On  |   00000000:00:1E.0 Off |                    0 |
|  0%   24C    P0             41W /  300W |     256MiB /  23028MiB |      0%      Default |
+-----------------------------------------+------------------------+----------------------+
|    0   N/A  N/A      4411      C   /home/someone/env/bin/python                  248MiB |
"""

JAX = f"""\
jax:    0.4.38
jaxlib: 0.4.38
numpy:  2.2.1
python: 3.11.8 (main, Feb  7 2024, 04:02:05) [GCC 12.2.0]
device info: NVIDIA A10G-1, 1 local devices"
process_count: 1
platform: uname_result(system='Linux', node='someone-ryzen', release='6.1.0', version='#1', machine='x86_64')
JAX_ENABLE_X64=1
JAX_COMPILATION_CACHE_DIR=/home/someone/cache
JAX_TOKEN=hunter2

$ nvidia-smi
{NVIDIA_SMI}"""

TORCH = """\
PyTorch version: 2.5.1+cu124
Is debug build: False
CUDA used to build PyTorch: 12.4

OS: Debian GNU/Linux 12 (bookworm) (x86_64)
GCC version: (Debian 12.2.0-14) 12.2.0
CMake version: version 3.25.1

Python version: 3.10.15 (main, Oct  3 2024, 07:27:34) [GCC 11.2.0] (64-bit runtime)
Is CUDA available: True
CUDA runtime version: 11.8.89
GPU models and configuration:
GPU 0: NVIDIA GeForce RTX 3080 Ti
Nvidia driver version: 550.120

Vendor ID:            AuthenticAMD
CPU max MHz:          4850.1948
BogoMIPS:             7400.12

Versions of relevant libraries:
[pip3] jax==0.4.30
[pip3] numpy==1.26.4
[pip3] torch==2.5.1
[conda] blas                      1.0                         mkl
[conda] mkl                       2023.1.0         h213fc3f_46344
[conda] numpy-base                1.26.4          py310hb5e798b_0
[conda] triton                    3.1.0                    pypi_0    pypi
"""

SKLEARN = """\
System:
    python: 3.12.4 (main, Jun  8 2024, 18:29:57) [GCC 11.4.0]
executable: /home/someone/env/bin/python
   machine: Linux-6.5.0-x86_64-with-glibc2.35

Python dependencies:
      sklearn: 1.5.1
          pip: 24.1
        numpy: 2.0.1
       Cython: None

Built with OpenMP: True

threadpoolctl info:
       user_api: blas
   internal_api: openblas
       filepath: /home/someone/env/lib/python3.12/site-packages/numpy.libs/libopenblas64.so
        version: 0.3.27
   architecture: Zen
"""

PANDAS = """\
INSTALLED VERSIONS
------------------
commit           : 0123456789abcdef
python           : 3.9.19.final.0
python-bits      : 64
OS               : Windows
OS-release       : 10.1
Version          : 10.0.22631
machine          : AMD64
processor        : Intel64 Family 6 Model 154 Stepping 3, GenuineIntel

pandas           : 2.2.2
pytz             : 2024.1
dateutil         : 2.9.0.post0
lxml.etree       : 5.2.2
psycopg2         : 2.9.9 (dt dec pq3 ext lo64)
bs4              : None
"""

NUMPY = """\
[{'numpy_version': '2.1.3',
  'python': '3.13.0 | packaged by conda-forge | (main, Oct  8 2024, '
            '20:04:32) [GCC 13.3.0]',
  'uname': uname_result(system='Linux', node='someone', release='6.8.0', version='#1', machine='x86_64')},
 {'architecture': 'SkylakeX',
  'filepath': '/home/someone/env/lib/libopenblasp-r0.3.28.so',
  'internal_api': 'openblas',
  'version': '0.3.28'}]
"""

PYTEST = """\
============================= test session starts ==============================
platform linux -- Python 3.11.2, pytest-8.3.3, pluggy-1.5.0 -- /home/someone/env/bin/python
rootdir: /home/someone/work
plugins: xdist-3.6.1, hypothesis-6.112.0, snapcheck-1.0.2
"""

TRACEBACK = """\
    def test_close():
        tolerance = 0.25
>       assert gap == 0.5
E       AssertionError: flax 0.8.0 gave
E       0.1871
E       0.2204
Traceback (most recent call last):
  File "/home/someone/lib/python3.10/site-packages/chex/a.py", line 3, in f
    chex==0.1.86
RuntimeError: flax 0.8.0 is too old
"""

RELEASES = {
    "optax": ["0.1.7", "0.2.3"],
    "flax": ["0.8.0"],
    "chex": ["0.1.86"],
    "torch": ["2.3.1"],
    "tensorflow": ["2.16.0rc0", "2.17.0"],
    "scikit-learn": ["1.5.1"],
    "pytest-xdist": ["3.6.1"],
    "xdist": ["3.6.1"],
    "hypothesis": ["6.112.0"],
}

SUMMARIES = {
    "jax": (
        JAX,
        {"framework": "jax", "cuda": "12", "python": "3.11", "gpu": "a10g"},
        "jax==0.4.38 jaxlib==0.4.38 numpy==2.2.1",
    ),
    "torch": (
        TORCH,
        {"framework": "torch", "cuda": "12", "python": "3.10", "gpu": "rtx3080-ti"}
        | {"cpu": "amd", "blas": "mkl"},
        "jax==0.4.30 numpy==1.26.4 torch==2.5.1 triton==3.1.0",
    ),
    "sklearn": (
        SKLEARN,
        {"python": "3.12", "blas": "bundled", "cpu": "amd"},
        "numpy==2.0.1 scikit-learn==1.5.1",
    ),
    "pandas": (
        PANDAS,
        {"python": "3.9", "cpu": "intel"},
        "lxml==5.2.2 pandas==2.2.2 psycopg2==2.9.9 python-dateutil==2.9.0.post0 pytz==2024.1",
    ),
    "numpy": (NUMPY, {"python": "3.13", "blas": "openblas"}, "numpy==2.1.3"),
    "pytest": (
        PYTEST,
        {"python": "3.11"},
        "hypothesis==6.112.0 pluggy==1.5.0 pytest==8.3.3 pytest-xdist==3.6.1",
    ),
    "nvidia-smi": (NVIDIA_SMI, {"cuda": "13", "gpu": "a10g"}, ""),
}

WRAPPERS = {
    "bare": lambda text: text,
    "fence": lambda text: f"Here it is:\n```python\n>>> show()\n{text}```\n",
    "open fence": lambda text: f"```\n{text}",
    "details": lambda text: f"<details><summary>Versions</summary><pre>{text}</pre></details>",
    "quote": lambda text: "".join(f"> {line}\n" for line in ["~~~", *text.splitlines(), "~~~"]),
    "list": lambda text: "1. Output:\n" + "".join(f"    {line}\n" for line in text.splitlines()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "after a traceback": lambda text: f"```\n{TRACEBACK}```\n{text}",
}


def index(package):
    return RELEASES.get(package, [])


def no_index(package):
    raise LockError("no answer")


def matrix_of(report, list_versions=index):
    return as_matrix(from_report(report, list_versions))


def pins(report, list_versions=index):
    return yaml.safe_load(matrix_of(report, list_versions)).get("pip", [])


def left_out(report):
    return "\n".join(from_report(report, index).describe_left_out())


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("summary", SUMMARIES)
def test_a_summary_is_read_however_it_is_pasted(summary, wrapper):
    text, values, packages = SUMMARIES[summary]
    report = WRAPPERS[wrapper](text)
    if "python" not in values and "site-packages" in report:
        values = {**values, "python": "3.10"}
    assert from_report(report, index).values == values
    assert pins(report) == packages.split()
    assert "someone" not in matrix_of(report)
    assert "no such release" not in left_out(report)


@pytest.mark.parametrize(
    "report",
    [
        "optax 0.1.7",
        "- **Optax**: `0.1.7`",
        "* [x] _optax_ v0.1.7 (from PyPI)",
        "1. [optax](https://example.com/optax) version: 0.1.7",
        "- Optax version (e.g. 0.2.3): 0.1.7",
        "<!-- such as\nflax 0.8.0 -->\noptax = 0.1.7",
        "| Package | Version |\n|---|---|\n| optax | 0.1.7 |\n| Ubuntu | 22.04.1 |",
        "<table><tr><td>optax</td><td>0.1.7</td></tr></table>",
        "\x1b[1moptax\x1b[0m\N{NO-BREAK SPACE}0.1.7",
        "I see this with optax 0.1.7, since version 1.2.3 of my script.",
        "```\n$ pip install optax==0.1.7\n```",
        "Successfully installed optax-0.1.7",
        "Name: optax\nVersion: 0.1.7\nSummary: An optimiser.",
        "```python\n>>> print(versions())\noptax 0.1.7\n```",
    ],
)
@pytest.mark.parametrize("list_versions", [index, no_index])
def test_a_release_in_prose_is_found(report, list_versions):
    assert pins(report, list_versions) == ["optax==0.1.7"]


@pytest.mark.parametrize(
    ("report", "pin"),
    [
        ("sklearn 1.5.1", "scikit-learn==1.5.1"),
        ("PyTorch version (GPU?): 2.3.1+cpu (False)", "torch==2.3.1"),
        ("It hangs on TF2.17 here.", "tensorflow==2.17"),
        ("tf version 2.16.0-rc0", "tensorflow==2.16.0rc0"),
    ],
)
def test_a_nickname_becomes_the_name_on_pypi(report, pin):
    assert pins(report) == [pin]


@pytest.mark.parametrize(
    "noise",
    [
        TRACEBACK,
        f"```\n{TRACEBACK}```",
        "```python\nx==0.5\nscale == 2.0\nrate==0.25\nwidth = 1.5\n# flax 0.8.0\n```",
        "loss     0.1871\nrecall   0.93\nmargin   0.5",
        "```\nrecall 0.93\n```",
        "The recall 0.93 is lower, and a step takes about 1.5 s on gateway 10.0.0.12.",
        "Ubuntu   22.04.4\ncuDNN    8.9.7\nGCC      11.4.0",
        "See https://example.com/flax 0.8.0 and /home/someone/chex 0.1.86",
    ],
)
def test_no_package_is_invented_even_with_no_index_to_ask(noise):
    assert pins(f"{noise}\n\nsix==1.16.0", no_index) == ["six==1.16.0"]


@pytest.mark.parametrize(
    ("report", "fails", "works"),
    [
        ("It works with optax 0.2.3 but fails with optax 0.1.7.", {"optax==0.1.7"}, {"optax==0.2.3"}),
        (
            "numpy==2.0.0\nsix==1.16.0\n\nit worked with numpy 1.26.4",
            {"numpy==2.0.0", "six==1.16.0"},
            {"numpy==1.26.4", "six==1.16.0"},
        ),
        ("numpy 2.0.0\n\nIt works with numpy<2.", {"numpy==2.0.0"}, {"numpy<2"}),
        ("It worked with NumPy 1.26.", {"numpy"}, {"numpy==1.26.*"}),
        ("It worked with numpy 1.26.4.", {"numpy"}, {"numpy==1.26.4"}),
        (
            "numpy 2.0.0\n\nDowngrading numpy from 2.0.0 to 1.26.4 fixes it.",
            {"numpy==2.0.0"},
            {"numpy==1.26.4"},
        ),
        (
            "jax==0.4.38\njaxlib==0.4.38\n\nFine with jax 0.4.20.",
            {"jax==0.4.38", "jaxlib==0.4.38"},
            {"jax==0.4.20", "jaxlib"},
        ),
    ],
)
def test_a_release_that_is_said_to_work_is_the_passing_side(tmp_path, report, fails, works):
    (tmp_path / "matrix.yaml").write_text(matrix_of(report, no_index))
    cells = load(tmp_path / "matrix.yaml").cells
    assert {cell.name: set(cell.changes.pip) for cell in cells} == {"fails": fails, "works": works}


@pytest.mark.parametrize("release", ["acme-models 1.2.3", "optax 9.9.9", "optax 0.1.7"])
def test_no_passing_side_is_made_of_a_strangers_name_a_missing_release_or_the_failing_one(release):
    report = f"optax==0.1.7\n\nIt worked with {release}."
    assert "axes" not in yaml.safe_load(matrix_of(report))
    assert f"they work: {release}" in left_out(report)


def test_a_python_that_is_said_to_work_is_the_passing_side(tmp_path):
    (tmp_path / "matrix.yaml").write_text(
        matrix_of("six==1.16.0\n\nIt fails on Python 3.13. It worked with Python 3.10.")
    )
    cells = load(tmp_path / "matrix.yaml").cells
    assert {cell.values["report"]: cell.values["python"] for cell in cells} == {
        "fails": "3.13",
        "works": "3.10",
    }


def test_a_plain_number_is_a_version_only_among_releases():
    assert pins("flax 0.8.0\neinops 0.7\n\nrecall 0.7", no_index) == ["einops==0.7", "flax==0.8.0"]


def test_a_guess_that_the_index_lacks_is_listed_and_a_listing_is_not_checked():
    report = "optax 9.9.9\nwidget 1.2.3\n\nours==9.9.9"
    assert pins(report) == ["ours==9.9.9"]
    assert left_out(report) == "Left out, as the index has no such release: optax 9.9.9"


def test_only_guesses_are_marked_when_no_index_answers():
    lines = matrix_of("optax 0.1.7\n\nsix==1.16.0", no_index).splitlines()
    assert [line for line in lines if "unchecked" in line] == [
        '  - "optax==0.1.7"  # unchecked: no index answered'
    ]


def test_an_index_that_is_down_is_not_asked_for_every_name():
    asked = []
    report = "\n".join(f"Successfully installed widget{number}-1.0.0" for number in range(MAX_GUESSES + 5))
    captured = from_report(report, lambda name: asked.append(name) or no_index(name))
    assert len(asked) <= 8
    assert len(captured.unchecked) == MAX_GUESSES
    assert "5 more names" in captured.describe_left_out()[0]


@pytest.mark.parametrize("answer", [lambda name: ["1.2.3"], no_index])
@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("It fails with acme-internal 1.2.3 here.", "acme-internal"),
        ("tensorflow-ours: 1.2.3", "tensorflow-ours"),
        ("pip install scikit-ours==1.2.3", "scikit-ours"),
        ("plugins: ours-1.2.3", "pytest-ours"),
    ],
)
def test_a_guess_that_is_not_well_known_is_only_a_comment(text, name, answer):
    asked = []
    matrix = matrix_of(f"optax 1.2.3\n\n{text}", lambda name: asked.append(name) or answer(name))
    assert (asked, yaml.safe_load(matrix)["pip"]) == (["optax"], ["optax==1.2.3"])
    assert yaml.safe_load(matrix.replace("# - ", "- "))["pip"] == ["optax==1.2.3", f"{name}==1.2.3"]


def test_a_report_with_only_doubtful_guesses_gives_a_matrix_that_installs_none(tmp_path):
    (tmp_path / "matrix.yaml").write_text(matrix := matrix_of("widget 1.2.3", no_index))
    (cell,) = load(tmp_path / "matrix.yaml").cells
    assert (list(cell.changes.pip), '# pip:\n#   - "widget==1.2.3"' in matrix) == ([], True)


def test_a_listing_counts_more_than_prose():
    report = "I first saw it with optax 0.1.7.\n\noptax==0.2.3"
    assert pins(report) == ["optax==0.2.3"]
    assert left_out(report).endswith("which was taken: optax 0.1.7")


def test_a_nightly_build_is_left_out_but_its_framework_stays():
    report = TORCH.partition("Versions of")[0].replace("2.5.1+cu124", "2.6.0.dev20241001+cu124")
    assert from_report(report, index).values["framework"] == "torch"
    assert left_out(report).endswith("no such release: torch 2.6.0.dev20241001")


def test_rows_of_pip_list_need_no_header():
    report = "cmake   3.30.0\nidna    3.10\nours    1.0.0   /home/someone/ours"
    assert pins(report) == ["cmake==3.30.0", "idna==3.10"]
    assert left_out(report).endswith("private address: ours")


def test_rows_of_conda_list_need_no_header():
    report = "zlib    1.3.1    h4ab18f5_1   conda-forge\nsix     1.16.0   <pip>\nscipy   1.14.1   py312h7d_0"
    assert pins(report, no_index) == ["scipy==1.14.1", "six==1.16.0"]


def test_only_the_numeric_variables_of_jax_are_taken():
    text = matrix_of(JAX)
    assert yaml.safe_load(text)["env"] == {"JAX_ENABLE_X64": "1"}
    assert "JAX_COMPILATION_CACHE_DIR, JAX_TOKEN" in text
    assert "hunter2" not in text


@pytest.mark.parametrize(
    ("card", "value"),
    [
        ("NVIDIA A100-SXM4-80GB", "a100"),
        ("Tesla T4", "t4"),
        ("Tesla V100S-PCIE-32GB", "v100s"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA GH200 480GB", "gh200"),
        ("NVIDIA RTX A6000", "rtx-a6000"),
        ("NVIDIA RTX 6000 Ada Generation", "rtx6000-ada"),
        ("NVIDIA GeForce RTX 4070 Ti SUPER", "rtx4070-ti-super"),
        ("NVIDIA TITAN V", "titan-v"),
    ],
)
@pytest.mark.parametrize("form", ["GPU 0: {} (UUID: GPU-1a2b)", "device info: {}-2, 2 local", "- GPU: {}"])
def test_a_model_becomes_a_value_that_fits_the_card(card, value, form):
    assert from_report(f"I have not tried an H100.\n\n{form.format(card)}", index).values["gpu"] == value
    assert is_model(card, value)


@pytest.mark.parametrize(
    ("report", "values", "omission"),
    [
        (JAX.replace("NVIDIA A10G-1", "cpu-1"), {"cuda": None, "gpu": None}, "on the CPU: the GPU a10g"),
        (JAX.replace("0.4.38", "0.7.2"), {"cuda": "13"}, ""),
        (TORCH.replace("PyTorch: 12.4", "PyTorch: 11.8"), {"cuda": None, "gpu": "rtx3080-ti"}, "CUDA 11"),
        (NVIDIA_SMI.replace("A10G       ", "GeForce ..."), {"cuda": "13", "gpu": None}, "the GPU's name"),
        ("tensorflow 2.17.0, CUDA 13.0", {"cuda": "12"}, "CUDA 13 with TensorFlow"),
        ("torch 2.3.1 on a GTX 1080, cuda_7.5", {"cuda": None}, "CUDA 7"),
        ("torch 2.3.1\nCUDA 12.1 at first, on an A100", {"cuda": "12", "gpu": "a100"}, ""),
        ("torch 2.3.1, and cell A10 of the L4 table", {"cuda": None, "gpu": None}, ""),
        ("It passes on a V100 but aborts on an A100.", {"gpu": "a100"}, "they work: the GPU v100"),
        ("optax 0.1.7 works on Python 3.9, fails on Python 3.11 on a Ryzen", {"python": "3.11"}, ""),
        ("six==1.16.0\ncudatoolkit  10.2.89  hfd86e86_1", {"cuda": None}, "CUDA 10"),
        ("optax 0.1.7, Python 3.7.9", {"python": None}, "Python 3.7"),
        ("optax 0.1.7\npython==3.9.1", {"python": "3.9"}, ""),
        ("OS: macOS 14.5 (arm64)\nBLAS: Accelerate", {"cpu": "arm64", "blas": None}, "macOS, the BLAS acc"),
        ("NumPy is built with MKL, on a Xeon.", {"cpu": "intel", "blas": "mkl"}, ""),
    ],
)
def test_the_machine_is_set_only_to_what_a_cell_can_have(report, values, omission):
    found = from_report(report, index).values
    assert {axis: found.get(axis) for axis in values} == values
    assert omission in left_out(report)


def test_an_address_with_a_token_is_left_out():
    text = matrix_of("six==1.16.0\nours @ git+https://example.com/ours.git?token=hunter2")
    assert "hunter2" not in text
    assert "private address: ours" in text


def test_a_report_with_nothing_to_keep_says_what_it_left_out():
    with pytest.raises(UsageError, match=r"no such release: optax 9\.9\.9\. Give"):
        from_report("optax 9.9.9", index)


def test_a_listing_too_large_for_a_matrix_is_refused():
    with pytest.raises(UsageError, match="more packages than"):
        from_report("\n".join(f"widget{number}==1.0.0" for number in range(6000)), index)


@pytest.mark.parametrize("unit", ["a", "a ", "1.", "(", "[", "<!--", "cuda ", "> ", "| ", "a-", " ", "- "])
def test_long_repetitive_lines_are_read_quickly(unit):
    started = time.process_time()
    assert pins(f"x{unit * 5000}x\n" * 20 + "\nsix==1.16.0") == ["six==1.16.0"]
    assert time.process_time() - started < 2


_REAL_LINES = [line for text, _, _ in SUMMARIES.values() for line in text.splitlines()]
_ODD_LINES = [
    *TRACEBACK.splitlines(),
    *("```", "", "Package Version", "# packages in environment at /home/someone", "python 3.99999"),
    *("optax 0.1.7", "a_==1.0.0", "odd==1.x!", "cuda-version 99999.1 h1_0", "-e /home/someone/work"),
    "ours @ git+https://someone:hunter2@example.com/ours.git",
    "ours @ git+https://[example.com/ours.git",
    "ours @ git+https://example.com/ours.git",
    "ours   1.0.0   /home/someone/ours",
]
_TAILS = ["", '"\nsetup: rm', "\x85base: x", "\u2028apt: [x]", " #: &a *a", "\x00", "\U0001f600", "٣"]
_LINES = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "", "> ", "- ", "| ", "[conda] "]),
    st.sampled_from(_REAL_LINES) | st.sampled_from(_ODD_LINES) | st.text(max_size=20),
    st.just("") | st.sampled_from(_TAILS),
)


@settings(max_examples=150)
@given(lines=st.lists(_LINES, max_size=30), list_versions=st.sampled_from([index, no_index]))
def test_any_paste_gives_a_matrix_that_loads_and_holds_nothing_personal(
    lines, list_versions, tmp_path_factory
):
    text = as_matrix(from_report("\n".join(["six==1.16.0", "", *lines]), list_versions), date(2024, 6, 30))
    file = tmp_path_factory.getbasetemp() / "captured.yaml"
    file.write_text(text)
    (cell,) = load(file).cells
    assert "six==1.16.0" in cell.changes.pip
    assert yaml.safe_load(text).keys() <= {"version", "as_of", "pip", "env", "suites", *AXES}
    assert "someone" not in text
    assert "hunter2" not in text


def test_the_command_asks_the_index_and_dates_the_rest(tmp_path, monkeypatch):
    out = tmp_path / "matrix.yaml"
    with serve() as server:
        server.add("optax", "0.1.7")
        monkeypatch.setenv("PYPI_MIRROR", server.url)
        arguments = ["capture", "-", "--as-of", "2023-08-01", "--out", str(out)]
        CliRunner().invoke(app, arguments, input="optax 0.1.7 and flax 0.8.0", catch_exceptions=False)
    (cell,) = load(out).cells
    assert (cell.changes.pip, cell.changes.as_of) == (("optax==0.1.7",), date(2023, 8, 1))
    assert "no such release: flax 0.8.0" in out.read_text()


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--as-of", "2023-02-30", "YYYY-MM-DD"),
        ("--as-of", "", "YYYY-MM-DD"),
        ("--out", "missing/matrix.yaml", "Choose another --out"),
    ],
)
def test_a_bad_option_gets_a_clear_error(option, value, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        CliRunner().invoke(app, ["capture", "-", option, value], input="six==1.16.0", catch_exceptions=False)
