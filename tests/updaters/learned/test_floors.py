"""Floors on wordings that the judge was not trained on. A failure shows totals only, so that the cases stay unread."""

from pathlib import Path

import pytest

CASES = Path(__file__).parents[3] / "benchmarks" / "cases"


@pytest.mark.live
@pytest.mark.parametrize(
    ("name", "recall", "stale", "passed"), [("held-out-loose", 0.96, 0.39, 58), ("held-out-misreadings", 0.95, 0.1, 59)]
)
def test_learned_scores_no_worse(cli, name, recall, stale, passed):
    done = cli("eval", CASES / f"{name}.jsonl", "--updater", "learned", "--recall", 0, "--json")
    (summary,) = done.json["summaries"]
    totals = {score: summary[score]["value"] for score in ("recall", "stale")} | {"passed": summary["passed"]}
    assert totals["recall"] >= recall
    assert totals["stale"] <= stale
    assert totals["passed"] >= passed
