"""A classifier trained by fastText itself, predicting as fastText does."""

import re
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from firth import kernels
from firth.classify.base import Classifier
from firth.classify.calibration import Calibration
from firth.classify.decisions import Scored
from firth.classify.labels import Labels
from firth.core.errors import FirthError
from firth.core.modelfile import State
from firth.core.strings import Strings, offsets_of
from firth.embed.engine import huffman_paths
from firth.vectors.fasttext import FastTextFile
from firth.vectors.subwords import END_OF_LINE, ngram_hashes, row_sums
from firth.vectors.vectors import Vectors

_PREFIX = "__label__"
_TOKEN = re.compile(r"[^ \n\r\t\v\f\0]+")
_NGRAM_FACTOR = np.uint64(116049371)


class ImportedFastText(Classifier):
    """Its probabilities are fastText's own, less the 1e-5 that fastText adds; not calibrated."""

    kind: ClassVar = "imported-fasttext"

    @classmethod
    def of(cls, file: FastTextFile) -> Self:
        model = cls()
        model._adopt(file)
        return model._end_fit()

    @cached_property
    def vectors(self) -> Vectors:
        return self._file.vectors()

    def _adopt(self, file: FastTextFile) -> None:
        self._file, counts = file, file.counts[len(file.words) :]
        names = tuple(label.removeprefix(_PREFIX) for label in file.labels)
        self._labels = Labels(names, "lists" if file.loss == "one-vs-all" else "single")
        zeros = np.zeros(len(names))
        thresholds = zeros + 0.5 if self._labels.multilabel else None
        self._calibration = Calibration(1, zeros, 0, zeros, thresholds, True)
        self._prints, self._commonest = np.zeros(0, np.uint64), int(counts.argmax())
        self.held_out_, self._facts = (
            None,
            {"loss": file.loss, "words": len(file.words), "columns": {}},
        )
        self._paths = huffman_paths(counts) if file.loss == "hierarchical" else None

    def _score(self, texts: list[str]) -> Scored:
        file, types = self._file, {END_OF_LINE: 0}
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
        tokens = [token for token in _TOKEN.findall(text) if not token.startswith(_PREFIX)]
        tokens.append(END_OF_LINE)
        return tokens[: tokens.index(END_OF_LINE) + 1]

    def _word_ngram_sums(self, words: list[str], ids: np.ndarray, starts: np.ndarray) -> np.ndarray:
        spelled, hashes = Strings.of(words), np.empty(len(words), np.uint32)
        kernels.subwords.hash_words(spelled.data, spelled.offsets, hashes)
        tokens = hashes.view(np.int32).astype(np.uint64)[ids]  # sign-extended, as in fastText
        left = np.repeat(starts[1:], np.diff(starts)) - np.arange(len(ids))
        running, sums = tokens, []
        for length in range(2, self._file.word_ngrams + 1):
            running = running * _NGRAM_FACTOR + np.roll(tokens, 1 - length)
            fits = left >= length
            sums.append(self._bucket_sums(offsets_of(fits)[starts], running[fits]))
        return np.sum(sums, axis=0)

    def _bucket_sums(self, starts: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """For each list of hashes, the sum of their rows and then how many there are."""
        rows = (hashes % np.uint64(self._file.buckets)).astype(np.int64)
        if self._file.pruned is not None:
            buckets, kept = self._kept
            at = np.searchsorted(buckets, rows)
            rows = np.where(buckets[at] == rows, kept[at], -1)
            starts, rows = offsets_of(rows >= 0)[starts], rows[rows >= 0]
        sums = row_sums(self._file.inputs, starts, rows + len(self._file.words))
        return np.column_stack([sums, np.diff(starts)])

    @cached_property
    def _kept(self) -> np.ndarray:
        """The buckets that pruning kept, in order and then one past them all; and their rows."""
        assert self._file.pruned is not None
        pairs = np.vstack([self._file.pruned, [self._file.buckets, -1]])
        return pairs[pairs[:, 0].argsort()].T.copy()

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        if self._file.loss in ("softmax", "hierarchical"):
            return super()._probabilities(logits)
        stepped = np.floor((np.clip(logits, -8, 8) + 8) * 32) / 32 - 8  # fastText's sigmoid table
        return np.where(abs(logits) > 8, logits > 0, 1 / (1 + np.exp(-stepped)))

    def _vocabulary(self) -> list[str]:
        return [word for word in self._file.words[:20_000] if word != END_OF_LINE]

    def _begin_fit(self) -> NoReturn:
        raise FirthError("A model from fastText cannot be trained further. Train `fasttext` anew.")

    def _learn(self, texts: list[Any], task: Any) -> NoReturn:
        self._begin_fit()

    def _state(self) -> State:
        return self._file.state()

    def _restore(self, state: State) -> None:
        self._adopt(FastTextFile.restore(state))
