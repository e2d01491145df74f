"""What an updater is given and what it hands back. Updaters only propose: `decide` has the last word."""

from typing import Any, Protocol

from msgspec import Struct

from langquant.state import Exchange, Span, Speaker, State


class Keep(Struct, frozen=True, tag="keep"):
    """Propose a new item."""

    field: str
    text: str
    #: Who said it, and where. Without spans, `decide` looks for the text in the exchange itself.
    speaker: Speaker = "user"
    spans: tuple[Span, ...] = ()
    #: What the item is worth when the state is full; an ordinary fact is worth 1.
    value: float = 1.0
    #: The ids of the items that this one supersedes.
    replaces: tuple[int, ...] = ()
    #: The id of the assistant's item that the user accepted. `text` is from that item, `spans` are the user's words.
    #: With the same id in `replaces`, it may be a fact of the user's, which a correction cuts down to `text`.
    accepts: int | None = None
    #: For a short-lived item, the number of later turns that see it. Then it is shelved, unless its `value` is 0.
    lifetime: int | None = None
    #: In the vocabulary, the term that `text` explains.
    term: str = ""
    #: The id of the item that `text` is a new version of. Each of its lines is from that item or from `spans`. An item
    #: of the user needs the user's `spans`, and may have "…" for struck words and "→" before the new ones.
    amends: int | None = None


class Drop(Struct, frozen=True, tag="drop"):
    """Propose to retire an item. `spans` are the words of the user that withdraw it, if any."""

    id: int
    spans: tuple[Span, ...] = ()
    #: The item is still true, and only leaves the state for the shelf.
    shelve: bool = False


class Proposal(Struct, frozen=True):
    changes: tuple[Keep | Drop, ...] = ()
    #: Why `rules` made this proposal in place of the updater that was asked. It must not quote the exchange.
    stand_in: str = ""


class Tools(Protocol):
    """All that an updater may use beside the state and the exchange."""

    def count(self, text: str) -> int:
        """The tokens of `text`, counted as the budget is."""

    def ask(self, system: str, prompt: str, *, schema: dict[str, Any] | None = None, max_tokens: int = 512) -> str:
        """The state model's whole answer, held to the JSON `schema`. A failed or cut-off call raises `ModelError`."""


class Updater(Protocol):
    """Keeps nothing between calls. `version` changes whenever the same input could give another request."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal: ...
