"""Fine-tuning MiniLM on pairs: STS-B beside sentence-transformers' trainer, and Cranfield."""

import time
import warnings

import numpy as np
from harness import DATA, WORK, chosen, header, row
from threadpoolctl import threadpool_limits

import firth
from firth.encode.pairs import Pairs
from firth.vectors.evaluate import evaluate

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
STS, CRANFIELD = DATA / "wordsim/stsb", DATA / "search/cranfield"


def timed(name, started, encode):
    seconds = time.process_time() - started
    row(name, f"{evaluate(STS / 'test.tsv', encode, None)['spearman']:.3f}", f"{seconds:.0f} s")


def sts():
    timed("STS-B, the base", time.process_time(), firth.Pretrained(MINILM, threads=1).encode)
    started = time.process_time()
    timed("STS-B, firth", started, firth.FineTunedEncoder(threads=1).fit(STS / "train.tsv").encode)


def peer():
    """Train for firth's two epochs, with the batch size and warm-up of its own STS example."""
    import sentence_transformers as st
    import torch
    from datasets import Dataset
    from sentence_transformers.sentence_transformer.losses import CoSENTLoss

    torch.set_num_threads(1)
    pairs, started = Pairs.of(STS / "train.tsv"), time.process_time()
    left, right = zip(*pairs.rows, strict=True)
    data = Dataset.from_dict({"left": left, "right": right, "score": pairs.scores / 5})
    model = st.SentenceTransformer(MINILM, device="cpu")
    settings = st.SentenceTransformerTrainingArguments(
        str(WORK), per_device_train_batch_size=16, warmup_steps=0.1, num_train_epochs=2,
        save_strategy="no", report_to="none", disable_tqdm=True, logging_strategy="no",
    )  # fmt: skip
    st.SentenceTransformerTrainer(model, settings, data, loss=CoSENTLoss(model)).train()
    timed("STS-B, sentence-transformers", started, model.encode)


def cranfield():
    """Every third query is kept from training, and searched for among all the documents."""
    documents, queries, relevant = (
        [line.split("\t") for line in (CRANFIELD / f"{name}.tsv").read_text().splitlines()[1:]]
        for name in ("documents", "queries", "relevant")
    )
    texts, asked = dict(documents), dict(queries)
    pairs = [(asked[query], texts[document]) for query, document in relevant if int(query) % 3]
    held = [query for query in asked if not int(query) % 3]
    started = time.process_time()
    tuned = firth.FineTunedEncoder(threads=1).fit(pairs)
    seconds, gains, discounts = time.process_time() - started, [], 1 / np.log2(np.arange(2, 12))
    for encoder in (firth.Pretrained(MINILM, threads=1), tuned):
        scores = encoder.encode([asked[q] for q in held]) @ encoder.encode(list(texts.values())).T
        gains.append([])
        for query, ranking in zip(
            held, np.array(list(texts))[np.argsort(-scores)[:, :10]], strict=True
        ):
            wanted = [document for own, document in relevant if own == query]
            gains[-1].append(discounts @ np.isin(ranking, wanted) / discounts[: len(wanted)].sum())
    before, after = np.mean(gains, axis=1)
    error = np.std(np.subtract(*gains), ddof=1) / len(held) ** 0.5
    detail = (
        f"from {before:.3f}, on {len(held)} queries; standard error {error:.3f}; {seconds:.0f} s"
    )
    row("Cranfield, nDCG@10", f"{after:.3f}", detail)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = {case.__name__: case for case in (sts, peer, cranfield)}
    header("Test", "Result", "CPU time, on one thread")
    with threadpool_limits(1):
        for name in chosen(cases):
            cases[name]()
