import pytest

from talk import lasting, notes, settled, talk


@pytest.mark.parametrize(
    ("message", "field"),
    [
        ("You are a patient maths tutor.", "role"),
        ("Act as my editor.", "role"),
        ("Keep your answers short.", "style"),
        ("Could you answer in French?", "style"),
        ("My goal is to run a marathon in October.", "goal"),
        ("We're building a recipe app.", "goal"),
        ("Next, we need to write the parser.", "subgoals"),
        ("TODO: renew the certificate", "subgoals"),
        ("We decided to ship on Fridays.", "decisions"),
        ("Let's go with SQLite.", "decisions"),
        ("Decision: no meetings before ten.", "decisions"),
        ("Never email the client directly.", "constraints"),
        ("Don't use emojis.", "constraints"),
        ("No Redis.", "constraints"),
        ("No meat, please.", "constraints"),
        ("The report must fit on one page.", "constraints"),
        ("From now on, cite your sources.", "constraints"),
        ("I'm allergic to shellfish.", "constraints"),
        ("We can't spend more than $300.", "constraints"),
        ("We still need to decide on a venue.", "open_threads"),
        ("I'm not sure whether the sensor is waterproof.", "uncertainties"),
        ("Maybe we should use Kafka.", "uncertainties"),
        ("By 'cold start' I mean the first request after a deploy.", "vocabulary"),
        ("SLO stands for service level objective.", "vocabulary"),
        ("```sql\nSELECT 1;\n```", "artifacts"),
        ("My daughter plays the oboe.", "facts"),
        ("I never learned to swim.", "facts"),
        ("I don't own a car.", "facts"),
        ("I'm 34.", "facts"),
        ("I have two kids.", "facts"),
        ("i work nights at a bakery", "facts"),
    ],
)
def test_a_statement_is_filed(message, field):
    assert [item.field for item in talk(message).items] == [field]


def test_a_definition_has_its_term_and_gives_way_to_the_next():
    state = talk("'Churn' means accounts closed in a month.", "By 'Churn' I mean accounts closed in a quarter.")
    assert [(item.term, item.text) for item in state.items] == [("Churn", "accounts closed in a quarter.")]


def test_styles_stand_side_by_side_unless_they_conflict():
    assert lasting(talk("Be concise.", "Answer in German.", "Give detailed answers.")) == [
        "Answer in German.",
        "Give detailed answers.",
    ]


@pytest.mark.parametrize(
    "message",
    [
        "hello there",
        "Thanks a lot!",
        "ok cool",
        "Good morning!",
        "How are you?",
        "Haha, nice one.",
        "That's great, Sam!",
        "Got it, thanks.",
        "No worries.",
        "See you tomorrow!",
        "Have a good night.",
        "Please continue.",
        "👍",
        "",
    ],
)
def test_small_talk_leaves_nothing(message):
    assert lasting(talk((message, "You're welcome! Let me know if you need anything else."))) == []


def test_what_is_said_again_is_kept_once():
    assert len(lasting(talk("My bike is a Brompton.", "my bike is a Brompton", "Yes, my bike is a Brompton!"))) == 1


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("Please don't use jQuery and add '@x' to tests.", "don't use jQuery and add"),
        ("Do not use any of these:\n- Redis\n- Mongo", "Do not use any of these:\n- Redis\n- Mongo"),
        ("If the build fails, stop and the release waits.", "If the build fails, stop and the release waits."),
        ("Never deploy on Fridays or during a freeze.", "Never deploy on Fridays or during a freeze."),
    ],
)
def test_a_negation_or_a_condition_stays_with_what_it_governs(message, kept):
    [text] = lasting(talk(message))
    assert kept in text


def test_bare_values_stay_with_the_line_that_introduces_them():
    assert lasting(talk("The guests:\n- Ines\n- Karl\n- Omar")) == ["The guests:\n- Ines\n- Karl\n- Omar"]


def test_a_heading_files_its_list():
    state = talk("Requirements:\n1. The app works offline on old phones\n2. Exports are written as plain CSV files")
    assert len(settled(state).splitlines()) == 2


def test_a_bare_answer_keeps_its_question():
    scaffold = notes(("I need a train.", "Which city are you leaving from?"), "Lyon.", "ok", "ok")
    assert "You: Which city are you leaving from?\nUser: Lyon.\n" in scaffold


@pytest.mark.parametrize(
    "message",
    [
        "我的猫叫雪球。",
        "締め切りは金曜日です。",
        "Мой брат живёт в Казани.",
        "اسم المشروع هو الصقر.",
        "मेरा नाम आरव है।",
        "Meine Tochter spielt Geige.",
        "mi perro se llama toby",
        "Je suis allergique aux noix.",
    ],
)
def test_other_languages_are_kept(message):
    assert lasting(talk(message)) == [message]


def test_a_relative_date_shows_its_day():
    assert "due tomorrow. (said 2030-01-15)" in notes("The essay is due tomorrow.")


@pytest.mark.parametrize("place", [0, 1500, 3000])
def test_a_fact_is_found_anywhere_in_a_long_message(place):
    sentences = [
        f"The {a} was {b} and nothing much happened." for a in ("hall", "yard") for b in ("dull", "damp")
    ] * 750
    sentences.insert(place, "The gate code is ZK-4410.")
    assert "ZK-4410" in notes(" ".join(sentences), budget=300)


def test_text_without_punctuation_is_kept_in_pieces():
    assert "QX-7741" in notes("and then we talked some more " * 400 + "the invoice number is QX-7741")


def test_of_a_log_too_large_to_keep_the_error_stays():
    lines = [f"2030-01-15 10:{n % 60:02}:00 INFO request {n} served" for n in range(2000)]
    lines[700] = "2030-01-15 10:40:00 ERROR disk /dev/sdb1 is full"
    scaffold = notes("My dog is called Biscuit.", "Why does this crash?\n" + "\n".join(lines))
    assert "ERROR disk /dev/sdb1 is full" in scaffold
    assert "Biscuit" in scaffold
    assert scaffold.count("INFO") == 1


@pytest.mark.parametrize("rule", ["Never book flights before 9 am.", "No dairy.", "All prices must be in euros."])
def test_an_early_rule_outlives_chatter(rule):
    chatter = [f"I saw {n} herons near Lake Number{n} on my walk." for n in range(80)]
    assert settled(talk(rule, *chatter, budget=300)) == rule


@pytest.mark.parametrize("order", ["List them all.", "Summarize the design in 80 words.", "What is a monad?"])
def test_a_request_for_one_answer_does_not_last(order):
    assert lasting(talk(order)) == []


def test_a_sentence_stays_with_the_one_that_it_points_back_to():
    assert lasting(talk("I have a sister. She teaches chemistry.")) == ["I have a sister. She teaches chemistry."]
