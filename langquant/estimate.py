"""A token count for when no tokenizer can be had. It errs on the high side, and adds up over lines.

A byte-level tokenizer never needs more than a token a byte, so that is the price of all but ASCII letters. Those are
cheaper only where they look like English, which keeps names, hashes and other languages from being undercounted.
"""

import functools
import re

#: Everyday English words. In lower case and after a space, each is one token even in GPT-2's small vocabulary.
COMMON_WORDS = frozenset(
    """
    able about above actually add after again against ago all almost along already also always amazing an and another
    answer any anything are area around as ask asked assistant at available away back bad be beautiful because become
    been before being believe best better between big book both bring budget build business but buy by call called came
    can car care case change chat check child children city class close code come coming community company cost could
    country course create current data date day days decided definitely details did didn different do does doesn doing
    don done down during each early easy else end enjoy enough even evening event ever every everyone everything example
    experience fact family far favorite feel feeling few file find first follow following food for found four free
    friend friends from full fun function future game gave get getting give glad go goal going good got great group had
    half hand happy hard has have having he head hear help her here high him his hold home hope hotel hour hours house
    how idea if important in include information instead interesting into is issue it its job just keep kids kind know
    language large last later learn least leave left less let life like line list little live long look looking lot love
    made make makes making many may maybe me mean meeting memory message might mind minutes model moment money month
    months more morning most move much music must my name need needs never new next nice night no not notes nothing now
    number of off often old on once one only open option or order other others our out over own part people perfect
    person place plan play please point possible prefer pretty price problem process program project provide put
    question quite read ready real really reason recently remember restaurant result return right room rule run said
    same say school second see seems send service set several share she short should show side simple since small so
    some someone something soon sounds special start started state stay still stop story such support sure system table
    take taking talk team tell test text than thank thanks that the their them then there these they thing things think
    this those though thought three through time times to today together told tomorrow too took top travel true try
    trying turn two type under understand until up us use used user using value version very wait want wanted wants was
    water way we week weekend weeks well went were what when where whether which while who whole why will with within
    without word words work working works world would write year years yes yesterday yet you your
    """.split()  # noqa: SIM905
)

#: The letters that often follow each letter in English. Any vocabulary has merged these pairs; a rarer one may be
#: where a token ends.
_FOLLOWERS = {
    "a": "bcdiklmnrstvy", "b": "eo", "c": "aehiot", "d": "aeio", "e": "acdelmnrstv", "f": "eio", "g": "er",
    "h": "aeio", "i": "acdelmnostv", "k": "e", "l": "aeiloy", "m": "aep", "n": "acdegiost", "o": "dflmnortuw",
    "p": "elor", "r": "aeiost", "s": "eiostu", "t": "aehior", "u": "lnrst", "v": "ei", "w": "aehio", "y": "o",
}  # fmt: skip

#: With four, sentences in Finnish or Swahili and lists of drug names come out under their real counts.
_LETTERS_PER_TOKEN = 3

_FOLLOWER = "|".join(f"(?<=[{letter}{letter.upper()}])[{following}]" for letter, following in _FOLLOWERS.items())
_PIECE = re.compile(f"[A-Za-z](?:{_FOLLOWER}){{0,{_LETTERS_PER_TOKEN - 1}}}")
# A bounded length keeps the cache of words small whatever the text is.
_WORD = re.compile(" ?[A-Za-z]{1,48}")


def estimate(text: str) -> int:
    words = _WORD.findall(text)
    return sum(map(_word_tokens, words)) + len(text.encode(errors="surrogatepass")) - sum(map(len, words))


@functools.lru_cache(maxsize=16384)
def _word_tokens(word: str) -> int:
    return 1 if word[0] == " " and word[1:] in COMMON_WORDS else len(_PIECE.findall(word))
