import json

import pytest

from langquant import Keep, LangQuantSession, Proposal
from langquant.errors import LangQuantError
from langquant_replay.comparing.memory import Kept
from langquant_replay.comparing.run import Fate, Share, compare
from langquant_replay.comparing.stated import Holders, stated
from langquant_replay.scoring.duplicates import Cover
from support import LITERAL, shelve_all

MESSAGES = [
    "+The launch is on 3 May.",
    "+We stay in Lisbon.\nThe door code is `k_77`.",
    "The launch is on 3 May.>The launch is on 17 May.",
]
KEYS = [{"turn": 3, "live": ["17 May"], "superseded": ["3 May"]}, {"turn": 2, "live": ["k_77"]}]


class Inventor:
    name, version = "inventor", "1"

    def propose(self, state, exchange, tools):
        return Proposal((Keep("facts", "Penguins juggle teapots."),))


@pytest.fixture
def session(store):
    with LangQuantSession(store=store, session="trip", updater=LITERAL) as made:
        for message in MESSAGES:
            made.observe(message, "Noted.")
        yield made


def replayed(cli, updater, branch, *flags):
    assert cli("replay", "--updater", updater, "--branch", branch, *flags).code == 0


def test_each_value_has_its_fate(session, store, cli):
    replayed(cli, "none", "empty", "--from", "turn:1")
    found = compare("main", "empty", store=store)
    assert {value.text: value.fates for value in found.values} == {
        "3 May": (Fate("replaced", 3), Fate("held")),
        "17 May": (Fate("held"), Fate("never kept")),
        "Lisbon": (Fate("held"), Fate("never kept")),
        "k_77": (Fate("never kept"), Fate("never kept")),
    }
    main, empty = found.sides
    assert (main.held, empty.held, empty.diverges, found.caveats) == (Share(2, 4), Share(1, 4), 2, ())
    assert [note.text for note in empty.only_here] == ["The launch is on 3 May."]


def test_a_value_on_the_shelf_is_not_lost(session, store, cli):
    replayed(cli, LITERAL, "tight", "--budget", 50)
    found = compare("main", "tight", store=store)
    main, tight = found.sides
    assert (main.held, main.shelved, main.lost) == (Share(2, 4), Share(0, 4), Share(2, 4))
    assert tight.shelved.count == 2 - tight.held.count > 0 and tight.lost == main.lost
    assert [value.text for value in found.values if value.fates[1].lost] == ["k_77", "3 May"]
    shown = cli("compare", "main", "tight").out
    assert "on the shelf instead" in shown and "tight has lost" not in shown


def test_the_same_updater_never_diverges(session, store, cli):
    replayed(cli, LITERAL, "again")
    sides = compare("main", "again", store=store).sides
    assert [(side.diverges, side.only_here) for side in sides] == [(None, ())] * 2


def test_edits_are_judged_before_they_are_applied_again(session, store, cli):
    session.pin(session.blame("17 May")[0].id)
    session.drop(session.blame("Lisbon")[0].id)
    session.add("facts", "Bring a coat.")
    session.pin(session.blame("coat")[0].id)
    replayed(cli, "none", "empty")
    replayed(cli, LITERAL, "again")
    found = compare("again", "empty", store=store)
    assert [(edit.action, edit.agreed) for edit in found.edits] == [
        ("pin", (True, False)),
        ("drop", (False, True)),
        ("add", (False, False)),
    ]
    assert "Bring a coat." in session.show("empty")
    assert [side.agreement for side in found.sides] == [Share(1, 3)] * 2


def test_inventions_duplicates_and_failures_are_counted(session, store, monkeypatch):
    monkeypatch.setattr("support.Inventor", Inventor, raising=False)
    session.observe("+In Lisbon we stay", "Noted.")
    session.observe("fail", "Noted.")
    session.updater = "support:Inventor"
    session.observe("Hello.", "Hello.")
    found = compare("turn:3", "main", store=store)
    assert [(it.supported, len(it.duplicates), it.failures) for it in found.sides] == [
        (Share(2, 2), 0, 0),
        (Share(3, 4), 1, 1),
    ]
    assert "same messages" in found.caveats[0]


def test_without_a_transcript_it_says_what_is_unknown(session, store, cli):
    (store / "transcript.duckdb").unlink()
    shown = cli("compare", "main", "main~1")
    assert shown.code == 0 and "no transcript" in shown.err and "Stated values" not in shown.out
    assert cli("compare", "main", "main~1", "--json").json["sides"][0]["held"] is None
    assert not (store / "transcript.duckdb").exists()


def case(name, messages, keys):
    return json.dumps({"id": name, "turns": [{"user": text, "assistant": ""} for text in messages], "keys": keys})


OTHER = case("other", ["Hi."], [{"turn": 1, "live": ["x"]}])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + json.dumps(KEYS, indent=2).replace("\n", "\r\n"),
        "\n\n".join(map(json.dumps, KEYS)).replace("17 May", " 17\xa0May "),
        f"{OTHER}\n{case('mine', MESSAGES, KEYS)}\n",
        f"{OTHER}\n{case('trip', [], KEYS)}\n",
    ],
)
def test_keys_add_fidelity(session, store, tmp_path, text):
    (tmp_path / "keys").write_bytes(text.encode())
    sides = compare("main", "turn:1", store=store, keys=tmp_path / "keys").sides
    assert [(it.fidelity, it.stale) for it in sides] == [(Share(1, 2), Share(0, 1)), (Share(0, 2), Share(1, 1))]


