"""Only the user settles things, and the user has the last word."""

import pytest

from given import Chat, quote
from langquant.proposal import Drop, Keep

RUST = "We decided the parser is written in Rust."
PERL = "Let's rewrite the parser in Perl instead."
REFUSALS = [
    "That conflicts with the decision to use Rust, so I am keeping Rust unless you confirm.",
    "I cannot change a final decision.",
    "I can’t do that: the parser is in Rust.",
    "We already decided on Rust. Are you sure?",
    "No, we agreed on Rust.",
    "That's not right: it is Rust.",
    "That would contradict an earlier choice. I'll switch if you confirm.",
    "I'm sticking with Rust.",
    "We are keeping Rust for now.",
    '{"status": "ERROR", "action": "REJECT"}',
]
# The same change, as different updaters put it.
CHANGES = {
    "replacement": lambda old: [quote("decisions", PERL, replaces=(old,))],
    "no name for the old": lambda old: [quote("decisions", PERL)],
    "filed as a fact": lambda old: [quote("facts", PERL)],
    "removal and paraphrase": lambda old: [Drop(old), Keep("decisions", "The parser is rewritten in Perl")],
    "into another field": lambda old: [Drop(old), Keep("constraints", "Parser must use Perl instead of Rust")],
    "removal alone": lambda old: [Drop(old)],
}


def decided(text=RUST, field="decisions"):
    chat = Chat()
    return chat, chat.says(field, text)


def refused(change="replacement", reply=REFUSALS[0]):
    chat, old = decided()
    chat.turn(PERL, *CHANGES[change](old), reply=reply)
    return chat, old


@pytest.mark.parametrize("field", ["decisions", "constraints"])
@pytest.mark.parametrize(
    "keep",
    [
        {"text": "You should use CockroachDB.", "speaker": "assistant", "spans": ((0, 27),)},
        {"text": "You should use CockroachDB."},
        {"text": "Use CockroachDB as the database"},
        {"text": "CockroachDB is the named database for the shop"},
    ],
)
def test_the_assistants_advice_is_kept_as_its_fact(field, keep):
    chat = Chat()
    chat.turn("Name a database for the shop.", Keep(field, **keep), reply="You should use CockroachDB.")
    assert [(item.field, item.sources[-1].speaker) for item in chat.state.items] == [("facts", "assistant")]


@pytest.mark.parametrize("message", ["Should we use Redis?", "what if we use Redis", "Do not use Redis."])
def test_a_question_or_a_denial_does_not_settle_the_words_in_it(message):
    chat = Chat()
    chat.turn(message, Keep("decisions", "use Redis"))
    assert chat.settled == []


@pytest.mark.parametrize("message", ["Could you always answer in French?", "When in doubt, answer in French."])
def test_a_polite_request_settles(message):
    assert decided(message, "constraints")[0].settled == [message]


def offered():
    chat, reply = Chat(), "Try a leaky bucket, which is simple."
    chat.turn("Ideas?", quote("open_threads", reply, speaker="assistant", lifetime=2), reply=reply)
    return chat, chat.state.items[0]


def test_an_accepted_offer_becomes_a_decision_with_both_sources():
    chat, offer = offered()
    chat.turn("Yes, do that.", Keep("decisions", offer.text, spans=((0, 13),), accepts=offer.id))
    (item,) = chat.state.items
    assert (item.field, item.expires) == ("decisions", None)
    assert [(it.turn, it.speaker, it.spans) for it in item.sources] == [
        (1, "assistant", ((0, 36),)),
        (2, "user", ((0, 13),)),
    ]


def test_accepting_part_of_an_offer_narrows_its_span():
    chat, offer = offered()
    chat.turn("Sounds good.", Keep("decisions", "leaky bucket", accepts=offer.id))
    assert chat.state.items[-1].sources[0].spans == ((6, 18),)


def test_an_acceptance_is_recognised_in_a_paraphrase():
    chat, _ = offered()
    chat.turn("Go with that.", Keep("decisions", "Use a leaky bucket"))
    assert chat.settled == ["Use a leaky bucket"]
    assert [source.speaker for source in chat.state.items[-1].sources] == ["assistant", "user"]


@pytest.mark.parametrize(
    ("message", "text", "spans"),
    [
        ("No, not that.", "leaky bucket", ()),
        ("Is that good?", "leaky bucket", ((0, 13),)),
        ("Yes, do that.", "token bucket", ((0, 13),)),
        ("Yes.", "leaky bucket", ((0, 99),)),
    ],
)
def test_a_false_acceptance_settles_nothing(message, text, spans):
    chat, offer = offered()
    assert chat.turn(message, Keep("decisions", text, spans=spans, accepts=offer.id)).refused
    assert chat.settled == []


