"""What the words around a statement show of it: that it changes something, adds to it, or only supposes."""

import functools
import re
from collections.abc import Iterator

from langquant.english import acts, lexicon, sentences
from langquant.english.acts import cues
from langquant.english.grammar import Reading, read
from langquant.english.values import Value
from langquant.updaters.rules.cues import corrects
from langquant.updaters.rules.index import says

#: A reply says what it understood within this many characters, and whether that is a change within fewer.
_REPLY_OPENING, _ACKNOWLEDGEMENT = 200, 70

_OWNS_A_SLIP = cues(r"""
    typo|mis(?:read|spoke|heard|counted|remembered|typed|measured)|(?:was|is|it|that|the|had) wrong|^wrong|mixed up
    my (?:bad|mistake)|sorry(?! to| for| about)|w?h?oops|correction|i meant|^no,|^wait|no wait|i lied|got confused
""")
_ALSO = cues(r"(?<!^)also|too(?=[.!,]|$)|as well(?! as)|in addition|on top of|^(?:my|our|the) other")
_SUPPOSES = cues(r"""
    (?:^|, |what )if|suppos(?:e|ing)|imagine|hypothetically|wish(?:es)?|used to|back in \d+|(?:should|could) have \w+ed
    (?<!i )(?<!we )(?:thinks|reckons|believes|feels|would like|would prefer)
    would(?! (?:like|prefer|rather|be|love|want|sound|work|look))
    (?:nearly|almost|considered|tempted to) (?:switch|chang|mov|went|go|swapp?|pick)\w*|decided against
""")

#: Signs in the user's words around the statement.
_AROUND = {
    "owns a slip": _OWNS_A_SLIP,
    "actually": cues(r"(?<!was )actually|in fact|it's really"),
    "instead": cues(r"instead(?!,)|rather than|(?:'d|would) rather|after all|in (?:its|his|her) place"),
    "thinks again": cues(r"""
        second thoughts?|scratch that|change of plans?|changed? (?:my|our|their|his|her) minds?
        (?<!n[\x27’]t )(?<!never )forget
        never ?mind|ended up|in the end|you know what|slept on it|nah|rethought|reconsidered
        thinking (?:about )?it (?:over|again)
    """),
    "switches": cues(r"""
        (?:switch|swapp?|replac|scrapp?|ditch|veto|migrat|convert|pivot|renam|rebrand|relocat)(?:e|ed|ing)?|ported
        (?:gone|went|go|going|moved) over to|(?<!get )(?<!got )back to
        (?:taken|took|takes|taking) over|reassigned|transferred
    """),
    "reports a change": cues(r"""
        (?:postpon|adjourn|reschedul|rebook|upp|upgrad|downgrad|revis|amend|delay|extend|chang|mov|push|bump|rais)ed
        (?:lower|reduc|increas|dropp|shift|slipp|updat|relax|tighten|doubl|halv|promot|shorten|renegotiat)ed|cut
        brought forward|update:|extension|(?:gone|went|is) (?:up|down)|put (?:\w+ ){0,3}(?:up|back)|changes?(?=[,:])
    """),
    "ends something": cues(r"""
        no longer|any ?more|f[ae]ll(?:en)? through|sold(?: out)?|(?:double|fully).booked|(?:dropped|pulled|backed) out
        cancell?ed|quit|(?:has|have|'s|'ve) left|retired|gave (?:it )?up|closed|stopped|died|rejected|can't make it
        (?:is|'s|was) (?:full|taken|gone|off|out|broken|down)|out of stock|deprecated|decommissioned|broke
    """),
    "complains": cues(r"too \w+|can't|won't|isn't|doesn't|didn't|don't|not (?:\w+ )?enough|ugh|hmm+|keeps? \w+ing"),
    "has checked": cues(r"""
        turn(?:s|ed) out|(?:re|double.)?(?:check|measur|count|weigh)ed|just (?:looked|heard|got|rang|called)|apparently
        (?:call|text|email|announc|confirm)ed(?=[,:.])|heads up|fyi
    """),
    "one more": cues(r"""
        another|additional(?:ly)?|both|plus|extra|add(?:ed|ing|s)?|(?:a|the|my|our) (?:second|third|other)(?! thought)
        return (?:flight|trip|leg|train)|either(?=[.!])|separate(?:ly)?|unrelated|and then|as for|meanwhile
    """),
}
#: Signs in the statement itself.
_WITHIN = {
    "now": cues(r"now|these days|nowadays|at the moment|currently|as of|from here on|going forward|from (?:next|this)"),
    "new": cues(r"new|final|latest|updated|real|actual|correct"),
    "so": cues(r"so"),
    "again": cues(r"again (?:at|on|in)"),
    "wavers": cues(r"""
        if|unless|in case|or|say we|might|maybe|perhaps|could|(?:thinking|thought) (?:of|about)|considering|wondering
    """),
    "looks back": cues(
        r"last (?:year|time)(?:'s)?|originally|previously|before that|so far|(?:my|our|the) (?:old|previous|last)|ago"
    ),
    "has a scope": cues(r"^(?:for|on|in|at|when|during) [^,]{1,40},|only|just (?:for|this)|except|this time|still"),
    "chooses": cues(r"""
        let's|go(?:ing)? (?:with|for)|(?<!t )make (?:it|that)|^(?:use|go|call|make|do|try|put|send|set)
        (?:i|we)(?:'ll| will)|(?:it|that)(?:'ll| will|'s going to| has to) be
        decided|settled on|locked in|we're (?:doing|using)
    """),
}
#: Signs in the reply.
_IN_REPLY = {
    "reply: changed": cues(r"""
        instead|(?:chang|updat|switch|correct|replac|revis|mov|recalculat|adjust|amend|swapp?)(?:e|ed|ing|ion)?|back to
        going forward|from now on|re(?:do|writ|run|work)\w*
    """),
    "reply: so be it": cues(r"(?<=\w )it is(?=[.!,])|(?:then|now)(?=[.!])|is now"),
    "reply: one more": cues(r"both|too|as well|also|add(?:ed|ing)?|two|separate\w*|still|stays?|another|each|other"),
}
#: These mark the value that directly follows them.
_LEADS_TO = re.compile(
    r"""\b(?:(?:mov|shift|push|bump|extend|rais|increas|lower|reduc|dropp?|cut|chang|slipp|migrat|upgrad|renam|switch)
    (?:e|es|s|ed|ing)?\ (?:\S+\ ){0,5}to|(?:up|down|it|that)\ to|make\ (?:it|that))\ (?:the\ |an?\ )?$""",
    re.IGNORECASE | re.VERBOSE,
)
#: These mark the value that directly follows them as the one that goes.
_LEADS_FROM = re.compile(
    r"""(?:\b(?:(?:mov|migrat|switch|chang|went|gone|lower|rais)\w*\ (?:\w+\ ){0,2}(?:from|off)|out\ of
    |(?<!n.t\ )forget|not|instead\ of|rather\ than|(?:dropp?|scrapp?|ditch|swapp?)(?:ed|ing)?
    |replac(?:e|ed|ing)|i\ said|that\ about|no\ longer\ \w+)|n['’]t\ use)\ (?:the\ )?$""",
    re.IGNORECASE | re.VERBOSE,
)
#: The signs that say outright that something has changed.
OUTRIGHT = frozenset({"owns a slip", "instead", "thinks again", "switches", "reports a change", "corrects", "refused"})
#: The signs that leave room for it.
HINTS = frozenset({"actually", "ends something", "has checked", "now", "new", "reply: changed", "reply: so be it"})


