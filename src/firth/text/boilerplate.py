"""Sentences that very many texts share, such as a footer, and that so tell none from another."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from firth.core.modelfile import State
from firth.text.vocabulary import Vocabulary

_SENTENCE = re.compile(r"[^\n.!?。！？]+[.!?。！？]*")
_LEAST_SHARE, _LEAST_TEXTS = 0.2, 5
_LEAST_CHARACTERS = 40  # of all such sentences in a text; less is no footer


@dataclass(frozen=True)
class Boilerplate:
    sentences: Vocabulary  # as hashes

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        distinct = list(dict.fromkeys(texts))
        distinct = distinct[:: len(distinct) // 20_000 + 1]
        counts = Counter(
            part for text in distinct for part in {*map(str.strip, _SENTENCE.findall(text))}
        )
        least = max(_LEAST_TEXTS, _LEAST_SHARE * len(distinct))
        return cls(Vocabulary.of_hashes(part for part, n in counts.items() if part and n >= least))

    def trimmed(self, texts: Sequence[str]) -> list[str]:
        """Take those sentences out of each text, unless it has no others."""
        return list(map(self._trimmed, texts)) if len(self.sentences) else list(texts)

    def _trimmed(self, text: str) -> str:
        rest = _SENTENCE.sub(lambda m: "" if m[0].strip() in self.sentences else m[0], text).strip()
        return rest if len(text) - len(rest) >= _LEAST_CHARACTERS and rest else text

    def state(self) -> State:
        return self.sentences.state()

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(Vocabulary.restore(state))
