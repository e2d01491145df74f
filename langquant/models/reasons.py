"""Finds the reason in a server's error, and words it so that it can be stored: without the text that was sent."""

import contextlib
import json
import re
from collections.abc import Collection

from langquant.text import printable

#: Where servers put it, the likeliest first. Some give only a code.
_KEYS = ("error", "message", "detail", "msg", "code", "type")

#: Ollama 0.30 and gateways pass on the JSON of the server behind them as a string.
_PASSED_ON = re.compile(r'\{\s*"error"\s*:')

#: Servers append the prompt or the answer that they choked on after one of these.
_QUOTATION = re.compile(r"[:{\[]\s*['\"{\[](\w*)|\bat pos \d|\braw=|\n")
_LONGEST = 300


def of_body(content: bytes) -> str:
    """The reason in JSON or in plain text. A web page has none."""
    text = content.decode(errors="replace").strip()
    try:
        return of_value(json.loads(text))
    except (ValueError, RecursionError):
        return "" if text.startswith("<") else text


def of_value(value: object) -> str:
    if isinstance(value, dict):
        value = [value.get(key) for key in _KEYS]
    if isinstance(value, list):
        return next(filter(None, map(of_value, value)), "")
    if not isinstance(value, str):
        return ""
    if start := _PASSED_ON.search(value):
        with contextlib.suppress(ValueError):
            return value[: start.start()] + of_value(json.JSONDecoder().raw_decode(value, start.start())[0])
    return value.strip()


def brief(reason: str, fields: Collection[str] = ()) -> str:
    """`reason` up to its first quotation, other than of one of the request's `fields`."""
    end = next((found.start() for found in _QUOTATION.finditer(reason) if found[1] not in fields), len(reason))
    return printable(reason[: min(end, _LONGEST)]).strip(" .:")
