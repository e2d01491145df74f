"""Ollama. Every call to one model carries the same load settings, and the server may never cut a prompt in silence."""

import contextlib
from collections.abc import Generator
from typing import Any

from msgspec import Struct

from langquant.downloads import Progress
from langquant.errors import ModelError
from langquant.models.base import Ending, Endpoints, ModelInfo, Request
from langquant.models.reasoning import Answer, Logprob
from langquant.models.transport import Connection, Hints, RefusedError, split_address, without_login
from langquant.tokens import Counter

_DEFAULT_PORT = 11434

_HINTS = Hints(
    down="Start it with `ollama serve`, point `ollama_url=` at it, "
    "or use `main_model='hf:OWNER/REPO'`, which needs no server.",
    address="Check that `ollama_url=` is the address of an Ollama server, such as 127.0.0.1:11434.",
    key="Check `ollama_url=`; behind a proxy with a login, write it as https://USER:PASSWORD@HOST.",
    window="raise `num_ctx=`",
    missing="Get it with `ollama pull {model}`, or choose one from `ollama list`.",
)


class _Version(Struct):
    version: str = ""


class _Tag(Struct):
    name: str = ""
    digest: str = ""


class _Tags(Struct):
    models: list[_Tag] | None = None


class _Shown(Struct):
    model_info: dict[str, Any] | None = None
    remote_host: str = ""


class _Message(Struct):
    content: str = ""
    thinking: str = ""


class _Chunk(Struct):
    """A line from /api/chat, which fills `message`, or from /api/generate, which fills `response`."""

    message: _Message | None = None
    response: str = ""
    thinking: str = ""
    logprobs: list[Logprob] | None = None
    done: bool = False
    done_reason: str = "stop"
    prompt_eval_count: int | None = None
    eval_count: int | None = None


class _PullStatus(Struct):
    status: str = ""
    total: int | None = None
    completed: int = 0


class OllamaModel:
    def __init__(self, name: str, endpoints: Endpoints, window: int) -> None:
        self._name = name
        self._wanted = window
        self._server = _connect(endpoints)
        self._info: ModelInfo | None = None
        self._has_merges = False
        self._counter: Counter | None = None

    def info(self) -> ModelInfo:
        if self._info is None:
            metadata = self._metadata(verbose=False)
            self._has_merges = metadata.get("tokenizer.ggml.model") == "gpt2"
            trained = metadata.get(f"{metadata.get('general.architecture')}.context_length")
            version = self._server.ask_if_known(f"{self._server.url}/api/version", _Version) or _Version()
            window = min(self._wanted, trained) if isinstance(trained, int) and trained > 0 else self._wanted
            self._info = ModelInfo(f"ollama {version.version}".strip(), self._digest(), window)
        return self._info

    def counter(self) -> Counter | None:
        info = self.info()
        if self._counter is None and self._has_merges:
            from langquant.tokens import load

            # A window too small for the probe says nothing about the tokenizer, so that outcome is not remembered.
            with contextlib.suppress(RefusedError):
                self._counter = load.once_per_model(info.server, info.digest, self._rebuild_counter)
        return self._counter

    def wire(self, request: Request) -> tuple[str, dict[str, Any]]:
        body = self._body(request.max_tokens, request.temperature, request.seed)
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": request.logprobs}
        if request.schema is not None:
            # Before Ollama 0.31.2, /api/chat with think:false applies no grammar to a thinking model such as qwen3.5.
            body |= {"system": request.system, "prompt": request.prompt, "format": request.schema}
            return f"{self._server.url}/api/generate", body
        body["messages"] = [{"role": "system", "content": request.system}, {"role": "user", "content": request.prompt}]
        return f"{self._server.url}/api/chat", body

    def stream(self, request: Request) -> Generator[str | Ending]:
        return self._stream(*self.wire(request))

    def close(self) -> None:
        self._server.close()

    def _stream(self, url: str, body: dict[str, Any]) -> Generator[str | Ending]:
        answer = Answer()
        with contextlib.closing(self._server.lines(url, body, model=self._name)) as lines:
            for line in lines:
                chunk = self._server.decode(line, _Chunk)
                message = chunk.message or _Message(chunk.response, chunk.thinking)
                yield from answer.add(message.content, chunk.logprobs)
                if message.thinking:
                    answer.skip_reasoning()
                if chunk.done and chunk.done_reason in ("stop", "length"):
                    yield from answer.finish()
                    cut = chunk.done_reason == "length"
                    yield Ending(cut, chunk.prompt_eval_count, chunk.eval_count, tuple(answer.logprobs))
                    return
        raise self._server.stopped_early()

    def _rebuild_counter(self) -> Counter | None:
        from langquant.tokens import gguf, load

        metadata = self._metadata(verbose=True)

        def probe_counts() -> list[int]:
            """Ollama has no route that counts, but it reports the length of a prompt that it has read."""
            body = self._body(1, 0.0, None) | {"stream": False, "raw": True, "prompt": gguf.PROBE}
            read = self._server.ask(f"{self._server.url}/api/generate", _Chunk, body, model=self._name)
            # The count includes the token that starts a text. Where the file is silent, the family decides on that.
            starts = metadata.get("tokenizer.ggml.add_bos_token")
            return [(read.prompt_eval_count or 0) - extra for extra in ((0, 1) if starts is None else (bool(starts),))]

        return load.from_metadata(self._name, metadata, probe_counts)

    def _body(self, max_tokens: int, temperature: float, seed: int | None) -> dict[str, Any]:
        # To Ollama, a `num_predict` under 1 is no limit, and a change of `num_ctx` or `shift` is a reason to reload.
        options = {"num_ctx": self.info().window, "num_predict": max(max_tokens, 1), "temperature": temperature}
        if seed is not None:
            options["seed"] = seed
        fixed = {"stream": True, "think": False, "truncate": False, "shift": False}
        return {"model": self._name, **fixed, "options": options}

    def _metadata(self, *, verbose: bool) -> dict[str, Any]:
        # The server forwards even a question about a cloud model, so such a name is refused before any is asked.
        if ":" in self._name and self._name.lower().endswith((":cloud", "-cloud")):
            raise self._remote()
        body = {"model": self._name, "verbose": verbose}
        shown = self._server.ask(f"{self._server.url}/api/show", _Shown, body, model=self._name)
        if shown.remote_host:
            raise self._remote()
        return shown.model_info or {}

    def _digest(self) -> str:
        tags = self._server.ask_if_known(f"{self._server.url}/api/tags", _Tags) or _Tags()
        names = (self._name.lower(), f"{self._name.lower()}:latest")
        return next((tag.digest for tag in tags.models or () if tag.name.lower() in names), "")

    def _remote(self) -> ModelError:
        return ModelError(
            f"{self._name} is a cloud model: Ollama would send the conversation to another machine.",
            "Choose a local model from `ollama list`, or name a remote server with openai:NAME and `base_url=`.",
        )


