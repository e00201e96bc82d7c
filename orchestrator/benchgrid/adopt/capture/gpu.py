"""Reads the GPU's model and the major version of CUDA from a report."""

import re

from benchgrid.adopt.capture.machine import first_match
from benchgrid.adopt.capture.model import Captured, Reason
from benchgrid.axes import AXES
from benchgrid.frameworks import FRAMEWORKS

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


def read_gpu(text: str, working: str, captured: Captured) -> None:
    """Sets `cuda` and `gpu`, once the packages and the framework are known.

    `working` is the part of the report that says where the failure is absent.
    """
    model = _model(text)
    if (other := _model(working)) and other != model:
        captured.leave_out(f"the GPU {other}", Reason.WORKS)
    from_conda = captured.values.pop("cuda", None)
    if first_match([_ON_CPU], text):
        if model:
            captured.leave_out(f"the GPU {model}", Reason.UNUSED_GPU)
        return
    if not model and re.search(r"(?m)^\d+ +\S.*\.\.\. +(On|Off|WDDM|TCC)\b", text):
        captured.leave_out("the GPU's name", Reason.CUT_OFF)
    driver = first_match([_DRIVER], text)
    major = first_match([_BUILT_FOR], text)
    if "framework" in captured.values or model or driver:
        major = major or captured.cuda_of_packages()
    major = major or from_conda or first_match(_STATED, text)
    if not major and (model or driver):
        major = _likely_major(driver, captured)
    framework = FRAMEWORKS.get(captured.values.get("framework", ""))
    if major and framework and framework.lacks_cuda(major):
        captured.leave_out(f"CUDA {major} with {framework.title}", Reason.UNSUPPORTED)
        major = "12"
    if major and AXES["cuda"].allows(major):
        captured.values["cuda"] = major
    elif major:
        captured.leave_out(f"CUDA {major}", Reason.UNSUPPORTED)
    if model:
        captured.values["gpu"] = model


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
