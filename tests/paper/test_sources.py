import gc
import hashlib
import os
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.paper import formats
from thinned.data import read_dataset
from thinned.paper import sources


class Mirror(SimpleHTTPRequestHandler):
    """Serves a folder, but breaks off in the middle of MNIST's files."""

    def do_GET(self):
        if "ubyte" not in self.path:
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", "1000")
        self.end_headers()
        return self.wfile.write(b"the start")

    def log_message(self, *_):
        pass


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A small CIFAR-10, on a local mirror."""
    formats.write_cifar(tmp_path / "batches")
    with tarfile.open(path := tmp_path / "cifar-10-binary.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "batches", "cifar-10-batches-bin")
    with HTTPServer(("127.0.0.1", 0), partial(Mirror, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("THINNED_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("THINNED_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path
        server.shutdown()


@pytest.mark.parametrize(("name", "problem"), [("cifar10", "checksum"), ("svhn", "404"), ("mnist", "IncompleteRead")])
def test_a_failed_download_is_reported_in_one_line_and_leaves_nothing(archive, name, problem):
    with pytest.raises(ValueError, match=f"^cannot download .*{problem}.*--data$"), sources.opened(name, None, print):
        pass
    gc.collect()  # a connection that was left open would warn
    assert not any((archive.parent / "cache" / name).iterdir())


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_a_download_is_unpacked_cached_and_repaired(archive, monkeypatch, is_on_disk):
    if is_on_disk:
        monkeypatch.setenv("THINNED_MIRROR", archive.parent.as_uri())
    known = sources.ORIGINS["cifar10"]._replace(md5={archive.name: hashlib.md5(archive.read_bytes()).hexdigest()})
    monkeypatch.setitem(sources.ORIGINS, "cifar10", known)
    cached = archive.parent / "cache" / "cifar10" / archive.name

    def logged():
        lines = []
        with sources.opened("cifar10", None, lines.append) as folder:
            assert read_dataset(folder, None).X.shape == (100, 3, 32, 32)
        return lines

    announcement = f"Downloading {os.environ['THINNED_MIRROR']}/{archive.name}"
    assert logged() == [announcement]
    assert cached.stat().st_mode == archive.stat().st_mode
    assert logged() == []
    cached.write_bytes(b"damaged")
    assert logged() == [announcement]
