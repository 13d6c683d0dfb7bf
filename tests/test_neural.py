import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from jobs import SAVED
from toys import TOPICS, labelled, multilabelled, write_table

import firth
from firth.core import progress
from firth.nn import language, runtime
from firth.vectors.search import unit

SMALL = {"epochs": 6, "rate": 0.01, "threads": 1, "device": "cpu"}
NETWORKS = [
    firth.MLPClassifier,
    firth.CNNClassifier,
    firth.RNNClassifier,
    firth.AttentionClassifier,
    firth.HANClassifier,
]
GPUS = [
    pytest.param(name, marks=pytest.mark.skipif(not present, reason=f"needs a GPU ({name})"))
    for name, present in [
        ("cuda", torch.cuda.is_available()),
        ("mps", torch.backends.mps.is_available()),
    ]
]


def ordered(rows, seed=0):
    """Which of two far-apart words comes first: no bag of short n-grams can tell."""
    rng, labels = random.Random(seed), [i % 2 for i in range(rows)]

    def gap():
        return " ".join(rng.choices(TOPICS["tools"], k=rng.randint(3, 4)))

    pairs = [("cat", "dog") if label else ("dog", "cat") for label in labels]
    return [f"{gap()} {a} {gap()} {b} {gap()}" for a, b in pairs], labels


def noisy(rows=300):
    """Two labels in five are wrong, and each text has words by which to learn that by heart."""
    rng, (texts, labels) = random.Random(0), labelled(rows, length=2)
    texts = [" ".join([text, *(f"w{rng.randrange(200)}" for _ in range(8))]) for text in texts]
    return texts, [labels[i - 1] if i % 5 < 2 else label for i, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (firth.MLPClassifier, {"layers": 3, "activation": "sigmoid", "epochs": 40}),
        (firth.MLPClassifier, {"inputs": "bag", "word_ngrams": 0, "char_ngrams": 4}),
        (firth.MLPClassifier, {"inputs": "pooled", "layers": 0}),
        (firth.MLPClassifier, {"inputs": "tokens"}),
        (firth.CNNClassifier, {"layers": 3, "widths": "3"}),
        (firth.CNNClassifier, {"char_ngrams": 3}),
        (firth.CNNClassifier, {"word_ngrams": 2}),
        (firth.RNNClassifier, {"cell": "simple", "pooling": "mean"}),
        (firth.RNNClassifier, {"cell": "gru", "bidirectional": False, "pooling": "last"}),
        (firth.HANClassifier, {"char_ngrams": 3, "hidden": 16}),
        (firth.AttentionClassifier, {"layers": 2}),
    ],
)
def test_each_variant_learns_reloads_and_ignores_padding(cls, options, tmp_path):
    model, (texts, labels) = cls(**SMALL | options).fit(*labelled(200)), labelled(60, seed=1)
    assert model.score(texts, labels) >= 0.95
    model.save(tmp_path / "m")
    beside_a_long_one = firth.load(tmp_path / "m").predict_proba(["cat, saw", "plum. " * 150])
    np.testing.assert_allclose(beside_a_long_one[:1], model.predict_proba(["cat, saw"]), atol=1e-5)


@pytest.mark.parametrize("cls", NETWORKS)
def test_several_labels(cls):
    model, (texts, labels) = cls(**SMALL).fit(*multilabelled(400)), multilabelled(60, seed=1)
    assert model.evaluate(texts, labels)["micro_f1"] > 0.9


def test_a_recurrent_network_learns_order_that_a_bag_cannot():
    test = ordered(200, seed=1)
    assert firth.RNNClassifier(**SMALL).fit(*ordered(600)).score(*test) > 0.95
    assert firth.LinearClassifier().fit(*ordered(600)).score(*test) < 0.65


def test_it_stops_early_and_keeps_the_best_weights():
    options = SMALL | {"epochs": 50, "patience": 3, "last_pass": False, "dropout": 0}
    moved_on = []
    for seed in range(4):
        model = firth.CNNClassifier(**options, seed=seed).fit(*noisy())
        losses = [epoch["held_out_loss"] for epoch in model.history_]
        best = model.history_[np.argmin(losses)]
        assert best["kept"]
        assert best["epoch"] < len(losses) <= best["epoch"] + 3
        moved_on.append(model.history_[-1]["held_out_accuracy"] != best["held_out_accuracy"])
    assert any(moved_on)


