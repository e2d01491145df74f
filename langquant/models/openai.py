"""Servers that speak OpenAI's chat protocol. Only one that is recognised is sent anything beyond it."""

import contextlib
import re
from collections.abc import Generator
from typing import Any
from urllib.parse import quote

from msgspec import Struct, field

from langquant.errors import ModelError
from langquant.models.base import Ending, Endpoints, ModelInfo, Request
from langquant.models.prefix import HYBRID, WARM_TOKENS, shared_start
from langquant.models.reasoning import Answer, Logprob
from langquant.models.transport import (
    Connection,
    DeniedError,
    Hints,
    RefusedError,
    T,
    is_loopback,
    split_address,
    without_login,
)
from langquant.text import storable
from langquant.tokens import Counter

_HINTS = Hints(
    down="Start it, correct `base_url=`, or use `ollama serve` or `main_model='hf:OWNER/REPO'` instead.",
    address="Give `base_url=` the address of an OpenAI-compatible server, such as http://127.0.0.1:8080/v1.",
    key="Set `api_key=` to the key that the server expects.",
    window="start the server with a larger context",
    missing="Load {model} there, or use a name that the server lists under /v1/models.",
)

#: A request still means the same without these, or nearly, so one that a server says it does not take is left out.
_DISPENSABLE = ("temperature", "presence_penalty", "frequency_penalty", "seed", "stream_options", "reasoning_effort")
_NOT_TAKEN = re.compile(r"unsupported|not support|unknown|unrecognized|not permitted", re.IGNORECASE)

#: By server, its name for the penalty on repetition that is not part of the protocol.
_REPEAT_PENALTY = {"llama.cpp": "repeat_penalty", "lmstudio": "repeat_penalty", "vllm": "repetition_penalty"}


class _Meta(Struct):
    n_ctx_train: int = 0


class _Listed(Struct):
    id: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None
    context_length: int | None = None
    meta: _Meta | None = None


class _Listing(Struct):
    data: list[_Listed] | None = None


class _Slot(Struct):
    n_ctx: int = 0


class _Props(Struct):
    """What llama.cpp says of itself."""

    default_generation_settings: _Slot
    build_info: str = ""


class _Config(Struct):
    context_length: int | None = None


class _Instance(Struct):
    id: str
    config: _Config


class _StudioModel(Struct):
    key: str
    loaded_instances: list[_Instance]
    architecture: str | None = None


class _Studio(Struct):
    """What LM Studio says of its models."""

    models: list[_StudioModel]


class _Rendered(Struct):
    prompt: str


class _Tokens(Struct):
    tokens: list[int]


