"""Reads what a command of pip, uv, Poetry, conda or apt would install."""

import re
from collections.abc import Collection, Iterator, Sequence

from packaging.utils import canonicalize_name

from benchgrid.adopt.init.ci.credentials import is_credential, shown
from benchgrid.adopt.init.ci.model import ALL, ROOT, UNKNOWN, Install, InstallKind, uncarried, unknown_keys
from benchgrid.adopt.init.ci.shell import Shell
from benchgrid.adopt.init.repository import as_items, as_mapping, as_texts
from benchgrid.frameworks import BUILT_FOR_HARDWARE
from benchgrid.matrix.requirements import check_conda, check_pip, pip_name

_INDEXES = ("-i", "--index-url", "--default-index", "--extra-index-url", "--index", "-f", "--find-links")
# The options of each installer that take a value.
_PIP_VALUES = {
    *_INDEXES,
    *("-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints", "-e", "--editable"),
    *("--group", "--extra", "--resolution", "--prerelease", "-p", "--python", "-t", "--target", "--prefix"),
    *("--progress-bar", "--only-binary", "--no-binary", "--upgrade-strategy", "--timeout", "--retries", "-C"),
    *("--config-settings", "--trusted-host", "--cache-dir", "--index-strategy", "--torch-backend", "-P"),
    *("--exclude-newer", "--override", "--overrides", "--use-deprecated", "--use-feature", "--platform"),
    *("--upgrade-package", "--reinstall-package", "--link-mode", "--default-timeout", "--root-user-action"),
    *("--proxy", "--cert", "--client-cert", "--keyring-provider"),
}
UV_VALUES = _PIP_VALUES | {
    *("--with", "--with-requirements", "--with-editable", "--only-group", "--no-group", "--no-extra"),
    *("--package", "--directory", "--project", "--env-file", "--no-install-package", "--from"),
}
# The options of pip and uv that are read here, or that change nothing about what is installed.
_KNOWN_OPTIONS = """
    -r --requirement --requirements -c --constraint --constraints -e --editable --group --extra --all-extras
    --resolution --prerelease --pre -U --upgrade --no-deps -p --python --with --with-requirements --only-group
    --no-group --dev --no-dev --all-groups --no-default-groups --no-sync --no-project --no-editable --locked
    --frozen --system --user -q -qq --quiet -v -vv -vvv --verbose --progress-bar --no-progress --no-cache-dir
    --no-cache --cache-dir --timeout --default-timeout --retries --force-reinstall --no-build-isolation
    --break-system-packages --disable-pip-version-check --prefer-binary --root-user-action --upgrade-strategy
    --link-mode --torch-backend
"""
CONDA_VALUES = ("-n", "--name", "-p", "--prefix", "-c", "--channel", "-f", "--file")


class Options:
    """A command line, split into its options and its other words."""

    def __init__(self, words: Sequence[str], with_values: Collection[str], *, stop: bool = False) -> None:
        """With `stop`, the options end at the first other word, as in `uv run pytest -x`."""
        self._options: list[tuple[str, str]] = []
        self.others: list[str] = []
        rest = iter(words)
        for word in rest:
            name, equals, value = word.partition("=")
            if word == "--":
                self.others += rest
            elif not word.startswith("-"):
                self.others.append(word)
                if stop:
                    self.others += rest
            elif word in with_values or (not equals and is_credential(word, UNKNOWN)):
                self._options.append((word, next(rest, "")))
            elif re.fullmatch(r"-[vqU]+[a-z]", word) and f"-{word[-1]}" in with_values:  # As in `-ve .`.
                for letter in word[1:-1]:
                    self._options.append((f"-{letter}", ""))
                self._options.append((f"-{word[-1]}", next(rest, "")))
            elif word[:2] in with_values:  # As in `-rrequirements.txt`.
                self._options.append((word[:2], word[2:]))
            else:
                self._options.append((name, value))

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self._options if name in names]

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._options]

    def last(self, *names: str) -> str:
        """Returns the last value of an option, or nothing."""
        return "".join(self.values(*names)[-1:])

    def lists(self, *names: str) -> list[str]:
        """Returns the values of options that take several, with commas or spaces between them."""
        return " ".join(self.values(*names)).replace(",", " ").split()

    def has(self, *names: str) -> bool:
        return bool(self.values(*names))


