"""English words by class, for reading a sentence without a parser. A word in no class is taken for a rare noun.

The classes are general English. None names a subject, so no subject is favoured.
"""

import functools

from langquant.english.words import stem


def _list(words: str) -> tuple[str, ...]:
    return tuple(words.split())


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


@functools.lru_cache(maxsize=32768)
def lemma(word: str) -> str:
    """The stem of a lower-case word, irregular verbs included."""
    return stem(_IRREGULAR.get(word, word))


def lemmas(words: str) -> frozenset[str]:
    return frozenset(map(lemma, words.split()))


#: Past forms that no suffix rule finds, each with its verb.
_PAST = dict(
    pair.split(":")
    for pair in _list(
        """went:go gone:go got:get gotten:get made:make took:take taken:take gave:give given:give came:come saw:see
        seen:see said:say told:tell found:find thought:think felt:feel kept:keep began:begin begun:begin
        brought:bring bought:buy built:build wrote:write written:write ran:run met:meet paid:pay sent:send
        spent:spend lost:lose won:win heard:hear held:hold knew:know known:know chose:choose chosen:choose grew:grow
        taught:teach drove:drive flew:fly ate:eat sold:sell spoke:speak broke:break broken:break meant:mean
        caught:catch sat:sit became:become fell:fall forgot:forget understood:understand shown:show wore:wear
        left:leave used:use agreed:agree led:lead slept:sleep"""
    )
)
PAST_FORMS = frozenset(_PAST)
_IRREGULAR = _PAST | {"using": "use", "going": "go", "goes": "go", "children": "child"}

DETERMINERS = _set(
    "a an the this that these those my your his her its our their some any each every all both no another"
)
#: A first word that one of these follows is a verb, known or not: "Knead the dough".
OBJECT_OPENERS = _set("the a an my our it them him")
PRONOUNS = _set("i you he she it we they me him us them u ya")
AUXILIARIES = _set(
    """am is are was were be been being do does did have has had having will would shall should can could may might
    must cannot ca wo ai gonna wanna gotta ought"""
)
PREPOSITIONS = _set(
    """in on at to from for with of by about into onto over under near around until till through between before after
    during without within across against toward towards via per as than since off out up down along upon"""
)
CONJUNCTIONS = _set("and or but so because if when whenever while although though unless whether where whereas cause")
NEGATIONS = _set("not no never none nothing neither nor cannot without")
#: Words that say nothing of a subject: the classes above, and adverbs, quantifiers and interjections.
FUNCTION_WORDS = (DETERMINERS | PRONOUNS | AUXILIARIES | PREPOSITIONS | CONJUNCTIONS | NEGATIONS) | _set(
    """what which who whom whose why how there here then now just also too very really quite rather pretty even still
    yet already again ever always often sometimes usually only else more most less least much many few little lot lots
    other others such same own one ones something anything everything someone anyone everyone somewhere anywhere
    myself yourself ourselves themselves himself herself itself mine yours ours please yes yeah yep yup nope nah ok
    okay oh ah aw aww wow whoa woah hey hi hello bye goodbye thanks thank thx cheers sorry well sure alright right
    maybe perhaps actually definitely absolutely totally certainly exactly indeed probably especially honestly
    basically simply truly finally recently lately currently additionally however anyway anyways instead likewise
    firstly secondly lastly furthermore moreover therefore meanwhile btw lol haha hmm um kinda sorta super back away
    together forward soon later once enough almost either whatever like let lets etc ago far ahead regarding whenever
    unfortunately successfully specifically consistently particularly generally completely noted done
    correction anymore yea yay woohoo congrats congratulations yo sup hiya heya howdy ta ty thanx tysm np kk k
    aight alrighty gotcha brb cya ttyl laters goodnight pls plz omg ha hah hehe lmao huh uh umm hm eh ooh
    ugh oops phew meh"""
)

