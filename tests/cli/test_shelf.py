"""What a user sees of the shelf: the setting, preview, search, restore, and the history."""

import json

import pytest

from langquant import Keep, LangQuantError, LangQuantSession, Proposal
from support import LITERAL, Literal

GATE = "The gate code for the allotment behind the old railway station is 4711"
QUESTION = "What is the gate code?"


def crowd(session, name="Crate", items=40):
    session.observe("\n".join(f"+{name} {number}" for number in range(items)), "Noted.")


@pytest.fixture
def session(store, fill_store):
    """Item 1, GATE, is on the shelf. Item 2 is outdated, and 3, which corrected it, is on the shelf."""

    def write():
        with LangQuantSession(store=store, session="s", updater=LITERAL, approx_token_budget=240) as made:
            made.observe(f"+{GATE}\n+We leave from the northern ferry terminal on 3 May", "Noted.")
            made.observe("We leave from the northern ferry terminal on 3 May>We sail from the north pier on 17 May", "")
            crowd(made)
            crowd(made, "Barrel", 12)  # A larger last exchange would take its room from recall.
            assert [life.place for life in made.blame("")[:3]] == ["shelved", "outdated", "shelved"]

    fill_store(write)
    with LangQuantSession(store=store, session="s") as opened:
        yield opened


def test_the_setting_is_stored_and_leaves_the_state_half(session, cli, server):
    assert (session.recall, LangQuantSession(recall=0).recall) == (80, 0)
    session.recall = 10_000
    assert 80 < session.observe("+Tea", "Noted.").tokens <= 120
    server.script("No idea.")
    cli("ask", "-c", "--recall", "0", QUESTION)
    assert "4711" not in server.calls[-1].system + session.preview(QUESTION)
    with pytest.raises(LangQuantError, match="cannot be -1"):
        session.recall = -1


@pytest.mark.parametrize(("given", "kept"), [(None, 341), (100, 100), (0, 0)])
def test_a_budget_that_is_lowered_takes_a_default_recall_with_it(server, given, kept):
    server.script("Fine.")
    session = LangQuantSession(ollama_url=server.url, updater="none", num_ctx=2048, recall=given)
    session.chat("Hello")
    assert (session.approx_token_budget, session.recall) == (1024, kept)


def test_smaller_settings_say_where_the_items_went(session, caplog):
    session.approx_token_budget = 100
    assert "which are now on the shelf" in caplog.text


def test_a_preview_is_what_is_sent_and_commits_nothing(session, cli, server):
    versions, shown = session.log(all=True), session.preview(QUESTION)
    assert cli("show", "--for", QUESTION).out == cli("-c", stdin=f"/preview {QUESTION}").out == shown
    assert (server.requests, session.log(all=True)) == ([], versions)
    assert "4711" in shown and "4711" not in session.show_state()
    server.script("4711.")
    result = cli("-c", stdin=f"/request {QUESTION}\n{QUESTION}")
    assert json.loads(result.out.removesuffix("4711.\n")) == server.calls[0].body
    assert (server.calls[0].system, "ends with the recalled items 1" in result.err) == (shown, True)


def test_a_preview_at_a_version_uses_the_shelf_of_that_version(session, cli):
    session.drop(1)
    assert ["4711" in cli("show", rev, "--for", QUESTION).out for rev in ("0", "HEAD~", "HEAD")] == [False, True, False]


def test_a_session_that_is_not_stored_can_be_previewed_and_searched(store, cli):
    session = LangQuantSession(store=store, session="new")
    assert (session.preview("Hello"), session.search("Hello")) == (session.show_state(), [])
    assert cli("show", "-s", "new", "--for", "Hello").out == session.show_state()
    with pytest.raises(LangQuantError, match="never had an item 1"):
        session.restore(1)
    assert not store.exists()


