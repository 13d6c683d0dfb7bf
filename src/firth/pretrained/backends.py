"""Two ways to run someone else's encoder: as its makers do, or without PyTorch, in 8 bits."""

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
from firth.pretrained import bert
from firth.pretrained.folder import LONGEST, Pipeline, check_vocabulary, check_weights
from firth.pretrained.hub import Source, hushed, opening
from firth.pretrained.pieces import Pieces, Windows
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
        """One for each window."""


class OnnxBackend(Backend):
    def __init__(self, source: Source, prompt: str | None, device: str) -> None:
        require_extra("onnx", f"The encoder {source.name}")
        with opening(source.name), source.folder() as folder:
            self._pipeline = Pipeline.read(folder)
            if not self._pipeline.plain:
                require_extra("pretrained", f"The encoder {source.name}")
            self._model = Transformer.read(folder, source, prompt).quantized().on(None, device)
        self.pieces = _with_slack(self._model.pieces)
        self.depth, self.width = self._model.depth, self._model.width

    def states(self, tokens: Sequences, layers: Sequence[int]) -> np.ndarray:
        return replace(self._model, threads=self.threads).states(tokens, layers)

    def _vectors(self, texts: list[str], windows: Windows) -> np.ndarray:
        vectors = replace(self._model, threads=self.threads).pooled(windows.tokens)
        return unit(vectors) if self._pipeline.normalizes else vectors


class TorchBackend(Backend):
    def __init__(self, source: Source, prompt: str | None, device: str) -> None:
        self._device, self._prompt = nn.runtime.device_named(device), prompt
        with hushed(), opening(source.name), source.folder() as folder:
            self._model = model = _opened(folder, source.name).to(self._device)
            self.width = 0
            if model.transformers_model is None:
                return
            config = model.transformers_model.config
            model.tokenizer.truncation_side = "right"
            positions = getattr(config, "max_position_embeddings", LONGEST + 2)
            longest = min(model.max_seq_length or LONGEST, LONGEST)
            longest = min(longest, positions - bert.first_position(config.to_dict()))
            definition = model.tokenizer.backend_tokenizer.to_str()
            self.pieces = _with_slack(Pieces.of(definition, longest, prompt or ""))
            self.depth, self.width = config.num_hidden_layers, config.hidden_size
            check_vocabulary(source.name, self.pieces, config.vocab_size)

    def encode(self, texts: list[str]) -> np.ndarray:
        return super().encode(texts) if self.width else self._encoded(texts)  # reads any length

    def states(self, tokens: Sequences, layers: Sequence[int]) -> np.ndarray:
        states = np.empty((len(tokens.ids), len(layers), self.width), np.float32)
        with self._running():
            for rows, part in nn.transformer.outputs(
                self._model.transformers_model, tokens, layers
            ):
                states[tokens.positions(rows)] = part
        return states

    def _vectors(self, texts: list[str], windows: Windows) -> np.ndarray:
        """From each window's own stretch of text, since sentence-transformers takes no ids."""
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


def _opened(folder: Path, name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    pipeline = Pipeline.read(folder)
    with nn.transformer.without_bars():
        model = SentenceTransformer(
            str(folder), device="cpu", trust_remote_code=False, local_files_only=True
        )
    if model.transformers_model is not None:  # which does not say what its checkpoint lacked
        _, missing = nn.transformer.opened(pipeline.path, type(model.transformers_model))
        check_weights(name, missing)
    return model.float().eval()


def _with_slack(pieces: Pieces) -> Pieces:
    return replace(pieces, longest=pieces.longest - min(_SLACK, pieces.longest // 4))
