"""Puts the page together. Users' text enters it only as JSON data, and its policy lets no other code run or load."""

import base64
import hashlib
import html
import string
from importlib.resources import files

import msgspec

from langquant_replay.reporting import Report

#: In the order in which they need each other.
_SCRIPTS = ("history.js", "dom.js", "chart.js", "lives.js", "version.js", "main.js")


def page(report: Report) -> str:
    style = _asset("page.css")
    script = '"use strict";\n' + "".join(map(_asset, _SCRIPTS))
    return string.Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "base-uri 'none'; form-action 'none'",
        session=html.escape(report.session),
        style=style,
        script=script,
        # With no "<" in it, nothing in the data can end its element or open a comment.
        data=msgspec.json.encode(report).decode().replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
