"""Finds the values in a sentence: times, dates, amounts, literals, names and colours.

Two spellings of one value get one key ("half past 3", "3:30 pm"), so that a restatement is not taken for a change.
"""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from langquant.english import lexicon
from langquant.english.lexicon import MONTHS, NUMBER_WORDS, WEEKDAYS

_SMALL = rf"(?:\d{{1,2}}|{'|'.join(NUMBER_WORDS)})"
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS) + "|sept"
_DAY_PART = "(?:morning|afternoon|evening|night)"
_CLOCK = rf"(?:[ap]\.?m\b|o['\"’ ]?clock(?:\ in\ the\ {_DAY_PART})?|in\ the\ {_DAY_PART}|at\ night)"
_NTH = r"\d{1,2}(?:st|nd|rd|th)"
# "The 3rd" is a date, and "the 3rd floor" is not.
_NO_NOUN = r"(?!\ (?!(?:at|of|for|and|to|in|from|until|till|please|if|instead|though|or|but|with|then|now|so)\b)[a-z])"

_TYPED = re.compile(
    rf"""(?<![\w'’])(?:
    (?P<code>`[^`\n]{{1,120}}`|(?:https?://|www\.)\S*[\w/]|[\w.+-]{{1,64}}@[\w-]{{1,64}}\.[\w.]*\w)
    |(?P<quote>"[^"\n]{{1,120}}"|“[^”\n]{{1,120}}”|['‘](?=\S)(?:[^'’\n]|['’](?=[a-z])){{1,80}}['’])
    |(?P<time>(?:(?:half|quarter)\ (?:past|to)\ {_SMALL}|\d\d?:\d\d)(?:\ ?{_CLOCK})?|{_SMALL}\ ?{_CLOCK}
        |{_DAY_PART}\ \d\d?(?::\d\d)?|noon|midnight)
    |(?P<date>\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{2,4}}|(?:{_NTH}|\d\d?)\ (?:of\ )?(?:{_MONTH}|(?:this|next)\ month)
        |(?:{_MONTH})\.?\ (?:the\ )?(?:{_NTH}|\d\d?)|(?:(?<=the\ )|(?<=to\ )|(?<=on\ )){_NTH}{_NO_NOUN}
        |(?:the\ )?day\ after\ tomorrow|tomorrow|today|(?:{"|".join(WEEKDAYS)})s?
        |(?-i:{"|".join(MONTHS).title()})(?!\ I))
    |(?P<serial>\+?\d{{1,5}}(?:[ -]\d{{2,5}}){{2,5}}|\d{{2,5}}-\d{{4,6}}|v?\d+(?:\.\d+){{2,4}})
    |(?P<amount>[$€£¥]?(?:\d{{1,15}}(?:[.,]\d{{1,9}}){{0,4}}(?:%|[kmgt]b?|[mck]m|[mk]g|ms|ml|[kmgt]ib?|px|pt|°?[cf]|[shx])?
        |{"|".join(word for word in NUMBER_WORDS if word != "one")}|one(?=\ (?:day|night|hour|week|month|year|person))))
    |(?P<colour>{"|".join(sorted(lexicon.COLOURS))})
    )(?![A-Za-z0-9_])""",
    re.VERBOSE | re.IGNORECASE,
)
_WORD = re.compile(r"(?:(?<!\S)(?:--?|[@#.~]?/|[@#.]))?\w+(?:[-./:'’]\w+)*[+#]{0,2}|&")
# An identifier, a path, a flag or a version: not a word of any language.
_IDENTIFIER = re.compile(r"_|^[-@#./~]|[a-z]{2}[./][a-z]|^[a-z]+[A-Z]|^[a-z].*\d")
_PREVIOUS = re.compile(r"(out of|[a-z]+) (?:(?:the|a|an|next|this|on|about|around) ){0,2}$")
_FOLLOWING = re.compile(r"[ -]([^\W\d]+)")
_PLACE = re.compile(r"\b(?:from|near|(?:go|going|get|head|heading|fly|flying|travell?ing) to) $")
_DIGITS = re.compile(r"\d+")
# A sign or a comparison is a part of its number: -4 is not 4.
_SIGN = re.compile(r"(?:(?<![-=])(?:[<>≤≥]=?|[!=~]=) ?|(?<![\w)%-])[-−])$")
_NUMBER_IN_UNSPACED = re.compile(r"(?<=[\u3041-\u9fff])\d+(?:[.,]\d+)*")

