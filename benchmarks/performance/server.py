"""Ollama, for the conditions that the product does not send itself. They carry the product's own options."""

import contextlib
import json
import time
from typing import Any

import httpx

from langquant.models.base import Endpoints, Request
from langquant.models.ollama import OllamaModel, parse_host
from langquant.state import Settings
from langquant.tokens import ESTIMATOR
from langquant.turn import LONGEST_REPLY

#: The one window of every request, since another would reload the model. It holds the whole transcript.
WINDOW = 8192
#: After a stream is dropped, the server still finishes the token that it is on.
SETTLE_SECONDS = 0.2

Messages = list[dict[str, str]]


class Server:
    def __init__(self, name: str, host: str) -> None:
        endpoints = Endpoints(ollama_url=host)
        self.url = parse_host(host)
        with contextlib.closing(OllamaModel(name, endpoints, WINDOW)) as model:
            self.info, self.counter = model.info(), model.counter() or ESTIMATOR
            reply = Request(system="", prompt="", max_tokens=LONGEST_REPLY, temperature=Settings().temperature)
            self._body = model.wire(reply)[1]
        del self._body["messages"]
        self._client = httpx.Client(base_url=self.url, timeout=endpoints.timeout, trust_env=False)

    def empty_cache(self) -> None:
        """Load the model if need be, and overwrite its cache with a text whose first token starts no chat."""
        self._one_token("/api/generate", {"raw": True, "prompt": "0"})

    def read(self, messages: Messages) -> None:
        """Leave `messages` in the cache, as a conversation that had come this far would have."""
        self._one_token("/api/chat", {"messages": messages})

    def first_token(self, messages: Messages) -> float:
        """The seconds to the first text of the reply, or to its end if it has none. The rest is not read."""
        started = time.perf_counter()
        with self._client.stream("POST", "/api/chat", json=self._body | {"messages": messages}) as response:
            chunks = map(json.loads, response.raise_for_status().iter_lines())
            chunk = next(it for it in chunks if "error" in it or it["done"] or it["message"]["content"].strip())
            seconds = time.perf_counter() - started
        if "error" in chunk:
            raise RuntimeError(chunk["error"])
        time.sleep(SETTLE_SECONDS)
        return seconds

    def require_loaded(self) -> None:
        loaded = self._client.get("/api/ps").raise_for_status().json()["models"]
        if not any((it["digest"], it["context_length"]) == (self.info.digest, self.info.window) for it in loaded):
            raise RuntimeError("The model was unloaded, or loaded again with another window, while it was timed.")

    def close(self) -> None:
        self._client.close()

    def _one_token(self, path: str, content: dict[str, Any]) -> None:
        brief = {"stream": False, "options": self._body["options"] | {"num_predict": 1}}
        self._client.post(path, json=self._body | brief | content).raise_for_status()
