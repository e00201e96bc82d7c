"""Reads the Python, the BLAS, the CPU, the GPU and the version of CUDA from a report."""

import re
from collections.abc import Iterable

from benchgrid.adopt.capture.captured import Captured, Reason
from benchgrid.axes import AXES, DEFAULTS
from benchgrid.frameworks import FRAMEWORKS

# In each list, what a tool printed comes before what a person wrote. The first pattern that matches decides.
_MINOR = r"([23]\.\d{1,2})(?!\d)"
_PYTHON = (
    rf"^platform \w+ -- Python {_MINOR}",
    rf"^'python': '{_MINOR}",
    rf"(?i)^c?python(?: version)?(?: ?\([^()\n]*\))? *: *(?:python ?)?v?{_MINOR}",
    rf"^{_MINOR}\.\d+ (?:\((?:main|default|tags)|\| packaged by)",
    rf"(?i)^c?python[ =]+(?:version[ :]+)?v?{_MINOR}",
    rf"(?i)(?<![\w/\\.-])c?python(?:[ _]version)?(?: is)?[ :=]*v?{_MINOR}",
)
_PYTHON_IN_PATH = rf"/python{_MINOR}/(?:site|dist)-packages/"
_CPU = (
    (r"\bAuthenticAMD\b", "amd"),
    (r"\bGenuineIntel\b", "intel"),
    (r"(?i)^'?(machine|architecture|(python )?platform|uname|os)\b.*(aarch64|arm64)", "arm64"),
    (r"\bmachine='(aarch64|arm64)'", "arm64"),
    # OpenBLAS takes its kernels for Haswell and SkylakeX on AMD too, so only this name proves a vendor.
    (r"architecture'?: '?Zen\b", "amd"),
    (r"(?i)^(cpu|processor|model name)\b[^:\n]{0,20}:.*\bAMD\b", "amd"),
    (r"(?i)^(cpu|processor|model name)\b[^:\n]{0,20}:.*\bIntel\b", "intel"),
    (r"(?i)(?<![\w/'-])(Ryzen|EPYC|Threadripper|AMD (CPU|processor))\b", "amd"),
    (r"(?i)(?<![\w/'-])(Xeon|i[3579]-\d{4,5}[A-Z]*|Intel (Core|CPU|processor))\b", "intel"),
    (r"(?i)(?<![\w/'-])(Apple (M\d|Silicon)|M\d (Mac\w*|Pro|Max)|Graviton\d?|aarch64|arm64)\b", "arm64"),
)
_LIBRARY = r"(openblas|mkl|blis|netlib|accelerate|flexiblas)"
_BLAS = (
    r"internal_api'?: '?(mkl|blis|flexiblas)",
    r"internal_api'?: '?(openblas)",
    rf"(?i)^(?:lib)?blas(?:/lapack| library)? *[:=] *(?:intel )?{_LIBRARY}\b",
    r"(?i)\b(?:with|against|using|uses) (?:intel )?(openblas|mkl|blis)\b(?![-_])",
    r"(?i)^(openblas|mkl|blis):? v?\d",
)
_IN_WHEEL = r"(?:numpy|scipy)(?:\.libs|[/\\]+\.(?:dy)?libs)[/\\]|libscipy_openblas"
_OTHER_SYSTEM = (
    r"(?i)(?:^(?:os|machine|platform|operating system)\b.*?|system=')\b(macos|darwin|windows|win32)"
)

_CLEAR_MODEL = (
    r"(?:RTX|GTX)[ -]?(?:PRO )?A?\d{3,4}(?: ?Ti)?(?: Super| Ada)?|TITAN (?:RTX|Xp|X|V)"
    r"|[AHP]100|V100S?|[AH]800|G?[BH][23]00|A10G|L40S|A[2456][05]00"
)
# Such short names are models only on a line that speaks of a GPU.
_SHORT_MODEL = r"T4G?|L4|L[24]0|A2|A[134]0|A16|H20|K[48]0|M[46]0|P40?|GB10|MX ?\d{3}|GV100|[KMPT]\d{3,4}"
_MODEL = rf"(?i)(?<![\w/#.='-])({_CLEAR_MODEL}|{_SHORT_MODEL})(?![a-z\d_/])"
_SPEAKS_OF_GPU = re.compile(r"(?i)\b(gpus?|nvidia|tesla|geforce|quadro|cuda|colab)\b")
# The lines of JAX, of torch and `nvidia-smi -L`, of a template, and of nvidia-smi's table.
_PRINTED = re.compile(r"device info: |.*\bGPU \d+ *: |GPU[\w /]*: |\d+ +\S.* (On|Off|WDDM|TCC) *: ")

_ON_CPU = r"^(device info: cpu-|jax\.devices \(.*\[CpuDevice|Is CUDA available *: (?:False|No))"
_BUILT_FOR = r"^CUDA used to build PyTorch *: (\d{1,2})\."
_STATED = (
    r"\bjax\[cuda(1\d)",
    r"(?i)^(?!.*Driver Version:).*?\bcuda(?:/cudnn)?(?: runtime| toolkit)?(?:[ _]version)?(?: is)?[ :=_-]{0,40}v?"
    r"(1\d|[5-9](?=\.))(?!\d)",
    r"^Cuda compilation tools, release (\d{1,2})\.",
)
_DRIVER = r"Driver Version:.*CUDA Version: (\d{1,2})\."


