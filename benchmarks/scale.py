"""How time and memory grow with the rows, in training and in prediction.

A row is 6 to 14 consecutive words of wikinews16m, so that the vocabulary grows as real text's does,
and then 4 consecutive words of an AG News article, whose class is the label.
"""

import csv
import gzip
import random
import resource
import subprocess
import sys
import time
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


def limits():
    """Files at and past each limit, under a cap of 2 GB on memory."""
    train("linear", 20_000)
    model, words = WORK / "model", corpus().read_bytes().replace(b"\n", b" ")

    def packed(name, start, repeated, megabytes):
        block = gzip.compress(repeated * (10**7 // len(repeated)))
        (WORK / name).write_bytes(gzip.compress(start) + block * (megabytes // 10))
        return WORK / name

    (line := WORK / "line.txt").write_bytes((words * 2)[: 10**8])
    fit = "train", "linear", "-o", WORK / "other"
    cases = {
        "One line of 100 MB, as a corpus": ("inspect", line),
        "One line of 100 MB, to predict": ("predict", model, line),
        "One line of 5 GB": ("predict", model, packed("line.gz", b"", b"word ", 5000)),
        "A JSON string of 5 GB": (*fit, packed("s.jsonl.gz", b'{"text": "', b"word ", 5000)),
        "5 GB of short rows": (*fit, packed("rows.csv.gz", b"text,label\n", b"a b,c\n", 5000)),
        "5 GB of vectors": ("inspect", packed("v.vec.gz", b"1000000000 2\n", b"a 1 2\n", 5000)),
        "JSON 10,000,000 deep": (*fit, packed("deep.json.gz", b'{"text": ', b"[", 10)),
        "A billion rows promised": ("inspect", packed("b.gz", b"1000000000 2\na 1 2\n", b" ", 0)),
        "A million rows with character n-grams": (*fit, table(10**6), "--char-ngrams", 5),
    }
    header("Input", "Seconds", "Result")
    for name, arguments in cases.items():
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "firth", *map(str, arguments), "--quiet"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2),
            capture_output=True,
            text=True,
        )
        said = done.stderr.splitlines()[-1].replace(f"{WORK}/", "") if done.returncode else "Read"
        row(name, f"{time.perf_counter() - started:.1f}", said)


if __name__ == "__main__":
    others = {"predict": prediction, "limits": limits}
    for name in chosen(["linear", "classifier", *others]):
        others[name]() if name in others else growth(name)
