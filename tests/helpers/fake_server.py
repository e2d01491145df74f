"""A scripted model server on loopback that speaks Ollama's and OpenAI's protocols and records every request.

    with FakeServer() as server:
        server.script("Hello.", Reply("Cut o", ending="length"), Reply(status=500, error="out of memory"))
        server.responder = lambda call: "{}" if call.schema else f"You said {call.prompt}"  # after the script
        ...  # Ollama at server.url, OpenAI at server.base_url
        assert server.calls[0].system == "..."

With neither a script nor a responder left, a call gets HTTP 500.
"""

import json
import re
import secrets
import select
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langquant.models.base import Endpoints

GENERATING = ("/api/chat", "/api/generate", "/v1/chat/completions")


@dataclass
class Reply:
    #: A string is streamed word by word, a list piece by piece.
    text: str | list[str] = ""
    #: "stop" or "length"; "early" ends the stream with no last chunk, and "drop" breaks the connection.
    ending: str = "stop"
    #: Sent before the text, in the protocol's field for reasoning.
    thinking: str = ""
    #: Tool calls, as (name, arguments), sent after the text. In OpenAI's protocol they come in fragments.
    calls: list[tuple[str, dict]] = field(default_factory=list)
    #: With a status other than 200, the whole answer; otherwise an error line after the text.
    error: str = ""
    status: int = 200
    #: Sent as they are in place of all the above but `status`.
    raw: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)
    #: Seconds before each piece.
    delay: float = 0.0
    #: Go silent after this many pieces until `server.release` is set or the client hangs up.
    hold_after: int | None = None


@dataclass
class Call:
    path: str
    raw: bytes
    headers: dict[str, str] = field(repr=False)

    @property
    def body(self):
        return json.loads(self.raw or b"{}")

    @property
    def model(self):
        return self.body.get("model")

    @property
    def system(self):
        return self.body["messages"][0].get("content", "") if "messages" in self.body else self.body.get("system", "")

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"] if "messages" in self.body else self.body["prompt"]

    @property
    def schema(self):
        return self.body.get("format") or self.body.get("response_format", {}).get("json_schema", {}).get("schema")


class FakeServer:
    def __init__(self, responder=None, *, missing=(), window=32768):
        #: Takes a `Call` and gives a string or a `Reply`.
        self.responder = responder
        #: Every model exists but these, until they are pulled.
        self.missing = set(missing)
        self.model_info = {"general.architecture": "fake", "fake.context_length": window}
        #: By path, what to answer in place of the usual: JSON, a `Reply`, or a function from a `Call` to either.
        self.routes = {}
        self.requests = []
        self.holding, self.release, self.hung_up = threading.Event(), threading.Event(), threading.Event()
        self._script = deque()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.fake = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.base_url = f"{self.url}/v1"
        self.endpoints = Endpoints(ollama_url=self.url, base_url=self.base_url, timeout=20)
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()

    @property
    def calls(self):
        """The requests that asked a model for text."""
        return [call for call in self.requests if call.path in GENERATING]

    def script(self, *replies):
        self._script.extend(replies)

    def close(self):
        """After this, connections to `url` are refused."""
        self.release.set()
        self._http.shutdown()
        self._http.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def answer(self, call):
        if call.path in self.routes:
            route = self.routes[call.path]
            return route(call) if callable(route) else route
        if call.path == "/api/pull":
            self.missing.discard(call.model)
            layer = {"status": "pulling 0123abcd", "total": 100}
            steps = [{"status": "pulling manifest"}, layer, layer | {"completed": 100}, {"status": "success"}]
            return Reply(raw=b"".join(map(_line, steps)))
        if call.model in self.missing:
            return Reply(status=404, error=f"model '{call.model}' not found")
        if call.path in GENERATING:
            if not self._script and self.responder is None:
                return Reply(status=500, error="the fake server's script has run dry")
            reply = self._script.popleft() if self._script else self.responder(call)
            return Reply(reply) if isinstance(reply, str) else reply
        known = sorted({earlier.model for earlier in self.requests if earlier.model} - self.missing)
        return {
            "/api/version": {"version": "0.24.0"},
            "/api/tags": {"models": [{"model": name, "digest": name.encode().hex().ljust(64, "0")} for name in known]},
            "/api/show": {"model_info": self.model_info},
            "/v1/models": {"data": [{"id": name} for name in known]},
        }.get(call.path, Reply(status=404, raw=b"404 page not found"))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        fake = self.server.fake
        call = Call(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))), dict(self.headers))
        fake.requests.append(call)
        reply = fake.answer(call)
        if not isinstance(reply, Reply):
            reply = Reply(raw=_line(reply))
        try:
            self.send_response(reply.status)
            for header in (reply.headers | {"Transfer-Encoding": "chunked", "Connection": "close"}).items():
                self.send_header(*header)
            self.end_headers()
            for block in self._blocks(call, reply):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(block), block))
            if reply.ending != "drop":
                self.wfile.write(b"0\r\n\r\n")
        except ConnectionError:
            fake.hung_up.set()

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass

    def _blocks(self, call, reply):
        openai = call.path.startswith("/v1/")
        frame, chunk = (_event, _openai_chunk) if openai else (_line, _ollama_chunk)
        error = {"error": {"message": reply.error} if openai else reply.error}
        if reply.raw is not None or reply.status != 200:
            yield _line(error) if reply.raw is None else reply.raw
            return
        if reply.thinking:
            yield frame(chunk(call, thinking=reply.thinking))
        pieces = re.findall(r"\s*\S+|\s+", reply.text) if isinstance(reply.text, str) else reply.text
        for index, piece in enumerate(pieces):
            self._pause(reply, index)
            yield frame(chunk(call, text=piece))
        for index, (name, arguments) in enumerate(reply.calls):
            yield from map(frame, (_openai_call if openai else _ollama_call)(call, index, name, arguments))
        self._pause(reply, len(pieces))
        if reply.error:
            yield frame(error)
        elif reply.ending not in ("early", "drop"):
            counts = len(f"{call.system} {call.prompt}".split()), len(pieces)
            ending = "tool_calls" if openai and reply.calls and reply.ending == "stop" else reply.ending
            yield frame(chunk(call, ending=ending, counts=counts))
            if openai:
                yield b"data: [DONE]\n\n"

    def _pause(self, reply, sent):
        fake = self.server.fake
        if sent == reply.hold_after:
            fake.holding.set()
            while not fake.release.is_set():
                self._wait(0.01)
        self._wait(reply.delay)

    def _wait(self, seconds):
        # The request has been read whole, so a readable socket is one that the client has closed.
        if select.select([self.connection], [], [], seconds)[0]:
            raise ConnectionError


