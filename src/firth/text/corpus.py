"""A corpus, encoded once as flat word ids and record offsets. Epochs never tokenize again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import TypeVar, cast

import numpy as np

from firth.core import progress, workers
from firth.core.errors import FirthError, quote, warn
from firth.core.spool import Spool
from firth.core.strings import Strings, offsets_of
from firth.data.texts import as_dataset, as_rows, as_text, running_text
from firth.data.types import Source
from firth.text.keytable import KeyTable, gathered, hash_spans, hash_strings, positions_in, taken
from firth.text.tokenizer import Spans, Tokenizer, is_segmented

Batch = TypeVar("Batch")
Record = TypeVar("Record", bound=Sequence[str])  # a text, or its tokens

CHUNK_TOKENS = 1 << 20
_BATCH_CHARACTERS = 1 << 19


@dataclass(frozen=True)
class Corpus:
    words: Strings
    counts: np.ndarray  # of each word, in this corpus
    ids: np.ndarray  # int32; mapped from disk when large
    offsets: np.ndarray  # record i is ids[offsets[i] : offsets[i + 1]]
    tokenizer: Tokenizer

    @property
    def records(self) -> int:
        return len(self.offsets) - 1

    def commonest(self, min_count: int, *, except_for: Strings | None = None) -> Strings:
        """The words seen often enough, commonest first."""
        wanted = self.counts >= min_count
        if except_for:
            wanted &= positions_in(except_for, self.words) < 0
        ids = np.flatnonzero(wanted)
        return taken(self.words, ids[np.argsort(-self.counts[ids], kind="stable")])

    def renumbered(self, words: Strings) -> "Corpus":
        """The same records in terms of another vocabulary, without the words that it lacks."""
        new_ids = positions_in(words, self.words)
        counts = np.zeros(len(words), np.int64)
        np.add.at(counts, new_ids[new_ids >= 0], self.counts[new_ids >= 0])
        chunks = (new_ids.take(self.ids[start:end]) for start, end in self.chunks())
        return replace(self.rewritten(chunks), words=words, counts=counts)

    def chunks(self, size: int = CHUNK_TOKENS) -> list[tuple[int, int]]:
        total = len(self.ids)
        return [(start, min(start + size, total)) for start in range(0, total, size)]

    def rewritten(self, chunks: Iterable[np.ndarray]) -> "Corpus":
        """With new ids, given in order and in pieces. Tokens whose id is -1 are dropped."""
        ids, offsets = Spool(np.int32), Spool(np.int64)
        start = 0
        for chunk in chunks:
            kept = chunk >= 0
            first, last = np.searchsorted(self.offsets, [start, start + len(chunk)])
            old = self.offsets[first:last] - start
            offsets.append(len(ids) + old - np.searchsorted(np.flatnonzero(~kept), old))
            ids.append(chunk[kept])
            start += len(chunk)
        offsets.append(np.full(len(self.offsets) - len(offsets), len(ids)))
        return replace(self, ids=ids.finish(), offsets=offsets.finish())


def read_corpus(source: Source, tokenizer: Tokenizer, *, adapt: bool = True) -> Corpus:
    """Encode files, or any iterable of texts or of token lists, in one pass.

    Token lists are taken as they are, and so is Chinese or the like that has been split into
    words. With `adapt`, so does the corpus's tokenizer from then on.
    """
    if files := as_dataset(source):
        blocks = running_text(files)
        start = next(blocks, "")
        tokenizer = _adapted(tokenizer, start) if adapt else tokenizer
        return _encode(partial(_split_lines, tokenizer), chain([start], blocks), tokenizer)
    is_column = hasattr(source, "shape") or not isinstance(source, Iterable)
    items = iter(as_rows(source, "texts") if is_column else cast(Iterable[Sequence[str]], source))
    first = next(items, "")
    if not isinstance(first, list | tuple) or (is_column and len(first) == 1):
        texts = (as_text(item, i) for i, item in enumerate(chain([first], items)))
        sample = list(islice(texts, 1000))
        tokenizer = _adapted(tokenizer, "\n".join(t[:1000] for t in sample)) if adapt else tokenizer
        return _encode(tokenizer.split, _batches(chain(sample, texts)), tokenizer)
    if adapt:
        tokenizer = Tokenizer(lowercase=False, spaces_only=True)
    return _encode(_given_tokens, _batches(chain([first], items)), tokenizer)


def _adapted(tokenizer: Tokenizer, sample: str) -> Tokenizer:
    if tokenizer.spaces_only or not is_segmented(sample[:100_000]):
        return tokenizer
    warn("The text has spaces between its words, so those are kept whole, not cut into characters.")
    return replace(tokenizer, whole_words=True)


def _split_lines(tokenizer: Tokenizer, block: str) -> Spans:
    data, starts, ends, _ = tokenizer.split([block])
    breaks = np.flatnonzero(data == ord("\n"))
    return Spans(data, starts, ends, np.searchsorted(starts, np.append(0, breaks)))


def _given_tokens(records: list[Sequence[str]]) -> Spans:
    for record in records:
        if isinstance(record, str) or not all(isinstance(token, str) for token in record):
            raise FirthError(
                f"Expected a list of words like the first item, got {quote(record)}. Give texts "
                "or lists of strings, not both."
            )
    tokens = Strings.of(chain.from_iterable(records))
    offsets = offsets_of([len(record) for record in records])
    return Spans(tokens.data, tokens.offsets[:-1], tokens.offsets[1:], offsets)


def _batches(items: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    with progress.task("reading", None, "texts") as advance:
        for item in items:
            batch.append(item)
            size += len(item) + 1
            if size >= _BATCH_CHARACTERS:
                yield batch
                advance(len(batch))
                batch, size = [], 0
    yield batch


def _encode(
    split: Callable[[Batch], Spans], batches: Iterable[Batch], tokenizer: Tokenizer
) -> Corpus:
    if (cluster := workers.current()) is None:
        return _numbered(map(split, batches), tokenizer)
    return _joined(cluster.map(partial(_shard, split), tokenizer, batches), tokenizer)


def _shard(split: Callable[[Batch], Spans], tokenizer: Tokenizer, batch: Batch) -> Corpus:
    return _numbered([split(batch)], tokenizer)


def _joined(shards: Iterable[Corpus], tokenizer: Tokenizer) -> Corpus:
    """Shards that were counted apart, numbered just as if they had been read in one pass."""
    words, names, counts = KeyTable(), [Strings.of([])], np.zeros(0, np.int64)
    ids, offsets = Spool(np.int32), Spool(np.int64)
    offsets.append([0])
    for shard in shards:
        own, new = words.add(hash_strings(shard.words))
        names.append(taken(shard.words, new))
        counts = np.pad(counts, (0, len(new)))
        counts[own] += shard.counts
        offsets.append(len(ids) + shard.offsets[1:])
        ids.append(own.take(shard.ids))
    return Corpus(Strings.joined(names), counts, ids.finish(), offsets.finish(), tokenizer)


def _numbered(batches: Iterable[Spans], tokenizer: Tokenizer) -> Corpus:
    """Number the tokens. Each distinct spelling is normalized once, not at every occurrence."""
    spellings, words, names = KeyTable(), KeyTable(), [Strings.of([])]
    word_of, counts = np.zeros(0, np.int32), np.zeros(0, np.int64)
    ids, offsets = Spool(np.int32), Spool(np.int64)
    offsets.append([0])
    for data, starts, ends, breaks in batches:
        known = len(spellings)
        numbers, new = spellings.add(hash_spans(data, starts, ends))
        if len(spellings) > len(word_of):
            word_of = np.pad(word_of, (0, len(spellings)))
            counts = np.pad(counts, (0, len(spellings)))
        normal = tokenizer.normalize_all(gathered(data, starts[new], ends[new]))
        word_of[known : len(spellings)], new = words.add(hash_strings(normal))
        names.append(taken(normal, new))
        numbers = word_of.take(numbers)
        np.add.at(counts, numbers, 1)
        offsets.append(len(ids) + breaks[1:])
        ids.append(numbers)
    vocabulary = Strings.joined(names), counts[: len(words)]
    return Corpus(*vocabulary, ids.finish(), offsets.finish(), tokenizer)
