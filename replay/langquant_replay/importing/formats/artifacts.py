"""The documents that an assistant writes through a tool. Each stands whole in the reply that made or changed it."""

import re

from msgspec import Struct

_PROSE = ("markdown", "md", "document")
#: Updaters tell one block of code from another by the file that it names, so an artifact is given one.
_SUFFIXES = {"python": "py", "javascript": "js", "typescript": "ts", "react": "jsx", "rust": "rs", "bash": "sh"}
#: A later version in the chat is known for one only if it names the same language.
_LANGUAGES = {suffix: language for language, suffix in _SUFFIXES.items() if language != "react"}


class _Document(Struct):
    title: str
    language: str = ""
    text: str = ""

    def shown(self) -> str:
        title = " ".join(self.title.split())
        if self.language in _PROSE:
            # A quotation is read as one piece of work. In a fence it would be code, which a rewrite does not replace.
            heading = "" if self.text.lstrip().startswith("#") else f"# {title}\n\n"
            return "\n".join(f"> {line}".rstrip() for line in f"{heading}{self.text.strip()}".splitlines())
        if not re.fullmatch(r"\S+\.\w{1,5}", title):
            suffix = _SUFFIXES.get(self.language) or (self.language if 1 < len(self.language) < 6 else "txt")
            title = "_".join(re.findall(r"\w+", title)) + f".{suffix}"
        return fenced(title, self.text, _LANGUAGES.get(self.language, self.language))


class Artifacts:
    """Those of one conversation, as they stand. Each method gives the block that shows its result."""

    def __init__(self) -> None:
        self._documents: dict[str, _Document] = {}

    def write(self, key: str, text: str, title: str = "", language: str = "") -> str:
        old = self._documents.get(key, _Document(key))
        self._documents[key] = new = _Document(title or old.title, language or old.language, text)
        return new.shown()

    def edit(self, key: str, old: str, new: str, count: int = 1) -> str | None:
        """None if the export does not hold the text that is changed, as when a command wrote it."""
        document = self._documents.get(key)
        if not (document and old and old in document.text):
            return None
        return self.write(key, document.text.replace(old, new, count))

    def excerpt(self, key: str, new: str) -> str:
        """What can be shown of an edit that could not be made."""
        document = self._documents.get(key, _Document(key))
        return fenced(f"A changed part of {document.title}", new, document.language) if new.strip() else ""


def fenced(title: str, text: str, language: str = "") -> str:
    """An updater takes a fenced block for something handed over, and not for its speaker's own word."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    language = re.sub(r"[^\w+#-]", "", language)
    return f"{' '.join(title.split())}:\n{fence}{language}\n{text.strip(chr(10))}\n{fence}"
