"""Whether texts are in English, which decides between an English encoder and a multilingual one."""

import re
from collections import Counter
from collections.abc import Sequence

_SAMPLE, _START = 2000, 500  # texts, and characters of each
_ENGLISH = (
    "the and of to that it with for you this are what have not my how from be can your but they "
    "i is was"
)
# The commonest words of languages that use few accents, less any that English has too.
_OTHERS = (
    "der das und ist nicht ich ein eine mit zu auf le les des est une pas je pour que qui el los "
    "una por para es muy il di che non sono não uma het een niet ik dat och att det är og ikke jeg "
    "yang tidak dan ini saya ang ng mga na ya kwa nie się jest bir ve bu ja ei hai nahi"
)


def is_english(texts: Sequence[str]) -> bool:
    """Whether texts are English. In doubt they are not, as a multilingual encoder reads it too."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    words = re.findall(r"[^\W\d_]+", " ".join(text[:_START] for text in sample).lower())
    counts, letters = Counter(words), "".join(words)
    english, others = (sum(counts[word] for word in own.split()) for own in (_ENGLISH, _OTHERS))
    if (
        len(letters.encode("ascii", "ignore")) < 0.99 * len(letters)
        or others > english / 6 + len(words) / 200
    ):
        return False
    # Titles and queries can do without such words, but sentences cannot.
    return len(words) < 8 * len(sample) or english > 0.03 * len(words)
