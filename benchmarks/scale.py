"""How time and memory grow with the rows, in training and in prediction.

A row is 6 to 14 consecutive words of wikinews16m, so that the vocabulary grows as real text's does,
and then 4 consecutive words of an AG News article, whose class is the label.
"""

import csv
import random
from itertools import cycle, islice

from harness import WORK, chosen, corpus, firth, header, read_split, row


def short_rows():
    rng = random.Random(0)
    articles = [(t.split(), y) for t, y in zip(*read_split("ag_news", "train"), strict=True)]
    with corpus().open(encoding="utf-8") as file:
        words = (word for line in file for word in line.split())
        while start := list(islice(words, rng.randint(6, 14))):
            article, label = rng.choice(articles)
            at = rng.randrange(max(1, len(article) - 4))
            yield " ".join(start + article[at : at + 4]), label


def table(rows):
    path = WORK / f"{rows}.csv"
    if not path.exists():
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "text", "label"])
            writer.writerows((i, *r) for i, r in enumerate(islice(cycle(short_rows()), rows)))
    return path


def train(model, rows, *options):
    return firth("train", model, table(rows), "-o", WORK / "model", "--json", *options)


def growth(model):
    train(model, 2000)  # compiles the kernels
    header("Model", "Rows", "Longest character n-gram", "Seconds", "Peak MB", "Held-out accuracy")
    # A large set gets no character n-grams, so the small one is also timed without them.
    for rows, options in [(100_000, []), (100_000, ["--char-ngrams", 0]), (1_000_000, [])]:
        run = train(model, rows, *options)
        longest, score = run.json()["options"]["char_ngrams"], run.json()["held_out"]["accuracy"]
        row(
            model, f"{rows:,}", longest, f"{run.seconds:.1f}", f"{run.peak_mb:,.0f}", f"{score:.1%}"
        )


def prediction():
    train("linear", 20_000)
    header("Rows predicted", "Seconds", "Peak MB")
    for rows in (100_000, 5_000_000):
        run = firth("predict", WORK / "model", table(rows), "-o", WORK / "out.csv")
        with (WORK / "out.csv").open("rb") as file:
            assert sum(1 for _ in file) == rows + 1
        row(f"{rows:,}", f"{run.seconds:.1f}", f"{run.peak_mb:,.0f}")


if __name__ == "__main__":
    for name in chosen(["linear", "classifier", "predict"]):
        prediction() if name == "predict" else growth(name)
