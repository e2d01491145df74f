"""Servers that speak OpenAI's chat protocol. Only one known to be llama.cpp or vLLM is sent anything beyond it."""

import contextlib
from collections.abc import Generator
from typing import Any

from msgspec import Struct, field

from langquant.errors import ModelError
from langquant.models.base import Ending, Endpoints, ModelInfo, Request
from langquant.models.reasoning import Answer, Logprob
from langquant.models.transport import Connection, Hints, RefusedError, split_address, without_login
from langquant.text import storable
from langquant.tokens import Counter

_HINTS = Hints(
    down="Start it, correct `base_url=`, or use `ollama serve` or `main_model='hf:OWNER/REPO'` instead.",
    address="Give `base_url=` the address of an OpenAI-compatible server, such as http://127.0.0.1:8080/v1.",
    key="Set `api_key=` to the key that the server expects.",
    window="start the server with a larger context",
    missing="Load {model} there, or use a name that the server lists under /v1/models.",
)


class _Listed(Struct):
    id: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None
    context_length: int | None = None


class _Listing(Struct):
    data: list[_Listed] | None = None


class _Slot(Struct):
    n_ctx: int = 0


class _Props(Struct):
    """What llama.cpp says of itself."""

    default_generation_settings: _Slot
    build_info: str = ""


class _Tokens(Struct):
    tokens: list[int]


class _Delta(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None


class _Logprobs(Struct):
    content: list[Logprob] | None = None


class _Choice(Struct):
    delta: _Delta = field(default_factory=_Delta)
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class OpenAIModel:
    def __init__(self, name: str, server: Connection, window: int) -> None:
        self._name = name
        self._server = server
        self._root = server.url.removesuffix("/v1")
        self._wanted = window
        self._info: ModelInfo | None = None
        self._counter: Counter | None = None

    def info(self) -> ModelInfo:
        if self._info is None:
            listing = self._server.ask_if_known(f"{self._server.url}/models", _Listing) or _Listing()
            listed = next((model for model in listing.data or () if model.id == self._name), _Listed())
            if listed.owned_by == "vllm":
                server, window = "vllm", listed.max_model_len
            elif props := self._server.ask_if_known(f"{self._root}/props", _Props):
                server, window = f"llama.cpp {props.build_info}".strip(), props.default_generation_settings.n_ctx
            else:
                server, window = "openai-compatible", listed.max_model_len or listed.context_length
            self._info = ModelInfo(server, "", min(self._wanted, window or self._wanted))
        return self._info

    def counter(self) -> Counter | None:
        """Counts by asking the server, so it cannot be found again by name once the server is gone."""
        if self._counter is None and self._is_known():
            from langquant.tokens import gguf, load

            with contextlib.suppress(RefusedError):
                name = load.counter_name(self._name.rpartition("/")[2], repr(self.tokenize(gguf.PROBE)).encode())
                self._counter = Counter(name, self._count, additive=load.adds_up(self._count))
        return self._counter

    def tokenize(self, text: str) -> list[int]:
        if self.info().server == "vllm":
            body = {"model": self._name, "prompt": storable(text), "add_special_tokens": False}
        else:
            body = {"model": self._name, "content": storable(text), "add_special": False}
        return self._server.ask(f"{self._root}/tokenize", _Tokens, body).tokens

    def wire(self, request: Request) -> tuple[str, dict[str, Any]]:
        body: dict[str, Any] = {
            "model": self._name,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_tokens": max(request.max_tokens, 1),
            "temperature": request.temperature,
        }
        if self._is_known():
            body["chat_template_kwargs"] = {"enable_thinking": False}
        if request.seed is not None:
            body["seed"] = request.seed
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": request.logprobs}
        if request.schema is not None:
            schema = {"name": "answer", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        body["messages"] = [{"role": "system", "content": request.system}, {"role": "user", "content": request.prompt}]
        return f"{self._server.url}/chat/completions", body

    def stream(self, request: Request) -> Generator[str | Ending]:
        answer, usage, reason = Answer(), _Usage(), None
        with contextlib.closing(self._server.lines(*self.wire(request), model=self._name)) as lines:
            for line in lines:
                if line.startswith((b":", b"event:", b"id:", b"retry:")):
                    continue
                data = line.removeprefix(b"data:").strip()
                if data == b"[DONE]":
                    break
                chunk = self._server.decode(data, _Chunk)
                usage = chunk.usage or usage
                for choice in chunk.choices or ():
                    yield from answer.add(choice.delta.content, choice.logprobs.content if choice.logprobs else None)
                    if choice.delta.reasoning_content or choice.delta.reasoning:
                        answer.skip_reasoning()
                    reason = choice.finish_reason or reason
        if reason in (None, "abort", "error"):
            raise self._server.stopped_early()
        if reason == "content_filter":
            raise ModelError("The server's content filter stopped the answer.", "Reword the message.")
        yield from answer.finish()
        yield Ending(reason == "length", usage.prompt_tokens, usage.completion_tokens, tuple(answer.logprobs))

    def close(self) -> None:
        self._server.close()

    def _count(self, text: str) -> int:
        return len(self.tokenize(text))

    def _is_known(self) -> bool:
        return self.info().server.startswith(("llama.cpp", "vllm"))


def connect(endpoints: Endpoints) -> Connection:
    """A bare HOST:PORT means http://HOST:PORT/v1."""
    url, key = endpoints.base_url.strip().rstrip("/"), endpoints.api_key.strip()
    if not url:
        raise ModelError("An openai: model needs the address of its server.", _HINTS.address)
    parts = split_address(url if "://" in url else f"http://{url}")
    if parts is None:
        raise ModelError(f"{without_login(url)!r} is not a server's address.", _HINTS.address)
    if not (key.isascii() and key.isprintable()):
        raise ModelError("The API key has characters that an HTTP header cannot hold.", _HINTS.key)
    path = parts.path.removesuffix("/chat/completions") or "/v1"
    return Connection("the model server", f"{parts.scheme}://{parts.netloc}{path}", _HINTS, endpoints.timeout, key)
