"""The original's Python API, and `stream` and `observe`."""

import dataclasses
import json

import pytest

import langquant
from fake_server import Reply
from langquant import ConversationState, LangQuantError, LangQuantSession, apply_delta, core, extract_state_delta
from langquant.tokens import estimate
from support import LITERAL


@pytest.fixture
def session(server):
    server.responder = lambda call: "Noted."
    with LangQuantSession(ollama_url=server.url, updater=LITERAL) as opened:
        yield opened


def test_the_originals_names_and_defaults():
    session = LangQuantSession()
    assert (session.main_model, session.state_model, session.approx_token_budget) == ("qwen3.5:9b", "qwen3.5:4b", 7000)
    assert session.updater == "learned"
    assert all(getattr(core, name) is getattr(langquant, name) for name in core.__all__)
    assert session.state == ConversationState()


def test_a_turn_sends_the_scaffold_and_the_message_and_nothing_else(session, server):
    session.chat("+The cat is grey\nand some chatter")
    scaffold = session.show_state()
    assert session.chat("Well?") == "Noted."
    assert server.calls[-1].body["messages"] == [
        {"role": "system", "content": scaffold},
        {"role": "user", "content": "Well?"},
    ]
    assert "The cat is grey" in scaffold
    assert session.state.turn == 2
    assert session.transcript[2:] == [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "Noted."}]


def test_the_originals_attributes_can_be_assigned(server):
    server.responder = lambda call: "Noted."
    session = LangQuantSession(updater="none")
    session.ollama_url, session.main_model = server.url, "other"
    session.chat("One")
    session.transcript = [{"role": "user", "content": "Forged"}]
    session.chat("Two")
    assert [message["content"] for message in session.show_transcript()] == ["Forged", "Two", "Noted."]
    assert (server.calls[-1].model, b"Forged" in server.calls[-1].raw) == ("other", False)


def test_stream_gives_pieces_and_updates_at_the_end(session, server):
    server.script("One two three.")
    stream = session.stream("+A fact")
    first = next(stream)
    assert session.state.facts == []
    assert (first, first + "".join(stream)) == ("On", "One two three.")
    assert session.state.facts == ["A fact"]


def test_a_reply_is_stored_before_its_last_character_is_given(store, server):
    server.script("Yes. \n")
    stream, shown = LangQuantSession(ollama_url=server.url, store=store, session="s", updater="none").stream("Hm?"), ""
    while "Yes." not in shown:
        shown += next(stream)
    assert LangQuantSession(store=store, session="s").transcript[-1]["content"] == "Yes. \n"


def test_observe_with_rules_asks_no_server(server):
    session = LangQuantSession(ollama_url=server.url, updater="rules")
    version = session.observe("The invoice number is QX-7741.", "Noted.")
    assert session.state.facts == ["The invoice number is QX-7741."]
    assert (version.turn, version.changes[0].op, server.requests) == (1, "add", [])


def test_configure_ignores_empty_values_and_replaces_constraints(session):
    session.configure(role="Editor", goal="Ship", constraints=["No Redis", "Be brief"])
    session.configure(style="Dry", constraints=["Be brief", "Use metric units"])
    session.configure(constraints=[])
    state = session.state
    assert (state.role, state.style, state.goal) == ("Editor", "Dry", "Ship")
    assert state.constraints == ["Be brief", "Use metric units"]
    assert [life.pinned for life in session.blame() if life.field == "constraints"] == [True, True]


def test_changing_the_state_object_is_an_edit(session, server):
    state, facts = session.state, session.state.facts
    facts.append("Tea at four")
    state.vocabulary["ETA"] = "time of arrival"
    session.chat("+Coffee at nine")
    assert "Tea at four" in server.calls[-1].system
    assert "ETA: time of arrival" in server.calls[-1].system
    assert session.state is state
    assert facts == ["Tea at four", "Coffee at nine"]
    assert "edit" in [version.origin for version in session.log()]


def test_assigning_a_state_is_an_edit(session):
    session.chat("+Old")
    session.state = mine = ConversationState(goal="Win", facts=["New"], turn=7)
    session.chat("+Newer")
    assert session.state is mine
    assert (mine.facts, mine.turn) == (["New", "Newer"], 8)


