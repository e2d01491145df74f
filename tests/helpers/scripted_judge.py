"""Stands in for the judge, which only live tests may download or load."""

import re

from langquant import judge
from langquant.judge.questions import LABELS

REAL_LOAD = judge.load


class ScriptedJudge:
    """Has no opinion of its own, so the English cue words decide, but for what a test puts in its tables.

    `kind` is by sentence, and `change` and `offer` by item. A change is a label, a probability and the outdated words.
    """

    def __init__(self, *, kind=(), change=(), offer=(), refusal=0.5, support=0.5):
        self.kind, self.change, self.offer = dict(kind), dict(change), dict(offer)
        self.refusal, self.support = refusal, support
        self.pairs, self.batches = [], []

    def read_ahead(self, messages):
        self.batches.append(messages)

    def kinds(self, message, parts):
        return {span: _answer("kind", self.kind.get(message[slice(*span)]), 0.26) for span in parts}

    def changes(self, pairs):
        self.pairs += pairs
        return [self._change(item) for _, item in pairs]

    def offers(self, message, options):
        return [_answer("offer", self.offer.get(option), 0.33) for option in options]

    def refuses(self, message, reply):
        return self.refusal

    def supports(self, said, paraphrase):
        return self.support

    def _change(self, item):
        label, odds, outdated = self.change.get(item, ("withdraws", 0.21, ""))
        words = {word.span(): float(word[0].strip(".,") in outdated.split()) for word in re.finditer(r"\S+", item)}
        return dict.fromkeys(LABELS["change"], 0.0) | {label: odds, "stands": 1 - odds}, words


def _answer(question, label, undecided):
    return {it: undecided if label is None else float(it == label) for it in LABELS[question]}


def load(progress=None):
    return ScriptedJudge()
