"""Which field a statement of the user belongs in, by its cue words. Without a cue it is a fact."""

import re

from langquant.english import acts, lexicon
from langquant.english.acts import cues
from langquant.english.grammar import Reading, read
from langquant.english.sentences import Piece

#: The header is never evicted, so only a sentence this short may enter it.
_MAX_HEADER = 200
#: "You are a ..." and "We're building ..." set the scene only this early. Later they are remarks.
_OPENING_TURNS = 3

#: Words that, before a colon, name the field of what follows, be it a sentence or a list.
_LABELS = {
    "role": "role|persona",
    "style": "style|tone",
    "goal": "goal|objective|aim",
    "subgoals": "to-?dos?|to do|tasks?|next steps?|action items?|subgoals?|milestones?|goals",
    "decisions": "decisions?|decided|agreed|settled|locked in|verdict|final (?:answer|call|choice)",
    "constraints": "constraints?|rules?|requirements?|conventions?|guidelines?|restrictions?|policy",
    "open_threads": "open (?:questions?|issues?|points?)|questions?|tbd|undecided",
    "uncertainties": "risks?|unknowns?|assumptions?|uncertainties",
}
_LABEL = re.compile(
    r"\W{0,4}(?:[\w'’]+ ){0,4}?(?:"
    + "|".join(f"(?P<{field}>{names})" for field, names in _LABELS.items())
    + r")(?: \d+| are| is)?\**(?::\**\s*|$)",
    re.IGNORECASE,
)

