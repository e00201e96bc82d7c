"""The shape of `matrix.yaml`. These models also give its JSON Schema."""

import ast
import inspect
import itertools
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
    create_model,
    model_validator,
)

from benchgrid.axes import AXES
from benchgrid.matrix import fields
from benchgrid.matrix.cell import DEFAULT_BASE, DEFAULT_TIMEOUT
from benchgrid.matrix.fields import Maybe, OneOrMore, Text

ENTRY_LISTS = ("exclude", "include", "expect")
"""The keys that hold a list of mappings, or one alone."""


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


_Mapping = BeforeValidator(fields.as_mapping)
_List = BeforeValidator(fields.as_list)


class IndexEntry(_Model):
    """A further package index."""

    url: fields.Url
    """Its address, without credentials or a query."""
    packages: OneOrMore[fields.PackageName]
    """The packages to take from it."""


class AdditionsEntry(_Model):
    """What a suite, too, can add to its cells."""

    pip: fields.Pip = []
    """Requirements from PyPI or git, and `-r FILE`, which may have hashes."""
    conda: fields.Conda = []
    """Packages from conda-forge."""
    apt: OneOrMore[fields.AptPackage] = []
    """Debian packages. They are not locked, and only the docker engine installs them."""
    env: fields.Env = {}
    """Environment variables for the tests."""
    as_of: Maybe[fields.Date] = None
    """Resolve packages as on this date. Exact pins are exempt."""
    extras: OneOrMore[fields.PackageName] = []
    """More of the project's optional dependencies."""
    groups: OneOrMore[fields.PackageName] = []
    """More of the project's dependency groups."""


class ChangesEntry(AdditionsEntry):
    """What a value changes in its cells."""

    resolution: Maybe[Literal["highest", "lowest"]] = None
    """With `lowest`, each direct requirement takes the lowest version that it allows."""
    constraints: OneOrMore[fields.RelativePath] = []
    """A uv.lock, a pylock.toml or a file of pip's constraints, whose versions, indexes and hashes are kept."""
    prerelease: Maybe[fields.Switch] = None
    """Whether to allow pre-releases."""
    indexes: Annotated[
        dict[fields.IndexName, IndexEntry], _Mapping, Field(json_schema_extra={"type": ["object", "null"]})
    ] = {}
    """Further package indexes, by name. Their packages are looked for nowhere else."""
    from_pypi: OneOrMore[fields.PackageName] = []
    """Packages to take as wheels, where benchgrid would take conda-forge's build."""
    relock: Maybe[fields.Switch] = None
    """Whether to solve anew for each run or plan, and keep the lock with the results."""
    args: fields.Arguments = []
    """More arguments for pytest, in every suite."""
    allow_failure: Maybe[fields.Switch] = None
    """Whether failures in these cells leave the exit code as it is."""


RESERVED_KEYS = ("pip", "conda", "apt", "env", "as_of")
"""The changes whose names no axis can have. The others give way to an axis of their name."""


class IncludeEntry(ChangesEntry):
    """Values of axes, and changes: added to each cell that they fit, or else a new cell."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Text] = Field(init=False)

    @model_validator(mode="wrap")
    @classmethod
    def _prefer_axes(cls, data: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        """Reads a key as an axis if the matrix has an axis of that name. The context lists the axes."""
        if not isinstance(data, dict):
            return validate(data)
        others, axes = dict(data), {}
        for key in info.context or ():
            if key in others and key in _NOT_RESERVED:
                axes[key] = others.pop(key)
        entry = validate(others)
        if axes:
            entry.__pydantic_extra__ |= TypeAdapter(dict[str, Text]).validate_python(axes)
        return entry


_NOT_RESERVED = [key for key in ChangesEntry.model_fields if key not in RESERVED_KEYS]


class SuiteEntry(AdditionsEntry):
    """A suite: tests for pytest, scripts, or a command."""

    path: OneOrMore[fields.RelativePath] = []
    """Files or folders of tests, or `file.py::test`, relative to the matrix."""
    pyargs: OneOrMore[fields.Module] = []
    """Installed modules or packages that hold tests."""
    scripts: OneOrMore[fields.RelativePath] = []
    """In place of `path`: Python files or globs. Each file is one test, and passes on exit status 0."""
    command: Maybe[fields.Command] = None
    """In place of `path`: a shell command. It is one test, and passes on exit status 0."""
    args: fields.Arguments = []
    """Further arguments for pytest, or for each script."""
    when: fields.Condition = {}
    """Run only in the cells that have these values."""
    timeout: Maybe[fields.Seconds] = None
    """The time limit for each of its tests, in place of the matrix's."""
    data: OneOrMore[fields.RelativePath] = []
    """Files or folders that the tests need although git ignores them."""
    artifacts: OneOrMore[fields.InnerPath] = []
    """Files or folders that the tests write, to keep in `cells/CELL/artifacts/SUITE` of the results."""
    gpu_count: fields.Count = 1
    """How many GPUs it needs, in a cell with `cuda`."""
    shards: fields.Shards = 1
    """Into how many parts to split it, or `auto`. They run side by side, or as separate jobs of a plan."""


