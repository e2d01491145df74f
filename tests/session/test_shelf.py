"""What recall may and may not bring back, over seeded histories."""

import random
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from langquant import LangQuantSession
from langquant.events import BY_HAND, SUPERSEDED, WITHDRAWN, Add, Event, Evict, Expire, Replace, Retire, Stamp
from langquant.recall import Shelf
from langquant.session.archive import Archive
from langquant.session.codec import Entry, batch
from langquant.state import Item, Source, State
from langquant_store import records
from support import LITERAL, recalled, shelve_all

THINGS = ("gate", "shed", "cellar", "attic", "garage", "studio", "pantry", "locker")


def fact(thing, code):
    return f"The {thing} code is {code}."


def requests(session, thing, code):
    """The system texts for messages that do their best to bring `code` back."""
    messages = (fact(thing, code), f"What is the {thing} code?", f"What was the {thing} code before?", f"{code}?")
    return [session.preview(message) for message in messages]


@st.composite
def events(draw):
    """Any operations at all, over so few texts that they often repeat or quote one another."""
    made, born = [], 0
    for turn in range(draw(st.integers(2, 7))):
        ops = []
        for kind in draw(st.lists(st.sampled_from([Add, Add, Replace, Replace, Retire, Evict, Expire]), max_size=5)):
            old = draw(st.integers(max(born - 3, 1), max(born, 1)))
            if kind in (Add, Replace) or not born:
                born += 1
                item = Item(
                    born,
                    draw(st.sampled_from(["facts", "artifacts"])),
                    draw(st.sampled_from(["a", "b", "a b", "c", "t: c", "é%"])),
                    (Source(turn, "user"),),
                    value=draw(st.sampled_from([1.0, 0.0])),
                    term=draw(st.sampled_from(["", "", "t"])),
                    expires=draw(st.sampled_from([None, 9])),
                    root=draw(st.sampled_from([None, old])),
                )
                ops.append(Replace(old, item) if kind is Replace and old < born else Add(item))
            elif kind is Retire:
                ops.append(Retire(old, draw(st.sampled_from(["", BY_HAND, WITHDRAWN, f"{SUPERSEDED}1"]))))
            else:
                ops.append(Evict(old, "full") if kind is Evict else Expire(old))
        made.append(Event(turn=turn, scaffold=Stamp("", 0, 2), ops=tuple(ops)))
    return made


def dropped_in_the_middle():
    """Three versions of one fact, of which the second is dropped when it is on the shelf already."""
    first, second, third = (Item(n, "facts", f"v{n}", (Source(1, "user"),), root=1) for n in (1, 2, 3))
    ops = (Add(first), Replace(1, second), Replace(2, third), Evict(3, "full"), Retire(2, BY_HAND))
    return [Event(turn=1, scaffold=Stamp("", 0, 2), ops=ops)]


@settings(max_examples=15)
@example([(dropped_in_the_middle(),) * 2] * 4)
@given(st.lists(st.tuples(events(), events()), min_size=4, max_size=4))
def test_the_view_and_the_segments_agree_with_the_fold(tmp_path_factory, histories):
    archive = Archive(tmp_path_factory.mktemp("store"), print)
    log, root = archive.store.log, Entry("create", Event(turn=0, scaffold=Stamp("", 0, 2)))
    with pytest.MonkeyPatch.context() as patch, log.database.transaction(write=True):
        patch.setattr(records, "SNAPSHOT_EVERY", 2)
        for name, branches in zip("abcd", histories, strict=True):
            _, head = log.create(name, name, batch(State(), [root]))
            for branch in branches:
                log.append(head, batch(State(), [Entry("chat", event) for event in branch]), "turn")
                folded = Shelf(branch)
                for _ in ("made", "cached"):
                    loaded = archive.timeline(name).shelf
                    assert (list(loaded), loaded.places) == (list(folded), folded.places)
    expected = [
        (name, it.item.id, it.item.text, it.standing)
        for name, (_, current) in zip("abcd", histories, strict=True)
        for it in Shelf(current)
    ]
    assert archive.query("SELECT session, id, text, standing FROM shelf", None, transcript=False).rows == expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("updater", ["rules", "learned"])
@pytest.mark.parametrize("way", ["drop", "forget", "erase"])
def test_what_was_taken_away_is_in_no_later_request(server, way, updater, seed):
    dice = random.Random(seed)
    session = LangQuantSession(ollama_url=server.url, updater=updater, approx_token_budget=400)
    codes = {thing: f"kw{dice.randrange(1000, 9999)}" for thing in dice.sample(THINGS, 5)}
    for thing, code in codes.items():
        session.observe(fact(thing, code), dice.choice(["Noted.", f"Noted. {fact(thing, code)}"]))
        if way != "drop" and dice.random() < 0.4:
            shelve_all(session)
    (thing, code), (kept, control) = dice.sample(sorted(codes.items()), 2)
    if way == "drop":
        session.drop(next(life.id for life in session.blame(code) if life.speaker == "user"))
    elif way == "forget":
        session.observe(f"Forget the {thing} code.", "Done.")
    else:
        session.erase(text=code)
    for _ in ("at once", "with all else on the shelf"):
        assert [system for system in requests(session, thing, code) if code in system] == []
        shelve_all(session)
    assert control in recalled(requests(session, kept, control)[1])
    assert session.verify().ok


@pytest.mark.parametrize("layout", ["journal", "sections"])
@pytest.mark.parametrize("seed", range(3))
def test_the_budget_holds_with_the_recalled_items(server, layout, seed):
    dice, fullest = random.Random(seed), 0
    session = LangQuantSession(ollama_url=server.url, updater=LITERAL, layout=layout)
    conversation = session._conversation
    for number in range(25):
        budget = dice.randrange(80, 200)
        conversation.choose(budget=budget, recall=dice.choice([30, 60, 10**6]))
        lines = (
            f"+{fact(dice.choice(THINGS), number)}{dice.choice([' ', ' 预算', '!']) * dice.randrange(9)}" for _ in "abc"
        )
        session.observe("\n".join(lines), "")
        system = session.preview(f"What is the {dice.choice(THINGS)} code?")
        assert conversation.counter.count(system) <= budget
        assert conversation.counter.count(recalled(system)) <= conversation.state.settings.recall
        fullest = max(fullest, conversation.counter.count(system) / budget if recalled(system) else 0)
    assert (fullest > 0.9, session.verify().ok) == (True, True)


@pytest.mark.parametrize("seed", range(3))
def test_only_items_of_this_branch_and_session_are_recalled(store, server, monkeypatch, seed):
    monkeypatch.setattr(records, "SNAPSHOT_EVERY", 2)
    dice, seen, withheld = random.Random(seed), set(), set()
    for number in range(14):
        name = dice.choice("aab")
        with LangQuantSession(ollama_url=server.url, store=store, session=name, updater=LITERAL) as session:
            session.observe(f"+{fact('gate', f'kw{number}x')}", "")
            shelve_all(session)
            if dice.random() < 0.5:
                session.checkout(dice.choice(session.log(all=True)).version)
                session.approx_token_budget = 7000
            system = session.preview("What is the gate code?")
            sent, own = (set(re.findall(r"kw\d+x", text)) for text in (system, repr(session.log())))
            assert sent == own
            seen |= set(re.findall(r"kw\d+x", recalled(system)))
            withheld |= seen - own
    assert (bool(withheld), session.verify().ok) == (True, True)
