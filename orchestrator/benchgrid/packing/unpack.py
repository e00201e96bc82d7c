"""Reads a run that has come as one file. The file is a stranger's, so it is only ever data.

Nothing is extracted as it is. Each known member is parsed, checked and written anew under a name of our own, and
any other is passed over. So the folder has no lock, no stored answer and no command that the file has chosen.
"""

import contextlib
import dataclasses
import functools
import hashlib
import io
import lzma
import math
import re
import stat
import tempfile
import types
import typing
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from benchgrid import __version__, settings
from benchgrid.errors import UsageError
from benchgrid.packing.harmless import harmless_event, harmless_manifest
from benchgrid.probe.protocol.execution import Execution
from benchgrid.results import journal, recordings, store
from benchgrid.results.events import JournalEvent
from benchgrid.results.store import Manifest

MOST_FILE_BYTES = 64 * 10**6
MOST_UNPACKED_BYTES = 256 * 2**20
MOST_MEMBERS = 20_000

_MOST_ARRAYS = 500_000
_MOST_DEPTH = 3
"""How deep a run may lie, as it does if someone has packed the folder around it."""
_ARRAY = re.compile(r"[0-9a-f]{16}\.npy")
_HEADER = re.compile(
    rb"(?s)\x93NUMPY\x01\x00..\{'descr': '[<>|][biufc](?P<size>\d\d?)', 'fortran_order': (True|False), "
    rb"'shape': \((?P<shape>[\d, ]{0,400})\), \} *\n"
)
"""That of an array of plain numbers in NumPy's format."""
_LONGEST_SECONDS = 10**8
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)
"""What the readers of archives, of JSON and of the models raise for bad input."""


class RefusedError(Exception):
    """Says what is wrong with a file, in words that follow its name."""


def unpack(file: Path) -> Path:
    """Returns a folder of the cache that has the run in a file. Experiments on that run are kept there too."""
    with refusing(file):
        data = read_limited(file)
        digest = hashlib.sha256(__version__.encode() + data).hexdigest()[:20]
        folder = (
            settings.cache("received", digest) / file.name
        )  # Messages then end in a name that the user knows.
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _unpack_runs(open_checked(data, MOST_MEMBERS), Path(scratch, "run"))
                if not folder.exists():  # Another command may have read it meanwhile.
                    Path(scratch, "run").rename(folder)
    return folder


@contextlib.contextmanager
def refusing(name: object) -> Iterator[None]:
    """Turns whatever is wrong with a stranger's file into a UsageError that names it."""
    try:
        yield
    except RefusedError as error:
        raise UsageError(f"{name} {error}") from error
    except _DAMAGE as error:
        raise UsageError(
            f"{name} is damaged, or is no file that benchgrid wrote. Download it again, or ask for a new one."
        ) from error


def read_limited(file: Path) -> bytes:
    if file.stat().st_size > MOST_FILE_BYTES:
        raise RefusedError(
            f"is larger than the limit of {MOST_FILE_BYTES // 10**6} MB. Ask for a narrower run."
        )
    return file.read_bytes()


def open_checked(data: bytes, most_members: int) -> zipfile.ZipFile:
    """Opens an archive whose list of members shows no danger. It reads none of them."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    if len(members) > most_members:
        raise RefusedError(f"has more than the limit of {most_members:,} members. Ask for a narrower run.")
    if sum(member.file_size for member in members) > MOST_UNPACKED_BYTES:
        raise RefusedError(
            f"unpacks to more than the limit of {MOST_UNPACKED_BYTES // 2**20} MiB. Ask for a narrower run."
        )
    for member in members:
        name = member.filename.replace("\\", "/")
        if name.startswith("/") or ".." in name.split("/") or re.match(r"[A-Za-z]:", name):
            raise RefusedError(f"has a path that leaves the archive, {name[:100]!r}. Do not unpack it.")
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise RefusedError(f"has a link or a device, {name[:100]!r}. Do not unpack it.")
        # Python can limit what these two unpack to. It would unpack a whole block of the others.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RefusedError("is compressed in an unusual way. Ask for the file as benchgrid wrote it.")
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Returns a member, and unpacks no more of it than the archive's list has promised."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def checked_arrays(data: bytes) -> bytes:
    """Returns an archive of arrays as it is, if it holds nothing but whole arrays of numbers."""
    archive = open_checked(data, _MOST_ARRAYS)
    for member in archive.infolist():
        if member.compress_type != zipfile.ZIP_STORED or not _ARRAY.fullmatch(member.filename):
            raise ValueError("an archive of arrays has another member")
        array = read_member(archive, member.filename)
        header = _HEADER.match(array)
        count = math.prod(map(int, re.findall(rb"\d+", header["shape"]))) if header else 0
        if not header or len(array) - header.end() != count * int(header["size"]):
            raise ValueError("an array is not as long as its header says")
    return data


def _unpack_runs(archive: zipfile.ZipFile, folder: Path) -> None:
    """Writes each run in an archive. A CI's artifact is such an archive too, and may hold several."""
    tops = []
    for name in sorted(set(archive.namelist())):
        if PurePosixPath(name).name == store.MANIFEST and name.count("/") <= _MOST_DEPTH:
            tops.append(name.removesuffix(store.MANIFEST))
    if not tops:
        inner = [name for name in archive.namelist() if name.endswith(store.PACKED_SUFFIX)]
        remedy = (
            "Take out the archive that is inside it." if inner else "Write one with `run --out NAME.zip`."
        )
        raise RefusedError(f"holds no run: it has no {store.MANIFEST}. {remedy}")
    room = MOST_MEMBERS
    for number, top in enumerate(tops):
        manifest = _manifest(read_member(archive, top + store.MANIFEST))
        room -= sum(cell.shards for cell in manifest.cells)
        if room < 0:
            raise RefusedError(f"has more than the limit of {MOST_MEMBERS:,} cells and shards.")
        run = folder if len(tops) == 1 else folder / f"part-{number}"
        run.mkdir(parents=True)
        store.write_manifest(run, manifest)
        _unpack_journals(archive, top, manifest, run)
        _unpack_recordings(archive, f"{top}{recordings.FOLDER}/", run / recordings.FOLDER)


