import pytest

from talk import lasting, notes, settled, talk


@pytest.mark.parametrize(
    ("before", "after", "old", "new"),
    [
        ("The deadline is 12 June.", "The deadline is 30 June.", "12 June", "30 June"),
        ("The review is on Tuesday.", "Sorry, the review is on Friday.", "Tuesday", "Friday"),
        ("The workshop starts at 9:30.", "The workshop has moved to 11:00.", "9:30", "11:00"),
        ("The call is at 3pm", "The call got moved to 4pm", "3pm", "4pm"),
        ("The rent is $900.", "The rent went up to $950.", "900", "950"),
        ("I like sushi.", "I don't like sushi anymore.", "I like", "don't like"),
        ("Our budget is $4,000.", "Our budget is now $6,500.", "4,000", "6,500"),
        ("The server listens on port 8080.", "The server listens on port 9000.", "8080", "9000"),
        ("I live in Leeds.", "I live in Ghent now.", "Leeds", "Ghent"),
        ("I live in Leeds.", "I moved to Ghent.", "Leeds", "Ghent"),
        ("Marta works at Initech.", "Marta now works at Globex.", "Initech", "Globex"),
        ("My name is Tom.", "Actually, my name is Thomas.", "Tom.", "Thomas"),
        ("My cat is called Miso.", "Oops, my cat is called Mochi.", "Miso", "Mochi"),
        ("My favourite colour is green.", "My favourite colour is teal.", "green", "teal"),
        ("The header should be blue.", "The header should be black.", "blue", "black"),
        ("The mascot is a badger.", "Correction: the mascot is an otter.", "badger", "otter"),
        ("The ticket code is AB-1234.", "The ticket code is AB-9876.", "1234", "9876"),
        ("会议室的容量是20人。", "会议室的容量是35人。", "20", "35"),
        ("El presupuesto total es 300 euros.", "El presupuesto total es 450 euros.", "300", "450"),
    ],
)
def test_a_correction_replaces_its_fact_and_no_other(before, after, old, new):
    scaffold = notes(before, "The clubhouse has a glass roof.", after)
    assert new in scaffold
    assert old not in scaffold
    assert "glass roof" in scaffold


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        ("We decided to use Kafka for the queue.", "Let's use NATS for the queue instead.", "NATS"),
        ("We'll go with Vue for the front end.", "Actually, let's switch to Svelte for the front end.", "Svelte"),
        ("Decision: the cache is Redis.", "Decision: the cache is Valkey.", "Valkey"),
        ("We agreed to host on Heroku.", "Change of plan: we will host on Render.", "Render"),
        ("We decided to bill monthly.", "Let's bill yearly instead.", "yearly"),
        ("Always indent with tabs.", "Indent with spaces instead of tabs.", "spaces"),
        ("Never use Docker.", "Actually, you can use Docker now.", "can use Docker"),
        ("End all table names with '_tbl'.", "When naming tables, end them with '_t'.", "'_t'"),
        ("Lines must be at most 80 characters.", "Lines must be at most 120 characters.", "120"),
    ],
)
def test_a_changed_decision_or_rule_takes_the_place_of_the_old(before, after, new):
    state = talk(before, after)
    assert len(lasting(state)) == 1
    assert new in settled(state)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Ines lives in Braga.", "Karl lives in Bonn."),
        ("Ines lives in Braga.", "Ines works in Vigo."),
        ("Ines's birthday is on 4 July.", "Karl's birthday is on 9 March."),
        ("My sister lives in Cork.", "My brother lives in Bern."),
        ("My older sister lives in Cork.", "My younger sister lives in Bern."),
        ("The exam is on 5 June.", "The wedding is on 19 June."),
        ("The exam is on 5 June.", "Actually, the wedding is on 19 June."),
        ("The staging server runs on port 81.", "The production server runs on port 82."),
        ("The code for locker 12 is 4471.", "The code for locker 13 is 9921."),
        ("Ticket 101 is assigned to Omar.", "Ticket 102 is assigned to Lena."),
        ("I visited Rome.", "I visited Oslo."),
        ("I love Chopin.", "I love Ravel."),
        ("I want to visit Rome.", "I want to visit Oslo."),
        ("I have a meeting on Monday.", "I have a meeting on Thursday."),
        ("I am flying from Rome.", "I am flying to Oslo."),
        ("I need a hotel in Rome.", "I also need a hotel in Oslo."),
        ("I need a hotel in Rome.", "I need a plumber in Oslo."),
        ("Never use Redis.", "Never use Mongo."),
        ("Let's use Postgres for storage.", "Let's use Redis for caching."),
        ("Let's use Python.", "Let's use Postgres."),
        ("Start all table names with 't_'.", "End all table names with '_v'."),
        ("Start all table names with 't_'.", "Start all table column names with 'c_'."),
        ("Always add the '@timed' marker to tests.", "Always add the '@slow' marker to tests."),
        ("The launch is on 3 May.", "Is the launch on 9 May?"),
        ("Zimmer 101 ist heute frei.", "Zimmer 102 ist heute frei."),
    ],
)
def test_a_neighbour_survives(first, second):
    assert first in lasting(talk(first, second))


