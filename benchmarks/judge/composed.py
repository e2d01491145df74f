"""Training cases put together from the written ones. Each kind takes away a short cut that the written ones allow."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

#: How many cases of each kind are tried.
NEIGHBOURS, RESTATED, JOINED, FRAMED, PICKS = 1300, 1800, 400, 900, 450
#: A message up to this long can stand behind an opener as one statement.
SHORT = 70


class Composer:
    def __init__(self, written: list[dict], phrases: Path) -> None:
        self.dice = random.Random(0)
        self.phrases = json.loads(phrases.read_text("utf-8"))
        self.written = [case for case in written if case["lang"] in self.phrases]

    def cases(self) -> Iterator[dict]:
        for kind in (self.neighbours, self.restated, self.joined, self.framed, self.picks):
            yield from kind()

    def some(self, count: int, question: str, items: int = 1) -> list[dict]:
        """The judge has most to learn in other languages, so their cases are drawn twice as often."""
        found = [case for case in self.written if case["question"] == question and len(case["items"]) >= items]
        return self.dice.choices(found, [1 + (case["lang"] != "en") for case in found], k=count)

    def phrase(self, case: dict, kind: str) -> str:
        return self.dice.choice(self.phrases[case["lang"]][kind])

    def neighbours(self) -> Iterator[dict]:
        """Two items of one state are both true, however alike they are."""
        for case in self.some(NEIGHBOURS, "change", items=2):
            said, other = self.dice.sample(case["items"], 2)
            yield case | {"message": said["text"], "items": [{"text": other["text"], "label": "stands"}]}

    def restated(self) -> Iterator[dict]:
        """The item again with another figure or name replaces it, unless the words are borrowed."""
        changed = [(case, it) for case in self.some(RESTATED, "change") for it in case["items"] if it.get("outdated")]
        for case, item in changed:
            old = item["outdated"]
            names = [it["outdated"] for of, it in changed if of["lang"] == case["lang"] and it["outdated"].istitle()]
            new = re.sub(r"\d", lambda _: str(self.dice.randint(1, 9)), old, count=1)
            new = self.dice.choice(names) if new == old and old.istitle() else new
            if new != old:
                kind = self.dice.choice(("own", "own", "borrowed", ""))
                message = (self.phrase(case, kind) if kind else "{}").format(item["text"].replace(old, new))
                label = {"text": item["text"], "label": "stands"} if kind == "borrowed" else item
                yield case | {"message": message, "items": [label]}

    def joined(self) -> Iterator[dict]:
        """A real item may hold two statements, of which only one changes."""
        for case in self.some(JOINED, "change", items=2):
            first, second = self.dice.sample(case["items"], 2)
            if second["label"] == "stands" and (first["label"] == "stands" or first.get("outdated")):
                both = self.dice.choice((" ", " → ")).join(self.dice.sample([first["text"], second["text"]], 2))
                yield case | {"items": [first | {"text": both}]}

    def framed(self) -> Iterator[dict]:
        """What stands before a colon says whose words follow. The colon does not."""
        for case in self.some(FRAMED, "change"):
            item, kind = self.dice.choice(case["items"]), self.dice.choice(("own", "borrowed"))
            if len(item["text"]) <= SHORT and kind == "borrowed":
                message = self.phrase(case, kind).format(item["text"])
                yield _kind(case, message, item["text"] if ". " + item["text"] in message else message, "not-own")
        for case in self.some(FRAMED, "kind"):
            own = [it for it in case["items"] if it["label"] in ("fact", "rule", "decision") and ":" not in it["text"]]
            if own and len((item := self.dice.choice(own))["text"]) <= SHORT:
                message = self.phrase(case, "own").format(item["text"])
                yield _kind(case, message, message, item["label"])

    def picks(self) -> Iterator[dict]:
        """One option of a list is meant, by its place or by its words."""
        for case in self.some(PICKS, "offer", items=2):
            texts = [it["text"] for it in self.dice.sample(case["items"], len(case["items"]))][:3]
            meant, kind = self.dice.randrange(len(texts)), self.dice.choices(list(_PICKED), (6, 3, 1, 1))[0]
            *places, last = self.phrases[case["lang"]]["places"]
            place = last if meant == len(texts) - 1 and self.dice.random() < 0.3 else places[meant]
            words = [it for it in texts[meant].split() if sum(it in text for text in texts) == 1]
            name = max(words, key=len, default=texts[meant])
            items = [
                {"text": text, "place": f"{n + 1} of {len(texts)}", "label": _PICKED[kind][n != meant]}
                for n, text in enumerate(texts)
            ]
            yield case | {"message": self.phrase(case, kind).format(place=place, name=name), "items": items}


#: By kind of phrase, the label of the option that is meant, and of the others.
_PICKED = {
    "takes": ("accepts", "rejects"),
    "refuses": ("rejects", "neither"),
    "asks": ("neither", "neither"),
    "none": ("rejects", "rejects"),
}


def _kind(case: dict, message: str, text: str, label: str) -> dict:
    return case | {"question": "kind", "message": message, "items": [{"text": text, "label": label}]}
