import pytest
from hypothesis import given
from hypothesis import strategies as st

from given import Chat, Script
from langquant.errors import ModelError
from langquant.state import Exchange, Field
from langquant.updaters.rules import Rules
from langquant.updaters.select import Select

CHECKS = ["2 outdated", "4 facts"]


def judge(**words):
    """A model that gets the check lines right, and gives each word to the lines that hold its text."""

    def answer(prompt):
        lines = prompt.splitlines()[4:]
        votes = [f"{line.split()[0]} {word}" for line in lines for word, text in words.items() if text in line]
        return {"a": CHECKS + votes}

    return Script(answer)


def test_the_model_files_a_line_under_a_field_of_the_users_own():
    chat, tools = Chat(fields=(Field("risks", "what could go wrong"),)), judge(risks="vendor")
    event = chat.run(Select(), "The vendor may deliver late.", tools)
    assert "risks (what could go wrong)" in tools.requests[0]["system"]
    assert (chat.texts("risks"), event.stand_in) == (["The vendor may deliver late."], "")


def test_the_model_keeps_a_line_for_good_that_rules_would_not():
    reply = "Otters live in rivers. They eat fish and crabs."
    by_rules, by_select = Chat(), Chat()
    by_rules.run(Rules(), "Where do otters live?", Script(""), reply)
    by_select.run(Select(), "Where do otters live?", judge(facts="crabs"), reply)
    assert [item.expires for item in by_rules.state.items if "crabs" in item.text] != [None]
    assert [item.expires for item in by_select.state.items if "crabs" in item.text] == [None]


@pytest.mark.parametrize(("votes", "left"), [({"outdated": "3 May"}, 1), ({}, 2)])
def test_the_model_says_whether_a_related_item_is_outdated(votes, left):
    chat = Chat()
    chat.says("facts", "The launch is on 3 May.")
    chat.run(Select(), "The launch is on 17 May.", judge(facts="17 May", **votes))
    assert chat.texts() == ["The launch is on 3 May.", "The launch is on 17 May."][-left:]


def test_the_model_takes_up_an_offer_that_the_user_accepted():
    chat, reply = Chat(), "Here:\n1. Fixed window\n2. Leaky bucket"
    chat.run(Select(), "Give me ways to limit requests.", judge(), reply)
    chat.run(Select(), "Yes, the one that drips.", judge(decisions="Leaky"))
    assert ["Leaky bucket" in text for text in chat.settled] == [True]


@pytest.mark.parametrize("votes", [{}, {"facts": "Assistant:"}, {"open_threads": "Assistant:"}])
def test_the_second_one_can_be_chosen_however_the_model_filed_the_options(votes):
    chat = Chat()
    chat.run(Select(), "Give me ways to limit requests.", judge(**votes), "Here:\n1. Fixed window\n2. Leaky bucket")
    chat.run(Select(), "Go with the second one.", judge())
    assert ["Leaky bucket" in text for text in chat.settled] == [True]


def test_a_line_that_the_model_passes_over_is_kept_but_worth_less():
    by_rules, by_select = Chat(), Chat()
    by_rules.run(Rules(), "The launch is on 3 May.", Script(""))
    by_select.run(Select(), "The launch is on 3 May.", judge())
    assert by_select.texts() == by_rules.texts()
    assert by_select.state.items[0].value < by_rules.state.items[0].value


def test_the_model_alone_cannot_retire_a_decision():
    chat = Chat()
    chat.says("decisions", "We decided to use Postgres for storage.")
    tools = judge(outdated="Old: We decided", facts="sister")
    chat.run(Select(), "My sister asked about Postgres storage at her new job in Leeds.", tools)
    assert chat.settled == ["We decided to use Postgres for storage."]


@pytest.mark.parametrize(
    "answer",
    [
        ModelError("The server is down."),
        "",
        {"a": "all"},
        {"a": []},
        {"a": ["1 outdated"]},
        {"a": ["2 outdated", "3 outdated", "4 facts", "5 outdated"]},
        {"a": ["5 outdated", *CHECKS]},
        {"a": ["2 outdated", "4 facts", "4 decisions"]},
        {"a": [*CHECKS, "99 facts"]},
        {"a": [*CHECKS, "6 The launch is off"]},
        {"a": [*CHECKS, ["6"]]},
    ],
    ids=repr,
)
def test_rules_stands_in_for_a_failed_or_unusable_answer(answer):
    chat, exchange = Chat(), Exchange("The launch is on 17 May.", "Noted.")
    chat.says("facts", "The launch is on 3 May.")
    proposal = Select().propose(chat.state, exchange, Script(answer))
    assert proposal.changes == Rules().propose(chat.state, exchange, Script("")).changes
    assert proposal.stand_in
    assert "launch" not in proposal.stand_in


@pytest.mark.parametrize(
    ("user", "reply"), [("ok", "Great!"), ("thanks", "You're welcome."), ("Tea is hot.", "Noted.")]
)
def test_no_call_is_made_when_there_is_nothing_to_judge(user, reply):
    chat, tools = Chat(), Script("")
    chat.says("facts", "Tea is hot.")
    assert not chat.run(Select(), user, tools, reply).stand_in
    assert tools.requests == []


def test_every_prompt_opens_alike():
    chat, tools = Chat(), judge()
    for message in ("The launch is on 3 May.", "Ana lives in Porto."):
        chat.run(Select(), message, tools)
    first, second = ((request["system"], request["prompt"].splitlines()[:4]) for request in tools.requests)
    assert first == second


@given(st.data())
def test_whatever_the_model_picks_every_item_is_verbatim(data):
    def pick(_):
        choices = tools.requests[-1]["schema"]["properties"]["a"]["anyOf"][0]["items"]["enum"]
        real = [choice for choice in choices if int(choice.split()[0]) > 4]
        return {"a": CHECKS + data.draw(st.lists(st.sampled_from(real), unique_by=lambda it: it.split()[0]))}

    chat, tools = Chat(), Script(pick)
    exchanges = [
        Exchange("Ana lives in Porto. Never use tabs. Which queue suits us?", "Two do:\n1. Kafka\n2. RabbitMQ"),
        Exchange("The second one. Ana now lives in Madrid.", "RabbitMQ listens on port 5672."),
    ]
    for exchange in exchanges:
        assert not chat.run(Select(), exchange.user, tools, exchange.assistant).stand_in
    for item in chat.state.items:
        source = item.sources[0]
        assert [exchanges[source.turn - 1].said_by(source.speaker)[a:b] for a, b in source.spans] == [item.text]
