"""Floors on wordings that `rules` was not tuned on. A failure shows totals only, so that the cases stay unread."""

from pathlib import Path

import pytest

CASES = Path(__file__).parents[3] / "benchmarks" / "cases"


@pytest.mark.parametrize(
    ("name", "fidelity", "recall", "stale", "passed"),
    [("held-out-probes", 0.89, 0.99, 0.54, 110), ("held-out-changes", 0.70, 0.99, 0.94, 65)],
)
def test_rules_scores_no_worse(cli, name, fidelity, recall, stale, passed):
    (summary,) = cli("eval", CASES / f"{name}.jsonl", "--updater", "rules", "--json").json["summaries"]
    totals = {score: summary[score]["value"] for score in ("fidelity", "recall", "stale")}
    totals["passed"] = summary["passed"]
    assert totals["fidelity"] >= fidelity
    assert totals["recall"] >= recall
    assert totals["stale"] <= stale
    assert totals["passed"] >= passed
