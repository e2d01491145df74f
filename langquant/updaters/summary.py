"""The `summary` updater: the state model rewrites a rolling summary each turn. It is here to be compared with.

Each sentence of the summary is one fact, so that an unchanged sentence keeps its source and eviction cuts none short.
"""

from langquant.proposal import Drop, Keep, Proposal, Tools
from langquant.state import Exchange, State
from langquant.text import canonical
from langquant.updaters import prompting

#: The characters of one sentence, and its tokens at two characters each, with its JSON.
MAX_SENTENCE = 160
_SENTENCE_TOKENS = MAX_SENTENCE // 2 + 8
#: The tokens that an ordinary sentence costs in the scaffold. The summary has no more sentences than the budget holds.
_USUAL_COST = 30

_TASK = """You keep a summary of a chat. Rewrite it to take in the new exchange. Keep the names, numbers, decisions \
and rules that still hold, and leave out what was replaced. Answer as JSON, in at most {most} short sentences: \
{{"summary": ["...", "..."]}}"""


class Summary:
    name = "summary"
    version = "1"

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        max_tokens = prompting.window(state) * 3 // 8
        most = max(min((max_tokens - 16) // _SENTENCE_TOKENS, state.settings.budget // _USUAL_COST), 1)
        system = _TASK.format(most=most)
        room = prompting.room(state, system, max_tokens)
        sentence = {"type": "string", "maxLength": MAX_SENTENCE}
        schema = prompting.closed(summary={"type": "array", "items": sentence, "minItems": 1, "maxItems": most})
        old = [item for item in state.items if item.sources[0].updater == self.name and not item.pinned]
        summary = [item.text for item in old]
        for chunk in prompting.chunks(exchange, room // 3):
            # What does not fit beside the chunk is carried over unchanged.
            lines = [" ".join(text.split()) for text in summary]
            shown = next(prompting.batches(lines, room - prompting.size(chunk)), [])
            prompt = "\n".join(("Summary:", *(shown or ["(none)"]), "", "Exchange:", chunk))
            answer = tools.ask(system, prompt, schema=schema, max_tokens=max_tokens)
            summary = [*_sentences(answer), *summary[len(shown) :]]
        held = set(map(canonical, summary))
        drops = (Drop(item.id) for item in old if canonical(item.text) not in held)
        return Proposal((*drops, *(Keep("facts", text) for text in summary)))


def _sentences(answer: str) -> list[str]:
    found = prompting.decode(answer).get("summary")
    if not isinstance(found, list) or not all(isinstance(text, str) for text in found):
        raise prompting.unreadable()
    sentences = [whole for text in found if (whole := prompting.uncut(text, MAX_SENTENCE).strip())]
    if not sentences:
        raise prompting.unreadable()
    return list(dict.fromkeys(sentences))
