"""Archives that tests write, and a server on loopback that hands them out."""

import collections
import contextlib
import http.server
import io
import tarfile
import threading
import zipfile

import pytest

import sampan.dataset.common
import sampan.hub
from sampan.utils import download


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def tar_of(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_bytes(data))
            tar.addfile(member, io.BytesIO(as_bytes(data)))
    return buffer.getvalue()


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as package:
        for name, data in files.items():
            package.writestr(name, data)
    return buffer.getvalue()


def written(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_bytes(data))
    return str(path)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests[self.path] += 1
        answer = self.server.files.get(self.path, 404)
        if isinstance(answer, list):
            answer = answer.pop(0)
        if isinstance(answer, int):
            self.send_error(answer)
        elif isinstance(answer, str):
            self.send_response(302)
            self.send_header("Location", answer)
            self.end_headers()
        else:
            data, length = answer if isinstance(answer, tuple) else (answer, len(answer))
            self.send_response(200)
            if length is not None:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(tmp_path):
    """A server whose `files` map a path to bytes, (bytes, claimed length), a status, a redirection or a list of those.

    Meanwhile the caches lie in `tmp_path`."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        server.files, server.requests, server.url = {}, collections.Counter(), f"http://127.0.0.1:{server.server_port}"
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("PADDLE_HOME", str(tmp_path / "home"))
        patch.setattr(download, "RETRY_PAUSE_SECONDS", 0)
        patch.setattr(download, "WEIGHTS_HOME", str(tmp_path / "weights"))
        patch.setattr(sampan.dataset.common, "DATA_HOME", str(tmp_path / "dataset"))
        patch.setattr(sampan.hub, "HUB_DIR", str(tmp_path / "hub"))
        patch.setattr(sampan.hub, "_SOURCES", {"github": (server.url + "/{}/{}/{}.zip", "main")})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
