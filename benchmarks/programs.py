"""The peers' side of each benchmark, and firth's where it is timed inside Python.

Each function runs in a process of its own: `python programs.py NAME '[arguments as JSON]'`.
"""

import json
import random
import re
import sys
import time
from pathlib import Path

from harness import WORK, read_split


def timed(work, repeats=1):
    """The result, and the least time taken."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return result, min(times)


def gensim_words(corpus, output, options):
    from gensim.models import Word2Vec

    model, seconds = timed(lambda: Word2Vec(corpus_file=corpus, **{"workers": 2} | options))
    model.wv.save_word2vec_format(output, binary=True)
    return {"seconds": seconds}


def fasttext_words(corpus, output, options):
    import fasttext
    from gensim.models import KeyedVectors

    model, seconds = timed(
        lambda: fasttext.train_unsupervised(corpus, thread=2, verbose=0, **options)
    )
    vectors = KeyedVectors(model.get_dimension())
    vectors.add_vectors(model.words, [model[word] for word in model.words])
    vectors.save_word2vec_format(output, binary=True)
    return {"seconds": seconds}


def gensim_documents(corpus, output, options):
    from gensim.models import Doc2Vec

    model, seconds = timed(lambda: Doc2Vec(corpus_file=corpus, workers=2, **options))
    model.save(output)
    return {"seconds": seconds}


def read_text_vectors(tool, path):
    if tool == "gensim":
        from gensim.models import KeyedVectors

        return {"seconds": timed(lambda: KeyedVectors.load_word2vec_format(path))[1]}
    import firth

    return {"seconds": timed(lambda: firth.read_vectors(path))[1]}


def open_model(path):
    def load():
        import firth

        return firth.load(path)

    return {"seconds": timed(load)[1]}


def _classifier_figures(name, train, predict, size, repeats):
    texts, labels = read_split(name, "train")
    model, seconds = timed(lambda: train(texts, labels), repeats)
    texts, labels = read_split(name, "test")
    many = texts * (1 + 10_000 // len(texts))
    predicted, predicting = timed(lambda: predict(model, many), 3)
    return {
        "seconds": seconds,
        "rate": len(many) / predicting,
        "accuracy": sum(a == b for a, b in zip(predicted, labels, strict=False)) / len(labels),
        "mb": size(model) / 1e6,
    }


def sklearn_classifier(name):
    """Sublinear tf-idf of word 1-2-grams and character 2-5-grams, and a linear SVM."""
    import pickle

    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    def train(texts, labels):
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|[^\w\s]")
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        return make_pipeline(make_union(words, characters), LinearSVC(C=0.5)).fit(texts, labels)

    return _classifier_figures(
        name, train, lambda m, t: m.predict(t), lambda m: len(pickle.dumps(m)), 2
    )


def fasttext_classifier(name):
    """Lower-cased, punctuation split off, shuffled, 25 epochs, rate 0.5, bigrams."""
    import fasttext

    def prepared(text):
        return re.sub(r"([^\w\s])", r" \1 ", text.lower())

    def train(texts, labels):
        lines = [
            f"__label__{label} {prepared(text)}\n"
            for text, label in zip(texts, labels, strict=True)
        ]
        random.Random(0).shuffle(lines)
        (WORK / "train.txt").write_text("".join(lines), encoding="utf-8")
        settings = {"epoch": 25, "lr": 0.5, "wordNgrams": 2, "thread": 1, "verbose": 0}
        return fasttext.train_supervised(str(WORK / "train.txt"), **settings)

    def predict(model, texts):
        return [found[0][9:] for found in model.predict([prepared(text) for text in texts])[0]]

    return _classifier_figures(name, train, predict, lambda m: _saved_size(m.save_model), 1)


def firth_classifier(name, class_name):
    import firth

    model = getattr(firth, class_name)(threads=1)
    # Load the compiled kernels before the clock starts, as the peers have their imports.
    model.fit(["a b c", "d e f"] * 5, ["x", "y"] * 5)
    repeats = 1 if class_name == "AutoClassifier" else 2
    return _classifier_figures(
        name, model.fit, lambda m, t: m.predict(t), lambda m: _saved_size(m.save), repeats
    )


def _saved_size(save):
    save(str(WORK / "model"))
    return Path(WORK / "model").stat().st_size


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
