"""What is found by its form, whatever the model: addresses, and phone, card and bank numbers."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

_Place = tuple[int, int]

_EMAIL = re.compile(r"(?<![\w.%+-])\w[\w.%+'’-]{0,255}+@[\w-]++(?:\.[\w-]++)++")
_IBAN = re.compile(r"(?<![A-Z0-9])[A-Z]{2} ?\d\d(?:[ -]?[A-Z0-9]){11,30}", re.I | re.ASCII)
_GROUPS = re.compile(r"\d++(?:(?: - |  | ?\r?\n|[ .-])\d++)*+")
_IPV4 = re.compile(r"(?<!\d)(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)")
_IPV6 = re.compile(r"(?<![0-9a-z])(?:[0-9a-f]{0,4}:){2,8}(?:[0-9a-f]{1,4}(?:\.\d+){0,3})?", re.I)
_DIALLED = re.compile(r"[+(]{0,2}\d(?:[ ()./-]{0,3}\d){6,}+(?: ?(?:x|ext\.?) ?\d{1,6})?", re.I)
_NO_PHONE = re.compile(
    r"""(?<![\d+-]) (?<!\d[./])
    (?: (?:19|20)\d\d ([-./]) [01]?\d \1 [0-3]?\d (?: [ T] \d\d? (?::\d\d)+ )?  # dates
      | [0-3]?\d ([-./]) [0-3]?\d \2 (?:19|20)? \d\d (?: [ ] \d\d? (?::\d\d)+ )?
      | (?:19|20)\d\d [ ]?[-/][ ]? (?:19|20)\d\d
      | \d{4} ([ -]) \d{4} \3 \d{4} \3 \d{4}
    ) (?![-./]?\d)""",
    re.VERBOSE,
)
_CUE = re.compile(r"\b(?:(?:tele)?phone|t[eé]l|mob|cell|call|ring|fax|dial|whatsapp|sms)", re.I)
_REFERENCE = re.compile(r"(?:[#$€£]|\b(?:order|invoice|ticket|ref|id)\b(?: no| number)?\W*)$", re.I)
_AMERICAN = re.compile(
    r"(?:1[ .-])?\(?\d{3}\)?[ ./-]{0,3}\d{3}[ .-]\d{4}(?: ?(?:x|ext\.?) ?\d+)?|\d{3}-\d{4}"
)
_WRAPPED = re.compile(r"([+(0]\d[\d ()-]{0,15}+)\r?\n(\d+(?:[ -]\d{2,4}){0,3})")
_BASE64 = re.compile(
    r"(?:[A-Za-z0-9+/]{60,}+\r?\n)++[A-Za-z0-9+/]*+=*|(?<![\w+/])[A-Za-z0-9+/]{60,}+=+"
)
# Rows of scores and amounts have neither form.
_NATIONAL = re.compile(r"(?:0\d+|\(\d{2,5}\))(?:[ ./-]{0,3}\d{2,})*+(?: ?(?:x|ext\.?) ?\d+)?")
_GROUPED = re.compile(r"(?=.*\d{3})\d{2,5}([ .-])\d{2,8}(?:\1\d{2,4}){0,2}")
# Between them, these allow the lengths and prefixes of nearly every country's numbers.
_REGIONS = "US", "GB", "DE", "FR", "ES", "IT", "IN", "CN", "BR", "AU"
_DASHES = dict.fromkeys(map(ord, "‐‑‒–—−"), "-")


class Identifier(NamedTuple):
    start: int
    end: int
    kind: str


def identifiers_in(text: str) -> list[Identifier]:
    """Find them all, in order. Each is blanked out before the next kind is looked for."""
    if "@" not in text and not re.search(r"\d", text):
        return []
    text, found = _plain(text), []
    finders = {
        "ENCODED": _encoded,
        "EMAIL": _emails,
        "IBAN": _ibans,
        "IP": _addresses,
        "CARD": _cards,
        "PHONE": _phones,
    }
    for kind, finder in finders.items():
        parts: list[str] = []
        at = 0
        for start, end in sorted(finder(text), key=lambda place: (place[0], -place[1])):
            if end > at:
                found.append(Identifier(start := max(start, at), end, kind))
                parts += text[at:start], "\n" * (end - start)
                at = end
        text = "".join([*parts, text[at:]])
    return sorted(found)


def _plain(text: str) -> str:
    """Spell wide digits, no-break spaces and dashes in ASCII, with each character in its place."""
    if text.isascii():
        return text
    forms = {ord(x): unicodedata.normalize("NFKC", x) for x in set(text)}
    forms |= {ord(x): str(int(x)) for x in set(text) if x.isdecimal()}
    forms |= {ord(x): "a" for x in set(text) if unicodedata.category(x)[0] == "M"}
    return text.translate({code: x for code, x in forms.items() if len(x) == 1} | _DASHES)


def _encoded(text: str) -> Iterator[_Place]:
    """No model can read a mail's base64, so it goes whole."""
    return (match.span() for match in _BASE64.finditer(text))


def _emails(text: str) -> Iterator[_Place]:
    return (match.span() for match in _EMAIL.finditer(text))


