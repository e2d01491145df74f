"""Lets the user rewrite the state in their editor. Whatever goes wrong, their text is kept."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from langquant import LangQuantError, statefile
from langquant.session.conversation import Conversation
from langquant.session.history import Version
from langquant_cli import out
from langquant_cli.flags import respelled

# Always two lines, so that the line which an error names is the line in the editor.
_HEADER = "// Save and close to apply this state. An empty file cancels.\n// {}\n"
_COMMENTS = re.compile(rb"\A(?:\xef\xbb\xbf)?(?:[ \t]*//[^\n]*\n)*")


def edit(conversation: Conversation) -> Version | None:
    conversation.begin()
    own = tuple(field.name for field in conversation.state.settings.fields)
    before = statefile.document_of(conversation.state, own)
    descriptor, name = tempfile.mkstemp(prefix="langquant-", suffix=".jsonc")
    os.close(descriptor)
    path, note, text = (
        Path(name),
        "Lines that you leave alone keep their source and pin.",
        statefile.dumps(before).encode(),
    )
    original = text
    try:
        while True:
            path.write_bytes(_HEADER.format(note).encode() + text)
            _run_editor(path)
            last, text = text, _COMMENTS.sub(b"", path.read_bytes())
            try:
                after = statefile.parse(b"\n\n" + text, "The state", own) if text.strip() else before
                version = conversation.merge(before, after)
            except LangQuantError as error:
                if text == last:
                    raise
                note = f"ERROR: {out.one_line(respelled(str(error)))} (Close without a change to give up.)"
            else:
                path.unlink()
                return version
    except LangQuantError as error:
        if _COMMENTS.sub(b"", path.read_bytes()) == original:
            path.unlink()
            raise
        raise LangQuantError(error.message, f"Nothing was changed. Your text is in {path}.") from error


def _run_editor(path: Path) -> None:
    windows = sys.platform == "win32"
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if windows else "vi")
    try:
        subprocess.run(f'{editor} "{path}"' if windows else [*shlex.split(editor), str(path)], check=True)
    except subprocess.CalledProcessError as error:
        raise LangQuantError(f"The editor ended with status {error.returncode}.", "Nothing was changed.") from error
    except (OSError, ValueError) as error:
        raise LangQuantError(f"Cannot start the editor '{editor}': {error}.", "Set EDITOR to yours.") from error
