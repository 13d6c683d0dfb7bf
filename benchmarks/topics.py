"""`topics` beside BERTopic, the first labels, and the whole way from no labels to a student.

The first case needs `pip install bertopic`.
"""

import csv
import json
import sys
import warnings
from collections import Counter

import numpy as np
from harness import DATA, WORK, chosen, header, read_split, read_table, row, run
from harness import firth as command
from sklearn.metrics import adjusted_mutual_info_score

import firth
from firth.topics.finding import Embedding

# Each starts cold, and is handed the vectors, so that encoding is not timed.
GIVEN = """import json, sys, time, numpy as np
texts, vectors = json.load(open(sys.argv[1])), np.load(sys.argv[2])
"""
PEER = f"""{GIVEN}
from bertopic import BERTopic
model = BERTopic()
found = model.fit_transform(texts, vectors)[0]
moved = model.reduce_outliers(texts, found, strategy="embeddings", embeddings=vectors)
print(json.dumps([list(map(int, x)) for x in (found, moved)]))"""
OWN = f"""{GIVEN}
import firth
from firth.pretrained.transformer import Transformer
place, order = {{text: i for i, text in enumerate(texts)}}, []
from firth.classify.scorers.encoded import Reader
windows = Reader.windows
Reader.windows = lambda self, base, rows: order.append(rows) or windows(self, base, rows)
Transformer.vectors = lambda self, _: vectors[[place[text] for text in order[-1]]]
print(json.dumps(firth.TopicModel().fit(texts).predict(texts).tolist()))"""


def test_texts(name):
    if name == "clinc150":
        return read_table(next((DATA / "intents/clinc150").glob("test.tsv*")))
    return [part[:4500] for part in read_split(name, "test")]


def peer():
    header("Texts", "Topics", "AMI", "CPU seconds", "BERTopic", "Reassigned", "CPU seconds")
    for name in ("banking77", "clinc150", "ag_news"):
        texts, labels = test_texts(name)
        (WORK / "texts.json").write_text(json.dumps(texts))
        np.save(WORK / "vectors.npy", Embedding().embedded(texts)[1].vectors)
        own, theirs = (
            run(sys.executable, "-c", code, WORK / "texts.json", WORK / "vectors.npy")
            for code in (OWN, PEER)
        )
        ours, *others = (
            f"{adjusted_mutual_info_score(labels, found):.3f}"
            for found in (own.json(), *theirs.json())
        )
        row(name, len(set(own.json())), ours, f"{own.cpu:.1f}", *others, f"{theirs.cpu:.1f}")


def core():
    header("Texts", "Topics from n-grams", "AMI")
    for name in ("banking77", "clinc150", "ag_news"):
        texts, labels = test_texts(name)
        model = firth.TopicModel(method="ngrams").fit(texts)
        row(name, len(model.topics_), f"{model.evaluate(texts, labels)['ami']:.3f}")


def memory():
    texts, rng = read_split("banking77", "train")[0], np.random.default_rng(0)
    halves = [" ".join(text.split()[:4]) for text in texts]
    (WORK / "many.txt").write_text("\n".join(map(" ".join, rng.choice(halves, (100_000, 2)))))
    done = command("train", "topics", WORK / "many.txt", "--separator", "none", "-o", WORK / "m")
    header("100,000 texts: CPU seconds", "Peak MB")
    row(round(done.cpu), round(done.peak_mb))


def linear(texts, labels, rows):
    return firth.LinearClassifier().fit([texts[i] for i in rows], [labels[i] for i in rows])


def first():
    (texts, labels), test = (
        (x[:5000] for x in read_split("banking77", "train")),
        read_split("banking77", "test"),
    )
    header("200 labels", "Seed 0", "1", "2")
    drawn = [np.random.default_rng(seed).permutation(5000)[:200] for seed in range(3)]
    picked = [[s.index for s in firth.suggest(None, texts, 200, seed=seed)] for seed in range(3)]
    for name, rounds in (("At random", drawn), ("Suggested", picked)):
        row(name, *(f"{linear(texts, labels, rows).score(*test):.1%}" for rows in rounds))


def whole():
    """The hidden labels stand in for a person: a topic is named as most of its examples are."""
    (texts, labels), test = (
        (x[:5000] for x in read_split("banking77", "train")),
        read_split("banking77", "test"),
    )
    truth = dict(zip(texts, labels, strict=True))
    topics = firth.TopicModel().fit(texts)
    names = {
        t.name: Counter(map(truth.get, t.examples)).most_common(1)[0][0] for t in topics.topics_
    }
    header("Step", "Accuracy", "As many random labels")
    row(
        "Topics, renamed",
        f"{np.mean([names[x] for x in topics.predict(test[0])] == np.array(test[1])):.1%}",
        "",
    )
    with (WORK / "edited.csv").open("w", newline="") as file:
        lines = ([names[t.name], *t.examples, *[""] * 5][:6] for t in topics.topics_)
        csv.writer(file).writerows([["name", *(f"example_{i}" for i in range(1, 6))], *lines])
    model = firth.ZeroShotClassifier().fit(WORK / "edited.csv", unlabelled=texts)
    row("`zero-shot` on the table", f"{model.score(*test):.1%}", "")
    rows, order = [], np.random.default_rng(0).permutation(len(texts))

    def frozen(rows):
        given = [texts[i] for i in rows], [labels[i] for i in rows]
        return firth.TransformerClassifier(method="frozen").fit(*given)

    for count in (100, 200, 300):
        rows += [s.index for s in firth.suggest(model, texts, 100, seed=count)]
        model = frozen(rows)
        scores = (f"{m.score(*test):.1%}" for m in (model, frozen(order[:count])))
        row(f"`transformer` on {count} labels", *scores)
    teachers = model, frozen(order[:300])
    students = (firth.StudentClassifier(teacher=t, made_up=5000).fit(texts) for t in teachers)
    row("Its `student`, on the unlabelled texts", *(f"{m.score(*test):.1%}" for m in students))


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    cases = {"peer": peer, "core": core, "memory": memory, "first": first, "whole": whole}
    for case in chosen(cases):
        cases[case]()
