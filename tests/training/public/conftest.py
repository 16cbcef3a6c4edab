"""A server on loopback that stands in for GitHub, and can fail as a real one does."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from click.testing import CliRunner

from broker_module.cli.data import data
from broker_module.training.datasets.public import catalogue, download
from broker_module.training.datasets.public.catalogue import Download

ORIGIN, COMMIT = "survey/samples", "c0ffee" * 6 + "0123"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(self.path)
        server.requests.append(path.rpartition("/")[2])
        fault = server.faults.pop(0) if server.faults else None
        body = server.files.get(path)
        if isinstance(fault, int) or body is None:
            self.send_error(fault or 404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.catalogue, self.requests = {}, [], []
        self.faults = []  # for the next requests: a status, or "cut"

    def offer(self, part, path, contents, **more):
        """Serve a file, and put it in the catalogue."""
        self.files[f"/{ORIGIN}/{COMMIT}/{path}"] = contents
        checksum = hashlib.sha256(contents).hexdigest()
        row = Download(part, "file", ORIGIN, COMMIT, path, len(contents), checksum, **more)
        self.catalogue.append(row)

    def offer_folder(self, part, path, files, archive):
        self.files[f"/{ORIGIN}/tar.gz/{COMMIT}"] = archive
        checksum = download.folder_checksum(files)
        row = Download(part, "folder", ORIGIN, COMMIT, path, len(archive), checksum)
        self.catalogue.append(row)


@pytest.fixture
def server(monkeypatch):
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(catalogue, "catalogue", lambda: server.catalogue)
        monkeypatch.setattr(download, "RETRIES", 2)
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        # Whatever a test forgets, it stays on this machine.
        monkeypatch.setattr(catalogue, "FILE_SERVER", f"{server.url}/forgotten")
        monkeypatch.setattr(catalogue, "ARCHIVE_SERVER", f"{server.url}/forgotten")
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def fetch(server, folder):
    """Run the command for some parts. Its errors are raised."""

    def fetch(*parts):
        arguments = [str(folder), "--mirror", server.url, *(f"--only={part}" for part in parts)]
        done = CliRunner().invoke(data, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return fetch