def pull(name: str, endpoints: Endpoints, progress: Progress | None = None) -> None:
    """Have the server download a model. An interrupted pull goes on from where it stopped."""
    server = _connect(endpoints)
    hint = f"Check the name and the network; `ollama pull {name}` goes on from where this stopped."
    try:
        with contextlib.closing(server.lines(f"{server.url}/api/pull", {"model": name, "stream": True})) as lines:
            for line in lines:
                step = server.decode(line, _PullStatus)
                if step.status == "success":
                    return
                if progress:
                    progress(step.status, step.completed, step.total)
    except RefusedError as error:
        raise ModelError(f"Could not pull {name}. {error.message}", hint) from error
    finally:
        server.close()
    raise ModelError(f"The download of {name} stopped before it was complete.", hint)


def parse_host(host: str) -> str:
    """The URL that Ollama's own command takes an OLLAMA_HOST to mean, except that a bad port is an error."""
    text = host.strip().strip("\"'").strip()
    scheme, explicit, rest = text.partition("://")
    if not explicit:
        scheme, rest = "http", text
    address, slash, path = rest.partition("/")
    if not address or (address.startswith(":") and address.count(":") == 1):
        address = f"127.0.0.1{address}"
    elif address.count(":") > 1 and not {"[", "@"} & set(address):
        address = f"[{address}]"
    parts = split_address(f"{scheme}://{address}{slash}{path}")
    if parts is None:
        raise ModelError(f"{without_login(text)!r} is not a server's address.", _HINTS.address)
    # A server told to listen everywhere is reached on loopback; Windows cannot connect to 0.0.0.0.
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname or "", parts.hostname or "")
    port = parts.port or ({"http": 80, "https": 443}[parts.scheme] if explicit else _DEFAULT_PORT)
    login = "".join(parts.netloc.rpartition("@")[:2])
    return f"{parts.scheme}://{login}{f'[{name}]' if ':' in name else name}:{port}{parts.path.rstrip('/')}"


def _connect(endpoints: Endpoints) -> Connection:
    """`api_key` belongs to the server at `base_url`, and is not shown to this one."""
    return Connection("Ollama", parse_host(endpoints.ollama_url), _HINTS, endpoints.timeout)
