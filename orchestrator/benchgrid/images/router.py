"""Serves uv an index on loopback that has each package which does not come from PyPI, and no other.

uv's own `sources` hold only for direct requirements, and not under an override. Its rule to stop at the first
index that has a package holds everywhere, so with this index first, it never asks PyPI for a private name.
Only the lists of files pass through here. uv fetches the files from where they are.
"""

import contextlib
import http.server
import json
import secrets
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from packaging.utils import canonicalize_name
from pypi_simple import DistributionPackage

from benchgrid.errors import LockError
from benchgrid.images.origins import Origins
from benchgrid.matrix.changes import Index


class Router(http.server.ThreadingHTTPServer):
    """The index, with a record of what uv has asked of it."""

    request_queue_size = 128  # uv asks for 50 pages at once.

    def __init__(self, origins: Origins) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origins = origins
        # Other users of the machine can reach the port, and must not read a private index through it.
        self.root = f"/{secrets.token_hex(16)}/"
        self.url = f"http://127.0.0.1:{self.server_port}{self.root}"
        self.served: dict[str, Index] = {}
        self.errors: list[LockError] = []

    def forget(self) -> None:
        self.served, self.errors = {}, []

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignores a connection that uv has dropped, as it does with pages that it no longer needs."""


@contextlib.contextmanager
def routing(origins: Origins) -> Iterator[Router | None]:
    """Yields the index for the length of the block, or None if every package comes from PyPI."""
    if origins.are_all_pypi:
        yield None
        return
    with Router(origins) as router:
        threading.Thread(target=router.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield router
        finally:
            router.shutdown()


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Router

    def do_GET(self) -> None:
        router = self.server
        served, errors = router.served, router.errors
        if not self.path.startswith(router.root):
            self._answer(400)
            return
        package = canonicalize_name(self.path.removeprefix(router.root).strip("/"))
        try:
            index = router.origins.index_for(package)
            if not index:
                self._answer(404)
                return
            files = router.origins.listings.files(package, index)
        except LockError as error:
            errors.append(error)
            self._answer(400)  # uv stops at this, and does not try again.
            return
        served[package] = index
        # An empty page ends uv's search too, so a package that its index lacks is not found at all.
        self._answer(200, _page(package, files))

    def _answer(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Keeps the requests out of the terminal."""


def _page(package: str, files: Sequence[DistributionPackage]) -> bytes:
    """Returns a package's page in the JSON form of PEP 691."""
    entries = []
    for file in files:
        entry = {
            "filename": file.filename,
            "url": file.url,
            "hashes": file.digests,
            "requires-python": file.requires_python,
            "core-metadata": file.metadata_digests or file.has_metadata,
            "yanked": file.is_yanked,
            "size": file.size,
            "upload-time": file.upload_time and file.upload_time.isoformat(),
        }
        entries.append({key: value for key, value in entry.items() if value is not None})
    return json.dumps({"meta": {"api-version": "1.1"}, "name": package, "files": entries}).encode()
