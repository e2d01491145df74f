"""What comes back from the shelf, and what an exchange does to it."""

import pytest

from langquant import LangQuantSession
from langquant.scaffold import PREAMBLE, recalled_heading
from langquant.tokens import estimate

HEADING = recalled_heading("journal")


def session_of(*turns, **settings):
    """A session in which `turns` are long ago."""
    session = LangQuantSession(**{"updater": "rules", "approx_token_budget": 600, **settings})
    for turn in turns:
        session.observe(*(turn, "Noted.") if isinstance(turn, str) else turn)
    bury(session)
    return session


def bury(session):
    """Send all to the shelf, as a smaller budget does."""
    budget, session.approx_token_budget = session.approx_token_budget, estimate(PREAMBLE)
    session.approx_token_budget = budget
    assert session.blame() == []


def recalled(session, message):
    return session.preview(message).partition(HEADING)[2]


def test_recalled_items_stand_at_the_end_in_the_order_in_which_they_were_said():
    session = session_of("The ferry costs 14 euros.", "My cat is called Miso.", "The Tarn ferry leaves at 9:40.")
    session.observe("I live in Leeds.", "Noted.")
    expected = f"{session.show_state()}{HEADING}User: The ferry costs 14 euros.\nUser: The Tarn ferry leaves at 9:40.\n"
    assert session.preview("When does the Tarn ferry leave?").replace("User: My cat is called Miso.\n", "") == expected


@pytest.mark.parametrize("message", ["Thanks!", "ok, go on", "That is great.", "What is the capital of Peru?"])
def test_a_message_that_needs_nothing_recalls_nothing(message):
    session = session_of("The ferry is a great way to go.", "Thanks to Ana, the fare is 14 euros.")
    assert session.preview(message) == session.show_state()


def test_an_answer_is_found_by_its_question():
    session = session_of(("How long do I boil an egg for a runny yolk?", "About 6 minutes."), "I live in Leeds.")
    assert "You: About 6 minutes." in recalled(session, "What was that about the egg?")


def test_a_correction_reaches_the_shelf_and_the_old_value_returns_only_as_the_past():
    advice = ("What comes first?", "Book the hall.\n\nWith the launch on 3 May, the printer needs the files by Easter.")
    session = session_of("The launch is on 3 May.", advice)
    session.observe("Correction: the launch is on 17 May.", "Noted.")
    bury(session)
    now = recalled(session, "When is the launch, and what about the printer?")
    assert ("17 May" in now, "3 May" in now) == (True, False)
    assert "Outdated, no longer true: The launch is on 3 May." in recalled(session, "When was the launch originally?")


def test_a_rewrite_reaches_a_shelved_file_whose_earlier_version_returns_with_its_label():
    code = "```python\nimport math\n\n\ndef area(radius):\n    return {} * radius**2\n```"
    session = session_of(("Write it.", code.format("3.14")))
    session.observe("More exact, please.", code.format("math.pi"))
    bury(session)
    assert ("math.pi" in (now := recalled(session, "Show me area.")), "3.14" in now) == (True, False)
    assert "Earlier version, since replaced: ```python" in recalled(session, "Go back to the first version of area.")


@pytest.mark.parametrize("recall", [0, 200])
def test_forgetting_reaches_every_item_on_the_shelf_and_the_replies_that_repeat_it(recall):
    codes = [f"The gate code of house {n + 20} is kw44{n}1." for n in range(14)]
    echo = ("How do I get in?", "Type kw4401 on the keypad, then press the green button.")
    session = session_of(*codes, echo, "My cat is called Miso.", recall=recall)
    assert [life.place for life in session.blame("gate code")] == ["shelved"] * 14
    session.observe("Forget the gate codes.", "Done.")
    session.recall = 200
    assert "kw44" not in session.preview("What is the gate code of house 20, and what do I type on the keypad?")
    assert "Miso" in recalled(session, "What is my cat called?")


def test_what_is_said_again_comes_back_into_the_state():
    session = session_of("My cat is called Miso.")
    session.observe("My cat is called Miso.", "Noted.")
    assert [(found.text, found.place) for found in session.search("Miso")] == [("My cat is called Miso.", "state")]


@pytest.mark.live
def test_the_real_encoder_finds_what_shares_no_word_with_the_message():
    facts = ("I am allergic to penicillin.", "The boiler was serviced in March.", "We drive a blue Skoda.")
    for updater, found in (("rules", False), ("learned", True)):
        assert ("Skoda" in recalled(session_of(*facts, updater=updater), "Which car do we own?")) is found