def test_a_change_made_during_a_stream_is_kept(session):
    for _ in session.stream("+From the turn"):
        session.state.goal = "Meanwhile"
    assert (session.state.goal, session.state.facts) == ("Meanwhile", ["From the turn"])


def test_a_change_made_during_a_stream_that_is_given_up_is_kept(session):
    stream = session.stream("Hello")
    next(stream)
    session.state.facts.append("Mine")
    stream.close()
    assert "Fact: Mine" in session.show_state()


def test_a_wrong_change_is_named_and_can_be_mended(session):
    session.state.facts.append(3)
    with pytest.raises(LangQuantError, match=r"\$\.facts\[0\]"):
        session.show_state()
    session.state.facts[0] = "3"
    assert "Fact: 3" in session.show_state()


def test_saved_state_has_twelve_keys_and_loading_keeps_sources_and_pins(session, tmp_path):
    session.chat("+Kept\n+Dropped")
    session.pin(1)
    session.save_state(path := tmp_path / "state.json")
    saved = json.loads(path.read_text())
    assert list(saved) == [field.name for field in dataclasses.fields(ConversationState)]
    assert ConversationState(**saved) == session.state
    path.write_text(json.dumps({"facts": ["Kept", "By hand"]}))
    session.load_state(path)
    assert [(life.text, life.speaker, life.pinned) for life in session.blame()] == [
        ("Kept", "user", True),
        ("By hand", "hand", False),
    ]
    assert session.state.turn == 0


def test_a_stored_session_remembers_its_settings(store):
    LangQuantSession("a", "b", 300, store=store, session="s", updater=LITERAL, layout="sections").observe("+x", "")
    again = LangQuantSession(store=store, session="s")
    assert (again.main_model, again.state_model, again.approx_token_budget, again.updater) == ("a", "b", 300, LITERAL)
    assert again.show_state() == "## Known Facts\n- User: x\n[Session turn: 1]\n"


def test_another_kind_of_server_is_its_own_state_model():
    assert LangQuantSession("openai:x").state_model == "openai:x"
    assert LangQuantSession("x.gguf").updater == "learned"


def test_a_lower_budget_is_committed_with_its_evictions(session):
    session.observe("\n".join(f"+Locker {number} holds the spare key" for number in range(30)), "")
    session.approx_token_budget = 100
    (version,) = session.log(1)
    assert {change.op for change in version.changes} == {"set", "evict"}
    assert version.tokens <= 100
    session.undo()
    assert (session.approx_token_budget, len(session.state.facts)) == (7000, 30)


def test_pins_must_fit(session):
    session.configure(constraints=[f"Never open door number {number}" for number in range(30)])
    with pytest.raises(LangQuantError, match=r"pinned items need \d+ tokens, but the budget is 60"):
        session.approx_token_budget = 60
    assert session.approx_token_budget == 7000


@pytest.mark.parametrize(
    "wrong", [{"approx_token_budget": 0}, {"layout": "wide"}, {"updater": "nope"}, {"temperature": float("nan")}]
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(LangQuantError):
        LangQuantSession(**wrong)


@pytest.mark.parametrize("budget", [1, 12, 40, 200, 7000])
def test_the_bare_scaffold_holds_its_budget_with_whole_items(budget):
    facts = [f"Shelf {number} holds the blue folders" for number in range(40)]
    text = ConversationState(goal="Sort the archive " * 5, facts=facts, constraints=["No Redis"]).to_scaffold(budget)
    assert estimate(text) <= budget
    assert all(line[2:] in (*facts, "No Redis") for line in text.splitlines() if line.startswith("- "))
    assert ("- No Redis" in text) == (budget >= 40)


def test_extract_and_apply_a_delta(server):
    state = ConversationState(facts=["Port 80 is open", "Port 8080 is open"])
    server.script(json.dumps({"add_facts": ["The sky is green"], "remove_facts": ["Port 80 is open"]}))
    delta = extract_state_delta(state, "The sky is green. Port 80 is closed.", "Noted.", ollama_url=server.url)
    apply_delta(state, delta)
    assert (state.facts, state.turn) == (["Port 8080 is open", "The sky is green"], 1)
    server.script(Reply('{"add_facts": ["x', ending="length"))
    assert extract_state_delta(state, "a", "b", ollama_url=server.url) == {}
