"""The question answerers: on bAbI, and on other tasks told as stories."""

import statistics
import tarfile
import time
import warnings
from collections import Counter
from functools import cache

from harness import DATA, DEVICE, HERE, WORK, chosen, header, row
from harness import firth as command
from tagging import read

import firth

TAGGING = DATA / "tagging"


@cache
def babi(task, size):
    if not (WORK / "tasks_1-20_v1-2").exists():
        with tarfile.open(DATA / "babi" / "tasks_1-20_v1-2.tar.xz") as archive:
            archive.extractall(WORK, filter="data")
    folder = WORK / "tasks_1-20_v1-2" / {"1k": "en", "10k": "en-10k"}[size]
    return [next(folder.glob(f"qa{task}_*_{part}.txt")) for part in ("train", "test")]


def scored(train, test, cls=firth.MemoryNetwork, context=None, **options):
    started = time.perf_counter()
    model = cls(device=DEVICE, **options).fit(train, context=context)
    seconds = time.perf_counter() - started
    figures = model.evaluate(test, context=context)
    return figures | model.describe()["options"] | {"seconds": seconds}


def large():
    header("Task", "Accuracy", "On questions not in training", "Restarts", "Seconds")
    for task in (1, 4, 10):
        found = scored(*babi(task, "10k"))
        shares = (f"{100 * found[name]:.1f}" for name in ("accuracy", "accuracy_not_trained_on"))
        row(task, *shares, found["restarts"], f"{found['seconds']:.0f}")


def reduction():
    small(firth.QueryReduction)


def small(cls=firth.MemoryNetwork):
    header("Task", "Error", "Restarts", "Seconds")
    errors = []
    for task in range(1, 21):
        found = scored(*babi(task, "1k"), cls)
        errors.append(100 - 100 * found["accuracy"])
        row(task, f"{errors[-1]:.1f}", found["restarts"], f"{found['seconds']:.0f}")
    row("Mean", f"{statistics.mean(errors):.1f}", "", "")


def hops():
    header("Task", "Trained on", "1 hop", "2 hops", "3 hops")
    for task in (1, 2):
        for name, supervised in ("answers", False), ("answers and support", True):
            runs = (scored(*babi(task, "1k"), hops=n, supervised=supervised) for n in (1, 2, 3))
            row(task, name, *(f"{100 * found['accuracy']:.1f}" for found in runs))


def distraction():
    """Task 1 has up to nine distracting facts, so nine is all of them."""
    counts, lines = (0, 1, 2, 4, 9), {}
    header("Model", *counts)
    for name, cls, options in [
        ("memory network", firth.MemoryNetwork, {"restarts": 2}),
        ("LSTM", firth.RecurrentReader, {}),
        ("simple RNN", firth.RecurrentReader, {"cell": "simple"}),
    ]:
        lines[name] = [100 * scored(*babi(1, "1k"), cls, n, **options)["accuracy"] for n in counts]
        row(name, *(f"{accuracy:.1f}" for accuracy in lines[name]))
    plot(counts, lines, HERE.parent / "docs" / "benchmarks" / "distraction.svg")


def plot(counts, lines, path):
    def text(x, y, words, anchor="middle", colour="#555"):
        return (
            f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'
        )

    xs, parts = [55 + 40 * n for n in counts], ['<rect width="560" height="280" fill="#fff"/>']
    for share in range(0, 101, 25):
        y = 230 - 2 * share
        parts += [
            f'<path d="M55 {y}H{xs[-1]}" stroke="#ddd"/>',
            text(48, y + 4, f"{share}%", "end"),
        ]
    parts += [text(x, 248, n) for x, n in zip(xs, counts, strict=True)]
    parts += [text(235, 270, "distracting facts, at most"), text(10, 16, "accuracy", "start")]
    for i, (name, colour) in enumerate(zip(lines, ("#1f6ebe", "#d66018", "#3a8a4a"), strict=True)):
        points = " ".join(f"{x},{230 - 2 * y:.1f}" for x, y in zip(xs, lines[name], strict=True))
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>'
        )
        parts.append(text(xs[-1] + 12, 34 + 20 * i, name, "start", colour))
    size = 'viewBox="0 0 560 280" width="560" style="font: 13px sans-serif"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>'
    path.write_text("\n".join([head, *parts, "</svg>\n"]))


def as_stories(sources, *template):
    paths = [WORK / f"{part}.babi" for part in ("train", "test")]
    for source, path in zip(sources, paths, strict=True):
        command("convert", source, path, "--to", "babi", *template)
    return f"{100 * scored(*paths)['accuracy']:.1f}"


def direct(train, test, columns):
    command("train", "linear", train, "-o", WORK / "model", "--features", columns)
    figures = command("evaluate", WORK / "model", test, "--json").json()
    return f"`linear`: {100 * figures['accuracy']:.1f}"


def tagger_on_ambiguous_words():
    (sentences, tags), (test, truth) = read("pos")
    pairs = {pair for rows in zip(sentences, tags, strict=True) for pair in zip(*rows, strict=True)}
    choices, found = (
        Counter(word for word, _ in pairs),
        firth.Tagger().fit(sentences, tags).predict(test),
    )
    tokens = (
        token for rows in zip(test, truth, found, strict=True) for token in zip(*rows, strict=True)
    )
    return f"`tagger`: {100 * statistics.mean(a == b for w, a, b in tokens if choices[w] > 1):.1f}"


def stories():
    header("Task", "As stories", "Direct")
    files = TAGGING / "ppattach/training", TAGGING / "ppattach/test"
    template = "--fact", "{2}", "--fact", "{3}", "--question", "{4} {5}", "--named"
    row("PP attachment", as_stories(files, *template), direct(*files, "2-5"))
    files = TAGGING / "dimin/dimin.train", TAGGING / "dimin/dimin.test"
    row("Dutch diminutives", as_stories(files, "--named"), direct(*files, "1-12"))
    files = TAGGING / "conll2002/esp.train.gz", TAGGING / "conll2002/esp.testb.gz"
    told = as_stories(files, "--lexicon", files[0], "--label", "2")
    row("Spanish ambiguous words", told, tagger_on_ambiguous_words())


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    for case in chosen(["reduction", "large", "small", "hops", "distraction", "stories"]):
        globals()[case]()
