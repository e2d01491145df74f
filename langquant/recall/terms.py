"""The words that a text is found by, in any script. Case, accents and the separators in a number do not count."""

import functools
import re
import unicodedata

from langquant.english.words import STOP_WORDS, UNSPACED, stem, words

_ACCENT = re.compile("[\u0300-\u036f]")
#: Unicode does not split these into a letter and a mark, but people type them as these plain letters.
_PLAIN = str.maketrans(dict(zip("øØłŁđĐħĦı", "oOlLdDhHi", strict=True)) | {"æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe"})
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
#: Where an identifier or a compound divides: load_rules, loadRules, HTTPServer, HF-208841, 17:30, 2pm.
_JOINT = re.compile(r"[_\W]+|(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=[A-Za-z])", re.ASCII)
_COMPOUND = re.compile(r"[A-Za-z\d]+(?:[_.:/-]+[A-Za-z\d]+)*", re.ASCII)
_IDEOGRAPH = re.compile(f"[{UNSPACED}]")


@functools.lru_cache(maxsize=1024)
def terms(text: str) -> frozenset[str]:
    """Whole words, the parts of compounds, and for a script without spaces each character and each pair."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text))).translate(_PLAIN)
    text = _THOUSANDS.sub("", text)
    compounds = (found for found in _COMPOUND.findall(text) if not (found.isalpha() and found[1:].islower()))
    parts = (part.lower() for compound in compounds for part in _JOINT.split(compound) if part)
    found = {*words(text), *parts, *_IDEOGRAPH.findall(text)}
    return frozenset(map(stem, found - STOP_WORDS))
