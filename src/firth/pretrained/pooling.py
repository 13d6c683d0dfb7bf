"""What turns a transformer's states into its output: a sentence vector, or a head's logits."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.core.modelfile import State, checked, require

# By the names that sentence-transformers gives them.
MODES = "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"
ACTIVATIONS = "tanh", "relu", "gelu", "sigmoid"


class Step(NamedTuple):
    operation: str  # linear, layer-norm, normalize, or an activation
    weight: np.ndarray | None = None  # outputs by inputs, for a linear step
    bias: np.ndarray | None = None
    epsilon: float = 0

    @classmethod
    def weighted(
        cls, operation: str, weights: dict[str, np.ndarray], name: str, epsilon: float = 0
    ) -> Self:
        """Make a step of a checkpoint's weights by that name. A missing bias is zero."""
        weight = weights[f"{name}.weight"].astype(np.float32)
        bias = weights.get(f"{name}.bias", np.zeros(len(weight))).astype(np.float32)
        return cls(operation, weight, bias, epsilon)


@dataclass(frozen=True)
class Pooling:
    """It puts each mode's vector side by side, and takes some steps, in ONNX or in PyTorch."""

    modes: tuple[str, ...] = ("mean",)  # with none, each token takes the steps by itself
    steps: tuple[Step, ...] = ()
    skipped: int = 0  # tokens at the start that are left out, as a prompt's may be

    def dim(self, width: int) -> int:
        """Return the length of the output for states of this width, if the steps fit together."""
        size = width * (len(self.modes) or 1)
        for operation, weight, bias, _ in self.steps:
            if operation == "linear":
                size = len(checked(weight, np.float32, None, size))
            elif operation == "layer-norm":
                checked(weight, np.float32, size)
            else:
                require(operation in (*ACTIVATIONS, "normalize"), "a step is unknown")
                continue
            checked(bias, np.float32, size)
        return size

    def state(self) -> State:
        return vars(self) | {"steps": [step._asdict() for step in self.steps]}

    @classmethod
    def restore(cls, state: State | str) -> Self:
        if isinstance(state, str):  # format 2 names one mode
            state = {"modes": [state], "steps": [], "skipped": 0}
        require({*state["modes"]} <= {*MODES} and state["skipped"] >= 0, "its pooling is unknown")
        steps = tuple(Step(**step) for step in state["steps"])
        return cls(tuple(state["modes"]), steps, int(state["skipped"]))
