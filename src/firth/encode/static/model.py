"""`static`: a pretrained encoder as a table of vectors, with no network in it."""

import os
import textwrap
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Self

import numpy as np

from firth.core import progress
from firth.core.aligned import padded_copy
from firth.core.errors import FirthError, counted, flag
from firth.core.model import Encoder, Facts
from firth.core.modelfile import State, checked
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.data.readers.texts import as_texts, documents_of
from firth.data.types import Source
from firth.encode.rows import Rows
from firth.encode.static import distilling
from firth.encode.static.lookup import Lookup
from firth.pretrained.finetuning import TOPICAL, TransformerModel
from firth.text.keytable import KeyTable
from firth.text.prose import rows_of_words
from firth.text.sequences import Sequences
from firth.vectors.quantized import Quantized, matrix_state, restore_matrix
from firth.vectors.search import unit
from firth.vectors.vectors import Vectors

_LINE = 400  # characters; a longer line is learned from in parts
_LEAST_USES, _MOST_PHRASES = 5, 20_000
_RANDOM_SENTENCES = 0.5  # for each row of the table
_MOST_RANDOM_SENTENCES = 30_000
_CHUNK = 2048  # texts that one thread encodes at a time


class StaticEncoder(TransformerModel, Encoder):
    """A pretrained encoder as a table of word vectors: hundreds of times as fast, and less exact.

    A corpus adds its own words and phrases, and teaches the table its kind of text.
    """

    kind = "static"

    dim: int = option(256, "Length of each vector, if the base's are as long.", least=1, most=4096)
    max_words: int = option(
        1_000_000, "Learn from about so many words of the corpus, at random.", least=1
    )

    def fit(self, corpus: Source | None = None, y: object = None) -> Self:
        """`corpus` is files or texts, or nothing. `y` is ignored."""
        self._begin_fit()
        if corpus is None and self.max_words != self._options()["max_words"].default:
            raise FirthError(f"{flag('max_words')} has no effect without a corpus. Leave it out.")
        random = np.random.default_rng(self.seed)
        sample = [] if corpus is None else list(self._sample(corpus, random))
        owners, texts = [row for row, _ in sample], [text for _, text in sample]
        base = self._stored(self._open_base(texts, TOPICAL))
        self._adopt(lookup := Lookup.of(base.pieces, texts, owners=owners), None)
        if not len(lookup.words):
            raise FirthError(
                f"{base.name} has no whole words. Give a corpus, or another {flag('base')}."
            )
        own, shares = lookup.rows(texts), distilling.usual_shares(lookup)
        uses = np.bincount(own.ids[:, 0], minlength=len(lookup)) + 20_000 * shares
        keys, times = np.unique(_pairs(own)[0], return_counts=True)
        common = np.argsort(-times, kind="stable")[:_MOST_PHRASES]
        self._phrases = keys[common[times[common] >= _LEAST_USES]]

        table = distilling.alone(base, lookup)
        count = min(int(_RANDOM_SENTENCES * len(lookup)), _MOST_RANDOM_SENTENCES)
        sources = [texts, distilling.random_sentences(lookup, max(count, 200), random)]
        targets = [base.vectors(base.pieces.windows(part)) for part in sources if part]
        target = np.vstack(
            [part - (part.sum(0) + 50 * targets[-1].mean(0)) / (len(part) + 50) for part in targets]
        )
        axes = distilling.principal_axes(target, self.dim)
        start = distilling.weighted(table @ axes, uses / uses.sum())
        start = np.pad(start, [(0, len(self._phrases)), (0, 0)])  # a phrase corrects its words
        counts = self._counts([*sources[0], *sources[1]]).to_scipy()
        counts.sum_duplicates()
        table = distilling.matched(start, counts, target @ axes)
        self._matrix = Quantized.of(table) if self.quantize else table
        self._facts: Facts = {"texts": len(texts), "normalizes": True}
        return self._end_fit(base=base.name, dim=table.shape[1])

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """A vector of length 1 for each text; zeros for one with nothing known in it."""
        self._require_fitted()
        texts = as_texts(texts, self)
        parts = [texts[at : at + _CHUNK] for at in range(0, len(texts) or 1, _CHUNK)]
        return np.concatenate(list(in_threads(self._encoded, parts, self.threads)))

    def evaluate(self, path: str | os.PathLike[str]) -> Facts:
        """How well cosines agree with the scores in a file of sentence pairs."""
        from firth.vectors.evaluate import evaluate

        return evaluate(path, self.encode, None)

    @property
    def vectors(self) -> Vectors:
        """The vectors of its whole words, such as a network can start from."""
        self._require_learned("vectors")
        return self._vectors

    def describe(self) -> Facts:
        facts = super().describe() | self._facts | {"dim": self._matrix.shape[1]}
        sizes = {"words": len(self._lookup.words), "phrases": len(self._phrases)}
        return facts | sizes | {"rows": len(self._matrix)}

    @classmethod
    def _of(cls, lookup: Lookup, matrix: np.ndarray, name: str, *, normalizes: bool) -> Self:
        """Make an encoder of someone else's table."""
        model = cls(base=name, dim=matrix.shape[1], quantize=False)
        model._adopt(lookup, None)
        model._matrix, model._facts = matrix, {"texts": 0, "normalizes": normalizes}
        return model._end_fit()

    def _adopt(self, lookup: Lookup, phrases: np.ndarray | None) -> None:
        for name in ("_table", "_phrase_rows", "_vectors"):
            vars(self).pop(name, None)
        self._lookup = lookup
        self._phrases = np.zeros(0, np.uint64) if phrases is None else phrases

    def _sample(self, corpus: Source, random: np.random.Generator) -> Iterator[tuple[int, str]]:
        """Yield short texts from lines at random, each with the number of the row that it is in."""
        documents = documents_of(corpus)
        every = [line for document in documents for line in document]
        rows = dict(zip(every, rows_of_words(documents, np.arange(len(every) + 1)), strict=True))
        lines, words = list(rows), 0
        for line in (lines[i] for i in random.permutation(len(lines))):
            for part in [line] if len(line) <= _LINE else textwrap.wrap(line, _LINE):
                if words >= self.max_words:
                    progress.note(
                        f"Using {counted(words, 'word')} of the corpus, from lines at random. "
                        f"For more, raise {flag('max_words')}."
                    )
                    return
                yield int(rows[line]), part
                words += max(part.count(" ") + 1, len(part) // 10)

    def _encoded(self, texts: list[str]) -> np.ndarray:
        counts = self._counts(texts)
        sums = counts.times(self._table)[:, : self._matrix.shape[1]]
        if self._facts["normalizes"]:
            return unit(sums)
        return sums / np.maximum(counts.sizes, 1)[:, None].astype(np.float32)

    def _counts(self, texts: list[str]) -> Rows:
        units = self._lookup.rows(texts)
        rows, starts = units.ids[:, 0], units.offsets
        if len(self._phrases):
            keys, places = _pairs(units)
            phrases = self._phrase_rows.find(keys)
            places = places[phrases >= 0]
            rows = np.insert(rows, places + 1, len(self._lookup) + phrases[phrases >= 0])
            starts = starts + np.searchsorted(places, starts)
        width = len(self._lookup) + len(self._phrases)
        return Rows(starts, np.ascontiguousarray(rows), np.ones(len(rows), np.float32), width)

    @cached_property
    def _table(self) -> np.ndarray:
        return padded_copy(self._matrix[:])

    @cached_property
    def _phrase_rows(self) -> KeyTable:
        table = KeyTable(len(self._phrases))
        table.add(self._phrases)
        return table

    @cached_property
    def _vectors(self) -> Vectors:
        lookup = self._lookup
        if not len(lookup.words):
            named = Lookup.of(lookup.pieces, [])
            return Vectors(named.words.names, self.encode(list(named.words.names)))
        return Vectors(lookup.words.shown, self._matrix[: len(lookup.words)][~lookup.words.hidden])

    def _state(self) -> State:
        own = {"lookup": self._lookup.state(), "matrix": matrix_state(self._matrix)}
        return own | {"phrases": self._phrases, "facts": self._facts}

    def _restore(self, state: State) -> None:
        self._adopt(Lookup.restore(state["lookup"]), checked(state["phrases"], np.uint64, None))
        rows = len(self._lookup) + len(self._phrases)
        self._matrix = restore_matrix(state["matrix"], rows, self.dim)
        self._facts = {key: state["facts"][key] for key in ("texts", "normalizes")}


def _pairs(units: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """A key for each two neighbouring rows of one text, and the place of the first."""
    rows, places = units.ids[:, 0].astype(np.uint64), np.flatnonzero(units.places[1:])
    return rows[places] << np.uint64(32) | rows[places + 1], places
