"""llama.cpp inside this process, reached like any OpenAI-compatible server on a loopback port that needs a key."""

import atexit
import contextlib
import importlib.util
import logging
import secrets
import threading
import weakref
from collections.abc import Generator
from pathlib import Path
from typing import Any

from langquant.downloads import Progress
from langquant.errors import ModelError
from langquant.models.base import Ending, ModelInfo, Request
from langquant.models.embedded import weights
from langquant.models.openai import OpenAIModel
from langquant.models.transport import Connection, Hints
from langquant.tokens import Counter

_AGAIN = "Start LangQuant again; if this repeats, try a smaller model or `num_ctx=`."
_HINTS = Hints(down=_AGAIN, address=_AGAIN, key=_AGAIN, missing=_AGAIN, window="raise `num_ctx=`")

#: llama.cpp keeps earlier prompts in up to 8 GiB by default. This holds a reply's and an update's for a small model.
_PROMPT_CACHE_MIB = 2048

#: Reading a prompt can be given up only between batches, and the default of 2,048 tokens keeps a CPU for a minute.
_BATCH_TOKENS = 128


class _Server:
    """Runs until it is stopped or nothing refers to it."""

    def __init__(self, path: Path, window: int) -> None:
        import xllamacpp

        self.window = window
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._key = secrets.token_urlsafe(32)
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.n_ctx = window
        params.n_batch = params.n_ubatch = _BATCH_TOKENS
        params.hostnames = ["127.0.0.1"]
        params.api_keys = [self._key]
        params.cache_ram_mib = _PROMPT_CACHE_MIB
        params.verbosity = -1
        params.ui = params.endpoint_slots = params.warmup = False
        # Its keep-alive comments would hide a stalled model from the timeout.
        params.sse_ping_interval = -1
        try:
            self._running = xllamacpp.Server(params)
        except RuntimeError as error:
            raise ModelError(
                f"llama.cpp could not load {path}.",
                "The file may be incomplete, of an unknown architecture, or too large for the memory. "
                "Delete it and try again, or choose another model.",
            ) from error
        self._url = f"{self._running.listening_address}/v1"

    def connect(self, timeout: float) -> Connection:
        connection = Connection("the embedded model", self._url, _HINTS, timeout, self._key)
        self._connections.add(connection)
        return connection

    def stop(self) -> None:
        # llama.cpp waits for ever for a client that is still connected to an unfinished answer.
        for connection in list(self._connections):
            connection.close()
        self._running = None


class _Servers:
    """One server a model file, shared by all who open it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_digest: weakref.WeakValueDictionary[str, _Server] = weakref.WeakValueDictionary()
        #: Outlives its users, so that closing a model and opening it again does not load it twice.
        self._latest: _Server | None = None

    def serve(self, spec: str, window: int, progress: Progress) -> tuple[_Server, Path, str]:
        with self._lock:
            path = weights.locate(spec, progress)
            digest = weights.fingerprint(path)
            server = self._by_digest.get(digest)
            if server is None or server.window < window:
                server = self._latest = None
                progress("Loading the model", 0, 1)
                server = self._by_digest[digest] = _Server(path, window)
                progress("Loading the model", 1, 1)
                # Left to the interpreter's own teardown, llama.cpp's threads can outlive the libraries they run in.
                atexit.register(_stop, weakref.ref(server))
            self._latest = server
            return server, path, digest


def _stop(reference: weakref.ref[_Server]) -> None:
    if server := reference():
        server.stop()


_SERVERS = _Servers()


class EmbeddedModel:
    def __init__(self, spec: str, window: int, timeout: float, progress: Progress | None) -> None:
        self._spec = spec
        self._wanted = window
        self._timeout = timeout
        self._progress = progress or _log_downloads
        self._loaded: tuple[_Server, OpenAIModel, Path, str] | None = None
        self._counter: Counter | None = None

    def info(self) -> ModelInfo:
        _, client, _, digest = self._load()
        served = client.info()
        return ModelInfo(f"embedded {served.server}", digest, served.window, served.longest)

    def counter(self) -> Counter | None:
        if self._counter is None:
            from langquant.tokens import gguf, load

            _, client, path, digest = self._load()
            label = self._spec.removeprefix("hf:") if self._spec.startswith("hf:") else path.name

            def rebuild() -> Counter | None:
                self._progress("Reading the tokenizer", 0, 1)
                metadata = _metadata(path)
                self._progress("Reading the tokenizer", 1, 1)
                return load.from_metadata(label, metadata, lambda: len(client.tokenize(gguf.PROBE)))

            self._counter = load.once_per_model(self.info().server, digest, rebuild) or client.counter()
        return self._counter

    def route(self) -> tuple[Connection, str]:
        return self._load()[1].route()

    def wire(self, request: Request) -> tuple[str, dict[str, Any]]:
        return self._load()[1].wire(request)

    def stream(self, request: Request) -> Generator[str | Ending]:
        loaded = self._load()
        yield from loaded[1].stream(request)

    def warms(self) -> bool:
        return True

    def warm(self, request: Request) -> None:
        loaded = self._load()
        loaded[1].warm(request)

    def close(self) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded:
            loaded[1].close()

    def _load(self) -> tuple[_Server, OpenAIModel, Path, str]:
        if self._loaded is None:
            if not all(map(importlib.util.find_spec, ("xllamacpp", "gguf", "huggingface_hub"))):
                raise ModelError(
                    f"{self._spec} runs on the embedded back end, which is not installed.",
                    'In a clone of LangQuant, run: pip install ".[embedded]"',
                )
            try:
                server, path, digest = _SERVERS.serve(self._spec, self._wanted, self._progress)
            except (OSError, ImportError) as error:
                raise ModelError(
                    f"Could not prepare {self._spec}: {error}.", "Check the free disk space and the permissions."
                ) from error
            self._loaded = server, OpenAIModel("embedded", server.connect(self._timeout), self._wanted), path, digest
        return self._loaded


def _log_downloads(what: str, done: int, total: int | None) -> None:
    """A caller that shows no progress still hears why its first call takes minutes."""
    if what.startswith("Downloading") and not done:
        logging.getLogger("langquant").warning(what)


def _metadata(path: Path) -> dict[str, Any]:
    from gguf import GGUFReader

    # The reader may not know a tensor type that llama.cpp does, and the server can count without it.
    with contextlib.suppress(ValueError, KeyError, OSError):
        fields = GGUFReader(path).fields
        return {key: field.contents() for key, field in fields.items() if key.startswith(("tokenizer.", "general."))}
    return {}
