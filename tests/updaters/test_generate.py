import pytest

from given import Chat, Script
from langquant.errors import ModelError
from langquant.state import Exchange, Field, State
from langquant.updaters.generate.updater import MAX_TEXT, Generate, GenerateContrastive
from langquant.updaters.summary import Summary


def changes(*pairs):
    return Script({"changes": [{"key": key, "text": text} for key, text in pairs]})


def delta(tools):
    return Generate().delta(State(), Exchange("Hello.", "Hi."), tools)


def test_the_answer_becomes_a_delta_of_the_documented_shape():
    tools = changes(("goal", "Ship"), ("add_facts", "A"), ("remove_subgoals", "B"), ("add_vocabulary", "c: d"))
    assert delta(tools) == {"goal": "Ship", "add_facts": ["A"], "remove_subgoals": ["B"], "add_vocabulary": {"c": "d"}}


def test_a_delta_written_without_the_grammar_is_read_too():
    assert delta(Script('```json\n{"add_facts": ["A"], "mood": "calm"}\n```')) == {"add_facts": ["A"]}


@pytest.mark.parametrize("answer", ['{"changes": []}', "{}", '{"add_facts": []}'])
def test_no_changes_is_an_answer(answer):
    assert delta(Script(answer)) == {}


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "Sure!",
        '{"changes": [{"key": "add_facts", "text": "A"}, {"key": "add_f',
        '{"changes": "none"}',
        '{"changes": [{"key": "add_spells", "text": "A"}]}',
        '{"add_facts": 5}',
        '{"reply": "Hello"}',
        '{"changes": ' + "[" * 100_000 + "]" * 100_000 + "}",
        ModelError("cut off"),
    ],
    ids=lambda answer: repr(answer)[:40],
)
def test_an_unreadable_answer_is_a_failure_and_never_no_changes(answer):
    with pytest.raises(ModelError):
        delta(Script(answer))


def test_a_sentence_that_the_grammar_cut_is_left_out():
    cut = ("The launch is on 3 May. " + "And then " * 30)[:MAX_TEXT]
    assert delta(changes(("add_facts", cut))) == {"add_facts": ["The launch is on 3 May."]}


def test_it_revises_a_decision_and_marks_what_nobody_said():
    chat = Chat()
    chat.says("decisions", "Use Postgres for storage")
    tools = changes(
        ("remove_decisions", "Use Postgres for storage"),
        ("add_decisions", "Use MySQL for storage"),
        ("add_constraints", "Backups run nightly"),
    )
    chat.run(Generate(), "Let's use MySQL instead.", tools)
    assert [(it.field, it.text, it.sources[0].supported) for it in chat.state.items] == [
        ("decisions", "Use MySQL for storage", True),
        ("facts", "Backups run nightly", False),
    ]


def test_a_long_item_is_removed_by_what_the_prompt_shows_of_it():
    chat = Chat()
    chat.says("artifacts", "The draft:\n" + "many fine words " * 40)

    def copy_the_note(prompt):
        return {"remove_artifacts": [prompt.splitlines()[1].removeprefix("artifacts: ")]}

    chat.run(Generate(), "Bin the draft.", Script(copy_the_note))
    assert chat.texts() == []


@pytest.mark.parametrize("written", [[], [("add_decisions", "The queue is Kafka")]])
def test_a_labelled_decision_is_kept_once_whether_or_not_the_model_saw_it(written):
    chat = Chat()
    chat.run(Generate(), "Decision: the queue is Kafka. Thanks.", changes(*written))
    assert ["Kafka" in text for text in chat.settled] == [True]


def test_the_second_one_can_be_chosen():
    chat = Chat()
    chat.run(Generate(), "Give me ways to limit requests.", changes(), "Here:\n1. Fixed window\n2. Leaky bucket")
    tools = changes(("add_decisions", "Use a leaky bucket"))
    chat.run(Generate(), "Go with the second one.", tools)
    assert "Leaky bucket" in tools.requests[0]["prompt"]
    assert chat.settled == ["Use a leaky bucket"]


@pytest.mark.parametrize("updater", [Generate(), GenerateContrastive()])
def test_the_users_fields_are_described_and_filled(updater):
    chat, tools = Chat(fields=(Field("risks", "what could go wrong"),)), changes(("add_risks", "It may rain"))
    chat.run(updater, "It may rain.", tools)
    (request,) = tools.requests
    assert "risks: what could go wrong" in request["system"]
    assert ("It is NOT" in request["system"]) == updater.contrastive
    assert "add_risks" in str(request["schema"])
    assert chat.texts("risks") == ["It may rain"]


def test_the_summary_rolls_on_and_leaves_other_items_alone():
    chat = Chat()
    chat.by_hand("facts", "Tea is hot.")
    chat.run(Summary(), "Ana is a nurse in Porto.", Script({"summary": ["Ana is a nurse.", "Ana is in Porto."]}))
    tools = Script({"summary": ["Ana is a nurse.", "Ana is in Oslo."]})
    chat.run(Summary(), "Ana is in Oslo.", tools)
    assert "Ana is in Porto." in tools.requests[0]["prompt"]
    assert [(item.text, item.sources[0].turn) for item in chat.state.items] == [
        ("Tea is hot.", 0),
        ("Ana is a nurse.", 1),
        ("Ana is in Oslo.", 2),
    ]


@pytest.mark.parametrize("answer", [{"summary": []}, {"summary": [" "]}, {"summary": 3}, {}, "A summary."])
def test_an_empty_or_unreadable_summary_is_a_failure(answer):
    with pytest.raises(ModelError):
        Chat().run(Summary(), "Hello.", Script(answer))