def from_pip(shell: Shell, words: Sequence[str]) -> Iterator[Install]:
    """Reads the arguments of `pip install` or `uv pip install`."""
    options = Options(words, _PIP_VALUES)
    yield from _unknown_options(options, "pip")
    yield from _solver_settings(options)
    yield from _files(shell, InstallKind.FILE, options.values("-r", "--requirement", "--requirements"))
    yield from _files(shell, InstallKind.CONSTRAINTS, options.values("-c", "--constraint", "--constraints"))
    for group in options.values("--group"):
        yield Install(InstallKind.GROUP, group.rpartition(":")[2])
    yield from _extras(options)
    for word in options.values("-e", "--editable"):
        yield from _local(shell, word, is_built=False) or _package(word, options)
    for word in options.others:
        word = _as_own_folder(shell, word, options)
        yield from _local(shell, word, is_built=True) or _package(word, options)


def _unknown_options(options: Options, program: str) -> Iterator[Install]:
    for phrase in unknown_keys(options.names, f"{_KNOWN_OPTIONS} {' '.join(_INDEXES)}", program):
        yield Install(InstallKind.UNREAD, phrase)


def _files(shell: Shell, kind: InstallKind, names: Sequence[str]) -> Iterator[Install]:
    for name in names:
        path = shell.find(name)
        if path is None:
            yield uncarried(f"CI installs from {shown(name)}, which is not in the repository.")
        elif not path.endswith("pyproject.toml"):
            yield Install(kind, path)


def _solver_settings(options: Options) -> Iterator[Install]:
    if any(value.startswith("lowest") for value in options.values("--resolution")):
        yield Install(InstallKind.LOWEST)
    if options.has("--pre") or "allow" in options.values("--prerelease") or _is_nightly(options):
        yield Install(InstallKind.PRERELEASE)


def _is_nightly(options: Options) -> bool:
    return any("nightly" in address for address in options.values(*_INDEXES))


def _extras(options: Options) -> Iterator[Install]:
    if options.has("--all-extras"):
        yield Install(InstallKind.EXTRA, ALL)
        return
    for name in options.lists("--extra", "-E", "--extras"):
        yield Install(InstallKind.EXTRA, name)


def _as_own_folder(shell: Shell, word: str, options: Options) -> str:
    """Returns the repository's folder for the project's own name, if pip looks for that among local files."""
    name, bracket, extras = word.partition("[")
    has_files = any("://" not in place for place in options.values("-f", "--find-links"))
    if has_files and canonicalize_name(name) == _own_name(shell):
        return f"{ROOT}{bracket}{extras}"
    return word


def _own_name(shell: Shell) -> str:
    metadata = shell.repository.metadata()
    return canonicalize_name(metadata.name) if metadata else ""


def _local(shell: Shell, word: str, *, is_built: bool) -> list[Install]:
    """Reads a folder of the repository, or a distribution that the CI has built from it, with its extras."""
    path, _, extras = word.removesuffix("]").partition("[")
    if "://" in path:
        return []
    folder = None
    if path.endswith((".whl", ".tar.gz")) or path.startswith(("dist/", "./dist/")):
        named = re.match(r"([\w.-]+?)-[\d*]", path.rpartition("/")[2])
        if named and _own_name(shell) not in ("", canonicalize_name(named[1])):
            return [uncarried(f"CI installs the file {shown(path)}, which is not the project.")]
        folder = "."
    elif "/" in path or path.startswith("."):
        folder = shell.find(path)
    if folder is None:
        return []
    installs = [Install(InstallKind.PROJECT, folder, is_built)]
    for extra in extras.split(","):
        if extra.strip():
            installs.append(Install(InstallKind.EXTRA, extra.strip()))
    return installs


def left_out_for_its_address(requirement: str) -> str:
    return f"CI installs {shown(requirement)}, which is left out, since its address holds a credential."


def _package(word: str, options: Options) -> Iterator[Install]:
    if is_credential("", word):
        yield uncarried(left_out_for_its_address(word))
        return
    try:
        requirement = check_pip(word)
        name = pip_name(requirement)
    except ValueError:
        if word.strip(UNKNOWN):
            yield uncarried(f"CI installs {shown(word)}, which cannot be locked as it is written.")
        return
    has_index = options.has("-i", "--index-url", "--default-index", "--index", "-f", "--find-links")
    # The frameworks' own indexes only choose a build, which is the matrix's job.
    if has_index and name not in BUILT_FOR_HARDWARE and not _is_nightly(options):
        yield uncarried(f"CI takes {shown(word)} from another index. Name that under `indexes`.")
    elif options.has("--no-deps"):
        yield uncarried(f"CI installs {shown(word)} without its dependencies.")
    else:
        yield Install(InstallKind.PACKAGE, requirement)
        if name and options.has("-U", "--upgrade"):
            yield Install(InstallKind.UPGRADE, name)


