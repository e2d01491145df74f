"""Words, and how far two texts share them. Any script yields words; only stemming and stop words are English."""

import functools
import re
from collections.abc import Hashable

# Scripts that put no spaces around words or their particles: Thai, Lao, Burmese, Khmer, kana, Han and Hangul.
UNSPACED = (
    "\u0e01-\u0eff\u1000-\u1049\u1780-\u17d3\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff"
    "\U00020000-\U0003134f"
)
# Accents, vowel signs and points are part of a word, but `\w` leaves them out.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_LETTER = rf"(?:[^\W{UNSPACED}]|[{_MARKS}])"
# Punctuation before a digit stays inside the word, so that GPT-4, 17:30 and 1,500 are one word each.
_WORD = re.compile(rf"([{UNSPACED}]+)|({_LETTER}+(?:[.:,/-]\d{_LETTER}*|['’][A-Za-z]{{1,2}}\b)*)")

#: Words that say nothing of a text's subject. Negations are among them: `acts.negates` reads those.
STOP_WORDS = frozenset(
    """a about after again all also am an and any are aren't as at be because been before being both but by can can't
    cannot could couldn't did didn't do does doesn't doing don't each else for from had hadn't has hasn't have haven't
    having he her here hers him his how i if in into is isn't it its itself just let me might mine more most much must
    my myself no nor not now of off oh ok okay on only onto or other our ours out over please really shall she should
    shouldn't so some such than thank thanks that the their theirs them then there these they this those through to
    too until up us very was wasn't we were weren't what when where whether which while who whom whose why will with
    won't would wouldn't yeah yes yet you your yours""".split()  # noqa: SIM905
)

_CLITICS = ("'s", "'m", "'d", "'ll", "'re", "'ve")
#: Items are compared turn after turn, and are this short. Of longer texts, only the last few are remembered.
_ITEM_SIZED = 400


def words(text: str) -> list[str]:
    """Every word in order, in lower case. A script without spaces gives each pair of neighbouring characters."""
    found: list[str] = []
    for run, word in _WORD.findall(text.casefold().replace("’", "'")):
        if run:
            found.extend(run[at : at + 2] for at in range(max(len(run) - 1, 1)))
        else:
            found.append(word.rpartition("'")[0] if word.endswith(_CLITICS) else word)
    return found


@functools.lru_cache(maxsize=32768)
def stem(word: str) -> str:
    """A lower-case English word without its inflection: `lives`, `lived` and `living` all give `liv`."""
    if len(word) < 4 or not (word.isascii() and word.isalpha()):
        return word
    if word.endswith(("ies", "ied")) and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for ending in ("ing", "ed"):
        base = word.removesuffix(ending)
        if base != word and len(base) > 2 and not word.endswith("eed") and not set(base).isdisjoint("aeiouy"):
            return base[:-1] if len(base) > 3 and base[-1] == base[-2] and base[-1] not in "lsfz" else base
    return word.removesuffix("e") if len(word) > 3 else word


def content(text: str) -> frozenset[str]:
    """The stems of the words that carry the text's subject."""
    return _content_of_item(text) if len(text) <= _ITEM_SIZED else _content_of_message(text)


def marked(text: str) -> frozenset[str]:
    """The content words that look like a name or a value: with a digit, or a capital that starts no sentence."""
    found = []
    for match in _WORD.finditer(text):
        if word := match[2]:
            before = text[max(match.start() - 4, 0) : match.start()].rstrip(" *_`\"'(")
            opens = not before or before[-1] in ".!?:\n-"
            if any(map(str.isdigit, word)) or any(map(str.isupper, word[1:] if opens else word)):
                found.append(word)
    return _content(" ".join(found))


def share(part: frozenset[Hashable], whole: frozenset[Hashable]) -> float:
    """How much of `part` is in `whole`, from 0 to 1. Nothing is no part of anything."""
    return len(part & whole) / len(part) if part else 0.0


def support(text: str, source: str) -> float:
    """The share of the content words of `text` that `source` has too."""
    return share(content(text), content(source))


def overlap(first: str, second: str) -> float:
    """The share of the shorter text's content words that the other has too."""
    return max(support(first, second), support(second, first))


def _content(text: str) -> frozenset[str]:
    return frozenset(stem(word) for word in words(text) if word not in STOP_WORDS)


_content_of_item = functools.lru_cache(maxsize=8192)(_content)
_content_of_message = functools.lru_cache(maxsize=64)(_content)
