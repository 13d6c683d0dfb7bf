"""Word vectors on wikinews16m: each peer and then firth, two threads, the peer's settings.

firth is timed as a command, from start-up to the saved model. A peer is timed on training alone.
Both are scored by gensim's evaluators.
"""

from gensim.models import KeyedVectors
from harness import DATA, WORK, chosen, corpus, firth, header, program, row

import firth as library

COMMON = ["--dim", 100, "--min-count", 5, "--threads", 2]
WORD2VEC = ["--window", 5, "--negatives", 5, "--sample", 0.001]
CASES = {
    "skipgram": (["skipgram", *WORD2VEC, "--epochs", 5], "gensim", {"sg": 1}),
    "cbow": (["cbow", *WORD2VEC, "--epochs", 5], "gensim", {}),
    "hierarchical": (
        ["skipgram", *WORD2VEC, "--epochs", 1, "--loss", "hierarchical"],
        "gensim",
        {"sg": 1, "hs": 1, "negative": 0, "epochs": 1},
    ),
    "subword": (["subword", "--epochs", 5], "fastText", {}),
    "glove": (["glove", "--window", 10, "--x-max", 10, "--epochs", 15], "Stanford GloVe", None),
}
# Stanford's programs are on no package index. These were measured on the same kind of machine.
STANFORD = 887, [0.367, 0.403, 0.175, 0.457]


def scores(vectors):
    folder = DATA / "wordsim"
    analogy = vectors.evaluate_word_analogies(folder / "questions-words.txt", restrict_vocab=30_000)
    pairs = ("wordsim353.tsv", "simlex999.txt", "men3000.tsv")
    return [analogy[0], *(vectors.evaluate_word_pairs(folder / name)[1][0] for name in pairs)]


def firth_scores(vectors):
    keyed = KeyedVectors(vectors.dim)
    keyed.add_vectors(list(vectors), vectors.matrix)
    return [f"{x:.3f}" for x in scores(keyed)]


def main():
    header(
        "Model", "Trained by", "Seconds", "Speed", "Analogy", "WordSim", "SimLex", "MEN", "Peak MB"
    )
    for name in chosen(CASES):
        arguments, peer, options = CASES[name]
        (seconds, figures), memory = STANFORD, ""
        if options is not None:
            theirs = program(f"{peer.lower()}_words", corpus(), WORK / "peer.bin", options)
            seconds, memory = theirs.json()["seconds"], f"{theirs.peak_mb:.0f}"
            figures = scores(KeyedVectors.load_word2vec_format(WORK / "peer.bin", binary=True))
        row(name, peer, f"{seconds:.1f}", "", *(f"{x:.3f}" for x in figures), memory)

        model = WORK / "model.firth"
        small = DATA / "wordsim" / "lee" / "lee_background.cor"
        # firth's own rate is higher than gensim's, so gensim's is tried as well.
        rates = {"firth": []}
        if peer == "gensim":
            rates["firth, rate 0.025"] = ["--rate", 0.025]
        if name in ("skipgram", "cbow", "subword"):
            rates["firth, deterministic"] = ["--deterministic"]
        for label, rate in rates.items():
            firth("train", *arguments, *rate, small, "-o", model)  # compile
            ours = firth("train", *arguments, *COMMON, *rate, corpus(), "-o", model)
            vectors = library.read_vectors(model)
            times = f"{ours.seconds:.1f}", f"{seconds / ours.seconds:.1f}x"
            row(name, label, *times, *firth_scores(vectors), f"{ours.peak_mb:.0f}")
            if name == "skipgram" and not rate:
                row(name, "firth, in 8 bits", "", "", *firth_scores(vectors.quantized()), "")


if __name__ == "__main__":
    main()
