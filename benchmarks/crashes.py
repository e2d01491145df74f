"""Kills a chat at random points of a turn, and checks after each kill that nothing was lost.

usage: python benchmarks/crashes.py [--kills 200] [--seed 0]

The chat is the real command, with piped input and a scripted server. A message counts as sent once the server has
it, a reply as shown whole once its last character is on standard output, and an event as committed once the line
about it is on standard error.
"""

import argparse
import collections
import contextlib
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))

from fake_server import Call, FakeServer, Reply
from langquant import LangQuantError, LangQuantSession

MESSAGE = re.compile(r"parcel \d+x\d+")


def respond(call: Call) -> Reply:
    parcel = MESSAGE.findall(call.prompt)[-1]
    return Reply(json.dumps({"add_facts": [parcel]}) if call.schema else f"I have {parcel} here.", delay=0.002)


def killed_chat(store: str, server: FakeServer, run: int, share: float) -> tuple[str, str]:
    """What a chat has printed when it is killed, `share` of a turn's length after the end of its second turn."""
    flags = ["--store", store, "-s", "s", "--host", server.url, "--updater", "generate", "--budget", "300"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    chat = subprocess.Popen([sys.executable, "-m", "langquant", *flags], bufsize=0, **pipes)
    chat.stdin.write("".join(f"Take parcel {run}x{turn}.\n" for turn in range(50)).encode())
    remarks, ends = b"", []
    while len(ends) < 2:
        line = chat.stderr.readline()
        if not line:
            sys.exit(f"The chat ended by itself: {remarks.decode()}")
        remarks += line
        ends += [time.monotonic()] * (b" tokens" in line)
    time.sleep(share * (ends[1] - ends[0]))
    chat.kill()
    shown, rest = chat.communicate()
    return shown.decode(), (remarks + rest).decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dice, stages, losses = random.Random(options.seed), collections.Counter(), []
    sent, shown, committed = set(), set(), set()
    with tempfile.TemporaryDirectory() as store, FakeServer(respond) as server:
        for run in range(options.kills):
            out, err = killed_chat(store, server, run, dice.random())
            sent |= {call.prompt for call in server.calls if not call.schema}
            shown |= set(re.findall(r"I have parcel \S+ here\.", out))
            committed |= set(re.findall(r"^\+ (parcel \d+x\d+)", err, re.MULTILINE))
            with LangQuantSession(store=store, session="s", ollama_url=server.url) as session:
                said = session.sql("FROM transcript", transcript=True)
                whole = {row["content"] for row in said if row["status"] == "whole"}
                events = {row["text"] for row in session.sql("FROM changes WHERE op = 'add' AND current")}
                losses += [*(sent | shown) - whole, *committed - events, *session.verify().problems]
                stage = "between turns" if said[-1]["turn"] else f"after the {said[-1]['role']}'s text was stored"
                stages[stage] += 1
                with contextlib.suppress(LangQuantError):
                    session.retry()
                if said[-1]["role"] == "assistant" and MESSAGE.findall(said[-1]["content"])[0] not in repr(
                    session.log(1)
                ):
                    losses.append(f"retry did not take in {said[-1]['content']!r}")
    print(f"{options.kills} kills: {', '.join(f'{count} {stage}' for stage, count in stages.items())}")
    print(f"{len(sent)} messages sent, {len(shown)} replies shown whole, {len(committed)} events reported")
    print(f"lost or damaged: {sorted(set(map(str, losses))) or 'nothing'}")
    sys.exit(1 if losses or not (sent and shown and committed) else 0)


if __name__ == "__main__":
    main()
