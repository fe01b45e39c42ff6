import io
import urllib.request
from http.client import IncompleteRead

import pytest

from thinned.paper import sources


def test_a_download_that_breaks_off_is_reported_and_leaves_nothing(tmp_path, monkeypatch):
    class Broken(io.BytesIO):
        def read(self, size):
            raise IncompleteRead(b"")

    monkeypatch.setenv("THINNED_CACHE", str(tmp_path))
    monkeypatch.setattr(urllib.request, "urlopen", lambda url, timeout: Broken())
    with pytest.raises(ValueError, match=r"cannot download .*--data"), sources.opened("mnist", None, print):
        pass
    assert not any((tmp_path / "mnist").iterdir())
