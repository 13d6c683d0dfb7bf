"""Writing a transformer and its head as ONNX, for other runtimes."""

import json
import os
from pathlib import Path

import numpy as np

from firth.classify.calibration import Calibration, per_class
from firth.classify.labels import Labels
from firth.classify.scorers.encoded import GAMMA, EncodedScorer, Head
from firth.core.errors import FirthError
from firth.core.output import make_folder, replacing
from firth.pretrained.graph import Graph
from firth.pretrained.transformer import Transformer


def export_onnx(
    scorer: EncodedScorer, calibration: Calibration, labels: Labels, folder: str | os.PathLike[str]
) -> list[str]:
    """Write `model.onnx`, `tokenizer.json` and `config.json`, and return those names."""
    pieces = scorer.transformer.pieces
    tokenizer = json.loads(pieces.definition)
    cut = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
    tokenizer["truncation"] = cut | {"max_length": pieces.longest}
    thresholds = calibration.thresholds
    config = {
        "labels": list(labels.values),
        "thresholds": None if thresholds is None else thresholds.tolist(),
        "prompt": pieces.prompt,
        "max_length": pieces.longest,
        "pad_token_id": scorer.transformer.config.get("pad_token_id") or 0,
    }
    files = {
        "model.onnx": _graph(scorer.transformer, scorer.head, calibration).serialized(),
        "tokenizer.json": json.dumps(tokenizer, ensure_ascii=False).encode(),
        "config.json": json.dumps(config, indent=2).encode(),
    }
    _make_folder(Path(folder))
    for name, data in files.items():
        with replacing(Path(folder, name)) as draft:
            draft.write_bytes(data)
    return list(files)


def _graph(transformer: Transformer, head: Head, calibration: Calibration) -> Graph:
    op, classes = Graph(), len(calibration.biases)
    network = transformer.network(op, portable=True)

    def unit(vectors: str) -> str:
        return op("Div", vectors, op("ReduceL2", vectors, axes=[1]))

    features = unit(network.output(transformer.pooling))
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
    """Make the folder, unless it holds some other model's settings."""
    if (folder / "config.json").exists() and b'"thresholds"' not in (
        folder / "config.json"
    ).read_bytes():
        raise FirthError(f"{folder} already has a config.json. Name a new folder.")
    make_folder(folder)
