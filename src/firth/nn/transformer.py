"""A pretrained transformer in PyTorch: opening it, running it, and the heads that fine-tune it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.auto import modeling_auto

from firth.core.model import Facts
from firth.core.modelfile import require
from firth.nn.blocks import mask_of
from firth.nn.labelling import accumulated
from firth.nn.runtime import Weights, autocast, device_of, has_bfloat16, placed, size_of
from firth.text.sequences import Batch, Padded, Sequences, shuffled_batches, sorted_batches

if TYPE_CHECKING:
    from firth.pretrained.pooling import Pooling, Step

_SCALE = 16  # of cosines, as logits
_HEAD_PACE = 5  # how much faster a new head learns than the layers under it


@contextmanager
def without_bars() -> Iterator[None]:
    reports = transformers.utils.logging
    shown = reports.is_progress_bar_enabled()
    reports.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            reports.enable_progress_bar()


def opened(folder: Path, kind: Any = transformers.AutoModel) -> tuple[Any, list[str]]:
    """A model, and the weights that its checkpoint lacks, which are left random."""
    with without_bars():
        model, report = kind.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True, output_loading_info=True
        )
    return model, sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))


def tensors_in(path: Path) -> Weights:
    """Read an older kind of checkpoint. PyTorch takes only tensors from it, and runs no code."""
    saved = torch.load(path, "cpu", weights_only=True)
    return {name: tensor.float().numpy() for name, tensor in saved.items()}


def parts(model: Any, folder: Path) -> tuple[Facts, Weights, Any]:
    """Take a model apart into its settings, weights and tokenizer."""
    if not _is_encoder(model.config):
        raise ValueError(f"{model.config.model_type} is no encoder of text, as BERT is")
    weights = {k: w.float().numpy() for k, w in _without_pooler(model).state_dict().items()}
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return json.loads(model.config.to_json_string(use_diff=False)), weights, tokenizer


def rebuilt(settings: Facts, weights: Weights) -> Any:
    """A model around copies of saved weights, with no dropout."""
    # A setting such as `attn_implementation` can name code on a hub.
    plain = {k: v for k, v in settings.items() if k[0] != "_" and "implementation" not in k}
    plain = {k: v for k, v in plain.items() if not k.endswith(("_config", "_map", "dtype"))}
    config = transformers.AutoConfig.for_model(**plain)
    require(_is_encoder(config) and config.num_hidden_layers <= len(weights), "it is no encoder")
    kind = transformers.MODEL_MAPPING[type(config)]
    needed = size_of(lambda: _without_pooler(kind(config)))
    require(needed <= sum(w.size for w in weights.values()), "it lacks some weights")
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    with without_bars():
        model, report = kind.from_pretrained(
            None, config=config, state_dict=tensors, output_loading_info=True
        )
    require(all(key.startswith("pooler.") for key in report["missing_keys"]), "it lacks weights")
    return _without_pooler(model).float().eval()


def _is_encoder(config: Any) -> bool:
    known = config.model_type in modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES
    return known and not getattr(config, "is_encoder_decoder", False) and not config.sub_configs


def _without_pooler(model: Any) -> Any:
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    return model


def _run(model: Any, batch: Batch, **options: Any) -> tuple[Any, Tensor]:
    mask = mask_of(batch.lengths, batch.ids.shape[1])
    if batch.context is None:
        if (separator := getattr(model.config, "pair_separator_id", None)) is not None:
            ends = (batch.ids[..., 0] == separator).long()
            options["token_type_ids"] = (ends.cumsum(1) - ends).clamp(max=1)
        return model(input_ids=batch.ids[..., 0], attention_mask=mask.long(), **options), mask
    return model(inputs_embeds=batch.context[:, :, 0], attention_mask=mask.long(), **options), mask


def pooled(states: Tensor, mask: Tensor, pooling: "Pooling") -> Tensor:
    """Give each text's output; or with no mode of pooling, each token's."""
    counted = mask & (torch.arange(mask.shape[1], device=mask.device) >= pooling.skipped)
    parts = [_pool(states, counted, mode, pooling.skipped) for mode in pooling.modes]
    values = torch.cat(parts, 1) if parts else states[mask]
    for step in pooling.steps:
        values = _step(values, step)
    return values


def _pool(states: Tensor, mask: Tensor, mode: str, first: int) -> Tensor:
    if mode == "cls":
        return states[:, first]
    if mode == "max":
        return states.masked_fill(~mask[..., None], -1e9).amax(1)
    weights = mask.cumsum(1) + first if mode in ("weightedmean", "lasttoken") else mask
    weights = weights * mask
    if mode == "lasttoken":
        weights = weights == weights.amax(1, keepdim=True)
    total = weights.sum(1, keepdim=True).clamp(min=1)
    sums = (states * weights[..., None]).sum(1)
    return sums / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def _step(values: Tensor, step: "Step") -> Tensor:
    if step.weight is None:
        return getattr(functional, step.operation)(values)
    weight, bias = values.new_tensor(step.weight), values.new_tensor(step.bias)
    if step.operation == "linear":
        return functional.linear(values, weight, bias)
    return functional.layer_norm(values, weight.shape, weight, bias, step.epsilon)


def outputs(
    model: Any, tokens: Sequences, wanted: "Pooling | tuple[int, ...]"
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of rows, each with its pooled vectors, or its tokens' states in some layers."""
    for rows in sorted_batches(tokens.lengths, np.arange(len(tokens)), 64):
        batch = placed(tokens.padded(rows), next(model.parameters()).device)
        result, mask = _run(model, batch, output_hidden_states=isinstance(wanted, tuple))
        if not isinstance(wanted, tuple):
            yield rows, pooled(result.last_hidden_state, mask, wanted).cpu().numpy()
        else:
            states = [result.hidden_states[layer][mask] for layer in wanted]
            yield rows, torch.stack(states, 1).cpu().numpy()


