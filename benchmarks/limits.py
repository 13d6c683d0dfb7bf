"""Reading and opening files, growth with the corpus, and the kernel's efficiency."""

import shutil
from functools import partial

import numba
import numpy as np
from harness import WORK, chosen, corpus, firth, program
from programs import timed

import firth as library
from firth import kernels
from firth.core.aligned import padded, padded_copy
from firth.embed.engine import OutputLayer, WindowTrainer, keep_chances
from firth.kernels.simd import fma, load, row_of, total


def files():
    rng, path = np.random.default_rng(0), WORK / "vectors.txt"
    matrix, numbers = rng.normal(0, 0.4, (400_000, 100)), " %.6f" * 100 + "\n"
    with path.open("w") as file:
        file.write("400000 100\n")
        file.writelines(f"word{i}" + numbers % tuple(row.tolist()) for i, row in enumerate(matrix))
    _, ours, theirs = (
        program("read_text_vectors", tool, path).json()["seconds"]
        for tool in ("firth", "firth", "gensim")
    )
    print(f"400,000 x 100 text: gensim {theirs:.1f} s, firth {ours:.2f} s, {theirs / ours:.1f}x")
    for rows in (300_000, 3_000_000):
        library.Vectors(map(str, range(rows)), np.ones((rows, 100), np.float32)).save(path)
        seconds = sorted(program("open_model", path).json()["seconds"] for _ in range(3))[1]
        print(f"Importing firth and opening {path.stat().st_size / 1e6:,.0f} MB: {seconds:.2f} s")


def growth():
    tenfold = WORK / "tenfold.txt"
    with tenfold.open("wb") as target:
        for _ in range(10):
            with corpus().open("rb") as source:
                shutil.copyfileobj(source, target)
    # Ten times the minimum count keeps the vocabulary the same.
    train = partial(firth, "train", "skipgram", "-o", WORK / "model", "--epochs", 1, "--threads", 2)
    _, once, ten = (
        train(*rest) for rest in [(corpus(),), (corpus(),), (tenfold, "--min-count", 50)]
    )
    print(f"Ten copies: {once.seconds:.1f} s times {ten.seconds / once.seconds:.1f}")
    print(f"Resident memory without mapped files: {once.own_mb:.0f} MB to {ten.own_mb:.0f} MB")


@numba.njit
def multiply_adds(x, turns):
    """Ten independent chains, which is enough to keep both arithmetic units busy."""
    row = row_of(x, 0)
    a, b, c, d, e = load(row, 0), load(row, 8), load(row, 16), load(row, 24), load(row, 32)
    f, g, h, i, j = load(row, 40), load(row, 48), load(row, 56), load(row, 64), load(row, 72)
    k = load(row, 80)
    for _ in range(turns):
        a, b, c, d, e = fma(k, k, a), fma(k, k, b), fma(k, k, c), fma(k, k, d), fma(k, k, e)
        f, g, h, i, j = fma(k, k, f), fma(k, k, g), fma(k, k, h), fma(k, k, i), fma(k, k, j)
    return total(a + b + c + d + e + f + g + h + i + j)


def peak():
    best = 80 * 10**8 / timed(lambda: multiply_adds(padded(1, 88), 10**8), 5)[1]
    rng, tokens = np.random.default_rng(0), 500_000
    for words in (200, 76_000):
        counts = 10**7 // np.arange(10, words + 10)
        ids = rng.choice(words, tokens, p=counts / counts.sum()).astype(np.int32)
        inputs = padded_copy(rng.normal(0, 0.01, (words, 100)))
        layer = OutputLayer(padded(words, 100), "negative", counts, 5, 0.75)
        loop = partial(partial, kernels.rowsgd.skipgram, inputs, 5)
        trainer = WindowTrainer(loop, layer, keep_chances(counts, 0), 5, True)
        job = ids, np.array([0, tokens]), 0, tokens, np.full(2, 0.025), np.uint64(1), 127
        # Three products of six neighbours, on average, by six outputs by 100 dimensions.
        rate = tokens * 3 * 6 * 6 * 100 / timed(partial(trainer.run, *job), 6)[1]
        print(f"{words:,} words: {rate / best:.0%} of {best / 1e9:.1f} G multiply-adds a second")


if __name__ == "__main__":
    for name in chosen(["files", "growth", "peak"]):
        globals()[name]()