def test_search_says_where_each_item_is(session, cli):
    assert cli("search", "ferry terminal", "-n", "1").out == (
        "[2] facts: We leave from the northern ferry terminal on 3 May\n"
        "    on the shelf as outdated; turn 1, said by the user\n"
    )
    (hit,) = cli("search", "gate code", "-n", "1", "--json").json
    assert (hit["id"], hit["place"], hit["turn"], hit["speaker"]) == (1, "shelved", 1, "user")
    assert session.search(session.state.facts[0])[0].place == "state"
    session.add("facts", "A siren \x1b[2J sounds")
    assert "A siren ␛[2J sounds" in cli("-c", stdin="/search siren").out


SOUGHT = {
    "def load_rules(path):": ["load_rules", "loadRules", "load rules"],
    "class HTTPServerError": ["http", "HTTPServerError", "server_error"],
    "Call os.path.expanduser": ["expanduser", "os.path"],
    "Booking HF-208841": ["208841", "hf-208841"],
    "The rent is €1,450.": ["1450", "1,450"],
    "Doors at 17:30": ["17:30"],
    "Python 3.11": ["3.11"],
    "Zoë's café in Kraków": ["zoe", "CAFE", "krakow", "Krako\u0301w"],
    "Søren drove to Łódź": ["soren", "lodz"],
    "Hauptstraße": ["hauptstrasse"],
    "Встреча в Москве": ["москве"],
    "我的猫叫小白": ["猫", "小白"],
    "来週は京都へ行きます": ["京都"],
    "用pandas读取": ["pandas"],
    "ฉันชอบกินมะม่วง": ["มะม่วง"],
    "내일 서울에서 만나요": ["서울"],
}


def test_search_by_words_finds_identifiers_numbers_and_any_script():
    session = LangQuantSession(updater="rules", approx_token_budget=100)
    for text in SOUGHT:
        session.add("facts", text)
    wanted = {query: [text] for text, queries in SOUGHT.items() for query in queries}
    assert {query: [hit.text for hit in session.search(query, 1)] for query in wanted} == wanted
    assert session.search("walrus") == []


def test_a_restored_item_stays_in_a_full_state_and_can_be_undone(session, cli):
    before = session.show()
    version = session.restore(1)
    assert (version.origin, version.changes[0].op, version.changes[0].old_id) == ("restore", "replace", 1)
    assert session.restore(1) is None
    for name in ("Sack", "Box", "Tin"):
        crowd(session, name)
    (life,) = (life for life in session.blame() if life.text == GATE)
    assert (life.pinned, life.turn, session.verify().ok) == (False, 1, True)
    assert f"restored in turn 4, version {version.version} as [{life.id}]" in cli("blame", "4711").out
    session.checkout(version.parent)
    assert (session.show(), session.search("gate code")[0].place) == (before, "shelved")


def test_restored_items_leave_room_for_the_talk_and_can_be_corrected(session):
    for life in session.blame("Crate")[:30]:
        session.restore(life.id)
    session.observe("+Tea\nCrate 29>Crate 99", "Noted.")
    assert {"Tea", "Crate 28", "Crate 99"} <= set(session.state.facts)
    assert (session.blame("Crate 0")[-1].place, session.verify().ok) == ("shelved", True)


def test_restoring_a_corrected_fact_displaces_the_correction(session, cli):
    result = cli("-c", stdin="/restore 2")
    assert "- [3] facts: We sail from the north pier on 17 May  (retire from the shelf" in result.out
    assert "Item 2 is back in the state as [56], in the place of [3]." in result.err
    assert [life.place for life in session.blame(" May")] == ["gone", "outdated", "state"]
    assert "restored We leave" in cli("log", "-n", "1").out
    session.restore(3)
    assert [life.place for life in session.blame(" May")] == ["gone", "gone", "outdated", "state"]


def test_restoring_an_earlier_draft_makes_it_current(monkeypatch):
    def propose(self, state, exchange, tools):
        drafts = tuple(item.id for item in state.items) if exchange.user == "Again" else ()
        return Proposal((Keep("artifacts", exchange.assistant, replaces=drafts),))

    monkeypatch.setattr(Literal, "propose", propose)
    session = LangQuantSession(updater=LITERAL)
    for message, draft in (("Write", "Dear Ann"), ("Another", "Hello Bo"), ("Again", "Hi both"), ("Again", "Hey all")):
        session.observe(message, draft)
    session.pin(4)
    session.restore(2)
    assert [(life.text, life.pinned) for life in session.blame()] == [("Hello Bo", True)]
    assert session.blame("Hey all")[0].place == "earlier"


