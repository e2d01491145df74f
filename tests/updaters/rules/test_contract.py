"""What holds of the rules whatever is said, and what other updaters build on."""

from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Prefix

from langquant.english import sentences
from langquant.proposal import Keep
from langquant.scaffold import measure, render
from langquant.state import Exchange, Settings, State
from langquant.tokens import ESTIMATOR
from langquant.updaters.rules import candidates, rivals
from langquant_replay.scoring.fidelity import Case, Key, Score, faults, says, score
from talk import step, talk

PROBES = msgspec.json.Decoder(Case).decode_lines((Path(__file__).parents[2] / "data" / "probes.jsonl").read_bytes())
BITS = [
    *[
        "I want ",
        "No, ",
        "Actually ",
        "the second one",
        "Yes",
        "Never use ",
        "Decision: ",
        " instead of ",
        " or ",
        " and ",
    ],
    *[
        "Ana ",
        "lives in ",
        "Oslo",
        "3 May",
        "half past 4",
        "'x_'",
        "12",
        " means ",
        "How about ",
        "Write a poem",
        "It is ",
    ],
    *[
        ". ",
        "? ",
        ", ",
        ":",
        "\n",
        "\r\n",
        "\n1. ",
        "\n- ",
        "```",
        "# ",
        "**",
        '"',
        "青鸟。",
        "İ",
        "ſ",
        "٣",
        "²",
        " ",
        "\x85",
    ],
]
texts = st.lists(st.sampled_from(BITS) | st.text(max_size=3), max_size=14).map("".join)


@pytest.mark.parametrize("case", PROBES, ids=lambda case: case.id)
def test_probe(case):
    state = talk(*((turn.user, turn.assistant) for turn in case.turns), budget=case.budget)
    assert faults(case, state, render(state)) == []


@given(st.lists(st.tuples(texts, texts), max_size=6))
def test_every_item_is_one_verbatim_piece_of_its_source(turns):
    state = talk(*turns, budget=200)
    assert measure(state, ESTIMATOR) <= 200
    for item in state.items:
        source = item.sources[0]
        [(start, end)] = source.spans
        assert turns[source.turn - 1][source.speaker == "assistant"][start:end] == item.text


@given(texts)
def test_pieces_are_in_order_and_verbatim(text):
    at = 0
    for piece in sentences.split(text):
        assert at <= piece.start < piece.end
        assert text[piece.start : piece.end] == piece.text
        at = piece.end


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("We are in Hall B. The doors open at 9.", ["We are in Hall B.", "The doors open at 9."]),
        ("It is written in C. I'm new to it.", ["It is written in C.", "I'm new to it."]),
        ("Cite J. A. Smith and T. May. Skip E. coli.", ["Cite J. A. Smith and T. May.", "Skip E. coli."]),
        ("Ask Dr. Wu, e.g. at 3.30. Then go!", ["Ask Dr. Wu, e.g. at 3.30.", "Then go!"]),
        ("预算很少。时间很紧！", ["预算很少。", "时间很紧！"]),
        ("Run:\r\n```sh\r\nls. Now\r\n```\r\nDone.", ["Run:", "```sh\r\nls. Now\r\n```", "Done."]),
        ("```\nnever closed. At all", ["```\nnever closed. At all"]),
        ("def f():\n    return 1\nWhy?", ["def f():\n    return 1", "Why?"]),
        (f"{'word ' * 11}that an editor\nwrapped.", [f"{'word ' * 11}that an editor\nwrapped."]),
    ],
)
def test_split(text, pieces):
    assert [piece.text for piece in sentences.split(text)] == pieces


def test_candidates_include_what_the_rules_would_not_keep():
    found = candidates(State(), Exchange("Hello. Never use Perl.", "Sure."))
    assert [(each.keep.text, each.keep.field, each.kept) for each in found] == [
        ("Hello.", "facts", False),
        ("Never use Perl.", "constraints", True),
        ("Sure.", "facts", False),
    ]


def test_rivals_come_likeliest_first():
    state = talk(
        "The audit is on 2 May.", "The demo is on 9 May.", "My cat is called Miso.", "The demo needs a screen."
    )
    texts = [item.text for item in rivals(state, Keep("facts", "The demo is on 12 May."))]
    assert texts[0] == "The demo is on 9 May."
    assert set(texts[1:]) == {"The audit is on 2 May.", "The demo needs a screen."}


def test_a_full_scaffold_is_mostly_a_prefix_of_the_next():
    state, shares = State(settings=Settings(budget=3000)), []
    for n in range(300):
        before = render(state)
        state = step(state, Exchange(f"I met Person{n} at a {'very ' * (n % 7)}small fair.", "Nice! What was it like?"))
        shares.append(Prefix.similarity(before, render(state)) / len(before))
    assert len(state.items) < 250
    assert sum(shares[-100:]) / 100 >= 0.85


@pytest.mark.parametrize(
    ("text", "value", "said"),
    [("on 17 MAY.", "17 May", True), ("117 May", "17 May", False), ("x_a", "_a", False), ("是4200元", "4200", True)],
)
def test_says(text, value, said):
    assert says(text, value) is said


def test_a_value_is_stale_only_in_a_sentence_without_the_live_one():
    keys = [Key(1, ("Oslo",), ("Rome",)), Key(2, ("Bern",))]
    assert score("Oslo, not Rome.", keys) == Score(keys=2, recalled=1, revised=1, outdated=0, faithful=1)
    assert score("It is Rome. No, Oslo.\nBern", keys) == Score(keys=2, recalled=2, revised=1, outdated=1, faithful=1)


def test_faults_name_each_way_of_failing():
    case = Case("c", 1000, (), (Key(1, ("Oslo",), ("Perl",)),), settled=("Rust",), unsettled=("Perl",), max_items=0)
    state = talk("Never use Perl.")
    assert len(faults(case, state, render(state))) == 5
