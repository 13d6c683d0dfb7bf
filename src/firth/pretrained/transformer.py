"""A transformer as plain arrays, which ONNX Runtime runs on a CPU, and PyTorch anywhere else."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from firth import nn
from firth.core import progress
from firth.core.errors import FirthError, flag, has_extra, quote, require_extra
from firth.core.model import Facts, Placed
from firth.core.modelfile import State, checked, require
from firth.core.parallel import in_threads
from firth.pretrained import bert
from firth.pretrained.folder import Pipeline, read_transformer
from firth.pretrained.graph import Graph, session_of
from firth.pretrained.hub import Source, hushed, opening
from firth.pretrained.pieces import Pieces, Windows
from firth.text.sequences import Sequences
from firth.vectors.search import unit

Wanted = str | tuple[int, ...]  # a way of pooling; or layers, for each token's states in them

_TOKENS_AT_ONCE = 256  # more would not stay in the cache
_RUNNING = threading.Lock()  # one call uses every core


@dataclass(eq=False)
class Transformer(Placed):
    name: str
    revision: str
    config: Facts
    weights: dict[str, np.ndarray]
    scales: dict[str, np.ndarray]  # for each row of each matrix, if those are in 8 bits
    pieces: Pieces
    pooling: str
    threads: int | None = None
    device: str = "auto"
    _placed: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, source: Source, prompt: str | None = None) -> Self:
        """With no `prompt`, it has its own."""
        with opening(source.name), source.folder() as folder:
            return cls.read(folder, source, prompt)

    @classmethod
    def read(cls, folder: Path, source: Source, prompt: str | None) -> Self:
        pipeline = Pipeline.read(folder)
        prompt = pipeline.prompt if prompt is None else prompt
        config, weights, pieces = read_transformer(pipeline.path, source.name, prompt)
        config = {key: value for key, value in config.items() if not key.startswith("_")}
        return cls(source.name, source.revision, config, weights, {}, pieces, pipeline.pooling)

    @property
    def depth(self) -> int:
        return self._size("num_hidden_layers", "n_layer")

    @property
    def width(self) -> int:
        return self._size("hidden_size", "n_embd")

    @property
    def is_bert(self) -> bool:
        return bert.is_bert(self.config)

    def on(self, threads: int | None, device: str) -> Self:
        return replace(self, threads=threads, device=device)

    def for_pairs(self) -> Self:
        """It marks what follows the first separator as the second text, if it was trained so."""
        after = self.pieces.frame[1]
        if not after or self.config.get("type_vocab_size", 0) < 2:
            return self
        return replace(self, config=self.config | {"pair_separator_id": after[0]}, _placed={})

    def quantized(self) -> Self:
        """With each row of each matrix scaled to fill 8 bits."""
        return self.updated(self.floats(), quantize=True)

    def updated(self, floats: dict[str, np.ndarray], *, quantize: bool = False) -> Self:
        """With some new weights."""
        weights, scales = self.weights | floats, dict(self.scales)
        for name, array in floats.items():
            if array.ndim == 2 and (quantize or scales):
                scales[name] = np.maximum(np.maximum(array.max(1), -array.min(1)) / 127, 1e-20)
                steps = array / scales[name][:, None]
                weights[name] = np.rint(steps, out=steps).astype(np.int8)
        return replace(self, weights=weights, scales=scales, _placed={})

    def floats(self) -> dict[str, np.ndarray]:
        return self.weights | {k: self.weights[k] * s[:, None] for k, s in self.scales.items()}

    def vectors(self, windows: Windows) -> np.ndarray:
        """For each text, the mean of its windows' unit vectors."""
        return windows.mean(unit(self.pooled(windows.tokens)))

    def pooled(self, tokens: Sequences) -> np.ndarray:
        vectors = np.empty((len(tokens), self.width), np.float32)
        for rows, part in self._outputs(tokens, self.pooling):
            vectors[rows] = part
        return vectors

    def states(self, tokens: Sequences, layers: Sequence[int]) -> np.ndarray:
        """Tokens by layers by width. Layer 0 is the embeddings."""
        states = np.empty((len(tokens.ids), len(layers), self.width), np.float32)
        for rows, part in self._outputs(tokens, tuple(layers)):
            states[tokens.positions(rows)] = part
        return states

    def facts(self) -> Facts:
        """What a model says of the transformer inside it."""
        base = {"name": self.name, "revision": self.revision, "layers": self.depth}
        base |= {"dim": self.width, "bits": 8 if self.scales else 32}
        return {"base": base, "parameters": sum(array.size for array in self.weights.values())}

    def state(self) -> State:
        names = "name", "revision", "config", "weights", "scales", "pooling"
        return {name: getattr(self, name) for name in names} | {"pieces": self.pieces.state()}

    @classmethod
    def restore(cls, state: State) -> Self:
        config, weights, scales = dict(state["config"]), dict(state["weights"]), state["scales"]
        shapes = bert.shapes(config) if bert.is_bert(config) else {}
        for name in shapes or weights:
            shape = shapes.get(name) or weights[name].shape
            if scales and len(shape) == 2:
                checked(scales[name], np.float32, shape[0])
            checked(weights[name], np.int8 if name in scales else np.float32, *shape)
        require(state["pooling"] in ("mean", "cls"), "its pooling is unknown")
        names, pieces = (
            (str(state["name"]), str(state["revision"])),
            Pieces.restore(state["pieces"]),
        )
        return cls(*names, config, weights, scales, pieces, state["pooling"])

    def _size(self, name: str, in_gpt: str) -> int:
        return self.config.get(in_gpt) or bert.setting(self.config, name)

    def _outputs(
        self, tokens: Sequences, wanted: Wanted
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        on_cpu = self.device in ("auto", "cpu")
        if on_cpu and self.is_bert and (has_extra("onnx") or not has_extra("pretrained")):
            parts = self._by_onnx(tokens, wanted)
        else:
            parts = self._by_torch(tokens, wanted)
        with progress.task("encoding", len(tokens.ids), "tokens") as advance:
            lengths = tokens.lengths
            for rows, part in parts:
                yield rows, part
                advance(int(lengths[rows].sum()))

    def _by_torch(
        self, tokens: Sequences, wanted: Wanted
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        reason = flag("device", self.device) if self.is_bert else f"The architecture of {self.name}"
        require_extra("pretrained", reason)
        device = nn.runtime.device_named(self.device)
        with nn.runtime.scoring(device, self.threads):
            if device not in self._placed:
                with opening(self.name), hushed():
                    model = nn.transformer.rebuilt(self.config, self.floats())
                self._placed[device] = model.to(device)
            yield from nn.transformer.outputs(self._placed[device], tokens, wanted)

    def _by_onnx(
        self, tokens: Sequences, wanted: Wanted
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A batch is of exactly one length and has one thread, so its company changes no answer."""
        require_extra("onnx", "Running a transformer")
        lengths, batches = tokens.lengths, []
        for length in np.unique(lengths)[::-1]:
            rows = np.flatnonzero(lengths == length)
            batches += np.array_split(
                rows, min(len(rows), -(-len(rows) * length // _TOKENS_AT_ONCE))
            )

        def run(rows: np.ndarray) -> np.ndarray:
            ids = tokens.ids[tokens.positions(rows)].reshape(len(rows), -1).astype(np.int64)
            inputs = {"input_ids": ids, bert.TABLE: self.weights[bert.TABLE]}
            return self._placed[wanted].run(None, inputs)[0]

        with _RUNNING:
            try:
                if wanted not in self._placed:
                    self._placed[wanted] = self._session(wanted)
                yield from zip(batches, in_threads(run, batches, self.threads), strict=True)
            except Exception as error:
                if "onnxruntime" not in type(error).__module__:  # its errors have no common base
                    raise
                raise FirthError(
                    f"ONNX Runtime cannot run {self.name}: {quote(str(error), 200)}. Copy the "
                    "model again, or upgrade onnxruntime."
                ) from None

    def _session(self, wanted: Wanted) -> Any:
        graph = Graph()
        network = bert.Bert(graph, self.config, self.weights, self.scales)
        if isinstance(wanted, str):
            pooled = network.pooled(network.layers(self.depth)[-1], wanted)
            graph.output("vectors", pooled, ["texts", self.width])
        else:
            states = network.layers(max(wanted))
            chosen = [graph("Unsqueeze", states[layer], [1]) for layer in wanted]
            graph.output(
                "states", graph("Concat", *chosen, axis=1), ["all", len(wanted), self.width]
            )
        return session_of(graph)
