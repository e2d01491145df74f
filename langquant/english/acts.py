"""What a piece of text does: asks, accepts, refuses, insists, withdraws. Every test takes time linear in the text."""

import re

from langquant.english import lexicon
from langquant.english.sentences import spans
from langquant.english.words import content


def cues(pattern: str) -> re.Pattern[str]:
    """Whole words in any case. A line break separates choices, and an apostrophe may be curly or left out."""
    choices = "|".join(line.strip() for line in pattern.strip().splitlines()).replace("'", "['’]?")
    return re.compile(rf"(?<![A-Za-z])(?:{choices})(?![A-Za-z])", re.IGNORECASE)


_LEAD_IN = r"^\W{0,4}(?:(?:and|but|so|ok|okay|well|wait|also|actually|hmm|oh|then|no|great)\W{1,3}){0,3}"

# People often leave the question mark out. "Do not ..." and "When in doubt, ..." are orders, so word order decides.
_UNMARKED_QUESTION = cues(rf"""
    {_LEAD_IN}(?:what|who|where|when|why|how|which)(?:'s| (?:is|are|was|were|do|does|did|can|could|should|would|will))
    {_LEAD_IN}(?:how (?:many|much|long|about)|what (?:about|if))
    {_LEAD_IN}(?:is|are|was|were|does|did|can|could|should|would|will|shall) (?:i|we|you|it|there|they|that|this)
    {_LEAD_IN}(?:do|have|didn't|haven't) (?:i|we|you|they)
""")
_POLITE_REQUEST = cues(rf"""
    {_LEAD_IN}(?:can|could|would|will) (?:you|we|i)(?! (?:please )?(?:tell|remind|explain|recall|say|recommend|suggest))
    {_LEAD_IN}(?:how about|what about|why don't (?:we|you)|let's|please(?! (?:tell|remind|explain)))
""")
_DENIAL_OF_THE_PAST = cues(r"""
    (?:we|i)(?:'ve| have| had)? (?:never|didn't|did not|haven't|not) (?:\w+ )?(?:decided?|agreed?|said|say|settled?)
    (?:we|i)(?:'ve| have| had)? (?:never|didn't|did not|haven't|not) (?:\w+ )?(?:chosen?|choose|pick(?:ed)?)
    there (?:is|was) no (?:such )?(?:decision|agreement)
""")
_ACCEPTANCE = cues(rf"""
    {_LEAD_IN}(?:yes|yeah?|ya|yep|yup|sure|ok|okay|alright|agreed|deal|perfect|great|correct|exactly|absolutely|fine)
    (?:sounds?|looks?|seems?|that's|that is|that'll be|that would be) (?:\w+ )?(?:good|great|fine|perfect|right|nice)
    (?:that|this|it) (?:works|will work|will do|would work|suits me)|works for me|go ahead|go for it|i agree|lgtm
    (?:do|use|take|pick|choose|book|try|like|love|want|prefer) (?:that|it|this one|those|your \w+)|go(?:ing)? with
    the (?:first|second|third|fourth|fifth|last|former|latter)(?: one| option|(?=\W{{0,2}}$))|(?:option|number) \w\b
""")
_REJECTION = cues(r"""
    ^\W{0,4}(?:no|nope|nah)(?! problem| worries)|not (?:that|this|the|now|yet|sure|really|good)
    (?:don't|do not|won't|wouldn't|doesn't|does not) (?:\w+ )?(?:do|use|take|go|want|like|think|work|sound|agree)
    any others?|something else
""")
_I = r"(?:^\W{0,4}|(?:i|we)(?:'m| am|'re| are)? (?:\w+ )?)"
_CANNOT = rf"{_I}(?:can't|cannot|can not|unable to|not able to)(?: \w+)?"
_WILL_NOT = rf"(?:{_CANNOT}|{_I}(?:won't|will not|not going to|must not|shouldn't))"
_UNNEGATED = r"(?<!no )(?<!not )(?<!never )(?<!nothing )(?<!n[\x27’]t )"
_UNDOES = r"revers(?:es?|ing)|undo(?:es|ing)?|contradicts?|violates?|breaks?"
_CLASH = rf"(?:(?:conflicts?|clash(?:es)?) with|{_UNDOES}|(?:go|goes|is|be) against)"
# Only a refusal to make a change. "I can't find a table" is a failure, "I won't use tabs" obeys, and "this name
# conflicts with a built-in" is advice.
_REFUSAL = cues(rf"""
    {_WILL_NOT} (?:change|switch|override|comply|do (?:that|this|so)|make (?:that|this|the) change)(?! again| any)
    {_CANNOT} (?:replace|integrate|rewrite|allow|accept|adopt|migrate|use|drop|remove|lift|move|agree to)
    {_UNNEGATED}{_CLASH} [^.!?\n]{{0,60}}(?:decisions?|decided|agreed|constraints?|earlier|(?:your|our) (?:\w+ )?rules?)
    ^\W{{0,4}}(?:(?:no|sorry|but)\W{{1,3}})?(?:that|this) (?:would )?{_CLASH}
    ^\W{{0,4}}(?:(?:no|actually)\W{{1,3}})?(?:that(?:'s| is) (?:not (?:right|correct)|incorrect)|we did(?:n't| not))
    (?:decision|rule|constraint) (?:can't|cannot) be (?:changed|overridden)
    (?:i'd|i would) rather not|please confirm (?:if|that|whether) you (?:really|still)
    (?:hold(?:ing)? off|wait|leav(?:e|ing) (?:it|that|things)) (?:\w+ ){{0,4}}un(?:less|til) you
    ^\W{{0,4}}not without
    un(?:less|til) you (?:\w+ )?(?:confirm|insist|override|say (?:so|otherwise))|are you sure
    do you (?:really|still) want
    (?:shall i|should i|want (?:me )?to) override
    (?:decision|rule) (?:still )?(?:stands|is final)|i (?:must |have to )?(?:refuse|decline)
    (?:request|change) (?:is |was )?(?:denied|rejected|refused|declined)
    ^\W{{0,4}}(?:denied|rejected|refused)|(?:action|status)\W{{1,4}}(?:reject(?:ed)?|denied|refused)
    ^\W{{0,4}}(?:no|actually|but|sorry)\W{{1,3}}(?:but )?(?:we|you) (?:\w+ )?(?:decided|agreed|chose|settled|said)
    (?:we|you)(?:'ve| have| had)? already (?:decided|agreed|chose|chosen|settled)|not what (?:we|you) (?:decided|agreed)
""")
_COMPLIANCE = cues(r"""
    (?:i|we)(?:'ll| will|'ve| have|'m| am) (?:now |still )?(?:switch|chang|updat|replac|overrid)(?:e|ed|ing|den)?
    (?:but|so|ok|okay|done|understood)\W{1,3}(?:switch|chang|updat)(?:ed|ing)|as you wish
""")
_HOLDING = cues(r"keep(?:ing)?|(?:stick|stay|continu|proceed)(?:e|ing)? (?:with|to)|maintain(?:ing)?")
_CONDITION = cues("if|unless|once|until|only")
_INSISTENCE = cues(r"""
    insist|confirm(?:ed)?|i(?:'m| am) (?:\w+ )?(?:sure|certain|serious)|i mean it|overr(?:ide|ule)|my (?:call|decision)
    (?:do|change|switch|use|make) (?:\w+ ){0,3}(?:anyway|regardless)|go ahead|(?:just )?do (?:it|as i say)|proceed
    make the (?:change|switch)|(?:change|switch) it
    i said|i still want|i'm not asking|i(?:'ve| have) decided|i don't care|final (?:answer|word)
    ^\W{0,4}(?:yes|yeah|yep|yup|absolutely|definitely)
""")
_BACKING_DOWN = cues(r"""
    never ?mind|forget (?:it|that|about it|i (?:said|asked))|you(?:'re| are) right|(?:good|fair) (?:point|enough|catch)
    (?:keep|leave) (?:it|that|things)|(?:stick|stay) (?:with|to|on)|as (?:it )?(?:is|was)(?=\W{0,2}$)|my (?:mistake|bad)
    i (?:withdraw|take (?:it|that) back)|(?:don't|won't|not) (?:change|switch|confirm|insist|do it|proceed)
    ^\W{0,4}(?:(?:ok|okay|fine|alright|no|yes|then|let's)\W{1,3}){0,3}keep|scratch that|^\W{0,4}(?:no|nope)\W{0,2}$
""")
_WITHDRAWAL = cues(rf"""
    {_UNNEGATED}(?:forget|drop|scrap|scratch|cancel|remove|delete|ignore|disregard|lift|revoke|undo|ditch|abandon)
    {_UNNEGATED}(?:withdraw|retract)
    no longer|any ?more|never ?mind|take (?:\w+ )?back|get rid of|no need (?:to|for)|(?:don't|do not) (?:need|have) to
    (?:is|are|'s) (?:now )?(?:off|cancell?ed|obsolete|void|lifted|dropped|allowed|fine now|ok now|okay now)|after all
    (?:can|may) (?:now|stop)|stop \w+ing
""")
_FORGETTING = cues(r"""
    ^(?:please |let's |you can |can you |actually,? )?(?:forget|drop|scrap|scratch|disregard|ignore|lift|cancel)
    ^(?:actually,? )?never ?mind
    no longer (?:appl(?:y|ies)|holds?|matters?|needed)|(?:doesn't|does not|don't) (?:apply|matter) any ?more
""")
_UNREMEMBERING = cues(rf"""
    {_UNNEGATED}(?<!i )(?<!we )(?<!always )(?<!often )forget(?! to | it\b| about it\b)|off the record
    (?<!i )(?<!we )(?:don't|do not|never) (?:remember|memori[sz]e|(?:save|store|record|keep) (?:this|that)(?=\W*$|[:,]))
    (?:erase|delete|remove|wipe|strike) [^.!?\n]{{1,60}} from your (?:memory|notes|records)
""")
_REVISION = cues(r"""
    instead|rather than|actually|correction|on second thoughts?|from now on|after all|no longer|i meant?
    make (?:it|that)
    (?:chang|switch|mov|migrat|replac|updat|revis|rewrit|renam|swapp?)(?:e|ed|ing)?
""")
_NEGATION = cues(r"""
    no|not|never|none|neither|nor|without|cannot|(?:do|does|did|is|are|was|wo|ca|should|must|would)n't
    avoid(?:s|ed|ing)?|forbidden|prohibited|banned|disallowed|exclud(?:e|es|ed|ing)|instead of|rather than
""")
_CLAUSE_END = re.compile(r"[,;:!?\n]|\.(?!\w)| but | and (?=use|keep)")

