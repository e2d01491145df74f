"""Checks what a chat would need, and changes nothing."""

from contextlib import closing

import typer

from langquant_cli import opening, out
from langquant_cli.flags import respelled
from langquant_cli.options import Choices, Json, Place, Servers


def doctor(place: Place, choices: Choices, servers: Servers, as_json: Json = False) -> None:
    """Check the store, the server, the models and the tokenizer, for the last session's settings or those given."""
    with out.progress() as progress, closing(servers.equipment(progress)) as equipment:
        checks = opening.archive_at(place).check_up(place.session, choices.given(), equipment)
    for check in checks:
        check.detail, check.hint = respelled(check.detail), respelled(check.hint)
    if as_json:
        out.json(checks)
    else:
        for check in checks:
            out.say(("ok    ", "green") if check.ok else ("FAIL  ", "red"), f"{check.name:<12} {check.detail}")
            if check.hint:
                out.say((f"{'':19}{check.hint}", "cyan"))
    if not all(check.ok for check in checks):
        raise typer.Exit(1)
