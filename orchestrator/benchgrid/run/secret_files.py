"""Takes the secrets out of files that are to be kept: artifacts, coverage data and a reproducer's sources."""

import bz2
import contextlib
import gzip
import lzma
import shutil
import sqlite3
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from benchgrid.probe.redaction import Redactor

_CHUNK = 2**20
_OVERLAP = 2**15
_DEEPEST = 4
"""How many archives within archives are searched."""
_COMPRESSED: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_CLOSED_ARCHIVES = (b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"7z\xbc\xaf", b"Rar!")
"""Zstandard, LZ4, 7-Zip and RAR, which Python cannot open."""
_DAMAGED = (OSError, EOFError, RuntimeError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
_UNSEARCHABLE = "it is an archive that cannot be searched for secrets"
_TEXT_IN_COVERAGE = (("context", "context"), ("file", "path"), ("meta", "value"))


def move_cleaned(source: Path, target: Path, redactor: Redactor) -> dict[str, str]:
    """Moves a folder's files into another, cleaned. Returns why each of the others was withheld, by its path."""
    withheld = {}
    for path in sorted(source.rglob("*")):
        name = redactor.file_name(path.relative_to(source).as_posix())
        if path.is_dir() and not path.is_symlink():
            (target / name).mkdir(parents=True, exist_ok=True)
            continue
        reason = None if path.is_symlink() else clean(path, redactor)
        if reason:
            withheld[name] = reason
        else:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target / name)
    return withheld


def clean(file: Path, redactor: Redactor) -> str | None:
    """Replaces the secrets in a file of text or of coverage data. Returns why the file must be withheld, if it must."""
    if redactor.is_idle or _clean_text(file, redactor):
        return None
    _clean_coverage(file, redactor)
    try:
        with file.open("rb") as stream:
            return _search(stream, redactor, _DEEPEST)
    except _DAMAGED:
        return _UNSEARCHABLE


def _clean_text(file: Path, redactor: Redactor) -> bool:
    """Replaces the secrets in a file, and returns True, unless it is not text."""
    with file.open("rb") as source, tempfile.TemporaryFile() as cleaned:
        before, has_changed = "", False
        while data := b"".join(source.readlines(_CHUNK)):
            text = _as_text(data)
            if text is None:
                return False
            hidden = redactor.text(text, before)
            cleaned.write(hidden.encode())
            has_changed |= hidden != text
            before = text[-200:]
        if has_changed:
            file.chmod(file.stat().st_mode | 0o200)
            cleaned.seek(0)
            with file.open("wb") as target:
                shutil.copyfileobj(cleaned, target)
    return True


def _as_text(data: bytes) -> str | None:
    if b"\0" in data:
        return None
    try:
        return data.decode()
    except UnicodeError:
        return None


def _clean_coverage(file: Path, redactor: Redactor) -> None:
    """Replaces the secrets in a data file of coverage.py, whose contexts are tests' ids. Others stay as they are."""
    uri = f"{file.absolute().as_uri()}?mode=rw"
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(uri, uri=True)) as data:
        data.execute("SELECT version FROM coverage_schema")
        for table, column in _TEXT_IN_COVERAGE:
            for row, text in data.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
                hidden = redactor.text(redactor.test_id(str(text)))
                update = f"UPDATE OR IGNORE {table} SET {column} = ? WHERE rowid = ?"
                if hidden != str(text) and not data.execute(update, (hidden, row)).rowcount:
                    data.execute(update, (f"{hidden} #{row}", row))  # Two differed only in the secret.
        data.commit()
        data.execute("VACUUM")  # The old text would stay in the file's free space.


def _search(stream: IO[bytes], redactor: Redactor, depth: int) -> str | None:
    """Returns why some bytes must be withheld, if they or the files packed in them hold a secret."""
    head = stream.read(512)
    if head.startswith(_CLOSED_ARCHIVES) or not depth:
        return _UNSEARCHABLE
    stream.seek(0)
    end = b""
    while data := stream.read(_CHUNK):
        text = _as_text(end + data)
        name = redactor.variable_in(text) if text else redactor.variable_in_bytes(end + data)
        if name:
            return f"it holds the value of {name}, and cannot be cleaned"
        end = data[-_OVERLAP:]  # A secret may lie across two chunks.
    stream.seek(0)
    for inner in _packed_in(stream, head):
        with inner:
            reason = _search(inner, redactor, depth - 1)
        if reason:
            return reason
    return None


def _packed_in(stream: IO[bytes], head: bytes) -> Iterator[IO[bytes]]:
    """Yields the files in a compressed stream or an archive. `head` has its first bytes."""
    for magic, decompress in _COMPRESSED.items():
        if head.startswith(magic):
            yield decompress(stream)
    if head.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(stream) as archive:
            for packed in archive.infolist():
                yield archive.open(packed)
    elif head[257:262] == b"ustar":
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                file = tar.extractfile(member) if member.isfile() else None
                if file:
                    yield file
