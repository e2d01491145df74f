"""Sends a chat to a model server in its own protocol, and reads the answer. Closing a stream hangs up."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from msgspec import Struct, field

from langquant.models.base import Model
from langquant.models.ollama import NO_SILENT_CUTS
from langquant.models.openai import event_data
from langquant_serve.access import Refused
from langquant_serve.protocols.chat import Call, Chat, Function, Json, Message, Piece, Reply, image_url, new_id, present
from langquant_serve.protocols.ollama import SAMPLING, SAMPLING_BEYOND

#: The fields of /api/generate that stand for messages.
_PROMPT_FIELDS = ("prompt", "system", "images", "context", "suffix", "template", "raw")


class _Said(Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[Call] | None = None


class _Line(Struct):
    message: _Said = field(default_factory=_Said)
    response: str = ""
    thinking: str = ""
    logprobs: list[Json] | None = None
    done: bool = False
    done_reason: str = "stop"
    prompt_eval_count: int = 0
    eval_count: int = 0


class _Fragment(Struct):
    index: int | None = None
    id: str | None = None
    function: Json | None = None


class _Delta(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(Struct):
    index: int = 0
    delta: _Delta = field(default_factory=_Delta)
    logprobs: Json | None = None
    finish_reason: str | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: Json | None = None


async def stream(model: Model, chat: Chat, reply: Reply) -> AsyncGenerator[Piece]:
    """The pieces, which are added to `reply` too. Tool calls are only there, and whole. `model` has been reached."""
    is_ollama = model.info().server.startswith("ollama")
    async with aclosing((_from_ollama if is_ollama else _from_openai)(model, chat, reply)) as pieces:
        async for piece in pieces:
            if reply.add(piece):
                yield piece
    if not reply.choices or any(it.finish in ("", "abort", "error") for it in reply.choices.values()):
        raise model.route()[0].stopped_early()
    for choice in reply.choices.values():
        choice.finish = "tool_calls" if choice.calls and choice.finish == "stop" else choice.finish
        for call in choice.calls:
            call.id = call.id or new_id("call_")


async def _from_ollama(model: Model, chat: Chat, reply: Reply) -> AsyncGenerator[Piece]:
    server, name = model.route()
    body = dict(_as_ollama(chat.options) if chat.native is None else chat.native)
    body |= {"model": name, "stream": True, **NO_SILENT_CUTS}
    body["options"] = body.get("options", {}) | {"num_ctx": model.info().window}
    if not chat.bare:
        body = {key: value for key, value in body.items() if key not in _PROMPT_FIELDS}
        body["messages"] = [_ollama_message(it) for it in _paired(chat.messages)]
    url = f"{server.url}/api/{'generate' if chat.bare else 'chat'}"
    async with aclosing(server.relayed(url, body, model=name)) as lines:
        async for data in lines:
            line = server.decode(data, _Line)
            reply.choice().calls += line.message.tool_calls or ()
            text, reasoning = line.message.content or line.response, line.message.thinking or line.thinking
            yield Piece(text=text, reasoning=reasoning, logprobs=line.logprobs or [])
            if line.done:
                given, made, rest = line.prompt_eval_count, line.eval_count, server.decode(data, dict)
                reply.choice().finish = line.done_reason
                reply.usage = {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}
                reply.native = {key: rest[key] for key in rest if key.endswith("_duration") or key == "context"}


async def _from_openai(model: Model, chat: Chat, reply: Reply) -> AsyncGenerator[Piece]:
    server, name = model.route()
    body = chat.options | {"model": name, "stream": True, "stream_options": {"include_usage": True}}
    body["messages"] = [_openai_message(it) for it in _paired(chat.messages)]
    if chat.native is not None:
        if any(chat.native.get(it) for it in ("raw", "suffix", "template")):
            raise Refused(400, "Only Ollama takes a raw prompt, a suffix or a template.", "Use a chat route.")
        if not any(kind in model.info().server for kind in ("llama.cpp", "vllm", "lmstudio")):
            body = {key: value for key, value in body.items() if key not in SAMPLING_BEYOND}
        elif isinstance(think := chat.native.get("think"), bool):
            body["chat_template_kwargs"] = {"enable_thinking": think}
    async with aclosing(server.relayed(f"{server.url}/chat/completions", body, model=name)) as lines:
        async for line in lines:
            if (data := event_data(line)) in (b"", b"[DONE]"):
                continue
            chunk = server.decode(data, _Chunk)
            reply.usage = chunk.usage or reply.usage
            for it in chunk.choices or ():
                choice, delta = reply.choice(it.index), it.delta
                choice.finish = it.finish_reason or choice.finish
                for fragment in delta.tool_calls or ():
                    _join(choice.calls, fragment)
                yield Piece(
                    index=it.index,
                    text=delta.content or "",
                    reasoning=delta.reasoning_content or delta.reasoning or "",
                    refusal=delta.refusal or "",
                    logprobs=(it.logprobs or {}).get("content") or [],
                )


def _join(calls: list[Call], fragment: _Fragment) -> None:
    """Some servers give every call the index 0, or none. A new id is a new call even so."""
    at = len(calls) - 1 if fragment.index is None else fragment.index
    if not 0 <= at < len(calls) or (fragment.id and all(fragment.id != it.id for it in calls)):
        calls.append(Call(Function("", ""), fragment.id))
        at = -1
    function, more = calls[at].function, fragment.function or {}
    function.name = more.get("name") or function.name
    function.arguments = function.text + Function(arguments=more.get("arguments") or "").text


def _as_ollama(options: Json) -> Json:
    sampling = {name: options[name] for name in (*SAMPLING, *SAMPLING_BEYOND) if name in options}
    if isinstance(sampling.get("stop"), str):
        sampling["stop"] = [sampling["stop"]]
    sampling |= present(num_predict=options.get("max_completion_tokens") or options.get("max_tokens"))
    body: Json = {name: options[name] for name in ("logprobs", "top_logprobs") if name in options}
    if options.get("tools") and options.get("tool_choice") != "none":
        body["tools"] = options["tools"]
    if (wanted := options.get("response_format", {})).get("type") in ("json_object", "json_schema"):
        body["format"] = (wanted.get("json_schema") or {}).get("schema") or "json"
    if effort := options.get("reasoning_effort"):
        body["think"] = {"none": False, "minimal": "low", "xhigh": "high"}.get(effort, effort)
    return body | {"options": sampling}


def _paired(messages: Sequence[Message]) -> Sequence[Message]:
    """Gives every call an id, and every result its call's id and name. Each protocol has only some of these."""
    waiting: list[Call] = []
    for number, message in enumerate(messages):
        if message.tool_calls:
            waiting = list(message.tool_calls)
            for place, call in enumerate(waiting):
                call.id = call.id or f"call{number:03}{place:02}"
        elif message.role in ("tool", "function") and waiting:
            call = message.take_call(waiting)
            message.tool_call_id, message.tool_name = call.id, call.function.name
    return messages


def _role(message: Message) -> str:
    """Few local models' templates know the other two."""
    return {"developer": "system", "function": "tool"}.get(message.role, message.role)


def _ollama_message(message: Message) -> Json:
    return {"role": _role(message), "content": message.text} | present(
        images=[_base64(part) for part in message.attachments],
        thinking=message.thinking or message.reasoning_content,
        tool_calls=[call.ollama() for call in message.tool_calls or ()],
        tool_call_id=message.tool_call_id,
        tool_name=message.tool_name,
    )


def _base64(part: Json) -> str:
    if not ((url := image_url(part)).startswith("data:") and ";base64," in url):
        raise Refused(400, "Ollama takes only text and images, and no address is fetched.", "Send a base64 data URL.")
    return url.partition(",")[2]


def _openai_message(message: Message) -> Json:
    content: str | list[Json] = message.text
    if attached := list(message.attachments):
        content = (
            message.content if isinstance(message.content, list) else [{"type": "text", "text": content}, *attached]
        )
    return {"role": _role(message), "content": content} | present(
        name=message.name,
        reasoning_content=message.reasoning_content or message.thinking,
        tool_calls=[call.openai() for call in message.tool_calls or ()],
        tool_call_id=message.tool_call_id,
    )