_ROLE = cues(r"""
    ^(?:please |from now on,? |i(?: want| need|'d like| would like) you to |(?:can|could) you )?(?:act|serve) as
    ^(?:please )?(?:pretend|imagine) (?:that )?(?:you(?:'re| are)|to be)|your role is|^(?:play the role|role-?play)
    ^(?:from now on,? you(?:'re| are)|you(?:'re| are) now|be) (?:an?|my|our)|^you(?:'ll| will) be (?:my|our)
""")
_SCENE_ROLE = cues(r"^you(?:'re| are) (?:(?-i:[A-Z])[\w ]{1,40}, )?(?:an?|my|our)")
_GOAL = cues(r"^(?:my|our|the) (?:\w+ )?(?:goal|aim|objective) (?:\w+ ){0,3}is")
_SCENE_GOAL = cues(r"""
    ^(?:i|we)(?:'m|'re| am| are) (?:building|designing|writing|planning|developing|creating|making|working on|trying to)
    ^(?:(?:i|we)(?: want|'d like) to|help me) (?:build|design|write|plan|develop|create|migrate|learn|prepare)
""")
_ADDRESSES_STYLE = cues(r"""
    ^(?:please |always |from now on,? |(?:can|could) you )*(?:be|answer|reply|respond|speak|talk|explain things)
    (?:your|all|keep|prefer|like|want|give) (?:\w+ ){0,2}(?:answers|replies|responses|explanations|tone)|keep it|tone
""")
#: The sides of a style. A new wish replaces the old one on the same side, and stands beside it otherwise.
_STYLE_SIDES = (
    cues(r"concise(?:ly)?|brief(?:ly)?|short(?:er)?|terse|succinct|verbose|detail(?:ed)?|thorough|long(?:er)?"),
    cues(r"(?:in)?formal(?:ly)?|casual(?:ly)?|friendly|polite(?:ly)?|blunt|direct|playful|professional|simple|simply"),
    cues(r"bullets?|markdown|prose|paragraphs?|plain text"),
    re.compile(r"\bin [A-Z][a-z]+(?:ish|an|ese|ch|ic|ek|i)\b"),
)
_OPEN = cues(r"""
    (?:haven't|have not|hasn't|has not|not yet) (?:\w+ )?(?:decided|chosen|picked|settled)|undecided|tbd|open question
    (?:need|have|yet) to (?:decide|figure out|work out|choose)|(?:come|get|circle) back to (?!you|me)|still open
    (?:decide|discuss|revisit) (?:\w+ ){0,4}later|remind me to
""")
_UNSURE = cues(r"""
    not (?:\w+ )?(?:sure|certain|clear)|unsure|uncertain|unclear|(?:don't|do not) know (?:if|whether|yet|how|why|which)
    ^(?:maybe|perhaps|possibly)|i (?:wonder|suspect|doubt)|(?:might|may) (?:be|have|need|not)|no idea
""")
# The "may" of a limit: "No stage may be longer than 70 km".
_LIMITS = cues(r"^(?:no|only|nothing|nobody)(?: \w+){0,3} may|may not (?:be \w+er than|use|exceed|spend|go over)")
_DECISION = cues(r"""
    (?:we|i)(?:'ve| have| had)? (?:\w+ )?(?:decided|agreed|chose|chosen|settled on|opted)|(?:the|our|my) decision is
    (?:we|i)(?:'ve| have)? (?:\w+ )?(?:picked(?! (?:\w+ ){0,3}up)|selected|voted (?:for|to)|landed on|committed to)
    (?:we|i)(?:'ve gone| have gone| went) (?:with|for)(?! an? | my | her| him| them)|(?:we|i)(?:'ve| have)? locked in
    made up (?:my|our) minds?|done deal|set in stone
    ^(?:\w+, )?let's (?:\w+ly |just )?(?:use|go with|go for|stick|switch|pick|choose|adopt|rewrite|write|call|name|drop)
    (?:we|i)(?:'ll| will|'re| are|'m| am)(?: going to)? (?:use|go with|going with|stick(?:ing)? with|switch(?:ing)? to)
    ^(?:go|going|stick|switch) (?:with|to)|i (?:insist|choose|pick(?! (?:\w+ ){0,3}up))
    (?:it|that)(?:'s| is) (?:settled|decided|final)
""")
_PROPOSES = cues(r"^(?:\w+, )?let's (?!see|say|talk|discuss|catch|chat|hope|dive|touch|move on|get|keep in|look)\w+")
_RESOLVES = cues(r"^(?:\w+,? )?we(?:'ll| will) (?!be|need|have|want|see|go|leave|meet|stay|visit|get)\w+")
_STANDING = cues(r"""
    from now on|(?:going|moving) forward|in (?:the )?future|at all times|henceforth|under no circumstances
    (?:every|each|any) time|whenever
""")
_BINDS = cues(r"""
    must(?! (?:be (?:so|really|such|an?)|have (?:been|had|a lot)|feel|say|admit)|'ve)|mustn't|shall
    (?:is|are) (?:required|forbidden|not allowed)
    (?:is|are|'s) (?:off.limits|off the table|out of the question|non.negotiable|not an option|a no-go)
    (?:we|i)(?:'re|'m| are| am) not (?:having|using|allowing|allowed)|(?:we|i) (?:won't|will not) (?:use|have|allow)
    whatever (?:you do|happens)|only ever|(?:no|not|never) (?:\w+,? ){1,7}ever(?=\W*$)|on no account
    (?:is|are) (?:banned|mandatory|prohibited)|(?:has|have|needs?) to (?:be|stay|run|work|fit|support|use|end|start)
    should(?:n't| not| never| always| only| all)|(?:can't|cannot|may not) (?:use|exceed|spend|afford|go over|eat)
    at most|no (?:more|later|longer|less|fewer) than|(?:i'm|i am|is|are) allergic
""")
_ORDERS = cues(r"""
    (?:^|[,:] |please |you to |you |remember to |and )(?:always|never|only use|use only|avoid|do not|don't|stop \w+ing)
    (?:^|[,:] |please |just |you to |and )(?:make sure|ensure|be sure to)
""")
#: These forbid whatever else the sentence says: "No chicken for the dog, it sets off his itching".
_FORBIDS = cues(r"""
    (?:^|[,:] |please |pls |so )(?:steer clear|stay (?:away|clear)|leave out|(?:stop|enough) with|(?:don't|do not) ever)
    (?:^|[,:] |please |pls |so )keep (?!it |that |me |up |going )(?:\w+ ){1,3}(?:off|out of|away from)
""")
_NO_THING = re.compile(
    r"""(?:^|[,:]\ |\bso\ |please\ |absolutely\ )
    (no\ (?!(?:problem|worr|thank|way|need|i\b|that|it\b|not\b|the\b|actually|one\b|matter|doubt|idea|wonder|longer))
    [^,;]+)""",
    re.IGNORECASE | re.VERBOSE,
)
_ENCOURAGES = cues(r"(?:don't|do not|never) (?:ever )?(?:hesitate|worry|be afraid|be shy|give up|quit|get discouraged)")
# The "must" of a guess about the listener: "That must be hard".
_SURMISES = cues(r"^(?:that|it|this|they|those|you) (?:\w+ )?must (?:be|have|feel|take)|must (?:be|have) \w+!")
_INSTRUCTS = cues(r"(?:want|need|like|expect) you to|should|please|remember to")
_UNIVERSAL = cues(r"all|every|each|everywhere|throughout")
_TASK = cues(r"""
    ^(?:(?:first|next|then|after that),? )?we (?:\w+ )?(?:need|have) to|i still (?:need|have) to|next (?:step|task) is
    (?:want|need|like) you to|^let's (?:focus|start|work) (?:on|with|by)
""")