class _Given(nn.Module):
    """It stands in for the embeddings, passing on states that the frozen layers have made."""

    def forward(self, input_ids: None = None, inputs_embeds: Any = None, *_: Any, **__: Any) -> Any:
        return inputs_embeds


class Top(nn.Module):
    """A transformer of which only the layers above `frozen` learn.

    If it `resumes`, it has no others, and a batch's `context` is what they would have given.
    """

    def __init__(self, model: Any, frozen: int, resumes: bool) -> None:
        super().__init__()
        depth = model.config.num_hidden_layers
        stacks = [m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth]
        model.requires_grad_(not stacks)  # ALBERT's layers are all one
        model.get_input_embeddings().requires_grad_(False)
        for stack in stacks:
            stack[frozen:].requires_grad_()
        self._trained = {name: w for name, w in model.named_parameters() if w.requires_grad}
        if resumes:
            del stacks[0][:frozen]
            model.embeddings = _Given()
            if hasattr(model, "embeddings_project"):
                del model.embeddings_project
        self._in_bfloat16 = resumes and has_bfloat16()
        if self._in_bfloat16:
            model.set_attn_implementation("eager")  # the fused kind is slow in bfloat16
        self.model = model

    def train(self, mode: bool = True) -> "Top":
        """No dropout: on a CPU it takes a fifth of a step, and frozen layers hold enough back."""
        return super().train(False)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with autocast(self._in_bfloat16):
            result, mask = _run(self.model, batch)
        return result.last_hidden_state.float(), mask

    def weights(self) -> Weights:
        """Return the weights that have learned, by their names in the whole model."""
        return {name: w.detach().cpu().numpy().copy() for name, w in self._trained.items()}


class TextScorer(nn.Module):
    """Cosines to a direction for each class, which starts as that of its mean."""

    def __init__(
        self,
        top: Top,
        pooling: "Pooling",
        directions: np.ndarray,
        centre: np.ndarray,
        priors: np.ndarray,
    ) -> None:
        super().__init__()
        self.top, self._pooling, self.head = top, pooling, nn.Linear(*directions.shape[::-1])
        # Adam's steps are of one size, so shorter rows turn faster.
        self.head.weight.data = torch.tensor(directions / _HEAD_PACE).float()
        self.head.bias.data = torch.tensor(priors / _SCALE - directions @ centre).float()

    def forward(self, batch: Batch) -> Tensor:
        states, mask = self.top(batch)
        vectors = functional.normalize(pooled(states, mask, self._pooling))
        return functional.linear(vectors, *self.linear())

    def linear(self) -> tuple[Tensor, Tensor]:
        return _SCALE * functional.normalize(self.head.weight), _SCALE * self.head.bias


class TokenScorer(nn.Module):
    def __init__(self, top: Top, weights: np.ndarray, biases: np.ndarray) -> None:
        super().__init__()
        self.top, self.head = top, nn.Linear(*weights.shape[::-1])
        self.head.weight.data = torch.tensor(weights).float() / _HEAD_PACE
        self.head.bias.data = torch.tensor(biases).float() / _HEAD_PACE

    def forward(self, batch: Batch) -> Tensor:
        """Scores for every token of the batch, a window after a window."""
        states, mask = self.top(batch)
        return functional.linear(states[mask], *self.linear())

    def linear(self) -> tuple[Tensor, Tensor]:
        return _HEAD_PACE * self.head.weight, _HEAD_PACE * self.head.bias


@dataclass(frozen=True)
class TokenLabelling:
    windows: Padded
    gold: Sequences  # each token's state, or -1 if it is not the first of a word
    rows: np.ndarray  # to train on
    held: np.ndarray
    batch_size: int
    most_tokens: int | None  # in one pass
    copies: int = 1  # the rows are so many versions of the data in turn, and an epoch takes one

    @property
    def steps(self) -> int:
        return -(-(len(self.rows) // self.copies) // self.batch_size)

    def losses(self, network: nn.Module, random: np.random.Generator) -> Iterator[Tensor]:
        # Every word counts the same, though batches of short sentences have few.
        words = self._words(self.rows) / self.copies / self.steps
        size = len(self.rows) // self.copies
        first = size * int(random.integers(self.copies)) if self.copies > 1 else 0

        def loss_of(rows: np.ndarray) -> Tensor:
            return self._total_loss(network, rows) / words

        own = self.rows[first : first + size]
        for rows in shuffled_batches(self.gold.lengths, own, self.batch_size, random):
            yield accumulated(loss_of, self.gold.lengths, rows, self.most_tokens)

    def held_out(self, network: nn.Module) -> dict[str, float] | None:
        if not len(self.held):
            return None
        batches = sorted_batches(self.gold.lengths, self.held, 32, self.most_tokens)
        total = sum(float(self._total_loss(network, rows)) for rows in batches)
        return {"loss": total / self._words(self.held)}

    def _words(self, rows: np.ndarray) -> int:
        return max(int((self.gold.take(rows).ids >= 0).sum()), 1)

    def _total_loss(self, network: nn.Module, rows: np.ndarray) -> Tensor:
        device = device_of(network)
        scores = network(placed(self.windows.padded(rows), device))
        gold = torch.from_numpy(self.gold.take(rows).ids[:, 0]).to(device, torch.long)
        return functional.cross_entropy(scores, gold, ignore_index=-1, reduction="sum")
