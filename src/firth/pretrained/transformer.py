"""A transformer as plain arrays, which ONNX Runtime runs on a CPU, and PyTorch anywhere else."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from firth import nn
from firth.core import modelfile, progress
from firth.core.errors import FirthError, flag, has_extra, quote, require_extra
from firth.core.model import Facts, Placed
from firth.core.modelfile import State, checked
from firth.core.parallel import in_threads
from firth.pretrained.bert import Bert
from firth.pretrained.folder import network_for, read_transformer
from firth.pretrained.graph import Graph, session_of
from firth.pretrained.hub import Source, opening, silenced
from firth.pretrained.network import Network, setting
from firth.pretrained.pieces import Pieces, Windows
from firth.pretrained.pipeline import Modules, Pipeline, Role
from firth.pretrained.pooling import Pooling
from firth.pretrained.quantization import rounded
from firth.text.sequences import Sequences
from firth.vectors.search import unit

# The layers whose states are wanted; or every layer's neurons; or None, for the final output.
Layers = tuple[int, ...] | Literal["neurons"] | None

_TOKENS_AT_ONCE = 256  # more would not stay in the cache
_TOKENS_FOR_A_GPU = 100_000  # fewer take a CPU no longer than PyTorch takes to start
_RUNNING = threading.Lock()  # one call uses every core


@dataclass(eq=False)
class Transformer(Placed):
    name: str
    revision: str
    config: Facts
    weights: dict[str, np.ndarray]
    scales: dict[str, np.ndarray]  # for each row of each matrix, if those are in 8 bits
    pieces: Pieces
    pipeline: Pipeline
    threads: int | None = None
    device: str = "auto"
    _placed: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, source: Source, prompt: str | None = None) -> Self:
        """Open an encoder. A `prompt` takes the place of all its own."""
        with opening(source.name), source.folder() as folder:
            return cls.read(Modules.read(folder, source.name), source, prompt)

    @classmethod
    def read(cls, modules: Modules, source: Source, prompt: str | None) -> Self:
        modules.require_known(source.name)
        config, weights, pieces = read_transformer(modules.path, source.name, "")
        own = cls(source.name, source.revision, config, weights, {}, pieces, modules.pipeline)
        own.pooling.dim(own.width)
        return own.with_prompt(prompt)

    @classmethod
    def in_file(cls, path: str) -> Self:
        """Open, in floats, the transformer that `firth train encoder` saved."""

        def build(kind: str, state: State) -> "Transformer":
            if kind != "encoder":
                raise FirthError(
                    f"It holds a {kind} model. As a {flag('base')}, give a hub's name, a folder, "
                    "or a file from `firth train encoder`."
                )
            return cls.restore(state["transformer"])

        own = modelfile.read(path, build, thorough=True)
        name = str(Path(path).resolve())
        return replace(own, name=name, weights=own.floats(), scales={})

    @property
    def depth(self) -> int:
        return setting(self.config, "num_hidden_layers")

    @property
    def width(self) -> int:
        """The length of a token's state."""
        return setting(self.config, "hidden_size")

    @property
    def inner(self) -> int:
        """How many neurons a feed-forward layer has, before any pruning."""
        return setting(self.config, "intermediate_size")

    @property
    def dim(self) -> int:
        """The length of its output."""
        return self.pooling.dim(self.width)

    @property
    def products(self) -> int:
        """About how many multiply-adds a token takes."""
        return sum(w.size for name, w in self.weights.items() if "embeddings" not in name)

    @property
    def pooling(self) -> Pooling:
        """The pipeline's, less the present prompt's tokens if those are left out."""
        if self.pipeline.pools_prompt or not self.pieces.prompt:
            return self.pipeline.pooling
        return replace(self.pipeline.pooling, skipped=len(self.pieces.frame[0]))

    @property
    def is_bert(self) -> bool:
        return Bert.computes(self.config)

    def with_prompt(self, prompt: str | None) -> Self:
        """Put one prompt before texts in every role; or with None, keep its own."""
        prompts = self.pipeline.prompts if prompt is None else {"text": prompt}
        return replace(self, pipeline=replace(self.pipeline, prompts=prompts)).for_role("text")

    def for_role(self, role: Role) -> Self:
        """Read texts with the prompt for queries, for documents, or for any text."""
        return replace(self, pieces=self.pieces.prompted(self.pipeline.prompt(role)))

    def network(self, graph: Graph, *, portable: bool = False) -> Network:
        """Start adding it to a graph."""
        if (family := network_for(self.config)) is None:
            raise FirthError(
                f"{self.name} is a {self.config['model_type']}, which firth cannot write as ONNX. "
                "Choose a model of the BERT, RoBERTa, DistilBERT, MPNet or ModernBERT kind."
            )
        return family(graph, self.config, self.weights, self.scales, portable)

    def on(self, threads: int | None, device: str) -> Self:
        return replace(self, threads=threads, device=device)

    def for_pairs(self) -> Self:
        """It marks what follows the first separator as the second text, if it was trained so."""
        after = self.pieces.frame[1]
        if not after or self.config.get("type_vocab_size", 0) < 2:
            return self
        return replace(self, config=self.config | {"pair_separator_id": after[0]}, _placed={})

    def quantized(self) -> Self:
        """Round the weights, with each row of each matrix scaled to fill 8 bits."""
        return self.updated(self.floats(), quantize=True)

    def with_float_products(self) -> Self:
        """Leave the states unrounded. That is slower, and nearer to floats, at the same size."""
        return replace(self, config=self.config | {"rounds_states": False}, _placed={})

    def updated(self, floats: dict[str, np.ndarray], *, quantize: bool = False) -> Self:
        """Return a copy with some new weights."""
        weights, scales = self.weights | floats, dict(self.scales)
        for name, array in floats.items():
            if array.ndim == 2 and (quantize or scales):
                weights[name], scales[name] = rounded(array, multiplied="embeddings." not in name)
        return replace(self, weights=weights, scales=scales, _placed={})

    def floats(self) -> dict[str, np.ndarray]:
        return self.weights | {k: self.weights[k] * s[:, None] for k, s in self.scales.items()}

    def vectors(self, windows: Windows) -> np.ndarray:
        """Give each text the mean of its windows' unit vectors."""
        return windows.mean(unit(self.pooled(windows.tokens)))

    def pooled(self, tokens: Sequences) -> np.ndarray:
        """Give each window's output, short of any last normalizing."""
        vectors = np.empty((len(tokens), self.dim), np.float32)
        for rows, part in self._outputs(tokens, None):
            vectors[rows] = part
        return vectors

    def by_token(self, tokens: Sequences) -> np.ndarray:
        """Give each token's output, where nothing is pooled."""
        values = np.empty((len(tokens.ids), self.dim), np.float32)
        for rows, part in self._outputs(tokens, None):
            values[tokens.positions(rows)] = part
        return values

    def states(self, tokens: Sequences, layers: Sequence[int]) -> np.ndarray:
        """Tokens by layers by width. Layer 0 is the embeddings."""
        states = np.empty((len(tokens.ids), len(layers), self.width), np.float32)
        for rows, part in self._outputs(tokens, tuple(layers)):
            states[tokens.positions(rows)] = part
        return states

    def neurons(self, tokens: Sequences) -> np.ndarray:
        """Give a whole BERT's activations: layers by tokens, in no set order, by neurons."""
        parts = [part for _, part in self._by_onnx(tokens, "neurons", Bert.table)]
        return np.concatenate(parts, axis=1)

    def facts(self) -> Facts:
        """What a model says of the transformer inside it."""
        base = {"name": self.name, "revision": self.revision, "layers": self.depth}
        base |= {"dim": self.width, "bits": 8 if self.scales else 32}
        return {"base": base, "parameters": sum(array.size for array in self.weights.values())}

    def state(self) -> State:
        names = "name", "revision", "config", "weights", "scales"
        parts = {"pieces": self.pieces.state(), "pipeline": self.pipeline.state()}
        return {name: getattr(self, name) for name in names} | parts

    @classmethod
    def restore(cls, state: State) -> Self:
        config, weights, scales = dict(state["config"]), dict(state["weights"]), state["scales"]
        shapes = family.shapes(config) if (family := network_for(config)) else {}
        for name in shapes or weights:
            shape = shapes.get(name) or weights[name].shape
            if scales and len(shape) == 2:
                checked(scales[name], np.float32, shape[0])
            checked(weights[name], np.int8 if name in scales else np.float32, *shape)
        pieces = Pieces.restore(state["pieces"])
        if "pipeline" in state:
            pipeline = Pipeline.restore(state["pipeline"])
        else:  # format 2 has only a way of pooling
            pipeline = Pipeline(Pooling.restore(state["pooling"]), prompts={"text": pieces.prompt})
        pipeline.pooling.dim(setting(config, "hidden_size"))
        names = str(state["name"]), str(state["revision"])
        return cls(*names, config, weights, scales, pieces, pipeline)

    def _on_cpu(self, tokens: int) -> bool:
        """Left to itself, it takes a GPU only for much work, and in floats, where they agree."""
        if self.device != "auto":
            return self.device == "cpu"
        if self.scales or tokens < _TOKENS_FOR_A_GPU or not has_extra("pretrained"):
            return True
        return nn.runtime.device_named("auto").type == "cpu"

    def _outputs(
        self, tokens: Sequences, wanted: tuple[int, ...] | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if (family := network_for(self.config)) and self._on_cpu(len(tokens.ids)):
            parts = self._by_onnx(tokens, wanted, family.table)
        else:
            parts = self._by_torch(tokens, wanted)
        with progress.task("encoding", len(tokens.ids), "tokens") as advance:
            lengths = tokens.lengths
            for rows, part in parts:
                yield rows, part
                advance(int(lengths[rows].sum()))

    def _by_torch(
        self, tokens: Sequences, wanted: tuple[int, ...] | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        family = f"The architecture of {self.name}"
        require_extra(
            "pretrained", flag("device", self.device) if network_for(self.config) else family
        )
        device = nn.runtime.device_named(self.device)
        with nn.runtime.scoring(device, self.threads):
            if device not in self._placed:
                with opening(self.name), silenced():
                    model = nn.transformer.rebuilt(self.config, self._unpruned())
                self._placed[device] = model.to(device)
            yield from nn.transformer.outputs(self._placed[device], tokens, wanted or self.pooling)

    def _unpruned(self) -> dict[str, np.ndarray]:
        """Return the floats, with zeros for pruned neurons, as PyTorch's layers are all alike."""
        floats, config = self.floats(), {k: v for k, v in self.config.items() if k != "neurons"}
        for name, shape in Bert.shapes(config).items() if "neurons" in self.config else ():
            lacking = np.subtract(shape, floats[name].shape)
            floats[name] = np.pad(floats[name], [(0, size) for size in lacking])
        return floats

    def _by_onnx(
        self, tokens: Sequences, wanted: Layers, table: str
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A batch is of exactly one length and has one thread, so its company changes no answer."""
        require_extra("onnx", "Running a transformer")
        lengths, batches, pooling = tokens.lengths, [], self.pooling
        key = wanted or (pooling.modes, len(pooling.steps), pooling.skipped)  # views share sessions
        for length in np.unique(lengths)[::-1]:
            rows = np.flatnonzero(lengths == length)
            batches += np.array_split(
                rows, min(len(rows), -(-len(rows) * length // _TOKENS_AT_ONCE))
            )

        def run(rows: np.ndarray) -> np.ndarray:
            ids = tokens.ids[tokens.positions(rows)].reshape(len(rows), -1).astype(np.int64)
            inputs = {"input_ids": ids, table: self.weights[table]}
            return self._placed[key].run(None, inputs)[0]

        with _RUNNING:
            try:
                if key not in self._placed:
                    self._placed[key] = self._session(wanted)
                yield from zip(batches, in_threads(run, batches, self.threads), strict=True)
            except Exception as error:
                if "onnxruntime" not in type(error).__module__:  # its errors have no common base
                    raise
                raise FirthError(
                    f"ONNX Runtime cannot run {self.name}: {quote(str(error), 200)}. Copy the "
                    "model again, or upgrade onnxruntime."
                ) from None

    def _session(self, wanted: Layers) -> Any:
        network = self.network(graph := Graph())
        if wanted is None:
            graph.output("vectors", network.output(self.pooling), ["rows", self.dim])
        elif wanted == "neurons":
            network.layers(self.depth)
            every = graph("Concat", *(graph("Unsqueeze", x, [0]) for x in network.neurons), axis=0)
            graph.output("neurons", every, [self.depth, "all", self.inner])
        else:
            states = network.layers(max(wanted))
            chosen = [graph("Unsqueeze", states[layer], [1]) for layer in wanted]
            graph.output(
                "states", graph("Concat", *chosen, axis=1), ["all", len(wanted), self.width]
            )
        return session_of(graph)
