"""Renders a lock as the files that `docker build` needs."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata, resources

import jinja2

from benchgrid.frameworks import FRAMEWORK_PACKAGES
from benchgrid.images.lock import INSTALLER, Image, Lock, index_variable
from benchgrid.images.origins import Origins
from benchgrid.images.recipe import Recipe
from benchgrid.images.targets import Target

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
_UV_PIN = re.compile(r" uv==\S+")


def render(target: Target, lock: Lock, folder_name: str) -> dict[str, str]:
    """Returns the text of an image's Dockerfile, its `requirements.txt` and the installer, by name."""
    return {
        "Dockerfile": _dockerfile(target, lock, folder_name),
        INSTALLER: _script(INSTALLER),
        "requirements.txt": lock.requirements(),
    }


def is_up_to_date(target: Target, lock: Lock, stored: Mapping[str, str]) -> bool:
    """Checks whether an image's stored files are what this release renders for its lock.

    The version of uv does not count. It is whichever one is installed, so two colleagues would keep undoing
    each other's files.
    """
    for name, text in render(target, lock, target.name).items():
        if _UV_PIN.sub("", text) != _UV_PIN.sub("", stored.get(name, "")):
            return False
    return True


def render_derived(image: Image, parent: str, outgoing: Sequence[str], incoming: Sequence[str]) -> Image:
    """Returns the image with files that build it as one layer on a parent, with these changes to its wheels."""
    wheels = tuple(package for package in image.lock.pypi if package.name in incoming)
    files = {
        **image.files,
        "Dockerfile": _fill("derived.j2", base=image.lock.file.base, parent=parent, outgoing=outgoing),
        INSTALLER: _script(INSTALLER),
        "update.py": _script("update.py"),
        "requirements.txt": replace(image.lock, pypi=wheels).requirements(),
    }
    return replace(image, files=files)


def _dockerfile(target: Target, lock: Lock, folder_name: str) -> str:
    recipe = target.recipe
    layers = []
    for name, packages in lock.file.conda.items():
        versions = {package.pypi or package.name: package.version for package in packages}
        layers.append((name, _describe(versions)))

    pypi_position = len(layers)
    if recipe.cuda != "none" and not recipe.conda:
        # The CUDA wheels are gigabytes. In a layer beneath the BLAS, one copy serves every value of `blas`.
        pypi_position = 1
    shared = min(pypi_position, len(lock.file.conda.keys() - {"packages"}))

    apt = set(lock.file.apt)
    if any((package.url or "").startswith("git+") for package in lock.pypi):
        apt.add("git")

    return _fill(
        "Dockerfile.j2",
        name=target.name,
        folder=folder_name,
        base=lock.file.base,
        platform=_DOCKER_PLATFORMS[recipe.platform],
        indexes=_index_arguments(recipe, lock),
        shared_layers=layers[:shared],
        lower_layers=layers[shared:pypi_position],
        upper_layers=layers[pypi_position:],
        apt=sorted(apt),
        pypi=_describe({package.name: package.version for package in lock.pypi}),
        env=_variables(recipe),
    )


def _variables(recipe: Recipe) -> dict[str, str]:
    """Returns the variables that an image sets, for those who run it without benchgrid."""
    env: dict[str, str] = {}
    for rule in recipe.rules:
        env.update(rule.env)
    return env


def _index_arguments(recipe: Recipe, lock: Lock) -> dict[str, str]:
    """Returns the build arguments that give the addresses of the indexes which a lock uses."""
    used = {*lock.file.indexes, *(lock.file.searched or ())}
    indexes = Origins(recipe).indexes_in(lock)
    return {index_variable(index): index.url for index in indexes if index.name in used}


def _describe(versions: dict[str, str]) -> str:
    """Returns a layer's packages in a few words, such as `python 3.12.15 and 21 more`."""
    shown = [f"{name} {versions[name]}" for name in _NOTABLE_PACKAGES if name in versions]
    if not shown:
        shown = list(versions)[:4]
    text = ", ".join(shown)
    if len(versions) > len(shown):
        text += f" and {len(versions) - len(shown)} more"
    return text


def _script(name: str) -> str:
    return (resources.files("benchgrid.images") / "templates" / name).read_text("utf-8")


def _fill(template: str, **values: object) -> str:
    tools = [f"{tool}=={metadata.version(tool)}" for tool in ("py-rattler", "uv")]
    return _jinja().get_template(template).render(tools=tools, **values)


@functools.cache
def _jinja() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("benchgrid.images"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
