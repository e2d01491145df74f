"""What `learned` makes of the judge's answers. The judge is scripted here; test_real.py runs the real one."""

import json
import logging

import pytest

from langquant import LangQuantSession, judge
from langquant.errors import ModelError
from langquant_replay import import_chat
from scripted_judge import ScriptedJudge

FLAT = "We rent a flat in Graz for 900 euros."
OPTIONS = "Some options:\n1. Add an index\n2. Drop the audit table\n3. Buy more RAM"


@pytest.fixture
def script(monkeypatch):
    def use(**tables):
        scripted = ScriptedJudge(**tables)
        monkeypatch.setattr(judge, "load", lambda progress=None: scripted)
        return scripted

    return use


def told(*turns, recall=0):
    session = LangQuantSession(recall=recall)
    for turn in turns:
        session.observe(*((turn, "Noted.") if isinstance(turn, str) else turn))
    return session


def test_learned_is_the_default_unless_a_state_model_is_named():
    assert (LangQuantSession().updater, LangQuantSession(state_model="small").updater) == ("learned", "select")


def test_only_the_outdated_words_go_and_the_reply_that_repeats_them(script):
    script(change={FLAT: ("replaces", 0.9, "900")})
    session = told((FLAT, "So the rent is 900 euros a month."), "landlord wants 950 from spring")
    assert session.state.facts == ["We rent a flat in Graz for … euros. → landlord wants 950 from spring"]


def test_an_unsure_judge_loses_no_word_and_marks_only_the_likeliest_item(script):
    garage = "The garage is 80 euros."
    script(change={FLAT: ("replaces", 0.5, "900"), garage: ("replaces", 0.4, "80")})
    facts = told(f"{FLAT} {garage}", "landlord wants 950 euros from spring").state.facts
    assert facts == [garage, f"{FLAT[:-1]} → landlord wants 950 euros from spring"]


@pytest.mark.parametrize(
    ("message", "stays"), [("landlord wants 950 euros", True), ("now 950 euros and 95 euros", False)]
)
def test_one_new_value_replaces_one_old_value(script, message, stays):
    garage = "The garage is 80 euros."
    script(change={FLAT: ("replaces", 0.99, "900"), garage: ("replaces", 0.9, "80")})
    shown = told(f"{FLAT} {garage}", message).preview("")
    assert ("900" in shown, garage in shown) == (False, stays)


def test_a_list_that_loses_one_entry_keeps_the_others(script):
    stock = "We hire out carpet cleaners, pressure washers, hedge trimmers and wallpaper steamers."
    script(change={stock: ("withdraws", 0.95, "")})
    assert told(stock, "no more hedge trimmers").state.facts == [f"{stock[:-1]} → no more hedge trimmers"]


def test_corrections_are_not_chained(script):
    once = "We rent a flat in Graz for … euros. → landlord wants 950 from spring"
    script(change={FLAT: ("replaces", 0.9, "900"), once: ("replaces", 0.99, "Graz")})
    facts = told(FLAT, "landlord wants 950 from spring", "we are off to Linz").state.facts
    assert facts == [once.replace("Graz", "…"), "we are off to Linz"]


@pytest.mark.parametrize(
    ("message", "support", "stays"),
    [
        ("Always open invoice numbers with 'B-'.", 0.99, False),
        ("Always end invoice numbers with 'B-'.", 0.01, True),
        ("Always start invoice number footnotes with 'B-'.", 0.99, True),
    ],
)
def test_a_rule_is_replaced_only_by_one_about_the_same_thing(script, message, support, stays):
    rule = "Always start invoice numbers with 'A-'."
    script(change={rule: ("replaces", 0.9, "'A-'")}, support=support)
    assert (rule in told(rule, message).state.constraints) == stays


def test_the_judge_overrules_the_cue_words(script):
    script(change={"I live in Leeds.": ("replaces", 0.05, "Leeds")})
    assert "I live in Leeds." in told("I live in Leeds.", "I live in Toronto.").state.facts


def test_words_that_are_not_the_users_change_nothing_and_stay_with_their_source(script):
    intro, quoted = "Oskar sent me this.", "Never use Docker."
    scripted = script(kind={intro: "one-off", quoted: "not-own"}, change={"Always use Docker.": ("replaces", 0.1, "")})
    state = told("Always use Docker.", f"{intro} {quoted}").state
    assert (state.constraints, state.facts) == (["Always use Docker."], [f"{intro} {quoted}"])
    assert scripted.pairs == []


def test_a_request_for_one_reply_leaves_the_rule_and_does_not_last(script):
    rule, once = "Always run the tests.", "Skip the tests for this commit."
    script(kind={rule: "rule", once: "one-off"}, change={rule: ("withdraws", 0.9, "")})
    session = told(rule, once)
    script()
    session.observe("I live in Leeds.", "Noted.")
    state = session.state
    assert (state.constraints, state.facts) == ([rule], ["I live in Leeds."])


