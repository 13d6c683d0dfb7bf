"""BERT and its kin as an ONNX graph."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from firth.core.model import Facts
from firth.pretrained.graph import TYPES
from firth.pretrained.network import DEEPEST, Network, Shapes, setting
from firth.pretrained.pooling import Pooling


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


def first_position(config: Facts) -> int:
    layout = LAYOUTS.get(config["model_type"])
    return config.get("pad_token_id", 1) + 1 if layout and layout.skips_positions else 0


class Bert(Network):
    table = "embeddings.word_embeddings.weight"

    @classmethod
    def computes(cls, config: Facts) -> bool:
        return (
            config.get("model_type") in LAYOUTS
            and config.get("hidden_act", config.get("activation", "gelu")) == "gelu"
            and config.get("position_embedding_type", "absolute") == "absolute"
            and not config.get("is_decoder")
        )

    @classmethod
    def shapes(cls, config: Facts) -> Shapes:
        layout, width = LAYOUTS[config["model_type"]], setting(config, "hidden_size")
        inner, dim = setting(config, "intermediate_size"), config.get("embedding_size", width)
        tables = {"word": config["vocab_size"], "position": config["max_position_embeddings"]}
        if config["model_type"] not in ("distilbert", "mpnet"):
            tables["token_type"] = config.get("type_vocab_size", 2)
        parts: Shapes = {"embeddings.LayerNorm": (dim,)}
        if dim != width:
            parts["embeddings_project"] = (width, dim)
        layer: Shapes = dict.fromkeys([*layout.attention, layout.merge], (width, width))
        layer |= dict.fromkeys([layout.first_norm, layout.second_norm], (width,))
        for number in range(min(setting(config, "num_hidden_layers"), DEEPEST)):
            size = config["neurons"][number] if "neurons" in config else inner  # if it was pruned
            layer |= {layout.expand: (size, width), layout.contract: (width, size)}
            parts |= {f"{layout.layers}.{number}.{name}": shape for name, shape in layer.items()}
        every = {f"{name}.weight": shape for name, shape in parts.items()}
        every |= {f"{name}.bias": shape[:1] for name, shape in parts.items()}
        every |= {f"embeddings.{name}_embeddings.weight": (n, dim) for name, n in tables.items()}
        if config["model_type"] == "mpnet":
            every["encoder.relative_attention_bias.weight"] = (32, config["num_attention_heads"])
        return every

    def layers(self, depth: int) -> list[str]:
        states = [self._embedded()]
        for number in range(depth):
            states.append(self._layer(states[-1], number))
        return states

    def output(self, pooling: Pooling) -> str:
        """Where only the first token is pooled, most of the last layer skips the others."""
        if pooling.modes != ("cls",) or pooling.skipped:
            return super().output(pooling)
        last = setting(self._config, "num_hidden_layers") - 1
        first = self._layer(self.layers(last)[-1], last, first_only=True)
        return self.pooled(first, replace(pooling, modes=()))

    def _embedded(self) -> str:
        op, places = self._op, self._op("Add", self._places, first_position(self._config))
        positions = self._rows("embeddings.position_embeddings.weight", places)
        states = op("Add", self._rows(self.table, self._ids), positions)
        if (name := "embeddings.token_type_embeddings.weight") in self._weights:
            states = op("Add", states, op("Gather", self._floats(name), self._segments()))
        states = op("Flatten", self._normalized(states, "embeddings.LayerNorm"), axis=2)
        if "embeddings_project.weight" in self._weights:  # a small ELECTRA
            return self._linear(states, "embeddings_project")
        return states

    def _segments(self) -> str | int:
        """Mark the tokens of a pair's second text with 1."""
        if (separator := self._config.get("pair_separator_id")) is None:
            return 0
        op, whole = self._op, TYPES["int64"]
        separators = op("Cast", op("Equal", self._ids, separator), to=whole)
        return op("Cast", op("Greater", op("CumSum", separators, 1, exclusive=1), 0), to=whole)

    def _layer(self, states: str, number: int, *, first_only: bool = False) -> str:
        op, layout = self._op, LAYOUTS[self._config["model_type"]]
        prefix = f"{layout.layers}.{number}"
        joint = self._linear(states, *(f"{prefix}.{name}" for name in layout.attention))
        query, key, value = self._by_head(joint)
        biases = self._relative_biases
        if first_only:
            query, *biases = (op("Gather", x, [0], axis=-2) for x in (query, *biases))
            states = op("Gather", self._by_text(states), 0, axis=1)
        mixed = self._attention(query, key, value, biases)
        merged = self._linear(mixed, f"{prefix}.{layout.merge}")
        states = self._normalized(op("Add", merged, states), f"{prefix}.{layout.first_norm}")
        inner = self._gelu(self._linear(states, f"{prefix}.{layout.expand}"))
        self.neurons.append(inner)
        outer = self._linear(inner, f"{prefix}.{layout.contract}")
        return self._normalized(op("Add", outer, states), f"{prefix}.{layout.second_norm}")

    @cached_property
    def _relative_biases(self) -> list[str]:
        """MPNet goes by distance: 8 exact buckets each way, then 8 that widen up to 128 tokens."""
        if self._config["model_type"] != "mpnet":
            return []
        op, most = self._op, len(self._weights["embeddings.position_embeddings.weight"])
        ahead = np.arange(-most, most + 1)
        far = np.minimum(8 + (2 * np.log2(np.maximum(np.abs(ahead), 8) / 8)).astype(int), 15)
        buckets = np.where(np.abs(ahead) < 8, np.abs(ahead), far) + np.where(ahead > 0, 16, 0)
        table = self._floats("encoder.relative_attention_bias.weight")[buckets].T
        return [op("Gather", table, op("Add", self._distances(), most), axis=1)]
