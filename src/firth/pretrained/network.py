"""A transformer as an ONNX graph, which is built from its weights so that no file holds a graph."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from firth.core.model import Facts
from firth.pretrained.graph import TYPES, Graph
from firth.pretrained.pooling import Pooling, Step
from firth.pretrained.quantization import largest_pair

Arrays = Mapping[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]

DEEPEST = 1000  # layers that a configuration may ask for

_ALIASES = {
    "hidden_size": ("dim", "n_embd"),
    "num_hidden_layers": ("n_layers", "n_layer"),
    "num_attention_heads": ("n_heads",),
    "intermediate_size": ("hidden_dim",),
}
_FLOAT = TYPES["float32"]


def setting(config: Facts, name: str) -> int:
    """Read one of BERT's settings, or the same by DistilBERT's or GPT's name for it."""
    return config[next((key for key in (name, *_ALIASES[name]) if key in config), name)]


class Network(ABC):
    """Adds one family of network to a graph. States are tokens by width, a window after a window.

    A `portable` graph takes an attention mask, and has only standard operators on floats.
    Otherwise a batch is of one length, and weights that have `scales` are multiplied in 8 bits.
    The table of words is then an input, since it can be most of the model, and a session copies it.
    """

    table: ClassVar[str]  # the name of the words' embeddings
    epsilon: ClassVar = "layer_norm_eps", 1e-12  # the setting for its layer norms, and the default
    rounds_states: ClassVar[bool] = True  # whether its states bear being rounded to 8 bits

    def __init__(
        self, graph: Graph, config: Facts, weights: Arrays, scales: Arrays, portable: bool = False
    ) -> None:
        self._op, self._config, self._weights, self._scales = graph, config, weights, scales
        self._portable = portable
        self._width = setting(config, "hidden_size")
        self._heads = setting(config, "num_attention_heads")
        self._ids = graph.input("input_ids", "int64", ["texts", "tokens"])
        self._shape = graph("Shape", self._ids)
        self._places = graph("Range", 0, graph("Gather", self._shape, 1), 1)
        self.neurons: list[str] = []  # each feed-forward layer's activations, in a BERT
        self._biases: list[str] = []  # for every layer's attention
        if portable:
            mask = graph.input("attention_mask", "int64", ["texts", "tokens"])
            self._mask = graph("Cast", mask, to=_FLOAT)
            self._biases.append(graph("Unsqueeze", self._barring(self._mask), [1, 2]))
        else:
            self._mask = graph("Expand", 1.0, self._shape)

    @classmethod
    @abstractmethod
    def computes(cls, config: Facts) -> bool:
        """Whether it computes what this configuration asks for."""

    @classmethod
    @abstractmethod
    def shapes(cls, config: Facts) -> Shapes:
        """Give the shape of each weight that it uses."""

    @abstractmethod
    def layers(self, depth: int) -> list[str]:
        """Add the embeddings and so many layers, and name the states after each."""

    def output(self, pooling: Pooling) -> str:
        """Add the whole network, and what follows it."""
        return self.pooled(self.layers(setting(self._config, "num_hidden_layers"))[-1], pooling)

    def pooled(self, states: str, pooling: Pooling) -> str:
        op = self._op
        if pooling.modes:
            by_text = self._by_text(states)
            counted = op("Cast", op("GreaterOrEqual", self._places, pooling.skipped), to=_FLOAT)
            mask = op("Mul", self._mask, counted)
            parts = [self._pool(by_text, mask, mode, pooling.skipped) for mode in pooling.modes]
            states = op("Concat", *parts, axis=1)
        for step in pooling.steps:
            states = self._step(states, step)
        return states

    def _by_text(self, states: str) -> str:
        return self._op("Reshape", states, self._op("Concat", self._shape, [-1], axis=0))

    def _pool(self, states: str, mask: str, mode: str, first: int) -> str:
        op = self._op
        if mode == "cls":
            return op("Gather", states, first, axis=1)
        if mode == "max":
            barred = op("Add", states, op("Unsqueeze", self._barring(mask), [2]))
            return op("ReduceMax", barred, axes=[1], keepdims=0)
        if mode in ("weightedmean", "lasttoken"):
            mask = op("Mul", mask, op("Cast", op("Add", self._places, 1), to=_FLOAT))
        if mode == "lasttoken":
            mask = op("Hardmax", mask)
        sums = op("Squeeze", op("MatMul", op("Unsqueeze", mask, [1]), states), [1])
        total = op("Max", op("ReduceSum", mask, [1]), 1e-9)
        return op("Div", sums, op("Sqrt", total) if mode == "mean_sqrt_len_tokens" else total)

    def _step(self, values: str, step: Step) -> str:
        op, (operation, weight, bias, epsilon) = self._op, step
        if weight is not None and bias is not None:
            if operation == "linear":
                return op("Add", op("MatMul", values, weight.T), bias)
            return op("LayerNormalization", values, weight, bias, epsilon=float(epsilon))
        if operation == "normalize":
            return op("Div", values, op("Max", op("ReduceL2", values, axes=[1]), 1e-12))
        return self._gelu(values) if operation == "gelu" else op(operation.title(), values)

    def _barring(self, mask: str) -> str:
        """Turn a mask of ones and zeros into what to add to scores."""
        return self._op("Mul", self._op("Sub", mask, 1.0), 1e9)

    def _distances(self) -> str:
        """Tell how far ahead of each token each other one is."""
        return self._op("Sub", self._places, self._op("Unsqueeze", self._places, [1]))

    def _by_head(self, joint: str) -> list[str]:
        """Part queries, keys and values, each as texts by heads by tokens by size."""
        op = self._op
        joint = op("Reshape", joint, op("Concat", self._shape, [3, self._heads, -1], axis=0))
        joint = op("Transpose", joint, perm=[2, 0, 3, 1, 4])
        return [op("Gather", joint, i) for i in range(3)]

    def _attention(self, query: str, key: str, value: str, biases: Sequence[str] = ()) -> str:
        op = self._op
        scores = op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2]))
        scores = op("Mul", scores, (self._width // self._heads) ** -0.5)
        for bias in (*self._biases, *biases):
            scores = op("Add", scores, bias)
        mixed = op("Transpose", op("MatMul", op("Softmax", scores), value), perm=[0, 2, 1, 3])
        return op("Reshape", mixed, [-1, self._width])

    def _gelu(self, values: str) -> str:
        """Spell it in the way that runtimes know to fuse."""
        op = self._op
        gate = op("Add", op("Erf", op("Div", values, 2**0.5)), 1.0)
        return op("Mul", op("Mul", values, gate), 0.5)

    def _linear(self, states: str, *names: str) -> str:
        """Add one product for some layers that share their input."""
        op, keys = self._op, [f"{name}.weight" for name in names]
        parts = [self._weights[key] for key in keys]
        matrix = (np.concatenate(parts) if parts[1:] else parts[0]).T
        if not self._scales:
            product = op("MatMul", states, matrix)
        else:
            scales = np.concatenate([self._scales[key] for key in keys])
            product = self._in_8_bits(states, matrix, scales)
        return op("Add", product, np.concatenate(list(map(self._bias, names))))

    def _in_8_bits(self, states: str, matrix: np.ndarray, scales: np.ndarray) -> str:
        op = self._op
        if self._portable or not self._config.get("rounds_states", self.rounds_states):
            return op("MatMul", states, op("Mul", op("Cast", matrix, to=_FLOAT), scales))
        op.largest_pair = max(op.largest_pair, largest_pair(matrix.T))
        # The usual dynamic quantization has one scale for the batch, so that an answer depends on
        # its neighbours. A scale for each token does not, and suffers less from outliers.
        largest = op("ReduceMax", op("Abs", states), axes=[1], keepdims=0)
        steps, zero = op("Add", op("Mul", largest, 1 / 127), 1e-20), np.uint8(128)
        small = op("QuantizeLinear", states, steps, op("Expand", zero, op("Shape", steps)), axis=0)
        product = op("com.microsoft.MatMulIntegerToFloat", small, matrix, 1.0, scales, zero)
        return op("Mul", product, op("Unsqueeze", steps, [1]))

    def _normalized(self, states: str, name: str) -> str:
        epsilon = float(self._config.get(*self.epsilon))
        scale = self._weights[f"{name}.weight"]
        return self._op("LayerNormalization", states, scale, self._bias(name), epsilon=epsilon)

    def _bias(self, name: str) -> np.ndarray:
        none = np.zeros(len(self._weights[f"{name}.weight"]), np.float32)
        return self._weights.get(f"{name}.bias", none)

    def _rows(self, name: str, ids: str) -> str:
        op, matrix = self._op, self._weights[name]
        given = name == self.table and not self._portable
        table = op.input(name, matrix.dtype.name, matrix.shape) if given else matrix
        rows = op("Gather", table, ids)
        if not self._scales:
            return rows
        scales = op("Gather", self._scales[name][:, None], ids)
        return op("Mul", op("Cast", rows, to=_FLOAT), scales)

    def _floats(self, name: str) -> np.ndarray:
        weights = self._weights[name]
        return weights * self._scales[name][:, None] if self._scales else weights