def test_divergence_is_caught():
    with pytest.raises(firth.FirthError, match=r"diverged.*rate= from 1000"):
        firth.CNNClassifier(**SMALL | {"rate": 1000}).fit(*labelled())


def test_sigmoid_layers_lose_the_gradient_and_relu_layers_keep_it():
    def fading(activation):
        options = SMALL | {"epochs": 1, "rate": 1e-4, "layers": 10, "inputs": "pooled"}
        model = firth.MLPClassifier(activation=activation, **options).fit(*labelled())
        sizes = model.history_[0]["gradients"]
        return sizes["head.hidden.0"] / sizes["head.hidden.9"]

    assert fading("sigmoid") < 1e-3 < 0.1 < fading("relu")


class Interrupter:
    def __init__(self, at):
        self.at = at

    def task(self, name, total, unit):
        if name.startswith(self.at):
            raise KeyboardInterrupt
        return progress.nullcontext(lambda *_: None)

    def note(self, message):
        pass


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_a_resumed_run_ends_as_an_unbroken_one(device, tmp_path):
    data, path = labelled(150), tmp_path / "checkpoint"
    options = SMALL | {"epochs": 4, "device": device}
    with progress.listening(Interrupter("epoch 3")), pytest.raises(KeyboardInterrupt):
        firth.AttentionClassifier(**options).fit(*data, checkpoint=path)
    with pytest.raises(firth.FirthError, match="hidden 64, not 8"):
        firth.AttentionClassifier(hidden=8, **options).fit(*data, checkpoint=path, resume=True)
    with pytest.raises(firth.FirthError, match="other text"):
        firth.AttentionClassifier(**options).fit(*labelled(150, 1), checkpoint=path, resume=True)
    with progress.listening(Interrupter("epoch 2")):  # which is not done again
        resumed = firth.AttentionClassifier(**options).fit(*data, checkpoint=path, resume=True)
    unbroken = firth.AttentionClassifier(**options).fit(*data)
    np.testing.assert_allclose(
        resumed.predict_proba(data[0]),
        unbroken.predict_proba(data[0]),
        atol=1e-4 * (device != "cpu"),
    )


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize("cls", NETWORKS)
def test_files_move_between_devices(cls, device, tmp_path):
    texts, labels = labelled(60, seed=1)
    for source, target in (("cpu", device), (device, "cpu")):
        model = cls(**SMALL | {"device": source}).fit(*labelled(200))
        model.save(tmp_path / "m")
        moved = firth.load(tmp_path / "m").set_params(device=target)
        assert moved.score(texts, labels) >= 0.95
        np.testing.assert_allclose(
            moved.predict_proba(texts), model.predict_proba(texts), atol=1e-4
        )
        assert moved.explain(texts[0]).label == labels[0]


def test_a_missing_device_is_named():
    with pytest.raises(firth.FirthError, match=r"cuda:63.*no such device"):
        firth.CNNClassifier(device="cuda:63").fit(*labelled())
    with pytest.raises(firth.FirthError, match="must be auto, cpu, cuda or mps; got 'tpu'"):
        firth.CNNClassifier(device="tpu")


def test_training_leaves_pytorch_as_it_was():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    firth.CNNClassifier(**SMALL | {"threads": threads + 1, "epochs": 1}).fit(*labelled())
    assert (torch.get_rng_state() == state).all()
    assert torch.get_num_threads() == threads


def test_cut_texts_are_counted_and_reported():
    texts, labels = labelled()
    texts[:7] = [f"{text} {text}" for text in texts[:7]]
    with pytest.warns(firth.FirthWarning, match="first 10 words of 7 of 90 texts"):
        model = firth.CNNClassifier(max_length=10, **SMALL).fit(texts, labels)
    assert model.describe()["cut_texts"] == 7
    with pytest.warns(firth.FirthWarning, match="of 1 of 2 texts"):
        cut, whole = model.predict_proba(["cat " * 10 + "plum " * 50, "cat " * 10])
    np.testing.assert_allclose(cut, whole, atol=1e-6)


