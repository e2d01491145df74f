"""How versions, changes, lives and messages read on a screen. The commands and the chat share it."""

import shutil
from collections.abc import Container, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from langquant.session.archive import Timeline
from langquant.session.history import Change, Life, Version
from langquant_cli import out
from langquant_cli.flags import respelled
from langquant_cli.out import Piece, one_line

if TYPE_CHECKING:
    from langquant.session.archive import Message

_GAINED, _CHANGED, _LOST = ("+", "green"), ("~", "yellow"), ("-", "red")
_SIGNS = {"add": _GAINED, "retire": _LOST, "evict": _LOST, "expire": _LOST, "remove": _LOST}
_SPEAKERS = {"user": "said by the user", "assistant": "said by the assistant", "hand": "written by hand"}


def when(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M")


def tokens(version: Version) -> str:
    estimate = " (estimate)" if version.estimated else ""
    return f"{version.tokens:,}/{version.budget:,} tokens{estimate}"


def gist(version: Version, room: int) -> str:
    """What a version gained, changed and lost, in about `room` characters. Short-lived items are not news."""
    news = [change for change in version.changes if not change.short_lived]
    if version.failure or not news:
        return "update failed" if version.failure else "no change"
    groups: dict[str, list[str]] = {}
    for change in news:
        sign = {"evict": "evicted", "pin": "pinned", "unpin": "unpinned"}.get(change.op)
        text = f"{change.field} {change.text}" if change.op == "set" else change.text
        groups.setdefault(sign or _SIGNS.get(change.op, _CHANGED)[0], []).append(text)
    share = max(24, room // len(groups) - 12)
    more = {sign: f" (and {len(texts) - 1} more)" if len(texts) > 1 else "" for sign, texts in groups.items()}
    return "  ".join(
        f"{sign} {one_line(texts[0], share - len(more[sign]) + 8)}{more[sign]}" for sign, texts in groups.items()
    )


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
            changes(version.changes, indent="    ")
            notes = (("failed", version.failure), ("rules stood in", version.stand_in))
            for label, note in (*notes, *(("refused", reason) for reason in version.refused)):
                if note:
                    out.say((f"    ! {label}: {respelled(note)}", "yellow"))


def changes(listed: Sequence[Change], indent: str = "") -> None:
    for change in listed:
        text = change.text if change.old_text is None else f"{change.old_text or '(none)'} → {change.text or '(none)'}"
        notes = [change.op if change.op in ("retire", "evict", "expire", "pin", "unpin") else "", change.reason]
        if change.op in ("add", "replace"):
            notes = ["assistant" * (change.speaker == "assistant"), "short-lived" * change.short_lived]
        note = ", ".join(filter(None, notes))
        label = f" {change.field}: " if change.id is None else f" [{change.id}] {change.field}: "
        body = text.replace("\n", f"\n{indent}  | ")
        out.say(indent, _SIGNS.get(change.op, _CHANGED), (label, "dim"), body, (f"  ({note})" if note else "", "dim"))


def lives(found: Sequence[Life], sought: str | None) -> None:
    if not found and sought is None:
        out.remark("The state holds no items.")
    elif not found:
        out.remark("No item on this branch ever held that text. If it was said, the updater did not keep it.")
    for life in found:
        flags = " (pinned)" * life.pinned + " (short-lived)" * life.short_lived
        text: Piece = (life.text.replace("\n", "\n  | "), "" if life.removed is None else "dim")
        out.say((f"[{life.id}]", "yellow"), (f" {life.field}: ", "cyan"), text, (flags, "dim"))
        origin = [f"turn {life.turn}", _SPEAKERS[life.speaker] if life.supported else "not supported by the exchange"]
        origin += [f"accepted by the user in turn {life.accepted_turn}"] * (life.accepted_turn is not None)
        origin += [f"kept by {life.updater}"] * bool(life.updater) + [f"version {life.added}"]
        out.say((f"    {', '.join(origin)}", "dim"))
        if life.replaces:
            out.say(("    in place of: ", "dim"), one_line(life.replaces))
        if life.removed is not None:
            why = f"by: {one_line(life.replaced_by)}" if life.replaced_by else f"({life.detail})" * bool(life.detail)
            out.say((f"    {life.reason} in turn {life.removed_turn}, version {life.removed} ", "red"), why)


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
