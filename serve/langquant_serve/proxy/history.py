"""Cuts a client's messages into exchanges, and gives each a key that survives what clients do to their history.

A key leaves out spacing, reasoning, retrieved context, and all of a tool round. The model's name is no part of it.
"""

import json
import re
from collections.abc import Sequence

from msgspec import Struct

from langquant.session.editor import admitted
from langquant.session.served.ids import digest
from langquant.state import Exchange
from langquant_serve.access import Refused
from langquant_serve.protocols.chat import Call, Chat, Json, Message, image_url

#: The tags round a model's reasoning that Open WebUI cuts out of its history.
_TAGS = ("think", "thinking", "reason", "reasoning", "thought", "Thought")
_REASONING = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "◁think▷": "◁/think▷",
}
_OPENING = re.compile("|".join(map(re.escape, _REASONING)))
#: It cuts these out too, but keeps what is between them.
_SOLUTION = ("<|begin_of_solution|>", "<|end_of_solution|>")
#: Open WebUI sends the images that a tool returned as a message of the user's.
_TOOL_IMAGES = "Here are the images from the tool results"
#: What it adds to a user's message: the list of files, and the rules of its code interpreter for a model without tools.
_WRAPPERS = re.compile(
    r"\A\s*<attached_files>.*?</attached_files>|</?user_query>|\n#### Code Interpreter\n\nYou have access to a .*",
    re.DOTALL,
)
#: How the prompts start with which Open WebUI and LibreChat ask for a title, tags, an emoji and the like. People
#: write the first of them too.
_SIDE_PROMPTS = (
    "### Task:",
    "Your task is to reflect the speaker's likely facial expression",
    "Available Tools:",
    "You are Open WebUI's private memory reviewer",
    "Provide a concise, 5-word-or-less title",
    "Analyze this conversation and provide",
)
#: The only one that is streamed.
_MERGE_PROMPT = "You have been provided with a set of responses from various models"
_SPACES = b" \t\n\r\x0b\x0c"


class Said(Struct, gc=False):
    """One exchange's messages, without the system's. `asked` is empty for a greeting, or after trimming."""

    asked: list[Message]
    rest: list[Message]

    @property
    def user(self) -> str:
        if len(self.asked) == 1:
            return unwrapped(self.asked[0].text)[0]
        return "\n\n".join(text for it in self.asked if (text := unwrapped(it.text)[0]))

    @property
    def assistant(self) -> str:
        """The final reply: what came after the last call."""
        texts = []
        for message in reversed(self.rest):
            if message.role != "assistant" or message.tool_calls:
                break
            texts.append(without_reasoning(message.text))
        return "\n\n".join(reversed(texts))

    @property
    def calls(self) -> list[Call]:
        return [call for message in self.rest for call in message.tool_calls or ()]

    def asked_key(self, scope: bytes) -> str:
        attached = [it for it in self.asked if it.images or not isinstance(it.content, str)]
        return _hash(scope, self.user + "".join(_data(part) for it in attached for part in it.attachments))

    def key(self, scope: bytes) -> str:
        match self:  # Nearly all of a long history is of this kind, and it is read anew with each request.
            case Said([Message(content=str(user), images=None)], [Message("assistant", str(reply), tool_calls=None)]):
                if reply and "<" not in user and not reply.lstrip().startswith(("<", "◁")):
                    return _hash(scope, user) + _hash(scope, reply)
        answer = self.assistant or json.dumps(
            [(it.function.name, it.function.value) for it in self.calls], sort_keys=True
        )
        return self.asked_key(scope) + _hash(scope, answer)

    def answered(self, text: str) -> "Said":
        """A reply goes on from where the client's last message ends, if that is the assistant's."""
        rest = list(self.rest)
        begun = rest.pop().text if rest and rest[-1].role == "assistant" and not rest[-1].tool_calls else ""
        return Said(self.asked, [*rest, Message("assistant", text if text.startswith(begun) else begun + text)])

    def exchange(self, day: str) -> Exchange:
        """A document's and a tool's words are kept apart from the user's."""
        results = [context for it in self.asked if (context := unwrapped(it.text)[1])]
        calls = self.calls
        for message in self.rest:
            if message.role not in ("tool", "function"):
                continue
            call = message.take_call(calls) if calls else None
            head = f"{call.function.name}({call.function.text})" if call else message.tool_name or message.name
            if message.text.strip():
                results.append(f"{head}: {message.text}" if head else message.text)
        return Exchange(admitted(self.user), admitted(self.assistant), day, admitted("\n\n".join(results)))


