"""Answers the questions of `decide.reader.Meaning` from English cue words and from the words that texts share."""

import functools
from collections.abc import Iterable

from langquant.english import acts, sentences
from langquant.english.words import content, marked, share
from langquant.state import GUARDED_FIELDS, SETTLED_FIELDS, Exchange, Item, Span, State

#: Words about deciding, as opposed to what is decided. Two texts that share only these are about different things.
_PROCEDURE = content(
    "decide decided decision rule constraint agree agreed settled final earlier previous actually instead rather "
    "change switch replace use using go going make want need keep stick stay leave insist confirm confirmed sure "
    "certain serious mean override overrule anyway regardless ahead proceed say said still care call mind never always "
    "forget drop scrap scratch cancel remove delete ignore disregard lift revoke undo longer anymore right fine "
    "absolutely definitely yep yup nope alright fair enough good point mistake bad nevermind know understand user one"
)
#: A sentence is about a thing when this share of its words belongs to that thing.
_ABOUT = 0.6
#: Two texts have one subject when the longer has this share of the shorter's words: "bill monthly", "bill yearly".
_SAME_SUBJECT = 0.5
#: A paraphrase is a speaker's when the speaker said this share of its content words. It is over a half, so that of
#: "use X for caching" the subject alone is not enough.
SUPPORT = 0.6
#: Words with which a model reports what was said. They are neither evidence nor invention.
_REPORTING = content(
    "user assistant wants prefers likes decided decision chose chosen agreed said asked requested stated mentioned "
    "use used using always never avoid rule constraint goal role style named called"
)
#: A text rewords another when it leaves out some of its words, but keeps this share of them.
REWORDING = 0.7


def subject(text: str) -> frozenset[str]:
    return content(text) - _PROCEDURE


class English:
    name = "english"
    version = "1"

    def read(self, state: State, exchange: Exchange) -> "EnglishMeaning":
        return EnglishMeaning(state, exchange)


ENGLISH = English()


