import functools
import gc
import io
import os
import shutil
import signal
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from hypothesis import HealthCheck, settings

import live
import scripted_judge
from fake_server import FakeServer
from langquant import judge
from langquant.models import encoder
from langquant_cli import main
from scripted_encoder import ScriptedEncoder
from support import LITERAL, Result

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the children that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Each HTTP client would spend 40 ms on reading the same certificates.
ssl.create_default_context = functools.cache(ssl.create_default_context)

# The tests start hundreds of processes, and each would compile the project anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Most of what a test run allocates stays, so frequent collections find nothing.
gc.set_threshold(50_000)

# Child processes find the tests' updaters here.
HELPERS = Path(__file__).parent / "helpers"
#: They run this checkout's code, whichever is installed.
SOURCES = [HELPERS.parents[1] / folder for folder in ("", "store", "replay", "serve", "cli")]
REAL_ENCODER, encoder.MiniLM = encoder.MiniLM, ScriptedEncoder
judge.load = scripted_judge.load


@pytest.fixture(scope="session", autouse=True)
def _children():
    """Not at import: pytest's own workers would inherit it, and their live tests would get the scripted encoder."""
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, (*SOURCES, HELPERS, HELPERS / "startup")))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Live tests share a model and the machine's memory, so they all go to one worker."""
    for item in items:
        if item.get_closest_marker("live"):
            item.add_marker(pytest.mark.xdist_group("live"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A live test may skip on a machine without a model, but not in CI."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and item.get_closest_marker("live") and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A live test was skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def _own_store(tmp_path, monkeypatch):
    """No test touches the user's store."""
    monkeypatch.setenv("LANGQUANT_STORE", str(tmp_path / "store"))


@pytest.fixture(autouse=True)
def _real_models_if_live(request, monkeypatch):
    if request.node.get_closest_marker("live"):
        monkeypatch.setattr(encoder, "MiniLM", REAL_ENCODER)
        monkeypatch.setattr(judge, "load", scripted_judge.REAL_LOAD)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (*SOURCES, HELPERS))))


@pytest.fixture
def store(tmp_path):
    """The folder that `cli` uses unless it is given --store."""
    return tmp_path / "store"


@pytest.fixture
def fill_store(store, tmp_path_factory):
    """Calls a function that writes `store`. Later tests that pass the same function get a copy of what it wrote."""

    def fill(write):
        kept = tmp_path_factory.getbasetemp() / f"{write.__module__}-{write.__code__.co_firstlineno}"
        if kept.exists():
            shutil.copytree(kept, store)
        else:
            write()
            shutil.copytree(store, kept)

    return fill


@pytest.fixture
def server(monkeypatch):
    """A scripted server, which the command line finds by OLLAMA_HOST."""
    with FakeServer() as fake:
        monkeypatch.setenv("OLLAMA_HOST", fake.url)
        yield fake


@pytest.fixture
def wire():
    """A loopback proxy in front of the real Ollama, and every body that passes it."""
    upstream, bodies = live.ollama_url(), []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            bodies.append(body.decode())
            answer = httpx.request(self.command, upstream + self.path, content=body, timeout=300, trust_env=False)
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", bodies
        proxy.shutdown()


@pytest.fixture
def served(store, server):
    """Its updater takes `+text` as a fact, and no two of its replies are the same."""
    from serving import Served, counting  # Slow to import, and most tests do without.

    server.responder = counting()
    with Served(store, server, updater=LITERAL) as running:
        yield running
    assert not [line for line in running.log if "A request failed" in line]


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process."""

    def run(*args, stdin=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(arg) for arg in args])
        return Result(ended.value.code, *capsys.readouterr())

    return run
