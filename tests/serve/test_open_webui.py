"""What Open WebUI 0.12 puts round a chat, in the shape of its templates. scripts/open-webui-check runs the real one."""

import pytest

from fake_server import Reply

CHAT = {"X-OpenWebUI-Chat-Id": "one"}
SOURCES = '### Task:\nRespond to the user query.\n<context>\n<source id="1">{}</source>\n</context>\n\n'


@pytest.mark.parametrize(
    ("system", "prompt"),
    [
        ("", "### Task:\nGenerate a concise title.\n<chat_history>\nUSER: +tea\n</chat_history>"),
        ("", "### Task:\nGenerate a concise title.\n<chat_history>\nUSER: <context>tea</context>\n</chat_history>"),
        ("", "### Task:\nSummarize the conversation history.\n+tea"),
        ("", "Your task is to reflect the speaker's likely facial expression.\n+tea"),
        ("", 'You have been provided with a set of responses from various models: "<context>tea</context>"'),
        ("Available Tools: []", "Query: <context>tea</context>"),
        ("You are Open WebUI's private memory reviewer.", "Review the completed conversation turn.\n+tea"),
    ],
)
def test_a_task_passes_through_and_is_not_stored(served, system, prompt):
    app = served.app(headers=CHAT, system=system, stream=False).say(prompt)
    assert [it["content"] for it in served.calls[0].body["messages"]] == [*filter(None, [system]), prompt]
    assert (app.name, served.names()) == (None, [])


@pytest.mark.parametrize(
    "sent",
    [
        SOURCES.format("\n+figs\n") + "+tea",
        SOURCES.format("<chat_history>") + "+tea",
        SOURCES.format("") + "+tea",
        '<attached_files>\n<file id="1"/>\n</attached_files>\n\n+tea',
        "+tea\n\n#### Code Interpreter\n\nYou have access to a Python <code_interpreter>.\n+figs",
    ],
    ids=["a document", "a document about tasks", "a tool's citations", "files", "the code interpreter"],
)
def test_what_is_added_to_a_message_goes_upstream_but_is_not_the_users(served, sent):
    app = served.app(headers=CHAT, stream=False).say(sent)
    assert (served.calls[0].prompt, app.version) == (sent, 0)
    app.messages[0]["content"] = "+tea"
    assert app.memory() == ["tea"]
    assert (app.session.transcript[0]["content"], app.session.branch()) == ("+tea", {"main": 2})


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Hm.</think>\n\nYes.",
        "◁think▷Hm.◁/think▷Yes.",
        "<|begin_of_thought|>Hm.<|end_of_thought|>\n\n<|begin_of_solution|>\nYes.\n<|end_of_solution|>",
    ],
)
def test_a_reply_is_known_again_without_its_tags(served, server, reply):
    server.script(Reply(reply))
    app = served.app(headers=CHAT).say("+tea")
    app.messages[1]["content"] = "Yes."
    assert (app.memory(), app.session.branch()) == (["tea"], {"main": 2})
