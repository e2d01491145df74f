"""The first start of `--embedded`, with the Hub's own client against a scripted hub."""

import hashlib
import json
import os
import subprocess
import sys

import pytest

from fake_server import Reply
from langquant.models.embedded import weights
from langquant.settings import EMBEDDED

pytest.importorskip("xllamacpp")
stand_ins = pytest.importorskip("stand_ins")

STARTER = EMBEDDED["model"].removeprefix("hf:")
READY, FILE, COMMIT = weights._READY[STARTER]
READY_PATH = f"/{READY}/resolve/{COMMIT}/{FILE}"


def offer(server, path, content, size=None):
    headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(content).hexdigest()}
    server.routes[path] = Reply(raw=content, headers=headers | {"X-Linked-Size": str(size or len(content))})


@pytest.fixture
def run(server, tmp_path):
    """In a new process, because the Hub's client reads its address once, on import."""
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"), str(tmp_path))
    environment = os.environ | places | {"HF_ENDPOINT": server.url, "HF_HUB_OFFLINE": "0"}
    return lambda *args: subprocess.run([sys.executable, *args], env=environment, capture_output=True, text=True)


DOCTOR = ("-m", "langquant", "doctor", "--embedded", "--updater", "rules")


def test_a_ready_gguf_is_announced_fetched_once_and_loaded(server, run, tmp_path):
    offer(server, READY_PATH, stand_ins.qwen35(tmp_path / "ready.gguf").read_bytes() + bytes(2_000_000))
    first = run(*DOCTOR)
    assert first.returncode == 0, first
    assert first.stderr.startswith(f"Downloading 2 MB of {READY}: 0%\n")
    assert not any(STARTER in call.path for call in server.requests)
    server.requests.clear()
    again = run(*DOCTOR)
    assert (again.stdout, "Downloading" in again.stderr, server.requests) == (first.stdout, False, [])


@pytest.mark.parametrize("status", [403, 404])
def test_without_it_the_weights_are_announced_before_any_file_is_fetched(server, run, status):
    server.routes[READY_PATH] = Reply(status=status)
    listing = {"id": STARTER, "siblings": [{"rfilename": "model.safetensors"}]}
    server.routes[f"/api/models/{STARTER}"] = Reply(raw=json.dumps(listing).encode())
    offer(server, f"/{STARTER}/resolve/main/model.safetensors", b"weights", 3_400_000_000)
    said = run(*DOCTOR)
    assert said.stderr.startswith(f"Downloading 3.4 GB to convert once: {STARTER}: 0%\n")
    # This hub has nothing else, so the conversion ends at its first file.
    assert "config.json" in said.stdout


def test_a_ready_download_that_fails_starts_no_larger_one_and_python_hears_of_it_too(server, run):
    offer(server, READY_PATH, b"GGUF", 1_800_000_000)
    said = run("-c", f"import langquant; langquant.LangQuantSession({EMBEDDED['model']!r}, updater='rules').chat('Hi')")
    assert f"Downloading 1.8 GB of {READY}\n" in said.stderr
    assert f"Could not download {FILE}" in said.stderr
    assert not any(STARTER in call.path for call in server.requests)
