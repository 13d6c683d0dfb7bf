"""`static` beside model2vec, both from MiniLM, on STS-B. It needs `model2vec[distill]`."""

import time

import numpy as np
from harness import DATA, header, row
from model2vec.distill import distill
from scipy.stats import spearmanr

import firth

BASE = "sentence-transformers/all-MiniLM-L6-v2"


def pairs(part):
    lines = (DATA / "wordsim/stsb" / f"{part}.tsv").read_text().splitlines()[1:]
    return list(map(list, zip(*(line.split("\t") for line in lines), strict=True)))


if __name__ == "__main__":
    (left, right, _), (firsts, seconds, scores) = pairs("train"), pairs("test")
    makers = {
        "model2vec": lambda: distill(BASE),
        "static": lambda: firth.StaticEncoder(base=BASE).fit(),
        "static, with the training sentences": lambda: firth.StaticEncoder(base=BASE).fit(
            left + right
        ),
    }
    header("Encoder", "Spearman", "Training, CPU seconds", "Texts a second")
    for name, make in makers.items():
        started, encoder = time.process_time(), make()
        training = time.process_time() - started
        a, b = (np.asarray(encoder.encode(texts), float) for texts in (firsts, seconds))
        cosines = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
        started = time.process_time()
        rate = len(encoder.encode(left)) / (time.process_time() - started)
        score = spearmanr(cosines, list(map(float, scores))).statistic
        row(name, f"{score:.3f}", round(training), f"{rate:,.0f}")
