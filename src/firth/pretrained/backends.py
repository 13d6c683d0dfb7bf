"""Two ways to run an encoder: by firth's own graph, or else by sentence-transformers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from firth import nn
from firth.core import progress
from firth.core.errors import require_extra
from firth.pretrained.bert import first_position
from firth.pretrained.folder import (
    LONGEST,
    check_vocabulary,
    check_weights,
    network_for,
    read_settings,
)
from firth.pretrained.hub import Source, opening, silenced
from firth.pretrained.pieces import Pieces, Windows
from firth.pretrained.pipeline import Modules
from firth.pretrained.transformer import Transformer
from firth.text.sequences import Sequences, sorted_batches
from firth.vectors.search import unit

_SLACK = 8  # tokens; a window's text is tokenized again, and may then have more
_MOST_AT_ONCE = 64


class Backend(ABC):
    pieces: Pieces
    depth: int
    width: int  # of a token's state; 0 for an encoder that is only a table of vectors
    threads: int | None = None

    @abstractmethod
    def reading(self, prompt: str, threads: int | None) -> "Backend":
        """Return a view that puts this prompt before every text."""

    def encode(self, texts: list[str]) -> np.ndarray:
        windows = self.pieces.windows(texts)
        parts = self._vectors(texts, windows)
        # A mean is shorter than its parts, and a long text's vector should not be.
        return unit(windows.mean(parts)) * windows.mean(np.linalg.norm(parts, axis=1)[:, None])

    @abstractmethod
    def states(self, tokens: Sequences, layers: Sequence[int]) -> np.ndarray:
        """Tokens by layers by width."""

    @abstractmethod
    def _vectors(self, texts: list[str], windows: Windows) -> np.ndarray:
        """Give each window its vector."""


def backend_for(source: Source, device: str) -> Backend:
    """Choose by the encoder's files alone, so that what is installed never changes an answer."""
    with opening(source.name), source.folder() as folder:
        modules = Modules.read(folder, source.name)
        if not modules.unknown and network_for(read_settings(modules.path / "config.json")):
            return GraphBackend(Transformer.read(modules, source, None).on(None, device))
        require_extra("pretrained", f"The encoder {source.name}")
        return TorchBackend(source, folder, modules, device)


class GraphBackend(Backend):
    def __init__(self, transformer: Transformer) -> None:
        self._model, self.pieces = transformer, _with_slack(transformer.pieces)
        self.depth, self.width = transformer.depth, transformer.width

    def reading(self, prompt: str, threads: int | None) -> Backend:
        return GraphBackend(replace(self._model.with_prompt(prompt), threads=threads))

    def states(self, tokens: Sequences, layers: Sequence[int]) -> np.ndarray:
        return self._model.states(tokens, layers)

    def _vectors(self, texts: list[str], windows: Windows) -> np.ndarray:
        vectors = self._model.pooled(windows.tokens)
        return unit(vectors) if self._model.pipeline.normalizes else vectors


class TorchBackend(Backend):
    def __init__(self, source: Source, folder: Path, modules: Modules, device: str) -> None:
        self._device, self._prompt = nn.runtime.device_named(device), ""
        with silenced():
            self._model = model = _opened(folder, modules.path, source.name).to(self._device)
            self.width = 0
            if model.transformers_model is None:
                return
            config = model.transformers_model.config
            model.tokenizer.truncation_side = "right"
            positions = getattr(config, "max_position_embeddings", LONGEST + 2)
            longest = min(model.max_seq_length or LONGEST, LONGEST)
            longest = min(longest, positions - first_position(config.to_dict()))
            definition = model.tokenizer.backend_tokenizer.to_str()
            self.pieces = _with_slack(Pieces.of(definition, longest, ""))
            self.depth, self.width = config.num_hidden_layers, config.hidden_size
            check_vocabulary(source.name, self.pieces, config.vocab_size)

    def reading(self, prompt: str, threads: int | None) -> Backend:
        view = copy.copy(self)
        view._prompt, view.threads = prompt, threads
        if self.width:
            view.pieces = self.pieces.prompted(prompt)
        return view

    def encode(self, texts: list[str]) -> np.ndarray:
        return super().encode(texts) if self.width else self._encoded(texts)  # reads any length

    def states(self, tokens: Sequences, layers: Sequence[int]) -> np.ndarray:
        states = np.empty((len(tokens.ids), len(layers), self.width), np.float32)
        with self._running():
            for rows, part in nn.transformer.outputs(
                self._model.transformers_model, tokens, tuple(layers)
            ):
                states[tokens.positions(rows)] = part
        return states

    def _vectors(self, texts: list[str], windows: Windows) -> np.ndarray:
        """Encode each window's own stretch of text, since sentence-transformers takes no ids."""
        stops = np.maximum.reduceat(windows.spans[:, 1], windows.tokens.offsets[:-1])
        stops[windows.firsts[1:] - 1] = [len(text) for text in texts]
        starts = np.roll(stops, 1)
        starts[windows.firsts[:-1]] = 0
        parts = [texts[i][a:b] for i, a, b in zip(windows.owners, starts, stops, strict=True)]
        lengths, vectors = windows.tokens.lengths, []
        batches = sorted_batches(lengths, np.arange(len(parts)), _MOST_AT_ONCE)
        with progress.task("encoding", int(lengths.sum()), "tokens") as advance:
            for rows in batches:
                vectors.append(self._encoded([parts[row] for row in rows]))
                advance(int(lengths[rows].sum()))
        return np.concatenate(vectors)[np.argsort(np.concatenate(batches))]

    def _encoded(self, texts: list[str]) -> np.ndarray:
        with self._running():
            return self._model.encode(
                texts, prompt=self._prompt, batch_size=_MOST_AT_ONCE, show_progress_bar=False
            )

    def _running(self) -> AbstractContextManager[None]:
        return nn.runtime.scoring(self._device, self.threads)


def _opened(folder: Path, inside: Path, name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    with nn.transformer.without_bars():
        model = SentenceTransformer(
            str(folder), device="cpu", trust_remote_code=False, local_files_only=True
        )
    if model.transformers_model is not None:  # which does not say what its checkpoint lacked
        _, missing = nn.transformer.opened(inside, type(model.transformers_model))
        check_weights(name, missing)
    return model.float().eval()


def _with_slack(pieces: Pieces) -> Pieces:
    return replace(pieces, longest=pieces.longest - min(_SLACK, pieces.longest // 4))
