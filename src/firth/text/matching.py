"""Cutting text into the words of a given vocabulary, whatever rules that was made by."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from firth.text.tokenizer import Tokenizer

_MOST_JOINED = 12  # tokens in a word; in Chinese, characters


def matched(
    texts: Sequence[str], tokenizer: Tokenizer, is_known: Callable[[str], bool]
) -> list[list[str]]:
    """Split texts into the longest known words from the left, and else as the tokenizer does."""
    pieces = [text.split() for text in texts]
    words = {piece: [piece] for text in pieces for piece in text}
    unknown = [piece for piece in words if not is_known(piece)]
    finest = replace(tokenizer, punctuation=True, whole_words=False, phrases=frozenset())
    for piece, tokens in zip(unknown, finest.tokenize(unknown), strict=True):
        words[piece] = list(_longest_first(tokens, is_known))
        if not tokenizer.punctuation:
            words[piece] = [word for word in words[piece] if is_known(word) or word[0].isalnum()]
    return [tokenizer.join([word for piece in text for word in words[piece]]) for text in pieces]


def _longest_first(tokens: list[str], is_known: Callable[[str], bool]) -> Iterator[str]:
    start = 0
    while start < len(tokens):
        ends = range(min(start + _MOST_JOINED, len(tokens)), start + 1, -1)
        end = next((end for end in ends if is_known("".join(tokens[start:end]))), start + 1)
        yield "".join(tokens[start:end])
        start = end