class History(Struct):
    #: The system's and the developer's text from before the current exchange, wherever it stood.
    system: str
    past: list[Said]
    current: Said
    #: The current exchange as it came, with any system message inside or after it.
    sent: list[Message]

    @property
    def unconfirmed(self) -> bool:
        """Whether it asks for more after a finished reply. That may be the rest of it, or something else entirely."""
        return bool(self.current.assistant) and self.sent[-1].role != "assistant"


def split(messages: Sequence[Message]) -> History:
    """A run of the user's messages, with no reply between them, is one."""
    exchanges, system, start = list[Said](), list[tuple[int, str]](), 0
    for at, message in enumerate(messages):
        last = exchanges[-1] if exchanges else None
        if message.role == "system" or message.role == "developer":
            system.append((at, message.text))
        elif message.role == "user" and not (last and last.rest and _is_tool_images(last, message)):
            if last and not last.rest:
                last.asked.append(message)
            else:
                exchanges.append(Said([message], []))
                start = at
        elif last:
            last.rest.append(message)
        else:
            exchanges.append(Said([], [message]))
            start = at
    if not exchanges:
        start = len(messages)
    text = "\n\n".join(text for at, text in system if at < start and text.strip())
    if not (exchanges or text):
        raise Refused(400, "The request has no message.", "Send at least one.")
    return History(text, exchanges[:-1], exchanges[-1] if exchanges else Said([], []), list(messages[start:]))


def is_side_request(chat: Chat, history: History, *, named: bool) -> bool:
    """A first message that is taken for one comes back as history. In a `named` session it may never do so."""
    if history.past or history.current.rest or len(history.current.asked) != 1:
        return False
    text = history.current.asked[0].text.lstrip()
    # A turn with retrieved context starts like a task. A task may quote a chat that has such context.
    head, retrieved, _ = text.partition("<context>")
    prompts = _SIDE_PROMPTS[named or bool(retrieved) :]
    quotes = "<chat_history>" in head and (text.startswith(_SIDE_PROMPTS[0]) or not named)
    known = quotes or text.startswith(prompts) or history.system.startswith(_SIDE_PROMPTS[named:])
    return (known and not chat.stream) or text.startswith(_MERGE_PROMPT)


def unwrapped(text: str) -> tuple[str, str]:
    """The user's own words, and the context that was retrieved for them."""
    if "<" not in text:
        return text, ""
    before, end, after = text.rpartition("</context>")
    context, whole = "", text
    if end and "<context>" in before:
        # A template may name the tag in its instructions, so one that starts a block of sources comes first.
        at = found.start() if (found := re.search(r"<context>\s*<source", before)) else before.find("<context>")
        own, context = before[:at], before[at + len("<context>") :]
        # What stands before Open WebUI's sources is its template.
        text = (
            after
            if '<source id="' in context or own.lstrip().startswith("### Task:")
            else f"{own.rstrip()}\n\n{after.lstrip()}"
        )
    words = _WRAPPERS.sub("", text)
    return words.strip() if words != whole else whole, re.sub(r"</?source\b[^<>]*>", "", context).strip()


def without_reasoning(text: str) -> str:
    """Only a block that opens the reply. A later one is ordinary text."""
    if opening := _OPENING.match(text.lstrip()):
        text = text.partition(_REASONING[opening[0]])[2].lstrip()
    if text.startswith(_SOLUTION[0]):
        return text.removeprefix(_SOLUTION[0]).replace(_SOLUTION[1], "", 1).strip()
    return text


def _is_tool_images(said: Said, message: Message) -> bool:
    return said.rest[-1].role == "tool" and message.text.startswith(_TOOL_IMAGES)


def _data(part: Json) -> str:
    """Of an image, the bytes alone: its type and its detail are the client's own idea."""
    return image_url(part).rpartition("base64,")[2] or json.dumps(part, sort_keys=True)


def _hash(scope: bytes, text: str) -> str:
    return digest(scope + text.strip().encode(errors="replace").translate(None, _SPACES))
