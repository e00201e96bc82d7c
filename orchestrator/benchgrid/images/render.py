"""Renders a lock as the files of a folder that `docker build` accepts."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files

import jinja2

from benchgrid.frameworks import FRAMEWORK_PACKAGES
from benchgrid.images.folder import seal
from benchgrid.images.lock import Image, Lock, index_variable
from benchgrid.images.origins import Origins
from benchgrid.images.targets import Target

_TEMPLATES = files("benchgrid.images") / "templates"
_NOTABLE_PACKAGES = (
    "python",
    "numpy",
    "scipy",
    "libopenblas",
    "mkl",
    "blis",
    *FRAMEWORK_PACKAGES,
    "keras",
    "pytest",
)
_DOCKER_PLATFORMS = {"linux-64": "linux/amd64", "linux-aarch64": "linux/arm64"}


def render(target: Target, lock: Lock, owner: str) -> Image:
    """Returns the image for a lock, with its Dockerfile, its installer and its lock files."""
    recipe = target.recipe
    layers = [
        (name, _describe({package.pypi or package.name: package.version for package in packages}))
        for name, packages in lock.file.conda.items()
    ]
    # The CUDA wheels are gigabytes. In a layer beneath the BLAS, one copy serves every value of `blas`.
    pypi_position = 1 if recipe.cuda != "none" and not recipe.conda else len(layers)
    apt = set(lock.file.apt)
    if any((package.url or "").startswith("git+") for package in lock.pypi):
        apt.add("git")
    shared = min(pypi_position, len(lock.file.conda.keys() - {"packages"}))
    dockerfile = _fill(
        "Dockerfile.j2",
        name=target.name,
        base=lock.file.base,
        platform=_DOCKER_PLATFORMS[recipe.platform],
        indexes={
            index_variable(index): index.url
            for index in Origins(recipe).indexes_in(lock)
            if index.name in (*lock.file.indexes, *(lock.file.searched or ()))
        },
        shared_layers=layers[:shared],
        lower_layers=layers[shared:pypi_position],
        upper_layers=layers[pypi_position:],
        apt=sorted(apt),
        pypi=_describe({package.name: package.version for package in lock.pypi}),
        env={name: value for rule in recipe.rules for name, value in rule.env.items()},
    )
    rendered = {
        "Dockerfile": dockerfile,
        "install.py": (_TEMPLATES / "install.py").read_text(),
        "requirements.txt": lock.requirements(),
    }
    return seal(target, lock, rendered, owner)


def render_derived(image: Image, parent: str, outgoing: Sequence[str], incoming: Sequence[str]) -> Image:
    """Returns the image with files that build it as one layer on a parent, with these changes to its wheels."""
    wheels = tuple(package for package in image.lock.pypi if package.name in incoming)
    rendered = {name: (_TEMPLATES / name).read_text() for name in ("install.py", "update.py")}
    rendered["Dockerfile"] = _fill("derived.j2", base=image.lock.file.base, parent=parent, outgoing=outgoing)
    rendered["requirements.txt"] = replace(image.lock, pypi=wheels).requirements()
    return replace(image, files={**image.files, **rendered})


def _fill(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("benchgrid.images"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    tools = [f"{tool}=={version(tool)}" for tool in ("py-rattler", "uv")]
    return environment.get_template(template).render(tools=tools, **values)


def _describe(versions: dict[str, str]) -> str:
    named = [f"{name} {versions[name]}" for name in _NOTABLE_PACKAGES if name in versions]
    rest = len(versions) - len(named)
    if not named:
        return ", ".join(list(versions)[:4]) + (f" and {rest - 4} more" if rest > 4 else "")
    return ", ".join(named) + (f" and {rest} more" if rest else "")
