"""The scorer that is a transformer and a head on its vectors."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from firth.classify.calibration import Calibration
from firth.classify.inputs import Inputs
from firth.classify.scorer import Placement, Scored, Scorer
from firth.core.errors import counted, flag, warn
from firth.core.model import Facts
from firth.core.modelfile import State, checked, require
from firth.core.strings import Strings
from firth.pretrained.pieces import Windows
from firth.pretrained.transformer import Transformer
from firth.text.tokenizer import Tokenizer
from firth.text.vocabulary import LEAST_ROWS
from firth.vectors.search import unit

GAMMA = 1.5  # of the kernel, exp(GAMMA * (cosine - 1))
_TOP_WORDS = 1000  # each costs a run of the network


def kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.exp(GAMMA * (left @ right.T.astype(float) - 1))


@dataclass(frozen=True)
class Head:
    weights: np.ndarray  # features by scores
    biases: np.ndarray
    centre: np.ndarray | None = None  # if vectors are first made directions from this point
    support: np.ndarray | None = None  # if the features are a kernel with each of these

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        features = vectors.astype(float)  # in float32, a product's last bits vary with its batch
        if self.centre is not None:
            features = unit(features - self.centre)
        if self.support is not None:
            features = kernel(features, self.support)
        return features @ self.weights + self.biases

    @classmethod
    def restore(cls, state: State, width: int, outputs: int) -> Self:
        head = cls(**state)
        if head.centre is not None:
            checked(head.centre, np.floating, width)
        if head.support is not None:
            width = len(checked(head.support, np.floating, None, width))
        checked(head.weights, np.floating, width, outputs)
        checked(head.biases, np.floating, outputs)
        return head


@dataclass(frozen=True)
class Reader:
    """How a transformer reads rows: a text in windows, or a pair as one."""

    inputs: Inputs
    max_length: int  # in tokens

    def windows(self, transformer: Transformer, rows: list[str]) -> Windows:
        if self.inputs.pair:
            return transformer.pieces.pairs(self.inputs.pairs(rows))
        return transformer.pieces.windows(self.inputs.in_prose(rows), self.max_length)

    def warn_of_cuts(self, windows: Windows, rows: int) -> int:
        """Say how many of so many rows were cut, and return that."""
        cut = int(windows.cut.sum())
        if cut and self.inputs.pair:
            warn(f"Cut {cut:,} of {counted(rows, 'pair')}, to fit what the base reads at once.")
        elif cut:
            warn(
                f"Read only the first {counted(self.max_length, 'token')} of {cut:,} of "
                f"{counted(rows, 'text')}. To read more, train with a higher {flag('max_length')}."
            )
        return cut


@dataclass(frozen=True)
class EncodedScorer(Scorer):
    kind = "encoded"

    reader: Reader
    transformer: Transformer
    head: Head
    words: Strings  # the candidates for top features
    alone: Calibration | None = None  # its own, for when it is exported out of a blend

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        transformer = self.transformer.on(*on)
        windows = self.reader.windows(transformer, rows)
        known = windows.tokens.any(transformer.pieces.known(windows))
        evidence = np.logical_or.reduceat(known, windows.firsts[:-1])
        return Scored(self.head.scores(transformer.vectors(windows)), evidence, ~evidence)

    def facts(self) -> Facts:
        return self.transformer.facts()

    def vocabulary(self) -> list[str]:
        return list(self.words)

    def reach(self) -> int:
        return 6 * self.reader.max_length

    def warn_of_unread(self, rows: list[Any]) -> None:
        # A character is four tokens at most.
        pair, most = self.reader.inputs.pair, self.reader.max_length
        if long := [row for row in rows if pair or 4 * len(row) > most]:
            self.reader.warn_of_cuts(self.reader.windows(self.transformer, long), len(rows))

    def state(self) -> State:
        reader = {"inputs": vars(self.reader.inputs), "max_length": self.reader.max_length}
        network = {"transformer": self.transformer.state(), "head": vars(self.head)}
        return (
            reader
            | network
            | {"words": self.words.state(), "alone": self.alone and vars(self.alone)}
        )

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        reader = Reader(Inputs.restore(state["inputs"]), int(state["max_length"]))
        require(reader.max_length > 0, "it reads nothing")
        transformer = Transformer.restore(state["transformer"])
        head = Head.restore(state["head"], transformer.dim, outputs)
        alone = state["alone"] and Calibration.restore(state["alone"])
        require(not alone or alone.outputs == outputs, "its parts are for other classes")
        return cls(reader, transformer, head, Strings.restore(state["words"]), alone)


def common_words(texts: list[str]) -> Strings:
    """List the commonest words of some texts, but none that only a row or two have."""
    sample = [text[:1000] for text in texts[:: len(texts) // 10_000 + 1]]
    counts = Counter(word for words in Tokenizer().tokenize(sample) for word in set(words))
    ranked = sorted(counts, key=lambda word: (-counts[word], word))[:_TOP_WORDS]
    return Strings.of(word for word in ranked if word.isalnum() and counts[word] >= LEAST_ROWS)
