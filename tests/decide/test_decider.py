"""Sources, duplicates, pins, lifetimes and bad changes. Who may settle what is in test_decide_consent.py."""

import pytest

from given import Chat, quote
from langquant.decide.screen import MAX_CHANGES
from langquant.events import Expire, Replace
from langquant.proposal import Drop, Keep
from langquant.scaffold import render
from langquant.state import Field, Source

MESSAGE = "Hello there. The launch is on 3 May. The budget is 4200 euros."


def test_a_quotation_keeps_its_turn_speaker_updater_and_spans():
    chat = Chat()
    chat.turn(MESSAGE, quote("facts", "The launch is on 3 May.", MESSAGE))
    assert chat.state.items[0].sources == (Source(1, "user", "test", ((13, 36),)),)


def test_a_quotation_may_join_several_spans():
    chat = Chat()
    chat.turn(MESSAGE, Keep("facts", "The launch … 3 May", spans=((13, 23), (30, 35))))
    assert chat.texts() == ["The launch … 3 May"]


@pytest.mark.parametrize(
    "keep",
    [
        Keep("facts", "The launch is on 4 May.", spans=((13, 36),)),
        Keep("facts", "The launch is on 3 May. Or not.", spans=((13, 36),)),
        Keep("facts", "The launch is not 3 May", spans=((13, 23), (30, 35))),
        Keep("facts", "The launch is on 3 May.", "assistant", ((13, 36),)),
        Keep("facts", "euros.", spans=((-6, 62),)),
        Keep("facts", "euros.", spans=((56, 999),)),
        Keep("launches", "The launch is on 3 May."),
        Keep("facts", " \n"),
        Keep("facts", "The launch", value=float("nan")),
        Keep("facts", "The launch", lifetime=-1),
        Keep("facts", "The launch", term="launch"),
        Keep("vocabulary", "The launch"),
        Keep("vocabulary", "The launch is on 3 May.", spans=((13, 36),), term="doomsday"),
        Keep("facts", "launch " * 100_000),
        Keep("facts", b"The launch"),
        Keep("decisions", "The launch", accepts=77),
        Drop(77),
        "The launch",
    ],
    ids=lambda keep: repr(keep)[:60],
)
def test_a_bad_change_is_refused_unquoted_and_the_rest_applies(keep):
    chat = Chat()
    event = chat.turn(MESSAGE, keep, Keep("facts", "The budget is 4200 euros."))
    assert chat.texts() == ["The budget is 4200 euros."]
    assert len(event.refused) == 1
    assert "launch" not in event.refused[0].reason


def test_changes_past_the_limit_are_refused_together():
    event = Chat().turn("Tea is hot.", *[Keep("facts", "Tea is hot.")] * (MAX_CHANGES + 5))
    assert (len(event.ops), len(event.refused)) == (1, 1)


@pytest.mark.parametrize(
    ("text", "speaker", "quoted", "supported"),
    [
        ("The launch is on 3 May", "user", True, True),
        ("User says the launch happens 3 May", "user", False, True),
        ("Book the Orion hall", "assistant", True, True),
        ("The Orion hall needs booking", "assistant", False, True),
        ("The launch budget is 5000 euros", "assistant", False, False),
        ("The budget is 42", "assistant", False, False),
        ("Penguins are birds", "assistant", False, False),
    ],
)
def test_an_item_without_spans_is_attributed_by_the_exchange(text, speaker, quoted, supported):
    chat = Chat()
    chat.turn(MESSAGE, Keep("facts", text), reply="Book the Orion hall soon.")
    (source,) = chat.state.items[0].sources
    assert (source.speaker, bool(source.spans), source.supported) == (speaker, quoted, supported)
    assert ("Unverified:" in render(chat.state)) is not supported


def test_a_paraphrase_in_chinese_is_attributed_too():
    chat = Chat()
    chat.turn("我们的项目代号是青鸟，请记住。", Keep("facts", "项目代号：青鸟"))
    assert chat.state.items[0].sources[0].speaker == "user"


@pytest.mark.parametrize("again", ["Tea is hot.", "tea  is HOT", "Tea is hot"])
def test_a_duplicate_is_not_added(again):
    chat = Chat()
    chat.says("facts", "Tea is hot.")
    assert chat.turn(again, Keep("facts", again)).ops == ()


def test_the_replys_echo_of_a_decision_is_not_added():
    chat = Chat()
    chat.says("decisions", "We bill monthly.")
    assert chat.turn("And billing?", Keep("facts", "We bill monthly."), reply="We bill monthly.").ops == ()


