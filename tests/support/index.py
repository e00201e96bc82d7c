"""A package index on loopback, with wheels made on the spot and faults on demand."""

import contextlib
import hashlib
import http.server
import io
import threading
import zipfile

_LINK = '<a href="/{0}#sha256={1}" {2}>{0}</a>'


def wheel(name, version, requires=(), body=""):
    archive, info = io.BytesIO(), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr(f"{name}.py", f"__version__ = {version!r}\n{body}")
        needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        file.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        file.writestr(f"{info}/RECORD", "")
    return archive.getvalue()


class Index(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.files, self.yanked = {}, set()
        self.authorization = self.repository = None
        self.outages = 0
        """The number of coming downloads that will get a 503."""
        self.page_faults = []
        """The statuses that the coming requests for pages will get."""
        self.absent = 404
        """The status for a package that it lacks."""
        self.upstream = None
        """The index to which it passes a request for a package that it lacks, as a mirror does."""
        self.uploaded = {}
        self.asked = set()
        self.flat_url = self.url.replace("/simple", "/links.html")

    def add(self, name, version, requires=(), body="", yanked=False, tag="py3-none-any"):
        file = f"{name}-{version}-{tag}.whl"
        self.files[file] = wheel(name, version, requires, body)
        self.yanked |= {file} if yanked else set()

    def hashes(self, name):
        files = (data for file, data in self.files.items() if file.startswith(f"{name}-"))
        return {hashlib.sha256(data).hexdigest() for data in files}

    def add_source(self, name, version):
        """Adds a release that has no wheel, and does not build."""
        self.files[f"{name}-{version}.tar.gz"] = b"not an archive"


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        index, name = self.server, self.path.rstrip("/").rpartition("/")[2]
        if self.path.startswith("/git/"):
            file = index.repository / self.path.removeprefix("/git/").partition("?")[0]
            return self._answer(200, file.read_bytes()) if file.is_file() else self._answer(404)
        if index.authorization and self.headers["Authorization"] != index.authorization:
            return self._answer(401)
        if name in index.files:
            index.outages -= 1
            return self._answer(503) if index.outages >= 0 else self._answer(200, index.files[name])
        index.asked.add(name)
        if index.page_faults:
            return self._answer(index.page_faults.pop(0))
        links = []
        for file, data in index.files.items():
            if name == "links.html" or file.startswith(f"{name.replace('-', '_')}-"):
                marks = "data-yanked" if file in index.yanked else ""
                marks += f' data-upload-time="{index.uploaded[file]}"' if file in index.uploaded else ""
                links.append(_LINK.format(file, hashlib.sha256(data).hexdigest(), marks))
        if not links and index.upstream:
            return self._answer(302, location=f"{index.upstream.rstrip('/')}/{name}/")
        return self._answer(200 if links else index.absent, "\n".join(links).encode())

    do_HEAD = do_GET  # noqa: N815

    def _answer(self, status, body=b"", location=None):
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve():
    with Index() as index:
        threading.Thread(target=index.serve_forever, args=[0.02], daemon=True).start()
        yield index
        index.shutdown()
