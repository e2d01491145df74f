"""OpenAI's Responses, as a client speaks them. As with Ollama's, the client sends its whole history each time."""

import itertools
import json
import time

from msgspec import Struct

from langquant_serve.access import Refused
from langquant_serve.protocols.chat import Call, Chat, Function, Json, Message, Piece, Reply, checked, new_id, present

_SAME_NAME = ("temperature", "top_p", "parallel_tool_calls")


class _Item(Struct):
    type: str = "message"
    role: str = "user"
    content: str | list[Json] | None = None
    call_id: str | None = None
    name: str = ""
    arguments: str = ""
    output: str | list[Json] | None = None


class _Text(Struct):
    format: Json | None = None


class _Reasoning(Struct):
    effort: str | None = None


class _Request(Struct):
    input: str | list[_Item]
    model: str | None = None
    instructions: str | None = None
    stream: bool | None = None
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    text: _Text | None = None
    reasoning: _Reasoning | None = None
    max_output_tokens: int | None = None


def read(body: Json) -> tuple[Chat, "Writer"]:
    request = checked(body, _Request)
    if name := next((it for it in ("previous_response_id", "conversation", "background") if body.get(it)), None):
        hint = "Send the history in input, or name a session in the header X-LangQuant-Session."
        raise Refused(400, f"The field {name} is not supported.", hint)
    messages = [Message("system", request.instructions)] if request.instructions else []
    for item in [_Item(content=request.input)] if isinstance(request.input, str) else request.input:
        _add(messages, item)
    options = present(
        **{name: body.get(name) for name in _SAME_NAME},
        max_tokens=request.max_output_tokens,
        reasoning_effort=request.reasoning and request.reasoning.effort,
        tools=[_nested(tool, "function") for tool in request.tools or ()],
        tool_choice=_nested(choice, "function") if isinstance(choice := request.tool_choice, dict) else choice,
    )
    if wanted := request.text and request.text.format:
        options["response_format"] = (
            _nested(wanted, "json_schema") if "schema" in wanted else {"type": wanted.get("type")}
        )
    chat = Chat(model=request.model or "", messages=messages, stream=bool(request.stream), options=options)
    return chat, Writer(chat.model, body)


def _nested(flat: Json, kind: str) -> Json:
    """Chat completions have under the type's name what Responses have beside it."""
    if flat.get("type") != kind:
        raise Refused(400, f"Only the type {kind} is supported in that place.", "Leave the others out.")
    return {"type": kind, kind: {name: value for name, value in flat.items() if name != "type" and value is not None}}


def _add(messages: list[Message], item: _Item) -> None:
    if item.type == "message":
        message = checked({"role": item.role, "content": _content(item.content)}, Message)
        if messages and messages[-1].role == message.role == "assistant":
            # One reply may be several items, and many models' templates refuse two replies in a row.
            messages[-1].content = f"{messages[-1].text}\n\n{message.text}".lstrip()
        else:
            messages.append(message)
    elif item.type == "function_call":
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        call = Call(Function(item.name, item.arguments), item.call_id)
        messages[-1].tool_calls = [*(messages[-1].tool_calls or ()), call]
    elif item.type == "function_call_output":
        messages.append(Message("tool", _content(item.output), tool_call_id=item.call_id))
    elif item.type != "reasoning":
        raise Refused(400, f"An input of the type {item.type[:40]} is not supported.", "Send it as a message.")


def _content(content: str | list[Json] | None) -> str | list[Json] | None:
    def part(it: Json) -> Json:
        if it.get("type") == "input_image":
            return {"type": "image_url", "image_url": {"url": it.get("image_url")}}
        if it.get("type") == "input_file":
            return {"type": "file", "file": present(filename=it.get("filename"), file_data=it.get("file_data"))}
        return {"type": "text", "text": text} if (text := it.get("text", it.get("refusal"))) is not None else it

    return list(map(part, content)) if isinstance(content, list) else content


