"""The update of a run that nobody watches: an import, a replay or a measurement.

It is made as a chat makes it, with one difference: a server that has stopped working ends the run, where a chat would
record a failure and go on. A run must not mistake a dead server for a poor updater.
"""

import functools

from langquant import turn
from langquant.errors import ModelError
from langquant.models.base import Request
from langquant.models.equipment import Equipment
from langquant.proposal import Updater
from langquant.recall import Consulted
from langquant.state import Exchange, State
from langquant.tokens import Counter

#: Tells a server that is down from one that refused a single request. It holds nothing of any conversation.
_PULSE = Request(system="Answer in JSON.", prompt="{}", max_tokens=1, temperature=0.0, schema={"type": "object"})


def words_alone(error: ModelError) -> str:
    """What to tell the user of a run that had to do without the encoder, as a chat would."""
    return f"Recall went by words alone, for lack of its encoder. {error}"


def patient_update(
    state: State,
    exchange: Exchange,
    updater: Updater,
    counter: Counter,
    equipment: Equipment,
    consulted: Consulted,
) -> turn.Update:
    """If a call fails on a server that still answers, the turn is tried once more, and then stands as it comes."""
    model = functools.partial(equipment.state_model, state.settings)
    for _ in range(2):
        tools = turn.ModelTools(counter, model, state.settings.seed)
        made = turn.update(state, exchange, updater, counter, tools, consulted, equipment.reader(state.settings))
        if all(call.answer is not None or call.ending.cut for call in made.calls):
            break
        try:
            turn.complete(model(), _PULSE)
        except ModelError as error:
            raise ModelError(f"The state model failed at turn {state.turn + 1}. {error.message}", error.hint) from error
    return made