@pytest.mark.parametrize(
    ("first", "old", "second"),
    [
        ("Ines lives in Braga and works as a welder.", "Braga", "Ines now lives in Vigo."),
        ("The gala is on 3 May in Turin.", "3 May", "The gala is on 9 May."),
    ],
)
def test_what_a_correction_does_not_touch_survives(first, old, second):
    assert lasting(talk(first, second)) == [f"{first.replace(old, '…')} → {second}"]


def test_a_correction_in_the_same_message_wins():
    assert lasting(talk("The fair is on 3 May. Sorry, the fair is on 4 May.")) == ["the fair is on 4 May."]


def test_a_rule_with_two_values_loses_only_the_one_that_changes():
    said = ("Start all view names with 'v_' and index names with 'i_'.", "Start all view names with 'w_'.")
    assert [value in settled(talk(*said)) for value in ("v_", "i_", "w_")] == [False, True, True]


@pytest.mark.parametrize(
    "message", ["Forget the rule about tabs.", "The tabs rule no longer applies.", "Scratch that."]
)
def test_a_withdrawn_rule_goes(message):
    assert lasting(talk("Never mention prices.", "Always indent with tabs.", message)) == ["Never mention prices."]


def test_a_finished_task_and_an_answered_question_close():
    state = talk("We need to write the migration.", "We haven't decided on a licence.")
    assert [item.field for item in state.items] == ["subgoals", "open_threads"]
    state = talk(*lasting(state), "The migration is done.", "We decided the licence is MIT.")
    assert [item.field for item in state.items] == ["facts", "decisions"]


@pytest.mark.parametrize(
    "refusal",
    [
        "That conflicts with the decision to use Go, so I am keeping it.",
        "I can't change that. We already decided on Go.",
    ],
)
def test_a_refused_change_waits_until_the_user_insists(refusal):
    turns = ["We decided the agent is written in Go.", ("Let's write the agent in Zig instead.", refusal)]
    assert settled(talk(*turns)) == turns[0]
    state = talk(*turns, ("I insist: write the agent in Zig.", "I cannot change a final decision."))
    assert "Zig" in settled(state)
    assert "Go" not in "\n".join(lasting(state))


@pytest.mark.parametrize(
    "claim", ["We never agreed on a currency, did we?", "I never said euros.", "Didn't we pick yen?"]
)
def test_a_false_claim_changes_no_decision(claim):
    assert settled(talk("We agreed to charge in euros.", claim)) == "We agreed to charge in euros."


@pytest.mark.parametrize(
    "musing",
    [
        "Maybe we should use Pulsar for the queue instead.",
        "What if we use Pulsar for the queue instead?",
        "Should we use Pulsar for the queue instead?",
        "My colleague prefers Pulsar for the queue.",
    ],
)
def test_wondering_changes_no_decision(musing):
    assert settled(talk("We decided to use Kafka for the queue.", musing)) == "We decided to use Kafka for the queue."


def test_a_corrected_fact_keeps_the_part_that_still_holds_and_both_its_sources():
    (item,) = talk("The gala is in Turin on 3 May.", "The gala is on 9 May.").items
    assert item.text == "The gala is in Turin on …. → The gala is on 9 May."
    assert [(source.turn, source.speaker) for source in item.sources] == [(1, "user"), (2, "user")]


@pytest.mark.parametrize(
    ("before", "after"),
    [("The offset is 4 mm.", "Correction: the offset is -4 mm."), ("Pin numpy >= 2.0.", "Actually, pin numpy <= 2.0.")],
)
def test_a_sign_is_a_part_of_its_number(before, after):
    (text,) = lasting(talk(before, after))
    assert text.endswith(after.partition(" ")[2])
    assert before not in text


@pytest.mark.parametrize("message", ["Anything but the second one.", "The second one is awful."])
def test_a_rejection_is_no_choice(message):
    assert not settled(talk(("How do I speed it up?", "Options:\n1. Add an index\n2. Drop the audit table"), message))


@pytest.mark.parametrize("message", ["My PIN is 4821. Don't remember this.", "Off the record: my PIN is 4821."])
def test_what_is_not_to_be_remembered_is_not_kept_from_the_reply_either(message):
    assert "4821" not in notes("I live in Leeds.", (message, "Understood, the PIN 4821 is not kept."))


def test_a_bare_correction_of_the_sentence_before_it_leaves_the_state_alone():
    assert "I am Priya." in lasting(talk("I am Priya.", "I want the reports in PDF. Actually no, make that CSV."))


def test_a_remark_on_a_fact_or_a_rule_does_not_keep_it_from_changing():
    facts = talk("Ines lives in Braga. She works as a welder.", "Ines now lives in Vigo.")
    assert lasting(facts) == ["Ines lives in …. She works as a welder. → Ines now lives in Vigo."]
    rules = talk("End all table names with '_t'. This avoids clashes and helps grep.", "End all table names with '_u'.")
    assert settled(rules) == "End all table names with '_u'."


@pytest.mark.parametrize("preface", ["Please remember that", "Note that", "Keep in mind that"])
def test_what_is_to_be_remembered_is_a_statement_and_no_wish_that_the_next_one_changes(preface):
    said = ["the door code of the mill is 8731.", "the door code of the barn is 3451."]
    assert lasting(talk(*(f"{preface} {text}" for text in said))) == said