class _Delta(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None


class _Logprobs(Struct):
    content: list[Logprob] | None = None


class _Choice(Struct):
    delta: _Delta = field(default_factory=_Delta)
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Spent(Struct):
    reasoning_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: _Spent | None = None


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
        self._not_taken: set[str] = set()
        self._architecture = name
        self._longest = 0

    def info(self) -> ModelInfo:
        if self._info is None:
            server, window = self._recognise()
            self._info = ModelInfo(server, "", min(self._wanted, window or self._wanted), self._longest)
        return self._info

    def counter(self) -> Counter | None:
        """Counts by asking the server, so it cannot be found again by name once the server is gone."""
        if self._counter is None and self._kind() in ("llama.cpp", "vllm"):
            from langquant.tokens import gguf, load

            with contextlib.suppress(RefusedError):
                name = load.counter_name(self._name.rpartition("/")[2], repr(self.tokenize(gguf.PROBE)).encode())
                self._counter = Counter(name, self._count, additive=load.adds_up(self._count))
        return self._counter

    def tokenize(self, text: str) -> list[int]:
        if self._kind() == "vllm":
            body = {"model": self._name, "prompt": storable(text), "add_special_tokens": False}
        else:
            body = {"model": self._name, "content": storable(text), "add_special": False}
        return self._server.ask(f"{self._root}/tokenize", _Tokens, body).tokens

    def route(self) -> tuple[Connection, str]:
        return self._server, self._name

    def wire(self, request: Request) -> tuple[str, dict[str, Any]]:
        body: dict[str, Any] = {
            "model": self._name,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_completion_tokens" if "max_tokens" in self._not_taken else "max_tokens": max(request.max_tokens, 1),
            "temperature": request.temperature,
        }
        if self._kind() in ("llama.cpp", "vllm"):
            body["chat_template_kwargs"] = {"enable_thinking": False}
        if "gpt-oss" in self._name.lower():
            body["reasoning_effort"] = "low"
        if not request.penalties:
            body |= {"presence_penalty": 0, "frequency_penalty": 0}
            if self._kind() in _REPEAT_PENALTY:
                body[_REPEAT_PENALTY[self._kind()]] = 1
        if request.seed is not None:
            body["seed"] = request.seed
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": request.logprobs}
        if request.schema is not None:
            schema = {"name": "answer", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        body["messages"] = [{"role": "system", "content": request.system}, {"role": "user", "content": request.prompt}]
        return f"{self._server.url}/chat/completions", {key: body[key] for key in body if key not in self._not_taken}

    def stream(self, request: Request) -> Generator[str | Ending]:
        answer, usage, reason, spoke, refused = Answer(), _Usage(), None, False, False
        with contextlib.closing(self._chunks(request)) as chunks:
            for chunk in chunks:
                usage = chunk.usage or usage
                for choice in chunk.choices or ():
                    delta = choice.delta
                    yield from answer.add(delta.content, choice.logprobs.content if choice.logprobs else None)
                    if delta.reasoning_content or delta.reasoning:
                        answer.skip_reasoning()
                    spoke, refused = spoke or bool(delta.content), refused or bool(delta.refusal)
                    reason = choice.finish_reason or reason
        # The words of a refusal are the model's, and may quote the message.
        if refused:
            raise ModelError("The model refused to answer.", "Reword the message.")
        if reason == "content_filter":
            raise ModelError("The server's content filter stopped the answer.", "Reword the message.")
        reasoned = answer.reasoned or bool((usage.completion_tokens_details or _Spent()).reasoning_tokens)
        if not (spoke or reasoned or usage.completion_tokens):
            raise self._server.said_nothing()
        if reason in (None, "abort", "error"):
            raise self._server.stopped_early()
        yield from answer.finish()
        yield Ending(reason == "length", usage.prompt_tokens, usage.completion_tokens, tuple(answer.logprobs), reasoned)

    def warms(self) -> bool:
        """A hybrid model needs a raw prompt. An unknown server elsewhere may keep no cache, and charge for the call."""
        kind, hybrid = self._kind(), HYBRID.search(self._architecture.lower())
        return kind == "llama.cpp" or (not hybrid and (kind != "openai-compatible" or is_loopback(self._root)))

    def warm(self, request: Request) -> None:
        if self._kind() == "llama.cpp":
            rendered = self._server.ask(f"{self._root}/apply-template", _Rendered, self.wire(request)[1]).prompt
            if start := shared_start(rendered, request.system):
                body = {"model": self._name, "prompt": start, "n_predict": WARM_TOKENS, "ignore_eos": True}
                self._server.ask(f"{self._root}/completion", dict, body)
        elif self.warms():
            list(self.stream(request))

    def close(self) -> None:
        self._server.close()

    def _chunks(self, request: Request) -> Generator[_Chunk]:
        while True:
            url, body = self.wire(request)
            try:
                with contextlib.closing(self._server.lines(url, body, model=self._name)) as lines:
                    for line in lines:
                        if not (data := event_data(line)):
                            continue
                        if data == b"[DONE]":
                            break
                        # Once the answer has begun, the request cannot be sent again.
                        body = {}
                        yield self._server.decode(data, _Chunk)
                return
            except RefusedError as error:
                if not (fields := _fields_refused(error.reason) & body.keys()):
                    raise
                self._not_taken |= fields

    def _recognise(self) -> tuple[str, int | None]:
        """The server's name, and the model's window if it gives one."""
        listing = self._server.ask_if_known(f"{self._server.url}/models", _Listing) or _Listing()
        listed = next((model for model in listing.data or () if model.id == self._name), _Listed())
        if listing.data and len(listing.data) == 1:  # llama.cpp answers to any name.
            self._longest = (listing.data[0].meta or _Meta()).n_ctx_train
        if listed.owned_by == "vllm":
            return "vllm", listed.max_model_len
        if props := self._ask_aside("/props", _Props):
            if not props.default_generation_settings.n_ctx:
                # A router describes itself, unless it is asked about one of its models.
                props = self._server.ask(f"{self._root}/props?model={quote(self._name, safe='')}", _Props)
            return f"llama.cpp {props.build_info}".strip(), props.default_generation_settings.n_ctx
        if model := self._in_studio():
            if not model.loaded_instances:
                # LM Studio chooses the window when it loads a model, which it does at the first request.
                body = {"model": self._name, "max_tokens": 1, "messages": [{"role": "user", "content": "."}]}
                self._server.ask(f"{self._server.url}/chat/completions", _Chunk, body, model=self._name)
                model = self._in_studio() or model
            instances = [it for it in model.loaded_instances if it.id == self._name] or model.loaded_instances
            window = min(filter(None, (it.config.context_length for it in instances)), default=None)
            self._architecture = model.architecture or self._name
            return "lmstudio", window
        return "openai-compatible", listed.max_model_len or listed.context_length

    def _in_studio(self) -> _StudioModel | None:
        models = (self._ask_aside("/api/v1/models", _Studio) or _Studio([])).models
        return next((it for it in models if self._name in (it.key, *(one.id for one in it.loaded_instances))), None)

    def _ask_aside(self, path: str, shape: type[T]) -> T | None:
        """A route of one kind of server. A gateway may deny access to it, where others say that they have none."""
        with contextlib.suppress(DeniedError):
            return self._server.ask_if_known(self._root + path, shape)
        return None

    def _count(self, text: str) -> int:
        return len(self.tokenize(text))

    def _kind(self) -> str:
        return self.info().server.split()[0]


def event_data(line: bytes) -> bytes:
    """Empty for a line of a stream of events that has none."""
    return b"" if line.startswith((b":", b"event:", b"id:", b"retry:")) else line.removeprefix(b"data:").strip()


def _fields_refused(reason: str) -> set[str]:
    if "max_completion_tokens" in reason and _NOT_TAKEN.search(reason):
        return {"max_tokens"}
    # Some servers spell the fields in camel case.
    words = re.findall(r"[a-z]+", reason.lower().replace("_", "")) if _NOT_TAKEN.search(reason) else []
    return {name for name in _DISPENSABLE if name.replace("_", "") in words}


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
