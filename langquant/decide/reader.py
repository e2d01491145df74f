"""What `decide` asks about language. It knows none itself: it is handed a reader, as it is handed a counter."""

from typing import Protocol

from langquant.state import Exchange, Item, Span, State


class Meaning(Protocol):
    """One exchange, as read against the state that it was made on."""

    # What the user said

    @property
    def statements(self) -> list[Span]:
        """The user's sentences that can settle something."""

    @property
    def user_accepts(self) -> bool:
        """Whether the user takes up something that was offered."""

    @property
    def asks_to_forget(self) -> bool:
        """Whether the user asks to have something forgotten, or not remembered at all."""

    def is_statement(self, text: str) -> bool:
        """Whether the user's `statements` bear out `text`."""

    def backs(self, said: str, text: str) -> bool:
        """Whether `said` bears out the paraphrase `text`."""

    def turns_around(self, text: str) -> bool:
        """Whether `text` affirms what the user denied, as "use Redis" does with "do not use Redis"."""

    def takes_up(self, text: str, offer: Item) -> bool:
        """Whether `text` paraphrases `offer` as the user has just accepted it."""

    def withdrawal(self, item: Item) -> str:
        """The sentence with which the user takes `item` back or asks for something in its place; else nothing."""

    def supersedes(self, text: str, item: Item, *, alone: bool) -> bool:
        """Whether the user's `text` can take the place of `item`; `alone` if nothing else was proposed to go."""

    # What the reply refused

    @property
    def reply_objects(self) -> bool:
        """Whether the reply refuses anything, outright or by keeping to something else."""

    def is_defended(self, item: Item) -> bool:
        """Whether the reply refuses to change `item`, outright or by keeping to it."""

    def rival(self, text: str) -> Item | None:
        """The settled item that the refusing reply defends against `text`, if there is one."""

    def is_turned_down(self, text: str) -> bool:
        """Whether the reply refuses `text` as a change, though the state does not hold what it would change."""

    # What becomes of a change that waits

    def stands_by(self, waiting: Item) -> bool:
        """Whether the user repeats or confirms the change that waits."""

    def gives_up(self, waiting: Item) -> bool:
        """Whether the user lets the change that waits go."""

    def restates(self, text: str, waiting: Item) -> bool:
        """Whether `text` asks for what `waiting` asks for, and with the same sign."""

    def adds_nothing(self, text: str, won: Item) -> bool:
        """Whether the user's `text` only presses the change that has just won."""

    def objects(self, text: str, won: Item) -> bool:
        """Whether the assistant's `text` is a refusal, or names what the user has just overruled."""

    # What a text says by itself

    def withdraws(self, text: str) -> bool:
        """Whether `text` takes something back."""

    def revises(self, text: str) -> bool:
        """Whether `text` says that it changes something."""

    def has_relative_date(self, text: str) -> bool:
        """Whether `text` has a date such as "tomorrow", which needs the day on which it was said."""

    def rewords(self, text: str, other: str) -> bool:
        """Whether one of the two says all that the other does, and little more."""

    def covers(self, text: str, other: str) -> bool:
        """Whether `text` says all that `other` does."""


class Reader(Protocol):
    """Each turn's event records the `name` and `version` of its reader."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def read(self, state: State, exchange: Exchange) -> Meaning: ...