def _ibans(text: str) -> Iterator[_Place]:
    """Take the longest start of each match whose check digits fit, since words may follow it."""
    at = 0
    while match := _IBAN.search(text, at):
        at = match.start() + 1
        for group in reversed(list(re.finditer(r"\w+", match[0]))):
            code = re.sub(r"\W", "", match[0][: group.end()])
            number = "".join(str(int(x, 36)) for x in code[4:] + code[:4])
            mostly_digits = 2 * sum(map(str.isdecimal, code)) > len(code)
            if len(code) >= 15 and mostly_digits and int(number) % 97 == 1:
                yield match.start(), (at := match.start() + group.end())
                break


def _addresses(text: str) -> Iterator[_Place]:
    for match in (*_IPV4.finditer(text), *_IPV6.finditer(text)):
        address = match[0] if match[0].endswith("::") else match[0].rstrip(":")
        with suppress(ValueError):
            ipaddress.ip_address(re.sub(r"\b0+(?=\d)", "", address))
            if re.search(r"\d", address) and not text[match.end() :][:1].isdecimal():
                yield match.start(), match.start() + len(address)


def _cards(text: str) -> Iterator[_Place]:
    """Try each run of groups of digits, since a date or a code often follows a card's number."""
    for match in _GROUPS.finditer(text):
        groups = list(re.finditer(r"\d+", match[0])) if len(match[0]) >= 13 else []
        for i, first in enumerate(groups):
            numbers = accumulate(group[0] for group in groups[i : i + 5])
            for digits, last in zip(numbers, groups[i : i + 5], strict=True):
                shaped = len(first[0]) >= 4 and digits[0] in "23456" and 13 <= len(digits) <= 19
                if shaped and _passes_luhn(digits):
                    yield match.start() + first.start(), match.start() + last.end()
                if len(last[0]) < 4:
                    break


def _passes_luhn(digits: str) -> bool:
    doubled = (int(x) * (1 + i % 2) for i, x in enumerate(reversed(digits)))
    return sum(x - 9 * (x > 9) for x in doubled) % 10 == 0


def _phones(text: str) -> Iterator[_Place]:
    text = _NO_PHONE.sub(lambda match: "\n" * len(match[0]), text)
    for wrapped in _WRAPPED.finditer(text):
        if _validity(wrapped[1]) < _validity(f"{wrapped[1]} {wrapped[2]}") == 2:
            yield wrapped.span()
    for run in _DIALLED.finditer(text):
        before = text[max(0, run.start() - 30) : run.start()]
        if re.search(r"[A-Z]-?$", before) and not _CUE.search(before[-10:]):  # as in INV-2024001
            continue
        # A run may hold several numbers, or a number and then some other figure.
        groups, at = list(re.finditer(r"(?:[^\s/]|/(?!\d{3}[.-]\d{3}|(?<=\d{6}/)0))+", run[0])), 0
        while at < len(groups):
            start = groups[at].start()
            ends = [group.end() for group in groups[at : at + 8]]
            end = _end_of_phone(run[0], start, ends, before)
            if end:
                yield run.start() + start, run.start() + end
            at += ends.index(end) + 1 if end else 1


def _end_of_phone(run: str, start: int, ends: list[int], before: str) -> int | None:
    """Find the longest number from `start`.

    One that is in use comes before one that could be, and then one that another number follows.
    """
    rating, _, end = max(
        (
            (
                _rating(run[start:end], before),
                _rating(run[end : ends[-1]].lstrip(" /"), before),
                end,
            )
            for end in ends
            if run[end - 1].isdecimal()
        ),
        default=(0, 0, 0),
    )
    if not rating:
        return None
    # If too little is left for another number, it may be part of this one.
    if 0 < len(run) - end < 7 and _rating(run[start : ends[-1]], before):
        return ends[-1]
    return end


def _rating(written: str, before: str) -> int:
    """Give 2 for a valid phone number, 1 for what is written as one, and otherwise 0."""
    digits = sum(map(str.isdecimal, written))
    if not 7 <= digits <= 20 or re.fullmatch(r"\d+\.\d+|\d{1,3}(\.\d{3})+", written):
        return 0
    if "+" in written[:2] or _AMERICAN.fullmatch(written):
        return _validity(written)
    if _REFERENCE.search(before) and not _CUE.search(before[-15:]):
        return 0
    if _CUE.search(before) or (_NATIONAL.fullmatch(written) and digits >= 9):
        return _validity(written)
    shaped = digits >= 9 and _GROUPED.fullmatch(written)
    plausible = digits in (10, 11) if written.isdecimal() else shaped
    return 2 * bool(plausible and _validity(written) == 2)


@lru_cache(maxsize=1 << 12)
def _validity(written: str) -> int:
    """Give 2 if some country uses such a number, 1 if its length is possible, or else 0."""
    import phonenumbers

    possible = False
    for region in _REGIONS:
        with suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse(written, region)
            if phonenumbers.is_valid_number(number):
                return 2
            possible |= phonenumbers.is_possible_number(number)
    return int(possible)
