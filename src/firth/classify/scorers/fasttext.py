"""The scorer of a classifier that fastText itself trained. It scores as fastText does."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from firth import kernels
from firth.classify.scorer import Placement, Scored, Scorer
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.core.strings import Strings, offsets_of
from firth.embed.engine import huffman_paths
from firth.vectors.fasttext import FastTextFile
from firth.vectors.subwords import END_OF_LINE, ngram_hashes, row_sums

PREFIX = "__label__"
_TOKEN = re.compile(r"[^ \n\r\t\v\f\0]+")
_NGRAM_FACTOR = np.uint64(116049371)


@dataclass(frozen=True)
class FastTextScorer(Scorer):
    kind = "fasttext"

    file: FastTextFile

    @cached_property
    def _paths(self) -> Any:
        counts = self.file.counts[len(self.file.words) :]
        return huffman_paths(counts) if self.file.loss == "hierarchical" else None

    def scores(self, texts: list[str], on: Placement) -> Scored:
        file, types = self.file, {END_OF_LINE: 0}
        lines = [
            [types.setdefault(token, len(types)) for token in self._tokens(text)] for text in texts
        ]
        ids = np.array([id for line in lines for id in line])
        starts, words = offsets_of([len(line) for line in lines]), list(types)

        # For each distinct token, the sum of its rows; then their number; then if it is known.
        own = np.array([file.words.positions.get(word, -1) for word in words])
        table = (
            np.column_stack([file.inputs[own], np.ones((len(own), 2), np.float32)])
            * (own >= 0)[:, None]
        )
        if file.longest and file.buckets:
            table[:, :-1] += self._bucket_sums(*ngram_hashes(words, file.shortest, file.longest))
            table[:, -1] = table[:, -2]
        table[0, -1] = 0  # the end of the line is no evidence
        totals = row_sums(table, starts, ids)
        if file.word_ngrams > 1 and file.buckets:
            totals[:, :-1] += self._word_ngram_sums(words, ids, starts)
        scores = totals[:, :-2] / np.maximum(totals[:, -2:-1], 1) @ file.outputs.T
        if self._paths:
            path_starts, paths = self._paths
            turns = -np.logaddexp(0, scores[:, paths >> 1] * (1 - 2 * (paths & 1)))
            scores = np.add.reduceat(turns, path_starts[:-1], axis=1) if len(paths) else scores
        return Scored(scores, totals[:, -1] > 0, np.zeros(len(texts), bool))

    def _tokens(self, text: str) -> list[str]:
        tokens = [token for token in _TOKEN.findall(text) if not token.startswith(PREFIX)]
        tokens.append(END_OF_LINE)
        return tokens[: tokens.index(END_OF_LINE) + 1]

    def _word_ngram_sums(self, words: list[str], ids: np.ndarray, starts: np.ndarray) -> np.ndarray:
        spelled, hashes = Strings.of(words), np.empty(len(words), np.uint32)
        kernels.subwords.hash_words(spelled.data, spelled.offsets, hashes)
        tokens = hashes.view(np.int32).astype(np.uint64)[ids]  # sign-extended, as in fastText
        left = np.repeat(starts[1:], np.diff(starts)) - np.arange(len(ids))
        running, sums = tokens, []
        for length in range(2, self.file.word_ngrams + 1):
            running = running * _NGRAM_FACTOR + np.roll(tokens, 1 - length)
            fits = left >= length
            sums.append(self._bucket_sums(offsets_of(fits)[starts], running[fits]))
        return np.sum(sums, axis=0)

    def _bucket_sums(self, starts: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """Sum the rows of each list of hashes, and add a column of how many there are."""
        rows = (hashes % np.uint64(self.file.buckets)).astype(np.int64)
        if self.file.pruned is not None:
            buckets, kept = self._kept
            at = np.searchsorted(buckets, rows)
            rows = np.where(buckets[at] == rows, kept[at], -1)
            starts, rows = offsets_of(rows >= 0)[starts], rows[rows >= 0]
        sums = row_sums(self.file.inputs, starts, rows + len(self.file.words))
        return np.column_stack([sums, np.diff(starts)])

    @cached_property
    def _kept(self) -> np.ndarray:
        """The buckets that pruning kept, in order and then one past them all; and their rows."""
        assert self.file.pruned is not None
        pairs = np.vstack([self.file.pruned, [self.file.buckets, -1]])
        return pairs[pairs[:, 0].argsort()].T.copy()

    def facts(self) -> Facts:
        return {"loss": self.file.loss, "words": len(self.file.words)}

    def vocabulary(self) -> list[str]:
        return [word for word in self.file.words[:20_000] if word != END_OF_LINE]

    def state(self) -> State:
        return self.file.state()

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        return cls(FastTextFile.restore(state))
