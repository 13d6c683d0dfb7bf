"""`transformer` and its peers, each in a process of its own: `NAME TRAIN TEST [BASE]`.

Each prints its accuracy, and the CPU seconds that it took to open the base and train.
"""

import json
import random
import sys
import time
from pathlib import Path

import numpy as np
import torch
from harness import WORK, read_table


def firth(base, texts, labels):
    from transformers import AutoModel, BertModel  # noqa: F401 - the peers' imports are not timed

    from firth import TransformerClassifier

    started = time.process_time()
    model = TransformerClassifier(base=base).fit(texts, labels)
    return model, time.process_time() - started


def plain_loop(base, texts, labels):
    """Fine-tuning as PyTorch is usually written, though with batches of about one length."""
    from transformers import (
        AutoModel,
        AutoTokenizer,
        BertModel,  # noqa: F401
        get_linear_schedule_with_warmup,
    )

    started, classes = time.process_time(), sorted(set(labels))
    tokenizer, body = AutoTokenizer.from_pretrained(base), AutoModel.from_pretrained(base)
    head = torch.nn.Linear(body.config.hidden_size, len(classes))

    def logits(texts):
        batch = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
        states, mask = body(**batch).last_hidden_state, batch["attention_mask"][..., None]
        return head((states * mask).sum(1) / mask.sum(1))

    epochs, lengths = 6 if len(texts) < 2000 else 3, list(map(len, tokenizer(texts)["input_ids"]))
    steps = epochs * -(-len(texts) // 32)
    groups = [{"params": body.parameters()}, {"params": head.parameters(), "lr": 3e-3}]
    optimizer = torch.optim.AdamW(groups, 1e-4)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    body.train()
    for _ in range(epochs):
        order = sorted(range(len(texts)), key=lambda i: (lengths[i], random.random()))
        batches = [order[at : at + 32] for at in range(0, len(order), 32)]
        for rows in random.sample(batches, len(batches)):
            gold = torch.tensor([classes.index(labels[i]) for i in rows])
            torch.nn.functional.cross_entropy(logits([texts[i] for i in rows]), gold).backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    body.eval()

    @torch.no_grad()
    def predict(texts):
        parts = [logits(texts[at : at + 32]) for at in range(0, len(texts), 32)]
        return [classes[i] for i in torch.cat(parts).argmax(1)]

    return predict, time.process_time() - started


def setfit(base, texts, labels):
    """Five pairs of each kind for a row: a quarter of the paper's, and far below the default."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    started, model = time.process_time(), SetFitModel.from_pretrained(base)
    options = TrainingArguments(WORK, num_iterations=5, report_to="none", save_strategy="no")
    Trainer(model, options, Dataset.from_dict({"text": texts, "label": labels})).train()
    return model.predict, time.process_time() - started


if __name__ == "__main__":
    name, train, test, *base = sys.argv[1:]
    random.seed(0)
    torch.manual_seed(0)
    fit = {"firth": firth, "plain": plain_loop, "setfit": setfit}[name]
    model, seconds = fit(base[0] if base else None, *read_table(Path(train)))
    rows = sorted(zip(*read_table(Path(test)), strict=True), key=lambda row: len(row[0]))
    texts, labels = map(list, zip(*rows, strict=True))
    if name == "firth":
        figures = model.evaluate(texts, labels) | {"base": model.describe()["options"]["base"]}
        kept = {key: figures[key] for key in ("accuracy", "calibration_error", "base")}
        kept["interval"] = model.held_out_["interval"]
    else:
        kept = {"accuracy": np.mean(np.array(model(texts)) == labels)}
    print(json.dumps(kept | {"seconds": seconds}))
