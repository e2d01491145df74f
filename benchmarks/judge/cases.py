"""The judge's training cases, as inputs with the right label for each part."""

import json
import random
import zlib
from collections.abc import Iterator
from pathlib import Path

from composed import Composer
from msgspec import Struct

from langquant.english.grammar import read
from langquant.english.sentences import spans
from langquant.english.words import content
from langquant.judge.questions import LABELS, Input, Writer, offered

CASES = Path(__file__).parents[1] / "cases"
#: One message in this many is kept out of training, to fit the temperatures and to score on.
CHECKED = 14
#: So many pairs of an item and a message from unrelated cases are added. Most pairs in a real chat are like them.
UNRELATED = 900
#: So many unchanged sentences are set against each message of a long chat.
LURES = 4
#: The share of the other cases that a run with a focus shows.
REVISED = 0.35


class Example(Struct, frozen=True):
    input: Input
    #: For each part, the place of its label among the question's, or -1 where the case does not say.
    labels: tuple[int, ...]
    lang: str


def examples(writer: Writer) -> tuple[list[Example], list[Example]]:
    """Those to train on, and those to check on. Cases that open with the same item fall on one side."""
    files = sorted((CASES / "judge").glob("*.jsonl"))
    cases = _read(files)
    cases += [*_from_conversations(CASES / "training.jsonl"), *_unrelated(cases)]
    cases += [it for file in sorted((CASES / "judge" / "chats").glob("*.jsonl")) for it in _from_chats(file)]
    sides: tuple[list[dict], list[dict]] = [], []
    for case in cases:
        sides[zlib.crc32(case["items"][0]["text"].encode()) % CHECKED == 0].append(case)
    sides[0].extend(Composer(sides[0], CASES / "judge" / "phrases.json").cases())
    training, checked = ([it for case in side for it in _examples(writer, case)] for side in sides)
    return training, checked


def focused(writer: Writer, training: list[Example], files: list[Path]) -> list[Example]:
    """The cases of `files` twice, and a share of the others, so that those are not forgotten."""
    new, dice = {it.input.ids for case in _read(files) for it in _examples(writer, case)}, random.Random(0)
    return [it for it in training for _ in range(2 if it.input.ids in new else dice.random() < REVISED)]


def _read(files: list[Path]) -> list[dict]:
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def _examples(writer: Writer, case: dict) -> Iterator[Example]:
    question, message, items = case["question"], case["message"], case["items"]
    labels = [LABELS[question].index(item["label"]) for item in items]
    if question == "kind":
        places = [(at := message.index(item["text"]), at + len(item["text"])) for item in items]
        written = writer.kinds(message, places)
        yield Example(written, tuple(labels[places.index(part.span)] for part in written.parts), case["lang"])
        return
    for item, label in zip(items, labels, strict=True):
        text = offered(item["text"], item["place"]) if question == "offer" else item["text"]
        written = writer.pair(question, message, text)
        start = text.index(gone := item.get("outdated", ""))
        words = (
            int(a < start + len(gone) and b > start) if gone else -1 for a, b in (p.span for p in written.parts[1:])
        )
        yield Example(written, (label, *words), case["lang"])


def _from_conversations(file: Path) -> Iterator[dict]:
    """The message of a conversation's last key, against each earlier sentence that holds a key."""
    for line in file.read_text("utf-8").splitlines():
        chat = json.loads(line)
        said = [turn["user"] for turn in chat["turns"]]
        last = max((key["turn"] for key in chat["keys"]), default=1)
        earlier = [text[start:end] for text in said[: last - 1] for start, end in spans(text)]
        gone = [old for key in chat["keys"] if key["turn"] == last for old in key.get("superseded", ())]
        live = [value for key in chat["keys"] if key["turn"] < last for value in key["live"]]
        items = []
        for text in earlier:
            if old := next((it for it in gone if it in text), ""):
                items.append({"text": text, "label": "replaces", "outdated": old})
            elif any(it in text for it in live):
                items.append({"text": text, "label": "stands"})
        if items:
            yield {"question": "change", "lang": "en", "message": said[last - 1], "items": items}


def _from_chats(file: Path) -> Iterator[dict]:
    """Each message of a long chat, against what it changes and the earlier sentences that look most like that."""
    dice = random.Random(0)
    for chat in map(json.loads, file.read_text("utf-8").splitlines()):
        live: list[tuple[int, str]] = []
        for number, turn in enumerate(chat["turns"], 1):
            message, items = turn["user"], []
            for change in turn.get("changes", ()):
                for at, text in [it for it in live if it[0] == change["turn"] and change["outdated"] in it[1]][:1]:
                    words = change["outdated"] if change["label"] == "replaces" else ""
                    items.append({"text": text, "label": change["label"], "outdated": words})
                    live.remove((at, text))
            lures = sorted((_lure(message, text, number - at) + dice.random(), text) for at, text in live)
            items += [{"text": text, "label": "stands"} for _, text in lures[-LURES:]]
            if items:
                yield {"question": "change", "lang": chat["lang"], "message": message, "items": items}
            live += [(number, message[start:end]) for start, end in spans(message)]


def _lure(message: str, text: str, age: int) -> float:
    return len(content(message) & content(text)) / 2 + bool(read(message).values and read(text).values) + 1 / age


def _unrelated(cases: list[dict]) -> Iterator[dict]:
    """A message of a few words ("make it four") could be about any item, so it is left out."""
    choose = random.Random(0).choice
    changes = [case for case in cases if case["question"] == "change"]
    messages = [case for case in cases if case["question"] in ("change", "kind") and len(case["message"]) > 45]
    for _ in range(UNRELATED):
        case = choose(messages)
        others = [it for it in changes if it["lang"] == case["lang"] and it is not case] or changes
        yield case | {
            "question": "change",
            "items": [{"text": choose(choose(others)["items"])["text"], "label": "stands"}],
        }
