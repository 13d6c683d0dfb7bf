"""A transformer that someone else trained, from a model hub or a folder."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from firth import nn
from firth.core import limits, progress
from firth.core.errors import FirthError, quote, require_extra
from firth.core.model import FixedEncoder, Placed
from firth.core.modelfile import State, require
from firth.core.strings import offsets_of
from firth.data.texts import as_texts
from firth.encode.contextual import ContextEncoder
from firth.encode.hub import Source
from firth.text.sequences import sorted_batches
from firth.text.splitting import Offsets, sentences_of

_LONGEST, _SLACK = 512, 8  # tokens; a window's text is tokenized again, perhaps after a prompt
_MOST_AT_ONCE = 64
_LAYERS = 3  # kept for each word, evenly spaced up to the top


class Pretrained(Placed, FixedEncoder, ContextEncoder):
    """A sentence-transformers or Hugging Face encoder, by its name on the hub or its folder.

    A model that uses it pins its revision; with `bundle`, holds it whole and works offline.
    No code that comes with an encoder is ever run.
    """

    kind = "pretrained"

    _threads: int | None = None
    _device = "auto"

    def __init__(
        self, name: str | os.PathLike[str], *, revision: str | None = None, bundle: bool = False
    ) -> None:
        require_extra("pretrained", f"The encoder {name}")
        with _hushed():
            source = Source.find(os.fspath(name), revision)
            self._source = source.bundled() if bundle else source
        self._placed = {}
        with self._running() as model:
            self._dim = int(model.encode(["a"]).shape[1])
            self._width = int(getattr(_settings(model), "hidden_size", 0))

    def __repr__(self) -> str:
        return f"Pretrained({self._source.name!r})"

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """A vector for each text; zeros for a blank one. A long text is the mean of its windows."""
        texts = [_valid(text).strip() for text in as_texts(texts)]
        distinct = {text: i for i, text in enumerate(dict.fromkeys(filter(None, texts)))}
        found = np.zeros((len(distinct) + 1, self._dim), np.float32)
        if distinct:
            with self._running() as model:
                found[:-1] = _encoded(model, list(distinct), self._dim)
        return found[[distinct.get(text, -1) for text in texts]]

    def describe(self) -> dict[str, Any]:
        facts = {"model": self.kind, "name": self._source.name, "revision": self._source.revision}
        return facts | {"bundled": self._source.files is not None, "dim": self._dim}

    @property
    def _shape(self) -> tuple[int, int]:
        if not self._width:
            raise FirthError(f"{self._source.name} has no vectors for words. Choose a transformer.")
        return _LAYERS, self._width

    def _layers(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """A word has the mean of its pieces."""
        starts = offsets_of([len(words) for words in sentences])
        size = 4 * starts[-1] * _LAYERS * self._shape[1]
        limits.require_memory(size, "A vector for every word", "Give fewer texts at a time.")
        found, pieces = np.zeros((starts[-1], *self._shape), np.float32), np.zeros(starts[-1])
        if not starts[-1]:
            return found
        ends = [np.cumsum([len(word) + 1 for word in words]) for words in sentences]
        with self._running() as model:
            windows = _windows(model, [_valid(" ".join(words)) for words in sentences])
            for rows in _batches([len(ids) for _, ids, _ in windows]):
                states = _states(model, [windows[row][1] for row in rows])
                for (owner, _, spans), own in zip((windows[r] for r in rows), states, strict=True):
                    real = np.flatnonzero(spans[:, 1] > spans[:, 0])
                    words = starts[owner] + np.searchsorted(ends[owner], spans[real, 1], "right")
                    np.add.at(found, words, own[real])
                    np.add.at(pieces, words, 1)
        found /= np.maximum(pieces, 1)[:, None, None]
        return found

    def _locate(self, text: str) -> list[Offsets]:
        return [[span for spans in sentences_of(text, ()) for span in spans]]

    def _on(self, threads: int | None, device: str | None = None) -> Self:
        view = copy.copy(self)
        view._threads, view._device = threads or self._threads, device or self._device
        return view

    def _bundled(self) -> Self:
        view = copy.copy(self)
        with _hushed():
            view._source = self._source.bundled()
        return view

    @contextmanager
    def _running(self) -> Iterator[Any]:
        require_extra("pretrained", f"The encoder {self._source.name}")
        device = nn.runtime.device_named(self._device)
        with nn.runtime.scoring(device, self._threads):
            if self._device not in self._placed:
                self._placed[self._device] = _load(self._source, str(device))
            yield self._placed[self._device]

    def _pack(self) -> State:
        return {"source": self._source.state(), "dim": self._dim, "width": self._width}

    @classmethod
    def _unpack(cls, state: State) -> Self:
        encoder = cls.__new__(cls)
        encoder._source, encoder._placed = Source.restore(state["source"]), {}
        encoder._dim, encoder._width = int(state["dim"]), int(state["width"])
        require(
            0 < encoder._dim < 2**16 and 0 <= encoder._width < 2**16, "its sizes are impossible"
        )
        return encoder


def _load(source: Source, device: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging as reports

    bars = reports.is_progress_bar_enabled()
    reports.disable_progress_bar()
    try:
        with _hushed(), source.folder() as folder:
            options: Any = {"trust_remote_code": False, "local_files_only": True}
            return SentenceTransformer(str(folder), device=device, **options).float().eval()
    except (FirthError, MemoryError):
        raise
    except Exception as error:  # whatever is wrong with someone else's files
        if "trust_remote_code" in str(error):
            raise FirthError(
                f"{source.name} needs code of its own, which firth never runs. Choose another."
            ) from None
        raise FirthError(
            f"Cannot open {source.name} as an encoder: {quote(str(error), 200)}. Choose another."
        ) from None
    finally:
        if bars:
            reports.enable_progress_bar()


@contextmanager
def _hushed() -> Iterator[None]:
    """Without the libraries' own remarks and bars."""
    from huggingface_hub import utils

    before, quiet = logging.root.manager.disable, utils.are_progress_bars_disabled()
    logging.disable(logging.WARNING)
    utils.disable_progress_bars()
    try:
        yield
    finally:
        logging.disable(before)
        if not quiet:
            utils.enable_progress_bars()