def read_machine(text: str, whole_report: str, captured: Captured) -> None:
    """Sets `python`, `blas` and `cpu`, from the text of a report without its code and tracebacks.

    Where nothing else names the Python, the folders in the whole report's tracebacks do.
    """
    values = captured.values
    python = values.pop("python", None) or _first_match(_PYTHON, text)
    _set(captured, "python", python or _first_match([_PYTHON_IN_PATH], whole_report), "Python")
    _set(captured, "blas", values.pop("blas", None) or _blas(text), "the BLAS")
    for pattern, vendor in _CPU:
        if re.search(pattern, text, re.MULTILINE):
            values["cpu"] = vendor
            break
    if (values.get("cpu"), values.get("blas")) == ("arm64", "mkl"):
        captured.leave_out(f"{values.pop('blas')} on arm64", Reason.UNSUPPORTED)
    system = _first_match([_OTHER_SYSTEM], text)
    if system:
        captured.leave_out("Windows" if system.lower().startswith("win") else "macOS", Reason.UNSUPPORTED)


def read_working_python(working: str, captured: Captured) -> None:
    """Sets the Python of the passing side, from the clauses that say where the failure is absent."""
    python = _first_match(_PYTHON, working)
    if (
        python
        and AXES["python"].allows(python)
        and python != captured.values.get("python", DEFAULTS["python"])
    ):
        captured.working_python = python


def _first_match(patterns: Iterable[str], text: str) -> str | None:
    """Returns the group of the first pattern that matches anywhere in a text."""
    for pattern in patterns:
        if match := re.search(pattern, text, re.MULTILINE):
            return match[1]
    return None


def _blas(text: str) -> str | None:
    blas = (_first_match(_BLAS, text) or "").lower()
    # `blas: openblas` would replace the wheels, and the OpenBLAS in them, with conda-forge's builds.
    if blas == "openblas" and re.search(_IN_WHEEL, text):
        return "bundled"
    return blas


def _set(captured: Captured, axis: str, value: str | None, label: str) -> None:
    if value and AXES[axis].allows(value):
        captured.values[axis] = value
    elif value:
        captured.leave_out(f"{label} {value}", Reason.UNSUPPORTED)


def read_gpu(text: str, working: str, captured: Captured) -> None:
    """Sets `cuda` and `gpu`, once the packages and the framework are known.

    `working` is the part of the report that says where the failure is absent.
    """
    model = _model(text)
    working_model = _model(working)
    if working_model and working_model != model:
        captured.leave_out(f"the GPU {working_model}", Reason.WORKS)
    from_conda = captured.values.pop("cuda", None)
    if _first_match([_ON_CPU], text):
        if model:
            captured.leave_out(f"the GPU {model}", Reason.UNUSED_GPU)
        return
    if not model and re.search(r"(?m)^\d+ +\S.*\.\.\. +(On|Off|WDDM|TCC)\b", text):
        captured.leave_out("the GPU's name", Reason.CUT_OFF)
    major = _cuda_major(text, from_conda, captured, has_model=bool(model))
    framework = FRAMEWORKS.get(captured.values.get("framework", ""))
    if major and framework and framework.lacks_cuda(major):
        captured.leave_out(f"CUDA {major} with {framework.title}", Reason.UNSUPPORTED)
        major = "12"
    _set(captured, "cuda", major, "CUDA")
    if model:
        captured.values["gpu"] = model


def _cuda_major(text: str, from_conda: str | None, captured: Captured, *, has_model: bool) -> str | None:
    """Returns the major version of CUDA. What the packages were built for counts more than what the text says."""
    driver = _first_match([_DRIVER], text)
    has_gpu = has_model or driver
    major = _first_match([_BUILT_FOR], text)
    if not major and (has_gpu or "framework" in captured.values):
        major = captured.cuda_of_packages()
    major = major or from_conda or _first_match(_STATED, text)
    if not major and has_gpu:
        return _likely_major(driver, captured)
    return major


def _model(text: str) -> str | None:
    """Returns the value of `gpu` for the first model that a tool printed, or else that the text names."""
    for line in sorted(text.splitlines(), key=lambda line: not _PRINTED.match(line)):
        for match in re.finditer(_MODEL, line):
            is_cut_off = line.startswith("...", match.end()) and not re.search(r"\d{4}|100", match[1])
            is_clear = re.fullmatch(_CLEAR_MODEL, match[1], re.IGNORECASE) or _SPEAKS_OF_GPU.search(line)
            if is_clear and not is_cut_off:
                words = re.sub(r"(?<=tx)[ -](?=\d)", "", match[1].lower())
                return re.sub(r"(?<=\d)ti", "-ti", words).replace(" ", "-")
    return None


def _likely_major(driver: str | None, captured: Captured) -> str:
    """Returns the CUDA major for a GPU's report that names none, and notes that it is assumed.

    nvidia-smi shows the newest CUDA that the driver can run, which the framework may not be built for.
    """
    if driver and int(driver) < 12:
        return driver
    framework = FRAMEWORKS.get(captured.values.get("framework", ""))
    is_too_old = framework and not framework.may_have_cuda_13(captured.packages.get(framework.name, ""))
    major = "13" if driver and int(driver) >= 13 and not is_too_old else "12"
    source = "shows only what the driver can run" if driver else "names a GPU but no CUDA"
    captured.notes.append(f"The report {source}, so CUDA {major} is assumed.")
    return major
