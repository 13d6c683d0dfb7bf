"""`transformer` pruned and whole, beside ONNX Runtime's own optimized 8-bit export. One thread."""

import time
import warnings

import numpy as np
import torch
from harness import WORK, chosen, header, read_split, row

import firth
from firth import nn
from firth.vectors.search import unit


class Pooled(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        return (states * mask[..., None]).sum(1)


def exported(scorer):
    """Return the peer's way to score texts, in batches of 32 of about one length."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    own, floats, small = scorer.transformer, str(WORK / "floats.onnx"), str(WORK / "small.onnx")
    model, ids = nn.transformer.rebuilt(own.config, own.floats()), torch.ones(2, 5, dtype=int)
    model.set_attn_implementation("eager")
    names = {"ids": {0: "texts", 1: "tokens"}, "mask": {0: "texts", 1: "tokens"}}
    options = {"input_names": list(names), "dynamic_axes": names, "dynamo": False}
    torch.onnx.export(Pooled(model).eval(), (ids, ids.triu()), floats, **options)
    sizes = own.config["num_attention_heads"], own.width
    optimize_model(floats, "bert", *sizes, opt_level=0).save_model_to_file(floats)
    quantize_dynamic(floats, small, extra_options={"DefaultTensorType": 1})
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(small, settings)

    def scores(texts):
        tokens = own.pieces.windows(texts, own.pieces.longest // 2).tokens
        order, parts = np.argsort(tokens.lengths), []
        for at in range(0, len(order), 32):
            ids, lengths, *_ = tokens.padded(order[at : at + 32])
            mask = (np.arange(ids.shape[1]) < lengths[:, None]).astype(int)
            parts += session.run(None, {"ids": ids[..., 0], "mask": mask})
        return scorer.head.scores(unit(np.vstack(parts)))[np.argsort(order)]

    return scores


def compare(name, whole, pruned, classes):
    """The three take turns on parts of the test texts, so that a busy machine slows them alike."""
    (texts, labels), on = read_split(name, "test"), (1, "cpu")
    ways = [lambda x: pruned.scores(x, on).scores, lambda x: whole.scores(x, on).scores]
    ways, seconds, right = [*ways, exported(whole)], np.zeros(3), np.zeros(3)
    for way in ways:
        way(texts[:2])
    for at in range(0, len(texts), 500):
        for i, way in enumerate(ways):
            started, scores = time.process_time(), way(texts[at : at + 500])
            seconds[i] += time.process_time() - started
            picks = scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)
            right[i] += np.sum(np.array(classes)[picks] == labels[at : at + 500])
    cells = (
        f"{a / len(texts):.1%}, {len(texts) / b:.0f}" for a, b in zip(right, seconds, strict=True)
    )
    row(name, *cells, pruned.transformer.config.get("neurons", "all"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Set", "Pruned", "Whole", "ONNX Runtime's export", "Neurons in each layer")
    for name in chosen(["yelp", "trec", "sst2", "banking77"]):
        models = [
            firth.TransformerClassifier(blend=False, prune=prune).fit(*read_split(name, "train"))
            for prune in (False, True)
        ]
        compare(name, *(model._scorer.parts[0] for model in models), models[0].classes_)
