"""Respells the options that the library names in Python's way, such as `num_ctx=`, as the command line's."""

import re

_PYTHON = re.compile(r"`(?P<name>[a-z_]+)(?:=(?:True|'(?P<value>[^'`]+)'|(?P<number>\d+))?|\([^`]*\))`")

#: Where the command line's word is not Python's with dashes.
_OTHERWISE = {
    "`api_key=`": "LANGQUANT_API_KEY",
    "`approx_token_budget=`": "--budget",
    "`main_model=`": "--model",
    "`main_model='hf:OWNER/REPO'`": "--embedded",
    "`ollama_url=`": "--host or OLLAMA_HOST",
    "`session=`": "-s",
    "`start=`": "--from",
    "`log()`": "`log -p`",
    "`log(all=True)`": "`langquant log --all`",
    "`log(n=1)`": "`log -p -n 1`",
    "`save_state()`": "`langquant show --json`",
}


def respelled(text: str) -> str:
    return _PYTHON.sub(_flag, text)


def _flag(match: re.Match[str]) -> str:
    if call := re.fullmatch(r"`restore\((\d+)\)`", match[0]):
        return f"`restore {call[1]}`"
    if match[0] in _OTHERWISE or match[0].endswith(")`"):
        return _OTHERWISE.get(match[0], match[0])
    return f"--{match['name'].replace('_', '-')} {match['value'] or match['number'] or ''}".strip()
