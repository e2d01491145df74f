"""Keeps users' text as text: storable as UTF-8, harmless in a terminal, and never a control token in a prompt."""

import functools
import re
import unicodedata

_SURROGATE = re.compile("[\ud800-\udfff]")

# C0 and C1 controls but tab and line feed, and the marks that reorder a line on screen.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

# Servers turn these strings into real control tokens wherever they stand in a prompt. The list is fixed, not read
# from the model, so that a request depends on the state alone. Each pattern matches only the opening bracket.
_CONTROL_TOKEN = re.compile(
    r"""<(?=[|｜][^\s<>]{1,64}>|[^\s<>|\\]{1,64}\|>|</?SYS>>
        |/?(?:s|bos|eos|pad|unk|mask|think|tools?|tool_\w+|(?:start|end)_of_\w+|unused\d+|extra_id_\d+|SPECIAL_\d+
             |fim_\w+|repo_?name|file_sep|filename|gh_stars|issue_\w+|jupyter_\w+|empty_output|seed:\w+)>)
      |\[(?=/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]+|THINK|gMASK)\])""",
    re.VERBOSE,
)


def storable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold. The length, and so every offset, stays the same."""
    return _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Show control characters as pictures of themselves (␛, ␀), so that nothing obeys them."""
    return _CONTROL.sub(_picture, storable(text).replace("\r\n", "\n"))


def promptable(text: str) -> str:
    r"""Text as a model is sent it: printable, and with `<|im_end|>` and its kind broken up as `<\|im_end|>`."""
    return _CONTROL_TOKEN.sub(r"\g<0>\\", printable(text))


@functools.lru_cache(maxsize=8192)
def canonical(text: str) -> str:
    """What two texts have in common if they differ only in case, spacing and a closing full stop."""
    return " ".join(text.casefold().split()).rstrip(".")


def plain(text: str) -> str:
    """`text` as somebody might type it: in lower case, without accents, ligatures, curly quotes or invisible marks.

    Each character is folded by itself, so positions can be traced back.
    """
    return text.lower() if text.isascii() else text.translate(_PLAIN)


class _Plain(dict[int, str]):
    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        kept = (it for it in parts if not "\u0300" <= it <= "\u036f" and unicodedata.category(it) != "Cf")
        return self.setdefault(code, "".join(_TYPED.get(it, it) for it in kept))


#: Unicode does not split these, but people type them so.
_TYPED = dict(zip("øłđħı‘’“”‐–", "oldhi''\"\"--", strict=True)) | {"æ": "ae", "œ": "oe"}
_PLAIN = _Plain()


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"
