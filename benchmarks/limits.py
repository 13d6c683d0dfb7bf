"""Reading and opening files, growth with the corpus, and the kernel's efficiency."""

import os
import shutil
import time
from functools import partial
from unittest import mock

import numba
import numpy as np
from harness import HERE, WORK, chosen, corpus, firth, program
from llvmlite import ir
from programs import timed

import firth as library
from firth import kernels
from firth.core.aligned import padded, padded_width
from firth.embed.engine import OutputLayer, WindowTrainer, keep_chances
from firth.kernels.simd import row_of
from firth.kernels.tiles import Code, product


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


@product
def chains(code: Code, row: int, turns: int) -> None:
    """Twelve independent ones, at the full width, which keep both arithmetic units busy."""
    value, sums = code.splat(code.item(row, 0, ir.FloatType())), code.sums(12)
    for i, variable in enumerate(sums):  # apart, so that the compiler cannot fold them into one
        code.builder.store(code.splat(code.item(row, i, ir.FloatType())), variable)
    with code.range(turns.type(0), turns):
        for variable in sums:
            code.accumulate(variable, value, value)
    code.store(row, code.totals(sums[:6]))
    code.store(code.beyond(row, 8, 4), code.totals(sums[6:]))


@numba.njit
def multiply_adds(x, turns):
    chains(row_of(x, 0), turns)


def skipgram(trainer):
    return partial(kernels.rowsgd.skipgram, trainer.inputs, trainer.window)


def sample_and_train(trainer, ids):
    steps = trainer.sample(ids, np.array([0, len(ids)]), 0, len(ids), np.uint64(1))
    trainer.train(steps, np.full(2, 0.025), 127)


def start_up():
    """A first run with no compiled kernels, less a second that has them."""
    examples = HERE.parent / "examples"
    cases = {"skipgram": "corpus.txt", "classifier": "tickets.csv", "tagger": "entities.conll"}
    for model, data in cases.items():
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(WORK / model)):
            cold, warm = (
                firth("train", model, examples / data, "-o", WORK / "m") for _ in range(2)
            )
        print(f"Compiling for {model}: {cold.seconds - warm.seconds:.1f} s")


def serial():
    """What only one thread does: the main thread's processor time, beside the whole process's."""
    library.SkipGram(epochs=1).fit(HERE.parent / "examples" / "corpus.txt")
    path, before = corpus(), np.array([time.thread_time(), time.process_time()])
    library.SkipGram(threads=2).fit(path, checkpoint=WORK / "state").save(WORK / "model")
    main, whole = [time.thread_time(), time.process_time()] - before
    print(f"Serial: {main:.1f} of {whole:.1f} processor seconds, {main / whole:.1%}")


def peak():
    lanes = kernels.tiles.lanes()
    width = padded_width(100, lanes)
    best = 12 * lanes * 10**8 / timed(lambda: multiply_adds(padded(1, 88), 10**8), 5)[1]
    rng, tokens = np.random.default_rng(0), 500_000
    for words in (200, 76_000):
        counts = 10**7 // np.arange(10, words + 10)
        ids = rng.choice(words, tokens, p=counts / counts.sum()).astype(np.int32)
        inputs = padded(words, width)
        inputs[:, :100] = rng.normal(0, 0.01, (words, 100))
        layer = OutputLayer(padded(words, width), "negative", counts, 5, 0.75)
        trainer = WindowTrainer(skipgram, inputs, layer, keep_chances(counts, 0), 5, True)
        # Three products of six neighbours, on average, by six outputs by 100 dimensions.
        rate = tokens * 3 * 6 * 6 * 100 / timed(partial(sample_and_train, trainer, ids), 6)[1]
        print(f"{words:,} words: {rate / best:.0%} of {best / 1e9:.1f} G multiply-adds a second")


if __name__ == "__main__":
    for name in chosen(["files", "growth", "start_up", "serial", "peak"]):
        globals()[name]()
