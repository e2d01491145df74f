"""The scripted conversations. Each replication draws its own names and numbers, so no model can know the key."""

import functools
import random
from importlib import resources
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langquant.errors import LangQuantError
from langquant.state import DEFAULT_BUDGET, Exchange
from langquant_replay.scoring.cases import read_cases
from langquant_replay.scoring.fidelity import Case, Key, says


class Line(Struct, frozen=True):
    """A turn. Without a scripted `reply`, the model's own is used. `probes` has the keys of each kind of probe."""

    user: str
    reply: str = ""
    probes: dict[str, tuple[Key, ...]] = {}


class Script(Struct, frozen=True):
    id: str
    lines: tuple[Line, ...]
    keys: tuple[Key, ...] = ()


class _Slot(Struct, frozen=True, forbid_unknown_fields=True):
    question: str
    values: tuple[str, ...]


class _Turn(Struct, frozen=True, forbid_unknown_fields=True):
    user: str
    reply: str = ""
    probes: dict[str, tuple[str, ...]] = {}


class _Topic(Struct, frozen=True, forbid_unknown_fields=True):
    slots: dict[str, _Slot]
    turns: tuple[_Turn, ...]


def data(name: str) -> bytes:
    return (resources.files(__package__) / "data" / name).read_bytes()


def scripts(count: int, seed: int) -> list[Script]:
    """`count` conversations, taking the topics in turn."""
    topics = list(_topics())
    return [_filled(topics[n % len(topics)], n // len(topics) + 1, seed) for n in range(count)]


def cases(path: Path | None, count: int, seed: int, turns: int | None = None) -> list[Case]:
    """The first `count` cases of a file, or the scripts without their probes. `turns` cuts a script short."""
    if path is None:
        return [_case(script, turns) for script in scripts(count, seed)]
    if turns:
        raise LangQuantError("`turns=` cuts the built-in scripts only.", "Leave out `turns=` or `cases=`.")
    found = read_cases(path)[:count]
    if not any(key.question for case in found for key in case.keys):
        raise LangQuantError(f"No key in {path} has a `question` for the model to answer.", "Give the keys questions.")
    return found


@functools.cache
def _topics() -> dict[str, _Topic]:
    return msgspec.toml.decode(data("scripts.toml"), type=dict[str, _Topic])


def _filled(name: str, replication: int, seed: int) -> Script:
    topic, draw = _topics()[name], random.Random(f"{seed} {name} {replication}")
    values: dict[str, str] = {}
    for slot, choices in topic.slots.items():
        values[slot], values[f"{slot}_old"], values[f"{slot}_wrong"] = draw.sample(choices.values, 3)
    keys = {}
    for slot, choices in topic.slots.items():
        first = next(n for n, turn in enumerate(topic.turns, 1) if f"{{{slot}}}" in turn.user)
        revised = any(f"{{{slot}_old}}" in turn.user for turn in topic.turns)
        keys[slot] = Key(first, (values[slot],), (values[f"{slot}_old"],) if revised else (), choices.question)
    lines = (
        Line(
            turn.user.format_map(values),
            turn.reply.format_map(values),
            {kind: tuple(keys[slot] for slot in slots) for kind, slots in turn.probes.items()},
        )
        for turn in topic.turns
    )
    return Script(f"{name}-{replication}", tuple(lines), tuple(keys.values()))


def _case(script: Script, most: int | None) -> Case:
    turns = [Exchange(line.user, line.reply) for line in script.lines if not line.probes][:most]
    keys = []
    for key in script.keys:
        if said := [n for n, turn in enumerate(turns, 1) if says(turn.user, key.live[0])]:
            keys.append(replace(key, turn=said[0]))
    return Case(script.id, DEFAULT_BUDGET, tuple(turns), tuple(keys))