class ProjectEntry(_Model):
    """The library under test. Its dependencies are locked, and it is installed from its working tree."""

    path: fields.RelativePath = "."
    """The folder that holds its pyproject.toml or setup.py."""
    extras: OneOrMore[fields.PackageName] = []
    """Its optional dependencies to install."""
    groups: OneOrMore[fields.PackageName] = []
    """Its dependency groups to install."""
    install: Literal["editable", "wheel"] = "editable"
    """With `wheel`, the tests import the wheel that is built from it, as its users would."""


class RunnerEntry(_Model):
    """A kind of machine, and how to ask a scheduler for it."""

    cpu: str = "any"
    """amd, intel or arm64. Unless set, it serves only cells with `cpu: any`."""
    isa: str = "avx2"
    """Its highest instruction set."""
    cores: Maybe[Annotated[int, Field(gt=0)]] = None
    """The most threads that a cell can have on it."""
    gpu: Maybe[Text] = None
    """Its GPU's model, `any` or `none`."""
    gpu_count: Maybe[fields.Count] = None
    """The most GPUs that a cell can have on it."""
    cuda: OneOrMore[str] = []
    """The CUDA majors that its driver supports. By default, all."""
    labels: OneOrMore[str] = []
    """Its `runs-on` labels in GitHub Actions."""
    slurm: fields.Arguments | None = None
    """Its options for sbatch."""


class ExpectEntry(_Model):
    """A known failure."""

    test: OneOrMore[str]
    """A test's id or name, a file, or a pattern with `*`."""
    when: fields.Condition = {}
    """The cells in which it fails. By default, all."""
    reason: str = ""
    """Why it fails."""


class SignatureEntry(_Model):
    """A kind of failure that a log gives away."""

    pattern: Annotated[OneOrMore[fields.Pattern], Field(min_length=1)]
    """Regular expressions, any of which marks a line."""
    cause: str
    """What such a line means."""
    remedy: str = ""
    """What to do about it."""


def _as_suite(value: Any) -> Any:
    """Reads the short form of a suite, which is only its path."""
    return value if isinstance(value, dict) else {"path": value}


def _as_project(value: Any) -> Any:
    """Reads the short form of a project, which is only its path."""
    if isinstance(value, str) and not fields.is_nothing(value):
        return {"path": value}
    return fields.as_optional(value)


_Value = Annotated[
    ChangesEntry, BeforeValidator(fields.as_mapping, json_schema_input_type=ChangesEntry | None)
]
_Axis = Annotated[
    dict[Text, _Value],
    BeforeValidator(
        fields.values_as_mapping,
        json_schema_input_type=dict[str, _Value] | list[Text | dict[str, _Value]] | Text,
    ),
]
_Suite = Annotated[
    SuiteEntry, BeforeValidator(_as_suite, json_schema_input_type=SuiteEntry | str | list[str])
]
_Project = Annotated[
    ProjectEntry | None, BeforeValidator(_as_project, json_schema_input_type=ProjectEntry | str | None)
]


class _Grid(ChangesEntry):
    """The keys of a matrix that say which cells there are, and what runs in them."""

    version: Annotated[Literal["1"], WithJsonSchema({"enum": [1, "1"]})] = "1"
    """The version of this format."""
    axes: Annotated[dict[fields.Word, _Axis], _Mapping] = {}
    """Each axis with its values. Every combination is a cell."""
    exclude: Annotated[list[fields.Condition], _List] = []
    """Combinations to leave out."""
    include: Annotated[list[IncludeEntry], _List] = []
    """Additions to cells, and further cells. Applied after `exclude`."""
    suites: Annotated[dict[fields.Word, _Suite], Field(min_length=1), _Mapping]
    """The suites, by name."""


