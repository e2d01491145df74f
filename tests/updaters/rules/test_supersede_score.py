"""Changes that are worded differently from what they change, and look-alikes that are no change."""

import pytest

from talk import lasting, notes, settled, talk

BETWEEN = [f"The {thing} needs oiling." for thing in "gate hinge chain lock pump winch crank latch lathe".split()]  # noqa: SIM905


@pytest.mark.parametrize("distance", [0, len(BETWEEN)])
@pytest.mark.parametrize(
    ("before", "after", "old"),
    [
        ("The inspection has been fixed for 2 April.", "The council postponed the inspection to 9 May.", "2 April"),
        ("I take 25 mg of atenolol.", "My doctor raised the atenolol to 50 mg.", "25 mg"),
        ("Each crate holds 12 jars.", "The packer now limits crates to 10 jars.", "12 jars"),
        ("The crawler runs in zone-a1.", "fyi we migrated the crawler to zone-b2", "zone-a1"),
        ("Our commission rate is 5.2%.", "We've locked in 4.1% commission.", "5.2"),
        ("The recital is in Studio 3.", "They've put the recital in Studio 9.", "Studio 3"),
        ("We leave on 3 May.", "Correction: we leave on 17 May.", "3 May"),
        ("Ms Varga is my tutor.", "I've been reassigned to a new tutor, Mr Holt.", "Varga"),
        ("Ilka works at Initech.", "Ilka has left and joined Globex.", "Initech"),
        ("We agreed on pine for the shelves.", "We'll use birch for the shelves instead.", "pine"),
        ("We're building the kiosk in Flutter.", "Let's switch the kiosk to Kotlin.", "Flutter"),
        ("La cena es el 4 de marzo.", "Corrección: la cena es el 18 de marzo.", "4 de"),
    ],
)
def test_a_change_finds_its_thing_at_any_distance(before, after, old, distance):
    scaffold = notes(before, *BETWEEN[:distance], after)
    assert after.removeprefix("fyi ") in scaffold
    assert old not in scaffold
    assert scaffold.count("oiling") == distance


@pytest.mark.parametrize(
    ("before", "after", "remnant"),
    [
        ("The roofing budget is £9,000.", "Actually make that £7,500.", "The roofing budget"),
        ("Set the upload timeout to 45 seconds.", "Drop it to 10 seconds.", "Set the upload timeout"),
        ("My locker code is ZK-1182.", "typo, ZK-1128", "My locker code"),
        ("The dragon should have 900 HP.", "nerf it to 600", "The dragon"),
    ],
)
def test_a_bare_correction_leaves_the_name_of_its_thing(before, after, remnant):
    assert lasting(talk(before, after)) == [remnant, after]


def test_a_reply_that_names_the_thing_stands_in_for_the_remnant():
    state = talk("The glazier is coming on 2 June.", ("it's going to be 9 June now", "Fine, 9 June for the glazier."))
    assert lasting(state) == ["it's going to be 9 June now", "Fine, 9 June for the glazier."]


def test_what_the_assistant_made_of_the_old_value_goes_with_it():
    first = ("The patio budget is £3,000.", "£3,000 should cover sandstone slabs and drainage.")
    assert "sandstone" in notes(first, *BETWEEN)
    assert "3,000" not in notes(first, *BETWEEN, "We cut the patio budget to £2,000.")


def test_a_refused_change_leaves_no_remnant():
    state = talk("The dragon must have 900 HP.", ("nerf it to 600", "That conflicts with your rule. Are you sure?"))
    assert settled(state) == "The dragon must have 900 HP."
    assert "The dragon" not in lasting(state)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("My barber is Luca.", "My brother's new barber is Emre."),
        ("Nan takes 5 mg of ramipril.", "Gramps actually takes 10 mg of ramipril."),
        ("I ride a Brompton.", "Actually my niece rides a Trek."),
        ("The Tuesday choir is led by Anke.", "The Friday choir is now led by Bram."),
        ("The live queue uses port 5672.", "I changed the trial queue to port 5673."),
        ("The fair starts on 4 July.", "The fair now ends on 8 July."),
        ("The desk is 140 cm long.", "The desk is actually 70 cm deep."),
        ("The rent for the studio is £800.", "The deposit for the studio was raised to £950."),
        ("The crate ships from Gdansk.", "The crate now ships to Cork."),
        ("Ilka works at Initech.", "Ilka moved to Ghent."),
        ("Roast the beets at 200 degrees.", "For the meringues, use 110 degrees instead."),
        ("We have a depot in Hull.", "We have opened a new depot in Derby."),
        ("The plugin supports Firefox.", "The plugin now supports Safari too."),
        ("Invite Dagny to the launch.", "Invite Rui to the launch."),
        ("I changed the filter at 9,000 km.", "I changed the filter again at 18,000 km."),
        ("Our lease is 10 years.", "What if the lease were 5 years instead?"),
        ("The studio is in Bath.", "If we moved the studio to Frome, we would save money."),
        ("Our van is white.", "My uncle thinks the van should be red instead."),
        ("I've got a funny story.", "Sorry to hear about the trouble with your story."),
        ("Keep the meetings focused.", "Let's move on to the next meeting topic."),
    ],
)
def test_a_word_of_change_about_something_else_replaces_nothing(first, second):
    assert first in lasting(talk(first, second))


