"""The settings of this machine, as opposed to those of a matrix: its cache, mirrors and certificates."""

import configparser
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import platformdirs
import yaml

from benchgrid.errors import UsageError

PROXY_VARIABLES = tuple(
    spelling
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
    for spelling in (name, name.upper())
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
        "PYPI_MIRROR": next(filter(None, _pypi_mirrors()), ""),
        "CONDA_MIRROR": next(filter(None, _conda_mirrors()), ""),
    }
    for prefix in ("POETRY_HTTP_BASIC_", "UV_INDEX_"):
        for name, value in os.environ.items():
            if re.fullmatch(rf"{prefix}\w+_(USERNAME|PASSWORD)", name):
                found[f"UV_INDEX_{name.removeprefix(prefix)}"] = value
    return {name: value for name, value in found.items() if value}


def index_login(name: str) -> tuple[str, str] | None:
    """Returns the user and the password that this machine's variables give for a named index, if any."""
    prefix = f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', name.upper())}"
    for start in (prefix, prefix.replace("UV_INDEX", "POETRY_HTTP_BASIC", 1)):
        login = os.environ.get(f"{start}_USERNAME", ""), os.environ.get(f"{start}_PASSWORD", "")
        if any(login):
            return login
    return None


def transfer_settings() -> dict[str, str]:
    """Returns uv's variables for time limits, retries and threads. None of them changes what is installed."""
    # A cluster's login node may allow a user few threads.
    prefixes = ("UV_CONCURRENT_", "UV_HTTP_", "UV_REQUEST_TIMEOUT")
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def ca_bundle() -> Path | None:
    """Returns the file of CA certificates that this machine is set to use, if there is one."""
    import ssl  # Slow to load, and only a download needs it.

    candidates = [*map(os.environ.get, _CA_VARIABLES), _pip_setting("cert")]
    candidates.append(ssl.get_default_verify_paths().cafile)
    return next((Path(file) for file in candidates if file and os.path.isfile(file)), None)


def download_env() -> dict[str, str]:
    """Returns the environment for uv and rattler.

    It has this machine's network settings, and no variable that could change a solver's answer.
    """
    dropped_prefixes = ("UV_", "PIP_", "PYTHON", "CONDA", "VIRTUAL_ENV")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped_prefixes)}
    env |= transfer_settings()
    if bundle := ca_bundle():
        env["SSL_CERT_FILE"] = str(bundle)
    return env | mirrors() | {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_CONFIG": "1"}


def redact(text: str) -> str:
    """Takes passwords and tokens out of the addresses in a log."""
    text = re.sub(r"(?<=://)(?!git@)[^/\s]+@", "***@", text)
    return re.sub(r"""(://[^\s?]*\?)[^\s#`'")]+""", r"\1***", text)


def _pypi_mirrors() -> Iterator[str | None]:
    yield os.environ.get("PYPI_MIRROR")
    default = os.environ.get("UV_DEFAULT_INDEX", "")
    named = re.fullmatch(r"([\w.-]+)=(.+)", default)
    yield _with_login(named[2], named[1]) if named else default
    yield from map(os.environ.get, ("UV_INDEX_URL", "PIP_INDEX_URL"))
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
    user, password = (quote(part, safe="") for part in login)
    return url.replace("://", f"://{user}:{password}@", 1)


def _conda_mirrors() -> Iterator[str | None]:
    yield os.environ.get("CONDA_MIRROR")
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        yield f"{alias.rstrip('/')}/conda-forge"
    for file in (os.environ.get("CONDARC", ""), "~/.mambarc", "~/.condarc", "/etc/conda/.condarc"):
        config = _read_config(Path(os.path.expanduser(file)), yaml.safe_load)
        yield from (config.get("mirrored_channels") or {}).get("conda-forge", [])
        if alias := (config.get("custom_channels") or {}).get("conda-forge") or config.get("channel_alias"):
            yield f"{alias.rstrip('/')}/conda-forge"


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


def _read_config(file: Path, parse: Any) -> dict[str, Any]:
    """Reads another tool's configuration file.

    A missing or broken file counts as empty. If it is broken, that tool will say so.
    """
    try:
        config = parse(file.read_text())
    except (OSError, ValueError, yaml.YAMLError):
        return {}
    return config if isinstance(config, dict) else {}
