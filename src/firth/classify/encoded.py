"""The base of the classifiers that are a transformer and a head, and their export to ONNX."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from firth.classify.base import Classifier
from firth.classify.calibration import Calibration, per_class
from firth.classify.decisions import Scored
from firth.classify.heads import GAMMA, Head
from firth.core.errors import FirthError, counted, flag, warn
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.core.output import make_folder, replacing
from firth.core.strings import Strings
from firth.data.layout import BETWEEN_COLUMNS
from firth.pretrained.bert import Bert
from firth.pretrained.finetuning import TransformerModel
from firth.pretrained.graph import Graph
from firth.pretrained.pieces import Windows
from firth.pretrained.transformer import Transformer
from firth.text.tokenizer import Tokenizer

_JOINTS, _CODE = re.compile(r"(?<=[a-z])(?=[A-Z])|[_./-]+"), re.compile(r"(label|class|[a-z])?\d*")
_TOP_WORDS = 1000  # each costs a run of the network


class EncodedClassifier(Classifier, TransformerModel):
    max_length: int = option(
        2048, "Read only so many tokens of a text, a window at a time.", least=1, most=10**7
    )

    def describe(self) -> Facts:
        return super().describe() | self._transformer.facts() | {"cut_texts": self._cut}

    def export_onnx(self, folder: str | os.PathLike[str]) -> list[str]:
        """Write `model.onnx`, `tokenizer.json` and `config.json`, for other runtimes.

        The graph takes `input_ids` and `attention_mask`, and gives `logits` and `probabilities`.
        """
        self._require_fitted()
        pieces, calibration = self._transformer.pieces, self._exported_calibration()
        tokenizer = json.loads(pieces.definition)
        cut = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
        tokenizer["truncation"] = cut | {"max_length": pieces.longest}
        thresholds = calibration.thresholds
        config = {
            "labels": list(self._labels.values),
            "thresholds": None if thresholds is None else thresholds.tolist(),
            "prompt": pieces.prompt,
            "max_length": pieces.longest,
            "pad_token_id": self._transformer.config.get("pad_token_id") or 0,
        }
        files = {
            "model.onnx": _graph(self._transformer, self._head, calibration).serialized(),
            "tokenizer.json": json.dumps(tokenizer, ensure_ascii=False).encode(),
            "config.json": json.dumps(config, indent=2).encode(),
        }
        _make_folder(Path(folder))
        for name, data in files.items():
            with replacing(Path(folder, name)) as draft:
                draft.write_bytes(data)
        return list(files)

    def _exported_calibration(self) -> Calibration:
        return self._calibration

    def _read(self, base: Transformer, texts: list[str]) -> Windows:
        """The texts to learn from."""
        windows = self._windows(base, texts)
        self._check_coverage(base, windows)
        self._cut = self._report_cut(windows.cut.sum(), len(texts))
        sample = [text[:1000] for text in texts[:: len(texts) // 10_000 + 1]]
        counts = Counter(word for words in Tokenizer().tokenize(sample) for word in words)
        self._words = Strings.of(w for w, _ in counts.most_common(_TOP_WORDS) if w.isalnum())
        return windows

    def _windows(self, transformer: Transformer, texts: list[str]) -> Windows:
        if self._inputs.pair:
            parts = (text.partition(BETWEEN_COLUMNS)[::2] for text in self._inputs.in_prose(texts))
            return transformer.pieces.pairs(list(parts))
        return transformer.pieces.windows(self._inputs.in_prose(texts), self.max_length)

    def _report_cut(self, cut: int, texts: int) -> int:
        if cut and self._inputs.pair:
            warn(f"Cut {cut:,} of {counted(texts, 'pair')}, to fit what the base reads at once.")
        elif cut:
            warn(
                f"Read only the first {counted(self.max_length, 'token')} of {cut:,} of "
                f"{counted(texts, 'text')}. To read more, train with a higher {flag('max_length')}."
            )
        return int(cut)

    def _caution(self, texts: list[Any]) -> None:
        # A character is four tokens at most.
        if long := [text for text in texts if self._inputs.pair or 4 * len(text) > self.max_length]:
            cut = self._windows(self._transformer, long).cut
            self._report_cut(cut.sum(), len(texts))

    def _score(self, texts: list[str]) -> Scored:
        transformer = self._transformer.on(self.threads, self.device)
        windows = self._windows(transformer, texts)
        known = windows.tokens.any(transformer.pieces.known(windows))
        evidence = np.logical_or.reduceat(known, windows.firsts[:-1])
        return Scored(self._head.scores(transformer.vectors(windows)), evidence, ~evidence)

    def _vocabulary(self) -> list[str]:
        return list(self._words)

    def _state(self) -> State:
        own = {"transformer": self._transformer.state(), "head": vars(self._head)}
        return super()._state() | own | {"words": self._words.state(), "cut": self._cut}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._transformer = Transformer.restore(state["transformer"])
        self._head = Head.restore(state["head"], self._transformer.dim, self._outputs)
        self._words, self._cut = Strings.restore(state["words"]), int(state["cut"])


def in_words(labels: Sequence[object]) -> list[str]:
    """`card_fee` and `CardFee` as `card fee`. If most are codes like `L3`, those are ""."""
    names = [" ".join(_JOINTS.sub(" ", str(label)).lower().split()) for label in labels]
    codes = [
        not isinstance(label, str) or all(map(_CODE.fullmatch, name.split()))
        for label, name in zip(labels, names, strict=True)
    ]
    if 2 * sum(codes) <= len(codes):
        return names
    return ["" if code else name for code, name in zip(codes, names, strict=True)]


def _graph(transformer: Transformer, head: Head, calibration: Calibration) -> Graph:
    if not transformer.is_bert:
        raise FirthError(
            f"{transformer.name} is a {transformer.config['model_type']}, which firth cannot write "
            f"as ONNX. Train with a {flag('base')} of the BERT, RoBERTa, DistilBERT or MPNet kind."
        )
    op, classes = Graph(), len(calibration.biases)
    network = Bert(op, transformer.config, transformer.weights, transformer.scales, portable=True)

    def unit(vectors: str) -> str:
        return op("Div", vectors, op("ReduceL2", vectors, axes=[1]))

    features = unit(network.pooled(network.layers(transformer.depth)[-1], transformer.pooling))
    if head.centre is not None:
        features = unit(op("Sub", features, head.centre.astype(np.float32)))
    if head.support is not None:
        cosines = op("MatMul", features, head.support.T.astype(np.float32))
        features = op("Exp", op("Mul", op("Sub", cosines, 1.0), GAMMA))
    weights = (calibration.scale * per_class(head.weights, classes)).astype(np.float32)
    biases = calibration.logits(head.biases[None]).astype(np.float32)
    logits = op("Add", op("MatMul", features, weights), biases)
    probabilities = op("Softmax" if calibration.thresholds is None else "Sigmoid", logits)
    if noise := calibration.noise:
        probabilities = op("Add", op("Mul", probabilities, 1 - noise), noise / classes)
    op.output("logits", logits, ["texts", classes])
    op.output("probabilities", probabilities, ["texts", classes])
    return op


def _make_folder(folder: Path) -> None:
    """One that holds some other model's settings is not written over."""
    if (folder / "config.json").exists() and b'"thresholds"' not in (
        folder / "config.json"
    ).read_bytes():
        raise FirthError(f"{folder} already has a config.json. Name a new folder.")
    make_folder(folder)
