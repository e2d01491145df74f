"""Turns three public data sets into cases for `langquant eval`: sgd.jsonl, memorycode.jsonl and locomo.jsonl.

The last four arguments are git clones of google-research-datasets/dstc8-schema-guided-dialogue,
Cohere-Labs-Community/MemoryCode, snap-research/LoCoMo and dial481/locomo-audit. The cases keep the licences of
their sources. The two splits share no conversation.
"""

import argparse
import json
import random
import re
import subprocess
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

Record = dict[str, Any]

#: By split, the files of dialogues that cases are drawn from.
SGD_FILES = {
    "dev": [1, 2, 3, 4, 5, 6, 8, 9, 10, 12, 13, 14, 16],
    "test": [1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 15, 17, 18, 20, 21, 30, 32],
}
#: The dialogues of the dev split. The test split has the one after each.
MEMORYCODE_DIALOGUES = [*range(211, 271, 2), 301, 303, 331, 333]
#: LoCoMo's category of adversarial questions, which have no answer in the conversation.
ADVERSARIAL = 5


def blob(clone: str, path: str) -> Any:
    return json.loads(subprocess.check_output(["git", "-C", clone, "show", f"HEAD:{path}"]))


def says(text: str, value: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text, re.IGNORECASE) is not None


def pair_up(messages: Iterable[tuple[str, str]]) -> tuple[list[Record], list[int]]:
    """(role, text) pairs to exchanges; also the exchange number of each message."""
    turns: list[Record] = []
    where = []
    for role, text in messages:
        if not turns or (role == "user" and turns[-1]["assistant"]):
            turns.append({"user": "", "assistant": ""})
        turns[-1][role] = f"{turns[-1][role]}\n{text}".strip()
        where.append(len(turns))
    return turns, where


def sgd_dialogue(dialogue: Record, free_text: Container[tuple[str, str]]) -> Record:
    messages = [("user" if t["speaker"] == "USER" else "assistant", t["utterance"]) for t in dialogue["turns"]]
    turns, where = pair_up(messages)
    slots: dict[tuple[str, str], Record] = {}
    for turn, number in zip(dialogue["turns"], where, strict=True):
        for frame in turn["frames"]:
            informed = {a["slot"] for a in frame["actions"] if a["act"] == "INFORM"}
            for slot, aliases in frame.get("state", {}).get("slot_values", {}).items():
                name = (frame["service"], slot)
                if name not in free_text or aliases == ["dontcare"]:
                    continue
                key = slots.setdefault(name, {"turn": number, "live": aliases, "superseded": []})
                if set(aliases).isdisjoint(key["live"]):
                    old = key["live"] if slot in informed else []
                    slots[name] = {"turn": number, "live": aliases, "superseded": key["superseded"] + old}
                else:
                    key["live"] = sorted({*key["live"], *aliases})
    return {"domains": {s.split("_")[0] for s in dialogue["services"]}, "turns": turns, "keys": list(slots.values())}


def sgd(clone: str, split: str, files: Iterable[int], count: int = 30) -> Iterator[Record]:
    """Three dialogues of different domains, end to end, each with a revised value."""
    free_text = {
        (s["service_name"], slot["name"])
        for s in blob(clone, f"{split}/schema.json")
        for slot in s["slots"]
        if not slot["is_categorical"]
    }
    pool = [sgd_dialogue(d, free_text) for n in files for d in blob(clone, f"{split}/dialogues_{n:03}.json")]
    pool = [d for d in pool if any(k["superseded"] for k in d["keys"])]
    random.Random(1).shuffle(pool)
    for number in range(count):
        parts: list[Record] = []
        for d in list(pool):
            if len(parts) < 3 and all(d["domains"].isdisjoint(p["domains"]) for p in parts):
                parts.append(d)
                pool.remove(d)
        turns: list[Record] = []
        keys: list[Record] = []
        live = " | ".join(a for p in parts for k in p["keys"] for a in k["live"])
        for part in parts:
            others = " ".join(t["user"] + " " + t["assistant"] for p in parts if p is not part for t in p["turns"])
            for key in part["keys"]:
                old = [v for v in key["superseded"] if not says(live, v) and not says(others, v)]
                same = next((k for k in keys if k["live"] == key["live"]), None)
                if same:
                    same["superseded"] = sorted({*same["superseded"], *old})
                else:
                    keys.append({"turn": key["turn"] + len(turns), "live": key["live"], "superseded": old})
            turns += part["turns"]
        yield {"id": f"sgd-{split}-{number:02}", "budget": 500, "turns": turns, "keys": keys}


