"""`tagger` with no options, beside python-crfsuite: from lists of words to tags, on one core."""

import time
import warnings

import pycrfsuite
from harness import DATA, WORK, chosen, header, row

import firth
from firth.data.dataset import Dataset
from firth.data.layout import Layout
from firth.metrics.spans import span_scores
from firth.tag.reading import read_tagged

SPANISH = [f"conll2002/esp.{part}.gz" for part in ("train", "testb")]
TASKS = {
    "partut": ([f"ud_english_partut/en_partut-ud-{p}.conllu.gz" for p in ("train", "test")], None),
    "entities": (SPANISH, "3"),
    "pos": (SPANISH, "2"),
}


def read(name):
    paths, column = TASKS[name]
    parts = (
        read_tagged(Dataset([DATA / "tagging" / path], Layout(label=column))) for path in paths
    )
    return [([s.words for s in part], [s.tags for s in part]) for part in parts]


def features(words):
    """Word, affix, shape and window features."""

    def shape(word):
        return "A" if word.isupper() else "Aa" if word.istitle() else "0" if word.isdigit() else "a"

    lower, shapes = [word.lower() for word in words], list(map(shape, words))
    for i, word in enumerate(lower):
        found = ["bias", f"w={word}", f"s={shapes[i]}"]
        found += [f"p={word[:n]}" for n in (1, 2, 3)] + [f"x={word[-n:]}" for n in (1, 2, 3, 4)]
        for step in (-2, -1, 1, 2):
            inside = 0 <= i + step < len(words)
            found += (
                [f"{step}w={lower[i + step]}", f"{step}s={shapes[i + step]}"]
                if inside
                else [f"{step}"]
            )
        yield found


def crfsuite(sentences, tags):
    trainer, tagger = pycrfsuite.Trainer(verbose=False), pycrfsuite.Tagger()
    for words, row_of_tags in zip(sentences, tags, strict=True):
        trainer.append(list(features(words)), row_of_tags)
    trainer.set_params({"c1": 0.1, "c2": 0.1, "max_iterations": 100})
    trainer.train(str(WORK / "crf"))
    tagger.open(str(WORK / "crf"))
    return lambda sentences: [tagger.tag(list(features(words))) for words in sentences]


def ours(sentences, tags):
    return firth.Tagger(threads=1).fit(sentences, tags).predict


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def measure(train, name):
    """The score, seconds of training, and the best of three passes in tokens a second."""
    training, (sentences, truth) = read(name)
    predict, seconds = timed(train, *training)
    passes = [timed(predict, sentences) for _ in range(3)]
    pairs = [
        pair for rows in zip(truth, passes[0][0], strict=True) for pair in zip(*rows, strict=True)
    ]
    accuracy = sum(a == b for a, b in pairs) / len(pairs)
    score = span_scores(truth, passes[0][0])["f1"] if name == "entities" else accuracy
    return 100 * score, seconds, len(pairs) / min(took for _, took in passes)


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    ours([["a", "b"]], [["X", "Y"]])([["a"]])  # loads the kernels
    header("Task", "Tagger", "Score", "Training, s", "Tokens a second", "Training", "Tagging")
    for name in chosen(TASKS):
        peer, own = measure(crfsuite, name), measure(ours, name)
        ratios = f"{peer[1] / own[1]:.1f}x", f"{own[2] / peer[2]:.1f}x"
        for who, (score, seconds, speed), more in (
            ("CRFsuite", peer, ("", "")),
            ("firth", own, ratios),
        ):
            row(name, who, f"{score:.2f}", f"{seconds:.1f}", f"{speed:,.0f}", *more)
