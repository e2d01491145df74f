"""The standard streams, which may be closed, full, left by their reader, or not UTF-8."""

import io
import os
import re
import sys
from contextlib import suppress
from typing import TextIO

from langquant import LangQuantError

#: Python keeps a byte that it cannot decode as one of these.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def prepare() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # In this order each takes its own free descriptor, which a file of the store would get otherwise.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            encoding, errors = ("utf-8-sig", "surrogateescape") if mode == "r" else ("utf-8", "replace")
            stream.reconfigure(encoding=encoding, errors=errors, newline=None)


def write(stream: TextIO, text: str) -> None:
    """If a reader such as `head` has left, or commentary cannot be shown, the command still does its work."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        discard(stream)
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise LangQuantError(f"Cannot write the output: {error.strerror}.", "Send it somewhere else.") from None


def discard(stream: TextIO) -> None:
    """All that is still written to `stream`, as by Python's own flush at exit, goes nowhere."""
    _DISCARDED.add(stream)
    with suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


def is_read() -> bool:
    return sys.stdout not in _DISCARDED


def utf8(text: str) -> str:
    """`text` from standard input or an argument. In another encoding it would be stored with holes."""
    if stray := _STRAY_BYTE.search(text):
        raise LangQuantError(
            f"The input is not UTF-8: character {stray.start() + 1} is the byte 0x{ord(stray[0]) & 0xFF:02X}.",
            "Convert it first, as with `iconv -f latin1 -t utf-8`, or set your terminal to UTF-8.",
        )
    return text


_DISCARDED: set[TextIO] = set()
