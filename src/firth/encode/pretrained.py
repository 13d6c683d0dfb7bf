"""A transformer that someone else trained, from a model hub or a folder."""

import copy
import os
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from firth.core import limits, progress
from firth.core.errors import FirthError, flag, quote, require_extra
from firth.core.model import Facts, FixedEncoder, Placed
from firth.core.modelfile import State, require
from firth.data.readers.texts import as_texts
from firth.encode.contextual import ContextEncoder
from firth.nn.model import check_device
from firth.pretrained.backends import Backend, backend_for
from firth.pretrained.hub import Source, opening
from firth.pretrained.pieces import valid
from firth.pretrained.pipeline import Modules, Pipeline, Role
from firth.text.splitting import Offsets, sentences_of

_LAYERS = 3  # kept for each word, evenly spaced up to the top
_PROMPT_KEYS = {"text": "prompt", "query": "query_prompt", "document": "document_prompt"}
_SENTENCES_AT_ONCE = 512


class TransformerEncoder(ContextEncoder):
    """What encoders share that are a transformer, whether someone else or firth trained it."""

    _role: Role = "text"

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """A vector for each text; zeros for a blank one. A long text is the mean of its windows."""
        texts = [valid(text).strip() for text in as_texts(texts)]
        distinct = {text: i for i, text in enumerate(dict.fromkeys(filter(None, texts)))}
        vectors = np.zeros((len(distinct) + 1, self._sizes[0]), np.float32)
        if distinct:
            vectors[:-1] = self._backend().encode(list(distinct))
        return vectors[[distinct.get(text, -1) for text in texts]]

    def _for_role(self, role: Role) -> Self:
        view = copy.copy(self)
        view._role = role
        return view

    @property
    @abstractmethod
    def _sizes(self) -> tuple[int, int]:
        """The length of a text's vector, and of a word's."""

    @abstractmethod
    def _backend(self) -> Backend: ...

    @property
    def _shape(self) -> tuple[int, int]:
        if not self._sizes[1]:
            raise FirthError("This encoder has no vectors for words. Choose a transformer.")
        return _LAYERS, self._sizes[1]

    def _layers(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """A word has the mean of its pieces."""
        count = sum(map(len, sentences))
        size = 4 * count * _LAYERS * self._shape[1]
        limits.require_memory(size, "A vector for every word", "Give fewer texts at a time.")
        sums, pieces, done = np.zeros((count, *self._shape), np.float32), np.zeros(count), 0
        sentences = [words for words in sentences if words]
        with progress.task("encoding", count, "words") as advance, progress.listening(None):
            for at in range(0, len(sentences), _SENTENCES_AT_ONCE):
                backend, part = self._backend(), sentences[at : at + _SENTENCES_AT_ONCE]
                windows = backend.pieces.windows([" ".join(words) for words in part])
                layers = [round(backend.depth * (i + 1) / _LAYERS) for i in range(_LAYERS)]
                words, states = windows.words(part), backend.states(windows.tokens, layers)
                np.add.at(sums, done + words[words >= 0], states[words >= 0])
                np.add.at(pieces, done + words[words >= 0], 1)
                done += (size := sum(map(len, part)))
                advance(size)
        sums /= np.maximum(pieces, 1)[:, None, None]
        return sums

    def _locate(self, text: str) -> list[Offsets]:
        return [[span for spans in sentences_of(text, ()) for span in spans]]


class Pretrained(Placed, FixedEncoder, TransformerEncoder):
    """A sentence-transformers or Hugging Face encoder, by its name on the hub or its folder.

    A model that uses it pins its files; with `bundle`, holds them and works offline. `prompt` goes
    before every text, in place of the encoder's own. No code that comes with one is ever run.
    """

    kind = "pretrained"

    _threads: int | None = None
    _device = "auto"

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        revision: str | None = None,
        bundle: bool = False,
        prompt: str | None = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> None:
        require_extra("onnx", f"The encoder {name}")
        if not isinstance(prompt, str | None):
            raise FirthError(f"{flag('prompt')} must be text; got {quote(prompt)}.")
        if not (threads is None or (isinstance(threads, int) and threads > 0)):
            raise FirthError(f"{flag('threads')} must be at least 1; got {quote(threads)}.")
        self._threads, self._device = threads, check_device(device)
        source = Source.find(os.fspath(name), revision)
        self._source, self._placed = source.bundled() if bundle else source, {}
        with opening(source.name), source.folder() as folder:
            own = Modules.read(folder, source.name).pipeline.prompts
        self._prompts = own if prompt is None else {"text": prompt}
        self._dim, self._width = self._backend().encode(["a"]).shape[1], self._backend().width

    def __repr__(self) -> str:
        return f"Pretrained({self._source.name!r})"

    def describe(self) -> Facts:
        facts = {"model": self.kind, "name": self._source.name, "revision": self._source.revision}
        prompt = {_PROMPT_KEYS[role]: text for role, text in self._prompts.items() if text}
        return facts | {"bundled": self._source.files is not None, "dim": self._dim} | prompt

    @property
    def _sizes(self) -> tuple[int, int]:
        return self._dim, self._width

    def _on(self, threads: int | None, device: str | None = None) -> Self:
        view = copy.copy(self)
        view._threads, view._device = threads or self._threads, device or self._device
        return view

    def _bundled(self) -> Self:
        view = copy.copy(self)
        view._source = self._source.bundled()
        return view

    def _backend(self) -> Backend:
        if self._device not in self._placed:
            self._placed[self._device] = backend_for(self._source, self._device)
        prompt = Pipeline(prompts=self._prompts).prompt(self._role)
        return self._placed[self._device].reading(prompt, self._threads)

    def _pack(self) -> State:
        state = {"source": self._source.state(), "dim": self._dim, "width": self._width}
        return state | {"prompts": self._prompts}

    @classmethod
    def _unpack(cls, state: State) -> Self:
        encoder = cls.__new__(cls)
        encoder._source, encoder._placed = Source.restore(state["source"]), {}
        encoder._dim, encoder._width = int(state["dim"]), int(state["width"])
        encoder._prompts = dict(state.get("prompts", {"text": state.get("prompt") or ""}))
        texts = all(isinstance(text, str) for text in encoder._prompts.values())
        require(
            texts and encoder._prompts.keys() <= _PROMPT_KEYS.keys(), "its prompts are not text"
        )
        require(
            0 < encoder._dim < 2**16 and 0 <= encoder._width < 2**16, "its sizes are impossible"
        )
        return encoder
