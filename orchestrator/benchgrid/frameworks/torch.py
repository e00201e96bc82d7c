"""torch."""

from collections.abc import Mapping
from datetime import date

from benchgrid.frameworks.base import CpuBuild, Framework, Rule


def _isa_caps(isa: str, versions: Mapping[str, str]) -> dict[str, str]:
    return {"ATEN_CPU_CAPABILITY": "default" if isa == "avx" else isa}


TORCH = Framework(
    name="torch",
    title="torch",
    aliases=["pytorch"],
    packages=["torch"],
    other_names=["pytorch", "pytorch-cpu", "torch-cpu"],
    companions=["torchvision", "torchaudio"],
    rules=[
        Rule(env={"KERAS_BACKEND": "torch"}),
        # PyPI's torch is a CUDA build, so the CPU builds come from conda-forge.
        Rule({"cuda": "none", "blas": "mkl"}, conda=["pytorch * cpu_mkl*"]),
        Rule({"cuda": "none", "blas": ["openblas", "blis", "netlib"]}, conda=["pytorch * cpu_generic*"]),
        Rule({"cuda": "none", "blas": "bundled"}, conda=["pytorch * cpu*"]),
        # torch.compile builds C++ on a CPU, and Triton's launchers in C on a GPU. It came with torch 2.0.
        Rule(
            compiler="gxx",
            since=date(2023, 3, 15),
            unless=[
                "build-essential",
                "g++",
                "cxx-compiler",
                "compilers",
                "gxx_linux-64",
                "gxx_linux-aarch64",
            ],
        ),
        # Its version decides its CUDA major: barring the other runtime leads the solver to the right one.
        Rule({"cuda": "12"}, pip=["torch"], limits=["nvidia-cuda-runtime<13"]),
        Rule({"cuda": "13"}, pip=["torch"], limits=["nvidia-cuda-runtime-cu12<12"]),
    ],
    cpu_builds={
        "torch": CpuBuild(conda="pytorch"),  # Its build follows `blas`, so the rules choose that.
        "torchvision": CpuBuild(conda="torchvision * cpu*"),
        "torchaudio": CpuBuild(conda="torchaudio * cpu*"),
        "torchcodec": CpuBuild(conda="torchcodec * cpu*"),
    },
    first_with_cuda_13="2.9.0",
    compiler="torch.compile",
    precision_variables={
        "highest": {"TRITON_F32_DEFAULT": "ieee"},
        # Its convolutions use TF32 unless told not to.
        "tf32": {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"},
    },
    simulates_tf32=True,
    isa_caps=_isa_caps,
    cache_variables={"TORCHINDUCTOR_CACHE_DIR": "{folder}/torch"},
    blas_note_with_cuda="blas reaches NumPy and SciPy, not torch's CUDA build, which has its own",
)
