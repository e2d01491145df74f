"""`LangQuantSession`: the Python face of a conversation, a superset of the original's."""

import functools
import logging
import os
from collections.abc import AsyncGenerator, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from langquant import statefile
from langquant.compat import ConversationState, fill, plain_document
from langquant.downloads import PathLike
from langquant.errors import LangQuantError, StoreError
from langquant.models.base import Endpoints
from langquant.models.equipment import Equipment
from langquant.session import history
from langquant.session.conversation import Conversation, Reply
from langquant.session.erase import Erasure, erase
from langquant.session.history import Change, Found, Life, Version
from langquant.session.timeline import Rev, Timeline
from langquant.session.verify import Verdict, verify
from langquant.settings import read_schema
from langquant.state import Layout, State
from langquant.text import storable
from langquant_store import query as views
from langquant_store.store import Store

if TYPE_CHECKING:
    from langquant.session.awaiting import Awaiting

_LOG = logging.getLogger("langquant")
_DEFAULTS = Endpoints()


class _Setting:
    """A session's setting, read and assigned as a plain attribute, as in the original."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, session: "LangQuantSession", owner: type) -> Any:
        return getattr(session._conversation.state.settings, self._name) if session else self

    def __set__(self, session: "LangQuantSession", value: Any) -> None:
        with session._use() as conversation:
            conversation.choose(**{self._name: value})


class LangQuantSession:
    """A conversation in which the model sees only a bounded state and the current message.

    A setting left at `None` is the one that the stored session remembers, or else the default: qwen3.5:9b,
    qwen3.5:4b, 7,000 tokens, the `learned` updater (`select`, if a state model is named) and the `journal` layout.
    Without `store`, nothing is written to disk. Notices, such as a failed update, are warnings of the `langquant`
    logger. Use one from one thread at a time.
    """

    main_model = _Setting("model")
    state_model = _Setting("state_model")
    approx_token_budget = _Setting("budget")
    updater = _Setting("updater")
    recall = _Setting("recall")

    def __init__(
        self,
        main_model: str | None = None,
        state_model: str | None = None,
        approx_token_budget: int | None = None,
        ollama_url: str = _DEFAULTS.ollama_url,
        *,
        store: PathLike | None = None,
        session: str | None = None,
        updater: str | None = None,
        recall: int | None = None,
        layout: Layout | None = None,
        tokenizer: PathLike | None = None,
        schema: PathLike | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        num_ctx: int | None = None,
        base_url: str = "",
        api_key: str = "",
        timeout: float = _DEFAULTS.timeout,
    ) -> None:
        endpoints = Endpoints(ollama_url=ollama_url, base_url=base_url, api_key=api_key, timeout=timeout)
        opened = Store(None if store is None else Path(store), StoreError)
        self._conversation = Conversation(opened, session, Equipment(endpoints), _LOG.warning)
        self._explained = ""
        self._reply: Reply | None = None
        self._conversation.choose(
            model=main_model,
            state_model=state_model,
            budget=approx_token_budget,
            updater=updater,
            recall=recall,
            layout=layout,
            tokenizer=None if tokenizer is None else os.fspath(tokenizer),
            fields=None if schema is None else read_schema(Path(schema)),
            temperature=temperature,
            seed=seed,
            num_ctx=num_ctx,
        )
        #: The state as plain lists. A change to it, or another one put here, becomes an edit before the next use.
        self.state = ConversationState()
        self._stored_said: list[dict[str, str]] = []
        self._said: list[dict[str, str]] = []
        self._publish()

    @property
    def name(self) -> str:
        return str(self._timeline().name)

    @property
    def ollama_url(self) -> str:
        return self._conversation.equipment.endpoints.ollama_url

    @ollama_url.setter
    def ollama_url(self, url: str) -> None:
        equipment = self._conversation.equipment
        equipment.close()
        equipment.endpoints = replace(equipment.endpoints, ollama_url=url)

    @property
    def transcript(self) -> list[dict[str, str]]:
        """The answered exchanges of the current branch. As in the original, the list is the caller's to change.

        No such change is stored or sent. It lasts while turns are added, and ends with a move to another line.
        """
        with self._use() as conversation:
            said = conversation.messages()
        stored = [{"role": m.role, "content": m.content} for m in said if m.status not in ("partial", "unanswered")]
        known = len(self._stored_said)
        if stored[:known] != self._stored_said:
            self._said.clear()
            known = 0
        self._said.extend(map(dict, stored[known:]))
        self._stored_said = stored
        return self._said

    @transcript.setter
    def transcript(self, messages: list[dict[str, str]]) -> None:
        self.show_transcript()
        self._said = messages

    def configure(
        self, role: str = "", style: str = "", goal: str = "", constraints: Sequence[str] | None = None
    ) -> None:
        """Empty values change nothing. Constraints replace those there are, and are pinned."""
        given = {"role": role or "", "style": style or "", "goal": goal or ""}
        rules = statefile.checked(given | {"constraints": constraints or []}, "The configuration")["constraints"]
        with self._use(sync=False) as conversation:
            conversation.configure(given, constraints=rules)

    def chat(self, user_message: str) -> str:
        """One turn. If the reply fails, this raises and the state is as it was.

        If the reply had begun, the message alone is taken in before a different one is sent, or on `close`.
        """
        return "".join(self.stream(user_message))

    def stream(self, message: str) -> Generator[str]:
        """The reply in pieces. The state is updated when the iterator is exhausted."""
        with self._use(sync=False) as conversation:
            self._reply = reply = Reply(conversation, conversation.prepare(message))
            yield from reply.pieces()
            self._absorb()
            if reply.pending:
                self._reported(conversation.update(reply.pending, "chat"))

    def observe(self, user_message: str, assistant_response: str, *, tool_results: Sequence[str] = ()) -> Version:
        """Update the state from an exchange that was made elsewhere.

        What tools or documents gave goes to the shelf as theirs. It can be recalled, but settles nothing.
        """
        with self._use(sync=False) as conversation:
            return self._reported(conversation.observe(user_message, assistant_response, tool_results))

    async def achat(self, user_message: str) -> str:
        """`chat`, for an event loop. A session's async calls take turns. Cancelling one hangs up on the model."""
        return "".join([piece async for piece in self.astream(user_message)])

    def astream(self, message: str) -> AsyncGenerator[str]:
        return self._awaiting.each(self.stream(message))

    async def aobserve(
        self, user_message: str, assistant_response: str, *, tool_results: Sequence[str] = ()
    ) -> Version:
        return await self._awaiting.call(
            lambda: self.observe(user_message, assistant_response, tool_results=tool_results)
        )

    def retry(self) -> Version:
        """Redo the last update, if it failed or a crash kept it from running."""
        with self._use(sync=False) as conversation:
            return self._reported(conversation.retry())

    def show_state(self) -> str:
        """The scaffold, exactly as the model is sent it with a message that recalls nothing."""
        with self._use() as conversation:
            return conversation.timeline.show()

    def preview(self, message: str) -> str:
        """The system text that `message` would be sent with: the scaffold and what it recalls. No server is asked."""
        with self._use() as conversation:
            return conversation.preview(message)

    def search(self, text: str, n: int = 10) -> list[Found]:
        """The `n` closest items in the state and on the shelf, the closest first."""
        with self._use() as conversation:
            return conversation.search(text, n)

    def show_transcript(self) -> list[dict[str, str]]:
        return list(self.transcript)

    def save_state(self, path: PathLike) -> None:
        with self._use() as conversation:
            statefile.write_atomically(path, statefile.dumps(statefile.document_of(conversation.state)))

    def load_state(self, path: PathLike) -> None:
        document = statefile.read(path)
        with self._use(sync=False) as conversation:
            conversation.load(document)

    def add(self, field: str, text: str) -> Version | None:
        """Like every edit, this returns the new version, or `None` if it changed nothing."""
        with self._use(sync=False) as conversation:
            return conversation.add(field, text)

    def drop(self, id: int) -> Version | None:
        with self._use(sync=False) as conversation:
            return conversation.drop(id)

    def restore(self, id: int) -> Version | None:
        """Put a past item of this branch back into the state, under a new id and in the place of what replaced it."""
        with self._use(sync=False) as conversation:
            return conversation.restore(id)

    def pin(self, id: int) -> Version | None:
        with self._use(sync=False) as conversation:
            return conversation.pin(id)

    def unpin(self, id: int) -> Version | None:
        with self._use(sync=False) as conversation:
            return conversation.unpin(id)

    def log(self, n: int | None = None, *, all: bool = False) -> list[Version]:
        """The last `n` versions of the current branch, or of `all` branches; the newest first."""
        if n is not None and n < 0:
            raise LangQuantError(f"Cannot list {n} versions.", "Give a number from 0 up.")
        return history.log(self._timeline(), n, every_branch=all)

    def show(self, rev: Rev = "HEAD") -> str:
        return self._timeline().show(rev)

    def diff(self, a: Rev, b: Rev = "HEAD") -> list[Change]:
        return history.diff(self._timeline(), a, b)

    def blame(self, text: str | None = None) -> list[Life]:
        """The live items with their ids and sources; or every item on this branch that ever held `text`."""
        return history.blame(self._timeline(), text)

    def checkout(self, rev: Rev) -> None:
        with self._use():
            self._timeline().checkout(rev)

    def undo(self) -> None:
        with self._use():
            self._timeline().undo()

    def branch(self, name: str | None = None, rev: Rev = "HEAD") -> dict[str, int]:
        """Start the branch `name` at `rev` and go there, if a name is given. Returns each branch's head."""
        with self._use():
            timeline = self._timeline()
            if name is not None:
                timeline.branch(name, rev)
            return timeline.log.branches(timeline.id)

    def rename(self, name: str) -> None:
        self._timeline().rename(name)

    def sessions(self) -> list[history.SessionInfo]:
        """Every session of the store. So too, the calls below cover the whole store."""
        with self._use() as conversation:
            return history.sessions(conversation.store.log, conversation.notify)

    def sql(self, query: str, *, transcript: bool = False) -> list[dict[str, Any]]:
        with self._use() as conversation:
            return views.query(conversation.store, storable(query), session=None, transcript=transcript).records()

    def export(self, folder: PathLike, *, transcript: bool = False) -> list[Path]:
        with self._use() as conversation:
            return views.export(conversation.store, Path(folder), session=None, transcript=transcript)

    def backup(self, folder: PathLike) -> list[Path]:
        """Copy the store as it is at one moment into a new or empty folder, which is then a store itself."""
        with self._use() as conversation:
            return conversation.store.backup(Path(folder))

    def verify(self) -> Verdict:
        with self._use() as conversation:
            return verify(conversation.store)

    def erase(self, *, text: str | None = None, session: str | None = None, dry_run: bool = False) -> Erasure:
        """Remove a text or a named session for good. This asks for no confirmation: look first with `dry_run`."""
        with self._use() as conversation:
            erased = erase(conversation.store, text=text, session=session, dry_run=dry_run)
            if not dry_run and session is not None and session == conversation.timeline.name:
                settings = conversation.state.settings
                conversation.timeline = Timeline(conversation.store.log, session, conversation.notify)
                conversation.timeline.state = State(settings=settings)
            conversation.timeline.sync()
            return erased

    def close(self) -> None:
        """Store any change to `state`, and close the connections. A session in memory is gone afterwards."""
        try:
            self._absorb()
        finally:
            self._conversation.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @functools.cached_property
    def _awaiting(self) -> "Awaiting":
        from langquant.session.awaiting import Awaiting

        return Awaiting(lambda: self._reply.hang_up() if self._reply else None)

    @contextmanager
    def _use(self, *, sync: bool = True) -> Iterator[Conversation]:
        """Without `sync` for what writes, which looks at the store's head by itself."""
        self._absorb()
        try:
            if sync:
                self._conversation.timeline.sync()
            yield self._conversation
        finally:
            if not self._touched():  # A change made during a stream that broke off waits for the next use.
                self._publish()

    def _timeline(self) -> Timeline:
        """The timeline of a session that is stored by now."""
        with self._use() as conversation:
            if not conversation.timeline.started:
                conversation.begin()
            return conversation.timeline

    def _absorb(self) -> None:
        """Commit what the caller has done to `state`. If that is refused, their object stays as they left it."""
        if not isinstance(self.state, ConversationState):
            raise LangQuantError("session.state must be a ConversationState.", "Assign one to it.")
        if self._touched():
            self._conversation.merge(self._shown, plain_document(self.state))
            self._publish()

    def _touched(self) -> bool:
        return any(getattr(self.state, key, None) != value for key, value in self._shown.items())

    def _publish(self) -> None:
        self._shown = statefile.document_of(self._conversation.state)
        fill(self.state, self._shown)

    def _reported(self, version: Version) -> Version:
        if version.failure:
            _LOG.warning("The state was not updated; retry() redoes it. %s", version.failure)
        elif version.stand_in and version.stand_in != self._explained:
            _LOG.warning("The rules updater stood in. %s", version.stand_in)
        self._explained = version.stand_in or self._explained
        return version