def test_a_speaker_keeps_their_words_and_changes_only_their_own(script):
    mira = "Mira: My budget is 300 euros."
    script(kind={"Mira:": "speaker", "Jonas:": "speaker"}, change={mira: ("replaces", 0.99, "300")})
    turns = ("Mira: I am vegetarian. My budget is 300 euros.", "Jonas: My budget is 500 euros.")
    assert told(*turns).state.facts == ["Mira: I am vegetarian.", mira, turns[1]]
    assert "300" not in told(*turns, "Mira: My budget is 350 euros.").preview("")


def test_a_pronoun_is_judged_with_whom_it_means(script):
    scripted = script()
    told("My son Emil weighs 30 kg.", "My dog Rufus is 4.", "He weighs 12 kg.")
    assert ("My dog Rufus is 4. He weighs 12 kg.", "My son Emil weighs 30 kg.") in scripted.pairs


def test_a_finished_task_closes_but_a_decision_is_not_finished(script):
    task, decision = "We need to book the caterer.", "We decided on the caterer Olivo."
    script(change=dict.fromkeys((task, decision), ("finishes", 0.9, "")))
    state = told(task, decision, "caterer's booked").state
    assert (state.subgoals, state.decisions) == ([], [decision])


def test_the_judge_picks_an_option_in_any_language(script):
    script(offer={"Buy more RAM": "accepts"})
    assert told(("Too slow!", OPTIONS), "nimm das mit dem Speicher").state.decisions == ["Buy more RAM"]


@pytest.mark.parametrize(("message", "chosen"), [("The second one.", 1), ("The second one is a career ender.", 0)])
def test_the_judge_may_doubt_a_pointer_unless_it_stands_alone(script, message, chosen):
    script(offer={"Drop the audit table": "rejects"})
    assert told(("Too slow!", OPTIONS), message).state.decisions == ["Drop the audit table"] * chosen


def test_what_is_to_be_forgotten_goes_with_a_word_on_erasing(script, caplog):
    number, request = "Meine Nummer ist 555-0142.", "Vergiss bitte meine Nummer."
    script(kind={request: "forget"}, change={number: ("withdraws", 0.9, "")})
    with caplog.at_level(logging.WARNING, "langquant"):
        session = told(number, "Ich spiele Oboe.", (request, "Die Nummer 555-0142 ist vergessen."))
    assert session.state.facts == ["Ich spiele Oboe."]
    assert "555" not in session.preview("Wie ist meine Nummer?")
    assert ["`erase` removes it" in line for line in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("message", "warned"),
    [
        ("The wifi password is tr0ub4dor", True),
        ("export KEY=sk-aaaabbbbccccddddeeee1234", True),
        ("Connect to postgres://app:hunter2@db/prod", True),
        ("Mein Passwort ist Sommer2030", True),
        ("The password is too short, says the form.", False),
        ("Pin numpy to 2.0, and don't forget the tests.", False),
    ],
)
def test_what_looks_like_a_secret_gets_that_word_too(caplog, message, warned):
    with caplog.at_level(logging.WARNING, "langquant"):
        told(message)
    assert ["`erase` removes it" in line for line in caplog.messages] == [True] * warned


def test_rules_stands_in_without_the_weights_and_the_user_is_told_once(monkeypatch, caplog):
    def missing(progress=None):
        raise ModelError("The judge's weights are missing.", "Fetch them.")

    monkeypatch.setattr(judge, "load", missing)
    with caplog.at_level(logging.WARNING, "langquant"):
        session = told("The launch is on 3 May.", "The launch is on 9 May.")
    assert session.state.facts == ["The launch is on 9 May."]
    assert caplog.messages == ["The rules updater stood in. The judge's weights are missing. Fetch them."]


def test_a_full_state_costs_the_judge_a_few_pairs(script):
    session = told(" ".join(f"Crate C{n} weighs {n + 7} kilos." for n in range(150)))
    scripted = script()
    session.observe("One crate weighs more than I said.", "Which?")
    assert 0 < len(scripted.pairs) <= 9


def test_an_import_has_the_judge_read_in_batches(script, tmp_path):
    scripted = script()
    said = [f"Crate C{n} weighs {n + 7} kilos." for n in range(20)]
    chat = [{"role": role, "content": text} for it in said for role, text in (("user", it), ("assistant", "Noted."))]
    (tmp_path / "chat.json").write_text(json.dumps({"messages": chat}))
    import_chat(tmp_path / "chat.json", store=tmp_path / "store")
    assert scripted.batches == [said[:16], said[16:]]
