"""What a new block of code does to an earlier one: it replaces all of it, some of its definitions, or nothing.

Definitions are found by keywords and indentation, in any language that is laid out in the usual way.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct
from rapidfuzz import fuzz

from langquant.english.sentences import FENCE
from langquant.english.words import share

_DEFINES = re.compile(
    r"""[ \t]{0,16}(?:(?:export|pub(?:\(\w+\))?|async|default|static|public|private|protected)\ ){0,3}
    (?:(?:def|class|function\*?|fn|struct|interface|enum|trait|type
        |func(?:\ \(\w*\ ?\*?(?P<receiver>\w{1,60})\))?|impl(?:\ (?P<trait>\w+)\ for)?
        |(?i:create\ (?:or\ replace\ )?(?:table|view|function)(?:\ if\ not\ exists)?))\ (?P<named>\w+)
      |(?:const|let|var)\ (?P<bound>\w+)(?::[^=]{1,80})?\ =\ (?:async\ )?(?:function|\([^=]{0,200}=>)
      |(?:const\ )?(?P<constant>[A-Z][A-Z0-9_]+)(?::[^=]{1,80})?\ =\ )""",
    re.VERBOSE,
)
_IMPORTS = re.compile(r"(?:import|use|using|package|#include) |from \S+ import |.{0,80}= require\(")
_CLOSES = re.compile(r"[)\]}{]|end\b")
_TAKES_SELF = re.compile(r"\(\s*(?:&?(?:mut )?self|cls)\b")
_PRECEDES = re.compile(r"\s*(?:@|#|//|/\*|\*)")
#: A comment that stands for lines that were left out: "# ... the rest is unchanged".
_ELISION = re.compile(
    r"^[ \t]*+(?:#|//|/\*|--)?[ \t]*+(?:\.\.\.|…)|(?:#|//).{0,40}(?:unchanged|as before)", re.MULTILINE
)
_TOKEN = re.compile(r"\w+")

#: Two blocks are versions of one when the new has this share of the old one's tokens.
_SAME_BLOCK = 0.7
#: Two definitions of one name are in different programs if they share less than this.
_SAME_DEFINITION = 0.25
#: A block with fewer different tokens, such as a command, is no version of another.
_LEAST_TOKENS = 8
#: A block of up to this many lines changes those that it is this much like, in per cent, if they are this long.
_LONGEST_PATCH, _SAME_LINE, _LEAST_LINE = 3, 80, 24


class Definition(Struct, frozen=True):
    name: str
    #: Its lines, with the decorators and comments above them.
    lines: range
    indent: int
    constant: bool


class Code:
    """The text of an item with a block of code. It may open with a line that introduces the block."""

    def __init__(self, text: str) -> None:
        self.lines = text.splitlines()
        fences = [n for n, line in enumerate(self.lines) if FENCE.match(line)]
        if fences == [len(self.lines) - 1]:  # The last part of a long block has only its closing fence.
            self.lines, fences = self.lines[:-1], []
        self.body = (
            range(fences[0] + 1, fences[1] if fences[1:] else len(self.lines)) if fences else range(len(self.lines))
        )
        self.language = self.lines[fences[0]].strip("`~ ").lower() if fences else ""
        self.definitions = list(self._definitions())
        self.imports = [n for n in self.body if _IMPORTS.match(self.lines[n])]

    @property
    def outermost(self) -> list[Definition]:
        found: list[Definition] = []
        for it in self.definitions:
            if not found or it.lines.start >= found[-1].lines.stop:
                found.append(it)
        return found

    def members(self, owner: Definition) -> set[str]:
        return {it.name for it in self.definitions if it is not owner and it.lines.start in owner.lines}

    def text(self, lines: Iterable[int]) -> str:
        return "\n".join(self.lines[n] for n in lines)

    def tokens(self, lines: Iterable[int] | None = None) -> frozenset[str]:
        return frozenset(_TOKEN.findall(self.text(self.body if lines is None else lines)))

    def rest(self, gone: Iterable[Definition]) -> list[int]:
        """The lines of the block that are neither blank, nor imports, nor in one of `gone`."""
        taken = {*self.imports, *itertools.chain.from_iterable(it.lines for it in gone)}
        return [n for n in self.body if n not in taken and self.lines[n].strip()]

    def _definitions(self) -> Iterator[Definition]:
        for n in self.body:
            if (found := _DEFINES.match(self.lines[n])) and not (found["constant"] and _indent(self.lines[n])):
                start = n
                while start > self.body.start and _PRECEDES.match(self.lines[start - 1]):
                    start -= 1
                owner = found["receiver"] or found["trait"] or "impl" * (" impl " in f" {found[0]}")
                name, lines = f"{owner} {found[found.lastgroup or 0]}".strip(), range(start, self._end(n))
                yield Definition(name, lines, _indent(self.lines[n]), bool(found["constant"]))

    def _end(self, first: int) -> int:
        indent, last = _indent(self.lines[first]), first
        is_query = self.lines[first].lstrip().lower().startswith("create ")
        in_string = self.lines[first].count('"""') % 2
        for n in range(first + 1, self.body.stop):
            if line := self.lines[n].strip():
                depth = _indent(self.lines[n]) - indent
                goes_on = _CLOSES.match(line) or (is_query and not self.lines[last].rstrip().endswith(";"))
                if not (in_string or depth > 0 or (depth == 0 and goes_on)):
                    break
                last, in_string = n, (in_string + line.count('"""')) % 2
        return last + 1


def defines(line: str) -> bool:
    return bool(_DEFINES.match(line))


def is_version(old: Code, new: Code, *, renames: bool) -> bool:
    """Whether `new` is all of `old` again. With `renames`, the user has asked for another name."""
    before, after = ({it.name for it in code.outermost if not it.constant} for code in (old, new))
    if old.language != new.language or (old.imports and not new.imports) or _ELISION.search(new.text(new.body)):
        return False
    if any(_is_excerpt(old, was, new, now) for was in old.outermost for now in new.outermost if was.name == now.name):
        return False
    if before and before <= after and len(redefined(old, new, recent=False)) >= len(before) / 2:
        return bool(new.imports) or not old.rest(old.outermost)
    alike = len(old.tokens()) >= _LEAST_TOKENS and share(old.tokens(), new.tokens()) >= _SAME_BLOCK
    if not before:
        return alike and not after and share(new.tokens(), old.tokens()) >= _SAME_BLOCK / 2
    # Methods that have become functions are the same file in another style.
    freed = {it.name for it in old.definitions if it.indent} & {it.name for it in new.outermost if not it.indent}
    if new.imports and len(freed) > 1:
        return True
    return alike and (renames or (bool(new.imports) and len(before & after) * 3 >= len(before)))


def redefined(old: Code, new: Code, *, recent: bool) -> dict[Definition, Definition]:
    """The definitions of `old` that `new` gives again in full, each with its successor."""
    if old.language and new.language and old.language != new.language:
        return {}
    pairs = {}
    for after in new.outermost:
        # A function is no method of the same name.
        is_method = bool(after.indent or _TAKES_SELF.search(new.text(after.lines[:4])))
        named = [it for it in old.definitions if it.name == after.name and (is_method or not it.indent)]
        if len(named) == 1 and not _is_excerpt(old, named[0], new, after):
            was, now = old.tokens(named[0].lines), new.tokens(after.lines)
            if recent or max(share(was, now), share(now, was)) >= _SAME_DEFINITION:
                pairs[named[0]] = after
    return pairs


def _is_excerpt(old: Code, before: Definition, new: Code, after: Definition) -> bool:
    """Whether `after` leaves lines out, or shows a class with only some of its members."""
    members = old.members(before)
    return bool(_ELISION.search(new.text(after.lines))) or len(members & new.members(after)) * 3 < len(members) * 2


def spliced(old: Code, new: Code, pairs: dict[Definition, Definition]) -> str:
    """`old` with the successors in their places, and with the imports and definitions that `new` adds."""
    first = min(pairs, key=lambda it: it.lines.start)
    added = [it for it in new.outermost if it not in pairs.values()]
    edits = {
        before.lines: "\n\n".join(
            _indented(new, it, old.lines[before.lines.start][: before.indent])
            for it in new.outermost
            if it is after or (before is first and it in added)
        )
        for before, after in pairs.items()
    }
    known = {old.lines[n] for n in old.imports}
    if imports := [n for n in new.imports if new.lines[n] not in known]:
        at = old.imports[0] + old.lines[old.imports[0]].startswith("package ") if old.imports else old.body.start
        edits[range(at, at)] = new.text(imports) + "\n" * (not old.imports)
    return _edited(old, edits)


def patched(old: Code, new: Code) -> str | None:
    """`old` with some of its lines changed, if `new` is only those lines."""
    lines = [new.lines[n].strip() for n in new.body if new.lines[n].strip()]
    if new.definitions or not 0 < len(lines) <= _LONGEST_PATCH or len(old.body) <= 2 * len(lines):
        return None
    edits = {}
    for line in lines:
        like = [n for n in old.body if fuzz.ratio(line, old.lines[n].strip()) >= _SAME_LINE]
        if len(like) != 1 or len(line) < _LEAST_LINE or line.split()[0] != old.lines[like[0]].split()[0]:
            return None
        edits[range(like[0], like[0] + 1)] = old.lines[like[0]][: _indent(old.lines[like[0]])] + line
    return _edited(old, edits) if len(edits) == len(lines) else None


def without(old: Code, gone: Iterable[Definition]) -> str:
    return _edited(old, {it.lines: None for it in gone})


def _edited(old: Code, edits: dict[range, str] | dict[range, None]) -> str:
    lines = list(old.lines)
    for span in sorted(edits, key=lambda span: (span.start, span.stop), reverse=True):
        stop, text = span.stop, edits[span]
        while text is None and stop < len(lines) and not lines[stop].strip():
            stop += 1
        lines[span.start : stop] = [] if text is None else [text]
    return "\n".join(lines)


def _indented(code: Code, it: Definition, indent: str) -> str:
    if len(indent) == it.indent:
        return code.text(it.lines)
    return "\n".join(indent + code.lines[n][it.indent :] if code.lines[n].strip() else "" for n in it.lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
