import pytest

from talk import lasting, notes, settled, talk

NUMBERED = "Three ways:\n1. Token bucket\n2. Sliding log\n3. Fixed window\nWhich do you prefer?"
BULLETS = "Some ways:\n- Token bucket\n- Sliding log\n- Fixed window"
MARKDOWN = """## Ways to do it

1. **Token bucket**: refills at a steady rate.
   - Allows bursts
   - Cheap
2. **Sliding log**: keeps a timestamp for each request.
   - Exact
3. **Fixed window**: counts in each minute.

I hope this helps!"""
HEADINGS = (
    "### Option A: Token bucket\nRefills.\n\n### Option B: Sliding log\nExact.\n\n### Option C: Fixed window\nSimple."
)
INLINE = "There are three ways: token bucket, Sliding log or Fixed window."
ASK = "How can I limit requests?"


@pytest.mark.parametrize("reply", [NUMBERED, BULLETS, MARKDOWN, HEADINGS, INLINE])
@pytest.mark.parametrize(
    "choice",
    ["The second one.", "Let's go with option 2.", "2", "I'll take the 2nd, thanks", "Not the first, the second."],
)
def test_an_option_is_picked_by_its_place(reply, choice):
    chosen = settled(talk((ASK, reply), choice))
    assert "Sliding log" in chosen
    assert "bucket" not in chosen
    assert "Fixed" not in chosen


@pytest.mark.parametrize(
    ("choice", "option"), [("The last one.", "Fixed window"), ("Sliding log, please.", "Sliding log")]
)
def test_an_option_is_picked_from_the_end_or_by_name(choice, option):
    assert lasting(talk((ASK, NUMBERED), choice)) == [option]


def test_an_option_can_be_picked_after_a_question_about_it():
    turns = [(ASK, NUMBERED), ("Tell me more about the second one.", "It is exact.")]
    assert settled(talk(*turns)) == ""
    assert settled(talk(*turns, "OK, go with the second one.")) == "Sliding log"


def test_options_stay_until_one_is_picked():
    assert "bucket" in notes((ASK, NUMBERED), "ok", "ok", "ok")
    assert "bucket" not in notes((ASK, NUMBERED), "The second one.")


def test_options_are_picked_when_the_state_is_full():
    chatter = [f"My friend Number{n} lives in Town{n}." for n in range(60)]
    assert settled(talk(*chatter, (ASK, NUMBERED), "The second one.", budget=400)) == "Sliding log"


@pytest.mark.parametrize(
    "offer", ["I suggest adding an index on user_id.", "Shall I add an index on user_id?", "You should index user_id."]
)
class TestAnOffer:
    @pytest.mark.parametrize("answer", ["Yes, do that.", "Sounds good.", "Great, go ahead."])
    def test_is_settled_when_the_user_accepts(self, offer, answer):
        assert settled(talk(("The query is slow.", offer), answer)) == offer

    @pytest.mark.parametrize("answer", ["No.", "Hmm.", "Thanks.", "Why?", "Don't do that.", "Yes, but not yet."])
    def test_is_not_settled_otherwise(self, offer, answer):
        assert "user_id" not in settled(talk(("The query is slow.", offer), answer))


def test_an_accepted_plan_becomes_tasks():
    state = talk(("Plan the move.", "1. Book the van\n2. Pack the kitchen"), "Good plan, go ahead.")
    assert [item.text for item in state.items if item.field == "subgoals"] == ["1. Book the van", "2. Pack the kitchen"]


def test_a_draft_is_kept_whole_and_replaced_by_its_revision():
    draft = (
        "Dear Ms Okafor,\n\nThe boiler in flat 4 has leaked since Monday. Could you send a plumber?\n\nRegards,\nTom"
    )
    short = "Ms Okafor, the boiler in flat 4 leaks. Please send a plumber. Tom"
    first = (
        "Write an email to my landlord about the boiler.",
        f"Here is a draft:\n\n{draft}\n\nLet me know if it suits.",
    )
    for turns, made in (([first], draft), ([first, ("Make it shorter.", short)], short)):
        assert [item.text for item in talk(*turns).items if item.field == "artifacts"] == [made]


def test_code_is_replaced_only_by_code_that_defines_the_same_names():
    def code(name, body):
        return f"```python\ndef {name}(x):\n    return {body}\n```"

    state = talk(
        ("Halve it.", code("half", "x / 2")), ("Negate it.", code("neg", "-x")), ("Round.", code("half", "x // 2"))
    )
    assert [item.text for item in state.items if item.field == "artifacts"] == [
        code("neg", "-x"),
        code("half", "x // 2"),
    ]


def test_of_code_too_large_to_keep_the_definitions_stay():
    body = "".join(f"    total += weights[{n}]\n" for n in range(500))
    assert "def checksum(weights):" in notes(("Write it.", f"```python\ndef checksum(weights):\n{body}```"))


def test_an_answer_is_kept_as_the_assistants():
    assert "You: The tallest is Aconcagua" in notes(
        ("Which Andean peak is tallest?", "The tallest is Aconcagua."), "ok"
    )


@pytest.mark.parametrize(
    "turn",
    [
        ("What is my cat called?", "Your cat is called Whiskers."),
        ("Tell me something.", "Your cat is called Whiskers."),
        ("Tell me something.", "You live in Paris."),
        ("What do you remember?", "You mentioned a cat, Miso, and that home is Leeds."),
        ("Where do I live?", "You live in Leeds."),
    ],
)
def test_a_reply_that_repeats_the_user_or_gets_them_wrong_does_not_last(turn):
    told = ["My cat is called Miso.", "I live in Leeds."]
    assert lasting(talk(*told, turn)) == told


def test_a_rambling_reply_displaces_nothing_that_the_user_said():
    told = ["My cat is called Miso.", "I have two kids.", "I like hiking.", "The gate code is 4410."]
    rambles = [
        ("Go on.", " ".join(f"Baron Zed{n}x{m} founded Quux{n}x{m} in {1500 + n}." for m in range(9)))
        for n in range(40)
    ]
    assert set(told) <= set(lasting(talk(*told, *rambles, budget=300)))


@pytest.mark.parametrize("message", ["The fırst one.", "Option 9.", "0"])
def test_a_place_that_is_not_in_the_list_picks_nothing(message):
    assert settled(talk((ASK, NUMBERED), message)) == ""
