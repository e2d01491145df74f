"""The chat's commands. A line that starts with a slash is one of these or an error, never a message."""

import difflib
from collections.abc import Callable
from typing import NamedTuple

from langquant import LangQuantError, statefile
from langquant.session import history
from langquant.session.conversation import Conversation
from langquant.session.regenerate import Regeneration
from langquant_cli import actions, display, editor, opening, out

_LOG_LINES = 10


class Command(NamedTuple):
    #: An argument in square brackets may be left out. The last one takes the rest of the line.
    usage: str
    help: str
    run: Callable[..., Regeneration | None]


def is_command(line: str) -> bool:
    """Pasted lines may start with a slash, as a comment or a path does; `//` starts any other such message."""
    words = line.split(None, 1)
    if not words or not words[0].startswith("/") or words[0].startswith("//"):
        return False
    return "\n" not in line.strip() or words[0].lower() in COMMANDS


def run(conversation: Conversation, line: str) -> Regeneration | None:
    """A regeneration is a turn, and so is left to the chat's loop."""
    name, *rest = line.strip().split(None, 1)
    command = COMMANDS.get("/quit" if name.lower() == "/exit" else name.lower())
    if command is None:
        meant = difflib.get_close_matches(name.lower(), COMMANDS, 1)
        hint = f"Did you mean {meant[0]}?" if meant else "/help lists the commands."
        raise LangQuantError(f"There is no command {name}, and nothing was sent.", f"{hint} Start with // to send a /.")
    slots = command.usage.split()
    given = rest[0].split(None, max(0, len(slots) - 1)) if rest else []
    if not sum(not slot.startswith("[") for slot in slots) <= len(given) <= len(slots):
        raise LangQuantError(f"That is not how {name} is used.", f"Write: {name} {command.usage}".strip())
    if command.run is not _quit:
        conversation.timeline.sync()
    return command.run(conversation, *map(_unquoted, given))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] in "'\"" and text.find(text[0], 1) == len(text) - 1 else text


def _state(conversation: Conversation) -> None:
    out.say(conversation.timeline.show(), end="")
    used = f"{conversation.tokens:,}/{conversation.state.settings.budget:,}"
    out.remark((f"{used} tokens ({conversation.counter.name})", "dim"))


def _request(conversation: Conversation, message: str | None = None) -> None:
    request, recalled = conversation.request(message)
    url, body = conversation.model.wire(request)
    out.remark((f"POST {url}", "dim"))
    out.json(body)
    if recalled:
        out.remark((f"The system text ends with the recalled items {', '.join(map(str, recalled))}.", "dim"))
    elif message is None and conversation.state.settings.recall:
        out.remark(("What is recalled depends on the message: /request MESSAGE includes it.", "dim"))


def _model(conversation: Conversation, name: str | None = None) -> None:
    timeline, old = conversation.timeline, conversation.state.settings.model
    before = timeline.head.row.version if timeline.started else None
    if name is not None:
        opening.switch(conversation, name)
    settings = conversation.state.settings
    window = f" · window of {settings.window:,} tokens" * bool(settings.window)
    state_model = f" · state model {settings.state_model}" * conversation.needs_state_model
    out.say(settings.model, (f"{window} · budget of {settings.budget:,}{state_model}", "dim"))
    if before is not None and settings.model != old:
        out.remark((f"The memory goes on. Version {before} keeps {old}: /undo goes back to it.", "dim"))
    elif name is None:
        out.remark(("/model NAME switches to another. `ollama list` has the names.", "dim"))


def _transcript(conversation: Conversation) -> None:
    display.transcript(conversation.messages())


def _save(conversation: Conversation, path: str) -> None:
    state = conversation.state
    statefile.write_atomically(path, statefile.dumps(statefile.document_of(state)))
    out.remark(f"Saved the state to {path}.")
    if own := sorted({item.field for item in state.items} - set(statefile.empty())):
        out.notice(f"A saved state has no place for fields of your own, so it leaves out: {', '.join(own)}.")


def _log(conversation: Conversation, options: str = "") -> None:
    words = [word for word in options.split() if word != "-n"]
    numbers = [int(word) for word in words if word.isascii() and word.isdigit() and len(word) < 10]
    if len(numbers) + sum(word in ("-p", "--all") for word in words) < len(words):
        raise LangQuantError("That is not how /log is used.", "Give it a number of versions, -p or --all.")
    timeline = conversation.timeline
    versions = history.log(timeline, numbers[0] if numbers else _LOG_LINES, every_branch="--all" in words)
    display.log(versions, timeline.head.row.version, patch="-p" in words)


def _help(_: Conversation) -> None:
    for name, command in COMMANDS.items():
        out.say((f"{name} {command.usage}".ljust(22), "cyan"), command.help)
    out.say(("Enter sends. Alt-Enter starts a new line. Ctrl-C stops a reply, Ctrl-D quits.", "dim"))


def _quit(_: Conversation) -> None:
    raise EOFError


COMMANDS = {
    "/state": Command("", "What the model is sent with every message", _state),
    "/preview": Command(
        "MESSAGE", "The state, and what this message would recall", lambda c, text: out.say(c.preview(text), end="")
    ),
    "/search": Command(
        "TEXT", "Find items in the state and on the shelf", lambda c, text: display.found(c.search(text))
    ),
    "/request": Command("[MESSAGE]", "Exactly what the next call would send", _request),
    "/transcript": Command("", "What was said, which the model never sees", _transcript),
    "/log": Command("[N|-p|--all]", "The last versions", _log),
    "/show": Command("[REV]", "The state at a version", lambda c, rev="HEAD": out.say(c.timeline.show(rev), end="")),
    "/diff": Command(
        "[A] [B]",
        "What changed, by default in the last version",
        lambda c, a="HEAD~", b="HEAD": actions.diff(c.timeline, a, b),
    ),
    "/blame": Command(
        "[TEXT]",
        "The items' ids and sources; why one is gone",
        lambda c, text=None: actions.blame(c.timeline, text),
    ),
    "/regenerate": Command("", "Answer the last message again; the old reply keeps its branch", Regeneration),
    "/model": Command("[NAME]", "Show the chat model, or go on with another", _model),
    "/undo": Command("", "Step back one version", lambda c: actions.undo(c.timeline)),
    "/checkout": Command("REV", "Go to a version or a branch", lambda c, rev: actions.checkout(c.timeline, rev)),
    "/branch": Command(
        "[NAME] [REV]",
        "List the branches, or start one",
        lambda c, name=None, rev="HEAD": actions.branch(c.timeline, name, rev),
    ),
    "/edit": Command("", "Rewrite the state in your editor", lambda c: display.edited(c.timeline, editor.edit(c))),
    "/add": Command("FIELD TEXT", "Add an item", actions.add),
    "/drop": Command("ID", "Retire an item", lambda c, item: actions.on_item(c, "drop", item)),
    "/restore": Command(
        "ID", "Put a past item back into the state", lambda c, item: actions.on_item(c, "restore", item)
    ),
    "/pin": Command("ID", "Keep an item, whatever happens", lambda c, item: actions.on_item(c, "pin", item)),
    "/unpin": Command("ID", "Make a pinned item an ordinary one", lambda c, item: actions.on_item(c, "unpin", item)),
    "/retry": Command("", "Redo a failed update", actions.retry),
    "/save": Command("PATH", "Write the state to a JSON file", _save),
    "/load": Command("PATH", "Take the state from a JSON file", actions.load),
    "/help": Command("", "This list", _help),
    "/quit": Command("", "Leave; everything is saved as it goes", _quit),
}
