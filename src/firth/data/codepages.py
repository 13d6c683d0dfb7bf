"""Guessing the encoding of text that is not UTF-8.

charset-normalizer needs a few sentences to go on, and a table may have one accent in all. So the
commonest encodings are first judged here, by whether they give words that could be written.
"""

import re
from collections.abc import Callable

_WIDE = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]  # which would have NULs
_SURE = 0.9
_ENOUGH_BYTES = 12  # outside ASCII, for charset-normalizer to be worth asking

_LOWER, _UPPER = "àáâãäåæçèéêëíîïñóôõöøùúûüßœ", "ÀÁÂÃÄÅÆÇÈÉÊËÍÎÏÑÓÔÕÖØÙÚÛÜŒ"
_WESTERN = re.compile(
    rf"(?<=[A-Za-z])[{_LOWER}]{{1,2}}(?![^\W\d_a-z])|(?<![^\W\d_])[{_LOWER}{_UPPER}](?=[a-z]|\b)"
    rf"|(?<=[A-Z])[{_UPPER}]{{1,2}}(?![^\W\d_A-Z])|(?<!\w)[{_UPPER}](?=[A-Z])|(?<=[a-z])[ìò]\b"
    r"|(?<![^\W\d_])[“‘„«¿¡€£§©]|[”»…°®™€](?![^\W\d_])|[’–—•…\xa0](?![^\x00-\x7f])"
)
_CYRILLIC = re.compile(r"(?<!\w)(?:([А-ЯЁІЇЄ]?[а-яёіїєґў]+)|([А-ЯЁІЇЄ]+))(?!\w)|[«»–—№…]")
_COMMON_CYRILLIC = frozenset("оеаинтсрвлкмдпуяыьі")


def _western(text: str) -> float:
    return sum(map(len, _WESTERN.findall(text)))


def _cyrillic(text: str) -> float:
    score = 0.0
    for found in _CYRILLIC.finditer(text):
        word = found[0].lower()
        # One code page's small letters are another's capitals, and small letters are commoner.
        weight = (0.85 if found[2] else 1) * (0.8 if len(word) == 1 else 1)
        score += weight * sum(1 if letter in _COMMON_CYRILLIC else 0.6 for letter in word)
    return score


def _japanese(text: str) -> float:
    """Kanji alone are never sure, since Chinese and Korean bytes can be read as kanji."""
    runs = "".join(re.findall(r"[^\x00-\x7f]{2,}|(?<![A-Za-z])[^\x00-\x7f]", text))
    kana = len(re.findall("[\u3000-\u30ff！-～]", runs))
    kanji = [sign.encode("euc_jp", "replace")[0] for sign in re.findall("[一-鿿]", runs)]
    everyday = sum(0xB0 <= first <= 0xCF for first in kanji)
    has_kana = 10 * len(re.findall("[ぁ-ヶ]", runs)) > len(runs)
    return kana + everyday * (1 if has_kana else 0.85) + 0.4 * (len(kanji) - everyday)


# Each judge counts the characters outside ASCII that are in place. A tie goes to the first.
_JUDGES: dict[str, Callable[[str], float]] = {
    "cp1252": _western, "cp1251": _cyrillic, "cp932": _japanese, "euc_jp": _japanese,
    "koi8-r": _cyrillic, "cp866": _cyrillic, "iso8859-5": _cyrillic,
    "mac-roman": _western, "cp850": _western,
}  # fmt: skip


def guess(block: bytes) -> str | None:
    """None if it is UTF-8 with a fault in it, where any other encoding would garble the rest."""
    runs = re.findall(r"[^\x00-\x7f]+", block.decode("utf-8", "replace"))
    broken = [run.count("\ufffd") for run in runs]
    if 2 * broken.count(0) >= len(runs) or sum(map(len, runs)) >= 6 * sum(broken):
        return None
    sample = b"\n".join([line for line in block.splitlines() if not line.isascii()][:500])[:50_000]
    scores = {}
    for rank, (encoding, judge) in enumerate(_JUDGES.items()):
        text = sample.decode(encoding, "replace")
        if "\ufffd" not in text[:-1] and (signs := _beyond_ascii(text)):  # the last may be cut
            scores[encoding] = judge(text) / signs - 0.005 * rank
    best = max(scores, key=scores.__getitem__)
    if scores[best] < 0.6 and "cp1252" in scores and not re.search(rb"[\x80-\xff]{3}", sample):
        best = "cp1252"  # by far the commonest, and scattered signs say little
    if scores[best] >= _SURE or sum(byte > 127 for byte in sample) < _ENOUGH_BYTES:
        return best

    import charset_normalizer

    other = charset_normalizer.from_bytes(
        sample.rpartition(b"\n")[0] or sample, cp_exclusion=_WIDE
    ).best()
    unlike = other and (other.coherence > 0.3 or other.multi_byte_usage > 0.2)
    return other.encoding if other and (unlike or scores[best] < 0.7) else best


def _beyond_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))