def test_a_restored_goal_takes_the_place_of_the_goal():
    session = LangQuantSession(updater="none")
    session.configure(goal="Sail")
    session.drop(1)
    session.configure(goal="Fly")
    session.restore(1)
    assert [life.text for life in session.blame()] == ["Sail"]


def test_an_item_too_large_for_the_state_is_not_restored(session):
    session.observe(f"+{'word ' * 300}", "Noted.")
    versions = session.log()
    with pytest.raises(LangQuantError, match="the state needs"):
        session.restore(session.blame("word word")[0].id)
    assert session.log() == versions


def test_a_shelved_item_is_dropped_and_comes_back_only_by_restore(session, cli):
    assert cli("drop", "1").out == f"- [1] facts: {GATE}  (retire from the shelf, by hand)\n"
    assert cli("diff", "HEAD~").out == f"- [1] facts: {GATE}  (retire from the shelf)\n"
    assert "4711" not in session.preview(QUESTION) + cli("search", "gate code").out
    (life,) = session.blame("4711")
    assert (life.reason, life.place, [it.reason for it in life.fates]) == ("evicted", "gone", ["evicted", "retired"])
    assert cli("restore", "1").code == 0
    assert "4711" in session.show_state()


def test_dropping_an_outdated_item_leaves_its_correction(session):
    session.drop(2)
    assert [life.place for life in session.blame(" May")] == ["gone", "shelved"]
    assert session.sql("SELECT id FROM shelf WHERE id IN (2, 3)") == [{"id": 3}]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (("pin", "1"), "Restore it first, with `restore 1`."),
        (("restore", "999"), "`search` and `blame` give the ids."),
        (("restore", "gate"), "`blame` lists"),
        (("search", " "), "Give a few words."),
        (("show", "99", "--for", "Hello"), "A REV is"),
    ],
)
def test_bad_input_gets_a_next_step(session, cli, arguments, hint):
    result = cli(*arguments)
    assert (result.code, f"hint: {hint}" in result.err) == (1, True), result.err


def test_the_history_shows_a_recall_and_a_correction_on_the_shelf(session, cli, server, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    server.script("Noted.")
    more = "".join(f"+Sack {number}\n" for number in range(12))
    line = cli("ask", "-c", f"{more}{GATE}>The gate code is 9000").err.splitlines()[-1]
    changed, recalled, shelved, _ = line.split(" · ")
    assert changed.startswith("~ The gate code is 9000  + Sack ")
    assert recalled.startswith("recalled The gate code for") and shelved.endswith(" to the shelf")
    patch = cli("log", "-p", "-n", "1").out
    assert f"    < [1] facts: {GATE}  (recalled)\n" in patch
    assert f"{GATE} → The gate code is 9000  (shelved [1] is now on the shelf as outdated)\n" in patch
    assert cli("blame", "4711").out.splitlines()[3:] == [
        "    replaced in turn 5, version 6 by: The gate code is 9000",
        "    recalled in turn 5",
        "    now on the shelf as outdated",
    ]
    (corrected,) = (change for change in cli("diff", "turn:4", "--json").json if change["place"] == "outdated")
    assert (corrected["old_id"], corrected["from_shelf"]) == (1, True)


def test_a_diff_says_what_went_to_the_shelf(session):
    assert [(it.op, it.place) for it in session.diff("turn:1") if it.id == 1] == [("remove", "shelved")]
    assert [(it.op, it.place) for it in session.diff(0) if it.id == 1] == [("shelve", "shelved")]


def test_the_log_of_every_branch_names_each_branchs_own_items(session):
    session.drop(1)
    session.branch("other", 0)
    session.observe(f"+{GATE.replace('4711', '1234')}", "Noted.")
    crowd(session)
    session.drop(1)
    drops = [version.changes[0] for version in session.log(all=True) if version.origin == "drop"]
    assert [(change.text[-4:], change.from_shelf) for change in drops] == [("1234", True), ("4711", True)]
