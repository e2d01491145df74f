"""Whether a statement wishes for something, and whether it says that it changes an earlier one."""

from langquant.english.acts import cues

_CORRECTS = cues(r"""
    (?:^|[.!?] ?)\W*(?:no|nope|nah|wait|hold on|oops|(?:i'm )?sorry)(?=[,.!]| i | actually| make)
    instead|actually|correction
    (?:i'd|would) rather|second thoughts?|i meant|make (?:it|that|this) (?:for|from|on|at|an?|one|\d\w*|(?-i:[A-Z])\w+)
    (?:chang|switch|reschedul|postpon|modif|updat|adjust)(?:e|ed|ing|y)? (?:it|that|this|the|my|to|of plans?)|my mistake
    changed? my mind|make the \w+ (?:for|on|at)
    (?:went|gone|is) (?:up|down) to|(?:raised|increased|reduced|lowered|cut) (?:\w+ ){0,2}to
    (?:mov|push)(?:e|ed)? (?:\w+ ){0,3}to|scratch that|after all|make (?:it|that) (?:two|three|four|five|six)
""")
_ASKS_FOR_OTHERS = cues(r"""
    (?:any|some|what|which|few|see|find|me|about|there|for|like) (?:others?|another)
    (?:anything|something|what|who) else|alternatives?
    (?:try|check|look|search) (?:\w+ ){0,4}again|(?:more|other|additional) (?:options?|choices|ideas|suggestions)
    (?:a|something) different|try another
""")
_WISHES = cues(r"""
    (?:i|we)(?:'d| would| will|'ll| do)? (?:\w+ ){0,2}(?:want|need|like|prefer)|(?:can|could|would|may) (?:you|i|we)
    (?:i|we)(?:'m|'re| am| are|'ll be| will be) (?:\w+ing|free|available)|is there
    ^(?:please|let's|try|find|search|look|check|book|get|make|show|start(?:ing)?|from|until)
    (?:how|what) about|what if|looking for
""")
_ASIDE = cues(
    r"^\W*(?:(?:ok|oh|btw|also|sorry|totally|completely),? )*(?:unrelated|off.topic|random question|quick aside)"
)


def corrects(text: str) -> bool:
    return bool(_CORRECTS.search(text))


def is_aside(message: str) -> bool:
    """Whether the user says that the message has nothing to do with the work."""
    return bool(_ASIDE.match(message))


def is_wish(text: str) -> bool:
    return bool(_WISHES.search(text))


def asks_for_others(text: str) -> bool:
    return bool(_ASKS_FOR_OTHERS.search(text))
