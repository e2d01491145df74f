"""`learned` with the real judge and encoder, on the faults that it is there to mend."""

import json
from pathlib import Path

import pytest

from langquant import LangQuantSession
from langquant.decide import decide
from langquant.events import evolve
from langquant.judge.reader import JudgeReader
from langquant.proposal import Keep, Proposal
from langquant.state import Exchange, State
from langquant.tokens import ESTIMATOR
from live import real_judge

pytestmark = pytest.mark.live

ROOT = Path(__file__).parents[3]
DATA = ROOT / "tests" / "data"
MISREADINGS = (DATA / "misreadings.jsonl").read_text("utf-8").splitlines()
CASES = map(json.loads, (DATA / "work-faults.jsonl").read_text("utf-8").splitlines())
FAULTS = {case["id"]: [(it["user"], it["assistant"]) for it in case["turns"]] for case in CASES}


@pytest.fixture(autouse=True)
def _judge(_real_models_if_live):
    real_judge()


def scaffold(*turns):
    session = LangQuantSession(recall=0)
    for said in turns:
        session.observe(*((said, "Noted.") if isinstance(said, str) else said))
    return session.preview("")


def summary(cli, path):
    (found,) = cli("eval", path, "--updater", "learned", "--recall", 0, "--json").json["summaries"]
    assert found["stand_ins"] == 0
    return found


@pytest.mark.parametrize("probe", MISREADINGS, ids=lambda line: json.loads(line)["id"])
def test_a_misreading(cli, tmp_path, probe):
    (tmp_path / "probe.jsonl").write_text(probe, "utf-8")
    assert summary(cli, tmp_path / "probe.jsonl")["passed"] == 1


@pytest.mark.parametrize(
    ("name", "held", "gone"),
    [
        ("error-as-rule", ["ModuleNotFoundError"], ["Rule:"]),
        ("flag-as-rule", ["--month"], ["Rule:"]),
        ("no-cover-as-rule", ["no cover"], ["Rule:"]),
        ("dialogue-as-rule", ["on deck"], ["Rule:"]),
        ("stdlib-only-not-rule", ["Rule: Standard library only"], []),
        pytest.param(
            *("decision-not-withdrawn", [], ["Decided: let's go with sqlite"]),
            marks=pytest.mark.xfail(strict=True, reason='The judge does not take "the db" to be sqlite.'),
        ),
        ("spanish-option", ["Agreed: **El centro cívico** del barrio, unos 120"], ["casa rural"]),
        ("spanish-rule", ["Rule: nunca menciones a papá"], []),
        ("you-are-not-role", ["Role: You are Seraphine Vale"], []),
        ("both-of-those", ["Agreed: **The small lunch", "Agreed: **The decoy"], ["The errand"]),
        ("review-list-retired", ["2. Refunds", "4. `rules.json`", "5. Transfers"], ["Agreed"]),
        ("accepted-menu-expires", ["Agreed: Here's a menu", "Tarta de Santiago", "adrón peppers"], []),
        ("sure-plus-paste", ["User gave: Date;Description"], ["Agreed"]),
    ],
)
def test_a_fault_of_real_work(name, held, gone):
    shown = scaffold(*FAULTS[name])
    assert ([text for text in held if text not in shown], [text for text in gone if text in shown]) == ([], [])


@pytest.mark.parametrize(
    ("before", "after", "old", "kept"),
    [
        ("I need a table for 4 people.", "No, 6 people.", "4", "table"),
        ("The party is on 2 August.", "Actually, make it 9 August.", "2 August", "party"),
        ("Let's use Flask.", "Use Django instead.", "Flask", "Django"),
        ("Always start branch names with 'feat/'.", "From now on, prefix branch names with 'dev/'.", "feat/", "dev/"),
    ],
)
def test_a_loose_correction_takes_the_old_value_and_no_more(before, after, old, kept):
    shown = scaffold(before, "The clubhouse has a glass roof.", after)
    assert [text in shown for text in (old, kept, "glass roof")] == [False, True, True]


@pytest.mark.parametrize(
    ("detail", "choice"),
    [
        ("The service is called Juniper.", "We decided to use Cassandra as the database. That decision is final."),
        ("The trip is to Bergen.", "We decided to stay at the Belvoir hotel. That decision is final."),
        ("The crop in the trial is barley.", "We decided to grow the plants in perlite. That decision is final."),
        ("The app is called Heron.", "Let's use Postgres."),
    ],
)
def test_choosing_something_else_strikes_nothing(detail, choice):
    assert detail.rstrip(".") in scaffold(detail, choice)


def judged(state, user, reply, *changes):
    event = decide(state, Exchange(user, reply), Proposal(changes), ESTIMATOR, "test", JudgeReader(real_judge()))
    return evolve(state, event)


def test_a_denial_is_not_settled_as_its_opposite():
    state = judged(State(), "Wir verwenden Redis nicht.", "Gut.", Keep("decisions", "Wir verwenden Redis"))
    assert [item.field for item in state.items] == ["facts"]


@pytest.mark.parametrize(
    ("offer", "answer", "field"),
    [
        ("Soll ich auf Postgres umstellen?", "Ja, mach das.", "decisions"),
        ("Shall I release the patch as 1.2?", "Works, ship it.", "decisions"),
        ("Soll ich auf Postgres umstellen?", "Lieber nicht.", "open_threads"),
    ],
)
def test_an_answer_is_heard(offer, answer, field):
    state = judged(State(), "Hm.", offer, Keep("open_threads", offer, "assistant"))
    state = judged(state, answer, "OK.", Keep("decisions", offer, accepts=1))
    assert [item.field for item in state.items] == [field]
