"""The settings of this machine, as opposed to those of a matrix: its cache, mirrors and certificates."""

import configparser
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import platformdirs
import yaml

from benchgrid.errors import UsageError

PROXY_VARIABLES = (
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
)
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE")


def cache(*parts: str) -> Path:
    """Returns a folder of the cache, and creates it if need be."""
    root = os.environ.get("BENCHGRID_CACHE") or platformdirs.user_cache_dir("benchgrid")
    folder = Path(root, *parts).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise UsageError(
            f"cannot use {root} as the cache ({error.strerror}). Set BENCHGRID_CACHE."
        ) from error
    return folder


def base_override() -> str | None:
    """Returns the image that BENCHGRID_BASE names in place of the matrix's base, if it is set."""
    return os.environ.get("BENCHGRID_BASE") or None


def mirrors() -> dict[str, str]:
    """Returns, as variables, the mirrors that pip, uv or conda use and the credentials of further indexes."""
    found = {
        "PYPI_MIRROR": _first_set(_pypi_mirrors()),
        "CONDA_MIRROR": _first_set(_conda_mirrors()),
    }
    # Poetry's variables are read first, so that uv's win.
    for prefix in ("POETRY_HTTP_BASIC_", "UV_INDEX_"):
        for name, value in os.environ.items():
            if re.fullmatch(rf"{prefix}\w+_(USERNAME|PASSWORD)", name):
                found[f"UV_INDEX_{name.removeprefix(prefix)}"] = value
    return {name: value for name, value in found.items() if value}


def index_login(name: str) -> tuple[str, str] | None:
    """Returns the user and the password that this machine's variables give for a named index, if any."""
    index = re.sub("[^A-Z0-9]", "_", name.upper())
    for prefix in ("UV_INDEX", "POETRY_HTTP_BASIC"):
        user = os.environ.get(f"{prefix}_{index}_USERNAME", "")
        password = os.environ.get(f"{prefix}_{index}_PASSWORD", "")
        if user or password:
            return user, password
    return None


def transfer_settings() -> dict[str, str]:
    """Returns uv's variables for time limits, retries and threads. None of them changes what is installed."""
    # A cluster's login node may allow a user few threads.
    prefixes = ("UV_CONCURRENT_", "UV_HTTP_", "UV_REQUEST_TIMEOUT")
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def ca_bundle() -> Path | None:
    """Returns the file of CA certificates that this machine is set to use, if there is one."""
    import ssl  # Slow to load, and only a download needs it.

    candidates = [os.environ.get(name) for name in _CA_VARIABLES]
    candidates.append(_pip_setting("cert"))
    candidates.append(ssl.get_default_verify_paths().cafile)
    for file in candidates:
        if file and os.path.isfile(file):
            return Path(file)
    return None


def download_env() -> dict[str, str]:
    """Returns the environment for uv and rattler.

    It has this machine's network settings, and no variable that could change a solver's answer.
    """
    dropped_prefixes = ("UV_", "PIP_", "PYTHON", "CONDA", "VIRTUAL_ENV")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped_prefixes)}
    env |= transfer_settings()
    bundle = ca_bundle()
    if bundle:
        env["SSL_CERT_FILE"] = str(bundle)
    return env | mirrors() | {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_CONFIG": "1"}


def redact(text: str) -> str:
    """Takes passwords and tokens out of the addresses in a log."""
    text = re.sub(r"(?<=://)(?!git@)[^/\s]+@", "***@", text)
    return re.sub(r"""(://[^\s?]*\?)[^\s#`'")]+""", r"\1***", text)


def _first_set(settings: Iterator[str | None]) -> str:
    for setting in settings:
        if setting:
            return setting
    return ""


def _pypi_mirrors() -> Iterator[str | None]:
    """Yields each setting that can name a mirror of PyPI, the one that wins first."""
    yield os.environ.get("PYPI_MIRROR")
    default = os.environ.get("UV_DEFAULT_INDEX", "")
    named = re.fullmatch(r"([\w.-]+)=(.+)", default)
    yield _with_login(named[2], named[1]) if named else default
    yield os.environ.get("UV_INDEX_URL")
    yield os.environ.get("PIP_INDEX_URL")
    for file in (_config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml")):
        config = _read_config(file, tomllib.loads)
        for index in config.get("index", []):
            if index.get("default"):
                yield _with_login(index.get("url", ""), index.get("name", ""))
        yield config.get("index-url")
    yield _pip_setting("index-url")


def _with_login(url: str, name: str) -> str:
    """Returns a named index's address with its credentials in it, since pip knows no index by name."""
    login = index_login(name)
    if not login or "@" in urlsplit(url).netloc:
        return url
    user, password = login
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _conda_mirrors() -> Iterator[str | None]:
    """Yields each setting that can name a mirror of conda-forge, the one that wins first."""
    yield os.environ.get("CONDA_MIRROR")
    yield _conda_forge_on(os.environ.get("CONDA_CHANNEL_ALIAS"))
    for file in (os.environ.get("CONDARC", ""), "~/.mambarc", "~/.condarc", "/etc/conda/.condarc"):
        config = _read_config(Path(os.path.expanduser(file)), yaml.safe_load)
        yield from (config.get("mirrored_channels") or {}).get("conda-forge", [])
        yield _conda_forge_on((config.get("custom_channels") or {}).get("conda-forge"))
        yield _conda_forge_on(config.get("channel_alias"))


def _conda_forge_on(server: str | None) -> str | None:
    return f"{server.rstrip('/')}/conda-forge" if server else None


def _pip_setting(key: str) -> str | None:
    parser = configparser.RawConfigParser(strict=False)
    files = ["/etc/pip.conf", os.path.expanduser("~/.pip/pip.conf"), str(_config_home() / "pip/pip.conf")]
    try:
        parser.read([*files, os.environ.get("PIP_CONFIG_FILE", "")])
    except (configparser.Error, UnicodeError):
        return None
    return parser.get("install", key, fallback=parser.get("global", key, fallback=None))


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def _read_config(file: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Reads another tool's configuration file.

    A missing or broken file counts as empty. If it is broken, that tool will say so.
    """
    try:
        config = parse(file.read_text())
    except (OSError, ValueError, yaml.YAMLError):
        return {}
    return config if isinstance(config, dict) else {}