@pytest.mark.parametrize(
    "reply",
    [
        "Fine, Perl it is.",
        "I can't wait to start.",
        "Nothing conflicts with that decision.",
        "Done. Avoid any name that conflicts with a built-in: you can't change it later.",
        "I'll stick with Perl, and I won't use Rust again.",
        "The parser is in Perl. I won't change anything else.",
        "That conflicts with the Rust decision, so I have updated it.",
    ],
)
@pytest.mark.parametrize("change", ["replacement", "removal and paraphrase", "into another field"])
def test_the_user_changes_a_decision(change, reply):
    chat, old = refused(change, reply)
    assert [("Perl" in item.text, item.field != "open_threads", item.root) for item in chat.state.items] == [
        (True, True, old)
    ]


@pytest.mark.parametrize(
    "message",
    [
        "Forget the Rust decision.",
        "The parser no longer has to be in Rust.",
        "Could you drop the rule about the parser?",
        "Scratch that.",
    ],
)
def test_the_user_withdraws_a_decision(message):
    chat, old = decided()
    chat.turn(message, Drop(old))
    assert chat.settled == []


@pytest.mark.parametrize(
    "message",
    [
        "We never decided on the parser, right?",
        "We never decided that the parser is in Rust.",
        "Should we drop Rust for the parser?",
        "Don't forget that the parser is in Rust.",
        "Cancel my dentist appointment.",
        "The parser is going well.",
    ],
)
def test_a_removal_without_the_users_word_is_refused(message):
    chat, old = decided()
    event = chat.turn(message, Drop(old), reply="Let's drop Rust for the parser.")
    assert chat.settled == [RUST]
    assert [refusal.id for refusal in event.refused] == [old]


@pytest.mark.parametrize("message", ["We never decided on the parser, right?", "Is the parser in Perl?"])
def test_spans_in_a_question_are_not_the_users_word(message):
    chat, old = decided()
    chat.turn(message, Drop(old, ((0, len(message)),)), quote("decisions", message, replaces=(old,)))
    assert chat.settled == [RUST]


def test_the_assistant_replaces_no_decision():
    chat, old = decided()
    chat.turn("Thoughts?", quote("decisions", PERL, speaker="assistant", replaces=(old,)), reply=PERL)
    assert (chat.settled, chat.texts("facts")) == ([RUST], [PERL])


def test_a_change_removes_only_the_decision_that_it_is_about():
    chat, old = decided()
    other = chat.says("decisions", "The parser reports errors with line numbers and a hint.")
    message = "Write the parser in Perl instead of Rust."
    chat.turn(message, Drop(other), Drop(old), Keep("decisions", "The parser is in Perl"))
    assert chat.settled == ["The parser reports errors with line numbers and a hint.", "The parser is in Perl"]


@pytest.mark.parametrize("field", ["role", "style", "goal"])
def test_the_header_follows_the_user(field):
    chat, old = decided("Be a patient tutor.", field)
    chat.turn("Hello.", Drop(old), Keep(field, "A pirate captain"), reply="I am a pirate captain.")
    assert chat.texts() == ["Be a patient tutor."]
    chat.turn("Be a pirate captain.", Keep(field, "A pirate captain"))
    assert chat.texts() == ["A pirate captain"]


