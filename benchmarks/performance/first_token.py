"""Enter to first token. Conditions run one after the other, each from a cache that holds its own last turn.

Every condition drops the reply after its first text and goes on with the case's reply, so all hold the same talk.
"""

import contextlib
import itertools
import math
import statistics
import threading
import time

from bench import Bench, forget
from results import Result, faster, slower, spread
from script import Script, allowed, chat_messages
from server import SETTLE_SECONDS, Messages

from langquant import scaffold
from langquant.session import transcript
from langquant.session.background import BackgroundUpdate, warm_up
from langquant.session.conversation import Conversation, Reply
from langquant.session.history import Version
from langquant.state import Exchange, State
from langquant.updaters import needs_model
from langquant_store.log import new_id
from langquant_store.records import now


class Chat:
    """Drives a conversation with the calls that the chat's loop makes."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.versions: list[Version] = []
        #: The state that each message was sent with.
        self.states: list[State] = []
        #: The tokens that each message recalled, and the ids that the last one did.
        self.recalled: list[float] = []
        self._ids: tuple[int, ...] | None = None
        self._update: BackgroundUpdate | None = None
        self._bystanders = set(threading.enumerate())

    def enter(self, message: str) -> float:
        """The seconds to the first text of the reply, with the wait for the last turn's update."""
        started = time.perf_counter()
        self.wait()
        asked = self.conversation.prepare(message)
        with contextlib.closing(Reply(self.conversation, asked).pieces()) as reply:
            next(reply, "")
            seconds = time.perf_counter() - started
        self.states.append(self.conversation.state)
        self.recalled.append(
            self.conversation.counter.count(asked.request.system[len(scaffold.render(self.states[-1])) :])
        )
        self._ids = asked.recalled
        time.sleep(SETTLE_SECONDS)
        return seconds

    def answered(self, exchange: Exchange) -> None:
        """Store the case's reply in place of the model's, and start the update."""
        timeline, pending = self.conversation.timeline, transcript.Pending(new_id(), exchange, self._ids)
        rows = transcript.exchange_rows(timeline.id, pending, timeline.head.row.version, now())
        self.conversation.store.transcript.write(rows)
        self._update = BackgroundUpdate(self.conversation, pending, self.versions.append, warm=True)

    def wait(self) -> None:
        if self._update:
            self._update.wait()
        if self.versions and self.versions[-1].failure:
            raise RuntimeError(f"An update failed: {self.versions[-1].failure}")

    def idle(self, limit: float = math.inf) -> float:
        """Wait for the update and the warm-up, at most `limit` seconds. After them, more pause changes nothing."""
        started = time.perf_counter()
        while working := set(threading.enumerate()) - self._bystanders:
            if (left := limit - (time.perf_counter() - started)) <= 0:
                break
            # A thread is listed from the moment it is started, but can be joined only once it runs.
            with contextlib.suppress(RuntimeError):
                working.pop().join(min(left, 1))
        return time.perf_counter() - started

    def note(self) -> str:
        evicting = sum(any(change.op == "evict" for change in version.changes) for version in self.versions)
        return (
            f"{evicting} of the {len(self.versions)} turns came after an eviction. {sum(map(bool, self.recalled))} "
            f"recalled something: {statistics.fmean(self.recalled):,.0f} tokens a turn over all, "
            f"and at most {max(self.recalled):,}."
        )


def back_to_back(bench: Bench) -> list[Result]:
    script, server = Script(bench), bench.server
    with contextlib.closing(script.lead_in(bench.folder(), script.past[:-1])) as conversation:
        chat, before, ours = Chat(conversation), conversation.state, []
        server.empty_cache()
        warm_up(conversation).join()
        for last, exchange in _pairs(script):
            chat.answered(last)
            ours.append(chat.enter(exchange.user))
        chat.idle()
    server.require_loaded()
    original = _original(bench, script, before, chat.states)
    server.empty_cache()
    window = _history(bench, script, bench.sizes.chat_budget, range(len(script.measured)))
    work = f"First token, back-to-back turns, {bench.sizes.chat_budget:,}-token budget"
    windowed = faster(f"{work} (window)", ours, "a sliding window", window, chat.note())
    windowed.samples["tokens recalled"] = chat.recalled
    return [faster(f"{work} (original)", ours, "the original's scaffold", original), windowed]