def memorycode(clone: str, numbers: Iterable[int]) -> Iterator[Record]:
    rules = {r["id"]: r["text"] for r in blob(clone, "topics.json")["instructions"]}
    for number in numbers:
        dialogue = blob(clone, f"dataset/dialogue_{number}.json")
        roles = {dialogue["context"]["mentor"]: "user", dialogue["context"]["mentee"]: "assistant"}
        turns: list[Record] = []
        history: dict[int, list[tuple[str, int | None]]] = {}
        for session, given in zip(dialogue["sessions"], dialogue["instructions"], strict=False):
            messages = []
            for paragraph in filter(None, map(str.strip, session["text"].split("\n"))):
                name, _, text = paragraph.partition(":")
                if name in roles:
                    messages.append((roles[name], text.strip()))
                elif messages:
                    messages.append((messages[-1][0], paragraph))
            new, _ = pair_up(messages)
            new = [t for t in new if t["user"]]
            for rule, variant in (g for g in given if g != -1):
                literal = re.search(r"'(\w*_\w*)'", rules[rule][variant])
                if literal:
                    said = [n for n, t in enumerate(new, 1) if says(t["user"], literal[1])]
                    history.setdefault(rule, []).append((literal[1], len(turns) + said[0] if said else None))
            turns += new
        live = {versions[-1][0] for versions in history.values()}
        keys = [
            {"turn": v[-1][1], "live": [v[-1][0]], "superseded": sorted({x for x, _ in v} - live)}
            for v in history.values()
            if v[-1][1]
        ]
        yield {"id": f"memorycode-{number}", "budget": 1000, "turns": turns, "keys": keys}


def locomo(clone: str, audit: str, numbers: Iterable[int]) -> Iterator[Record]:
    """Each conversation twice, once with each speaker as the user; keys are what the user said."""
    flawed = {e["question_id"] for e in blob(audit, "errors.json")}
    samples = blob(clone, "data/locomo10.json")
    for number in numbers:
        talk = samples[number]["conversation"]
        sessions = sorted((k for k in talk if re.fullmatch(r"session_\d+", k)), key=lambda k: int(k[8:]))
        lines = [line for k in sessions for line in talk[k]]
        for side in "ab":
            user = talk[f"speaker_{side}"]
            own = lines[next(n for n, x in enumerate(lines) if x["speaker"] == user) :]
            turns, where = pair_up([("user" if x["speaker"] == user else "assistant", x["text"]) for x in own])
            said = {x["dia_id"]: (x["text"], n) for x, n in zip(own, where, strict=True) if x["speaker"] == user}
            keys = {}
            for index, qa in enumerate(samples[number]["qa"]):
                answer = str(qa.get("answer", "")).rstrip(".")
                found = [said[e][1] for e in qa["evidence"] if e in said and answer and says(said[e][0], answer)]
                if found and qa["category"] != ADVERSARIAL and f"locomo_{number}_qa{index}" not in flawed:
                    keys[answer.lower()] = {
                        "turn": found[0],
                        "live": [answer],
                        "superseded": [],
                        "question": qa["question"],
                    }
            case = {"id": f"locomo-{number}{side}", "user_name": user, "budget": 3000}
            yield case | {"turns": turns, "keys": list(keys.values())}


def write(folder: str, name: str, cases: Iterable[Record]) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{name}.jsonl").write_text("".join(json.dumps(c, ensure_ascii=False) + "\n" for c in cases), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("split", choices=SGD_FILES)
    for name in ("out", "sgd", "memorycode", "locomo", "audit"):
        parser.add_argument(name)
    args = parser.parse_args()
    shift = int(args.split == "test")
    write(args.out, "sgd", sgd(args.sgd, args.split, SGD_FILES[args.split]))
    write(args.out, "memorycode", memorycode(args.memorycode, [number + shift for number in MEMORYCODE_DIALOGUES]))
    write(args.out, "locomo", locomo(args.locomo, args.audit, range(shift, 10, 2)))


if __name__ == "__main__":
    main()