#: Small words that a name may have inside it.
_JOINERS = frozenset({"of", "the", "&", "de", "del", "la", "van", "von", "by"})
#: What the word before a value says of its part: the two ends of a range or a journey never replace each other.
_ROLES = (
    dict.fromkeys(("from", "since", "starting", "out of"), "from")
    | dict.fromkeys(("to", "until", "till", "through"), "to")
    | dict.fromkeys(("in", "near", "around", "at"), "in")
)


class Value(Struct, frozen=True):
    """`unit` tells values of one kind apart: what an amount counts, or a date's month."""

    kind: str
    key: str
    start: int
    end: int
    unit: str = ""
    role: str = ""

    def same(self, other: "Value") -> bool:
        if self.kind == "name" or other.kind == "name":
            words = {self.kind, other.kind} <= {"name", "literal"}
            return words and (f" {self.key} " in f" {other.key} " or f" {other.key} " in f" {self.key} ")
        return (self.kind, self.key) == (other.kind, other.key) and (
            self.unit == other.unit or not (self.unit and other.unit)
        )


def find(text: str) -> list[Value]:
    """The values of a sentence, in order. They do not overlap."""
    found: list[Value] = []
    at = 0
    for match in _TYPED.finditer(text):
        if not _inside_word(text, match):
            found.extend(_names(text, at, match.start()))
            found.append(_signed(text, match))
            at = match.end()
    found.extend(_names(text, at, len(text)))
    found = _addresses(text, found)
    if not found:
        found.extend(Value("amount", number[0], *number.span()) for number in _NUMBER_IN_UNSPACED.finditer(text))
    return found


def _addresses(text: str, found: list[Value]) -> list[Value]:
    """Join the parts of "12 Mill Road #4" into one name, and leave out what is only a part of an amount."""
    joined: list[Value] = []
    for value in found:
        last = joined[-1] if joined else value
        between = text[last.end : value.start]
        numbered = last.kind == "amount" and value.kind == "name" and " " in value.key and between == " "
        door = last.kind == "name" and "#" in text[last.end : value.start + 1] and between.strip() in ("", "#")
        if last.kind == "amount" and between == " " and text[value.start : value.end].isupper() and not numbered:
            continue  # The "HP" of "500 HP" is its unit.
        if joined and ((numbered and last.key.isdigit() and len(last.key) > 1) or door):
            joined[-1] = Value("name", text[last.start : value.end].lower(), last.start, value.end, "", last.role)
        else:
            joined.append(value)
    return joined


def _inside_word(text: str, match: re.Match[str]) -> bool:
    """As the digits are in GPT-4 and qwen3.5:4b, and the colour in Walnut Green."""
    start = match.start()
    if match.lastgroup == "colour":
        return start > 0 and match[0][0].isupper()
    return start > 1 and text[start - 1] in "-.:/" and text[start - 2].isalnum() and match[0][0].isdigit()


def _typed(text: str, match: re.Match[str]) -> Value:
    said, (start, end) = match[0].lower(), match.span()
    role = _role(text, start)
    match match.lastgroup:
        case "time":
            return Value("time", _minutes(said), start, end, "", role)
        case "date":
            month = next((month for month in MONTHS if re.search(rf"\b{month[:3]}", said)), "")
            day = _DIGITS.findall(said)
            return Value(
                "date",
                f"{'-'.join(day)}th" if day else said.removeprefix("the "),
                start,
                end,
                month if day else "",
                role,
            )
        case "amount":
            following = _FOLLOWING.match(text, end)
            unit = following[1].lower() if following and following[1].lower() not in lexicon.FUNCTION_WORDS else ""
            mark = said.strip("0123456789.,") if said not in NUMBER_WORDS else ""
            key = str(NUMBER_WORDS.get(said) or said.replace(mark, "").replace(",", ""))
            return Value("amount", key, start, end, mark or lexicon.lemma(unit), role)
        case "colour":
            return Value("colour", said, start, end)
        case _:
            return Value("literal", said.strip("`'\"‘’“”").rstrip(".,"), start, end)


