"""Ollama's /api/chat and /api/generate, as a client speaks them."""

import json
import time
from datetime import UTC, datetime

from msgspec import Struct

from langquant_serve.protocols.chat import Chat, Json, Message, Piece, Reply, checked, present

#: The options that have the same name in both protocols. OpenAI itself lacks the last three, but local servers do not.
SAMPLING = ("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty")
SAMPLING_BEYOND = ("top_k", "min_p", "repeat_penalty")


class _Options(Struct):
    num_predict: int | float | None = None
    num_ctx: int | float | None = None


class _Request(Struct):
    model: str | None = None
    messages: list[Message] | None = None
    stream: bool | None = None
    options: _Options | None = None
    tools: list[Json] | None = None
    format: str | Json | None = None
    think: bool | str | None = None
    prompt: str | None = None
    system: str | None = None
    images: list[str] | None = None


def read(body: Json, *, bare: bool = False) -> tuple[Chat, "Writer"]:
    """With no messages, the client only wants the model loaded."""
    request = checked(body, _Request)
    messages = request.messages or []
    if bare:
        messages = [Message("system", request.system)] if request.system else []
        messages = [*messages, Message("user", request.prompt, request.images)] if request.prompt else []
    given = body.get("options") or {}
    options = {name: given[name] for name in (*SAMPLING, *SAMPLING_BEYOND) if given.get(name) is not None}
    options |= present(
        tools=request.tools, logprobs=body.get("logprobs") or None, top_logprobs=body.get("top_logprobs")
    )
    if (most := given.get("num_predict") or 0) >= 1:
        options["max_tokens"] = int(min(most, 2**31 - 1))
    if request.format:
        schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.format}}
        options["response_format"] = {"type": "json_object"} if request.format == "json" else schema
    if isinstance(request.think, str):
        options["reasoning_effort"] = request.think
    native = {name: value for name, value in body.items() if name != "messages" and value is not None}
    model, stream = request.model or "", request.stream is not False
    chat = Chat(model=model, messages=messages, stream=stream, options=options, native=native, bare=bare)
    return chat, Writer(model, bare=bare)


class Writer:
    media_type = "application/x-ndjson"

    def __init__(self, model: str, *, bare: bool) -> None:
        self._model, self._bare, self._started = model, bare, time.monotonic_ns()

    def whole(self, reply: Reply) -> Json:
        return self._last(reply, reply.choice(), with_calls=True)

    def piece(self, piece: Piece) -> str:
        return _line(self._said(piece, []))

    def end(self, reply: Reply) -> str:
        calls = [call.ollama() for call in reply.choice().calls]
        return _line(self._said(Piece(), calls)) * bool(calls) + _line(self._last(reply, Piece(), with_calls=False))

    def error(self, body: Json) -> str:
        return _line(body)

    def _last(self, reply: Reply, piece: Piece, *, with_calls: bool) -> Json:
        choice, usage = reply.choice(), reply.usage
        counts = present(prompt_eval_count=usage.get("prompt_tokens"), eval_count=usage.get("completion_tokens"))
        reason = choice.finish if choice.finish in ("length", "load", "unload") else "stop"
        ending = {"done": True, "done_reason": reason, "total_duration": time.monotonic_ns() - self._started}
        return (
            self._said(piece, [call.ollama() for call in choice.calls if with_calls]) | counts | ending | reply.native
        )

    def _said(self, piece: Piece, calls: list[Json]) -> Json:
        text, more = piece.text or piece.refusal, present(thinking=piece.reasoning, tool_calls=calls)
        said = {"response": text} | more if self._bare else {"message": {"role": "assistant", "content": text} | more}
        now = datetime.now(UTC).isoformat().replace("+00:00", "Z")
        return {"model": self._model, "created_at": now, **said, "done": False, **present(logprobs=piece.logprobs)}


def _line(value: Json) -> str:
    return f"{json.dumps(value)}\n"
