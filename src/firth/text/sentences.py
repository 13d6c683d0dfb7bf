"""Where sentences start, by punctuation and blank lines alone."""

import re

_BREAK = re.compile(
    r"""
    (?<!\b[A-Z]) (?<!\b(?:Mr|Ms|Dr|St|vs)) (?<!\bMrs) (?<!\.[a-z])  # not after an abbreviation
    [.!?…؟।] ["'”’)\]]* \s+
    | [。！？]+ [」』”）]* \s*
    | \n \s* \n \s*
    """,
    re.VERBOSE,
)


def sentence_starts(text: str) -> list[int]:
    """The character offset of each sentence, from 0."""
    return [0, *(gap.end() for gap in _BREAK.finditer(text) if gap.end() < len(text))]
