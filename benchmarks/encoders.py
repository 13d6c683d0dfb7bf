"""The encoders that read context, with no options: by their own measures, and feeding other models.

To keep the trained encoders for another run, name a folder in FIRTH_MODELS.
"""

import copy
import csv
import os
import statistics
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from classifier_accuracy import scored
from harness import DATA, DEVICE, WORK, chosen, firth, header, read_split, row, split_path
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import firth as library
from firth.data.dataset import Dataset
from firth.data.readers.texts import lines_of
from firth.tag.reading import read_tagged

MODELS = Path(os.environ.get("FIRTH_MODELS", WORK))
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PTB, SICK = DATA / "corpus" / "ptb", DATA / "wordsim" / "sick"
MULTI30K, SEEDS = DATA / "parallel" / "multi30k", range(3)
TRAININGS = {
    "elmo": ["elmo", PTB / "ptb.train.txt.gz", "--examples", 5000],
    "skip-thought": ["skip-thought", PTB / "ptb.train.txt.gz"],
    "cove": ["cove", MULTI30K / "train.en.gz", MULTI30K / "train.de.gz"],
    "skipgram-ptb": ["skipgram", PTB / "ptb.train.txt.gz"],
    "skipgram-wikinews": ["skipgram", DATA / "corpus" / "wikinews16m.txt.xz"],
}


def trained(name):
    if not (path := MODELS / f"{name}.firth").exists():
        print(f"\n{name}: {firth('train', *TRAININGS[name], '-o', path).seconds:.0f} s to train")
    return path


@cache
def loaded(name):
    return library.Pretrained(MINILM) if name == "MiniLM" else library.load(trained(name))


def mean_of(scores):
    return f"{100 * statistics.mean(scores):.1f}"


def elmo():
    header("PTB", "Forward perplexity", "Backward perplexity")
    for part in ("valid", "test"):
        found = loaded("elmo").perplexity(PTB / f"ptb.{part}.txt.gz")
        row(part, *(f"{found[f'{way}_perplexity']:.1f}" for way in ("forward", "backward")))
    for word, text in [
        ("bank", "she put her savings in the bank"),
        ("bank", "troops entered a town on the west bank"),
        ("play", "the actors opened a new play on broadway"),
        ("play", "the teams will play two games on sunday"),
    ]:
        print(f"\n{text}")
        for near, cosine in loaded("elmo").similar(
            text, 3, among=lines_of(PTB / "ptb.train.txt.gz"), word=word
        ):
            print(f"  {cosine:.2f} {near.strip()}")


def tagging():
    folder = DATA / "tagging" / "ud_english_partut"
    train = read_tagged(Dataset([folder / "en_partut-ud-train.conllu.gz"]))
    header("Features besides the tagger's own", "`crf`", "`bilstm`")
    for name, given in {
        "None": {},
        "Skip-gram of PTB": {"vectors": loaded("skipgram-ptb").vectors},
        "`elmo` of PTB": {"encoder": loaded("elmo")},
        "MiniLM": {"encoder": loaded("MiniLM")},
    }.items():
        scores = {"crf": [], "bilstm": []}
        for seed in SEEDS:
            few = [train[i] for i in np.random.default_rng(seed).permutation(len(train))[:200]]
            for method, found in scores.items():
                tagger = library.Tagger(method=method, seed=seed, **given)
                tagger.fit([s.words for s in few], [s.tags for s in few])
                found.append(tagger.evaluate(folder / "en_partut-ud-test.conllu.gz")["accuracy"])
        row(name, *map(mean_of, scores.values()))


def untrained(model):
    """The same network with its starting weights, centred and whitened in the same way."""
    fresh = copy.copy(model)
    with model._as_trained()._training() as network:
        fresh._keep(network, model.history_)
    return fresh._adopt(fresh._as_trained(), [text.split() for text in model._examples()])


def sick(encoder):
    """Pearson's r of the cosine, and of a ridge regression on |u - v| and uv."""

    def read(name):
        with (SICK / name).open() as file:
            _, left, right, scores, _ = zip(
                *list(csv.reader(file, delimiter="\t"))[1:], strict=True
            )
        u, v = encoder.encode(left), encoder.encode(right)
        return np.hstack([np.abs(u - v), u * v]), np.array(scores, float)

    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 5, 11)))
    features, gold = read("SICK_test_annotated.txt")
    guesses = ridge.fit(*read("SICK_train.txt")).predict(features)
    cosine = encoder.evaluate(SICK / "SICK_test_annotated.txt")["pearson"]
    return f"{cosine:.3f}", f"{np.corrcoef(guesses, gold)[0, 1]:.3f}"


def sentences():
    header("Vectors", "SICK, cosine", "SICK, regression", "trec, folds", "trec, test")
    (texts, labels), (tests, truth) = read_split("trec", "train"), read_split("trec", "test")
    for name, encoder in {
        "`skip-thought`, untrained": untrained(loaded("skip-thought")),
        "`skip-thought`": loaded("skip-thought"),
        "Mean skip-gram vectors": loaded("skipgram-ptb"),
        "`elmo`": loaded("elmo"),
        "MiniLM": loaded("MiniLM"),
    }.items():
        logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
        search = GridSearchCV(logistic, {"logisticregression__C": [0.001, 0.01, 0.1]}, cv=3)
        search.fit(encoder.encode(texts), labels)
        scores = search.best_score_, search.score(encoder.encode(tests), truth)
        row(name, *sick(encoder), *(f"{100 * score:.1f}" for score in scores))


def cove():
    found = loaded("cove").bleu(*(MULTI30K / f"test2016.{side}.gz" for side in ("en", "de")))
    print("\nBLEU {bleu:.1f}, chrF {chrf:.1f}; {signature}".format_map(found))
    header("Set", "Word vectors", "Each seed", "With `cove`", "Each seed")
    vectors = loaded("skipgram-wikinews").vectors
    for name in ("trec", "sst2"):
        cells = []
        for encoder in (None, loaded("cove")):
            scores = [
                library.RNNClassifier(vectors=vectors, encoder=encoder, seed=seed, device=DEVICE)
                .fit(*read_split(name, "train"))
                .score(*read_split(name, "test"))
                for seed in SEEDS
            ]
            cells += [mean_of(scores), ", ".join(f"{100 * score:.1f}" for score in scores)]
        row(name, *cells)


def with_encoders(encoders):
    sets = "yelp", "trec", "sst2", "banking77"
    header("`--encoder`", *sets, "Seconds")
    for name, encoder in encoders.items():
        found = [
            scored(
                "classifier", split_path(s, "train"), split_path(s, "test"), "--encoder", encoder
            )
            for s in sets
        ]
        seconds = ", ".join(f"{own['seconds']:.0f}" for own in found)
        row(name, *(f"{100 * own['accuracy']:.1f}" for own in found), seconds)


CASES = {
    "elmo": elmo,
    "tagging": tagging,
    "sentences": sentences,
    "cove": cove,
    "pretrained": lambda: with_encoders({"MiniLM": MINILM}),
    "classifier": lambda: with_encoders({n: trained(n) for n in TRAININGS if n != "skipgram-ptb"}),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for case in chosen(CASES):
        CASES[case]()
