"""The estimators find what is there, and not what is not."""

import math
import random

import pytest
from scipy import stats

from langquant.models.base import TokenChoice
from langquant_replay.experiments import estimators, variance
from langquant_replay.experiments.ablation import Said, bits_lost, unframed

WORDS = [f"w{number}" for number in range(300)]


@pytest.fixture(autouse=True)
def _fewer_permutations(monkeypatch):
    monkeypatch.setattr(estimators, "PERMUTATIONS", 199)


def process(turns, seed, *, order):
    """A scaffold that swaps its oldest words for new ones, and replies drawn from the last `order` scaffolds.

    A reply favours the newest words and has noise, as real ones do.
    """
    draw = random.Random(seed)
    scaffolds, replies = [draw.sample(WORDS, 40)], [[]]
    for _ in range(turns - 1):
        scaffolds.append(scaffolds[-1][10:] + draw.sample(WORDS, 10))
        said = [word for scaffold in scaffolds[-order:] for word in draw.sample(scaffold, 10)] if order else []
        replies.append(said + (scaffolds[-1][-4:] if order else []) + draw.sample(WORDS, 10))
    return [" ".join(it) for it in scaffolds], [""] * turns, [" ".join(it) for it in replies]


def rejections(measure, turns, order):
    return sum(measure(*process(turns, seed, order=order), seed).tested.p < 0.05 for seed in range(20))


@pytest.mark.parametrize("turns", [estimators.FEWEST_TURNS + 1, 30])
def test_transfer_entropy_separates_a_markov_process_from_a_second_order_one(turns):
    assert rejections(estimators.transfer_entropy, turns, order=1) <= 3
    assert rejections(estimators.transfer_entropy, turns, order=2) >= 17


def test_mutual_information_is_found_only_where_replies_draw_on_the_scaffold():
    assert rejections(estimators.mutual_information, 20, order=0) <= 3
    assert rejections(estimators.mutual_information, 20, order=1) == 20


def test_an_echo_of_the_message_is_no_flow():
    shown, _, _ = process(30, 0, order=1)
    previous = ["", *shown[:-1]]
    assert estimators.transfer_entropy(shown, [""] * 30, previous, 0).tested.p < 0.05
    assert estimators.transfer_entropy(shown, previous, previous, 0).tested is None


@pytest.mark.parametrize("turns", [0, 1, 2, estimators.FEWEST_TURNS])
def test_too_few_turns_give_no_verdict(turns):
    shown, messages, replies = (it[:turns] for it in process(20, 0, order=2))
    assert estimators.transfer_entropy(shown, messages, replies, 0).tested is None


def test_turns_in_which_the_scaffold_lost_nothing_do_not_count():
    growing = [" ".join(WORDS[:turn]) for turn in range(1, 51)]
    assert estimators.transfer_entropy(growing, [""] * 50, growing, 0) == estimators.Measure(0)


def test_entropy_and_divergence_by_hand():
    assert estimators.entropy("a B b, c") == 1.5
    assert estimators.entropy("") == 0
    expected = stats.entropy([2.5, 0.5], [0.5, 1.5], base=2)
    assert estimators.divergence("a\na", "b", 0).bits == pytest.approx(expected)
    assert estimators.divergence("a\nb", "a\nb", 0).p == 1


def test_growth_and_drift_are_found_in_order_and_not_in_a_shuffle():
    texts = [" ".join(WORDS[: 5 * turn]) for turn in range(1, 31)]
    shuffled = random.Random(0).sample(texts, len(texts))
    for measure in (estimators.entropy_growth, estimators.drift):
        assert measure(texts, 0).tested.p < 0.05 < measure(shuffled, 0).tested.p


def test_the_binned_estimator_by_hand():
    # The scaffold alternates in pairs, and a reply is long exactly when the scaffold has just changed.
    entropies = [float(turn // 2 % 2) for turn in range(41)]
    replies = ["a" if turn % 2 else "a b" for turn in range(41)]
    found = estimators.binned_transfer_entropy(entropies, replies, 0).tested
    assert (found.bits, found.p) == (pytest.approx(1), 1 / 200)


def test_variance_explained_by_hand():
    effects = {("a", "x"): 0, ("a", "y"): 1, ("b", "x"): 2, ("b", "y"): 3}
    trials = [
        variance.Scored(model, framing, task, score) for (model, framing), score in effects.items() for task in "12"
    ]
    shares = [variance.explained(trials, factor, 0).value for factor in ("model", "framing", "task")]
    assert shares == pytest.approx([0.8, 0.2, 0])


def test_bits_lost_stop_at_the_first_token_that_differs():
    half, eighth = math.log(1 / 2), math.log(1 / 8)
    whole = [TokenChoice("It", 0), TokenChoice("Oslo", half), TokenChoice(".", 0)]
    listed = [TokenChoice("It", half), TokenChoice("Rome", half, (("Oslo", eighth),)), TokenChoice(".", -9)]
    unlisted = [TokenChoice("It", 0), TokenChoice("Rome", half, (("Bern", eighth), ("x", -math.inf)))]
    assert bits_lost(whole, whole) == 0
    assert bits_lost(whole, listed) == pytest.approx(3)
    assert bits_lost(whole, unlisted) == pytest.approx(2)
    assert bits_lost(whole, []) is None


@pytest.mark.parametrize("frame", [['{"', "answer", '":', ' "'], ["{", "\n ", ' "answer', '":"']])
@pytest.mark.parametrize("closing", [['"}'], []])
def test_only_the_value_of_an_answer_is_scored(frame, closing):
    tokens = [TokenChoice(token, -1) for token in (*frame, "Os", "lo", *closing)]
    said = unframed("".join(it.token for it in tokens), tokens)
    assert (said.text, [it.token for it in said.tokens]) == ("Oslo", ["Os", "lo"])
    assert unframed("Oslo", tokens[4:6]) == Said("Oslo", tuple(tokens[4:6]))
