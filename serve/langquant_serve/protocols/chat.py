"""A request and its reply, in a form that every protocol can be read into and written from."""

import json
import secrets
from collections.abc import Iterator
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct

from langquant_serve.access import Refused

T = TypeVar("T")
Json = dict[str, Any]

#: By the start of its base64, an image's type. Ollama's protocol does not give it.
_IMAGE_TYPES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}


class Function(Struct):
    name: str = ""
    #: JSON text in OpenAI's protocol, and an object in Ollama's.
    arguments: str | Json | None = None

    @property
    def value(self) -> Any:
        try:
            return json.loads(self.arguments) if isinstance(self.arguments, str) else self.arguments or {}
        except (ValueError, RecursionError):
            return self.arguments or {}

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.value, ensure_ascii=False)


class Call(Struct):
    function: Function
    id: str | None = None

    def openai(self) -> Json:
        function = {"name": self.function.name, "arguments": self.function.text}
        return {"id": self.id, "type": "function", "function": function}

    def ollama(self) -> Json:
        arguments = value if isinstance(value := self.function.value, dict) else {}
        return {"id": self.id, "function": {"name": self.function.name, "arguments": arguments}}


class Message(Struct, gc=False):
    """The fields of both protocols, so that a long history need not be translated."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Json] | None = None
    images: list[str] | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    name: str | None = None
    thinking: str | None = None
    reasoning_content: str | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        return "\n\n".join(text for part in self.content if isinstance(text := part.get("text"), str))

    @property
    def attachments(self) -> Iterator[Json]:
        """All that is not text, as OpenAI's parts."""
        if isinstance(self.content, list):
            yield from (part for part in self.content if not isinstance(part.get("text"), str))
        for data in self.images or ():
            url = data if data.startswith("data:") else f"data:image/{_IMAGE_TYPES.get(data[:4], 'png')};base64,{data}"
            yield {"type": "image_url", "image_url": {"url": url}}

    def take_call(self, waiting: list[Call]) -> Call:
        """Takes out the call that this result answers: by its id, or else by its tool's name, or else the first."""
        name = self.tool_name or self.name
        call = max(waiting, key=lambda it: (it.id == self.tool_call_id, it.function.name == name))
        waiting.remove(call)
        return call


class Chat(Struct, kw_only=True):
    model: str
    messages: list[Message]
    stream: bool
    #: The other fields, as OpenAI's chat protocol has them.
    options: Json
    #: The other fields as they came, if the client speaks Ollama's protocol.
    native: Json | None = None
    #: Whether it came to /api/generate, which has no history.
    bare: bool = False


class Piece(Struct, kw_only=True):
    """Some of one of the answers; or, joined, all of it."""

    index: int = 0
    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    logprobs: list[Json] = []


class Choice(Piece, kw_only=True):
    calls: list[Call] = []
    #: As OpenAI words it. Empty until the server has said.
    finish: str = ""


class Reply(Struct):
    """Grows as the model server answers."""

    choices: dict[int, Choice] = {}
    #: As OpenAI's protocol has it.
    usage: Json = {}
    #: The rest of Ollama's last line, such as its durations.
    native: Json = {}

    def choice(self, index: int = 0) -> Choice:
        return self.choices.setdefault(index, Choice(index=index))

    def add(self, piece: Piece) -> bool:
        """Whether it holds anything."""
        choice = self.choice(piece.index)
        choice.text += piece.text
        choice.reasoning += piece.reasoning
        choice.refusal += piece.refusal
        choice.logprobs += piece.logprobs
        return bool(piece.text or piece.reasoning or piece.refusal or piece.logprobs)


class Writer(Protocol):
    """Words one reply for a client: `whole`, or as a stream of `piece`s and then its `end` or an `error`."""

    media_type: str

    def whole(self, reply: Reply) -> Json: ...

    def piece(self, piece: Piece) -> str: ...

    def end(self, reply: Reply) -> str: ...

    def error(self, body: Json) -> str: ...


def image_url(part: Json) -> str:
    """Empty if the part is no image."""
    url = image.get("url") if isinstance(image := part.get("image_url"), dict) else image
    return url if isinstance(url, str) else ""


def checked(value: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise Refused(400, f"The request is not as the protocol has it: {error}.", "Correct that field.") from None
    except UnicodeError:
        raise Refused(400, "A name in the request is not valid Unicode.", "Correct it.") from None


def present(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value or value == 0}


def new_id(prefix: str) -> str:
    return f"{prefix}{secrets.token_hex(12)}"
