"""Runs in the peers' environment, where `langquant` is the original. Answers each line of JSON with another."""

import contextlib
import functools
import importlib
import importlib.metadata
import io
import json
import sqlite3
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any
from unittest import mock

original: Any = importlib.import_module("langquant.core")

#: In place of the original's 30 s, which a CPU often overruns.
TIMEOUT = 900
#: The original cuts its scaffold at four characters a token. This budget lets it show every item.
UNCUT = 10**6


def versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in ("langquant", "langgraph-checkpoint-sqlite")}


def scaffold(state: dict[str, Any]) -> str:
    return str(original.ConversationState(**state).to_scaffold(UNCUT))


def update(
    state: dict[str, Any], user: str, assistant: str, model: str, url: str, options: dict[str, Any]
) -> dict[str, Any]:
    """Time the original's update. Its request gets `options`, lest the server reload the model for another window."""
    answers = []
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(request: urllib.request.Request, timeout: float) -> io.BytesIO:
        assert isinstance(request.data, bytes)
        body = json.loads(request.data)
        request.data = json.dumps(body | {"shift": False, "options": body["options"] | options}).encode()
        with opener.open(request, timeout=TIMEOUT) as response:
            answers.append(response.read())
        return io.BytesIO(answers[-1])

    held = original.ConversationState(**state)
    with mock.patch("urllib.request.urlopen", send), contextlib.redirect_stdout(io.StringIO()) as complaint:
        started = time.perf_counter()
        delta = original.extract_state_delta(held, user, assistant, model, url)
        original.apply_delta(held, delta)
        seconds = time.perf_counter() - started
    if not answers:
        raise RuntimeError(complaint.getvalue())
    return {"seconds": seconds, "generated": json.loads(answers[0])["eval_count"], "empty": not delta}


class Checkpoints:
    """One thread of LangGraph's SqliteSaver, with one checkpoint a turn: the least that a graph would write."""

    def __init__(self, path: str) -> None:
        self._base = importlib.import_module("langgraph.checkpoint.base")
        self._path, self._connection = Path(path), sqlite3.connect(path)
        self._saver = importlib.import_module("langgraph.checkpoint.sqlite").SqliteSaver(self._connection)
        self._config = {"configurable": {"thread_id": "bench", "checkpoint_ns": ""}}

    def put(self, state: dict[str, Any]) -> None:
        checkpoint = self._base.empty_checkpoint() | {"channel_values": state}
        self._config = self._saver.put(self._config, checkpoint, {"source": "loop", "step": state["turn"]}, {})

    def size(self) -> int:
        self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return self._path.stat().st_size


def serve() -> None:
    checkpoints = functools.cache(Checkpoints)
    functions: dict[str, Any] = {
        "versions": versions,
        "scaffold": scaffold,
        "update": update,
        "checkpoint": lambda path, state: checkpoints(path).put(state),
        "checkpoints_size": lambda path: checkpoints(path).size(),
    }
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            answer = {"result": functions[name](**arguments)}
        except Exception as error:
            answer = {"error": repr(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
