"""`langquant serve`, as a process of its own: what it adds to the first token, and what it saves a long chat."""

import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import synthetic
from bench import Bench
from results import Result, faster, slower
from script import Script, chat_messages
from server import SETTLE_SECONDS, WINDOW, Messages

from langquant import LangQuantSession
from langquant.state import Exchange

#: The role markers that a ChatML template puts around one message.
_MARKER_TOKENS = 5
_NAMED = {"X-LangQuant-Session": "bench"}


class Served:
    """The command, with a client."""

    def __init__(self, store: Path, *flags: str, port: int = 0) -> None:
        command = [sys.executable, "-m", "langquant", "serve", "--store", str(store), "--listen", f"127.0.0.1:{port}"]
        self.process = subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True)
        lines = iter(self.process.stderr or ())
        self.url = next(line for line in lines if " is at " in line).split()[3]
        self.log: list[str] = []
        threading.Thread(target=self.log.extend, args=(lines,), daemon=True).start()
        self.client = httpx.Client(base_url=self.url, timeout=None, trust_env=False)

    def close(self) -> None:
        self.client.close()
        self.process.terminate()
        self.process.wait()


class _Instant(BaseHTTPRequestHandler):
    """As much of Ollama as the proxy asks for."""

    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        text = self.server.answer(body["messages"]) if "messages" in body else ""
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(
                json.dumps({"message": {"role": "assistant", "content": text}, "done": True, "models": []}).encode()
            )

    do_GET = do_POST

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def instant_upstream(answer: Any) -> Iterator[str]:
    """The address of a server whose reply is `answer(messages)`."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *_: object) -> None:
            """A proxy that was killed has sent half a request."""

    with Server(("127.0.0.1", 0), _Instant) as server:
        server.answer = answer
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def turn(client: httpx.Client, body: dict[str, Any], headers: dict[str, str]) -> tuple[float, str, dict[str, Any]]:
    """The seconds to the first text, the reply, and the last line."""
    content, first, text = json.dumps(body).encode(), 0.0, ""
    started = time.perf_counter()
    with client.stream("POST", "/api/chat", content=content, headers=headers) as response:
        for line in map(json.loads, response.iter_lines()):
            if "error" in line:
                raise RuntimeError(line["error"])
            text += line["message"]["content"]
            first = first or (time.perf_counter() - started) * bool(text or line["done"])
    return first, text, line


def _said(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def own_time(bench: Bench) -> list[Result]:
    """Two chats with no id, one long and one short, take turns. Each has a full state."""
    (short, long), replies = bench.sizes.histories, {}
    flags = "--updater", "rules", "--budget", str(bench.sizes.chat_budget), "--model", "instant"
    with (
        instant_upstream(lambda messages: replies.get(messages[-1]["content"], "Go on.")) as host,
        contextlib.closing(Served(bench.folder(), *flags, "--host", host)) as served,
    ):
        scripts = [synthetic.exchanges(briefing=short, seed=seed) for seed in (0, 1)]
        histories = [chat_messages(itertools.islice(it, size)) for it, size in zip(scripts, (short, long), strict=True)]
        times: list[list[float]] = [[], []]
        for _ in range(1 + bench.sizes.turns):
            for script, history, seconds in zip(scripts, histories, times, strict=True):
                exchange = next(script)
                replies[exchange.user] = exchange.assistant
                history.append(_said("user", exchange.user))
                took, text, _ = turn(served.client, {"model": "instant", "messages": history}, {})
                history.append(_said("assistant", text))
                seconds.append(took)
                time.sleep(0.5)  # The update runs while the user reads.
    note = (
        f"The long request has {len(json.dumps(histories[1])) / 1e6:.1f} MB. The first, which catches up, is left out."
    )
    note += f" It took {times[1][0]:.0f} s."
    return [slower(f"The proxy's own time, {long:,} turns", times[1][1:], f"{short} turns", times[0][1:], note)]


def _serving(bench: Bench, store: Path) -> contextlib.closing[Served]:
    flags = "--model", bench.model, "--budget", str(bench.sizes.chat_budget), "--num-ctx", str(WINDOW)
    return contextlib.closing(Served(store, *flags, "--host", bench.server.url))


def _ask(bench: Bench, messages: Messages) -> dict[str, Any]:
    options = {"num_ctx": WINDOW, "num_predict": 8, "temperature": 0}
    return {"model": bench.model, "messages": messages, "options": options, "shift": False}


def _timed(bench: Bench, served: Served, history: Messages, cache: Messages | None) -> float:
    """The first token through the proxy, with `cache` or nothing read ahead. It hangs up, so no turn is stored."""
    bench.server.empty_cache() if cache is None else bench.server.read(cache)
    content = json.dumps(_ask(bench, history) | {"options": {"num_ctx": WINDOW}})
    started = time.perf_counter()
    with served.client.stream("POST", "/api/chat", content=content, headers=_NAMED) as response:
        line = json.loads(next(response.iter_lines()))
        seconds = time.perf_counter() - started
    if "error" in line:
        raise RuntimeError(line["error"])
    time.sleep(SETTLE_SECONDS)
    return seconds


def _caught_up(bench: Bench, served: Served, store: Path, history: Messages) -> tuple[Messages, Messages]:
    """Has the proxy take `history` in, untimed. Gives its warm-up, and the prompt that it makes of the last message."""
    body = _ask(bench, [*history[:-1], _said("user", ".")]) | {"options": {"num_ctx": WINDOW}}
    with served.client.stream("POST", "/api/chat", json=body, headers=_NAMED) as response:
        next(response.raise_for_status().iter_lines())
    with LangQuantSession(store=store, session="bench") as session:
        prompt = [_said("system", session.preview(history[-1]["content"])), history[-1]]
        return [_said("system", session.show_state()), _said("user", ".")], prompt


def first_token(bench: Bench) -> list[Result]:
    """Each prompt goes both ways, in alternating order, after the same warm-up."""
    script, store, server = Script(bench), bench.folder(), bench.server
    through, direct = [], []
    with _serving(bench, store) as served:
        for number, history in enumerate(_requests(script.past, script.measured)):
            warm, prompt = _caught_up(bench, served, store, history)
            for by_proxy in (number % 2, not number % 2):
                if by_proxy:
                    through.append(_timed(bench, served, history, warm))
                else:
                    server.read(warm)
                    direct.append(server.first_token(prompt))
    server.require_loaded()
    added = statistics.median(a - b for a, b in zip(through, direct, strict=True))
    note = f"The median of the differences is {added * 1000:.0f} ms."
    return [slower("First token through the proxy", through, "the same prompt, directly", direct, note)]


def long_chat(bench: Bench) -> list[Result]:
    """The same client with and without the proxy. Without it, Ollama cuts the history to its window."""
    store, server, count = bench.folder(), bench.server, bench.sizes.long_chat
    last = count - 1 + bench.sizes.transcript_turns
    case = next(it for it in bench.cases if len(it.turns) >= last)
    asked = _requests(case.turns[: count - 1], case.turns[count - 1 : last])
    cold, warm, sizes = [], [], []

    def tokens(messages: Messages) -> int:
        return sum(server.counter.count(it["content"]) + _MARKER_TOKENS for it in messages)

    with _serving(bench, store) as served:
        for history in asked:
            warm_up, prompt = _caught_up(bench, served, store, history)
            cold.append(_timed(bench, served, history, None))
            warm.append(_timed(bench, served, history, warm_up))
            sizes.append(tokens(prompt))
    server.empty_cache()
    with httpx.Client(base_url=server.url, timeout=None, trust_env=False) as client:
        (their_cold, _, _), (their_warm, _, ending) = (turn(client, _ask(bench, it), {}) for it in asked[:2])
    note = f"Prompt tokens: {min(sizes):,} to {max(sizes):,} against {ending['prompt_eval_count']:,}."
    note += f" The whole history has {tokens(asked[0]):,}."
    return [
        faster(f"From turn {count}, cold", cold, "Ollama directly", [their_cold]),
        faster(f"From turn {count}, warm", warm, "Ollama directly", [their_warm], note),
    ]


def _requests(past: Sequence[Exchange], turns: Sequence[Exchange]) -> list[Messages]:
    return [[*chat_messages([*past, *turns[:at]]), _said("user", it.user)] for at, it in enumerate(turns)]