def from_uv(shell: Shell, options: Options) -> Iterator[Install]:
    """Reads the options of `uv sync` or `uv run`."""
    yield from _unknown_options(options, "uv")
    yield from from_pip(shell, options.values("--with"))
    yield from _files(shell, InstallKind.FILE, options.values("--with-requirements"))
    if options.has("--no-sync", "--no-project") or "UV_NO_SYNC" in shell.env:
        return
    is_built = options.has("--no-editable") or shell.env.get("UV_NO_EDITABLE", "").lower() in ("1", "true")
    yield Install(InstallKind.PROJECT, shell.cwd or ".", is_built)
    yield from _solver_settings(options)
    yield from _extras(options)
    yield from _uv_groups(shell, options)
    if options.has("-U", "--upgrade"):
        yield Install(InstallKind.UPGRADE, ALL)
    elif lock := shell.find("uv.lock"):
        yield Install(InstallKind.CONSTRAINTS, lock)


def _uv_groups(shell: Shell, options: Options) -> Iterator[Install]:
    """Yields the groups that the command names, and those that uv takes by default."""
    settings = shell.repository.tool("uv")
    defaults = settings.get("default-groups", ["dev"])
    groups = options.values("--group", "--only-group")
    if options.has("--all-groups") or defaults == "all":
        groups.append(ALL)
    elif not options.has("--no-dev", "--no-default-groups", "--only-group"):
        defined = as_mapping(shell.repository.pyproject.get("dependency-groups"))
        groups += [name for name in as_texts(defaults) if name in defined]
        yield from from_pip(shell, as_texts(settings.get("dev-dependencies")))
    for name in groups:
        if name not in options.values("--no-group"):
            yield Install(InstallKind.GROUP, name)


def from_poetry(shell: Shell, words: Sequence[str]) -> Iterator[Install]:
    """Reads the arguments of `poetry install`."""
    options = Options(words, ("--with", "--without", "--only", "-E", "--extras"))
    yield Install(InstallKind.PROJECT, shell.cwd or ".")
    yield from _extras(options)
    tables = shell.repository.tool("poetry", "group")
    defaults = [name for name, table in tables.items() if not as_mapping(table).get("optional")]
    if shell.repository.tool("poetry", "dev-dependencies"):
        defaults.append("dev")
    for name in options.lists("--only") or defaults + options.lists("--with"):
        if name != "main" and name not in options.lists("--without"):
            yield Install(InstallKind.GROUP, name)
    if shell.find("poetry.lock"):
        yield uncarried("CI uses poetry.lock. Export it as pip's constraints for `constraints`.")


def from_conda(shell: Shell, words: Sequence[str]) -> Iterator[Install]:
    """Reads the arguments of conda's `install`, `create` or `update`."""
    options = Options(words, CONDA_VALUES)
    for name in options.values("-f", "--file"):
        if path := shell.find(name):
            yield from _conda_file(shell, path)
        else:
            yield Install(InstallKind.UNREAD, f"conda's file {name}")
    yield from _conda_specs(options.others)


def _conda_file(shell: Shell, path: str) -> Iterator[Install]:
    if not path.endswith((".yml", ".yaml")):
        yield from _conda_specs([line.partition("#")[0] for line in shell.repository.read(path).splitlines()])
        return
    dependencies = as_items(shell.repository.read_yaml(path).get("dependencies"))
    yield from _conda_specs(as_texts(dependencies))
    for dependency in dependencies:
        for line in as_texts(as_mapping(dependency).get("pip")):
            yield from from_pip(shell, line.split() if line.startswith("-") else [line])


def _conda_specs(specs: Sequence[str]) -> Iterator[Install]:
    for spec in specs:
        if not spec.strip():
            continue
        try:
            yield Install(InstallKind.CONDA, check_conda(spec))
        except ValueError:
            yield uncarried(f"CI installs {shown(spec)} with conda, which is no conda-forge spec.")


def from_apt(words: Sequence[str]) -> Iterator[Install]:
    """Reads the arguments of `apt install`."""
    for name in Options(words, ("-o", "-t")).others:
        if re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", name):
            yield Install(InstallKind.APT, name)