if TYPE_CHECKING:
    _GridWithValues = _Grid
else:
    # Each built-in axis is also a key, which gives it one value in every cell.
    _GridWithValues = create_model(
        "_GridWithValues", __base__=_Grid, **dict.fromkeys(AXES, (Maybe[Text], None))
    )


class MatrixFile(_GridWithValues, _Model):
    """A benchgrid matrix: the environments to build, and the suites to run in them."""

    base: fields.ImageReference = DEFAULT_BASE
    """The base image: Debian 12, Ubuntu 22.04 or later, or an image built on one."""
    images: fields.RelativePath = "images"
    """The folder for the generated Dockerfiles and locks."""
    platforms: OneOrMore[fields.Platform] = []
    """What `cpu: any` is locked for: `linux-64`, `linux-aarch64` or both. By default, that of the first lock."""
    timeout: fields.Seconds = DEFAULT_TIMEOUT
    """The time limit for each test: seconds, or a time such as `5m` or `1h`."""
    memory: Maybe[fields.Memory] = None
    """The most memory for each cell, such as 4G. It must be at least 64M."""
    network: fields.Switch = False
    """Whether tests in containers can reach the network."""
    pass_env: OneOrMore[fields.Variable] = []
    """Variables to hand from this machine to the tests. Their values are not stored."""
    expect: Annotated[list[ExpectEntry], _List] = []
    """Known failures. They count as xfailed, and a pass as xpassed."""
    signatures: Annotated[dict[fields.Word, SignatureEntry], _Mapping] = {}
    """Further failure signatures, by id. One with the id of a built-in signature replaces it."""
    project: _Project = None
    """The library under test: a path, or `path`, `extras`, `groups` and `install`."""
    compile_cache: fields.Switch = False
    """Whether to keep what JAX, torch, Triton and CuPy compile from one run to the next."""
    runners: Annotated[dict[fields.Word, RunnerEntry], _Mapping] = {}
    """The machines that `plan` and `submit` can use, by name."""

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """Validates a parsed document. Raises pydantic's ValidationError."""
        axes = tree.get("axes")
        return cls.model_validate(tree, context=list(axes) if isinstance(axes, dict) else [])

    @model_validator(mode="before")
    @classmethod
    def _drop_anchors(cls, data: Any) -> Any:
        """Drops the keys that start with `x-` or `.`, which only hold anchors, as in Compose and GitLab CI."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if not key.startswith(("x-", "."))}


def json_schema() -> dict[str, Any]:
    """Returns the JSON Schema for editors: pydantic's, with the docstrings and the short forms added."""
    schema = MatrixFile.model_json_schema()
    for name, definition in {"MatrixFile": schema, **schema["$defs"]}.items():
        for key, text in _docstrings_of_fields(globals()[name]).items():
            definition["properties"][key]["description"] = text
    properties = schema["properties"]
    for name, axis in AXES.items():
        properties[name] = {
            "anyOf": [fields.SCALAR, {"type": "null"}],
            "description": f"The value of this axis in every cell. {axis.advice('')}",
            "default": axis.default,
            "examples": list(axis.values) or [axis.default],
        }
    for name in ENTRY_LISTS:
        several = {"type": ["array", "null"], "items": properties[name].pop("items")}
        del properties[name]["type"]
        properties[name]["anyOf"] = [several, several["items"]]
    for name in ("axes", "runners", "signatures"):
        properties[name]["type"] = ["object", "null"]
    of_include = schema["$defs"]["IncludeEntry"]["properties"]
    for name in _NOT_RESERVED:  # Each may be the name of an axis.
        of_include[name] = {"anyOf": [of_include[name], fields.SCALAR]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "benchgrid matrix",
        "patternProperties": {r"^(x-|\.)": {"description": "A place for YAML anchors."}},
    }


def _docstrings_of_fields(model: type[_Model]) -> dict[str, str]:
    """Returns the docstring under each field. pydantic would read them at import, which slows every command."""
    found = {}
    for base in reversed(model.__mro__):
        if not issubclass(base, _Model) or base is _GridWithValues:  # That one has no source.
            continue
        (definition,) = ast.parse(inspect.getsource(base)).body
        for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = text
    return found