def resumed(bench: Bench) -> list[Result]:
    script, server, folder = Script(bench), bench.server, bench.folder()
    with contextlib.closing(script.lead_in(folder, script.past)) as conversation:
        held = scaffold.measure(conversation.state, conversation.counter)
    first, ours = script.measured[0], []
    for _ in range(bench.sizes.cold_turns):
        server.empty_cache()
        forget()
        started = time.perf_counter()
        with contextlib.closing(bench.conversation(folder)) as conversation:
            opening = time.perf_counter() - started
            chat = Chat(conversation)
            ours.append(opening + chat.enter(first.user))
    server.empty_cache()
    cold = [server.first_token([*chat_messages(script.past), _user(first)])]
    warm = _history(bench, script, None, range(1, bench.sizes.transcript_turns + 1))
    peer = f"the transcript, {sum(map(script.tokens, script.past)):,} tokens"
    note = (
        f"The state held {held:,} tokens, and {chat.recalled[0]:,} were recalled. "
        f"With a warm cache, the transcript takes {spread(warm)}."
    )
    result = faster("First token on resuming, cold cache", ours, peer, cold, note)
    result.samples["against, warm"] = warm
    return [result]


def after_pause(bench: Bench) -> list[Result]:
    script, server = Script(bench), bench.server
    server.empty_cache()
    alone = [server.first_token([_user(exchange)]) for exchange in script.measured]
    return [_paused(bench, script, updater, alone) for updater in ("learned", "select")]


def _paused(bench: Bench, script: Script, updater: str, alone: list[float]) -> Result:
    pause, ours, busy = bench.sizes.pause, [], []
    with contextlib.closing(script.lead_in(bench.folder(), script.past[:-1])) as conversation:
        conversation.choose(updater=updater)
        chat = Chat(conversation)
        bench.server.empty_cache()
        if not needs_model(updater):  # Otherwise the first update overwrites the cache anyway.
            warm_up(conversation).join()
        for last, exchange in allowed(_pairs(script), bench.sizes.allowance):
            chat.answered(last)
            busy.append(chat.idle(pause))
            ours.append(chat.enter(exchange.user))
        chat.idle()
    bench.server.require_loaded()
    note = (
        f"The update and the warm-up took {spread(busy)} of the pause, and outlasted it in "
        f"{sum(seconds >= pause for seconds in busy)} turns. {chat.note()}"
    )
    if stood_in := sum(bool(version.stand_in) for version in chat.versions):
        note += f" `rules` stood in for {stood_in} updates."
    work = f"First token after a pause of {pause:g} s, `{updater}`"
    result = slower(work, ours, "the message alone", alone[: len(ours)], note)
    result.samples["update and warm-up"] = busy
    return result


def _original(bench: Bench, script: Script, before: State, states: list[State]) -> list[float]:
    """The original's scaffold of the items that ours held at each turn, none recalled. No update disturbs its cache."""

    def messages(state: State, exchange: Exchange) -> Messages:
        return [{"role": "system", "content": bench.peers.original_scaffold(state)}, _user(exchange)]

    prompts = list(map(messages, states, script.measured))
    bench.server.empty_cache()
    bench.server.read(messages(before, script.past[-1]))
    seconds = list(map(bench.server.first_token, allowed(prompts, bench.sizes.allowance)))
    bench.server.require_loaded()
    return seconds


def _history(bench: Bench, script: Script, budget: int | None, turns: range) -> list[float]:
    """A chat that sends the last exchanges that fit in `budget`, or all of them, on these measured `turns`."""
    server, said = bench.server, [*script.past, *script.measured]
    first = len(script.past) + turns.start

    def shown(number: int) -> list[Exchange]:
        kept = said[:number]
        while budget is not None and sum(map(script.tokens, kept)) > budget:
            del kept[0]
        return kept

    def reply_before(number: int) -> None:
        # A reply that the server has generated is in its cache, so the case's reply is put there.
        server.read(chat_messages([*shown(number - 1), said[number - 1]]))

    reply_before(first)
    seconds = []
    for number in allowed(range(first, first + len(turns)), bench.sizes.allowance):
        seconds.append(server.first_token([*chat_messages(shown(number)), _user(said[number])]))
        reply_before(number + 1)
    server.require_loaded()
    return seconds


def _pairs(script: Script) -> list[tuple[Exchange, Exchange]]:
    """Each measured exchange, after the one before it."""
    return list(itertools.pairwise((script.past[-1], *script.measured)))


def _user(exchange: Exchange) -> dict[str, str]:
    return {"role": "user", "content": exchange.user}
