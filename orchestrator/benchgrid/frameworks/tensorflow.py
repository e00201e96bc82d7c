"""TensorFlow."""

from benchgrid.frameworks.base import CpuBuild, Framework, Rule

TENSORFLOW = Framework(
    name="tensorflow",
    title="TensorFlow",
    aliases=["tf"],
    packages=["tensorflow", "tensorflow-cpu"],
    nightlies=["tf-nightly", "tf-nightly-cpu"],
    rules=[
        Rule(env={"KERAS_BACKEND": "tensorflow"}),
        Rule(
            {"cuda": "none", "platform": "linux-64"},
            pip=["tensorflow-cpu"],
            unless=["tensorflow", "tf-nightly", "tf-nightly-cpu"],
        ),
        Rule({"cuda": "none", "platform": "linux-aarch64"}, pip=["tensorflow"], unless=["tf-nightly"]),
        Rule({"cuda": "12"}, pip=["tensorflow[and-cuda]"], unless=["tf-nightly"]),
        Rule({"cuda": "13"}, impossible="TensorFlow publishes no build for CUDA 13"),
    ],
    cpu_builds={
        "tensorflow": CpuBuild(wheel="tensorflow-cpu", extras=["and-cuda"]),
        "tensorflow-cpu": CpuBuild(extras=["and-cuda"]),
        "tf-nightly": CpuBuild(extras=["and-cuda"]),
    },
    thread_variables=["TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"],
    preallocation={"TF_FORCE_GPU_ALLOW_GROWTH": ("true", "false")},
    # It has no variable for `precision`. It uses TF32 unless the instrument `full_precision` turns that off.
    simulates_tf32=True,
    blas_note="blas reaches NumPy and SciPy, not TensorFlow's own kernels",
    isa_note="isa does not cap tensorflow's precompiled matrix kernels",
)
