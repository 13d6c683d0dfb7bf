"""A corpus, encoded once as flat word ids and record offsets. Epochs never tokenize again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar, cast

import numpy as np

from firth.core import progress, workers
from firth.core.errors import FirthError, quote, recorded, warn
from firth.core.parallel import ahead, thread_count
from firth.core.spool import Spool
from firth.core.strings import Strings, offsets_of
from firth.data.dataset import Dataset
from firth.data.readers.texts import as_dataset, as_rows, as_text, running_text
from firth.data.shares import shared_text
from firth.data.types import Source
from firth.text.keytable import KeyTable, gathered, hash_spans, hash_strings, positions_in, taken
from firth.text.tokenizer import Spans, Tokenizer, is_segmented

Batch = TypeVar("Batch")
Record = TypeVar("Record", bound=Sequence[str])  # a text, or its tokens

CHUNK_TOKENS = 1 << 20
_BATCH_CHARACTERS = 1 << 19
_MOST_READERS = 8  # more would only wait for the one thread that joins their blocks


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

    def renumbered(self, words: Strings, threads: int | None = 1) -> "Corpus":
        """The same records in terms of another vocabulary, without the words that it lacks."""
        new_ids = positions_in(words, self.words)
        counts = np.zeros(len(words), np.int64)
        np.add.at(counts, new_ids[new_ids >= 0], self.counts[new_ids >= 0])
        old = (self.ids[start:end] for start, end in self.chunks())
        chunks = ahead(new_ids.take, old, _readers(threads))
        return replace(self.rewritten(chunks), words=words, counts=counts)

    def chunks(self, size: int = CHUNK_TOKENS) -> list[tuple[int, int]]:
        total = len(self.ids)
        return [(start, min(start + size, total)) for start in range(0, total, size)]

    def rewritten(self, chunks: Iterable[np.ndarray]) -> "Corpus":
        """Replace the ids by new ones, given in order and in pieces. A token with -1 is dropped."""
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


def read_corpus(
    source: Source, tokenizer: Tokenizer, *, adapt: bool = True, threads: int | None = 1
) -> Corpus:
    """Encode files, or any iterable of texts or of token lists, in one pass.

    Token lists are taken as they are, and so is Chinese or the like that has been split into
    words. With `adapt`, so does the corpus's tokenizer from then on.
    """
    if files := as_dataset(source):
        shares = shared_text(files)
        texts = running_text(shares[0] if shares else files)
        with recorded(quiet=True) if shares else nullcontext():  # its worker will warn
            start = next(texts, "")
        tokenizer = _adapted(tokenizer, start) if adapt else tokenizer
        split = partial(_split_lines, tokenizer)
        if not shares:
            return _encode(split, chain([start], texts), tokenizer, threads)
        texts.close()
        results = workers.results(_blocks_of_files, split, enumerate(shares))
        return _joined((block for _, blocks in results for block in blocks), tokenizer)
    is_column = hasattr(source, "shape") or not isinstance(source, Iterable)
    items = iter(as_rows(source, "texts") if is_column else cast(Iterable[Sequence[str]], source))
    first = next(items, "")
    if not isinstance(first, list | tuple) or (is_column and len(first) == 1):
        rows = (as_text(item, i) for i, item in enumerate(chain([first], items)))
        sample = list(islice(rows, 1000))
        tokenizer = _adapted(tokenizer, "\n".join(t[:1000] for t in sample)) if adapt else tokenizer
        return _encode(tokenizer.split, _batches(chain(sample, rows)), tokenizer, threads)
    if adapt:
        tokenizer = Tokenizer(lowercase=False, spaces_only=True)
    return _encode(_given_tokens, _batches(chain([first], items)), tokenizer, 1)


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


class _Block(NamedTuple):
    """A run of records with a numbering of its own, so that any thread or machine can make one."""

    spellings: Strings
    keys: np.ndarray  # of those
    counts: np.ndarray
    ids: np.ndarray
    breaks: np.ndarray


def _block(split: Callable[[Batch], Spans], batch: Batch) -> _Block:
    data, starts, ends, breaks = split(batch)
    keys = hash_spans(data, starts, ends)
    ids, new = KeyTable(len(keys) // 8).add(keys)
    spellings = gathered(data, starts[new], ends[new])
    return _Block(spellings, keys[new], np.bincount(ids), ids, breaks)


def _blocks_of_files(split: Callable[[str], Spans], files: Dataset) -> list[_Block]:
    return [_block(split, text) for text in running_text(files)]


def _encode(
    split: Callable[[Batch], Spans],
    batches: Iterable[Batch],
    tokenizer: Tokenizer,
    threads: int | None,
) -> Corpus:
    if cluster := workers.current():
        return _joined(cluster.map(_block, split, batches), tokenizer)
    return _joined(ahead(partial(_block, split), batches, _readers(threads)), tokenizer)


def _readers(threads: int | None) -> int:
    return min(thread_count(threads), _MOST_READERS)


def _joined(blocks: Iterable[_Block], tokenizer: Tokenizer) -> Corpus:
    """Numbered as if read in one pass. Each spelling is normalized once, when it first comes."""
    spellings, words, names = KeyTable(), KeyTable(), [Strings.of([])]
    word_of, counts = np.zeros(0, np.int32), np.zeros(0, np.int64)
    ids, offsets = Spool(np.int32), Spool(np.int64)
    offsets.append([0])
    for block in blocks:
        known = len(spellings)
        numbers, new = spellings.add(block.keys)
        if len(spellings) > len(word_of):
            word_of = np.pad(word_of, (0, len(spellings)))
            counts = np.pad(counts, (0, len(spellings)))
        normal = tokenizer.normalize_all(taken(block.spellings, new))
        word_of[known : len(spellings)], new = words.add(hash_strings(normal))
        names.append(taken(normal, new))
        numbers = word_of.take(numbers)
        np.add.at(counts, numbers, block.counts)
        offsets.append(len(ids) + block.breaks[1:])
        ids.append(numbers.take(block.ids))
    vocabulary = Strings.joined(names), counts[: len(words)]
    return Corpus(*vocabulary, ids.finish(), offsets.finish(), tokenizer)
