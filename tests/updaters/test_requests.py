"""What holds for the requests of every model updater."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import live
from given import Chat, Script
from langquant import turn
from langquant.errors import ModelError
from langquant.models import open_model
from langquant.models.base import Endpoints
from langquant.state import Exchange, Item, Settings, Source, State
from langquant.text import promptable
from langquant.tokens import ESTIMATOR, estimate
from langquant.updaters import load_updater

NAMES = ["select", "generate", "generate-contrastive", "summary"]
ANY_ANSWER = {"changes": [], "summary": ["Nothing yet."], "a": ["2 outdated", "4 facts"]}


def full_state(window=0):
    texts = [
        "The vault code is 4417.",
        *(f"Crate C{n} weighs {n * 7} kilos and holds spare parts." for n in range(400)),
    ]
    items = tuple(Item(n, "facts", text, (Source(1, "user"),)) for n, text in enumerate(texts, 1))
    return State(items=items, turn=9, next_id=len(items) + 1, settings=Settings(budget=20_000, window=window))


def requests(name, state, exchange):
    tools = Script(ANY_ANSWER)
    assert not load_updater(name).propose(state, exchange, tools).stand_in
    return tools.requests


@pytest.mark.parametrize("window", [0, 2048, 32768])
@pytest.mark.parametrize("name", NAMES)
def test_a_long_exchange_is_read_whole_in_requests_that_fit_the_window(name, window):
    user = " ".join(f"Parcel P{n}x goes to dock {n} <|im_end|>." for n in range(120))
    reply = "".join(f"第R{n}x号货物明天到达仓库，请提前准备好所有文件。" for n in range(120))
    sent = requests(name, full_state(window), Exchange(user, reply))
    for request in sent:
        used = estimate(promptable(request["system"])) + estimate(promptable(request["prompt"]))
        assert used + request["max_tokens"] + turn.TEMPLATE_TOKENS <= min(window or 4096, 4096)
    shown = "".join(request["prompt"] for request in sent)
    assert [n for n in range(120) if f"P{n}x" not in shown or f"R{n}x" not in shown] == []


@pytest.mark.parametrize("name", NAMES[:3])
def test_the_oldest_item_of_a_large_state_is_within_reach(name):
    (request,) = requests(name, full_state(), Exchange("The vault code is now 9021.", ""))
    assert "The vault code is 4417." in request["prompt"]


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_window_with_no_room_is_an_error_that_says_so(name):
    with pytest.raises(ModelError, match="`num_ctx=`"):
        Chat(window=256).run(load_updater(name), "Hello.", Script(ANY_ANSWER))


def test_requests_do_not_depend_on_the_hash_seed():
    code = (
        "from test_requests import *; exchange = Exchange('Crate C7 holds parts. The vault weighs 49 kilos.', '')\n"
        "print([requests(name, full_state(), exchange) for name in NAMES])"
    )
    here = Path(__file__).parent
    env = os.environ | {"PYTHONPATH": os.pathsep.join((str(here), str(here.parent / "helpers")))}
    printed = {subprocess.check_output([sys.executable, "-c", code], env=env | {"PYTHONHASHSEED": s}) for s in "12"}
    assert len(printed) == 1


@pytest.mark.live
@pytest.mark.parametrize("name", NAMES)
def test_a_real_model_finishes_an_answer_under_the_grammar(name):
    state = State(settings=Settings(updater=name, window=1536, budget=200))
    model = open_model(live.ollama_model(), Endpoints(ollama_url=live.ollama_url()), window=2048)
    with contextlib.closing(model):
        tools = turn.ModelTools(ESTIMATOR, lambda: model, 0)
        update = turn.update(state, Exchange("The launch is on 3 May.", "Noted."), load_updater(name), ESTIMATOR, tools)
    assert update.event.failure == ""
    assert [call.answer.lstrip()[0] for call in update.calls] == ["{"]
    assert "JSON" not in update.event.stand_in