def _ollama_chunk(call, text="", thinking="", ending=None, counts=None):
    if call.path == "/api/chat":
        chunk = {"message": {"role": "assistant", "content": text, "thinking": thinking}}
    else:
        chunk = {"response": text, "thinking": thinking}
    if ending:
        return chunk | {"done": True, "done_reason": ending, "prompt_eval_count": counts[0], "eval_count": counts[1]}
    return chunk | {"done": False, "logprobs": _logprobs(call, text or thinking)}


def _openai_chunk(call, text="", thinking="", ending=None, counts=None):
    delta = {"content": text or None, "reasoning_content": thinking or None}
    choice = {"delta": delta, "finish_reason": ending, "logprobs": {"content": _logprobs(call, text or thinking)}}
    usage = counts and {"prompt_tokens": counts[0], "completion_tokens": counts[1], "total_tokens": sum(counts)}
    return {"choices": [choice], "usage": usage}


def _ollama_call(call, index, name, arguments):
    chunk = _ollama_chunk(call)
    function = {"index": index, "name": name, "arguments": arguments}
    chunk["message"]["tool_calls"] = [{"id": _call_id(), "function": function}]
    yield chunk


def _openai_call(call, index, name, arguments):
    first = {"id": _call_id(), "type": "function", "function": {"name": name, "arguments": ""}}
    rest = ({"function": {"arguments": part}} for part in re.findall(".{1,5}", json.dumps(arguments)))
    for fragment in (first, *rest):
        chunk = _openai_chunk(call)
        chunk["choices"][0]["delta"]["tool_calls"] = [{"index": index} | fragment]
        yield chunk


def _call_id():
    return f"call_{secrets.token_hex(4)}"


def _logprobs(call, token):
    if not (token and call.body.get("logprobs")):
        return None
    chosen = {"token": token, "logprob": -0.25}
    return [chosen | {"top_logprobs": [chosen, {"token": "other", "logprob": -2.0}][: call.body["top_logprobs"]]}]


def _line(value):
    """Like the real servers, leave non-ASCII text unescaped. A lone surrogate can only be sent as an escape."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _event(value):
    return b"data: " + _line(value) + b"\n"


def drain(stream):
    """The whole text of a model's stream, and its `Ending`."""
    *pieces, ending = stream
    return "".join(pieces), ending
