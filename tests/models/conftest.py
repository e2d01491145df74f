import pytest

from fake_server import FakeServer


@pytest.fixture
def server(private_cache):
    with FakeServer() as fake:
        yield fake


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "langquant"