class Writer:
    media_type = "text/event-stream"

    def __init__(self, model: str, body: Json) -> None:
        self._head = {"id": new_id("resp_"), "object": "response", "created_at": int(time.time()), "model": model}
        self._head |= {"tools": body.get("tools") or [], "tool_choice": body.get("tool_choice") or "auto"}
        self._head |= {"parallel_tool_calls": body.get("parallel_tool_calls") is not False, "error": None}
        self._numbers = itertools.count()
        self._done: list[Json] = []
        #: The item that is being written: "reasoning" or "message", its id, and its text so far.
        self._kind = self._id = self._text = ""

    def whole(self, reply: Reply) -> Json:
        choice = reply.choice()
        said = (("reasoning", choice.reasoning), ("message", choice.text or choice.refusal))
        self._done = [_item(kind, _item_id(kind), text) for kind, text in said if text] + _calls(reply)
        return self._response(reply)

    def piece(self, piece: Piece) -> str:
        events = self._begin()
        for kind, text in (("reasoning", piece.reasoning), ("message", piece.text or piece.refusal)):
            if text and kind != self._kind:
                events += self._close()
                self._kind, self._id = kind, _item_id(kind)
                events += self._about("output_item.added", item=_item(kind, self._id, None))
                events += self._about(f"{_PART[kind]}.added", part=_part(kind, ""))
            if text:
                self._text += text
                events += self._about(f"{_TEXT[kind]}.delta", delta=text, logprobs=[])
        return events

    def end(self, reply: Reply) -> str:
        events = self._begin() + self._close()
        for call in _calls(reply):
            self._id = call["id"]
            events += self._about("output_item.added", item=call | {"arguments": "", "status": "in_progress"})
            events += self._about("function_call_arguments.delta", delta=call["arguments"])
            events += self._about("function_call_arguments.done", arguments=call["arguments"], name=call["name"])
            events += self._about("output_item.done", item=call)
            self._done.append(call)
        response = self._response(reply)
        return events + self._event(response["status"], response=response)

    def error(self, body: Json) -> str:
        error = {"code": "server_error", "message": body["error"]["message"]}
        # Clients raise on a field `error`, and few of them look into the response.
        return self._event("failed", response=self._head | {"status": "failed", "output": [], "error": error}, **body)

    def _response(self, reply: Reply) -> Json:
        usage, cut = reply.usage, reply.choice().finish == "length"
        given, made = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        counts = {
            "input_tokens": given,
            "output_tokens": made,
            "total_tokens": given + made,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}
            | (usage.get("prompt_tokens_details") or {}),
            "output_tokens_details": {"reasoning_tokens": 0} | (usage.get("completion_tokens_details") or {}),
        }
        status, why = ("incomplete", {"reason": "max_output_tokens"}) if cut else ("completed", None)
        return self._head | {"status": status, "incomplete_details": why, "output": self._done, "usage": counts}

    def _begin(self) -> str:
        if self._id:
            return ""
        self._id, response = "begun", self._head | {"status": "in_progress", "output": []}
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def _close(self) -> str:
        if not (kind := self._kind):
            return ""
        item = _item(kind, self._id, self._text)
        events = self._about(f"{_TEXT[kind]}.done", text=self._text, logprobs=[])
        events += self._about(f"{_PART[kind]}.done", part=_part(kind, self._text))
        events += self._about("output_item.done", item=item)
        self._done.append(item)
        self._kind = self._text = ""
        return events

    def _about(self, name: str, /, **fields: object) -> str:
        inner = {"item_id": self._id, "summary_index" if self._kind == "reasoning" else "content_index": 0}
        return self._event(name, output_index=len(self._done), **inner, **fields)

    def _event(self, name: str, /, **fields: object) -> str:
        data = {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}
        return f"event: response.{name}\ndata: {json.dumps(data)}\n\n"


_PART = {"reasoning": "reasoning_summary_part", "message": "content_part"}
_TEXT = {"reasoning": "reasoning_summary_text", "message": "output_text"}


def _item_id(kind: str) -> str:
    return new_id("rs_" if kind == "reasoning" else "msg_")


def _part(kind: str, text: str) -> Json:
    return (
        {"type": "summary_text", "text": text}
        if kind == "reasoning"
        else {"type": "output_text", "text": text, "annotations": []}
    )


def _item(kind: str, item_id: str, text: str | None) -> Json:
    """Without a text, as it begins."""
    parts = [] if text is None else [_part(kind, text)]
    if kind == "reasoning":
        return {"type": kind, "id": item_id, "summary": parts}
    status = "completed" if parts else "in_progress"
    return {"type": kind, "id": item_id, "role": "assistant", "status": status, "content": parts}


def _calls(reply: Reply) -> list[Json]:
    return [
        {"type": "function_call", "id": new_id("fc_"), "call_id": it.id, "status": "completed"}
        | it.openai()["function"]
        for it in reply.choice().calls
    ]
