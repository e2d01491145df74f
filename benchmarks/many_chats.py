"""Many chats at once through `langquant serve`, which is killed again and again. Is a turn lost, doubled or crossed?

usage: python benchmarks/many_chats.py [--chats 64] [--seconds 600] [--kills 50] [--updater rules]

The upstream answers at once. A third of the chats have no id, a third a chat id, and a third a named session. All open
with the same exchange. Each client sends its whole history, and sends a request again until it has the whole reply.
"""

import argparse
import collections
import itertools
import json
import random
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parent / "performance"))
from proxy import Served, instant_upstream

from langquant import LangQuantSession
from langquant.downloads import cached

_MARK = re.compile(r"k(\d+)x(\d+)")


class Run:
    def __init__(self, chats: int) -> None:
        self.url, self.over = "", threading.Event()
        self.histories: list[list[dict[str, str]]] = [[] for _ in range(chats)]
        self.names = [""] * chats
        self.faults = collections.Counter[str]()

    def answer(self, messages: list[dict[str, str]]) -> str:
        """Checks the scaffold: it must have the chat's last turn, and nothing of another chat or of this turn."""
        if not (asked := _MARK.search(messages[-1]["content"])):
            return "Hello!"
        chat, turn = map(int, asked.groups())
        held = {(int(a), int(b)) for a, b in _MARK.findall(messages[0]["content"])}
        self.faults["scaffolds with another chat's turn"] += any(it[0] != chat for it in held)
        self.faults["scaffolds without the turn before"] += turn > 1 and (chat, turn - 1) not in held
        self.faults["scaffolds with the turn itself"] += (chat, turn) in held
        return "Noted."

    def chat(self, number: int) -> None:
        headers = [{}, {"X-LangQuant-Chat": str(number)}, {"X-LangQuant-Session": f"chat {number}"}][number % 3]
        history = self.histories[number]
        with httpx.Client(timeout=300, trust_env=False, headers=headers, verify=False) as client:
            for turn in itertools.takewhile(lambda _: not self.over.is_set(), itertools.count()):
                text = f"Crate k{number}x{turn} holds {turn} jars of jam." if turn else "Hello!"
                body = {"model": "instant", "messages": [*history, {"role": "user", "content": text}]}
                while (reply := self._reply(client, number, body)) is None:
                    time.sleep(0.5)
                history += [body["messages"][-1], {"role": "assistant", "content": reply}]

    def _reply(self, client: httpx.Client, number: int, body: dict[str, object]) -> str | None:
        try:
            response = client.post(f"{self.url}/api/chat", json=body)
        except httpx.TransportError:
            return None
        lines = [json.loads(line) for line in response.text.splitlines()]
        if not lines[-1].get("done"):
            self.faults[f"errors: {lines[-1].get('error')}"] += 1
            return None
        self.names[number] = response.headers["X-LangQuant-Session"]
        return "".join(line["message"]["content"] for line in lines)

    def check(self, store: Path) -> int:
        """Compares each chat's session with its client's history. Gives the number of sessions."""
        for name, history in zip(self.names, self.histories, strict=True):
            with LangQuantSession(store=store, session=name) as session:
                self.faults["transcripts that differ from the client's"] += session.transcript != history
                turns = sum(it.origin in ("serve", "catch-up") for it in session.log(all=True))
                self.faults["turns too many or too few, over all branches"] += abs(turns - len(history) // 2)
        with LangQuantSession(store=store) as session:
            self.faults["mismatches that verify finds"] += not session.verify().ok
            spare = [it for it in session.sessions() if it.name not in self.names]
        self.faults["further sessions that got past the opening"] += sum(it.turn > 1 for it in spare)
        return len(self.names) + len(spare)


def resident_mb(served: Served) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{served.process.pid}/status").read_text())[0]) // 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"chats": 64, "seconds": 600, "kills": 50, "seed": 0, "updater": "rules"}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    args = parser.parse_args()
    rng, run = random.Random(args.seed), Run(args.chats)
    cached("benchmarks").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached("benchmarks")) as folder, instant_upstream(run.answer) as host:
        flags = "--model", "instant", "--updater", args.updater, "--budget", "1000", "--host", host
        served = Served(Path(folder), *flags)
        run.url, started, logs = served.url, time.monotonic(), [served.log]
        clients = [threading.Thread(target=run.chat, args=(it,), daemon=True) for it in range(args.chats)]
        for client in clients:
            client.start()
        kills = [(it + rng.uniform(0.6, 1.0)) * args.seconds / (args.kills + 1) for it in range(args.kills)]
        tenths = [it * args.seconds / 10 for it in range(1, 11)]
        memory, peak, down = [], 0, 0.0
        try:
            for moment in sorted([*kills, *tenths]):
                time.sleep(max(0, started + moment - time.monotonic()))
                peak = max(peak, resident_mb(served))
                if moment in tenths:
                    memory, peak = [*memory, peak], 0
                else:
                    killed = time.monotonic()
                    served.process.kill()
                    served.close()
                    served = Served(Path(folder), *flags, port=httpx.URL(run.url).port or 0)
                    logs.append(served.log)
                    down += time.monotonic() - killed
            run.over.set()
            for client in clients:
                client.join()
            seconds = time.monotonic() - started
        finally:
            served.close()
        sessions, turns = run.check(Path(folder)), sum(map(len, run.histories)) // 2
    print(f"{turns:,} turns of {args.chats} chats in {seconds:.0f} s, with {args.kills} kills and {sessions} sessions.")
    print(
        f"{turns / seconds:.1f} turns a second, or {turns / (seconds - down):.1f} without the {down:.0f} s of restarts."
    )
    print(f"The server's memory in each tenth of the run, in MB: {', '.join(map(str, memory))}.")
    print(*(f"{count} {fault}" for fault, count in run.faults.items()), sep="\n")
    print(*{line.partition(": ")[2] or line for log in logs for line in log}, sep="", end="")
    return int(any(run.faults.values()))


if __name__ == "__main__":
    sys.exit(main())
