"""A token count for when no tokenizer can be had. It errs on the high side, and adds up over lines.

A byte-level tokenizer never needs more than a token a byte, so that is the price of all but ASCII letters. Those are
cheaper only where they look like English, which keeps names, hashes and other languages from being undercounted.
"""

import functools
import re

#: Everyday English words. In lower case and after a space, each is one token even in GPT-2's small vocabulary.
COMMON_WORDS = frozenset(
    """
    able about above access account across action activity actually add address advice after again against ago agree all
    allow almost along already also always amazing amount an and another answer any anything appointment approach are
    area around art article as ask asked assistant at attention available avoid away awesome back bad base based be
    beautiful because become been before behind being believe below best better between big bit black blue body book
    both break bring brother budget build business busy but buy by call called calls came can cannot car card care case
    cause center certain challenge chance change changed changes chat check child children choice choose city class
    clear client close code color come comes coming comment common community company complete computer confirm connect
    consider contact content continue control conversation correct cost could country course cover create creating
    current customer daily data database date day days deadline deal decide decided decision default definitely design
    details develop development did didn difference different difficult dinner do document does doesn dog doing don done
    down draft drive due during each early easy education effect effort either else email end energy enjoy enough ensure
    environment error especially even evening event events ever every everyone everything exactly example excited
    exercise expect experience explain fact false family far fast favorite features feedback feel feeling feels few
    field file files final finally find fine finish first five flight focus follow following food for form format
    forward found four free friend friends from full fun function further future game games gave general get gets
    getting give given glad go goal goals goes going good got great group growth had half hand happened happy hard has
    have having he head health hear heard help helpful helping helps her here high him his history hold home hope hotel
    hour hours house how human idea ideas if image impact important improve in include including information input
    inside instead interest interested interesting into involved is issue issues it item items its job just keep keeping
    key kids kind know known language large last later lead learn learning least leave leaving left less let level life
    light like likely limit line list little live living local location long look looking looks lot lots love loved low
    lunch made main major make makes making manager many market matter may maybe me mean means meet meeting members
    memory message method middle might mind minutes model moment money month months more morning most mother move movie
    much music must my name names nature near need needed needs network never new news next nice night no not note notes
    nothing now number of off offer office often old on once one online only open option options or order original other
    others our out output outside over own page paper park part party past pay people per perfect performance person
    personal phone photo pick picture piece place places plan planning plans play playing please point points positive
    possible post power practice prefer present pretty price probably problem process product program progress project
    projects provide public put quality question questions quick quite rather reach read reading ready real really
    reason recent recently recommend release remember report request required research reservation response rest
    restaurant result results return review right room rule rules run running safe said same say saying schedule school
    search second see seeing seems seen send sense server service set setting several share sharing she shop short
    should show shows side simple since single sister site size skills small so social software some someone something
    soon sound sounds source space special specific spend spent standard start started starting state stay step steps
    still stop store story strong student study stuff style success such suggest summer support sure system table take
    takes taking talk talking task tasks team technology tell test tests text than thank thanks that the their them then
    there these they thing things think thinking this those though thought three through ticket tickets time times tips
    title to today together told tomorrow tonight too took tool tools top total town train training travel trip true try
    trying turn two type under understand unique until up update us use used useful user users uses using usually value
    variable version very video view visit wait walk want wanted wants was watch water way ways we weather website week
    weekend weeks welcome well went were what when where whether which while white who whole why wife will window wish
    with within without wonderful word words work working works world worry worth would write writing written wrong year
    years yes yesterday yet you young your yourself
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
