"""The line that tells a user that forgetting is not erasing, when their message calls for it."""

import re

from langquant.decide.reader import Meaning

_SECRET = re.compile(
    r"""(?i:\b(?:pass(?:word|wort|phrase|code)|pwd|pin|contraseña|mot\ de\ passe|пароль
        |(?:api|secret|access)[ _-]?(?:key|token))\b
        [^.!?\n]{0,30}?(?:\b(?:is|ist|es|est)\b|[:=—])\s*["'`]?(?=\S{0,40}[\d!@\#$%^&*])\S{4,})
    |-----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY|\b(?:sk-|gh[pousr]_|github_pat_|xox[abp]-|hf_|AKIA|AIza|eyJ)[\w-]{16}
    |://[^\s:/@]{1,60}:[^\s/@]{3,80}@""",
    re.VERBOSE,
)
_ERASE = "`erase` removes it from the history and the transcript too."


def about_erasing(message: str, meaning: Meaning) -> str:
    if meaning.asks_to_forget:
        return f"Forgetting changes only what the model is shown. {_ERASE}"
    if _SECRET.search(message):
        return f"That looks like a password or a key, and it is now stored. `drop` hides it from the model; {_ERASE}"
    return ""