def test_two_items_that_fit_equally_well_both_stay():
    state = talk("The oral exam is on 4 June.", "The written exam is on 6 June.", *BETWEEN, "They moved it to 9 June.")
    assert {"The oral exam is on 4 June.", "The written exam is on 6 June."} <= set(lasting(state))


def test_a_statement_that_says_all_of_an_earlier_one_takes_its_place():
    assert lasting(talk("I need a flat.", "I need a flat in Graz.")) == ["I need a flat in Graz."]


@pytest.mark.parametrize(
    "turn",
    [
        "What is 2 + 2?",
        "Name one colour.",
        "That will work.",
        "Thanks, Ingrid.",
        ("Ok", "Entendido."),
    ],
)
def test_asking_assenting_and_calling_by_name_leave_nothing(turn):
    assert lasting(talk(turn)) == []


@pytest.mark.parametrize(
    "text", ["Let's deploy with Nomad.", "We'll host the site on Netlify.", "No leg may be longer than 40 km."]
)
def test_a_proposal_a_resolve_and_a_limit_are_settled(text):
    assert settled(talk(text)) == text


def test_an_ordinal_in_a_sentence_of_its_own_picks_nothing():
    offer = ("How do I sort them?", "Therefore, you can sort by name or by date.")
    assert settled(talk(offer, "My script loops over the invoices, printing the first.")) == ""


@pytest.mark.parametrize(
    ("before", "after", "old"),
    [
        ("We settled on yew for the screen.", "Forget yew, we're doing the screen in holly.", "settled on yew"),
        ("The florist is using tulips.", "We replaced the tulips with irises.", "using tulips"),
        ("Our excess is £250.", ("Just checked the policy and it's £400.", "£400, then."), "£250"),
        ("The poll interval is 90 seconds.", "Lower the interval from 90 to 15.", "is 90"),
    ],
)
def test_the_signs_of_a_change_add_up(before, after, old):
    assert old in notes(before)
    assert old not in notes(before, after)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("We've got the home match on 2 March.", "We've got the away match on 16 March."),
        ("my goat is called Bramble", "my other goat is called Thistle"),
        ("Usernames must have at least 3 letters.", "Usernames must have at most 20 letters."),
        ("We're buying the Canon.", "I nearly switched to the Nikon."),
        ("Always add docstrings to your methods.", "Now, I want you to focus on naming this week."),
        ("I love how calm the lake is.", "Actually, paddling out at dawn changed the way I think about weekends."),
    ],
)
def test_a_neighbour_or_a_remark_replaces_nothing(first, second):
    assert first in lasting(talk(first, second))


@pytest.mark.parametrize(
    "text",
    [
        "We picked trout for the starter.",
        "Made up my mind, I'm getting the Fiat.",
        "Steer clear of night trains.",
        "For pity's sake, no emoji in the minutes.",
        "The billing schema is off limits.",
        "only ever show me ground-floor flats, ok?",
    ],
)
def test_a_choice_or_a_ban_in_everyday_words_is_settled(text):
    assert settled(talk(text)) == text


@pytest.mark.parametrize("turn", [("yo", "Hey!"), ("heyyy", "Hi there."), ("cheers mate", "Sleep well."), "kk thx"])
def test_small_talk_in_slang_leaves_nothing(turn):
    assert lasting(talk(turn)) == []


def test_the_middle_one_is_the_second_of_three():
    offer = ("Which fence?", "Three would do:\n1. Picket\n2. Lattice\n3. Wattle")
    assert settled(talk(offer, "The middle one, please.")) == "Lattice"


def test_a_corrected_sum_outlasts_plainer_remarks():
    remarks = [
        f"I'll bring {things}." for things in ("pegs and twine", "oars and tarps", "flint and wicks", "nets and bait")
    ]
    scaffold = notes("The budget is €1,400.", "Actually, the budget is €1,900.", *remarks, budget=80)
    assert "€1,900" in scaffold


def test_a_bare_value_leaves_what_was_wished_for():
    assert lasting(talk("I need a table for 4 people.", "No, 6 people.")) == ["I need a table", "No, 6 people."]


def test_assent_to_going_ahead_takes_up_the_whole_plan():
    plan = ("How do we move?", "Here is the plan:\n1. Pack the books\n2. Hire a van\nShall I go ahead?")
    state = talk(plan, "Sounds good.")
    assert [item.text for item in state.items if item.field == "subgoals"] == ["1. Pack the books", "2. Hire a van"]
