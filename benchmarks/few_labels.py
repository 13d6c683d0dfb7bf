"""Learning from eight rows a class, from no rows, and from the rows that `suggest` picks."""

import sys
import warnings
from collections import defaultdict

import numpy as np
from harness import DATA, HERE, WORK, chosen, header, read_table, row, run

import firth

FOLDERS = {"banking77": DATA / "classify/banking77", "clinc150": DATA / "intents/clinc150"}
DRAWS = range(3)


def split(name, part):
    return next(FOLDERS[name].glob(f"{part}.tsv*"))


def eight_a_class(name, seed):
    texts, labels = read_table(split(name, "train"))
    by_class = defaultdict(list)
    for i in np.random.default_rng(seed).permutation(len(texts)):
        by_class[labels[i]].append(f"{texts[i]}\t{labels[i]}\n")
    path = WORK / f"{name}-{seed}.tsv"
    path.write_text("text\tlabel\n" + "".join(x for rows in by_class.values() for x in rows[:8]))
    return path


def trained(peer, name, seed, *base):
    files = eight_a_class(name, seed), split(name, "test")
    return run(sys.executable, HERE / "fine_tuners.py", peer, *files, *base, one_core=True).json()


def few():
    header("Set", "Accuracy", "Mean", "Held-out interval", "CPU seconds")
    for name in FOLDERS:
        draws = [trained("firth", name, seed) for seed in DRAWS]
        scores = [draw["accuracy"] for draw in draws]
        intervals = ", ".join("{:.1%} to {:.1%}".format(*draw["interval"]) for draw in draws)
        seconds = np.mean([draw["seconds"] for draw in draws])
        each = ", ".join(f"{score:.1%}" for score in scores)
        row(name, each, f"{np.mean(scores):.1%}", intervals, f"{seconds:.0f}")


def setfit():
    """On the first draw only, since it is slow."""
    header("Set", "firth", "CPU seconds", "SetFit", "CPU seconds")
    for name in FOLDERS:
        own = trained("firth", name, 0)
        both = own, trained("setfit", name, 0, own["base"])
        row(name, *(x for r in both for x in (f"{r['accuracy']:.1%}", round(r["seconds"]))))


def none():
    header("Set", "Names alone", "With unlabelled texts")
    for name in FOLDERS:
        texts, labels = read_table(split(name, "train"))
        models = (
            firth.ZeroShotClassifier().fit(sorted(set(labels)), unlabelled=pool)
            for pool in (None, texts)
        )
        row(name, *(f"{m.score(*read_table(split(name, 'test'))):.1%}" for m in models))


def suggested():
    """From 100 random rows, in rounds of 100."""
    texts, labels = map(np.array, read_table(split("banking77", "train")))
    test = read_table(split("banking77", "test"))

    def fit(rows):
        return firth.LinearClassifier().fit(texts[rows].tolist(), labels[rows].tolist())

    header("Draw", "1,000 at random", *(f"{n} suggested" for n in range(500, 900, 100)))
    for seed in DRAWS:
        order, scores = np.random.default_rng(seed).permutation(len(texts)), []
        model = fit(rows := order[:100].tolist())
        while len(rows) < 800:
            rows += [s.index for s in firth.suggest(model, texts.tolist(), 100)]
            scores.append((model := fit(rows)).score(*test))
        row(seed, *(f"{score:.1%}" for score in [fit(order[:1000]).score(*test), *scores[3:]]))


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    cases = {"few": few, "none": none, "suggested": suggested, "setfit": setfit}
    for case in chosen(cases):
        cases[case]()
