"""Ollama. Every call to one model carries the same load settings, and the server may never cut a prompt in silence."""

import contextlib
import re
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from msgspec import Struct, convert, field

from langquant.downloads import Progress
from langquant.errors import ModelError
from langquant.models.base import Ending, Endpoints, ModelInfo, Request
from langquant.models.prefix import WARM_TOKENS, shared_start
from langquant.models.reasoning import Answer, Logprob
from langquant.models.transport import Connection, Hints, RefusedError, split_address, without_login
from langquant.tokens import Counter

if TYPE_CHECKING:
    from langquant.models.ollama_client import Client

_DEFAULT_PORT = 11434

#: Without these, Ollama drops the start of a long prompt, where the scaffold is. The package cannot send them.
NO_SILENT_CUTS = {"truncate": False, "shift": False}

#: Before 0.30, Ollama resumes a hybrid model only from checkpoints that are 1,664 tokens or more apart, even when the
#: prompt continues the cached one. A warm-up cannot add one without reading the whole state again.
_RARE_CHECKPOINTS = re.compile(r"ollama 0\.[12]\d\.")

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


class _Shown(Struct):
    model_info: dict[str, Any] | None = None
    remote_host: str = ""


class _Template(Struct):
    rendered_template: str = ""


class _Rendered(Struct):
    debug: _Template = field(name="_debug_info", default_factory=_Template)


