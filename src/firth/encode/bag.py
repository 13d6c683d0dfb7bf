"""The bag of n-grams: texts as sparse rows of word and character features."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from firth import kernels
from firth.core import limits, progress
from firth.core.errors import FirthError, counted, flag
from firth.core.model import Encoder, Model
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.core.strings import Strings, offsets_of
from firth.data.readers.texts import as_dataset, as_texts, read_inputs
from firth.encode.counting import PIECE_CHARACTERS, UNSIGNED, Tally, renumbered, signed_pieces
from firth.encode.rows import Rows
from firth.text.keytable import KeyTable, gathered, hash_strings, salted, taken
from firth.text.tokenizer import Tokenizer, character_classes
from firth.text.vocabulary import LEAST_ROWS, Vocabulary, in_few_rows

Weighting = Literal["tfidf", "count", "binary"]

_BATCH_CHARACTERS = 1 << 16  # small enough for a batch's keys to stay in the cache
_SAMPLE_CHARACTERS = 1 << 19
_BYTES_PER_NGRAM = 80  # its name and its slot, while the table doubles
_TELLING_BYTES = 5  # shorter character n-grams turn up in any gibberish
_SINGLE, _TELLING = 1, 2  # the bits of a feature's traits
_WORDS, _CHARACTERS = range(2)  # the salt of each kind of feature


class _Ngrams(NamedTuple):
    keys: np.ndarray
    segments: np.ndarray  # two for each text: its word n-grams, then its character n-grams
    spelled: np.ndarray
    spans: np.ndarray  # of each n-gram in `spelled`, if asked for


_Numbering = Callable[[_Ngrams], tuple[np.ndarray, int]]  # ids, and how many there are by now


class Bag(Model, Encoder):
    """Word and character n-grams, weighted and normalized, as a sparse matrix."""

    kind = "bag"
    _folds_dotted_i = True

    weighting: Weighting = option("tfidf", "Value of a feature; tfidf uses 1 + log(count).")
    word_ngrams: int = option(1, "Longest word n-gram; 0 for no words.", least=0, most=8)
    char_ngrams: int = option(0, "Longest character n-gram; 0 for none.", least=0, most=12)
    min_char_ngram: int = option(
        2, "Shortest character n-gram.", least=1, most=12, only_with=("char_ngrams",)
    )
    edges: bool = option(
        False,
        "Let word n-grams include the start and the end of the text.",
        only_with=("word_ngrams",),
    )
    lowercase: bool = option(True, "Fold upper case to lower.")
    min_count: int = option(1, "Leave out features found in fewer texts.", least=1)
    max_features: int | None = option(None, "Keep only this many, the commonest.", least=1)
    buckets: int | None = option(
        None, "Hash features, with signs, into this many columns.", least=2, most=2**30
    )
    norm: Literal["l2", "l1", "none"] = option("l2", "Scale each row to length 1 in this norm.")

    def fit(self, texts: Any, y: Any = None) -> Self:
        """Learn the features of texts, or of a file's lines or rows. `y` is ignored."""
        if files := as_dataset(texts):
            texts = [text for part in read_inputs(files) for text in part.texts]
        self._fit_rows(as_texts(texts))
        return self

    def encode(self, texts: Iterable[str]) -> Any:
        """A SciPy CSR matrix with a row for each text."""
        matrix = self._as_trained()._rows(as_texts(texts, self)).to_scipy()
        matrix.eliminate_zeros()  # signed features that cancelled
        matrix.sort_indices()
        return matrix

    def one_hot(self, texts: Iterable[str]) -> list[Any]:
        """Give each text a sparse matrix with a row for each token and a 1 in its word's column.

        An unknown word's row is empty, and a hashed word's 1 has its sign.
        """
        bag, matrices = self._as_trained(), []
        for tokens in bag._tokenizer.tokenize(as_texts(texts, self)):
            keys = hash_strings(Strings.of(tokens), _WORDS)
            ids, signs = bag._identify(keys, np.array([0, len(keys), len(keys)]))
            values = signs if bag.buckets else np.ones(len(ids), np.float32)
            rows = Rows(offsets_of(ids >= 0), ids[ids >= 0], values[ids >= 0], len(bag._idf))
            matrices.append(rows.to_scipy())
        return matrices

    @property
    def features(self) -> list[str]:
        """Each column's n-gram: words as they are, then character n-grams in [brackets].

        A file keeps only the hash of one from fewer than three texts, which is then shown as #hash.
        """
        if self._as_trained().buckets:
            raise FirthError(f"Hashed features have no names. Train without {flag('buckets')}.")
        names = [
            name.replace("\x02", "<s>").replace("\x03", "</s>") or f"#{key:016x}"
            for name, key in zip(self._vocabulary.names, self._vocabulary.keys, strict=True)
        ]
        return names[: self._word_count] + [f"[{name}]" for name in names[self._word_count :]]

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"dim": len(self._idf)}

    def _check_options(self) -> None:
        super()._check_options()
        if not (self.word_ngrams or self.char_ngrams):
            raise FirthError(
                f"{flag('word_ngrams')} and {flag('char_ngrams')} are both 0. Raise one of them."
            )
        if self.buckets and (self.max_features or self.min_count > 1):
            raise FirthError(
                f"Hashing keeps no vocabulary, so {flag('min_count')} and "
                f"{flag('max_features')} do not apply."
            )

    @property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self.lowercase, folds_dotted_i=self._folds_dotted_i)

    def _ngrams(self, texts: Sequence[str], *, located: bool) -> _Ngrams:
        seeds = np.array([salted(_WORDS), salted(_CHARACTERS)])
        shortest = min(self.min_char_ngram, self.char_ngrams)
        tokens = self._tokenizer.split(texts, normalized=True)
        offsets = tokens.offsets + 2 * np.arange(len(texts) + 1)
        spelled = np.empty(len(tokens.data) + 2 * offsets[-1], np.uint8)
        bounds = np.empty((2, offsets[-1]), np.int64)
        kernels.ngrams.respell(*tokens, character_classes(False, False), spelled, *bounds)
        lengths = self.char_ngrams and self.char_ngrams - shortest + 1
        room = offsets[-1] * self.word_ngrams + len(spelled) * lengths
        keys, spans = np.empty(room, np.uint64), np.empty((room * located, 2), np.int64)
        segments = np.empty(2 * len(texts) + 1, np.int64)
        kernels.ngrams.list_ngrams(
            spelled, *bounds, offsets, seeds, self.word_ngrams, shortest, self.char_ngrams,
            self.edges, keys, spans, segments,
        )  # fmt: skip
        return _Ngrams(keys[: segments[-1]], segments, spelled, spans)

    def _identify(self, keys: np.ndarray, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each n-gram's column, or -1; and its sign, if hashed."""
        if not self.buckets:
            return self._vocabulary.table.find(keys), UNSIGNED
        # Words and characters hash to separate columns, so that each kind can be normalized.
        split = self._word_count
        is_character = np.repeat(np.arange(len(segments) - 1) % 2 == 1, np.diff(segments))
        hashes = (keys >> np.uint64(16)).astype(np.int64)
        ids = np.where(
            is_character, split + hashes % max(self.buckets - split, 1), hashes % max(split, 1)
        )
        return ids.astype(np.int32), np.where(keys & np.uint64(1), -1, 1).astype(np.float32)

    @property
    def _is_single(self) -> np.ndarray:
        """Whether each feature is one word."""
        return self._traits & _SINGLE > 0

    @property
    def _is_telling(self) -> np.ndarray:
        """Whether each feature counts as evidence, which punctuation and a few letters do not."""
        return self._traits & _TELLING > 0

    def _traits_of(self, names: Strings) -> np.ndarray:
        """Note what models need to know of each feature's spelling, which may not be saved."""
        starts, is_word = names.offsets[:-1], np.arange(len(names)) < self._word_count
        spaces = np.add.reduceat(names.data == ord(" "), starts, dtype=np.int32)
        wordy = np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])
        first = names.data.take(starts + 2 * (names.data[starts] == 2), mode="clip")  # past <s>
        long = names.lengths >= min(_TELLING_BYTES, self.char_ngrams)
        single, telling = is_word & (spaces == 0), np.where(is_word, wordy[first], long)
        return (_SINGLE * single + _TELLING * telling).astype(np.uint8)

    def _commonest(self, most: int) -> list[str]:
        """List the commonest word n-grams that are not hidden; or without words, character ones."""
        hidden = self._vocabulary.hidden[: self._word_count or None]
        return self._vocabulary.names.take(np.flatnonzero(~hidden)[:most])

    def _names_in(self, texts: Sequence[str]) -> list[str]:
        """Name each feature. A hidden one that none of these texts has is an empty string."""
        names = np.where(self._vocabulary.hidden, "", np.array(self._vocabulary.names, object))
        named = ~self._vocabulary.hidden
        for text in texts:
            ngrams = self._ngrams([text], located=True)
            ids, places = np.unique(self._vocabulary.table.find(ngrams.keys), return_index=True)
            new = (ids >= 0) & ~named[ids]
            names[ids[new]] = list(gathered(ngrams.spelled, *ngrams.spans[places[new]].T.copy()))
            named[ids[new]] = True
        return names.tolist()

    def _weighed(self, counts: Rows) -> Rows:
        codes = kernels.ngrams
        scheme = {"binary": codes.BINARY, "count": codes.COUNT}.get(self.weighting, codes.LOG_COUNT)
        norm = ("none", "l1", "l2").index(self.norm)
        codes.weigh(counts.columns, counts.values, counts.starts, scheme, self._idf, norm)
        return Rows(counts.starts[::2].copy(), counts.columns, counts.values, counts.width)

    def _counts(self, texts: Sequence[str], number: _Numbering | None = None) -> Iterator[Rows]:
        """Count the known features of texts; or all of them, given a way to `number` new ones."""
        tally = Tally()

        def count(batch: Sequence[str]) -> Rows:
            ngrams = self._ngrams(batch, located=number is not None)
            if number is None:
                ids, signs = self._identify(ngrams.keys, ngrams.segments)
                return tally(ids, signs, ngrams.segments, len(self._idf))
            ids, width = number(ngrams)
            return tally(ids, UNSIGNED, ngrams.segments, width)

        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        long = np.flatnonzero(lengths > PIECE_CHARACTERS)
        full = np.flatnonzero(np.diff(np.cumsum(lengths + 8) // _BATCH_CHARACTERS)) + 1
        cuts = np.unique(np.concatenate([[0, len(texts)], full, long, long + 1])).tolist()
        for first, last in pairwise(cuts if texts else [0, 0]):
            if texts and lengths[first] > PIECE_CHARACTERS:
                yield tally.total((s, count([piece])) for s, piece in signed_pieces(texts[first]))
            else:
                yield count(texts[first:last])

    def _rows(self, texts: Sequence[str]) -> Rows:
        return Rows.stacked(map(self._weighed, self._counts(texts)))

    def _foreseen(self, texts: Sequence[str]) -> tuple[float, float]:
        """About how many entries the texts' rows will have, and how many distinct n-grams."""
        characters = sum(map(len, texts))
        step = 1 + characters // _SAMPLE_CHARACTERS
        sample = [text[:_SAMPLE_CHARACTERS] for text in texts[::step]]
        table, seen = KeyTable(), []

        def number(ngrams: _Ngrams) -> tuple[np.ndarray, int]:
            return table.add(ngrams.keys)[0], len(table)

        entries = 0
        for half in (sample[::2], sample[1::2]):
            entries += sum(len(part.columns) for part in self._counts(half, number))
            seen.append(len(table) or 1)
        times = characters / (sum(map(len, sample)) or 1)
        # By Heaps' law, each doubling multiplies the vocabulary by a little less than the last.
        return entries * times, seen[1] * times ** (0.85 * math.log2(seen[1] / seen[0]))

    def _check_memory(self, texts: Sequence[str], copies: float) -> None:
        needed = 8.0 * (self.buckets or 0)
        if sum(map(len, texts)) > 4 * _SAMPLE_CHARACTERS:
            entries, distinct = self._foreseen(texts)
            # The table of n-grams is gone before any copy of the rows is made.
            table = 0 if self.buckets else _BYTES_PER_NGRAM * distinct
            needed += 8 * entries + max(table, 8 * entries * copies)
        remedy = f"Give fewer rows, or lower {flag('char_ngrams')} or {flag('word_ngrams')}."
        limits.require_memory(needed, f"Training on {counted(len(texts), 'text')}", remedy)

    def _fit_rows(
        self, texts: Sequence[str], copies: float = 0, owners: np.ndarray | None = None
    ) -> Rows:
        """Fit, and return the texts' rows, if there is room for them and for so many copies.

        Where several texts are parts of one of the user's rows, `owners` numbers those rows.
        """
        self._begin_fit()
        self._check_memory(texts, copies)
        if self.buckets:
            self._vocabulary, self._traits = Vocabulary.of([], False), np.zeros(0, np.uint8)
            self._idf = np.ones(self.buckets, np.float32)
            self._word_count = self.buckets * bool(self.word_ngrams) // (1 + bool(self.char_ngrams))
            counts = Rows.stacked(self._counts(texts))
        else:
            counts = self._learn_vocabulary(texts, owners)
        if not len(counts.columns):
            raise FirthError(
                f"No feature occurs in {self.min_count} of the texts. Lower {flag('min_count')}."
                if self.min_count > 1
                else f"The texts have no words. Check that {flag('text')} names the right column."
            )
        self._idf = np.ones(counts.width, np.float32)
        if self.weighting == "tfidf":
            frequencies = counts.frequencies()
            self._idf += np.log((1 + len(texts)) / (1 + frequencies), dtype=np.float32)
        self._end_fit()
        return self._weighed(counts)

    def _learn_vocabulary(self, texts: Sequence[str], owners: np.ndarray | None) -> Rows:
        counts, names, is_character = self._count_all(texts)
        frequencies = counts.frequencies()
        kept = np.flatnonzero(frequencies >= self.min_count)
        if self.max_features and len(kept) > self.max_features:
            # Ties go by lot. By order, they would favour whichever class the file starts with.
            noise = np.random.default_rng(self.seed).random(len(kept))
            best = np.argpartition(frequencies[kept] + noise, -self.max_features)
            kept = np.sort(kept[best[-self.max_features :]])
        rare = frequencies < LEAST_ROWS
        if owners is not None:
            rare = in_few_rows(counts.columns, owners[counts.row_of_entries // 2], len(names))
        # Commonest first, which also keeps the busiest weights together in the cache. Rare ones
        # go by hash, since in the order in which they came they would follow the training texts.
        ties = hash_strings(names) * rare
        kept = kept[np.lexsort((ties[kept], -frequencies[kept], is_character[kept]))]
        self._word_count = int(np.count_nonzero(~is_character[kept]))
        self._vocabulary = Vocabulary.of(taken(names, kept), rare[kept], self._word_count)
        self._traits = self._traits_of(self._vocabulary.names)
        new_ids = np.full(len(names), -1, np.int32)
        new_ids[kept] = np.arange(len(kept))
        return renumbered(counts, new_ids, len(kept))

    def _count_all(self, texts: Sequence[str]) -> tuple[Rows, Strings, np.ndarray]:
        """The counts of every n-gram; and its name, and whether it is one of characters."""
        table, names, kinds = KeyTable(), [], []

        def number(ngrams: _Ngrams) -> tuple[np.ndarray, int]:
            ids, new = table.add(ngrams.keys)
            names.append(gathered(ngrams.spelled, *ngrams.spans[new].T.copy()))
            kinds.append(np.searchsorted(ngrams.segments, new, "right") % 2 == 0)
            return ids, len(table)

        def reported() -> Iterator[Rows]:
            with progress.task("features", len(texts), "texts") as advance:
                for part in self._counts(texts, number):
                    advance(len(part) // 2)
                    yield part

        return Rows.stacked(reported()), Strings.joined(names), np.concatenate(kinds)

    def _state(self) -> State:
        return {
            "names": self._vocabulary.state(),
            "traits": self._traits,
            "words": self._word_count,
            "idf": self._idf,
            "folds_dotted_i": self._folds_dotted_i,
        }

    def _restore(self, state: State) -> None:
        self._word_count = int(state["words"])
        self._vocabulary = Vocabulary.restore(state["names"], self._word_count)
        names = self._vocabulary.names
        self._idf = checked(state["idf"], np.float32, self.buckets or len(names))
        traits = state["traits"] if "traits" in state else self._traits_of(names)
        self._traits = checked(traits, np.uint8, len(names))
        self._folds_dotted_i = bool(state.get("folds_dotted_i"))  # older files do not
        limit = len(self._idf) - bool(self.buckets and self.char_ngrams)
        require(0 <= self._word_count <= limit, "there are more words than features")
