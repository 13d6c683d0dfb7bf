"""Fine-tuning, on a tiny BERT with random weights."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from tokenizers import Tokenizer
from toys import TOPICS, base, corpus, labelled, multilabelled, tagged, transformer, write_table
from transformers import AutoModel, AutoTokenizer

import firth
from firth.classify.learners import heads
from firth.classify.scorers.encoded import GAMMA
from firth.classify.target import Classes
from firth.classify.task import Task
from firth.core.checkpoint import Checkpoint
from firth.nn.transformer import Top
from firth.pretrained import finetuning
from firth.pretrained.folder import network_for
from firth.pretrained.hub import Source
from firth.pretrained.transformer import Transformer
from firth.text.language import is_english

TEXTS = [" ".join(text.split()[: 1 + i % 9]) for i, text in enumerate(corpus(40))]


def tuned(*data, checkpoint=None, resume=False, **options):
    options = {"base": base(), "method": "fine-tune", "blend": False, "threads": 1} | options
    model = firth.TransformerClassifier(**options)
    return model.fit(*data or labelled(150), checkpoint=checkpoint, resume=resume)


def tagger(**options):
    return firth.Tagger(method="transformer", base=base(), threads=1, **options).fit(*tagged())


@pytest.fixture(scope="module")
def model():
    return tuned()


@pytest.mark.parametrize(
    "kind", ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "electra", "modernbert"]
)
def test_without_pytorch_the_network_is_that_of_transformers(kind, tmp_path):
    transformer(tmp_path, kind, 32, initializer_range=0.2, hidden_dim=32, embedding_size=32)
    network, tokenizer = (
        AutoModel.from_pretrained(tmp_path),
        AutoTokenizer.from_pretrained(tmp_path),
    )
    with torch.no_grad():
        inputs = [tokenizer(text, return_tensors="pt")["input_ids"] for text in TEXTS]
        expected = np.array([network(ids).last_hidden_state[0].mean(0).numpy() for ids in inputs])
    encoder = Transformer.open(Source.find(str(tmp_path)))
    tokens = encoder.pieces.windows(TEXTS).tokens
    assert network_for(encoder.config)
    np.testing.assert_allclose(encoder.pooled(tokens), expected, atol=2e-4)
    rounded = encoder.quantized().pooled(tokens)
    assert 0 < np.linalg.norm(rounded - expected) / np.linalg.norm(expected) < 0.1


def test_another_architecture_runs_in_pytorch(tmp_path):
    folder = str(transformer(tmp_path / "albert", "albert", 64))
    tuned(base=folder).save(tmp_path / "m")
    assert firth.load(tmp_path / "m").score(*labelled(60, seed=1)) > 0.9
    with pytest.raises(firth.FirthError, match="albert, which firth cannot write"):
        firth.convert(tmp_path / "m", tmp_path / "out", to="onnx")


def test_it_learns_and_only_the_top_layers_change(model):
    assert model.score(*labelled(60, seed=1)) > 0.95
    before, after = (
        Transformer.open(Source.find(base())).quantized(),
        model._scorer.parts[0].transformer,
    )
    changed = {k for k, w in after.weights.items() if not np.array_equal(w, before.weights[k])}
    assert {name.split(".")[2] for name in changed} == {"1", "2"}


@pytest.mark.parametrize("train", [tuned, tagger], ids=["classifier", "tagger"])
def test_a_batch_learns_the_same_in_several_passes(train, monkeypatch):
    monkeypatch.setattr("firth.nn.transformer.has_bfloat16", lambda: False)
    forward, passes, histories = Top.forward, [], []
    monkeypatch.setattr(Top, "forward", lambda *call: passes.append(1) or forward(*call))
    for tokens in (10_000, 50):
        monkeypatch.setattr(finetuning, "_TOKENS_AT_ONCE", tokens)
        passes.clear()
        histories.append((train(epochs=1, device="cpu").describe()["history"][0], len(passes)))
    (whole, few), (split, many) = histories
    assert many > 2 * few
    assert split["loss"] == pytest.approx(whole["loss"], rel=1e-3)
    assert split["gradients"] == pytest.approx(whole["gradients"], rel=1e-2)


def test_a_text_gets_the_same_answer_in_any_company(model):
    alone = np.vstack([model.predict_proba([text]) for text in TEXTS])
    np.testing.assert_allclose(model.predict_proba(TEXTS), alone, atol=1e-6)


@pytest.mark.parametrize("method", ["frozen", "fine-tune"])
def test_several_labels(method):
    model = tuned(*multilabelled(300), method=method)
    assert model.evaluate(*multilabelled(60, seed=1))["micro_f1"] > 0.9


def test_the_end_of_a_long_text_counts_or_the_cut_is_counted(model):
    start = "the and with near " * 30
    assert list(model.predict([start + "plum pear " * 60, start + "cat dog " * 60])) == [
        "fruit",
        "animals",
    ]
    with pytest.warns(firth.FirthWarning, match="first 4 tokens of 90 of 90 texts"):
        assert tuned(*labelled(), method="frozen", max_length=4).describe()["cut_texts"] == 90


def test_ngrams_are_blended_in_when_they_know_what_the_base_cannot():
    rng, labels = random.Random(0), ["yes", "no"] * 150
    texts = [
        f"{text} {rng.choice('αβγ' if y == 'yes' else 'δεζ')}"
        for text, y in zip(corpus(300), labels, strict=True)
    ]
    assert tuned(texts, labels, method="frozen").score(["cat α", "cat δ"], ["yes", "no"]) == 0.5
    blended = tuned(texts, labels, method="frozen", blend=True)
    assert blended.score(["cat α", "cat δ"], ["yes", "no"]) == 1


def test_a_resumed_run_ends_as_an_unbroken_one(model, tmp_path, monkeypatch):
    save = Checkpoint.save

    def save_and_stop(self, epochs, arrays):
        save(self, epochs, arrays)
        if len(epochs) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        tuned(checkpoint=tmp_path / "c")
    with pytest.raises(firth.FirthError, match=r"made with seed 0, not 1"):
        tuned(checkpoint=tmp_path / "c", resume=True, seed=1)
    resumed = tuned(checkpoint=tmp_path / "c", resume=True)
    np.testing.assert_array_equal(resumed.predict_proba(TEXTS), model.predict_proba(TEXTS))


def test_the_budget_ends_training_and_says_so():
    with pytest.warns(firth.FirthWarning, match="clock ended training"):
        assert len(tuned(epochs=100_000, budget=1).history_) < 1000


def test_few_rows_leave_it_frozen_with_every_row_scored():
    few = tuned(*labelled(12), method="auto")
    assert few.describe()["options"]["method"] == "frozen"
    assert few.held_out_["rows"] == 12
    assert few.held_out_["interval"][0] < 0.8


def test_the_frozen_heads_held_out_scores_are_those_of_refitting():
    rng = np.random.default_rng(0)
    vectors, folds = rng.normal(size=(30, 8)), np.arange(30) % 5
    target = Classes.of(rng.integers(3, size=30), 3)
    head, held_out = heads.kernel_ridge(vectors, Task(target, np.ones(30), folds, 0, 1))
    peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=GAMMA / 2)
    for own in (folds == fold for fold in range(5)):
        peer.fit(head.support[~own].astype(float), target.matrix[~own] - 1 / 3)
        np.testing.assert_allclose(held_out[own], peer.predict(head.support[own]), atol=5e-3)


def test_the_default_base_suits_the_language_and_is_announced_first(run, monkeypatch):
    def download(name, _):
        raise firth.FirthError(f"asked for {name}")

    monkeypatch.setattr("firth.pretrained.hub.download", download)
    english = ["where is the card that I was sent", "why was this payment declined"]
    german = ["wo ist die Karte geblieben", "warum wurde meine Zahlung abgelehnt"]
    for texts, name in ((english, finetuning.GENERAL), (german, finetuning.MULTILINGUAL)):
        write_table(Path("data.csv"), texts * 5, "ab" * 5)
        said = run("train", "transformer", "data.csv", "-o", "m", status=2).stderr
        assert said.index(f"Using {name}") < said.index(f"asked for {name}")
    assert not is_english(["今天天气很好", "学生喜欢北京"])


@pytest.mark.parametrize("method", ["frozen", "fine-tune"])
def test_an_exported_graph_gives_the_models_probabilities(method, run):
    model = tuned(method=method, quantize=False)
    model.save("m")
    run("convert", "m", "out", "--to", "onnx")
    tokenizer = Tokenizer.from_file("out/tokenizer.json")
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(TEXTS)
    inputs = {
        "input_ids": [e.ids for e in encoded],
        "attention_mask": [e.attention_mask for e in encoded],
    }
    [found] = onnxruntime.InferenceSession("out/model.onnx").run(["probabilities"], inputs)
    np.testing.assert_allclose(found, model.predict_proba(TEXTS), atol=1e-3)
    assert json.loads(Path("out/config.json").read_text())["labels"] == list(TOPICS)


def test_the_tagger_finds_spans_with_their_offsets():
    model = tagger()
    assert model.score(*tagged(60, seed=1)) > 0.9
    long = "Rain fell on Port Kaba . " * 8  # more than a window
    spans = model.tag([long])[0].entities
    assert [long[span.start : span.end] for span in spans] == ["Port Kaba"] * 8


def test_saved_models_answer_without_pytorch(model, tmp_path):
    model.save(tmp_path / "tuned")
    bundled = firth.LinearClassifier(encoder=firth.Pretrained(base(), bundle=True))
    bundled.fit(*labelled()).save(tmp_path / "bundled")
    code = """import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "sentence_transformers"]))
import firth
for name in ("tuned", "bundled"):
    print(*firth.load(name).predict(["cat dog goat", "plum pear lemon"]))"""
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert said == "animals fruit\n" * 2
