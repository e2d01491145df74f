"""What the user takes up of the assistant's offers. Code counts to "the second", and the judge hears yes or no."""

from typing import TYPE_CHECKING

from langquant.english import acts, sentences
from langquant.english.grammar import read
from langquant.english.sentences import Piece
from langquant.proposal import Drop, Keep
from langquant.state import Item
from langquant.updaters.rules import acceptance
from langquant.updaters.rules.extract import offers
from langquant.updaters.rules.index import Index, is_users

if TYPE_CHECKING:
    from langquant.judge.model import Judge

#: What the judge must be sure of to settle an offer that no cue word took up.
_ACCEPTS = 0.8
#: What cue words took up is not settled if the judge thinks it less likely than this.
_DOUBTED = 0.15
#: An answer is looked for in this many characters, and among this many options.
_OPENING, _MOST_OPTIONS = 200, 6


def answered(judge: "Judge", index: Index, message: str) -> list[Keep | Drop]:
    offered = [item for item, _ in index.recent(offers.OPTION_TURNS) if not is_users(item)][::-1]
    pieces = [piece for piece in sentences.split(message[:_OPENING]) if piece.kind != "code"][:2]
    if not (offered and pieces):
        return []
    answer = Piece(pieces[0].start, pieces[-1].end, message[pieces[0].start : pieces[-1].end])
    if cued := acceptance.answers(index, message):
        return [] if _is_doubted(judge, message, cued, offered) else cued
    options = offers.latest_options(offered)
    rivals = options and options[0].item.field == "open_threads" and index.age(options[0].item) == 0
    if rivals and len(options) <= _MOST_OPTIONS:
        verdicts = judge.offers(answer.text, [option.text for option in options])
        chosen = [option for option, it in zip(options, verdicts, strict=True) if it["accepts"] >= _ACCEPTS]
        lists = dict.fromkeys(option.item.id for option in options if chosen)
        return [
            *(acceptance.accepted(it.item, it.text, answer) for it in chosen),
            *(Drop(it, shelve=True) for it in lists),
        ]
    lone = [item for item in offered if index.age(item) == 0 and _is_lone_offer(item) and acceptance.adds(index, item)]
    return [
        acceptance.accepted(item, item.text, answer)
        for item in lone[-2:]
        if judge.offers(answer.text, [item.text])[0]["accepts"] >= _ACCEPTS
    ]


def _is_doubted(judge: "Judge", message: str, cued: list[Keep | Drop], offered: list[Item]) -> bool:
    """Whether words that point at an offer do not take it: "the first one sounds dreadful"."""
    keep = next((it for it in cued if isinstance(it, Keep) and it.field == "decisions"), None)
    if keep is None or acceptance.only_points(said := message[slice(*keep.spans[0])]):
        return False
    texts = [option.text for option in offers.latest_options(offered)][:_MOST_OPTIONS]
    verdicts = judge.offers(said, texts if keep.text in texts else [keep.text])
    own = verdicts[texts.index(keep.text) if keep.text in texts else 0]
    return own["accepts"] < _DOUBTED and (own["rejects"] > own["neither"] or keep.text in texts)


def _is_lone_offer(item: Item) -> bool:
    if offers.has_entries(item.text) or " or " in item.text or item.field not in ("open_threads", "facts"):
        return False
    if read(item.text).english:
        return item.field == "open_threads" and (offers.is_offer(item.text) or bool(read(item.text).values))
    return acts.is_question(item.text)
