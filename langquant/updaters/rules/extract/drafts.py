"""Where in a reply the text stands that the user asked to have written."""

from collections.abc import Sequence

from langquant.english import acts
from langquant.english.acts import cues
from langquant.updaters.rules.passages import Passage

_WORK = (
    "(?:e-?mail|letter|poem|haiku|story|message|post|speech|toast|essay|bio|invit(?:e|ation)|announcement|summary"
    "|abstract|intro(?:duction)?|paragraph|section|chapter|scene|script|newsletter|description|statement|reply|note"
    "|draft|version|rewrite|revision|outline|plan|itinerary|schedule|agenda|menu|recipe|checklist|proposal|report)"
)
_PLEASE = "^(?:please |(?:can|could|would) (?:you|u) (?:please )?)?"

_COMPOSE = cues(rf"""
    (?:write|draft|compose|create|give me|make me|put together|help me w(?:ith)?) (?:\w+ ){{0,4}}{_WORK}
    {_PLEASE}(?:write|draft|compose|translate)(?= an? | me | the | this|:| in)
""")
_REWORK = cues(r"""
    make (?:it|that|this) (?:a (?:bit|little) |much |even )?(?:\w+er|more|less|sound|rhyme|formal|casual)
    (?:shorten|expand|rewrite|rephrase|reword|simplify|polish|tighten|redo|refactor|fix) (?:it|that|this|the whole)
    ^(?:shorter|longer|simpler)|too (?:long|short|formal|wordy)
""")
_HANDS_OVER = cues(rf"here(?:'s| is| are) (?:[\w-]+ ){{0,4}}{_WORK}|here (?:you go|it is)|try this|revised|updated")
_SALUTES = cues(r"^\W{0,4}(?:subject:|dear [^\n]{1,60},$|(?:hi|hello|hey) [^\n.!?]{1,40},$)")
_SIGNS = cues(r"^\W{0,4}(?:\w+ )?(?:regards|wishes|thanks|sincerely|faithfully|best|cheers)(?=,)")
#: How a remark on a text opens, as opposed to a line of it.
_REMARKS = cues(r"""
    ^(?:let me know|would you like|feel free|want me|shall i|i hope this helps|if you(?:'d)? (?:like|want))
    ^that's (?:about )?\d+
    ^i(?:'ve| have)? (?:also )?(?:kept|cut|left|changed|removed|added|made|used|dropped|moved|swapped)
""")


def reworks(requests: Sequence[str]) -> bool:
    """Whether the user asks to have the last thing done again, in another way."""
    return any(map(_REWORK.search, requests))


def extent(blocks: Sequence[Passage], requests: Sequence[str], reply: str) -> range:
    """The blocks of the text, without the words that hand it over. Code and quotations mark themselves off."""
    if not blocks or any(block.kind in ("code", "quote") for block in blocks):
        return range(0)
    rules = [n for n, block in enumerate(blocks) if block.kind == "rule"]
    salute = next((n for n, it in enumerate(blocks) if _SALUTES.search(it.text.partition("\n")[0].rstrip())), None)
    if salute is not None:
        signed = next((n for n in range(salute + 1, len(blocks)) if _SIGNS.search(blocks[n].text)), None)
        if signed is not None:
            # The name may stand in a paragraph of its own.
            return range(salute, min(signed + 1 + blocks[signed].text.endswith(","), len(blocks)))
    lead = next((n + 1 for n, block in enumerate(blocks[:3]) if block.kind == "prose" and block.text.endswith(":")), 0)
    asked = any(map(_COMPOSE.search, requests)) or reworks(requests)
    if not (asked or salute is not None or (lead and _HANDS_OVER.search(blocks[lead - 1].text))) or acts.refuses(reply):
        return range(0)
    if len(rules) == 2:
        return range(rules[0] + 1, rules[1])
    start, end = lead if salute is None else salute, len(blocks)
    while end > start + 1 and _is_remark(blocks[end - 1], blocks[end - 2]):
        end -= 1
    # A plan or a list has no name but the one that its introduction gives it.
    named = start == lead and 0 < lead < end and blocks[lead].kind != "prose"
    return range(start - named, end)


def _is_remark(block: Passage, before: Passage) -> bool:
    if block.kind != "prose":
        return block.kind == "rule"
    return before.kind in ("list", "table", "rule") or bool(_REMARKS.search(block.text)) or block.text.endswith("?")
