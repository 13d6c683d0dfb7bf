"""Users' text stays text, in a terminal and in a spreadsheet."""

import re

# Controls, line separators, direction overrides, and bytes that were never valid text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A sign before a plain number, or by itself, starts no formula.
_FORMULA = re.compile(r"[\t\r]|\s*(?:[=@＝＠＋－]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?\Z|[-+]+\Z))")


def safe(value: object) -> str:
    """Put a value on one line, with anything that a terminal would obey spelled out."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def inert(text: str) -> str:
    """Keep a spreadsheet from taking a text for a formula."""
    return "'" + text if _FORMULA.match(text) else text


def cell(value: object) -> str:
    """Escape a cell of tab-separated lines with no quoting, where a quote could hide a formula."""
    text = safe(value)
    return "'" + text if text.startswith('"') else inert(text)
