"""What routing a queue needs: columns, numbers, pairs, abstaining, and scores that are true."""

import random
import time
import warnings

import numpy as np
from harness import DATA, WORK, chosen, header, read_split, read_table, row
from harness import firth as command
from pandas import DataFrame

import firth

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def clinc(part):
    return read_table(next((DATA / "intents/clinc150").glob(f"{part}.tsv*")))


def columns():
    def halves(part):
        texts, labels = read_split("banking77", part)
        cut = [
            (words[: len(words) // 2], words[len(words) // 2 :]) for words in map(str.split, texts)
        ]
        return DataFrame([list(map(" ".join, x)) for x in cut], columns=["subject", "body"]), labels

    header("banking77", "Accuracy")
    for name, read in (
        ("Whole", lambda part: read_split("banking77", part)),
        ("Two columns", halves),
    ):
        row(name, f"{firth.AutoClassifier().fit(*read('train')).score(*read('test')):.1%}")


def tasks(make):
    def split(pattern, parts, **roles):
        return [firth.read_dataset(next(DATA.glob(pattern % part)), **roles) for part in parts]

    usual, sick = ("train", "test"), ("train", "test_annotated")
    emobank = split("ratings/emobank/%s.tsv*", usual)
    stsb = split("wordsim/stsb/%s.tsv", usual, pair=("sentence1", "sentence2"), label="score")
    sick = split("wordsim/sick/SICK_%s.txt", sick, pair=(2, 3), label=5)
    header("Task", "Score", "Intervals hold", "CPU seconds")
    for name, (train, test), key in (
        ("EmoBank", emobank, "pearson"),
        ("STS-B", stsb, "spearman"),
        ("SICK", sick, "accuracy"),
    ):
        started, model = (
            time.process_time(),
            make() if name == "SICK" else firth.Regressor(learner=make()),
        )
        model.fit(train)
        seconds, figures = time.process_time() - started, model.evaluate(test)
        held = f"{figures['interval_coverage']:.1%}" if name != "SICK" else ""
        row(f"{name}, {key}", f"{figures[key]:.3f}", held, round(seconds))


def scope():
    header("Model", "Caught by probability", "By familiarity", "Speed with it")
    inside, outside = clinc("test")[0], clinc("test_out_of_scope")[0]
    for name, options in (("classifier", {}), ("With MiniLM", {"encoder": MINILM})):
        options = {key: firth.Pretrained(value) for key, value in options.items()}
        model = firth.AutoClassifier(threads=1, **options).fit(*clinc("train"))
        signals, seconds = (
            (lambda t, m=model: m.predict_proba(t).max(axis=1), model.familiarity),
            [],
        )
        caught = [np.mean(f(outside) < np.quantile(f(inside), 0.05)) for f in signals]
        for signal in () if options else signals * 5:
            started = time.process_time()
            signal(inside)
            seconds.append(time.process_time() - started)
        speed = f"{min(seconds[::2]) / min(seconds[1::2]):.0%}" if seconds else ""
        row(name, *(f"{share:.1%}" for share in caught), speed)


def precision():
    header("Set", "Holds in, of 10", "Mean accuracy", "Mean coverage", "Best possible")
    for name in ("banking77", "trec", "subj"):
        texts, labels = (
            np.array(a + b, object)
            for a, b in zip(read_split(name, "train"), read_split(name, "test"), strict=True)
        )
        results = []
        for seed in range(10):
            test, train = np.split(
                np.random.default_rng(seed).permutation(len(texts)), [len(texts) // 4]
            )
            model = firth.LinearClassifier(precision=0.95).fit(texts[train], labels[train])
            given, p = (
                model.evaluate(texts[test], labels[test])["answered"],
                model.predict_proba(texts[test]),
            )
            right = (model.classes_[p.argmax(axis=1)] == labels[test])[np.argsort(-p.max(axis=1))]
            best = np.flatnonzero(np.cumsum(right) >= 0.95 * np.arange(1, len(p) + 1))[-1] + 1
            results.append((given["accuracy"], given["coverage"], best / len(p)))
        holds = sum(accuracy >= 0.95 for accuracy, *_ in results)
        row(name, holds, *(f"{share:.1%}" for share in np.mean(results, axis=0)))


def noise():
    rng, (texts, labels) = random.Random(0), read_split("banking77", "train")
    copies = [f"{text} #{rng.randrange(1000)}" for text in texts[:300] * 3]
    chance = firth.AutoClassifier().fit(copies, rng.choices("ab", k=300) * 3).held_out_
    planted = rng.sample(range(len(texts)), 200)
    for i in planted:
        labels[i] = rng.choice(sorted(set(labels) - {labels[i]}))
    firth.AutoClassifier().fit(texts, labels, suspects=WORK / "suspects.csv")
    top = firth.read_dataset(WORK / "suspects.csv", text="place").texts[:200]
    header("Random labels, thrice", "Baseline", "Planted labels among the top 200")
    row(
        *(f"{chance[key]:.1%}" for key in ("accuracy", "baseline")),
        len({f"row {i + 1:,}" for i in planted} & {*top}),
    )


def scale():
    rng, texts = random.Random(0), read_split("ag_news", "train")[0]
    words = [word for text in texts for word in text.split()]
    topics = [rng.sample(words, 12) for _ in range(1000)]
    for part, rows in (("train", 5000), ("test", 2000)):
        lines = (
            " ".join(rng.sample(topics[i % 1000], 6) + rng.sample(words, 5)) + f"\tc{i % 1000}\n"
            for i in range(rows)
        )
        (WORK / f"{part}.tsv").write_text("text\tlabel\n" + "".join(lines))
    command("train", "classifier", WORK / "train.tsv", "-o", WORK / "m")
    accuracy = firth.load(WORK / "m").score(WORK / "test.tsv")
    sizes = ((WORK / name).stat().st_size / 1e6 for name in ("train.tsv", "m"))
    header("1,000 classes: file, MB", "Model, MB", "Accuracy")
    row(*(f"{size:.2f}" for size in sizes), f"{accuracy:.1%}")

    starts = [rng.randrange(len(words) - 14) for _ in range(900_000)]
    lines = [" ".join(words[at : at + 7] + rng.sample(words, 7)) for at in starts]
    (WORK / "rows.txt").write_text(
        "\n".join(lines + [f"{line} thanks" for line in lines[:100_000]])
    )
    done = command("duplicates", WORK / "rows.txt", "--separator", "none", "--json", one_core=True)
    header("A million rows: groups found, of 100,000", "Seconds", "Peak MB")
    row(f"{len(done.output.splitlines()):,}", round(done.seconds), round(done.peak_mb))


CASES = {
    "columns": columns,
    "ngrams": lambda: tasks(firth.AutoClassifier),
    "transformer": lambda: tasks(firth.TransformerClassifier),
    "scope": scope,
    "precision": precision,
    "noise": noise,
    "scale": scale,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    for case in chosen(CASES):
        CASES[case]()
