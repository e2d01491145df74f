"""Reads a file of cases, one JSON object a line. A fault is named by its line, and no case is passed over."""

import io
from pathlib import Path

import msgspec

from langquant.downloads import PathLike
from langquant.errors import LangQuantError
from langquant_replay.scoring.fidelity import Case

#: A hundred times the largest of the public sets. Cases are held in memory.
MAX_BYTES = 256 * 2**20

_HINT = (
    'Each line is one case: {"id": "a", "budget": 500, "turns": [{"user": "…", "assistant": "…"}], "keys": […]}. '
    'Beside the keys or in their place, it may have "asks": [{"after": 1, "message": "…", "needs": ["…"]}].'
)


def read_cases(path: PathLike) -> list[Case]:
    cases: dict[str, Case] = {}
    for number, line in enumerate(io.StringIO(_text(Path(path)), newline=None), 1):
        if line.strip():
            try:
                case = msgspec.json.decode(line, type=Case)
                # A probe may have an empty list of keys. A case with neither field has one of them misspelt.
                if not {"keys", "asks"} & msgspec.json.decode(line, type=dict[str, msgspec.Raw]).keys():
                    raise ValueError("the case has neither `keys` nor `asks`")
                _check(case, cases)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                raise LangQuantError(f"{path}, line {number}: {error}.", _HINT) from None
            cases[case.id] = case
    if not cases:
        raise LangQuantError(f"{path} holds no cases.", _HINT)
    return list(cases.values())


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise LangQuantError(f"{path} is over {MAX_BYTES >> 20} MB.", "Split it into several files.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise LangQuantError(f"Cannot read {path}: {error.strerror}.", "Give the path of a file of cases.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LangQuantError(f"{path}, line {line}: the text is not UTF-8.", "Save the file as UTF-8.") from None


def _check(case: Case, earlier: dict[str, Case]) -> None:
    if case.id in earlier:
        raise ValueError(f"an earlier case has the id {case.id!r} too")
    if not case.turns:
        raise ValueError("the case has no turns")
    if case.budget < 1:
        raise ValueError(f"the budget cannot be {case.budget}")
    for number, key in enumerate(case.keys, 1):
        # An empty value would be found in any scaffold.
        if not key.live or not all(value.strip() for value in (*key.live, *key.superseded)):
            raise ValueError(f"key {number} has no live value, or an empty one")
    for number, ask in enumerate(case.asks, 1):
        if not 1 <= ask.after <= len(case.turns):
            raise ValueError(f"ask {number} is after turn {ask.after}, but the turns are 1 to {len(case.turns)}")
        if not ask.message.strip():
            raise ValueError(f"ask {number} has an empty message")
        if not ask.needs or not all(need.strip() for need in ask.needs):
            raise ValueError(f"ask {number} needs nothing, or an empty string")
