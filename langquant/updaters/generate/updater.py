"""The `generate` updaters: the state model writes the delta in its own words, and `decide` checks it afterwards."""

import re
from collections.abc import Iterator
from typing import Any

from langquant.english import sentences
from langquant.english.reader import ENGLISH
from langquant.english.words import overlap
from langquant.proposal import Keep, Proposal, Tools
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Exchange, State
from langquant.updaters import prompting
from langquant.updaters.generate.delta import read, to_proposal
from langquant.updaters.rules import Rules

#: The characters of one change. The grammar closes the string there, so a text of this length is taken to be cut.
MAX_TEXT = 160
#: The most tokens that one change takes: a token for each character, and its JSON.
_CHANGE_TOKENS = MAX_TEXT + 28

_TASK = """You keep the notes of a chat. Say how the new exchange changes them, as JSON: \
{"changes": [{"key": "add_facts", "text": "..."}]}
A key is role, style or goal, or add_ or remove_ and a list's name. Write each text as one short sentence with its \
names and numbers. To remove a note, copy it. To revise one, remove it and add the new one. Add nothing that the \
notes have. If nothing changes, the list is empty."""

# What each field is, and what it is not.
_FIELDS = {
    "role": ("who the user told the assistant to be", "the user's own job"),
    "style": ("how the user wants replies written", "how one reply happened to be written"),
    "goal": ("what the user wants from the whole chat", "the topic of one message"),
    "subgoals": ("tasks still to do", "finished tasks"),
    "decisions": ("choices that the user made or accepted", "suggestions, questions or refused requests"),
    "facts": ("things stated as true", "guesses, greetings or accounts of the chat itself"),
    "artifacts": ("code, texts and files that were made", "plans to make them"),
    "constraints": ("the user's rules, with their negations", "the assistant's advice"),
    "open_threads": ("questions and offers left open", "questions that the reply answered"),
    "uncertainties": ("what somebody is unsure of", "doubts that nobody voiced"),
    "vocabulary": ("terms defined in the chat, as term: meaning", "ordinary words"),
}

_DECLARATION = re.compile(
    r"\W{0,3}(?:(?P<decisions>decision)|(?P<constraints>rule|constraint))\W{0,2}: ", re.IGNORECASE
)


class Generate:
    name = "generate"
    version = "2"
    contrastive = False

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        written = to_proposal(self.delta(state, exchange, tools), state).changes
        settled = [keep.text for keep in written if isinstance(keep, Keep) and keep.field in SETTLED_FIELDS]
        settled = list(filter(ENGLISH.read(state, exchange).is_statement, settled))
        missed = (it for it in _declared(exchange.user) if all(overlap(it.text, text) < 0.5 for text in settled))
        return Proposal((*written, *missed, *_offers(state, exchange, tools)))

    def delta(self, state: State, exchange: Exchange, tools: Tools) -> dict[str, Any]:
        """The model's changes in the documented shape. A cut-off or unreadable answer raises `ModelError`."""
        system = self._system(state)
        max_tokens = max(prompting.window(state) * 3 // 8, _CHANGE_TOKENS + 16)
        room = prompting.room(state, system, max_tokens)
        schema = _schema(state, (max_tokens - 16) // _CHANGE_TOKENS)
        lines = {item: f"{item.field}: {prompting.one_line(item.full_text)}" for item in state.items}
        delta: dict[str, Any] = {}
        for chunk in prompting.chunks(exchange, room // 2):
            notes = "\n".join(lines[item] for item in prompting.related(lines, chunk, room - prompting.size(chunk)))
            prompt = f"Notes:\n{notes or '(none)'}\n\nExchange:\n{chunk}"
            for part in _deltas(tools.ask(system, prompt, schema=schema, max_tokens=max_tokens), state):
                _merge(delta, part, state)
        return delta

    def _system(self, state: State) -> str:
        form = "{0} IS {1}. It is NOT {2}." if self.contrastive else "{0}: {1}"
        own = (f"{field.name}: {' '.join(field.description.split())}" for field in state.settings.fields)
        return "\n".join((_TASK, *(form.format(name, *guide) for name, guide in _FIELDS.items()), *own))


class GenerateContrastive(Generate):
    name = "generate-contrastive"
    contrastive = True


def _keys(state: State) -> list[str]:
    lists = [field for field in state.fields if field not in HEADER_FIELDS]
    return [*(f"{verb}_{field}" for verb in ("add", "remove") for field in lists), *HEADER_FIELDS]


def _schema(state: State, most: int) -> dict[str, Any]:
    """One list of changes, since a list for each key would put no useful bound on the answer's length."""
    change = prompting.closed(
        key={"type": "string", "enum": _keys(state)}, text={"type": "string", "maxLength": MAX_TEXT}
    )
    return prompting.closed(changes={"type": "array", "items": change, "maxItems": most})


def _deltas(answer: str, state: State) -> Iterator[dict[str, Any]]:
    """The answer as deltas. Without a grammar, a model may write the delta itself in place of the list."""
    found = prompting.decode(answer)
    if "changes" not in found:
        if not any(read(found, state.fields)) and any(found.values()):
            raise prompting.unreadable()
        yield found
        return
    if not isinstance(found["changes"], list):
        raise prompting.unreadable()
    for change in found["changes"]:
        match change:
            case {"key": str(key), "text": str(text)} if key in _keys(state):
                yield {key: text if key.startswith("remove_") else prompting.uncut(text, MAX_TEXT)}
            case _:
                raise prompting.unreadable()


def _merge(delta: dict[str, Any], part: dict[str, Any], state: State) -> None:
    added, removed = read(part, state.fields)
    for field, text, term in added:
        if field in HEADER_FIELDS:
            delta[field] = text
        elif term:
            delta.setdefault("add_vocabulary", {})[term] = text
        elif text not in delta.setdefault(f"add_{field}", []):
            delta[f"add_{field}"].append(text)
    for field, text, _ in removed:
        delta.setdefault(f"remove_{field}", []).append(text)


def _declared(message: str) -> Iterator[Keep]:
    """The sentences that the user labelled "Decision:" or "Rule:". A model's oversight must not lose one."""
    for start, end in sentences.spans(message):
        if (label := _DECLARATION.match(message, start, end)) and label.lastgroup:
            yield Keep(label.lastgroup, message[start:end], spans=((start, end),))


def _offers(state: State, exchange: Exchange, tools: Tools) -> Iterator[Keep]:
    """The reply's options and offers for one turn, so that the next message can say "the second one".

    With recall, all that `rules` would keep stays for that turn, and is on the shelf afterwards.
    """
    for change in Rules().propose(state, exchange, tools).changes:
        if isinstance(change, Keep) and change.accepts is None and change.spans and not change.term:
            offered = change.speaker == "assistant" and change.field == "open_threads"
            if offered or state.settings.recall:
                (start, end), field = change.spans[0], change.field if change.speaker == "assistant" else "facts"
                text = exchange.said_by(change.speaker)[start:end]
                yield Keep(field, text, change.speaker, change.spans, change.value, lifetime=1)
