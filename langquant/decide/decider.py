"""Checks a proposal and makes the event. Whatever was proposed, the state that follows is valid and within budget.

Every rule here holds for every updater: only the user settles things, a change that the reply refused waits for the
user, pins change by hand only, and a bad change is dropped with its reason while the rest applies.
"""

import functools
from collections.abc import Sequence

from msgspec.structs import astuple, replace

from langquant.decide import budget, restored, results
from langquant.decide.draft import Draft
from langquant.decide.evidence import Evidence
from langquant.decide.reader import Reader
from langquant.decide.screen import screen
from langquant.events import SUPERSEDED, WITHDRAWN, Event, Evict, Expire, Retire
from langquant.proposal import Drop, Keep, Proposal
from langquant.scaffold import entry
from langquant.state import GUARDED_FIELDS, HEADER_FIELDS, SETTLED_FIELDS, Exchange, Item, State, Waiting, with_items
from langquant.text import storable
from langquant.tokens import Counter

#: A change that waits is worth more than a fact: once it is evicted, "I insist" has nothing to confirm.
WAITING_VALUE = 3.0


def decide(
    state: State,
    exchange: Exchange,
    proposal: Proposal,
    counter: Counter,
    updater: str,
    reader: Reader,
    shelved: Sequence[Item] = (),
) -> Event:
    """`shelved` are the items from the shelf that the updater was shown beside the state."""
    exchange = Exchange(*map(storable, astuple(exchange)))
    draft, seen = Draft(state, state.turn + 1, shelved), with_items(state, shelved)
    decider = _Decider(draft, Evidence(seen, exchange, storable(updater), reader.read(seen, exchange)), counter)
    changes = screen(proposal, state, draft)
    decider.answer_waiting()
    decider.apply(changes)
    for item in list(draft.items.values()):
        if item.expires is not None and item.expires <= state.turn + 1 and not item.pinned:
            draft.apply(Expire(item.id))
        elif item.waiting and item.waiting.replaces and not item.pinned and not decider.live(item.waiting.replaces):
            draft.apply(Retire(item.id, "what it would have changed is gone"))
    if updater != "none":
        results.shelve(draft, exchange)
    restored.fit(draft, counter, batch=True)
    stand_in = getattr(proposal, "stand_in", "")
    stand_in = storable(str.__str__(stand_in))[:500] if isinstance(stand_in, str) else ""
    return replace(
        draft.event(counter), updater=storable(updater), stand_in=stand_in, reader=f"{reader.name} {reader.version}"
    )