class Context:
    """A statement with the words `around` it in the message, and the reply, which often says what was understood."""

    def __init__(self, statement: str, around: str, reply: str) -> None:
        self.statement, self.around, self._reply = statement, around, reply[:_REPLY_OPENING]

    @functools.cached_property
    def signs(self) -> frozenset[str]:
        # A long reply has a "now" or an "update" in it whatever was said.
        opening = self._reply[:_ACKNOWLEDGEMENT]
        places = ((_AROUND, self.around), (_WITHIN, self.statement), (_IN_REPLY, opening))
        found = {name for table, text in places for name, cue in table.items() if cue.search(text)}
        found |= {"corrects"} if corrects(self.around) else set()
        # Only a change can be refused.
        return frozenset(found | {"refused"} if self._refuses() else found)

    @property
    def corrects(self) -> bool:
        """Whether what was said before was wrong, which is the only way for a past event to change."""
        return not self.signs.isdisjoint(("owns a slip", "actually"))

    @property
    def adds(self) -> bool:
        return bool(_ALSO.search(self.statement))

    @property
    def leaves_alone(self) -> bool:
        """Whether the statement adds to what was said, or is a wish, a case that is not so, or another's opinion."""
        return self.adds or bool(_SUPPOSES.search(self.statement))

    @functools.cached_property
    def reply_terms(self) -> frozenset[str]:
        return frozenset().union(*(reading.terms for reading in self._sentences)) - lexicon.VAGUE

    def reply_says(self, value: Value) -> bool:
        return any(says(reading, value) for reading in self._sentences)

    def signs_of(self, before: Value, after: Value | None) -> Iterator[str]:
        """What the exchange does with the old value, and with the new one if it is of a known kind."""
        if after and _LEADS_TO.search(self.statement, max(after.start - 80, 0), after.start):
            yield "assigns"
        if after and self.reply_says(after):
            yield "reply: repeats the new"
        if self.reply_says(before) and "refused" not in self.signs:
            yield "reply: repeats the old"

    def dismisses(self, said: str) -> bool:
        """Whether the words `said` are named as what goes."""
        at = self.around.lower().find(said.lower())
        return at > 0 and bool(_LEADS_FROM.search(self.around, max(at - 40, 0), at))

    def _refuses(self) -> bool:
        held = read(acts.held_part(self._reply)) if "sticking with" in self._reply.lower() else None
        return acts.refuses(self._reply) or bool(held and held.terms and held.terms.isdisjoint(read(self.around).terms))

    @functools.cached_property
    def _sentences(self) -> list[Reading]:
        return [read(self._reply[start:end]) for start, end in sentences.spans(self._reply)]
