"""What the models that hold a transformer share: choosing it, reading with it, and tuning it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from firth import nn
from firth.core import limits, progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, flag, has_extra, require_extra, warn
from firth.core.options import option
from firth.nn.model import DeviceModel
from firth.pretrained.bert import Bert
from firth.pretrained.hub import NoSuchRevision, Source, opening, silenced
from firth.pretrained.pieces import Windows
from firth.pretrained.pipeline import E5_PROMPTS
from firth.pretrained.transformer import Transformer
from firth.text.language import is_english
from firth.text.sequences import Batch, Padded, Sequences

if TYPE_CHECKING:
    from torch.nn import Module

    from firth.nn.loop import Epoch, Schedule
    from firth.nn.transformer import TextScorer, TokenScorer, Top

GENERAL = "intfloat/e5-small-v2"
TOPICAL = "sentence-transformers/all-MiniLM-L6-v2"  # as good on topics, in half the time
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The commits that were measured. What a name holds on the hub can change.
_REVISIONS = {
    GENERAL: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    TOPICAL: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}

_WINDOW = 256  # tokens; attention over more costs more than it gives
_TOKENS_AT_ONCE = 1536  # in one pass on a CPU; their activations are most of the memory
_CACHE_BYTES = 600_000_000
_SHRINKAGE = 0.01  # of the weights over a whole run, by weight decay


class TransformerModel(DeviceModel):
    base: str | None = option(
        None, "An encoder: a hub's name, a folder or a file; if not set, chosen for the texts."
    )
    prompt: str | None = option(None, "Put before every text; if not set, the encoder's own.")
    quantize: bool = option(True, "Keep the weights in 8 bits.")

    _extra: ClassVar[str] = "onnx"  # that training is likely to need

    def _open_base(self, texts: Sequence[str], english: str) -> Transformer:
        """Open the base in floats. `english` is the default for such texts."""
        if self.base is None:
            name = english if not texts or is_english(texts) else MULTILINGUAL
            language = "many languages" if name == MULTILINGUAL else "English"
            progress.note(f"Using {name}, for {language}. Change it with {flag('base')}.")
            base = Transformer.open(_pinned(name))
        elif Path(self.base).is_file():
            base = Transformer.in_file(self.base)
        else:
            base = self._open_named(self.base)
        base = base.with_prompt(self._prompt_for(base)).on(self.threads, self.device)
        longest = max(min(base.pieces.longest, _WINDOW), base.pieces.overhead * 4 // 3)
        return replace(base, pieces=replace(base.pieces, longest=longest))

    def _open_named(self, name: str) -> Transformer:
        return Transformer.open(Source.find(name))

    def _prompt_for(self, base: Transformer) -> str | None:
        return self.prompt

    def _stored(self, base: Transformer) -> Transformer:
        return base.quantized() if self.quantize else base

    def _check_coverage(self, base: Transformer, windows: Windows) -> None:
        own = windows.spans[:, 1] > 0
        if not own.any():
            raise FirthError(
                f"The texts have no words. Check that {flag('text')} names their column."
            )
        if (share := 1 - base.pieces.known(windows)[own].mean()) > 0.1:
            warn(f"{base.name} does not know {share:.0%} of the words. Try another {flag('base')}.")

    def _begin_fit(self) -> None:
        super()._begin_fit()
        if not has_extra("onnx"):
            require_extra(self._extra, f"Training {self.kind}")


def _pinned(name: str) -> Source:
    try:
        return Source.find(name, _REVISIONS[name])
    except NoSuchRevision:  # as on a mirror that serves only the latest
        return Source.find(name)


class Plan(NamedTuple):
    """The options that follow from the data and the base."""

    epochs: int
    rate: float
    batch_size: int
    layers: int


class FineTuned(TransformerModel):
    epochs: int | None = option(None, "Passes over the data; if not set, sized to it.", least=1)
    rate: float | None = option(
        None, "Highest learning rate; if not set, sized to the base.", above=0
    )
    batch_size: int | None = option(None, "Texts in a step; if not set, sized to them.", least=1)
    layers: int | None = option(
        None, "How many layers learn, from the top; if not set, two thirds.", least=1
    )
    budget: float | None = option(None, "Most seconds to train for, downloads aside.", above=0)

    _extra: ClassVar = "pretrained"

    def _prompt_for(self, base: Transformer) -> str | None:
        """E5 needs no prompt once it is fine-tuned for a task, and is quicker without one."""
        return "" if self.prompt is None and base.pipeline.prompts == E5_PROMPTS else self.prompt

    def _plan(self, base: Transformer, lengths: np.ndarray, epochs: int = 3) -> Plan:
        """`lengths` are those of the windows to train on, and `epochs` suits a middling number."""
        rows, tokens = len(lengths), int(lengths.sum())
        size = self.batch_size or int(np.clip(2048 / lengths.mean(), 8, 32 if rows > 2000 else 16))
        steps = -(-rows // size)
        if tokens > 1_000_000:
            epochs = 2 if tokens < 3_000_000 else 1
        epochs = self.epochs or int(np.clip(-(-100 // steps), epochs, 10))
        # A wider network needs smaller steps, and so does a longer run.
        rate = min(2e-4 * (384 / base.width) ** 2, 3e-3) * min(1, 1500 / (steps * epochs)) ** 0.5
        layers = min(self.layers or base.depth - base.depth // 3, base.depth)
        return Plan(epochs, self.rate or float(f"{rate:.2g}"), size, layers)

    def _deadline(self) -> float:
        return monotonic() + (self.budget or math.inf)


class FineTuning:
    """One run, in which the top of `base` learns. `stored` is the base as it will be saved."""

    def __init__(
        self, owner: FineTuned, base: Transformer, stored: Transformer, windows: Windows, plan: Plan
    ) -> None:
        require_extra("pretrained", "Fine-tuning a transformer")
        self._owner, self._base, self._stored, self._plan = owner, base, stored, plan
        self._tokens, self._device = windows.tokens, nn.runtime.device_named(owner.device)
        self._frozen = base.depth - plan.layers
        self._resumes = base.is_bert and self._device.type == "cpu"
        self.most_tokens = _TOKENS_AT_ONCE if self._device.type == "cpu" else None
        self.inputs: Padded = windows.tokens
        if self._resumes:
            self.inputs = _Lower(stored, windows.tokens, self._frozen)

    @contextmanager
    def top(self) -> Iterator["Top"]:
        """The layers that learn, for a scorer to be built on and trained within the block."""
        base, plan, owner = self._base, self._plan, self._owner
        activations = 80 * base.width * (self.most_tokens or 0)
        limits.require_memory(
            plan.layers * (activations + 24 * 12 * base.width**2) if activations else 0,
            f"Fine-tuning {base.name}",
            f"Lower {flag('layers')}.",
        )
        with nn.runtime.training(self._device, owner.threads, owner.seed):
            yield self._built()

    def _built(self) -> "Top":
        config, weights = self._base.config, self._base.weights
        if self._resumes:  # and so needs no copy of a table that can be most of the model
            rows = (config.get("pad_token_id") or 0) + 3
            config = config | {"vocab_size": rows}
            weights = weights | {Bert.table: weights[Bert.table][:rows]}
        with opening(self._base.name), silenced():
            model = nn.transformer.rebuilt(config, weights)
        return nn.transformer.Top(model, self._frozen, self._resumes)

    def train(
        self,
        network: "Module",
        objective: "nn.loop.Objective",
        held: np.ndarray,
        checkpoint: Checkpoint,
        data: Iterable[np.ndarray],
        deadline: float,
    ) -> list["Epoch"]:
        """`held` are the windows that are scored afterwards, for which time is kept."""
        owner = self._owner
        options = {name: getattr(owner, name) for name, o in owner._options().items() if o.saved}
        options |= {"base": f"{self._base.name}@{self._base.revision}"}
        checkpoint.identify(owner.kind, options, [self._tokens.ids, self._tokens.offsets, *data])
        self._deadline = deadline - 1
        seconds = self._deadline - 3.5 * self._seconds_to_score(held) - monotonic()
        self._schedule = self._scheduled(objective.steps * self._plan.epochs, seconds)
        history = nn.loop.train(network.to(self._device), objective, self._schedule, checkpoint)
        self._out_of_time = "out_of_time" in history[-1]
        if self._out_of_time:
            warn(
                f"The clock ended training in epoch {len(history)} of {self._plan.epochs}, so "
                f"another run may differ. For a better model, raise {flag('budget')}."
            )
        return history

    def last_pass(self, network: "Module", objective: object, held: np.ndarray) -> None:
        seconds = self._deadline - monotonic()
        if len(held) and seconds > 0 and not self._out_of_time:
            schedule = replace(self._schedule, rate=self._plan.rate / 3, seconds=seconds)
            nn.loop.last_pass(
                network, objective, np.tile(held, min(self._plan.epochs, 2)), schedule
            )

    def result(
        self, network: "TextScorer | TokenScorer"
    ) -> tuple[Transformer, np.ndarray, np.ndarray]:
        """The transformer as it now is, and its head's weights and biases."""
        weights, biases = (part.detach().cpu().numpy() for part in network.linear())
        return self.tuned(network.top), np.ascontiguousarray(weights.T), biases

    def tuned(self, top: "Top") -> Transformer:
        """Return the transformer as it now is, in the form that will be saved."""
        device = str(self._device) if self._device.type != "cpu" else self._owner.device
        return self._stored.updated(top.weights()).on(self._owner.threads, device)

    def _seconds_to_score(self, rows: np.ndarray) -> float:
        if not (self._owner.budget and len(rows)):
            return 0
        sample = self._tokens.take(rows[:: len(rows) // 32 + 1])
        with progress.listening(None):
            self._stored.pooled(sample.take(np.arange(1)))
            started = monotonic()
            self._stored.pooled(sample)
        return (monotonic() - started) * self._tokens.lengths[rows].sum() / len(sample.ids)

    def _scheduled(self, steps: int, seconds: float) -> "Schedule":
        epochs, rate = self._plan[:2]
        return nn.loop.Schedule(
            epochs,
            rate,
            patience=None,  # the rate's fall does more than a choice among so few epochs
            clip=1.0,
            seed=self._owner.seed,
            warm_up=min(max(0.06, 30 / steps), 0.2),
            decay=2 * _SHRINKAGE / (rate * steps),
            seconds=max(seconds, (self._owner.budget or 0) / 4),
        )


class _Lower:
    """Windows, with what the frozen layers make of them. That is worked out once, if it fits."""

    def __init__(self, transformer: Transformer, tokens: Sequences, layer: int) -> None:
        self._transformer, self._tokens, self._layer = transformer, tokens, layer
        self.lengths, self._room = tokens.lengths, _CACHE_BYTES
        self._cache: dict[int, np.ndarray] = {}

    def padded(self, rows: np.ndarray) -> Batch:
        new, fresh = np.array([row for row in rows if row not in self._cache], int), {}
        if len(new):
            tokens = self._tokens.take(new)
            with progress.listening(None):
                states = self._transformer.states(tokens, [self._layer]).astype(np.float16)
            fresh = dict(zip(new.tolist(), np.split(states, tokens.offsets[1:-1]), strict=True))
            self._room -= states.nbytes
            if self._room > 0:
                self._cache |= fresh
        context = [fresh[row] if row in fresh else self._cache[row] for row in rows.tolist()]
        batch = replace(self._tokens.take(rows), context=np.concatenate(context))
        return batch.padded(np.arange(len(rows)))