#: Verbs that carry grammar or attitude, and leave the subject to the words around them.
LIGHT_VERBS = lemmas(
    """go get make take give come see say tell find think feel keep know want need try look seem sound mean put let
    help hope wish guess believe suppose remember forget ensure check show ask hear happen bring wait mind bet talk
    chat appreciate agree understand assist confirm search prefer hesitate worry mention note wonder imagine matter
    like decide choose change switch insist suggest recommend discuss continue provide"""
)
#: Everyday verbs. One that opens a sentence in its bare form makes it an instruction.
VERBS = LIGHT_VERBS | lemmas(
    """use start begin end stop finish add include remove delete drop keep avoid write rewrite read run build create
    set move call name follow apply send pay buy sell spend book reserve schedule cancel leave arrive depart travel
    visit stay live work play watch listen eat drink cook drive fly walk meet join learn teach study love enjoy hate
    share open close turn hold win lose grow speak answer reply respond explain describe list summarize summarise
    translate draft fix update replace rename return store save load install deploy test review plan pick focus
    support handle reach cost sit stand wear catch fall break become stick limit allow require prefix suffix append
    declare define implement generate compare convert format sign treat assume consider cite print log raise throw
    offer locate serve contain depend belong expect miss remind maintain improve adopt utilize prepare push pull act
    head host ship rise increase document indent wrap sort skip ignore address refer spell round shorten expand simplify
    refactor compose produce edit invite hire paint"""
)
#: Verbs of a state that has one value at a time: to live in one place is to have left the other.
EXCLUSIVE_VERBS = lemmas(
    """live work cost start begin end finish use run set call name arrive depart leave expire stay store host base
    schedule locate prefer decide choose pick switch change move open close listen weigh"""
)
#: Of those, the ones that need no object to say what is meant: "I live in ...", "I work at ...".
PERSONAL_STATES = lemmas("live work weigh")
#: Verbs whose objects pile up: to like or add one thing says nothing against another.
CUMULATIVE_VERBS = lemmas(
    """add include love enjoy hate support visit avoid know speak play watch read learn buy meet see try own join eat
    like import install remove delete invite mention cite allow accept contain offer sell fix create write"""
)

#: Praise, feeling and politeness, which a later turn never needs.
SENTIMENT = lemmas(
    """good great nice cool awesome amazing wonderful fantastic excellent perfect lovely fine glad happy excited
    exciting fun interesting incredible beautiful special important helpful best better bad tough hard easy crazy
    proud grateful thankful lucky welcome congrats congratulations luck pleasure inspiring inspired rewarding true
    correct brilliant sweet impressive gorgeous stunning cute worth real huge big awful terrible sad stoked thrilled
    blast joy positive powerful meaningful valuable crucial essential key useful clear free eager confident possible
    able available ready interested curious keen motivated motivating motivation inspiration passion passionate
    strong awhile unforgettable satisfying fulfilling blessed supportive encouragement appreciated productive
    fair mate buddy pal dude bro"""
)
#: Nouns and adjectives so general that they place a sentence in no subject.
VAGUE = lemmas(
    """thing stuff way time day life people person kind sort type part bit moment place world idea point question
    option choice detail information info problem issue reason example case fact side experience chance difference
    journey step progress effort challenge opportunity rest sense deal ton bunch couple week month year today
    new old different next last first second third long short small whole certain specific particular various
    similar current previous following usual general main quick aside pic picture photo word goal dream support
    assistance request total number preference concern thought advice tip impact future past forward habit area
    plenty sec"""
)
#: These end as adverbs do, and yet tell one rhythm from another.
PERIODS = lemmas("hourly daily nightly weekly fortnightly monthly quarterly yearly annually")
#: Nouns that name a side of something else, so that "invoice number" is about the invoice.
ATTRIBUTES = lemmas("name number value id date identifier")
#: Everyday nouns and adjectives: they tell a subject, but a common one.
COMMON = lemmas(
    """family friend kid child children parent mom dad mother father wife husband son daughter brother sister man
    woman guy girl boy baby home house room door school class job team company business office project meeting group
    community city town country street car bus train ticket trip road food water money price book story game
    music song movie film show art event party night morning afternoon evening weekend hour minute health body
    heart head hand eye face nature peace memory energy power light air line page list file code system process
    program data user task tool result report service product market practice standard rule order level form
    change need work plan growth skill knowledge success support value quality feedback resource environment culture
    approach development role member colleague topic situation activity space view style term state message email
    high low large young early late full local public personal social simple common open close hot cold busy safe
    healthy tired calm creative active professional technical effective efficient consistent recent daily regular
    favorite favourite extra major basic final entire single proper relevant necessary unique"""
)

_UNITS = _list(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen"""
)
_TENS = _list("twenty thirty forty fifty sixty seventy eighty ninety")
NUMBER_WORDS = {word: n for n, word in enumerate(_UNITS)} | {word: 10 * n for n, word in enumerate(_TENS, 2)}
MONTHS = _list("january february march april may june july august september october november december")
WEEKDAYS = _list("monday tuesday wednesday thursday friday saturday sunday")
COLOURS = _set("red orange yellow green blue purple violet pink brown black white grey gray teal navy beige")


@functools.lru_cache(maxsize=32768)
def is_known(word: str) -> bool:
    """Whether a lower-case word is everyday English, so that a capital on it may only open a sentence."""
    key = lemma(word)
    return word in FUNCTION_WORDS or key in VERBS or key in SENTIMENT or key in VAGUE or key in COMMON


#: Words that give a thing to somebody who is neither speaker.
OWNERS = frozenset({"his", "her", "their"})
