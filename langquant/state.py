"""What a model remembers, as frozen values. These structs are also the stored format: see docs/store.md."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

#: Fields that hold at most one item. They head the scaffold and are never evicted.
HEADER_FIELDS = ("role", "style", "goal")
LIST_FIELDS = ("subgoals", "decisions", "facts", "artifacts", "constraints", "open_threads", "uncertainties")
BUILTIN_FIELDS = (*HEADER_FIELDS, *LIST_FIELDS, "vocabulary")
#: Fields that only the user's word can fill or change.
SETTLED_FIELDS = ("decisions", "constraints")
#: Fields that follow the user's word alone.
GUARDED_FIELDS = (*HEADER_FIELDS, *SETTLED_FIELDS)

DEFAULT_MODEL = "qwen3.5:9b"
DEFAULT_STATE_MODEL = "qwen3.5:4b"
DEFAULT_UPDATER = "learned"
DEFAULT_BUDGET = 7000
#: The name of the counter that stands in where no tokenizer can be had.
ESTIMATE = "estimate"

#: The origin of an edit that a program made, and what its items have in place of an updater's name.
AGENT = "agent"

Speaker = Literal["user", "assistant"]
Layout = Literal["journal", "sections"]
#: Why an item is on the shelf: it is still true, it is an earlier version of an artifact, or it was corrected.
Standing = Literal["shelved", "earlier", "outdated"]
#: Start and end of a piece of one message, in code points.
Span = tuple[int, int]


class Exchange(Struct, frozen=True):
    """One message and its reply. `day` is the ISO date on which they were said, or empty if unknown."""

    user: str
    assistant: str
    day: str = ""
    #: What tools returned between the two. It is for `decide` to shelve, and not for an updater to keep.
    tool: str = ""

    def said_by(self, speaker: Speaker | Literal["tool"]) -> str:
        return self.user if speaker == "user" else self.tool if speaker == "tool" else self.assistant


class Source(Struct, frozen=True, omit_defaults=True):
    """Where an item came from. Without `spans` it is no quotation; unless `supported`, nobody said its like."""

    turn: int
    speaker: Literal["user", "assistant", "tool", "hand"]
    updater: str = ""
    spans: tuple[Span, ...] = ()
    supported: bool = True


class Waiting(Struct, frozen=True):
    """A change that the reply refused: the field it goes to and the items it replaces, once the user insists."""

    field: str
    replaces: tuple[int, ...]


class Item(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """One thing remembered. The first source is that of the text; a later one is the user accepting it."""

    id: int
    field: str
    text: str
    sources: tuple[Source, ...]
    value: float = 1.0
    pinned: bool = False
    #: In the vocabulary, the term that `text` explains.
    term: str = ""
    #: For a short-lived item, the turn whose event removes it.
    expires: int | None = None
    #: For a text with a relative date, the ISO date on which it was said.
    day: str = ""
    #: For a replacement, the id of the first item in its line of replacements.
    root: int | None = None
    waiting: Waiting | None = None

    @property
    def full_text(self) -> str:
        return f"{self.term}: {self.text}" if self.term else self.text


class Shelved(Struct, frozen=True):
    """An item that has left the state, and may come back for a message that needs it."""

    item: Item
    standing: Standing = "shelved"


class Field(Struct, frozen=True, forbid_unknown_fields=True):
    """A list field of the user's own. Items of a lower `rank` are evicted first; facts have rank 1."""

    name: str
    description: str
    rank: int = 1


class Settings(Struct, frozen=True, kw_only=True):
    """How a session runs. Every value is stored, so a default that changes never changes a stored session."""

    model: str = DEFAULT_MODEL
    state_model: str = DEFAULT_STATE_MODEL
    #: A new session gets `DEFAULT_UPDATER`. This one is what the first event of a stored session is compared with.
    updater: str = "select"
    budget: int = DEFAULT_BUDGET
    layout: Layout = "journal"
    fields: tuple[Field, ...] = ()
    temperature: float = 0.7
    seed: int | None = None
    #: The tokenizer that the user named; empty for the chat model's own.
    tokenizer: str = ""
    #: The name of the counter in use, which follows from `tokenizer` and `model`.
    counter: str = ESTIMATE
    #: The window that the user asked for; 0 to size it from the budget.
    num_ctx: int = 0
    #: The window in use, which follows from `num_ctx` and the model; 0 until a model has been met.
    window: int = 0
    #: The most tokens of the budget that go to recalled items. Sessions of format 1 have none stored, and so 0.
    recall: int = 0

    @property
    def recall_room(self) -> int:
        """The tokens that are kept free for recalled items. However `recall` is set, the state keeps half."""
        return min(self.recall, self.budget // 2)


def default_recall(budget: int) -> int:
    """Recalled items are read anew for each message, and more than 800 tokens of them are seldom to the point."""
    return min(budget // 3, 800)


class State(Struct, frozen=True, kw_only=True):
    """The items in order of birth, with the settings that they are held under."""

    items: tuple[Item, ...] = ()
    turn: int = 0
    settings: Settings = Settings()
    next_id: int = 1

    @property
    def fields(self) -> tuple[str, ...]:
        return (*BUILTIN_FIELDS, *(field.name for field in self.settings.fields))


def with_items(state: State, shelved: Sequence[Item]) -> State:
    """`state` as an updater sees it: with some items from the shelf in their places, as lasting ones."""
    if not shelved:
        return state
    items = (*state.items, *(replace(item, expires=None, pinned=False) for item in shelved))
    return replace(state, items=tuple(sorted(items, key=lambda item: item.id)))
