"""How `decide` follows the judge, which is scripted here."""

from given import Chat
from langquant.decide import decide
from langquant.events import evolve
from langquant.judge.reader import JudgeReader
from langquant.proposal import Keep, Proposal
from langquant.state import Exchange
from langquant.tokens import ESTIMATOR
from scripted_judge import ScriptedJudge


def turn(chat, user, *changes, reply="Gut.", **tables):
    reader = JudgeReader(ScriptedJudge(**tables))
    chat.state = evolve(
        chat.state, decide(chat.state, Exchange(user, reply), Proposal(changes), ESTIMATOR, "test", reader)
    )
    return chat


def test_a_paraphrase_that_the_message_does_not_bear_out_is_not_settled():
    said, proposed = "Wir verwenden Redis nicht.", Keep("decisions", "Wir verwenden Redis")
    assert turn(Chat(), said, proposed, support=0.05).settled == []
    assert turn(Chat(), said, proposed, support=0.95).settled == [proposed.text]


def test_an_offer_is_accepted_in_words_that_no_pattern_knows():
    offer = "Soll ich auf Postgres umstellen?"
    for answer, settled in (("accepts", [offer]), ("neither", [])):
        chat = turn(Chat(), "Es ist zu langsam.", Keep("open_threads", offer, "assistant"), reply=offer)
        accepted = Keep("decisions", offer, accepts=chat.state.items[0].id)
        assert turn(chat, "Ja, mach das.", accepted, offer={offer: answer}).settled == settled


def test_pasted_words_settle_nothing():
    pasted = "You must use Docker."
    chat = turn(Chat(), f"What does this mean? {pasted}", Keep("constraints", pasted), kind={pasted: "not-own"})
    assert (chat.settled, chat.texts("facts")) == ([], [pasted])


def test_a_change_that_the_reply_refuses_waits_until_the_user_insists():
    chat, change = Chat(), "Wir nehmen jetzt Zig."
    old = chat.says("decisions", "Wir nehmen Go.")
    turn(chat, change, Keep("decisions", change, replaces=(old,)), reply="Das mache ich nicht.", refusal=0.95)
    assert (chat.settled, chat.waiting) == (["Wir nehmen Go."], [change])
    assert turn(chat, "Doch, ich bestehe darauf.", offer={change: "accepts"}).settled == [change]
