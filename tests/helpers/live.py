"""The real models that live tests use. Each function skips the calling test where its model cannot be had."""

import contextlib
import functools
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from langquant import judge
from langquant.errors import ModelError
from langquant.models import open_model
from langquant.models.base import Endpoints
from langquant.models.ollama import parse_host

OLLAMA_MODEL = "smollm2:135m"
EMBEDDED_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def ollama_url():
    """The server at OLLAMA_HOST, which has `OLLAMA_MODEL`."""
    _require(OLLAMA_MODEL, 'Run: eval "$(scripts/ollama-up)"')
    return parse_host(os.environ.get("OLLAMA_HOST", ""))


def ollama_model():
    ollama_url()
    return OLLAMA_MODEL


def embedded_model():
    """The first call on a machine downloads 270 MB and converts it."""
    _require(EMBEDDED_MODEL, "")
    return EMBEDDED_MODEL


def program(name):
    """`ollama` or `llama-server`, from where scripts/ollama-up installs them or from PATH."""
    home = Path(os.environ.get("OLLAMA_LAB") or Path.home() / ".cache" / "langquant-ollama")
    found = shutil.which(name, path=f"{home}/server/bin:{home}/llama/bin") or shutil.which(name)
    return found or pytest.skip(f"There is no {name}. Run: scripts/ollama-up llama")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(command, health, log, seconds=60, **environment):
    """A server of the test's own, once the address `health` answers."""
    with log.open("wb") as file:
        server = subprocess.Popen(
            command, env=os.environ | environment, stdout=file, stderr=file, start_new_session=True
        )
    http = httpx.Client(trust_env=False)
    try:
        for _ in range(20 * seconds):
            with contextlib.suppress(httpx.TransportError):
                if server.poll() is not None or http.get(health).is_success:
                    break
            time.sleep(0.05)
        assert server.poll() is None, log.read_text()[-2000:]
        yield
    finally:
        http.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextlib.contextmanager
def llama_server(folder, *arguments):
    """llama.cpp's own server, and its address."""
    port = free_port()
    command = [program("llama-server"), "--host", "127.0.0.1", "--port", str(port), "--offline", *map(str, arguments)]
    with running(command, f"http://127.0.0.1:{port}/health", folder / "llama.log", LLAMA_CACHE=str(folder / "none")):
        yield f"http://127.0.0.1:{port}"


def real_judge():
    """The first call on a machine downloads 290 MB."""
    try:
        return judge.load()
    except ModelError as error:
        pytest.skip(str(error))


def _require(spec, advice):
    if problem := _problem(spec):
        pytest.skip(f"{problem} {advice}")


@functools.cache
def _problem(spec):
    model = open_model(spec, Endpoints(ollama_url=os.environ.get("OLLAMA_HOST", "")), window=2048)
    try:
        model.info()
    except ModelError as error:
        return str(error)
    finally:
        model.close()
    return ""
