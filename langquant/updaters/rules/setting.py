"""What the words around a statement show of it: that it changes something, adds to it, or only supposes."""

import enum
import functools
import re

from langquant.language import acts, lexicon
from langquant.language.acts import cues
from langquant.language.grammar import Reading, read
from langquant.language.values import Value
from langquant.updaters.rules import signals
from langquant.updaters.rules.memory import says

#: A reply says what it understood within this many characters.
_REPLY_OPENING = 300

_OWNS_A_SLIP = cues(r"""
    typo|misread|misspoke|misheard|(?:was|is|it|that) wrong|^wrong|mixed up|my (?:bad|mistake)|sorry(?! to| for| about)
    oops|correction|(?<!was )actually|i meant|^no,
""")
#: These say that one thing is taken for another, whatever kind of thing it is.
_SUBSTITUTES = cues(r"""
    instead(?!,)|correction|second thoughts?|scratch that|change of plans?|changed? (?:my|our|their) minds?|forget what
    swap|switch|scrap|ditch|(?:switch|swapp|replac|scrapp|ditch|veto)(?:e|ed|ing)|i meant|^actually|ended up
""")
_CHANGES = cues(r"""
    turn(?:s|ed) out|in the end|extension|no longer|any ?more|f[ae]ll(?:en)? through|sold out|double.booked
    (?:taken|took|takes) over|(?:dropped|pulled|backed) out|go(?:ing)? back to|brought forward|update:|last change
    (?:^|the |our |my |a )new \w+(?: \w+)?(?: is| will be|:|,)
    (?:postpon|adjourn|reschedul|rebook|upp|upgrad|downgrad|migrat|renam|relocat|revis|amend|delay|reassign)ed
    cancell?ed|transferred
""")
#: These mark the value that directly follows them.
_LEADS_TO = re.compile(
    r"""(?:\b(?:(?:mov|shift|push|bump|extend|rais|increas|lower|reduc|dropp?|cut|chang|slipp|migrat|upgrad|renam)
    (?:e|es|s|ed|ing)?\ (?:\S+\ ){0,5}to|(?:up|down)\ to|left\ with))\ (?:the\ )?$""",
    re.IGNORECASE | re.VERBOSE,
)
_HINTS = cues(r"now|these days|nowadays|new|final|latest|at the moment|currently|ha(?:s|ve) left|as of|from here on")
_CONFIRMS_CHANGE = cues(r"""
    now|instead|(?:chang|updat|switch|correct|replac|revis|mov|recalculat|adjust|amend)(?:e|ed|ing)|switch|back to
    (?<=\w )it is(?=[.!])|(?<=, )then(?=[.!])
""")
_ALSO = cues(r"(?<!^)also|too(?=[.!,]|$)|as well(?! as)|in addition|on top of")
_MORE = cues(r"""
    another|additional(?:ly)?|both|plus|extra|add(?:ed|ing)?|(?:a|the|my|our) (?:second|third|other)(?! thought)
    return (?:flight|trip|leg|train)|either(?=[.!])
""")
_SUPPOSES = cues(r"""
    (?:^|, |what )if|suppos(?:e|ing)|imagine|hypothetically|wish(?:es)?|used to|back in \d+|(?:should|could) have \w+ed
    (?<!i )(?<!we )(?:thinks|reckons|believes|feels|would like|would prefer)
    would(?! (?:like|prefer|rather|be|love|want))
""")
_WAVERS = cues(r"""
    if|unless|in case|or|say we|might|maybe|perhaps|could|(?:thinking|thought) (?:of|about)|considering|wondering
    last (?:year|time)'s|originally|previously
""")
_CHOICE = cues(r"""
    let's|(?:i|we)(?:'ll| will|'ve| have|'m| am|'re| are)|will be|going (?:to be|with)|^(?:use|go|call|make)
""")
_ROLE = cues(r"(?:is|as|be) (?:now )?(?:my|our|the)")


class Mark(enum.IntEnum):
    """How plainly the exchange says that a value takes the place of another."""

    NONE = 0
    #: By a "now", or by the reply.
    HINTED = 1
    SAID = 2


class Setting:
    """A statement with its `context` in the message, and the reply, which often says what was understood."""

    def __init__(self, statement: str, context: str, reply: str) -> None:
        self._statement, self._context, self._reply = statement, context, reply[:_REPLY_OPENING]

    @functools.cached_property
    def corrects(self) -> bool:
        """Whether what was said before was wrong, which is the only way for a past event to change."""
        return bool(_OWNS_A_SLIP.search(self._context))

    @functools.cached_property
    def substitutes(self) -> bool:
        # Only a change can be refused.
        return bool(_SUBSTITUTES.search(self._context)) or self._refused

    @functools.cached_property
    def mark(self) -> Mark:
        if self.corrects or self.substitutes or signals.corrects(self._context) or _CHANGES.search(self._context):
            return Mark.SAID
        return Mark.HINTED if _HINTS.search(self._statement) else Mark.NONE

    @property
    def adds(self) -> bool:
        return bool(_ALSO.search(self._statement))

    @property
    def supposes(self) -> bool:
        """Whether the statement is a wish, a case that is not so, or another's opinion."""
        return bool(_SUPPOSES.search(self._statement))

    @property
    def wavers(self) -> bool:
        """Whether a word in it leaves room for both the old and the new."""
        asks = acts.is_question(self._statement) and not acts.is_request(self._statement)
        return asks or bool(_WAVERS.search(self._statement) or _MORE.search(self._context))

    def mark_of(self, value: Value) -> Mark:
        if self.mark is Mark.SAID or _is_assigned(self._statement, value):
            return Mark.SAID
        echoes = [text for text, reading in self._sentences if says(reading, value)]
        changes = any(map(_CONFIRMS_CHANGE.search, echoes)) and not any(map(_MORE.search, echoes))
        return Mark.HINTED if changes else self.mark

    def words_near(self, value: Value | None) -> frozenset[str]:
        """What the reply names where it repeats `value`, or without one, where it repeats the statement."""
        told = read(self._statement).words
        near = (it for _, it in self._sentences if (says(it, value) if value else it.terms & told))
        return frozenset().union(*(reading.terms for reading in near)) - lexicon.VAGUE

    def upholds(self, value: Value) -> bool:
        """Whether the reply still counts on `value`. A refusal does too, but that is for `decide` to judge."""
        holding = (text for text, reading in self._sentences if says(reading, value))
        counts = any(not (_CONFIRMS_CHANGE.search(text) or acts.negates(text)) for text in holding)
        return counts and not self._refused

    @functools.cached_property
    def _refused(self) -> bool:
        return acts.refuses(self._reply)

    @functools.cached_property
    def _sentences(self) -> list[tuple[str, Reading]]:
        return [(self._reply[start:end], read(self._reply[start:end])) for start, end in acts.sentences(self._reply)]


def is_choice(text: str) -> bool:
    """Whether `text` says how something is going to be."""
    return bool(_CHOICE.search(text))


def names_a_role(text: str) -> bool:
    return bool(_ROLE.search(text))


def _is_assigned(text: str, value: Value) -> bool:
    """Whatever its verb, "drop it to 8 seconds" assigns. "From 9 to 5" and "go to 5 shops" do not."""
    if _LEADS_TO.search(text, max(value.start - 80, 0), value.start) and "can " not in text[: value.start]:
        return True
    *others, last = "", *text[: value.start].lower().split()[-4:]
    if value.kind != "amount" or last != "to" or any(word[:1].isdigit() or word == "from" for word in others):
        return False
    return lexicon.lemma(others[-1]) not in lexicon.VERBS - lexicon.CHANGE_VERBS
