"""doc2vec beside gensim's, at gensim's default settings, two threads.

Speed is on the 20newsgroups training texts. Quality is the test accuracy of logistic regression
on the documents' vectors, and the correlation with people's ratings on the Lee set.
"""

import numpy as np
from gensim.models import Doc2Vec
from harness import DATA, WORK, chosen, firth, header, program, read_split, row
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import firth as library
from firth.text.tokenizer import Tokenizer

LEE = DATA / "wordsim" / "lee"
SETTINGS = ["--dim", 100, "--window", 5, "--negatives", 5, "--sample", 0.001, "--threads", 2]


def tokenized(texts):
    """gensim needs its text tokenized, so both get the same tokens."""
    return Tokenizer(punctuation=False).tokenize(texts)


def train(tool, mode, texts, epochs, min_count):
    """The seconds taken, the documents' vectors, and a function that infers more."""
    corpus, output = WORK / "documents.txt", WORK / "model"
    corpus.write_text(
        "".join(" ".join(words) + "\n" for words in tokenized(texts)), encoding="utf-8"
    )
    if tool == "gensim":
        options = {"dm": int(mode == "dm"), "epochs": epochs, "min_count": min_count}
        seconds = program("gensim_documents", corpus, output, options).json()["seconds"]
        model = Doc2Vec.load(str(output))
        return seconds, model.dv.vectors, lambda new: list(map(model.infer_vector, tokenized(new)))
    options = ["--mode", mode, "--epochs", epochs, "--min-count", min_count]
    seconds = firth("train", "doc2vec", corpus, "-o", output, *SETTINGS, *options).seconds
    model = library.load(output)
    return seconds, model.vectors.matrix, model.encode


def lee_correlation(tool, mode):
    background, rated = (
        (LEE / name).read_text("utf-8").splitlines() for name in ("lee_background.cor", "lee.cor")
    )
    vectors, pairs = (
        normalize(train(tool, mode, background, 40, 2)[2](rated)),
        np.triu_indices(50, 1),
    )
    return np.corrcoef(
        (vectors @ vectors.T)[pairs], np.loadtxt(LEE / "similarities0-1.txt")[pairs]
    )[0, 1]


def main():
    (texts, labels), (new, answers) = (
        read_split("20newsgroups", split) for split in ("train", "test")
    )
    header("Mode", "Trained by", "Seconds", "Speed", "Classifier", "Lee")
    for mode in chosen(["dm", "dbow"]):
        times = {}
        for tool in ("gensim", "firth"):
            lee = lee_correlation(tool, mode)  # first, so that the kernels are compiled
            times[tool], vectors, infer = train(tool, mode, texts, 10, 5)
            judge = LogisticRegression(C=10, max_iter=1000).fit(normalize(vectors), labels)
            accuracy = judge.score(normalize(infer(new)), answers)
            speed = f"{times['gensim'] / times[tool]:.1f}x" * (tool == "firth")
            row(mode, tool, f"{times[tool]:.1f}", speed, f"{accuracy:.3f}", f"{lee:.3f}")


if __name__ == "__main__":
    main()
