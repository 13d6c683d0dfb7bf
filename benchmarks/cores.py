"""How word vectors and the classifier scale with cores. gensim runs beside firth at each count.

firth is timed as a command, from start-up to the saved model, and gensim on training alone.
"""

import os

from embeddings import WORD2VEC, firth_scores, scores
from gensim.models import KeyedVectors
from harness import DATA, WORK, chosen, corpus, firth, header, program, row, split_path

import firth as library

CORES = len(os.sched_getaffinity(0))
THREADS = [n for n in (2, 4, 8, 16, 32, 64) if n <= CORES]


def vectors(name):
    model, options = WORK / "model.firth", [*WORD2VEC, "--epochs", 5, "--dim", 100]
    firth("train", name, DATA / "wordsim" / "lee" / "lee_background.cor", "-o", model)  # compile
    header("Model", "Trained by", "Threads", "Seconds", "Analogy", "WordSim", "SimLex", "MEN")
    for threads in THREADS:
        run = firth("train", name, corpus(), *options, "--threads", threads, "-o", model)
        row(
            name, "firth", threads, f"{run.seconds:.1f}", *firth_scores(library.read_vectors(model))
        )
    settings = {"sg": int(name == "skipgram"), "workers": THREADS[-1]}
    seconds = program("gensim_words", corpus(), WORK / "peer.bin", settings).json()["seconds"]
    figures = scores(KeyedVectors.load_word2vec_format(WORK / "peer.bin", binary=True))
    row(name, "gensim", THREADS[-1], f"{seconds:.1f}", *(f"{x:.3f}" for x in figures))


def classifier():
    train = "train", "classifier", split_path("banking77", "train"), "-o", WORK / "model.firth"
    firth(*train)  # compile
    header("Model", "Threads", "Seconds")
    for threads in THREADS:
        row("classifier", threads, f"{firth(*train, '--threads', threads).seconds:.1f}")


if __name__ == "__main__":
    for case in chosen(["skipgram", "cbow", "classifier"]):
        classifier() if case == "classifier" else vectors(case)
