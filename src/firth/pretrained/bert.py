"""BERT and its kin as an ONNX graph, built from the weights, so that no file holds a graph."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from firth.core.model import Facts
from firth.pretrained.graph import TYPES, Graph

Arrays = Mapping[str, np.ndarray]

TABLE = "embeddings.word_embeddings.weight"


class Layout(NamedTuple):
    """What a family calls the parts of a layer."""

    layers: str = "encoder.layer"
    attention: tuple[str, ...] = (
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
    )
    merge: str = "attention.output.dense"
    first_norm: str = "attention.output.LayerNorm"
    expand: str = "intermediate.dense"
    contract: str = "output.dense"
    second_norm: str = "output.LayerNorm"
    skips_positions: bool = False  # those up to the id of the padding token


_ROBERTA = Layout(skips_positions=True)
LAYOUTS = {
    "bert": Layout(),
    "electra": Layout(),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "mpnet": _ROBERTA._replace(
        attention=tuple(f"attention.attn.{x}" for x in "qkv"),
        merge="attention.attn.o",
        first_norm="attention.LayerNorm",
    ),
    "distilbert": Layout(
        "transformer.layer",
        tuple(f"attention.{x}_lin" for x in "qkv"),
        *("attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
    ),
}
_DEEPEST = 1000
_ALIASES = {  # DistilBERT's
    "hidden_size": "dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "intermediate_size": "hidden_dim",
}


def setting(config: Facts, name: str) -> int:
    return config[name] if name in config else config[_ALIASES[name]]


def is_bert(config: Facts) -> bool:
    """Whether `Bert` computes what this configuration asks for."""
    return (
        config.get("model_type") in LAYOUTS
        and config.get("hidden_act", config.get("activation", "gelu")) == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


def first_position(config: Facts) -> int:
    layout = LAYOUTS.get(config["model_type"])
    return config.get("pad_token_id", 1) + 1 if layout and layout.skips_positions else 0


def shapes(config: Facts) -> dict[str, tuple[int, ...]]:
    """Of each of the weights that `Bert` uses."""
    layout, width = LAYOUTS[config["model_type"]], setting(config, "hidden_size")
    inner, dim = setting(config, "intermediate_size"), config.get("embedding_size", width)
    tables = {"word": config["vocab_size"], "position": config["max_position_embeddings"]}
    if config["model_type"] not in ("distilbert", "mpnet"):
        tables["token_type"] = config.get("type_vocab_size", 2)
    parts: dict[str, tuple[int, ...]] = {"embeddings.LayerNorm": (dim,)}
    if dim != width:
        parts["embeddings_project"] = (width, dim)
    layer = dict.fromkeys([*layout.attention, layout.merge], (width, width))
    layer |= {layout.expand: (inner, width), layout.contract: (width, inner)}
    norms = dict.fromkeys([layout.first_norm, layout.second_norm], (width,))
    for number in range(min(setting(config, "num_hidden_layers"), _DEEPEST)):
        parts |= {f"{layout.layers}.{number}.{k}": v for k, v in [*layer.items(), *norms.items()]}
    every = {f"{name}.weight": shape for name, shape in parts.items()}
    every |= {f"{name}.bias": shape[:1] for name, shape in parts.items()}
    every |= {f"embeddings.{name}_embeddings.weight": (n, dim) for name, n in tables.items()}
    if config["model_type"] == "mpnet":
        every["encoder.relative_attention_bias.weight"] = (32, config["num_attention_heads"])
    return every


class Bert:
    """Adds the network to a graph. States are tokens by width, a window after a window.

    A `portable` graph takes an attention mask, and has only standard operators on floats.
    Otherwise a batch is of one length, and weights that have `scales` are multiplied in 8 bits.
    `TABLE` is then an input: it can be most of the model, and a session copies its constants twice.
    """

    def __init__(
        self, graph: Graph, config: Facts, weights: Arrays, scales: Arrays, portable: bool = False
    ) -> None:
        self._op, self._config, self._weights, self._scales = graph, config, weights, scales
        self._layout, self._portable = LAYOUTS[config["model_type"]], portable
        self._width = setting(config, "hidden_size")
        self._heads = setting(config, "num_attention_heads")
        self._ids = graph.input("input_ids", "int64", ["texts", "tokens"])
        self._shape = graph("Shape", self._ids)
        self._places = graph("Range", 0, graph("Gather", self._shape, 1), 1)
        self._biases = [self._relative_bias()] if config["model_type"] == "mpnet" else []
        if portable:
            mask = graph.input("attention_mask", "int64", ["texts", "tokens"])
            self._mask = graph("Cast", mask, to=TYPES["float32"])
            hidden = graph("Mul", graph("Sub", self._mask, 1.0), 1e9)
            self._biases.append(graph("Unsqueeze", hidden, [1, 2]))

    def layers(self, depth: int) -> list[str]:
        """The embeddings, and then the states after each layer up to this one."""
        states = [self._embedded()]
        for number in range(depth):
            states.append(self._layer(states[-1], f"{self._layout.layers}.{number}"))
        return states

    def by_text(self, states: str) -> str:
        return self._op("Reshape", states, self._op("Concat", self._shape, [-1], axis=0))

    def pooled(self, states: str, pooling: str) -> str:
        op, states = self._op, self.by_text(states)
        if pooling == "cls":
            return op("Gather", states, 0, axis=1)
        if not self._portable:
            return op("ReduceMean", states, axes=[1], keepdims=0)
        sums = op("Squeeze", op("MatMul", op("Unsqueeze", self._mask, [1]), states), [1])
        return op("Div", sums, op("ReduceSum", self._mask, [1]))

    def _embedded(self) -> str:
        op = self._op
        positions = op("Add", self._places, first_position(self._config))
        states = op("Add", self._rows("word", self._ids), self._rows("position", positions))
        if (name := "embeddings.token_type_embeddings") + ".weight" in self._weights:
            states = op(
                "Add", states, op("Gather", self._floats(f"{name}.weight"), self._segments())
            )
        states = op("Flatten", self._normalized(states, "embeddings.LayerNorm"), axis=2)
        if "embeddings_project.weight" in self._weights:  # a small ELECTRA
            return self._linear(states, "embeddings_project")
        return states

    def _segments(self) -> str | int:
        """1 for the tokens of a pair's second text."""
        if (separator := self._config.get("pair_separator_id")) is None:
            return 0
        op, whole = self._op, TYPES["int64"]
        passed = op(
            "CumSum", op("Cast", op("Equal", self._ids, separator), to=whole), 1, exclusive=1
        )
        return op("Cast", op("Greater", passed, 0), to=whole)

    def _layer(self, states: str, prefix: str) -> str:
        op, layout, heads = self._op, self._layout, self._heads
        joint = self._linear(states, *(f"{prefix}.{name}" for name in layout.attention))
        joint = op("Reshape", joint, op("Concat", self._shape, [3, heads, -1], axis=0))
        joint = op("Transpose", joint, perm=[2, 0, 3, 1, 4])
        query, key, value = (op("Gather", joint, i) for i in range(3))
        scores = op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2]))
        scores = op("Mul", scores, (self._width // heads) ** -0.5)
        for bias in self._biases:
            scores = op("Add", scores, bias)
        mixed = op("Transpose", op("MatMul", op("Softmax", scores), value), perm=[0, 2, 1, 3])
        merged = self._linear(op("Reshape", mixed, [-1, self._width]), f"{prefix}.{layout.merge}")
        states = self._normalized(op("Add", merged, states), f"{prefix}.{layout.first_norm}")
        inner = self._linear(states, f"{prefix}.{layout.expand}")
        gate = op("Add", op("Erf", op("Div", inner, 2**0.5)), 1.0)  # GELU, as runtimes know it
        inner = op("Mul", op("Mul", inner, gate), 0.5)
        outer = self._linear(inner, f"{prefix}.{layout.contract}")
        return self._normalized(op("Add", outer, states), f"{prefix}.{layout.second_norm}")

    def _linear(self, states: str, *names: str) -> str:
        """One product for some layers that share their input."""
        op, keys = self._op, [f"{name}.weight" for name in names]
        matrix = np.concatenate([self._weights[key] for key in keys]).T
        bias = np.concatenate([self._weights[f"{name}.bias"] for name in names])
        if not self._scales:
            return op("Add", op("MatMul", states, matrix), bias)
        scales = np.concatenate([self._scales[key] for key in keys])
        if self._portable:
            floats = op("Mul", op("Cast", matrix, to=TYPES["float32"]), scales)
            return op("Add", op("MatMul", states, floats), bias)
        # The usual dynamic quantization has one scale for the batch, so that an answer depends on
        # its neighbours. A scale for each token does not, and suffers less from outliers.
        largest = op("ReduceMax", op("Abs", states), axes=[1], keepdims=0)
        steps, zero = op("Add", op("Mul", largest, 1 / 127), 1e-20), np.uint8(128)
        small = op("QuantizeLinear", states, steps, op("Expand", zero, op("Shape", steps)), axis=0)
        product = op("com.microsoft.MatMulIntegerToFloat", small, matrix, 1.0, scales, zero)
        return op("Add", op("Mul", product, op("Unsqueeze", steps, [1])), bias)

    def _normalized(self, states: str, name: str) -> str:
        scale, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        epsilon = float(self._config.get("layer_norm_eps", 1e-12))
        return self._op("LayerNormalization", states, scale, bias, epsilon=epsilon)

    def _rows(self, table: str, ids: str) -> str:
        op, name = self._op, f"embeddings.{table}_embeddings.weight"
        matrix = self._weights[name]
        given = name == TABLE and not self._portable
        rows = op(
            "Gather", op.input(name, matrix.dtype.name, matrix.shape) if given else matrix, ids
        )
        if not self._scales:
            return rows
        scales = op("Gather", self._scales[name][:, None], ids)
        return op("Mul", op("Cast", rows, to=TYPES["float32"]), scales)

    def _floats(self, name: str) -> np.ndarray:
        weights = self._weights[name]
        return weights * self._scales[name][:, None] if self._scales else weights

    def _relative_bias(self) -> str:
        """MPNet's, by distance: 8 exact buckets each way, then 8 that widen up to 128 tokens."""
        op, most = self._op, len(self._weights["embeddings.position_embeddings.weight"])
        ahead = np.arange(-most, most + 1)
        far = np.minimum(8 + (2 * np.log2(np.maximum(np.abs(ahead), 8) / 8)).astype(int), 15)
        buckets = np.where(np.abs(ahead) < 8, np.abs(ahead), far) + np.where(ahead > 0, 16, 0)
        table = self._floats("encoder.relative_attention_bias.weight")[buckets].T
        distances = op("Sub", self._places, op("Unsqueeze", self._places, [1]))
        return op("Gather", table, op("Add", distances, most), axis=1)