_ORDER = "add|put|make|write|draft|use|list|print|fix|change|turn|do|redo|send|update|translate|read|type|include|check"
_WANTS = cues(rf"""
    (?:what(?! an? )|which(?! is| was)|who|where|how(?! \w+ (?:it|that|they|you))|why)s?|^when|remind me
    (?:give|show|tell|get) me|go back|should|need|(?:^(?:ok |now |also |and |just )*|[,.] )(?:{_ORDER})
""")
_ABOUT_THE_LISTENER = cues(r"(?:do|are|have|did|were) you|your|you been|ever")
_ABOUT_THE_TALK = cues(r"""
    i|we|my|our|me|sa(?:y|id)|wr[io]te|suggest\w*|recommend\w*|g[ia]ve|mention\w*|remember|know|mean|call|cho+se|use
    list|code|draft|version|review|plan|answer
""")
_THE_PAST = cues(r"""
    earlier|before(?=\W*$| (?:i|we|you|it|that|the) )|previous(?:ly)?|original(?:ly)?|initial(?:ly)?|former(?:ly)?
    at first|used to|(?<!how )(?<!years )(?<!year-)old(?:er)?
    revert|(?:go|going|put|change|switch|roll|bring) (?:\w+ ){0,3}back|undo
    first (?:\w+ )?(?:version|draft|attempt|try|time)|(?:my|your|the) first|chang(?:e|ed) (?:\w+ )?from
""")

_DAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_UNIT = r"(?:minute|hour|day|night|week|weekend|fortnight|month|quarter|year)"
_RELATIVE_DATE = cues(rf"""
    today|tonight|tomorrow|yesterday|{_UNIT}s? (?:ago|from now)|(?:on|by|until|due|before) {_DAY}(?!,? (?:the )?\d)
    (?:next|last|this|coming) (?:{_UNIT}|{_DAY}|morning|afternoon|evening|spring|summer|autumn|fall|winter)
    in (?:\d{{1,3}}|an?|one|two|three|four|five|six|ten|a few|a couple of) {_UNIT}s?
""")
_RELATIVE_DATE_UNSPACED = re.compile(
    "[今明昨后前]天|[今明昨]日|[下上本这]个?(?:周|星期|月)|[今明去来]年|[来先今][週月]"
)


def is_question(sentence: str) -> bool:
    ending = sentence.rstrip(" \t\r\n\"'”’)*_")
    if ending.rstrip("!").endswith(("?", "？", "؟")):
        return True
    return not ending.endswith("!") and bool(_UNMARKED_QUESTION.match(sentence))


def is_request(sentence: str) -> bool:
    """An order or a proposal put politely: "Could you answer in French?", "How about Tuesday?"."""
    return bool(_POLITE_REQUEST.match(sentence)) or sentence.lower().endswith((", ok?", ", okay?", ", please?"))


