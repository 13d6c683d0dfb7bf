"""ModernBERT as an ONNX graph: rotary positions, local and global attention, and gated layers."""

import numpy as np

from firth.core.model import Facts
from firth.pretrained.graph import TYPES
from firth.pretrained.network import DEEPEST, Network, Shapes

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_THETAS = {_GLOBAL: ("global_rope_theta", 160_000), _LOCAL: ("local_rope_theta", 10_000)}


class ModernBert(Network):
    table = "embeddings.tok_embeddings.weight"
    epsilon = "norm_eps", 1e-5
    rounds_states = False  # a few of each token's values are thousands of times the rest

    @classmethod
    def computes(cls, config: Facts) -> bool:
        rotations = (config.get("rope_parameters") or {}).values()
        return (
            config.get("model_type") == "modernbert"
            and config.get("hidden_activation", "gelu") == "gelu"
            and not config.get("rope_scaling")
            and all(own.get("rope_type", "default") == "default" for own in rotations)
        )

    @classmethod
    def shapes(cls, config: Facts) -> Shapes:
        width, inner = config["hidden_size"], config["intermediate_size"]
        layer: dict[str, tuple[tuple[int, ...], str]] = {
            "attn_norm": ((width,), "norm_bias"),
            "attn.Wqkv": ((3 * width, width), "attention_bias"),
            "attn.Wo": ((width, width), "attention_bias"),
            "mlp_norm": ((width,), "norm_bias"),
            "mlp.Wi": ((2 * inner, width), "mlp_bias"),
            "mlp.Wo": ((width, inner), "mlp_bias"),
        }
        parts = dict.fromkeys(["embeddings.norm", "final_norm"], layer["mlp_norm"])
        for number in range(min(config["num_hidden_layers"], DEEPEST)):
            parts |= {f"layers.{number}.{name}": part for name, part in layer.items()}
        del parts["layers.0.attn_norm"]
        every = {f"{name}.weight": shape for name, (shape, _) in parts.items()}
        every |= {f"{name}.bias": s[:1] for name, (s, bias) in parts.items() if config.get(bias)}
        return every | {cls.table: (config["vocab_size"], width)}

    def layers(self, depth: int) -> list[str]:
        op, config = self._op, self._config
        embedded = self._normalized(self._rows(self.table, self._ids), "embeddings.norm")
        near = op(
            "LessOrEqual", op("Abs", self._distances()), config.get("local_attention", 128) // 2
        )
        biases = {_GLOBAL: [], _LOCAL: [self._barring(op("Cast", near, to=TYPES["float32"]))]}
        turns = {kind: self._turns(kind) for kind in _THETAS}
        period = config.get("global_attn_every_n_layers", 3)
        kinds = config.get("layer_types") or [
            _LOCAL if i % period else _GLOBAL for i in range(depth)
        ]
        states = [op("Flatten", embedded, axis=2)]
        for number, kind in enumerate(kinds[:depth]):
            states.append(self._layer(states[-1], number, turns[kind], biases[kind]))
        if depth == config["num_hidden_layers"]:
            states[-1] = self._normalized(states[-1], "final_norm")
        return states

    def _layer(self, states: str, number: int, turns: tuple[str, str], biases: list[str]) -> str:
        op, prefix = self._op, f"layers.{number}"
        normal = self._normalized(states, f"{prefix}.attn_norm") if number else states
        query, key, value = self._by_head(self._linear(normal, f"{prefix}.attn.Wqkv"))
        mixed = self._attention(
            self._turned(query, *turns), self._turned(key, *turns), value, biases
        )
        states = op("Add", states, self._linear(mixed, f"{prefix}.attn.Wo"))
        both = self._linear(self._normalized(states, f"{prefix}.mlp_norm"), f"{prefix}.mlp.Wi")
        inner, gate = self._halves(both, self._config["intermediate_size"])
        gated = op("Mul", self._gelu(inner), gate)
        return op("Add", states, self._linear(gated, f"{prefix}.mlp.Wo"))

    def _turns(self, kind: str) -> tuple[str, str]:
        """Give the cosine and the sine of each position's angles."""
        op, size = self._op, self._width // self._heads
        own = (self._config.get("rope_parameters") or {}).get(kind, {})
        theta = own.get("rope_theta") or self._config.get(_THETAS[kind][0])
        theta = theta or _THETAS[kind][1]
        rates = np.tile(float(theta) ** (-np.arange(0, size, 2) / size), 2).astype(np.float32)
        places = op("Unsqueeze", op("Cast", self._places, to=TYPES["float32"]), [1])
        angles = op("Mul", places, rates)
        return op("Cos", angles), op("Sin", angles)

    def _turned(self, vectors: str, cosines: str, sines: str) -> str:
        op = self._op
        first, second = self._halves(vectors, self._width // self._heads // 2)
        across = op("Concat", op("Neg", second), first, axis=-1)
        return op("Add", op("Mul", vectors, cosines), op("Mul", across, sines))

    def _halves(self, values: str, size: int) -> list[str]:
        return [self._op("Slice", values, [at], [at + size], [-1]) for at in (0, size)]
