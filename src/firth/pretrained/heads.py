"""Someone else's fine-tuned transformer: one with a head for texts, pairs, tokens or answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from firth.core.errors import FirthError, listing, require_extra
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.pretrained.folder import (
    Task,
    check_weights,
    read_settings,
    read_transformer,
    read_weights,
    safetensors_in,
    task_of,
)
from firth.pretrained.hub import locate, opening
from firth.pretrained.pieces import Windows
from firth.pretrained.pipeline import Pipeline
from firth.pretrained.pooling import Pooling, Step
from firth.pretrained.transformer import Transformer

Kind = Literal["classes", "labels", "number", "tags", "answers"]

# Each family's head for a whole text: its layers by name, with an activation between.
_ROBERTA = "classifier.dense", "tanh", "classifier.out_proj"
_TEXT_HEADS = {
    **dict.fromkeys(["roberta", "xlm-roberta", "camembert", "mpnet"], _ROBERTA),
    **dict.fromkeys(["deberta", "deberta-v2"], ("pooler.dense", "gelu", "classifier")),
    "bert": ("bert.pooler.dense", "tanh", "classifier"),
    "albert": ("albert.pooler", "tanh", "classifier"),
    "electra": ("classifier.dense", "gelu", "classifier.out_proj"),
    "distilbert": ("pre_classifier", "relu", "classifier"),
    "modernbert": ("head.dense", "gelu", "head.norm", "classifier"),
}
_READER_WINDOW = 384  # tokens; readers are trained on no more, and do badly past that
_PAIR_NAMES = re.compile(
    r"cross.?encoder|rerank|(?<![a-z])([amqswx]?nli|mrpc|qqp|rte|sts.?b|ms.?marco)(?![a-z])", re.I
)


class Logits(NamedTuple):
    values: np.ndarray  # texts by outputs
    evidence: np.ndarray  # whether each text has a piece that the tokenizer knows


class TokenLogits(NamedTuple):
    values: np.ndarray  # the tokens of all the texts, by outputs
    owners: np.ndarray  # each token's text
    spans: np.ndarray  # each token's characters in it


@dataclass(frozen=True)
class HeadedModel:
    """It reads a long text in overlapping windows, and never cuts one."""

    transformer: Transformer  # whose output is the head's
    kind: Kind  # one of some classes, any of some labels, a number, tags, or answers in a text
    labels: list[str]  # of the outputs, in order
    reads_pairs: bool  # whether its settings, labels or name say that it is for pairs of texts

    @classmethod
    def open(cls, name: str, *, quantize: bool = True) -> Self:
        """Open a folder, owner/name or owner/name@revision."""
        require_extra("onnx", f"The model {name}")
        name, revision, folder = locate(name)
        with opening(name):
            settings = read_settings(folder / "config.json")
            task = _checked_task(name, folder, settings)
            saved = read_weights(folder, name)
            config, weights, pieces = read_transformer(folder, name, "", saved)
            if task == "span":
                pieces = replace(pieces, longest=min(pieces.longest, _READER_WINDOW))
            head = Pipeline(_head(name, task, settings, saved))
            transformer = Transformer(name, revision, config, weights, {}, pieces, head).for_pairs()
            named = settings.get("id2label") or {}
            labels = [str(named.get(str(i), f"LABEL_{i}")) for i in range(transformer.dim)]
            kind = _kind(task, settings, len(labels))
            pairs = task == "sequence" and _reads_pairs(name, folder, settings, labels)
        model = cls(transformer, kind, labels, pairs)
        return model.quantized() if quantize else model

    @property
    def name(self) -> str:
        return self.transformer.name

    def quantized(self) -> Self:
        return replace(self, transformer=self.transformer.quantized())

    def on(self, threads: int | None, device: str = "auto") -> Self:
        return replace(self, transformer=self.transformer.on(threads, device))

    def logits(self, texts: Sequence[str]) -> Logits:
        """Score whole texts. A class or a number is the windows' mean, and a label their most."""
        windows = self.transformer.pieces.windows(texts, overlapping=True)
        return self._combined(windows, self.kind == "labels")

    def pair_logits(self, pairs: Sequence[tuple[str, str]]) -> Logits:
        """Score pairs. One score, such as relevance, is that of the best window."""
        windows = self.transformer.pieces.pair_windows(pairs)
        return self._combined(windows, self.kind != "classes")

    def token_logits(self, texts: Sequence[str]) -> TokenLogits:
        """Score each token, in the window where it has the most context."""
        windows = self.transformer.pieces.windows(texts, overlapping=True)
        best = windows.most_central()
        owners = np.repeat(windows.owners, windows.tokens.lengths)
        values = self.transformer.by_token(windows.tokens)
        return TokenLogits(values[best], owners[best], windows.spans[best])

    def span_logits(self, pairs: Sequence[tuple[str, str]]) -> tuple[Windows, np.ndarray]:
        """Read questions with their contexts. Give each token a logit to start, and one to end."""
        windows = self.transformer.pieces.pair_windows(pairs)
        return windows, self.transformer.by_token(windows.tokens)

    def facts(self) -> Facts:
        return self.transformer.facts()

    def state(self) -> State:
        return vars(self) | {"transformer": self.transformer.state()}

    @classmethod
    def restore(cls, state: State) -> Self:
        transformer, labels = Transformer.restore(state["transformer"]), list(state["labels"])
        by_token = state["kind"] in ("tags", "answers")
        fits = len(labels) == transformer.dim and by_token != bool(transformer.pooling.modes)
        require(state["kind"] in get_args(Kind) and fits, "its head does not match its labels")
        return cls(transformer, state["kind"], list(map(str, labels)), bool(state["reads_pairs"]))

    def _combined(self, windows: Windows, by_most: bool) -> Logits:
        if not len(windows.owners):
            return Logits(np.zeros((0, len(self.labels)), np.float32), np.zeros(0, bool))
        values, firsts = self.transformer.pooled(windows.tokens), windows.firsts[:-1]
        known = windows.tokens.any(self.transformer.pieces.known(windows))
        values = np.maximum.reduceat(values, firsts) if by_most else windows.mean(values)
        return Logits(values, np.logical_or.reduceat(known, firsts))


