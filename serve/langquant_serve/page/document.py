"""Puts the page together. Users' text enters it only as JSON data, and its policy lets no other code run or load."""

import base64
import functools
import hashlib
import string
from importlib.resources import files

import msgspec

#: In the order in which they need each other.
_SCRIPTS = "dom history words source place chart scaffold lists search views inspector dialogs frame main"


def offline(report: msgspec.Struct) -> str:
    # With no "<" in it, nothing in the data can end its element or open a comment.
    return _document(policy("'none'"), msgspec.json.encode(report).decode().replace("<", "\\u003c"))


@functools.cache
def live() -> str:
    """The same for everybody: it holds nothing of any session."""
    return _document(policy("'self'"), "null")


def policy(connect: str) -> str:
    return (
        f"default-src 'none'; script-src {_source(_script())}; style-src {_source(_asset('page.css'))}; "
        f"connect-src {connect}; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _document(policy: str, data: str) -> str:
    template = string.Template(_asset("page.html"))
    return template.substitute(policy=policy, style=_asset("page.css"), script=_script(), data=data)


def _script() -> str:
    return '"use strict";\n' + "".join(_asset(f"{name}.js") for name in _SCRIPTS.split())


@functools.cache
def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