@pytest.mark.parametrize(
    ("later", "kept"),
    [
        ("Nightly build passes on main", [0]),
        ("The nightly build still passes on the main branch", [1]),
        ("The nightly build fails on the main branch", [0, 1]),
        ("The nightly build never passes on the main branch", [0, 1]),
    ],
)
def test_of_a_models_rewordings_only_the_fullest_is_kept(later, kept):
    chat, texts = Chat(), ["The nightly build passes on the main branch", later]
    for text in texts:
        chat.turn("Go on.", Keep("facts", text))
    assert chat.texts() == [texts[at] for at in kept]


def test_a_decision_takes_over_from_the_same_words_as_a_fact():
    chat = Chat()
    chat.says("facts", "We bill monthly.")
    chat.says("decisions", "We bill monthly.")
    assert [item.field for item in chat.state.items] == ["decisions"]


def test_a_duplicate_still_retires_what_it_replaces():
    chat = Chat()
    chat.says("facts", "Ana lives in Porto.")
    madrid = chat.says("facts", "Ana lives in Madrid.")
    chat.says("facts", "Ana lives in Porto.", replaces=(madrid,))
    assert chat.texts() == ["Ana lives in Porto."]


def test_a_short_lived_item_is_seen_by_as_many_turns_as_its_lifetime():
    chat = Chat()
    item = chat.says("facts", "Tea is hot.", lifetime=2)
    assert chat.turn("ok").ops == ()
    assert chat.turn("ok").ops == (Expire(item),)


def test_a_lasting_item_takes_over_from_a_short_lived_twin_but_not_the_reverse():
    chat = Chat()
    chat.says("facts", "Tea is hot.", lifetime=1)
    chat.says("facts", "Tea is hot.")
    chat.says("facts", "Tea is hot.", lifetime=1)
    chat.turn("ok")
    assert [(item.text, item.expires) for item in chat.state.items] == [("Tea is hot.", None)]


def test_a_replacement_remembers_the_first_of_its_line():
    chat = Chat()
    first = chat.says("facts", "Ana lives in Porto.")
    second = chat.says("facts", "Ana lives in Oslo.", replaces=(first,))
    chat.says("facts", "Ana lives in Rome.", replaces=(second,))
    assert [(item.text, item.root) for item in chat.state.items] == [("Ana lives in Rome.", first)]


def test_a_term_has_one_meaning():
    chat = Chat()
    chat.turn("A sprint is a week.", Keep("vocabulary", "a week", term="sprint"))
    event = chat.turn("A sprint is ten days.", Keep("vocabulary", "ten days", term="sprint"))
    assert isinstance(event.ops[0], Replace)
    assert chat.texts() == ["ten days"]


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("The report is due tomorrow.", "2026-03-01"),
        ("I moved two weeks ago.", "2026-03-01"),
        ("We ship next Friday.", "2026-03-01"),
        ("我明天出发。", "2026-03-01"),
        ("The report is due on 3 May.", ""),
    ],
)
def test_a_relative_date_shows_the_day_it_was_said(text, day):
    chat = Chat()
    chat.turn(text, quote("facts", text), day="2026-03-01")
    assert chat.state.items[0].day == day


def test_tomorrow_said_again_on_another_day_is_another_day():
    chat = Chat()
    for day in ("2026-03-01", "2026-03-02"):
        chat.turn("It is due tomorrow.", Keep("facts", "It is due tomorrow."), day=day)
    assert [item.day for item in chat.state.items] == ["2026-03-02"]


def test_a_pinned_item_is_changed_by_hand_only_and_the_request_stays_open():
    chat = Chat()
    pin = chat.by_hand("constraints", "Never use Redis.", pinned=True)
    for message in ("Use Redis instead.", "I insist: use Redis instead."):
        event = chat.turn(message, Drop(pin, ((0, 9),)), quote("constraints", message, replaces=(pin,)))
        assert {refusal.id for refusal in event.refused} == {pin}
    assert chat.settled == ["Never use Redis."]
    assert "Use Redis instead." in chat.texts("open_threads")


def test_a_pinned_goal_stays():
    chat = Chat()
    chat.by_hand("goal", "Ship the parser.", pinned=True)
    chat.turn("The goal is a nap.", Keep("goal", "The goal is a nap."))
    assert chat.texts() == ["Ship the parser."]


@pytest.mark.parametrize("field", ["goal", "decisions"])
def test_an_item_that_can_never_fit_is_refused_and_the_old_one_stays(field):
    chat = Chat(budget=100)
    old = chat.says(field, "Ship the parser.")
    text = "Ship " + "the very large lexer and " * 20
    assert chat.turn(text, quote(field, text, replaces=(old,))).refused
    assert chat.texts() == ["Ship the parser."]


def test_a_field_of_the_users_own_is_filled():
    chat = Chat(fields=(Field("risks", "what could go wrong"),))
    chat.says("risks", "The vendor may be late.")
    assert "Risks: The vendor may be late." in render(chat.state)