def can_settle(sentence: str) -> bool:
    """Whether the sentence says how things are to be: it is no mere question, nor a denial of what was agreed."""
    if is_question(sentence):
        return is_request(sentence)
    return not _DENIAL_OF_THE_PAST.search(sentence) or revises(sentence) or withdraws(sentence)


def accepts(text: str) -> bool:
    """The user takes up what was offered: "yes, do that", "the second one"."""
    return not _REJECTION.search(text) and any(_ACCEPTANCE.search(told) for told in _told(text))


def refuses(reply: str) -> bool:
    """The reply declines a change or asks to have it confirmed, and does not then make it."""
    if not _REFUSAL.search(reply):
        return False
    return not any(_COMPLIANCE.search(told) and not _CONDITION.search(told) for told in _told(reply))


def held_part(reply: str) -> str:
    """What the reply says it holds on to: "Rust", in "I am sticking with Rust"."""
    return _governed(_HOLDING, reply)


def insists(text: str) -> bool:
    """The user stands by a request. A bare "ok" does not: after a refusal, it gives in."""
    return not backs_down(text) and any(_INSISTENCE.search(told) for told in _told(text))


def backs_down(text: str) -> bool:
    """The user gives a request up: "never mind", "you're right", "keep it"."""
    return any(_BACKING_DOWN.search(told) for told in _told(text))


def withdraws(text: str) -> bool:
    """The text takes something back: "forget the tabs rule", "that no longer applies"."""
    return bool(_WITHDRAWAL.search(text))


def forgets(text: str) -> bool:
    """A sentence of the text says outright that something is to be forgotten: "forget the gate code"."""
    return any(_FORGETTING.search(told) for told in _told(text)) or asks_to_forget(text)


def asks_to_forget(text: str) -> bool:
    """The text speaks of remembering itself, and does not only call something off."""
    return any(_UNREMEMBERING.search(told) for told in _told(text))


def revises(text: str) -> bool:
    """The text says that it changes something: "instead", "correction", "switch to"."""
    return bool(_REVISION.search(text))


def negates(text: str) -> bool:
    return bool(_NEGATION.search(text))


def negated_part(text: str) -> str:
    return _governed(_NEGATION, text)


def asks_about_the_past(text: str) -> bool:
    """The text asks how things were, or to have them so again: "the original date", "go back to the first draft"."""
    return bool(_THE_PAST.search(text)) and _asking(text) > 0


def only_chats(text: str) -> bool:
    """The text tells news at some length or with feeling, and wants little or nothing looked up."""
    asking, length = _asking(text), len(spans(text))
    if "!" in text or not lexicon.SENTIMENT.isdisjoint(content(text)):
        return asking < (3 / 4 if length > 1 and "!" in text else 1 / 3)
    return length > 2 and asking < 1 / 3


def _asking(text: str) -> float:
    """The share of the text that is questions and requests. "How have you been?" is neither."""
    said = [text[start:end] for start, end in spans(text)]
    asking = (it for it in said if is_question(it) or is_request(it) or _WANTS.search(it))
    wanted = (it for it in asking if _ABOUT_THE_TALK.search(it) or not _ABOUT_THE_LISTENER.search(it))
    return sum(map(len, wanted)) / max(sum(map(len, said)), 1)


def has_relative_date(text: str) -> bool:
    return bool(_RELATIVE_DATE.search(text) or _RELATIVE_DATE_UNSPACED.search(text))


def _told(text: str) -> list[str]:
    found = (text[start:end] for start, end in spans(text))
    return [sentence for sentence in found if not is_question(sentence) or is_request(sentence)]


def _governed(governing: re.Pattern[str], text: str) -> str:
    """The words that the cues govern, which are taken to be the rest of each one's clause."""
    return " ".join(clause[cue.end() :] for clause in _CLAUSE_END.split(text) if (cue := governing.search(clause)))