def has_head(name: str) -> bool:
    """Whether a folder or a hub's name holds a model with a head, and not an encoder."""
    folder = locate(name, checked=False)[2]
    with opening(name):
        pools = "Pooling" in str(read_settings(folder / "modules.json"))
        return not pools and task_of(read_settings(folder / "config.json")) is not None


def kind_of_head(name: str) -> Kind:
    """Tell what a model with a head is for, from its settings alone."""
    folder = locate(name, checked=False)[2]
    with opening(name):
        settings = read_settings(folder / "config.json")
        outputs = len(settings.get("id2label") or range(settings.get("num_labels", 2)))
        return _kind(_checked_task(name, folder, settings), settings, outputs)


def _checked_task(name: str, folder: Path, settings: Facts) -> Task:
    if (task := task_of(settings)) is None:
        raise FirthError(
            f"{name} has no head for classifying, tagging or answering. Choose a fine-tuned model, "
            "or train one on this base."
        )
    if settings.get("model_type") not in _TEXT_HEADS:
        raise FirthError(
            f"{name} is a {settings.get('model_type')} model, and firth opens the heads of "
            f"{listing(sorted(_TEXT_HEADS), 20)}. Choose another."
        )
    if settings.get("auto_map"):
        raise FirthError(f"{name} needs code of its own, which firth never runs. Choose another.")
    if not safetensors_in(folder):
        raise FirthError(
            f"{name} has no model.safetensors, and firth never unpickles a model. If you trust it, "
            "open it in transformers and call save_pretrained."
        )
    return task


def _head(name: str, task: Task, settings: Facts, saved: dict[str, np.ndarray]) -> Pooling:
    parts: Sequence[str] = _TEXT_HEADS[settings["model_type"]]
    modern = settings["model_type"] == "modernbert"
    if task != "sequence" and not modern:
        parts = ["classifier" if task == "token" else "qa_outputs"]
    activation = settings.get("classifier_activation") or settings.get("pooler_hidden_act")
    layers = [part for i, part in enumerate(parts) if i != 1]
    check_weights(name, [layer for layer in layers if f"{layer}.weight" not in saved])
    epsilon = settings.get("norm_eps", 1e-5)
    steps = [
        Step.weighted("layer-norm" if layer.endswith("norm") else "linear", saved, layer, epsilon)
        for layer in layers
    ]
    steps[1:1] = [Step(activation or own) for own in parts[1:2]]
    mode = settings.get("classifier_pooling", "cls") if modern else "cls"
    return Pooling((mode,) if task == "sequence" else (), tuple(steps))


def _kind(task: Task, settings: Facts, outputs: int) -> Kind:
    if task != "sequence":
        return "tags" if task == "token" else "answers"
    if settings.get("problem_type") == "multi_label_classification":
        return "labels"
    if outputs > 1 and settings.get("problem_type") == "regression":
        raise ValueError("it predicts several numbers at once")
    return "number" if outputs == 1 else "classes"


def _reads_pairs(name: str, folder: Path, settings: Facts, labels: list[str]) -> bool:
    saved_as = read_settings(folder / "config_sentence_transformers.json").get("model_type")
    marked = {"sbert_ce_default_activation_function", "sentence_transformers"} & settings.keys()
    said = [
        *Path(name).parts[-1 if Path(name).is_absolute() else 0 :],
        settings.get("finetuning_task"),
    ]
    return bool(
        marked
        or saved_as == "CrossEncoder"
        or any("entail" in label.lower() for label in labels)
        or _PAIR_NAMES.search(" ".join(filter(None, said)))
    )
