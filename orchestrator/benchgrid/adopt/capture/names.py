"""The names that reporters give to packages, and the words that stand before a version but name none."""

import re

from packaging.utils import canonicalize_name

NAME = r"[A-Za-z0-9](?:[\w.-]{0,62}[A-Za-z0-9])?"
"""The pattern of a package's name."""

INSTALLERS = {"benchgrid", "conda", "mamba", "pip", "uv", "pkg-resources", "wheel"}

_PYPI_NAMES = {
    "absl": "absl-py",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "feather": "feather-format",
    "haiku": "dm-haiku",
    "lxml-etree": "lxml",
    "np": "numpy",
    "odf": "odfpy",
    "opencv": "opencv-python",
    "orbax": "orbax-checkpoint",
    "pd": "pandas",
    "pil": "pillow",
    "pytables": "tables",
    "pytorch": "torch",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "snappy": "python-snappy",
    "sonnet": "dm-sonnet",
    "tf": "tensorflow",
    "tfp": "tensorflow-probability",
    "yaml": "pyyaml",
}
# Only whole names are listed, since anyone can publish a package that starts like one of them.
_WELL_KNOWN = re.compile(
    r"jax|jaxlib|jax-cuda1[23]-(plugin|pjrt)|flax|optax|chex|equinox|diffrax|distrax|jaxopt|jaxtyping|numpyro|blackjax"
    r"|ml-dtypes|torch(vision|audio|metrics|text|data)?|triton|(pytorch-)?lightning|torch-geometric|pyro-ppl|gpytorch"
    r"|tensorflow(-(cpu|datasets|hub|text|addons|io))?|tensorboard|keras|tf-keras|tf-nightly|onnx|onnxruntime(-gpu)?"
    r"|transformers|tokenizers|datasets|accelerate|diffusers|safetensors|huggingface-hub|peft|timm|sentencepiece"
    r"|deepspeed|xformers|bitsandbytes|einops|opt-einsum|xgboost|lightgbm|catboost|statsmodels|pymc|pytensor|arviz"
    r"|numpy|scipy|pandas|polars|pyarrow|xarray|dask|distributed|ray|numba|llvmlite|cython|sympy|mpmath|networkx|h5py"
    r"|zarr|netcdf4|astropy|numexpr|joblib|threadpoolctl|cloudpickle|cupy(-cuda1[123]x)?|gymnasium|matplotlib|seaborn"
    r"|plotly|imageio|opencv-(contrib-)?python(-headless)?|protobuf|grpcio|pydantic|requests|urllib3|tqdm|setuptools"
    r"|packaging|typing-extensions|attrs|six|psutil|jinja2|sqlalchemy|ipython|lxml|coverage|pytest|pluggy|hypothesis"
    r"|pytest-(asyncio|benchmark|cov|env|forked|html|metadata|mock|mpl|randomly|repeat|rerunfailures|timeout|xdist)"
    r"|anyio|faker|flaky|hydra-core|nbval|pyfakefs|requests-mock|typeguard|xdoctest"
    r"|nvidia-(cublas|cuda-(cupti|nvcc|nvrtc|runtime)|cudnn|cufft|curand|cusolver|cusparse|nccl|nvjitlink)-cu1[12]"
)
# After one of these, even a plain number is a version.
_UNMISTAKABLE = re.compile(
    r"jax|jaxlib|flax|optax|chex|dm-haiku|equinox|torch(vision|audio)?|triton|tensorflow(-\w+)?|keras"
    r"|numpy|scipy|pandas|scikit-\w+|matplotlib|numba|xarray|transformers|pytest|nvidia-.+-cu\d\d|opencv-.+"
)
# Strangers have published packages under most of these words, so the index cannot tell them from real ones.
_SYSTEM = re.compile(
    r"(c?python|py|pypy|cuda|cudnn|nccl|rocm|hip|ubuntu|debian|centos|rhel|fedora|linux|windows|macos|osx|wsl"
    r"|gcc|llvm)[\d.-]*|os|mac|ios|android|kernel|driver|nvidia(-smi|-driver)?|nvcc|cudatoolkit|toolkit|clang"
    r"|g?libc|bazel|cmake|compiler|xcode|msvc|docker|anaconda|miniconda|miniforge|poetry|node|npm|java|rust"
    r"|(open)?blas|lapack|mkl|blis|openmp|cpu|gpu|tpu|ram|rtx|gtx|arch|mint|rocky|lts|platform|system|runtime"
    r"|machine|processor|os-release|commit|capability|chrome|firefox|vscode|pycharm|git|sonoma|ventura|sequoia"
)
_ORDINARY = re.compile(
    r"a|an|the|and|or|but|not|no|is|are|was|were|be|been|am|to|in|on|at|of|by|for|from|with|without|since"
    r"|until|till|before|after|between|than|then|as|if|when|while|under|over|above|below|about|around|into|via"
    r"|vs|it|its|this|that|these|my|our|your|i|we|you|both|also|only|even|just|still|now|like|e-g|i-e|eg|ie"
    r"|us(e|es|ed|ing)|ha(ve|s|d)|g[eo]t|gets|run(s|ning)?|tr(y|ied)|install(ed|ing)?|need(s|ed)?|requires?"
    r"|(up|down)grad(e|ed|ing)|versions?|ver|v|releases?d?|build|tag|branch|main|master|nightly|stable|latest"
    r"|current|new(er|est)?|old(er)?|previous|same|which|what|package|library|name|section|chapter|figure|table"
    r"|step|epoch|line|loss|accuracy|acc|error|mean|std|min|max|sum|value|result|output|input|score|time|took"
    r"|takes|returns?|gives?|prints?|expected|actual|desired|obtained|difference|tolerance|[ar]tol|eps|lr|rate"
    r"|alpha|beta|gamma|size|seed|total|tests?|host|server|address|ip|port|user|password|token|secret|key|date"
)


def package_name(word: str) -> str:
    """Returns the name on PyPI for a module's name or a nickname, such as `sklearn`."""
    name = canonicalize_name(word)
    return _PYPI_NAMES.get(name, name)


def is_well_known(name: str) -> bool:
    """Checks whether a package is so widely used that a guess at its name cannot install a stranger's code."""
    return bool(_WELL_KNOWN.fullmatch(name)) or name in _PYPI_NAMES.values()


def is_unmistakable(name: str) -> bool:
    return bool(_UNMISTAKABLE.fullmatch(name))


def is_part_of_system(name: str) -> bool:
    """Checks whether a name is that of a system, a compiler, a driver or the like."""
    return bool(_SYSTEM.fullmatch(name))


def may_be_package(name: str) -> bool:
    """Checks whether a word that stands before a version in prose can name a package."""
    if len(name) < 2 or not name[0].isalpha():
        return False
    return not is_part_of_system(name) and not _ORDINARY.fullmatch(name)


def is_plain_number(version: str) -> bool:
    """Checks whether a version could as well be a number in code or in a result, unlike `1.2.3`."""
    return bool(re.fullmatch(r"\d+(\.\d*)?(e[+-]?\d*)?", version))


def is_measurement(version: str) -> bool:
    """Checks whether a version looks more like a result, as `0.1871` does."""
    return bool(re.fullmatch(r"\d+\.(\d{3,}|\d*e[+-]?\d*)", version))


def without_build(version: str) -> str:
    """Returns `2.3.1` for `2.3.1+cu121`."""
    return version.partition("+")[0]