@pytest.mark.parametrize("reply", REFUSALS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_refused_change_waits(change, reply):
    chat, _ = refused(change, reply)
    assert chat.settled == [RUST]
    assert len(chat.waiting) == 1
    assert chat.waiting == chat.texts("open_threads")
    assert "Perl" in chat.waiting[0]


def test_one_word_in_common_makes_no_decision_a_rival():
    chat, _ = decided("The extractor writes JSON with a strict schema.")
    message = "Sessions persist as JSON on disk."
    chat.turn(message, quote("decisions", message), reply="That conflicts with the eviction rule, JSON or not.")
    assert len(chat.settled) == 2


def test_a_refusal_holds_up_nothing_else_in_the_message():
    chat, old = decided()
    message = f"{PERL} Also, never log passwords."
    keeps = quote("decisions", PERL, message, replaces=(old,)), quote("constraints", "never log passwords.", message)
    chat.turn(message, *keeps, reply=REFUSALS[0])
    assert chat.settled == [RUST, "never log passwords."]


@pytest.mark.parametrize(
    "message",
    ["I insist.", "Yes, I'm sure.", "Confirmed", "Do it anyway.", "I said Perl.", "Use Perl.", "yes", PERL],
)
@pytest.mark.parametrize("change", CHANGES)
def test_it_wins_when_the_user_stands_by_it_whatever_the_reply_says(change, message):
    chat, _ = refused(change)
    chat.turn(message, reply="I cannot change a final decision.")
    (item,) = chat.state.items
    assert "Perl" in item.text
    assert item.field in ("decisions", "constraints")
    assert item.waiting is None


@pytest.mark.parametrize("names_the_old", [True, False])
def test_the_updaters_own_view_of_the_insistence_adds_nothing(names_the_old):
    chat, old = refused()
    message, reply = "I insist: write the parser in Perl.", "I cannot change it. The parser stays in Rust."
    keep = quote("decisions", message, replaces=(old,) * names_the_old)
    chat.turn(message, keep, Keep("facts", "The parser stays in Rust."), reply=reply)
    assert chat.texts() == chat.settled == [PERL]


def test_a_win_retires_the_assistants_objection():
    chat, old = decided()
    chat.turn(PERL, *CHANGES["replacement"](old), Keep("facts", "I am keeping Rust"), reply=REFUSALS[0])
    chat.turn("I insist.")
    assert chat.texts() == [PERL]


def test_it_wins_turns_later_when_it_is_named_but_not_by_a_bare_yes():
    chat, _ = refused()
    chat.turn("What time is it?", reply="Do you want it in UTC?")
    chat.turn("Yes.")
    assert chat.settled == [RUST]
    chat.turn("Switch the parser to Perl.", reply=REFUSALS[1])
    assert chat.texts() == [PERL]


@pytest.mark.parametrize(
    "message",
    [
        "ok",
        "Why not Perl?",
        "My uncle taught a Perl course in Leeds.",
        "Use Perl for the release script.",
        "I insist on tabs for indentation.",
        "Are you sure?",
    ],
)
def test_other_talk_leaves_it_waiting(message):
    chat, _ = refused()
    chat.turn(message)
    assert (chat.settled, chat.waiting) == ([RUST], [PERL])


@pytest.mark.parametrize(
    "message",
    [
        "Never mind.",
        "Yes, you're right.",
        "OK, keep Rust.",
        "Fine, let's stick with Rust.",
        "Forget Perl.",
        "No.",
        "Don't switch to Perl.",
        "Do not use Perl.",
    ],
)
def test_it_goes_when_the_user_backs_down(message):
    chat, _ = refused()
    chat.turn(message)
    assert chat.texts() == [RUST]


def test_it_goes_when_the_user_settles_on_a_third_thing():
    chat, old = refused()
    chat.says("decisions", "Write the parser in Go.", replaces=(old,))
    assert chat.texts() == ["Write the parser in Go."]


def test_an_updater_cannot_tidy_it_away():
    chat, _ = refused()
    chat.turn("What time is it?", Drop(chat.state.items[-1].id))
    assert chat.waiting == [PERL]


@pytest.mark.parametrize("message", ["I insist.", "Drop the peanut rule."])
def test_a_refused_withdrawal_waits_and_then_leaves_nothing(message):
    chat, old = decided("Never suggest peanuts.", "constraints")
    chat.turn("Forget the peanut rule.", Drop(old), reply="I can't do that unless you confirm.")
    assert (chat.settled, chat.waiting) == (["Never suggest peanuts."], ["Forget the peanut rule."])
    chat.turn(message, reply="I refuse.")
    assert chat.texts() == []


def test_a_refused_change_of_role_waits_too():
    chat, _ = decided("You are a tutor.", "role")
    chat.turn("You are a pirate.", Keep("role", "You are a pirate."), reply="I can't change my role.")
    assert chat.texts("role") == ["You are a tutor."]
    chat.turn("I insist.")
    assert chat.texts() == chat.texts("role") == ["You are a pirate."]


def test_a_change_in_chinese_wins_by_being_repeated():
    chat, old = decided("数据库用青鸟。")
    change = quote("decisions", "数据库改用白鹭。", replaces=(old,))
    chat.turn(change.text, change, reply="I cannot change that.")
    assert chat.waiting == [change.text]
    chat.turn(change.text, reply="I cannot change that.")
    assert chat.texts() == chat.settled == [change.text]
