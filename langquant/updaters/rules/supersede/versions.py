"""Keeps one current version of each draft, plan, table and file. The earlier ones go to the shelf."""

import functools
import itertools
import re
from collections.abc import Sequence

from msgspec import Struct

from langquant.english.acts import cues
from langquant.english.sentences import FENCE
from langquant.english.words import content, share, words
from langquant.state import Item
from langquant.updaters.rules.index import Index
from langquant.updaters.rules.passages import FILE_NAME, Passage
from langquant.updaters.rules.supersede import code
from langquant.updaters.rules.supersede.code import Code

#: A text is a version of an earlier one when it has this share of its pairs of neighbouring words.
_SAME_TEXT = 0.45
#: When the user asks to have it redone, this share of single words is enough.
_REDONE = 0.35
#: A shorter text shares its words with another by chance.
_LEAST_PAIRS = 8
#: "Make it shorter" is about something made within this many turns.
_RECENT = 3
#: A request stands within this many characters of a message's start.
_REQUEST = 300

_RENAMES = cues(r"rename|(?:call|name) (?:it|that|the \w+)")
_CHANGES = cues(r"change|replace|swap|update|should (?:be|read)|becomes")
_ADDS = cues(r"add(?:ing)?|append(?:ing)?|insert(?:ing)?")
_AN_EXAMPLE = cues(r"""
    ^\W*(?:before|wrong|bad|old|original|currently)|(?:never|don't|do not) (?:do|write)|avoid
    (?:instead of|not) this\W*$
""")
_ANOTHER = cues(r"""
    another(?! (?:try|go|attempt|pass|way|version|draft))|a second|one more(?! time| thing)|as well(?! as)|also an?
    (?:one|same|same thing|similar) for|differen(?:t from|ce)|is (?:it|this|that) different|compare|translate
""")
_ADDRESSEE = re.compile(r"^\W{0,4}(?:Dear|Hi|Hello|Hey) ([^\n,]{1,60}),", re.MULTILINE)
_NAMES_A_PART = cues(r"paragraph|para|sentence|line|opening|ending|intro|middle|bit|part|section|verse|stanza|bullet")
_PARAGRAPH = re.compile(r"(?:^[ \t>]*[^\s>].*\n?)+", re.MULTILINE)


class Change(Struct, frozen=True):
    """What a new passage does to earlier items."""

    replaces: tuple[int, ...] = ()
    #: The item that the passage is a part of, and its text with the passage in its place.
    host: tuple[Item, str] | None = None
    #: The items that lose some definitions to the passage, each with what is left of it.
    remains: tuple[tuple[Item, str], ...] = ()


def of_code(index: Index, text: str, earlier: Sequence[Item], message: str, lead: str = "") -> Change:
    """`lead` is the line before the block, which says whether it is to replace anything at all."""
    if _AN_EXAMPLE.search(lead) or _wants_another(message):
        return Change()
    new, name = _code(text), _file_name(text)
    whole, partial, patched = [], [], []
    for item in earlier:
        other = _file_name(item.text)
        if not _is_code(item) or (name and other and name != other and not _RENAMES.search(message)):
            continue
        old, recent = _code(item.text), index.age(item) < _RECENT
        if code.is_version(old, new, renames=recent and bool(_RENAMES.search(message))):
            whole.append(item.id)
        elif pairs := code.redefined(old, new, recent=recent):
            rest = old.rest([*pairs, *(it for it in old.outermost if it.constant and new.imports)])
            if rest or (old.imports and not new.imports) or (other and not name):
                partial.append((item, old, pairs))
            else:
                whole.append(item.id)
        elif _CHANGES.search(lead) and not _ADDS.search(lead) and (merged := code.patched(old, new)):
            patched.append((item, merged))
    if len(patched) == 1 and not whole:
        return Change(host=patched[0])
    if len(partial) == 1 and not whole and not new.rest(new.outermost):
        item, old, pairs = partial[0]
        if len(merged := code.spliced(old, new, pairs)) <= index.largest_item:
            return Change(host=(item, merged))
    whole += [item.id for item, old, pairs in partial if not (old.rest(pairs) or old.imports)]
    remains = ((item, code.without(old, pairs)) for item, old, pairs in partial if item.id not in whole)
    return Change(tuple(whole), remains=tuple(remains))