class EnglishMeaning:
    def __init__(self, state: State, exchange: Exchange) -> None:
        self.state = state
        self.exchange = exchange

    @functools.cached_property
    def statements(self) -> list[Span]:
        message = self.exchange.user
        return [(start, end) for start, end in sentences.spans(message) if acts.can_settle(message[start:end])]

    @functools.cached_property
    def told(self) -> str:
        return "\n".join(self.exchange.user[start:end] for start, end in self.statements)

    @functools.cached_property
    def user_accepts(self) -> bool:
        return acts.accepts(self.told)

    @functools.cached_property
    def asks_to_forget(self) -> bool:
        return acts.asks_to_forget(self.told)

    def is_statement(self, text: str) -> bool:
        return self.backs(self.told, text)

    def takes_up(self, text: str, offer: Item) -> bool:
        return bool(content(text) & content(offer.text)) and self.backs(f"{offer.text}\n{self.told}", text)

    def withdraws(self, text: str) -> bool:
        return acts.withdraws(text)

    def revises(self, text: str) -> bool:
        return acts.revises(text)

    def has_relative_date(self, text: str) -> bool:
        return acts.has_relative_date(text)

    def rewords(self, text: str, other: str) -> bool:
        fewer, more = sorted((content(text), content(other)), key=len)
        return fewer <= more and share(more, fewer) >= REWORDING and acts.negates(text) == acts.negates(other)

    def covers(self, text: str, other: str) -> bool:
        return content(other) <= content(text)

    @property
    def reply_objects(self) -> bool:
        return self.reply_refuses or bool(self.reply_holds)

    def backs(self, said: str, text: str) -> bool:
        """Whether `said` has most words of `text`, and each of its names and values that is not already settled."""
        words = content(text) - _REPORTING
        missing = words - content(said)
        if share(words, content(said)) < SUPPORT:
            # "Use MySQL instead" leaves the subject to be read from the decision that it changes.
            return bool(words - self._settled_words) and missing <= self._settled_words and acts.revises(said)
        return not missing or not missing & (marked(text) | self._replys_names) - self._settled_words

    def turns_around(self, text: str) -> bool:
        return not acts.negates(text) and share(content(text) - _REPORTING, self._denied) > 0.5

    @functools.cached_property
    def _denied(self) -> frozenset[str]:
        return content(acts.negated_part(self.exchange.user))

    @functools.cached_property
    def _replys_names(self) -> frozenset[str]:
        return marked(self.exchange.assistant)

    @functools.cached_property
    def _settled_words(self) -> frozenset[str]:
        return frozenset().union(*(content(item.text) for item in self.state.items if item.field in SETTLED_FIELDS))

    @functools.cached_property
    def reply_refuses(self) -> bool:
        return acts.refuses(self.exchange.assistant)

    @functools.cached_property
    def reply_holds(self) -> frozenset[str]:
        """What the reply says it keeps, unless that is something that the user has just asked for."""
        held = subject(acts.held_part(self.exchange.assistant))
        asked = content(self.exchange.user) - content(acts.negated_part(self.exchange.user)) if held else held
        return frozenset() if held & asked & marked(self.exchange.user) else held - asked

    def is_defended(self, item: Item) -> bool:
        return self.reply_refuses or bool(self.reply_holds & (marked(item.text) or subject(item.text)))

    @functools.cached_property
    def _user_revises(self) -> bool:
        return acts.revises(self.told)

    def withdrawal(self, item: Item) -> str:
        for sentence in self._sentences:
            words = subject(sentence)
            if words:
                named = item in self._nearest(words) or share(subject(item.text), words) >= _ABOUT
                if named and (acts.withdraws(sentence) or acts.revises(sentence)):
                    return sentence
            elif acts.withdraws(sentence) and self._is_recent(item):
                return sentence
        return ""

    def supersedes(self, text: str, item: Item, *, alone: bool) -> bool:
        words, old = subject(text), subject(item.text)
        if not words - old and acts.negates(text) == acts.negates(item.text):
            return False
        if item in self._nearest(words):
            return self._user_revises or max(share(words, old), share(old, words)) >= _SAME_SUBJECT
        return alone and self._user_revises

    def rival(self, text: str) -> Item | None:
        words, reply = subject(text), subject(self.exchange.assistant)

        def is_rival(item: Item) -> bool:
            old = subject(item.text)
            if not words - old and acts.negates(text) == acts.negates(item.text):
                return False
            # One word in common is not enough: a wrong guess would retire the wrong decision once the user insists.
            cited = share(old, reply) >= _SAME_SUBJECT
            if words & old:
                return acts.revises(text) or cited or max(share(words, old), share(old, words)) >= _SAME_SUBJECT
            return cited and (acts.revises(text) or len(self._sentences) == 1)

        rivals = filter(is_rival, reversed(self._settled))
        return max(
            rivals, key=lambda it: 2 * len(subject(it.text) & words) + len(subject(it.text) & reply), default=None
        )

    def is_turned_down(self, text: str) -> bool:
        return self.reply_refuses and self._user_revises and bool(subject(text) & subject(self.exchange.assistant))

    def adds_nothing(self, text: str, won: Item) -> bool:
        words, known = subject(text), subject(won.text) | self._at_stake(won)
        return not words or (share(words, known) >= _ABOUT and marked(text) - _PROCEDURE <= known)

    def stands_by(self, waiting: Item) -> bool:
        old = self._at_stake(waiting)
        key, known = self._key(waiting), subject(waiting.text) | old
        withdrawal = waiting.waiting is not None and not waiting.waiting.field
        for sentence in self._sentences:
            words = subject(sentence)
            if withdrawal:
                if acts.withdraws(sentence) and words & known and share(words, known) >= _ABOUT:
                    return True
            elif self.restates(sentence, waiting) and (acts.insists(sentence) or share(words, known) >= _ABOUT):
                return True
        # A bare "I insist" answers the last reply only, and not when the message goes on to name the old choice.
        answer = self._sentences[0] if self._sentences else ""
        said = subject(answer)
        bare = not said or (withdrawal and said <= known) or bool(said & key and said <= known)
        return self._is_recent(waiting) and bare and acts.insists(answer) and not acts.backs_down(self.told)

    def gives_up(self, waiting: Item) -> bool:
        known = subject(waiting.text) | self._at_stake(waiting)
        for sentence in self._sentences:
            words = subject(sentence)
            about = words & self._key(waiting) and share(words, known) >= _ABOUT
            if about and self._opposes(sentence, waiting):
                return True
            if acts.backs_down(sentence) and (words & known if words else self._is_recent(waiting)):
                return True
        return False

    def restates(self, text: str, waiting: Item) -> bool:
        return share(self._key(waiting), content(text)) >= _SAME_SUBJECT and not self._opposes(text, waiting)

    def objects(self, text: str, won: Item) -> bool:
        old = self._replaced(won)
        names = frozenset().union(*(marked(item.text) for item in old)) or self._at_stake(won)
        asked = content(won.text) - content(acts.negated_part(won.text))
        return acts.refuses(text) or bool(content(text) & (names - asked))

    def _opposes(self, text: str, waiting: Item) -> bool:
        key = self._key(waiting)
        denied = [bool(key & content(acts.negated_part(said))) for said in (text, waiting.text)]
        takes_back = acts.withdraws(text) and not acts.withdraws(waiting.text) and not acts.revises(text)
        return denied[0] != denied[1] or takes_back

    def _key(self, waiting: Item) -> frozenset[str]:
        """The words that tell the change from what it would replace."""
        new = subject(waiting.text) - self._at_stake(waiting)
        return new & marked(waiting.text) or new or subject(waiting.text)

    def _at_stake(self, waiting: Item) -> frozenset[str]:
        return frozenset().union(*(subject(item.text) for item in self._replaced(waiting)))

    def _replaced(self, waiting: Item) -> Iterable[Item]:
        ids = waiting.waiting.replaces if waiting.waiting else ()
        return [item for item in self.state.items if item.id in ids]

    def _is_recent(self, item: Item) -> bool:
        return item.sources[-1].turn == self.state.turn

    def _nearest(self, words: frozenset[str]) -> list[Item]:
        """The guarded items that share the most of `words`, and of those the ones with least else to say."""
        sharing = [(subject(item.text), item) for item in self._guarded if words & subject(item.text)]
        scored = [((len(words & its), share(its, words)), item) for its, item in sharing]
        best = max((score for score, _ in scored), default=None)
        return [item for score, item in scored if score == best]

    @functools.cached_property
    def _sentences(self) -> list[str]:
        return list(dict.fromkeys(self.exchange.user[start:end] for start, end in self.statements))

    @functools.cached_property
    def _guarded(self) -> list[Item]:
        return [item for item in self.state.items if item.field in GUARDED_FIELDS or item.waiting]

    @functools.cached_property
    def _settled(self) -> list[Item]:
        return [item for item in self.state.items if item.field in SETTLED_FIELDS]
