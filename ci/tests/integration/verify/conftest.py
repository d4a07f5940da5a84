from types import SimpleNamespace

import pytest

from support import tiny_pairs


@pytest.fixture
def index(tmp_path, monkeypatch):
    """An index on loopback, the only one that uv knows, and a machine with no GPU."""
    folder = tmp_path / "index"
    with tiny_pairs.index(folder) as (url, asked):
        for name in ("UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield SimpleNamespace(folder=folder, asked=asked)


@pytest.fixture
def dist(tmp_path):
    return tmp_path / "my wheels #1 é"