def of_text(index: Index, new: Passage, earlier: Sequence[Item], message: str, *, made: bool, redone: bool) -> Change:
    """`made` if the passage is an artifact; `redone` if it is the answer to "make it shorter" or the like."""
    texts = [
        item for item in earlier if not _is_code(item) and (made or item.field != "artifacts" or new.kind == "list")
    ]
    texts = [item for item in texts if not (_wants_another(message) or _are_to_others(item.text, new.text))]
    pairs = _pairs(new.text)
    whole = [item for item in texts if _repeats(item.text, pairs)]
    if not made:
        return Change(tuple(item.id for item in whole))
    artifacts = [item for item in texts if item.field == "artifacts"]
    if not whole and len(_PARAGRAPH.findall(new.text)) == 1:
        for item in reversed(artifacts):
            found = [it for it in _PARAGRAPH.finditer(item.text) if _repeats(it[0], pairs)]
            if len(found) == 1 and len(new.text) * 2 > len(found[0][0]):
                start, end = found[0].start(), found[0].start() + len(found[0][0].rstrip())
                return Change(host=(item, item.text[:start] + new.text + item.text[end:]))
    if redone and artifacts and not _NAMES_A_PART.search(message) and not any(it in artifacts for it in whole):
        said = content(new.text)
        best = max(reversed(artifacts), key=lambda item: share(said, content(item.text)))
        if share(said, content(best.text)) >= _REDONE:
            whole.append(best)
        elif index.age(artifacts[-1]) == 0 and ":" not in message:  # A colon brings a text of its own to rewrite.
            whole.append(artifacts[-1])
    return Change(tuple(item.id for item in _with_other_parts(whole, artifacts)))


def _wants_another(message: str) -> bool:
    """Whether the user asks for a thing like an earlier one, to have beside it."""
    return bool(_ANOTHER.search(message[:_REQUEST]))


def _are_to_others(old: str, new: str) -> bool:
    before, after = _ADDRESSEE.search(old), _ADDRESSEE.search(new)
    return bool(before and after and "[" not in before[1] and content(before[1]).isdisjoint(content(after[1])))


def _with_other_parts(found: list[Item], artifacts: list[Item]) -> list[Item]:
    """A text too long for one item is several that touch. When most of it is replaced, all of it is."""
    runs: list[list[Item]] = []
    for item in artifacts:
        source, last = item.sources[0], runs[-1][-1].sources[0] if runs else None
        if (
            last
            and last.spans
            and source.spans
            and last.turn == source.turn
            and source.spans[0][0] - last.spans[0][1] < 6
        ):
            runs[-1].append(item)
        else:
            runs.append([item])
    most = (run for run in runs if sum(len(it.text) * (1 if it in found else -1) for it in run) > 0)
    return list(dict.fromkeys((*found, *itertools.chain.from_iterable(most))))


def _repeats(old: str, pairs: frozenset[tuple[str, str]]) -> bool:
    return len(_pairs(old)) >= _LEAST_PAIRS and share(_pairs(old), pairs) >= _SAME_TEXT


@functools.lru_cache(maxsize=2048)
def _pairs(text: str) -> frozenset[tuple[str, str]]:
    """Figures are left out, since a revised table or plan differs in just those."""
    return frozenset(itertools.pairwise(word for word in words(text) if not word[0].isdigit()))


@functools.lru_cache(maxsize=256)
def _code(text: str) -> Code:
    return Code(text)


def _is_code(item: Item) -> bool:
    lines = item.text.splitlines() if item.field == "artifacts" else ()
    return any(FENCE.match(line) or code.defines(line) for line in lines)


def _file_name(text: str) -> str:
    """The file that the line before a block names."""
    lead = "\n".join(itertools.takewhile(lambda line: not FENCE.match(line), text.splitlines()))
    found = FILE_NAME.findall(lead) if lead != text else None
    return found[-1].rpartition("/")[2] if found else ""
