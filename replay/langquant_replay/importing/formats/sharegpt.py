"""ShareGPT: a list of `{from, value}`. What was scraped from a page is cleared of the page's markup and buttons."""

import html
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from langquant_replay.importing.chat import Chat, role_of
from langquant_replay.importing.formats.content import take_call, take_result
from langquant_replay.importing.lazy_json import Record

MARKUP = "web page markup in messages"

#: How a scraped reply starts. A reply that merely holds HTML has prose or a code fence first.
_PAGE = re.compile(r'<div class="[^"<>]{0,200}markdown|<div><p>')
_CODE_HEADER = re.compile(r"<pre\b[^<>]*>(?:(?!<code\b|<pre\b).){0,2000}(?=<code\b)", re.DOTALL)
_TAG = re.compile(r"<(/?\w+)(?:\s[^<>]*|/)?>")
_BREAKS = {
    **dict.fromkeys(("/p", "/ul", "/ol", "/h1", "/h2", "/h3", "/h4", "/table"), "\n\n"),
    "br": "\n",
    "/tr": "\n",
    "/td": " ",
    "/th": " ",
    "li": "\n- ",
    "pre": "```\n",
    "/pre": "\n```\n\n",
}
_COPY_BUTTON = re.compile(r"^```\n?([\w+#-]{0,20}?)Copy code\n?", re.MULTILINE)
#: The "2 / 2" under an edited message. With a space after it, it may be a fraction.
_PAGER = re.compile(r"\A[0-9]{1,2} / [0-9]{1,2}(?:\n+|(?=[A-Z]))")


class _Envelope(Struct):
    role: str = field(name="from")
    #: A tool's may be any JSON at all.
    value: Any = None
    name: str | None = None


class _Body(Struct):
    value: str | None


def read(chat: Chat, messages: Iterable[Record]) -> None:
    for record in messages:
        message = record.decode(_Envelope)
        role = role_of(message.role)
        if role == "call":
            take_call(chat, message.name, message.value)
        elif role == "tool":
            take_result(chat, message.value, name=message.name)
        else:
            scraped = record.decode(_Body).value or ""
            text = _PAGER.sub("", scraped)
            if role == "assistant":
                text = _plain(text) if _PAGE.match(text) else _COPY_BUTTON.sub("```\\1\n", text)
            chat.skip(MARKUP, text != scraped)
            chat.say(message.role, text, name=message.name)


def _plain(page: str) -> str:
    text = _TAG.sub(lambda tag: _BREAKS.get(tag[1], ""), _CODE_HEADER.sub("<pre>", page))
    return html.unescape(text).strip()