class OllamaModel:
    def __init__(self, name: str, endpoints: Endpoints, window: int) -> None:
        self._name = name
        self._wanted = window
        self._server = connect(endpoints)
        self._info: ModelInfo | None = None
        self._tokenizer_kind: object = None
        self._architecture = ""
        self._hybrid = self._asked = False
        self._counter: Counter | None = None

    def info(self) -> ModelInfo:
        if self._info is None:
            metadata = self._metadata(verbose=False)
            self._tokenizer_kind = metadata.get("tokenizer.ggml.model")
            self._architecture = str(metadata.get("general.architecture"))
            self._hybrid = any(part in key for key in metadata for part in (".ssm.", ".shortconv.", ".wkv."))
            trained = metadata.get(f"{self._architecture}.context_length")
            # The package has no call for this.
            version = self._server.ask_if_known(f"{self._server.url}/api/version", _Version) or _Version()
            longest = max(trained, 0) if isinstance(trained, int) else 0
            window = min(self._wanted, longest or self._wanted)
            self._info = ModelInfo(f"ollama {version.version}".strip(), self._digest(), window, longest)
        return self._info

    def counter(self) -> Counter | None:
        info = self.info()
        if self._counter is None and self._tokenizer_kind:
            from langquant.tokens import load

            # A window too small for the probe says nothing about the tokenizer, so that outcome is not remembered.
            with contextlib.suppress(RefusedError):
                self._counter = load.once_per_model(info.server, info.digest, self._rebuild_counter)
        return self._counter

    def route(self) -> tuple[Connection, str]:
        return self._server, self._name

    def wire(self, request: Request) -> tuple[str, dict[str, Any]]:
        body = self._body(request.max_tokens, request.temperature, request.seed)
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": request.logprobs}
        if not request.penalties:
            body["options"] |= {"presence_penalty": 0, "frequency_penalty": 0, "repeat_penalty": 1}
        if request.schema is not None:
            body["format"] = request.schema
            # Before Ollama 0.31.2, /api/chat with think:false applies no grammar to a thinking model such as qwen3.5.
            if not body["think"]:
                return f"{self._server.url}/api/generate", body | {"system": request.system, "prompt": request.prompt}
        messages = [{"role": "system", "content": request.system}, {"role": "user", "content": request.prompt}]
        return f"{self._server.url}/api/chat", body | {"messages": messages, "tools": []}

    def stream(self, request: Request) -> Generator[str | Ending]:
        self._asked = True
        return self._stream(self.wire(request)[1])

    def warms(self) -> bool:
        return not (_RARE_CHECKPOINTS.match(self.info().server) and self._hybrid)

    def warm(self, request: Request) -> None:
        # The first one is of use even so: it loads the model, and makes what checkpoints there are.
        if self._asked and not self.warms():
            return
        url, body = self.wire(request)
        if not self._hybrid:
            list(self.stream(request))
            return
        # The package can neither ask for the rendered prompt nor pass it on.
        shown = self._server.ask(url, _Rendered, body | {"stream": False, "_debug_render_only": True}, model=self._name)
        if start := shared_start(shown.debug.rendered_template, request.system):
            self._read(start)

    def close(self) -> None:
        self._server.close()

    def _stream(self, body: dict[str, Any]) -> Generator[str | Ending]:
        answer, chatting = Answer(), "messages" in body
        arguments = {key: value for key, value in body.items() if key not in NO_SILENT_CUTS}
        with _client(self._server, NO_SILENT_CUTS, self._name) as client:
            for chunk in client.chat(**arguments) if chatting else client.generate(**arguments):
                text, thinking = (
                    (chunk.message.content, chunk.message.thinking) if chatting else (chunk.response, chunk.thinking)
                )
                yield from answer.add(text, convert(chunk.logprobs or [], list[Logprob], from_attributes=True))
                if thinking:
                    answer.skip_reasoning()
                if chunk.done and chunk.done_reason in ("stop", "length", None):
                    yield from answer.finish()
                    counts = chunk.prompt_eval_count, chunk.eval_count
                    yield Ending(chunk.done_reason == "length", *counts, tuple(answer.logprobs), answer.reasoned)
                    return
        raise self._server.stopped_early()

    def _read(self, text: str) -> int:
        """Have the model read `text`, with no template round it. Gives the server's count, start token included."""
        return (
            next(
                end
                for end in self._stream(self._body(WARM_TOKENS, 0.0, None) | {"raw": True, "prompt": text})
                if isinstance(end, Ending)
            ).prompt_tokens
            or 0
        )

    def _rebuild_counter(self) -> Counter | None:
        from langquant.tokens import gguf, load

        def count_probe() -> int:
            """Ollama has no route that counts, but it reports the length of a prompt that it has read."""
            # A letter is one token, so the rest of its count is what the server adds. The file does not always say.
            return self._read(gguf.PROBE) - (self._read("A") - 1)

        if self._tokenizer_kind not in gguf.KINDS:
            return None
        return load.from_metadata(self._name, self._metadata(verbose=True), count_probe)

    def _body(self, max_tokens: int, temperature: float, seed: int | None) -> dict[str, Any]:
        # To Ollama, a `num_predict` under 1 is no limit, and a change of `num_ctx` or `shift` is a reason to reload.
        options = {"num_ctx": self.info().window, "num_predict": max(max_tokens, 1), "temperature": temperature}
        if seed is not None:
            options["seed"] = seed
        # gpt-oss ignores think:false, and can only be told to think less.
        think = "low" if self._architecture in ("gptoss", "gpt-oss") else False
        return {"model": self._name, "stream": True, "think": think, **NO_SILENT_CUTS, "options": options}

    def _metadata(self, *, verbose: bool) -> dict[str, Any]:
        # The server forwards even a question about a cloud model, so such a name is refused before any is asked.
        if ":" in self._name and self._name.lower().endswith((":cloud", "-cloud")):
            raise self._remote()
        # Not the package's `show`, which drops `remote_host`: the only sign of a model that runs elsewhere.
        body = {"model": self._name, "verbose": verbose}
        shown = self._server.ask(f"{self._server.url}/api/show", _Shown, body, model=self._name)
        if shown.remote_host:
            raise self._remote()
        return shown.model_info or {}

    def _digest(self) -> str:
        names = (self._name.lower(), f"{self._name.lower()}:latest")
        with contextlib.suppress(RefusedError), _client(self._server) as client:
            return next((tag.digest or "" for tag in client.list().models if str(tag.model).lower() in names), "")
        return ""

    def _remote(self) -> ModelError:
        return ModelError(
            f"{self._name} is a cloud model: Ollama would send the conversation to another machine.",
            "Choose a local model from `ollama list`, or name a remote server with openai:NAME and `base_url=`.",
        )


def pull(name: str, endpoints: Endpoints, progress: Progress | None = None) -> None:
    """Have the server download a model. An interrupted pull goes on from where it stopped."""
    server = connect(endpoints)
    hint = f"Check the name and the network; `ollama pull {name}` goes on from where this stopped."
    try:
        with _client(server) as client:
            for step in client.pull(name, stream=True):
                if step.status == "success":
                    return
                if progress:
                    progress(step.status or "", step.completed or 0, step.total)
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


def _client(
    server: Connection, added: dict[str, Any] | None = None, model: str = ""
) -> contextlib.AbstractContextManager["Client"]:
    """Importing the package takes a third of a second, which only a command that asks the server should pay."""
    from langquant.models.ollama_client import client

    return client(server, added or {}, model)


def connect(endpoints: Endpoints) -> Connection:
    """`api_key` belongs to the server at `base_url`, and is not shown to this one."""
    return Connection("Ollama", parse_host(endpoints.ollama_url), _HINTS, endpoints.timeout)