def _manifest(data: bytes) -> Manifest:
    manifest = Manifest.model_validate_json(data)
    if manifest.format > store.FORMAT:
        raise RefusedError(f"is in format {manifest.format}, from a newer benchgrid. Upgrade benchgrid.")
    names = {cell.name for cell in manifest.cells}
    if not names or len(names) < len(manifest.cells) or max(map(len, names)) > 200:
        raise ValueError("its cells are not those of a matrix")
    return harmless_manifest(manifest)


def _unpack_journals(archive: zipfile.ZipFile, top: str, manifest: Manifest, run: Path) -> None:
    names = set(archive.namelist())
    for cell in manifest.cells:
        for shard in cell.shard_numbers:
            folder = store.cell_folder(run, cell.name, shard)
            name = f"{top}{folder.relative_to(run)}/{journal.FILE}"
            if name not in names:
                continue
            with (
                tempfile.TemporaryDirectory(dir=run) as scratch,
                contextlib.closing(journal.Journal(folder)) as own,
            ):
                Path(scratch, journal.FILE).write_bytes(read_member(archive, name))
                for event in journal.all_events(Path(scratch)):
                    _check(event)
                    if kept := harmless_event(event):
                        own.write(kept)


def _unpack_recordings(archive: zipfile.ZipFile, top: str, folder: Path) -> None:
    if top + recordings.INDEX not in archive.namelist():
        return
    folder.mkdir()
    index = recordings.Index.model_validate_json(read_member(archive, top + recordings.INDEX))
    (folder / recordings.INDEX).write_text(index.model_dump_json(), "utf-8")
    for name in {level.file for recording in index.recordings for level in recording.levels}:
        data = read_member(archive, top + name)
        recordings.StoredTrace.model_validate_json(data)
        (folder / name).write_bytes(data)
    if index.recordings:
        (folder / recordings.ARRAYS).write_bytes(
            checked_arrays(read_member(archive, top + recordings.ARRAYS))
        )


# The events are the probe's own classes, whose dictionaries pydantic cannot check before Python 3.12.


def _check(event: JournalEvent) -> None:
    """Raises TypeError or ValueError unless each field of an event is what its annotation says."""
    for each in dataclasses.fields(event):
        if not _conforms(getattr(event, each.name), _hints(type(event))[each.name]):
            raise TypeError(f"bad {each.name}")
    if isinstance(event, Execution):
        is_counted = event.runs is not None or event.failures is not None
        if is_counted and not 0 <= (event.failures or 0) <= (event.runs or -1):
            raise ValueError("impossible counts")
    seconds = getattr(event, "duration", getattr(event, "seconds", 0))
    if not 0 <= seconds < _LONGEST_SECONDS:
        raise ValueError("an impossible duration")


_hints: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _conforms(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return True
    if isinstance(hint, typing.NewType):
        return _conforms(value, hint.__supertype__)
    if origin in (typing.Union, types.UnionType):
        return any(_conforms(value, each) for each in arguments)
    if origin in (list, Sequence):
        return isinstance(value, list | tuple) and all(_conforms(item, arguments[0]) for item in value)
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(_conforms(item, arguments[1]) for item in value.values())
    if typing.is_typeddict(hint):
        if not (isinstance(value, dict) and value.keys() >= hint.__required_keys__):
            return False
        return all(_conforms(value[key], inner) for key, inner in _hints(hint).items() if key in value)
    if hint is float:
        return type(value) in (int, float) and math.isfinite(value)
    if hint is int:
        return type(value) is int and 0 <= value < 2**40
    return isinstance(value, hint)
