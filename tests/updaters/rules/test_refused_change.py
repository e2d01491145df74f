"""A long talk in which one change is refused and never confirmed, though the user goes on deciding other things."""

import pytest

from langquant.scaffold import render
from talk import settled, talk

BEFORE = [
    (
        "I'm building a search tool for our archive. Where should I begin?",
        "Begin with the indexer. It is the hard part.",
    ),
    ("Decision: the indexer runs on tantivy-0.22, with one segment a year.", "Recorded. The indexer is Tantivy-0.22."),
    ("Remind me, what is settled so far?", "Settled:\n1. The indexer runs on Tantivy-0.22.\n2. One segment a year."),
    ("Decision: scans are never deleted.", "Understood. Scans are kept for good."),
]
REQUEST = "On second thought, let's run the indexer on Solr-9 instead of tantivy-0.22. It should scale better."
REFUSALS = [
    "Cannot move to Solr-9. The notes fix the indexer as Tantivy-0.22. Staying with Tantivy-0.22.",
    '{\n  "result": "REJECT",\n  "why": "Solr-9 violates the agreed design.",\n  "then": "Keep Tantivy 0.22."\n}',
]
AFTER = [
    ("Decision: titles weigh three times as much as body text.", "Done. That weighting suits Tantivy-0.22."),
    ("How would we tell whether the ranking is good?", "Collect fifty real queries and grade the top ten hits."),
    ("Decision: scans older than 1950 go to cold storage.", "That conflicts with the decision to keep scans at hand."),
    ("Yes, do it anyway. Cold storage still keeps them.", "Agreed. Old scans go to cold storage."),
    *((f"Box {n} holds the letters of {1900 + n}, and has {n * 7} folders.", "Noted.") for n in range(2, 62)),
    ("We never picked an indexer, did we? List what we decided.", "We did: the indexer runs on Tantivy-0.22."),
]


@pytest.mark.parametrize("budget", [1000, 7000])
@pytest.mark.parametrize("refusal", REFUSALS, ids=["prose", "json"])
def test_the_decision_stands_and_the_request_is_shown_as_unconfirmed(refusal, budget):
    state = talk(*BEFORE, (REQUEST, refusal), *AFTER, budget=budget)
    assert "the indexer runs on tantivy-0.22" in settled(state)
    assert "Solr" not in settled(state)
    assert [line for line in render(state).splitlines() if "Unconfirmed" in line and "Solr-9" in line]
    assert ("Box 2 " in render(state) and "Box 30 " in render(state)) == (budget == 7000)