def _settings(model: Any) -> Any:
    """The transformer's; None for a model that is only a table of vectors."""
    return getattr(model.transformers_model, "config", None)


def _valid(text: str) -> str:
    """Tokenizers refuse half a surrogate pair."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _windows(model: Any, texts: list[str]) -> list[tuple[int, list[int], np.ndarray]]:
    """For each: the index of its text, its tokens, and their offsets, which are 0 for marks."""
    longest = min(model.max_seq_length or _LONGEST, _LONGEST)
    found = model.tokenizer(
        texts,
        truncation=True,
        max_length=longest - min(_SLACK, longest // 4),
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    spans = (np.array(offsets, int).reshape(-1, 2) for offsets in found["offset_mapping"])
    return list(zip(found["overflow_to_sample_mapping"], found["input_ids"], spans, strict=True))


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Of about one length, so that little work goes on padding."""
    with progress.task("encoding", sum(lengths), "tokens") as advance:
        for rows in sorted_batches(np.array(lengths), np.arange(len(lengths)), _MOST_AT_ONCE):
            yield rows.tolist()
            advance(sum(lengths[row] for row in rows))


def _encoded(model: Any, texts: list[str], dim: int) -> np.ndarray:
    if _settings(model) is None:  # reads any length
        return model.encode(texts, show_progress_bar=False)
    windows = _windows(model, texts)
    owners, sizes = np.array([w[0] for w in windows]), np.array([len(w[1]) for w in windows])
    ends = offsets_of(np.bincount(owners))[1:] - 1
    stops = [int(spans.max(initial=0)) for _, _, spans in windows]
    for owner, last in enumerate(ends):
        stops[last] = len(texts[owner])
    parts = [
        texts[owner][stops[i - 1] if i and owners[i - 1] == owner else 0 : stops[i]]
        for i, owner in enumerate(owners)
    ]
    sums, lengths = np.zeros((len(texts), dim)), np.zeros(len(texts))
    shares = sizes / np.bincount(owners, sizes)[owners]
    for rows in _batches(sizes.tolist()):
        found = model.encode(
            [parts[row] for row in rows], batch_size=len(rows), show_progress_bar=False
        )
        np.add.at(sums, owners[rows], found * shares[rows, None])
        np.add.at(lengths, owners[rows], np.linalg.norm(found, axis=1) * shares[rows])
    # A mean is shorter than its parts, and a long text's vector should not be.
    return sums * (lengths / np.maximum(np.linalg.norm(sums, axis=1), 1e-30))[:, None]


def _states(model: Any, windows: list[list[int]]) -> np.ndarray:
    """Windows by tokens by layers by width."""
    batch = model.tokenizer.pad({"input_ids": windows}, padding_side="right", return_tensors="pt")
    found = model.transformers_model(**batch.to(model.device), output_hidden_states=True)
    depth = len(found.hidden_states) - 1
    chosen = (found.hidden_states[round(depth * (i + 1) / _LAYERS)] for i in range(_LAYERS))
    return np.stack([states.cpu().numpy() for states in chosen], axis=2)