class _Decider:
    def __init__(self, draft: Draft, evidence: Evidence, counter: Counter) -> None:
        self.state = evidence.state
        self.evidence = evidence
        self.meaning = evidence.meaning
        self.counter = counter
        self.draft = draft
        self.before = dict(self.draft.items)
        #: The changes that waited and have won in this turn, as they were while they waited.
        self.won: list[Item] = []

    def live(self, ids: tuple[int, ...]) -> list[Item]:
        return [self.draft.items[it] for it in dict.fromkeys(ids) if it in self.draft.items]

    def answer_waiting(self) -> None:
        """Act on the user's answer to a refusal, whatever the reply says and whether or not the updater saw it."""
        for item in reversed(self.state.items):
            if item.waiting and not item.pinned and item.id in self.draft.items:
                if self.meaning.stands_by(item):
                    self._promote(item)
                elif self.meaning.gives_up(item):
                    self.draft.apply(Retire(item.id, "the user backed down"))

    def apply(self, changes: list[Keep | Drop]) -> None:
        keeps = [(keep, item) for keep in changes if isinstance(keep, Keep) and (item := self._item(keep))]
        drops = [drop for drop in dict.fromkeys(changes) if isinstance(drop, Drop) and self._may_go(drop.id)]
        guarded = [drop for drop in drops if self._is_guarded(self.before[drop.id])]
        heirs: dict[int, list[int]] = {}
        for drop in drops:
            if drop.id not in self.draft.items:
                continue
            if drop not in guarded and drop.shelve:
                self.draft.apply(Evict(drop.id, "the updater set it aside"))
            elif drop not in guarded:
                self.draft.apply(Retire(drop.id, WITHDRAWN if drop.spans else ""))
            elif (heir := self._heir(self.before[drop.id], keeps, alone=len(guarded) == 1)) is not None:
                heirs.setdefault(heir, []).append(drop.id)
            else:
                self._withdraw(drop)
        for number, (keep, item) in enumerate(keeps):
            self._keep(item, (*heirs.get(number, ()), *keep.replaces, *self._consumed(keep)))

    def _item(self, keep: Keep) -> Item | None:
        found = self.evidence.item(keep)
        if isinstance(found, Item):
            return found
        self.draft.refuse(found.reason, found.id)
        return None

    def _consumed(self, keep: Keep) -> tuple[int, ...]:
        """An offer that is accepted whole gives way to the acceptance, and an artifact to its amendment."""
        if keep.amends is not None:
            return (keep.amends,)
        offer = self.before.get(keep.accepts) if keep.accepts is not None else None
        return (offer.id,) if offer and offer.text == keep.text and not offer.pinned else ()

    def _may_go(self, item_id: int) -> bool:
        if item_id not in self.before:
            self.draft.refuse("a change named an item that does not exist")
        elif self.before[item_id].pinned:
            self.draft.refuse("a pinned item is changed by hand only", item_id)
        return item_id in self.before and not self.before[item_id].pinned

    def _is_guarded(self, item: Item) -> bool:
        return item.field in GUARDED_FIELDS or item.waiting is not None

    def _by_user(self, item: Item) -> bool:
        source = item.sources[-1]
        return (len(item.sources) > 1 and not source.spans) or self.evidence.is_users_word(source, item.full_text)

    def _heir(self, old: Item, keeps: list[tuple[Keep, Item]], *, alone: bool) -> int | None:
        """Which of `keeps` takes the place of `old`: an updater may write a change as a removal and an addition."""
        for number, (keep, item) in enumerate(keeps):
            fits = item.field == old.field or {item.field, old.field} <= set(SETTLED_FIELDS)
            named = old.id in keep.replaces
            if self._by_user(item) and (named or (fits and self.meaning.supersedes(item.text, old, alone=alone))):
                return number
        return None

    def _withdraw(self, drop: Drop) -> None:
        old = self.before[drop.id]
        if drop.spans:
            pieces = self.evidence.quote("user", drop.spans)
            words = " ".join(pieces) if pieces and self.evidence.in_statement(drop.spans) else ""
        else:
            words = self.meaning.withdrawal(old)
        if not words.strip():
            self.draft.refuse("a settled item goes only on the user's word", old.id)
        elif old.waiting or not self.meaning.is_defended(old):
            self.draft.apply(Retire(old.id, WITHDRAWN))
        elif request := self._item(Keep("open_threads", words, spans=drop.spans)):
            # "Use X instead" both withdraws and asks: once confirmed, it must not leave the question open.
            self._wait(request, Waiting("" if self.meaning.withdraws(words) else old.field, (old.id,)))

    def _keep(self, item: Item, replaces: tuple[int, ...]) -> None:
        if any(self._is_moot(item, won) for won in self.won):
            return
        if any(it not in self.before for it in replaces):
            self.draft.refuse("a change named an item that does not exist")
        holder = self.draft.holder(item)
        old = self.live((*([holder.id] if holder else ()), *(it for it in replaces if it in self.before)))
        if (twin := self._twin(item)) and not self._outranks(item, twin):
            old = [it for it in old if it is not twin]
            if not old:
                return
        if (item.field in GUARDED_FIELDS or any(map(self._is_guarded, old))) and not self._by_user(item):
            self._keep_unsettled(item, old)
        elif pinned := next((it for it in old if it.pinned), None):
            self.draft.refuse("a pinned item is changed by hand only", pinned.id)
            if pinned is not holder and item.sources[-1].speaker == "user":
                self._admit(replace(item, field="open_threads", term=""), [])
        elif waiting := next((it for it in old if it.waiting and self.meaning.restates(item.text, it)), None):
            self._promote(waiting)
        elif (defended := self._defended(item, old)) is not None:
            self._contest(item, defended)
        else:
            self._admit(item, old)

    def _keep_unsettled(self, item: Item, old: list[Item]) -> None:
        """Keep what is not the user's word, but not as something settled, nor in the place of something settled."""
        if item.field in HEADER_FIELDS:
            self.draft.refuse(f"only the user sets the {item.field}")
            return
        for it in old:
            if self._is_guarded(it) or it.pinned:
                self.draft.refuse("a settled item goes only on the user's word", it.id)
        if item.field in SETTLED_FIELDS:
            self.draft.refuse("only the user settles things, so an item was kept as a fact")
            item = replace(item, field="facts")
        self._admit(item, [it for it in old if not self._is_guarded(it) and not it.pinned])

    def _defended(self, item: Item, old: list[Item]) -> list[Item] | None:
        """The items that the reply defends against `item`, or None if `item` is no refused change."""
        if item.sources[-1].speaker != "user":
            return None
        if named := [it for it in old if it.field in GUARDED_FIELDS]:
            return named if any(map(self.meaning.is_defended, named)) else None
        if not (item.field in SETTLED_FIELDS or (item.field == "facts" and self.meaning.revises(item.text))):
            return None
        if any(self.meaning.restates(item.text, won) for won in self.won) or item.expires is not None:
            return None
        if not self.meaning.reply_objects or not self._by_user(item):
            return None
        if rival := self.meaning.rival(item.text):
            return [rival] if rival.id in self.draft.items and self.meaning.is_defended(rival) else None
        return [] if item.field in SETTLED_FIELDS and self.meaning.is_turned_down(item.text) else None

    def _contest(self, item: Item, defended: list[Item]) -> None:
        ids = tuple(it.id for it in defended)
        if pinned := next((it for it in defended if it.pinned), None):
            self.draft.refuse("a pinned item is changed by hand only", pinned.id)
            self._admit(replace(item, field="open_threads", term=""), [])
            return
        earlier = (it for it in self.live(tuple(self.before)) if it.waiting and it.waiting.replaces == ids)
        if repeated := next((it for it in earlier if not it.pinned and self.meaning.restates(item.text, it)), None):
            self._promote(repeated)
        else:
            self._wait(item, Waiting(item.field if item.field in GUARDED_FIELDS else defended[0].field, ids))

    def _wait(self, item: Item, change: Waiting) -> None:
        """Hold `item` as an open thread. One request is one thread, however many changes an updater made of it."""
        self.draft.refuse("the reply refused a change, which waits for the user", next(iter(change.replaces), None))
        item = replace(item, field="open_threads", value=max(item.value, WAITING_VALUE), term="", expires=None)
        same = [it for it in self.draft.items.values() if it.waiting and self.meaning.restates(item.text, it)]
        same = [it for it in same if it.id not in self.before]
        ids = (*change.replaces, *(old for it in same if it.waiting for old in it.waiting.replaces))
        self._admit(replace(item, waiting=Waiting(change.field, tuple(dict.fromkeys(ids)))), same)

    def _promote(self, item: Item) -> None:
        change = item.waiting or Waiting("", ())
        old = self.live(change.replaces)
        winner = replace(item, field=change.field, waiting=None, sources=(*item.sources, self.evidence.source("user")))
        if pinned := next((it for it in (*old, self.draft.holder(winner)) if it and it.pinned), None):
            self.draft.refuse("a pinned item is changed by hand only", pinned.id)
            return
        if not change.field:
            for it in (*old, item):
                self.draft.apply(Retire(it.id, WITHDRAWN))
        elif not self._admit(winner, [*old, item]):
            return
        self.won.append(item)
        for it in list(self.draft.items.values()):
            if it.sources[-1].turn >= item.sources[-1].turn and not it.pinned and self._is_objection(it, item):
                self.draft.apply(Retire(it.id, "overruled by the user"))

    def _is_objection(self, item: Item, won: Item) -> bool:
        return item.sources[-1].speaker == "assistant" and self.meaning.objects(item.text, won)

    def _is_moot(self, item: Item, won: Item) -> bool:
        """Whether `item` only says again a change that has just won, or argues against it."""
        if item.sources[-1].speaker == "user":
            return self.meaning.adds_nothing(item.text, won)
        return self._is_objection(item, won)

    def _twin(self, item: Item) -> Item | None:
        """The live item that says the same: in the same field, or else, between lists, in any."""
        others = (it for it in self.draft.namesakes(item) if not {it.field, item.field} & set(HEADER_FIELDS))
        return self.draft.twin(item) or next(others, None)

    def _outranks(self, item: Item, twin: Item) -> bool:
        """What its speaker says again comes back from the shelf. A block moves to its place in the reply."""
        if (twin.field, twin.sources[-1].speaker) == (item.field, item.sources[-1].speaker) and item.value > 0:
            block = "\n" in item.text and item.sources[-1].speaker == "assistant" and item.expires is None
            if twin.id in self.draft.shelved or (block and twin.id in self.before and not twin.pinned):
                return True
        return _outranks(item, twin)

    def _admit(self, item: Item, old: list[Item]) -> bool:
        """Add `item` in place of `old`, unless it is there already or can never fit."""
        twin = self._twin(item)
        if twin and twin not in old:
            if not self._outranks(item, twin):
                for it in old:
                    self.draft.apply(Retire(it.id, f"{SUPERSEDED}{twin.id}"))
                return True
            old = [*old, twin]
        elif not old and _is_paraphrase(item):
            alike = [
                it
                for it in self.draft.items.values()
                if it.expires is None and it.id not in self.draft.shelved and self.meaning.rewords(item.text, it.text)
            ]
            if any(self.meaning.covers(it.text, item.text) for it in alike):
                return True
            old = [it for it in alike if _is_paraphrase(it) and it.field == item.field and not it.pinned]
        if not self._fits(item):
            self.draft.refuse("an item was larger than the room that the budget leaves")
            return False
        self.draft.admit(item, [it.id for it in old])
        return True

    def _fits(self, item: Item) -> bool:
        """With recall, an item that is too large for the state is still admitted: it is evicted to the shelf."""
        limit = self.state.settings.budget
        if item.field not in HEADER_FIELDS:
            return (
                bool(self.state.settings.recall)
                or self.counter.count_line(entry(item, self.state.settings.layout)) <= limit - self._reserved
            )
        items = (*(it for it in self.draft.items.values() if it.field != item.field), item)
        return budget.reserved(replace(self.draft.state(), items=items), self.counter) <= limit

    @functools.cached_property
    def _reserved(self) -> int:
        return budget.reserved(self.state, self.counter)


def _is_paraphrase(item: Item) -> bool:
    """Whether `item` is a model's own wording of nothing that the user said. Models repeat those with small changes."""
    return item.sources[-1].speaker == "assistant" and not (item.sources[-1].spans or item.term or item.expires)


def _outranks(item: Item, twin: Item) -> bool:
    """Whether `item` is a better holder of a text than the live item that has the same."""
    if twin.pinned or twin.waiting or (twin.field in GUARDED_FIELDS and item.field != twin.field):
        return False
    return _standing(item) > _standing(twin) or (_standing(item) == _standing(twin) and item.day > twin.day)


def _standing(item: Item) -> tuple[float, bool, bool, bool, bool]:
    source = item.sources[-1]
    lasts = float("inf") if item.expires is None else item.expires
    settled = item.field in SETTLED_FIELDS or item.waiting is not None
    return lasts, source.speaker != "assistant", source.supported, settled, item.field != "open_threads"
