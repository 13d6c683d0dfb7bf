"""The neural classifiers: accuracy, where embeddings come from, depth, and speed.

FIRTH_DEVICE=cuda runs them on a GPU. FIRTH_VECTORS names skip-gram vectors of wikinews16m that
are already trained.
"""

import os
import time
import warnings
from statistics import mean

from harness import DEVICE, chosen, corpus, header, read_split, row
from plain_loop import plain_loop

import firth
from firth import catalog

SEEDS = range(3)


def trained(model, name, seed=0, **options):
    """The model, its test accuracy, and the seconds that it took to train."""
    data, started = read_split(name, "train"), time.perf_counter()
    fitted = catalog.MODELS[model].load()(seed=seed, device=DEVICE, **options).fit(*data)
    seconds = time.perf_counter() - started
    return fitted, 100 * fitted.score(*read_split(name, "test")), seconds


def accuracy(cases, seeds=SEEDS):
    header("Model", "Set", "Accuracy", "Each seed", "Calibration error", "Seconds a run")
    for model, name in cases:
        models, scores, seconds = zip(*(trained(model, name, s) for s in seeds), strict=True)
        errors = [m.evaluate(*read_split(name, "test"))["calibration_error"] for m in models]
        each = ", ".join(f"{score:.1f}" for score in scores)
        row(
            f"`{model}`",
            name,
            f"{mean(scores):.1f}",
            each,
            f"{mean(errors):.3f}",
            f"{mean(seconds):.0f}",
        )


def short():
    on_subj = [(model, "subj") for model in ("rnn", "attention", "mlp")]
    accuracy([("cnn", "subj"), ("cnn", "trec"), ("cnn", "mr"), *on_subj])


def han():
    accuracy([("han", "20newsgroups")], seeds=[0])


def static():
    """From MiniLM's table, beside `linear`. FIRTH_STATIC names one that is already made."""
    path = os.environ.get("FIRTH_STATIC")
    vectors = firth.read_vectors(path) if path else firth.StaticEncoder().fit().vectors
    header("Model", "Set", "Accuracy", "`linear`", "Processor seconds")
    for model, name in [("cnn", "subj"), ("cnn", "mr"), ("han", "20newsgroups")]:
        started = time.process_time()
        _, score, _ = trained(model, name, vectors=vectors, threads=1)
        seconds = time.process_time() - started
        linear = firth.LinearClassifier(threads=1).fit(*read_split(name, "train"))
        plain = 100 * linear.score(*read_split(name, "test"))
        row(f"`{model}`", name, f"{score:.1f}", f"{plain:.1f}", f"{seconds:.0f}")


def embeddings():
    path = os.environ.get("FIRTH_VECTORS")
    vectors = firth.read_vectors(path) if path else firth.SkipGram().fit(corpus()).vectors
    header("Set", "Learned", "Frozen", "Fine-tuned")
    for name in ("yelp", "mr"):
        ways = {}, {"vectors": vectors, "freeze": True}, {"vectors": vectors}
        scores = [mean(trained("cnn", name, s, **options)[1] for s in SEEDS) for options in ways]
        row(name, *(f"{score:.1f}" for score in scores))


def depth():
    """Gradients are root mean squares over the first epoch of the first seed."""
    header("Activation", "Accuracy", *(f"Layer {i}" for i in range(1, 11)))
    for activation in ("sigmoid", "relu"):
        options = {"inputs": "pooled", "layers": 10, "activation": activation}
        models, scores, _ = zip(*(trained("mlp", "subj", s, **options) for s in SEEDS), strict=True)
        sizes = models[0].history_[0]["gradients"]
        layers = [f"{sizes[f'head.hidden.{i}']:.1g}" for i in range(10)]
        row(activation, f"{mean(scores):.1f}", *layers)


def speed(epochs=3):
    """The same epochs of the same network; both sides start from text and judge every epoch."""
    header("Model", "Plain loop, s", "firth, s", "Speed", "Plain accuracy", "firth accuracy")
    train, test = read_split("subj", "train"), read_split("subj", "test")
    few = [column[::50] for column in train]
    for model in ("cnn", "rnn"):
        options = {"epochs": epochs, "patience": epochs, "last_pass": False}
        plain_loop(model, few, few, 1, DEVICE)  # the first use of each loads code
        catalog.MODELS[model].load()(device=DEVICE, epochs=1).fit(*few)
        plain_score, plain_seconds = plain_loop(model, train, test, epochs, DEVICE)
        _, score, seconds = trained(model, "subj", **options)
        times = f"{plain_seconds:.1f}", f"{seconds:.1f}", f"{plain_seconds / seconds:.1f}x"
        row(f"`{model}`", *times, f"{plain_score:.1f}", f"{score:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    for case in chosen(["static", "short", "han", "embeddings", "depth", "speed"]):
        globals()[case]()
