"""OpenAI's chat completions, as a client speaks them."""

import json
import time

from msgspec import Struct

from langquant_serve.protocols.chat import Chat, Json, Message, Piece, Reply, checked, new_id, present


class _Format(Struct):
    type: str
    json_schema: Json | None = None


class _Request(Struct):
    """Only what the proxy itself looks at."""

    messages: list[Message]
    model: str | None = None
    stream: bool | None = None
    stream_options: Json | None = None
    tools: list[Json] | None = None
    response_format: _Format | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    reasoning_effort: str | None = None


def read(body: Json) -> tuple[Chat, "Writer"]:
    request = checked(body, _Request)
    own = ("messages", "model", "stream", "stream_options")
    options = {name: value for name, value in body.items() if name not in own and value is not None}
    chat = Chat(model=request.model or "", messages=request.messages, stream=bool(request.stream), options=options)
    return chat, Writer(chat.model, with_usage=bool((request.stream_options or {}).get("include_usage")))


class Writer:
    media_type = "text/event-stream"

    def __init__(self, model: str, *, with_usage: bool) -> None:
        self._head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": model}
        self._with_usage = with_usage
        self._begun: set[int] = set()

    def whole(self, reply: Reply) -> Json:
        choices = [
            {
                "index": it.index,
                "message": {"role": "assistant", "content": it.text or (None if it.calls else "")}
                | _words(it)
                | present(tool_calls=[call.openai() for call in it.calls]),
                "logprobs": {"content": it.logprobs} if it.logprobs else None,
                "finish_reason": it.finish,
            }
            for _, it in sorted(reply.choices.items())
        ]
        return self._head | {"object": "chat.completion", "choices": choices} | present(usage=reply.usage)

    def piece(self, piece: Piece) -> str:
        return self._delta(piece.index, _words(piece), **present(logprobs=present(content=piece.logprobs)))

    def end(self, reply: Reply) -> str:
        text = ""
        for it in reply.choices.values():
            if calls := [call.openai() | {"index": index} for index, call in enumerate(it.calls)]:
                text += self._delta(it.index, {"tool_calls": calls})
            text += self._delta(it.index, {}, finish_reason=it.finish)
        return (
            text + (self._chunk([], usage=reply.usage) if self._with_usage and reply.usage else "") + "data: [DONE]\n\n"
        )

    def error(self, body: Json) -> str:
        return f"data: {json.dumps(body)}\n\n"

    def _delta(self, index: int, delta: Json, **more: object) -> str:
        role = {} if index in self._begun else {"role": "assistant"}
        self._begun.add(index)
        return self._chunk([{"index": index, "delta": role | delta, "finish_reason": None} | more])

    def _chunk(self, choices: list[Json], **more: object) -> str:
        return f"data: {json.dumps(self._head | {'object': 'chat.completion.chunk', 'choices': choices} | more)}\n\n"


def _words(piece: Piece) -> Json:
    # The protocol has no field for reasoning. Most clients read this one.
    return present(content=piece.text, reasoning_content=piece.reasoning, refusal=piece.refusal)