@pytest.fixture(scope="module")
def topical():
    """Vectors by topic, with a word of each that no training text has."""
    words = [(w, i) for i, topic in enumerate(TOPICS.values()) for w in [*topic, f"New{i}"]]
    noise = np.random.default_rng(0).normal(0, 0.05, (len(words), 6))
    return firth.Vectors([w for w, _ in words], np.eye(6)[[i for _, i in words]] + noise)


@pytest.mark.parametrize("freeze", [True, False])
def test_given_vectors_stay_or_move_and_cover_unseen_words(topical, freeze):
    model = firth.CNNClassifier(vectors=topical, freeze=freeze, **SMALL).fit(*labelled(200))
    assert list(model.predict([f"new{i} new{i} new{i}" for i in range(3)])) == list(TOPICS)
    start = unit(topical.matrix)
    if not freeze:
        start /= np.sqrt(np.mean(start**2, axis=0))
    cosine = unit(start)[topical.keys.index("cat")] @ unit(model.embeddings_["cat"][None])[0]
    assert cosine > 0.8 and (cosine > 0.99999) == freeze


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"freeze": True}, "Give vectors="),
        ({"widths": "3;4"}, "as in 3,4,5"),
        ({"word_ngrams": 2, "char_ngrams": 3}, "not both"),
        ({"min_count": 10_000}, "Lower min_count="),
        ({"vectors": firth.Vectors(["x"], [[1, 2]]), "dim": 5}, "Leave out dim="),
        ({"vectors": firth.Vectors(["x"], [[1, 2]])}, "none of the texts' words"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(firth.FirthError, match=message):
        firth.CNNClassifier(**options).fit(*labelled())


@pytest.fixture(scope="module")
def han():
    """On documents in which one sentence of three tells the topic."""
    rng, (texts, labels) = random.Random(0), labelled(300, length=1)
    texts = [" ".join(rng.sample([f"{t}.", "The and a.", "Near with the!"], 3)) for t in texts]
    return firth.HANClassifier(**SMALL).fit(texts, labels)


def test_han_shows_attention_at_both_levels(han):
    text = "The and a.  Near plum the. Near with the!"
    sentences = han.explain(text).attention
    assert [s.text for s in sentences] == ["The and a.", "Near plum the.", "Near with the!"]
    assert sum(s.weight for s in sentences) == pytest.approx(1)
    for sentence in sentences:
        assert sum(word.weight for word in sentence.words) == pytest.approx(1)
        assert all(text[word.start : word.end] == word.text for word in sentence.words)
    assert han.explain(text).strongest(1)[0][0] == "plum"
    assert han.explain("").attention == []


def test_the_pages_show_attention_and_loss_curves(han, open_page, tmp_path):
    han.explain("The <b>plum</b>. Near the!").report(tmp_path / "why.html")
    rows = open_page(tmp_path / "why.html").locator("#attention .text").all_inner_texts()
    assert rows == ["The <b>plum</b>.", "Near the!"]


def test_the_report_has_loss_curves(han, open_page, tmp_path):
    han.evaluate(*labelled(30), report=tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    lines = page.locator("#curves polyline").evaluate_all("all => all.map(l => l.points.length)")
    assert lines == [len(han.history_) + 1] * 2
    assert page.locator("#curves .kept").count() == 1


def test_the_commands(run, topical):
    write_table(Path("data.csv"), *labelled(200))
    topical.write("given.vec")
    train = "train", "han", "data.csv", "-o", "m", "--epochs", 4, "--rate", 0.01, "--threads", 1
    assert "Kept epoch" in run(*train, "--vectors", "given.vec", "--device", "cpu").stdout
    assert not Path("m.checkpoint").exists()
    assert "no checkpoint" in run(*train, "--resume", status=2).stderr
    assert run("predict", "m", stdin="cat dog\n").stdout.startswith("animals")
    assert "reader.words.pool.query" in run("inspect", "m").stdout
    facts = json.loads(run("inspect", "m", "--json").stdout)
    assert facts["parameters"] == sum(w.size for w in firth.load("m")._scorer._weights.values())
    assert "attention" in run("explain", "m", "A cat. A dog.").stdout
    why = json.loads(run("explain", "m", "A cat. A dog.", "--json").stdout)
    assert [word["text"] for word in why["attention"][1]["words"]] == ["A", "dog", "."]
    assert run("similar", "m", "cat", "-k", 1).stdout.split()[0] in [*TOPICS["animals"], "new0"]
    run("convert", "m", "learned.vec")
    assert firth.read_vectors("learned.vec").dim == 6


def test_without_pytorch_the_rest_works_and_these_say_what_to_install(tmp_path):
    write_table(tmp_path / "data.csv", *labelled())
    saved = SAVED["cnn"]
    code = "import sys; sys.modules['torch'] = None; from firth import *; import firth.cli.main"
    code += "; firth.cli.main.main()"

    def firth_without(*arguments):
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    search = firth_without("train", "classifier", "data.csv", "-o", "m", "--budget", "1000")
    assert search.returncode == 0
    assert "[neural]" in search.stderr
    for ended in (
        firth_without("train", "cnn", "data.csv", "-o", "m"),
        firth_without("inspect", saved),
    ):
        assert ended.returncode == 2
        assert 'pip install "firth[neural]"' in ended.stderr


def test_a_larger_budget_tries_networks_and_keeps_one_only_if_it_helps(monkeypatch, tmp_path):
    from firth.classify.learners import auto, neural_candidates
    from firth.classify.learners.networks import RNN

    def quick(**options):
        return RNN(**SMALL | options)

    quick.kind = "rnn"
    monkeypatch.setattr(neural_candidates, "_WORD_SECONDS", {quick: 1e-6})
    monkeypatch.setattr(auto.Search, "hold_out", lambda self, task: task.dealt(5, 2))

    def shares(model):
        return {line["name"]: line["share"] for line in model.search_["tried"]}

    assert "rnn" not in shares(firth.AutoClassifier().fit(*labelled()))
    assert shares(firth.AutoClassifier(budget=1000, threads=1).fit(*labelled()))["rnn"] == 0
    model = firth.AutoClassifier(budget=1000, threads=1).fit(*ordered(600))
    assert shares(model)["rnn"] > 0.5
    model.save(tmp_path / "m")
    assert firth.load(tmp_path / "m").score(*ordered(200, seed=1)) > 0.95


@pytest.mark.parametrize("frozen", [False, True])
def test_an_adversarial_step_raises_the_loss_by_its_size_times_the_slope(frozen):
    from firth.nn import blocks, labelling

    torch.manual_seed(0)
    embed, ids, slopes = (
        blocks.Embed(9, 4, 0),
        torch.arange(1, 7).view(2, 3, 1),
        torch.randn(2, 3, 4),
    )
    embed.table.frozen = frozen

    def loss():
        return (embed(ids) * slopes).sum()

    rise = labelling._adversarial(embed, loss, 0.3) - loss()
    assert rise.item() == pytest.approx(0.3 * slopes.flatten(1).norm(dim=1).sum().item(), rel=1e-4)


def test_a_network_starts_from_a_static_table(run):
    from toys import base

    firth.StaticEncoder(base=base(), threads=1).fit(labelled()[0]).save("static")
    write_table(Path("d.csv"), *labelled(200))
    run("train", "cnn", "d.csv", "-o", "m", "--vectors", "static", "--epochs", 6, "--freeze")
    model, table = firth.load("m"), firth.read_vectors("static")
    assert model.describe()["options"]["adversarial"] == 0
    tuned = type(model)(vectors=table, epochs=1).fit(*labelled(200))
    assert tuned.describe()["options"]["adversarial"] == 0.3
    assert model.embeddings_.dim == table.dim and model.score(*labelled(seed=1)) > 0.9


@pytest.mark.parametrize("name", ["han", "language-model"])
def test_training_in_bfloat16_learns_as_much(name, monkeypatch):
    data = labelled(200) if name == "han" else labelled(200)[:1]
    fit = (
        firth.catalog.MODELS[name].load()(epochs=3, dim=16, hidden=16, threads=1, device="cpu").fit
    )
    plain = fit(*data).history_[-1]["loss"]
    for module in (runtime, language):
        monkeypatch.setattr(module, "MANY_UNITS", 0)
    if not runtime.has_bfloat16():
        monkeypatch.setattr(runtime, "has_bfloat16", lambda: True)
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # PyTorch's own can do it
    assert plain != fit(*data).history_[-1]["loss"] == pytest.approx(plain, rel=0.05)