def _signed(text: str, match: re.Match[str]) -> Value:
    value = _typed(text, match)
    sign = _SIGN.search(text, max(value.start - 3, 0), value.start) if match.lastgroup in ("amount", "serial") else None
    return replace(value, key=sign[0].strip().replace("−", "-") + value.key, start=sign.start()) if sign else value


def _minutes(said: str) -> str:
    """Minutes on a twelve-hour dial, since people often leave out which half of the day they mean."""
    words = re.findall(r"\d+|[a-z]+", said)
    numbers = [int(word) if word.isdecimal() else NUMBER_WORDS[word] for word in words if _is_number(word)]
    hour, minute, *_ = [*numbers, 0, 0]
    minute += 30 * ("half" in words) + ("quarter" in words) * (-15 if "to" in words else 15)
    return f"{(hour * 60 + minute) % 720}'"


def _is_number(word: str) -> bool:
    return word.isdecimal() or word in NUMBER_WORDS


def _role(text: str, start: int) -> str:
    previous = _PREVIOUS.search(text[max(start - 30, 0) : start].lower())
    return _ROLES.get(previous[1], "") if previous else ""


def _names(text: str, start: int, end: int) -> Iterator[Value]:
    run: list[re.Match[str]] = []
    for word in _WORD.finditer(text, start, end):
        adjacent = bool(run) and text[run[-1].end() : word.start()] in (" ", ". ")
        if run and not (adjacent and (word[0] in _JOINERS or _is_name(text, word))):
            yield _name(text, run)
            run = []
        if _IDENTIFIER.search(word[0]) and word[0].isascii():
            yield Value("literal", word[0].lower(), *word.span())
        elif run or _is_name(text, word):
            run.append(word)
    if run:
        yield _name(text, run)


def _is_name(text: str, word: re.Match[str]) -> bool:
    said, uncased = word[0], text.islower()
    if not (uncased or said[0].isupper()):
        return False
    bare = re.split("['’]", said)[0].lower()
    if uncased:
        # Without capitals, only its place shows a name: "going to vancouver".
        return (
            said.isalpha()
            and not lexicon.is_known(bare)
            and bool(_PLACE.search(text[max(word.start() - 14, 0) : word.start()]))
        )
    if bare == "i" or said.lower().endswith(("n't", "n’t")) or "_" in said:
        return False
    before = text[max(word.start() - 6, 0) : word.start()].rstrip(" *_(")
    if before and before[-1] not in ".!?:-–—\n":
        return bare not in lexicon.FUNCTION_WORDS or (said.isupper() and len(said) == 2)
    # At the start of a sentence a capital proves nothing.
    if bare in lexicon.FUNCTION_WORDS or lexicon.lemma(bare) in lexicon.VERBS:
        return False
    following = _FOLLOWING.match(text, word.end())
    if following and following[1] in lexicon.OBJECT_OPENERS:
        return False
    if following and following[1][0].isupper() and following[1] != "I":
        return True
    return not lexicon.is_known(bare) and not bare.endswith(("ing", "ly", "ed", "ies", "tion", "ment", "ments", "ness"))


def _name(text: str, run: list[re.Match[str]]) -> Value:
    while run[-1][0] in _JOINERS:
        run = run[:-1]
    start, end = run[0].start(), run[-1].end()
    key = text[start:end].lower().removesuffix("'s").removesuffix("’s")
    role, following = _role(text, start), _FOLLOWING.match(text, end)
    # In "Spanish subtitles" the name is a kind of subtitle, and competes only with another.
    noun = following[1] if following and not role and start else ""
    if noun in lexicon.FUNCTION_WORDS or lexicon.lemma(noun) in lexicon.VERBS or noun.endswith(("ed", "ing")):
        noun = ""
    return Value("name", key, start, end, lexicon.lemma(noun), role)