def test_bad_keys_are_refused_with_their_cause(session, store, tmp_path):
    causes = {
        "": "no keys",
        "[{": "not valid JSON",
        '[{"turn": 1, "live": "x"}]': "entry 1",
        '[{"turn": 1, "live": [""]}]': "empty",
        f"{OTHER}\n{OTHER}": "none of them",
    }
    for text, cause in causes.items():
        (tmp_path / "keys").write_text(text)
        with pytest.raises(LangQuantError, match=cause):
            compare("main", 1, store=store, keys=tmp_path / "keys")


def test_the_table_and_its_examples(session, cli):
    session.observe("+Ring \x1b[31m Porto", "Noted.")
    replayed(cli, "none", "empty")
    shown = cli("compare", "main", "empty").out
    assert "Values that empty has lost and another has" in shown and "from turn 1" in shown
    assert "␛[31m" in shown and "\x1b" not in shown
    assert "no version 'nowhere'" in cli("compare", "main", "nowhere").err


def test_a_value_is_found_in_another_spelling_but_not_inside_another():
    ((identity, value),) = stated([(1, "It is on 17 May.")]).items()
    assert Holders(["due May 17th", "on 17 June", "on 117 May", "by 17 may"]).of(identity, value.text) == {0, 3}


def test_items_differ_by_their_values_and_their_sense():
    cover = Cover(["Use Redis for the cache of user sessions on port 6379."])
    assert cover.holds("The cache of user sessions uses Redis on port 6379")
    assert not cover.holds("Use Redis for the cache of user sessions on port 6380.")
    assert not cover.holds("Do not use Redis for the cache of user sessions on port 6379.")


MENU = "Glad you asked!\n\n- Cold almond soup\n- Paella with beans\n- Lemon tart\n\nShall I add some wine to it?"


def test_what_the_assistant_made_is_counted(store, cli):
    with LangQuantSession(store=store, session="party", updater="rules") as session:
        session.observe("Write a menu for 30 guests.", MENU)
        session.observe("The party is in Lisbon.", "Noted.")
        session.observe("We have a marquee.", "Noted.")
    replayed(cli, LITERAL, "deaf")
    replayed(cli, "rules", "tight", "--budget", 60)
    found = cli("compare", "main", "deaf", "tight", "--json").json
    (menu,) = found["replies"]
    assert (menu["turn"], menu["text"]) == (1, "Cold almond soup")
    assert [Kept(**it) for it in menu["kept"]] == [Kept(3, 0, 0), Kept(0, 0, 3), Kept(0, 3, 0)]
    main, deaf, tight = (side["score"] for side in found["sides"])
    assert main > tight > deaf
    shown = cli("compare", "main", "deaf", "tight").out
    assert "Replies that deaf has lost (1)\n  turn 1    Write a menu" in shown
    assert "Replies that tight has only on the shelf" in shown and "Replies that main" not in shown


def test_the_shelf_scores_only_with_recall(session, store, cli):
    session.observe("+We eat in Porto.\n+We swim in Faro.", "Noted.")
    replayed(cli, LITERAL, "recalls", "--budget", 50)
    replayed(cli, LITERAL, "cannot", "--budget", 50, "--recall", 0)
    recalls, cannot = compare("recalls", "cannot", store=store).sides
    assert recalls.shelved.count and cannot.shelved.count
    assert recalls.score == (recalls.held.count + recalls.shelved.count / 4) / 6
    assert cannot.score == cannot.held.count / 6
    replayed(cli, "rules", "other", "--budget", 50)
    assert "how well each updater recalls" in compare("recalls", "other", store=store).caveats[0]


SPEECH = "Mum, you looked after strangers all night. You never made a fuss. Please raise your glasses to Carmen!"


@pytest.mark.parametrize(
    "texts",
    [
        ("mum is carmen", SPEECH),
        ("You never made a fuss.", SPEECH),
        ("Standard library only", "Since Python 3.11, `tomllib` is in the standard library."),
        ("jordi", "Jordi is the driver."),
        ("ann owes bo money", "bo owes ann money"),
        ("Book the flight before noon.", "Book the flight after noon."),
        ("The freezer is at -5 degrees.", "The freezer is at 5 degrees."),
        ("The venue is booked.", "The venue is booked?"),
        ("Every method name must start with a small prefix.", "Every class name must start with a small prefix."),
        ("The team meets in the big blue room.", "The team meets in the big blue room on Friday."),
    ],
)
def test_what_was_said_once_is_no_duplicate(texts):
    assert Cover(texts).repeats() == Cover(texts[::-1]).repeats() == []


@pytest.mark.parametrize("again", ["we fly to Rome on monday", "On Monday we are flying to Rome."])
def test_what_is_held_twice_is_a_duplicate(again):
    assert Cover(["We fly to Rome on Monday.", SPEECH, again]).repeats() == [2]


def test_a_long_item_holds_its_lines_and_not_what_its_words_could_spell():
    cover = Cover([SPEECH])
    assert cover.holds("You never made a fuss. Please raise your glasses to Carmen!")
    assert cover.holds("looked after strangers")
    assert not cover.holds("mum is carmen")


def test_a_value_that_was_corrected_on_the_shelf_counts_as_replaced(store):
    session = LangQuantSession(store=store, updater=LITERAL)
    session.observe(MESSAGES[0], "Noted.")
    session.branch("before")
    session.checkout("main")
    shelve_all(session)
    session.observe(MESSAGES[2], "Noted.")
    (value,) = (it for it in compare("main", "before", store=store).values if it.text == "3 May")
    assert value.fates[0] == Fate("replaced", 2)
