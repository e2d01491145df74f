"""A comparison as the rows of a table, for a terminal or a page."""

from langquant_replay.comparing.run import Comparison, Share


def measures(comparison: Comparison) -> list[tuple[str, list[str]]]:
    """The table's rows: a label and a cell for each side. A row that is unknown for every side is left out."""
    columns = [
        {
            "Version": f"{side.version} (turn {side.turn:,})",
            "Updater": side.updater,
            "Fidelity": _share(side.fidelity),
            "Recall": _share(side.recall),
            "Stale": _share(side.stale),
            "Score": None if side.score is None else f"{side.score:.2f}",
            "Lines of replies held": _share(side.lines_held),
            "  lines on the shelf instead": _share(side.lines_shelved),
            "  lines lost": _share(side.lines_lost),
            "Stated values held": _share(side.held),
            "  values on the shelf instead": _share(side.shelved),
            "  values lost": _share(side.lost),
            "Agrees with your edits": _share(side.agreement),
            "Items": f"{side.items:,}",
            "  supported by their source": _share(side.supported),
            "  duplicates": f"{len(side.duplicates):,}",
            "  in this one only": f"{len(side.only_here):,}",
            "Items on the shelf": f"{side.shelved_items:,}",
            "Differs from the first": at and ("never" if side.diverges is None else f"from turn {side.diverges:,}"),
            "Tokens (estimate)" if any(it.estimated for it in comparison.sides) else "Tokens": (
                f"{side.tokens:,} of {side.budget:,}"
            ),
            "  mean over the turns": f"{side.mean_tokens:,}",
            "  kept free for recall": f"{side.recall_room:,}",
            "Evictions": f"{side.evictions:,}",
            "Update time": f"{side.seconds:,.1f} s",
            "State model's tokens": None if side.model_tokens is None else f"{side.model_tokens:,}",
            "Failed updates": f"{side.failures:,}",
            "Rules stood in": f"{side.stand_ins:,}",
            "Changes refused": f"{side.refused:,}",
        }
        for at, side in enumerate(comparison.sides)
    ]
    rows = ((label, [column[label] for column in columns]) for label in columns[0])
    return [(label, [str(cell or "-") for cell in cells]) for label, cells in rows if any(cells)]


def _share(share: Share | None) -> str | None:
    return f"{share.count / share.of:.0%} ({share.count:,}/{share.of:,})" if share and share.of else None
