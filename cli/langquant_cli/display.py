"""How versions, changes, lives and messages read on a screen. The commands and the chat share it."""

import shutil
from collections.abc import Container, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from langquant.session.archive import Timeline
from langquant.session.history import AGENT, Change, Found, Life, Version
from langquant_cli import out
from langquant_cli.flags import respelled
from langquant_cli.gist import gist
from langquant_cli.out import Piece, one_line

if TYPE_CHECKING:
    from langquant.session.archive import Message

_GAINED, _CHANGED, _LOST = ("+", "green"), ("~", "yellow"), ("-", "red")
_SIGNS = {"add": _GAINED, "retire": _LOST, "evict": _LOST, "expire": _LOST, "remove": _LOST}
_SIGNS |= {"shelve": ("+", "dim"), "recall": ("<", "cyan")}
_PLACES = {
    "state": "in the state",
    "shelved": "on the shelf",
    "earlier": "on the shelf as an earlier version",
    "outdated": "on the shelf as outdated",
    "gone": "gone",
}
#: A search shows this much of each item.
_SHOWN = 300
_SPEAKERS = {
    "user": "said by the user",
    "assistant": "said by the assistant",
    "tool": "returned by a tool",
    "hand": "written by hand",
}


def when(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M")


def tokens(version: Version) -> str:
    estimate = " (estimate)" if version.estimated else ""
    return f"{version.tokens:,}/{version.budget:,} tokens{estimate}"


def turn_line(version: Version, retry: str, explained: Container[str] = ()) -> None:
    """The one quiet line after a turn, and a louder one if something needs the user and is not `explained` yet."""
    used = tokens(version)
    used = f"rules stood in · {used}" if version.stand_in else used
    out.remark((f"{gist(version, shutil.get_terminal_size().columns - len(used) - 3)} · {used}", "dim"))
    if version.failure:
        out.notice(f"The reply is kept, but the state was not updated. {version.failure} Redo it with {retry}.")
    elif version.stand_in and version.stand_in not in explained:
        out.notice(f"The rules updater stood in. {version.stand_in}")


def edited(timeline: Timeline, version: Version | None) -> None:
    if version is None:
        out.remark("Nothing changed.")
        return
    changes(version.changes)
    if version.origin == "restore":
        copy, *rest = version.changes
        displaced = ", ".join(f"[{it.id}]" for it in rest if it.op == "retire" and it.text != copy.text)
        instead = f", in the place of {displaced}" * bool(displaced)
        out.remark(f"Item {copy.old_id} is back in the state as [{copy.id}]{instead}.")
    out.remark((f"Version {version.version} of '{timeline.name}' · {tokens(version)}", "dim"))


def log(versions: Sequence[Version], head: int, *, patch: bool) -> None:
    digits = len(str(max((version.version for version in versions), default=0)))
    columns = shutil.get_terminal_size((140, 24)).columns
    for version in versions:
        names = ["HEAD"] * (version.version == head) + list(version.branches)
        fork = f"from {version.parent} " if version.parent not in (None, version.version - 1) else ""
        marks = f"({', '.join(names)}) " * bool(names) + fork
        what = f"  {when(version.time)}  turn {version.turn}  {version.origin:<9} "
        if patch:
            summary = " · ".join(filter(None, (version.updater, tokens(version))))
        else:
            summary = "" if version.parent is None else gist(version, columns - digits - len(what) - len(marks))
        what = what if marks or summary else what.rstrip()
        out.say((f"{version.version:>{digits}}", "yellow"), (what, "dim"), (marks, "cyan"), summary)
        if patch:
            changes((*version.recalled, *version.changes), indent="    ")
            notes = (("failed", version.failure), ("rules stood in", version.stand_in))
            for label, note in (*notes, *(("refused", reason) for reason in version.refused)):
                if note:
                    out.say((f"    ! {label}: {respelled(note)}", "yellow"))


def changes(listed: Sequence[Change], indent: str = "") -> None:
    for change in listed:
        same = change.old_text is None or (change.old_text == change.text and change.id is not None)
        text = change.text if same else f"{change.old_text or '(none)'} → {change.text or '(none)'}"
        # A recalled item is listed whole where it was added.
        body = one_line(text, 100) if change.op == "recall" else text.replace("\n", f"\n{indent}  | ")
        label = f" {change.field}: " if change.id is None else f" [{change.id}] {change.field}: "
        note = ", ".join(filter(None, _notes(change)))
        out.say(indent, _SIGNS.get(change.op, _CHANGED), (label, "dim"), body, (f"  ({note})" if note else "", "dim"))


def _notes(change: Change) -> list[str]:
    now = f"now {_PLACES[change.place]}" if change.place not in (None, "gone") else ""
    if change.op not in ("add", "replace"):
        op = {"recall": "recalled", "set": "", "remove": "", "shelve": ""}.get(change.op, change.op)
        return [op + " from the shelf" * change.from_shelf, change.reason, now]
    notes = [change.speaker * (change.speaker in ("assistant", "tool")), "short-lived" * change.short_lived]
    if change.old_text == change.text:
        return [*notes, f"was [{change.old_id}]"]
    if change.op == "add":
        return [*notes, "from the shelf" * change.from_shelf]
    return [*notes, now and f"{'shelved ' * change.from_shelf}[{change.old_id}] is {now}"]


def found(hits: Sequence[Found]) -> None:
    if not hits:
        out.remark("Nothing in the state or on the shelf is close to that. `blame TEXT` also finds dropped items.")
    for hit in hits:
        out.say((f"[{hit.id}]", "yellow"), (f" {hit.field}: ", "cyan"), one_line(hit.text, _SHOWN))
        out.say((f"    {_PLACES[hit.place]}; turn {hit.turn}, {_SPEAKERS[hit.speaker]}", "dim"))


def lives(found: Sequence[Life], sought: str | None) -> None:
    if not found and sought is None:
        out.remark("The state holds no items.")
    elif not found:
        out.remark("No item on this branch ever held that text. If it was said, the updater did not keep it.")
    for life in found:
        flags = " (pinned)" * life.pinned + " (short-lived)" * life.short_lived
        text: Piece = (life.text.replace("\n", "\n  | "), "" if life.removed is None else "dim")
        out.say((f"[{life.id}]", "yellow"), (f" {life.field}: ", "cyan"), text, (flags, "dim"))
        said = "written by an agent" if life.updater == AGENT else _SPEAKERS[life.speaker]
        origin = [f"turn {life.turn}", said if life.supported else "not supported by the exchange"]
        origin += [f"accepted by the user in turn {life.accepted_turn}"] * (life.accepted_turn is not None)
        origin += [f"kept by {life.updater}"] * (life.updater not in ("", AGENT)) + [f"version {life.added}"]
        out.say((f"    {', '.join(origin)}", "dim"))
        if life.replaces and life.replaces != life.text:
            out.say(("    in place of: ", "dim"), one_line(life.replaces))
        for fate in life.fates:
            why = f"({fate.detail})" * bool(fate.detail)
            if fate.replaced_by:
                why = f"as [{fate.successor}]" if fate.replaced_by == life.text else f"by: {one_line(fate.replaced_by)}"
            verb = "renewed" if fate.reason == "replaced" and fate.replaced_by == life.text else fate.reason
            out.say((f"    {verb} in turn {fate.turn}, version {fate.version} ", "red"), why)
        if life.recalled:
            turns = f"turn{'s' * (len(life.recalled) > 1)} {', '.join(map(str, life.recalled))}"
            out.say((f"    recalled in {turns}", "dim"))
        if sought is not None:
            out.say((f"    now {_PLACES[life.place]}", "dim"))


def position(timeline: Timeline) -> None:
    head = timeline.head
    where = f"on '{head.branch}'" if head.branch else "on no branch; going on from here starts one"
    out.remark(f"The session '{timeline.name}' is at version {head.row.version} (turn {head.row.turn}), {where}.")


def branches(timeline: Timeline) -> None:
    for name, version in timeline.log.branches(timeline.id).items():
        current = name == timeline.head.branch
        out.say("* " if current else "  ", (name, "green" if current else ""), (f"  version {version}", "dim"))


def transcript(messages: Sequence["Message"]) -> None:
    if not messages:
        out.remark("The transcript has no messages of this branch.")
    for message in messages:
        if message.content or message.status != "whole":
            turn = "not in the state" if message.turn is None else f"turn {message.turn}"
            status = "" if message.status == "whole" else f", {message.status}"
            out.say((message.role, "bold"), (f"  {turn}, {when(message.time)}{status}", "dim"))
            out.say(message.content, end="\n\n")