_QUOTED = r"""(?:["“'‘`*]+(?P<quoted>[^"”'’`*]{1,60})["”'’`*]+)"""
_TERM = rf"(?:{_QUOTED}|(?P<bare>[\w-]+(?: [\w-]+){{0,2}}?))"
_DEFINITIONS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"^(?:by|when (?:i|we) say) {_TERM},? (?:i|we) mean ",
        rf"^(?:let['’]?s |we |i )?define {_TERM} as ",
        rf"^(?:here,? |the (?:term|word) )?{_TERM} (?:means|stands for|refers to|is short for|is defined as) ",
        rf"(?:^|: ){_QUOTED}(?: [-–—=]|:) ",
    )
)


def label(text: str) -> tuple[str, int]:
    """The field that `text` opens by naming, as in "Decision: ...", and where its label ends."""
    found = _LABEL.match(text)
    return (found.lastgroup or "", found.end()) if found else ("", 0)


def field_of(text: str, reading: Reading, turn: int) -> str:
    """The field for a statement made after `turn` turns."""
    if len(text) <= _MAX_HEADER and (header := _header(text, reading, turn)):
        return header
    if acts.is_question(text) and not acts.is_request(text):
        return "facts"
    if _OPEN.search(text):
        return "open_threads"
    if _DECISION.search(text) and acts.can_settle(text):
        return "decisions"
    if _UNSURE.search(text) and not _LIMITS.search(text):
        return "uncertainties"
    if _is_rule(text, reading):
        return "constraints"
    if _TASK.search(text):
        return "subgoals"
    named = any(value.kind in ("name", "literal") and value.role != "from" for value, _ in reading.slots)
    return "decisions" if (reading.values and _PROPOSES.search(text)) or (named and _RESOLVES.search(text)) else "facts"


def style_sides(text: str) -> set[int]:
    return {number for number, side in enumerate(_STYLE_SIDES) if side.search(text)}


def is_style(text: str) -> bool:
    return bool(_ADDRESSES_STYLE.search(text) and style_sides(text))


def definition(piece: Piece) -> tuple[str, Piece] | None:
    """The term that `piece` defines, and the part of it that is the meaning."""
    for pattern in _DEFINITIONS:
        if (found := pattern.search(piece.text)) and found.end() < len(piece.text):
            term = found["quoted"] or found["bare"]
            meaning = piece.part(found.end(), len(piece.text))
            everyday = not found["quoted"] and any(map(lexicon.is_known, term.lower().split()[:1]))
            if not everyday and not meaning.text.startswith(("a lot", "so much", "that ", "the world", "everything")):
                return term, meaning
    return None


def _header(text: str, reading: Reading, turn: int) -> str:
    opening = turn < _OPENING_TURNS
    if _ROLE.search(text) or (opening and _SCENE_ROLE.search(text) and reading.frame.heads):
        return "role"
    if is_style(text) and (not acts.is_question(text) or acts.is_request(text)) and not reading.past:
        return "style"
    return "goal" if _GOAL.search(text) or (opening and _SCENE_GOAL.search(text)) else ""


def states_goal(text: str) -> bool:
    """Whether `text` says in so many words what the goal is."""
    return bool(_GOAL.search(text)) or label(text)[0] == "goal"


def _is_rule(text: str, reading: Reading) -> bool:
    if reading.past or _ENCOURAGES.search(text) or (_SURMISES.search(text) and not reading.values):
        return False
    directs = reading.imperative or acts.is_request(text) or bool(_INSTRUCTS.search(text))
    if _ORDERS.search(text) and (directs or not reading.has_verb or reading.person == "you"):
        return True
    if _BINDS.search(text) or _LIMITS.search(text) or _FORBIDS.search(text):
        return True
    if (ruled_out := _NO_THING.search(text)) and not read(ruled_out[1]).has_verb:
        return True
    if _STANDING.search(text) and (directs or reading.slots or text.lower().startswith("from now")):
        return True
    if directs and reading.values and _UNIVERSAL.search(text):
        return True
    # "The logo should be green" lays something down; "that should be fun" and "I should go" do not.
    return " should " in text and bool(reading.subject) and reading.predicates == 1
