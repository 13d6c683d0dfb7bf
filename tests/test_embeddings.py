import bz2
import gzip
import itertools
import lzma
import zipfile
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from toys import TOPICS, corpus, labelled

import firth
from firth import kernels
from firth.core import progress, spool
from firth.core.aligned import padded_copy
from firth.core.checkpoint import Checkpoint
from firth.embed import base
from firth.embed.word2vec import Predictive

every_model = pytest.mark.parametrize(
    "cls", [firth.SkipGram, firth.CBOW, firth.Subword, firth.GloVe, firth.Doc2Vec]
)
SMALL = {"dim": 12, "threads": 1}
# GloVe learns nothing from pairs that never meet, so let the topics meet now and then.
MIXED = [" ".join(words) for words in itertools.product(*TOPICS.values())][::3]
THIRTY = (
    "the quick brown fox jumps over a lazy dog while seven bright geese wander past our old "
    "stone barn and sing loudly into every cold grey morning sky above us"
)


@pytest.mark.parametrize("loss", ["negative", "hierarchical", "nce", "softmax"])
@pytest.mark.parametrize("cls", [firth.SkipGram, firth.CBOW, firth.Subword])
def test_each_loss_falls_and_finds_the_topics(cls, loss):
    model = cls(loss=loss, sample=0, epochs=6, dim=16, threads=3).fit(corpus(4000))
    assert len(model.losses_) == 6
    assert model.losses_[-1] < model.losses_[0]
    for words in TOPICS.values():
        assert {word for word, _ in model.vectors.similar(words[0], 3)} <= set(words)


@pytest.mark.parametrize("options", [{"rate": 0.1}, {"window": 30}, {"loss": "hierarchical"}])
@pytest.mark.parametrize("cls", [firth.SkipGram, firth.Subword])
def test_common_words_do_not_blow_up(cls, options):
    model = cls(sample=0, epochs=5, threads=1, **options).fit(corpus(3000))
    assert np.linalg.norm(model.vectors.matrix, axis=1).max() < 10


def test_every_kind_of_source_gives_the_same_model(tmp_path, monkeypatch):
    texts = corpus(60)
    expected, raw = firth.SkipGram(epochs=2, **SMALL).fit(texts).vectors, "\n".join(texts).encode()
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 100)  # and on disk as in memory
    (tmp_path / "folder" / "deep").mkdir(parents=True)
    (tmp_path / "folder" / "a.txt").write_text("\n".join(texts[:20]))
    (tmp_path / "folder" / "deep" / "b.txt").write_text("\n".join(texts[20:]))
    (tmp_path / "folder" / ".hidden").write_text("not this")
    (tmp_path / "table.csv").write_text(
        "\n".join(["id,text", *(f"{i},{t}" for i, t in enumerate(texts))])
    )
    packed = {
        "plain": raw,
        "g": gzip.compress(raw),
        "b": bz2.compress(raw),
        "x": lzma.compress(raw),
    }
    packed |= {"crlf": raw.replace(b"\n", b"\r\n"), "wide": raw.decode().encode("utf-16")}
    for name, data in packed.items():
        (tmp_path / name).write_bytes(data)
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.writestr("inner.txt", raw)
    sources = [tmp_path / name for name in [*packed, "folder", "table.csv", "z.zip"]]
    sources += [
        str(tmp_path / "plain"),
        [tmp_path / "plain"],
        iter(texts),
        np.array(texts),
        map(str.split, texts),
    ]
    for source in sources:
        vectors = firth.SkipGram(epochs=2, **SMALL).fit(source).vectors
        assert vectors.keys == expected.keys, source
        np.testing.assert_array_equal(vectors.matrix, expected.matrix, str(source))


def test_a_very_long_line_is_used_to_its_end(tmp_path):
    ending = " ".join(corpus(900))
    (tmp_path / "line").write_text("padding words " * 120_000 + ending)
    vectors = firth.SkipGram(epochs=10, min_count=1, **SMALL).fit(tmp_path / "line").vectors
    assert set(vectors) == {"padding", "words", *ending.split()}  # and none was cut in two
    assert vectors.similar("cat", 1)[0][0] in TOPICS["animals"]


@every_model
def test_thirty_words_train_to_finite_values(cls):
    model = cls().fit([THIRTY])
    assert len(model._words) == 30
    assert np.isfinite([*model.vectors.matrix.ravel(), *model.losses_]).all()
    with pytest.raises(firth.FirthError, match="Lower min_count="):
        cls(min_count=5).fit([THIRTY])


@every_model
@pytest.mark.parametrize("texts", [[], ["", " \n"], ["?!"]])
def test_an_empty_corpus_is_an_error(cls, texts):
    with pytest.raises(firth.FirthError, match="no words"):
        cls().fit(texts)


@every_model
def test_divergence_is_reported_and_leaves_the_model_as_it_was(cls):
    model = cls(epochs=3, **SMALL).fit(corpus())
    before = model.vectors.matrix.copy()
    with pytest.raises(firth.FirthError, match=r"diverged.*rate="):
        model.set_params(rate=1e4).update(corpus())
    np.testing.assert_array_equal(model.vectors.matrix, before)


@every_model
def test_resuming_gives_the_bytes_of_an_unbroken_run(cls, tmp_path, monkeypatch):
    options, checkpoint, save = {"epochs": 4, **SMALL}, tmp_path / "checkpoint", Checkpoint.save
    cls(**options).fit(corpus()).save(tmp_path / "whole")

    def stop_after_two(self, losses, arrays):
        save(self, losses, arrays)
        if len(losses) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", stop_after_two)
        cls(**options).fit(corpus(), checkpoint=checkpoint)
    with pytest.raises(firth.FirthError, match="other text"):
        cls(**options).fit(corpus(seed=1), checkpoint=checkpoint, resume=True)
    with pytest.raises(firth.FirthError, match="window"):
        cls(**options, window=3).fit(corpus(), checkpoint=checkpoint, resume=True)
    notes = []
    monkeypatch.setattr(progress, "note", notes.append)
    cls(**options).fit(corpus(), checkpoint=checkpoint, resume=True).save(tmp_path / "resumed")
    assert [note[:9] for note in notes if note.startswith("epoch")] == ["epoch 3/4", "epoch 4/4"]
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


@every_model
def test_the_padding_of_one_processor_does_not_reach_another(cls, tmp_path, monkeypatch):
    options, checkpoint = {"epochs": 3, "dim": 20, "threads": 1}, tmp_path / "checkpoint"
    for lanes, resume in [(16, False), (8, True)]:
        monkeypatch.setattr(Predictive, "_lanes", staticmethod(partial(int, lanes)))
        model = cls(**options).fit(corpus(), checkpoint=checkpoint, resume=resume)
        model.save(tmp_path / str(lanes))
    assert (tmp_path / "8").read_bytes() == (tmp_path / "16").read_bytes()


def test_a_large_checkpoint_waits_until_there_is_enough_to_lose(tmp_path, monkeypatch):
    saved, clock = [], itertools.count()
    monkeypatch.setattr(Checkpoint, "save", lambda _, losses, __: saved.append(len(losses)))
    monkeypatch.setattr(base, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(base, "_LARGE_CHECKPOINT", 0)
    monkeypatch.setattr(base, "_CHECKPOINT_PACE", 1500)  # so 29 words take 2.5 ticks
    firth.SkipGram(epochs=9, dim=16).fit(corpus(), checkpoint=tmp_path / "checkpoint")
    assert saved == [1, 4, 7]


@pytest.mark.parametrize(
    "model",
    [
        firth.SkipGram(sample=0),
        firth.CBOW(sample=0, loss="hierarchical"),
        firth.Subword(sample=0),
        firth.GloVe(),
    ],
    ids=repr,
)
def test_continued_training_adds_words_and_keeps_the_old(model, tmp_path):
    model.set_params(epochs=20, **SMALL).fit(corpus() + MIXED).save(tmp_path / "m")
    saved, loaded = (tmp_path / "m").read_bytes(), firth.load(tmp_path / "m")
    new = [text.replace("cat", "lynx") for text in corpus(seed=2) + MIXED if "hammer" not in text]
    vectors = loaded.update(new).vectors
    assert vectors.keys == [*model.vectors.keys, "lynx"]
    assert vectors.similar("lynx", 1)[0][0] in TOPICS["animals"]
    assert vectors.similar("hammer", 1)[0][0] in TOPICS["tools"]
    assert (tmp_path / "m").read_bytes() == saved
    with pytest.raises(firth.FirthError, match="dim is 12"):
        loaded.set_params(dim=20).update(new)


@every_model
def test_phrases_are_found_and_saved_in_the_tokenizer(cls, tmp_path):
    texts = [text.replace("cat", "Guinea Pig") for text in corpus()]
    cls(phrases=True, epochs=2, **SMALL).fit(texts).save(tmp_path / "m")
    model = firth.load(tmp_path / "m")
    assert [word for word in model._words if "_" in word or "pig" in word] == ["guinea_pig"]
    assert model.encode(["a guinea pig"]).tolist() == model.encode(["a guinea_pig"]).tolist()


def test_subwords_give_a_vector_to_an_unseen_word():
    model = firth.Subword(sample=0, epochs=20, **SMALL).fit(corpus())
    assert "rabbits" not in model.vectors
    assert model.vectors.similar("rabbits", 1)[0][0] in TOPICS["animals"]
    assert model.describe()["options"]["buckets"] < 5000


def test_glove_cells_are_distance_weighted_counts():
    model, texts, expected = (
        firth.GloVe(window=3, min_count=1, x_max=4)._fresh(),
        corpus(40),
        Counter(),
    )
    pairs, values = model._cells(model._read(texts, False))
    for words in map(str.split, texts):
        for i, word in enumerate(words):
            for j in set(range(max(0, i - 3), min(len(words), i + 4))) - {i}:
                expected[word, words[j]] += 1 / abs(i - j)
    counts = np.array([expected[model._words[i], model._words[j]] for i, j in pairs])
    assert 2 * len(pairs) - (pairs[:, 0] == pairs[:, 1]).sum() == len(expected)
    np.testing.assert_allclose(
        values.T, [np.log(counts), np.minimum(counts / 4, 1) ** 0.75], atol=1e-5
    )


def test_glove_steps_equal_a_numpy_reference():
    rng = np.random.default_rng(0)
    vectors, biases = rng.normal(0, 0.3, (2, 6, 16)), rng.normal(0, 0.3, (2, 6))
    squares, bias_squares = np.ones_like(vectors), np.ones_like(biases)

    def packed(side):
        return np.column_stack([vectors[side], squares[side], biases[side], bias_squares[side]])

    matrices = [padded_copy(packed(side)) for side in (0, 1)]
    pairs, values = rng.integers(0, 6, (50, 2), np.int32), rng.random((50, 2), np.float32)
    loss, expected = kernels.glove.fit_cells(*matrices, pairs, values, 0, np.float32(0.05)), 0
    for cell, (log_count, weight) in zip(pairs, values, strict=True):
        at = [0, 1], cell
        error = vectors[at][0] @ vectors[at][1] + biases[at].sum() - log_count
        expected += weight * error**2 / 2
        steps = 0.05 * weight * error * vectors[at][::-1]
        vectors[at] -= steps / np.sqrt(squares[at])
        biases[at] -= 0.05 * weight * error / np.sqrt(bias_squares[at])
        squares[at] += steps**2
        bias_squares[at] += (0.05 * weight * error) ** 2
    assert loss == pytest.approx(expected, rel=1e-4)
    for side in (0, 1):
        np.testing.assert_allclose(matrices[side][:, :34], packed(side), atol=1e-5)


@pytest.mark.parametrize("mode", ["dbow", "dm", "dm-concat"])
def test_doc2vec_finds_documents_on_the_same_topic(mode):
    texts, labels = labelled(150, length=25)
    texts = [text.replace(" ", " of ") for text in texts]  # so that neighbours tell nothing
    ids = [f"{label}-{i}" for i, label in enumerate(labels)]
    model = firth.Doc2Vec(
        mode=mode, window=5 if mode == "dbow" else 1, sample=0, epochs=30, **SMALL
    ).fit(texts, ids=ids)
    weights = {name: matrix.copy() for name, matrix in model._weights.items()}
    found = [
        (m, label)
        for text, label in zip(*labelled(30, 5, 25), strict=True)
        for m in model.similar(text.replace(" ", " of "), 5)
    ]
    assert np.mean([match.id.startswith(label) for match, label in found]) > 0.6  # chance is 1/3
    assert all(match.text == texts[ids.index(match.id)] for match, _ in found)
    for name, matrix in weights.items():
        np.testing.assert_array_equal(model._weights[name], matrix)


def test_documents_keep_their_ids_and_places(tmp_path):
    (tmp_path / "docs.csv").write_text("id,text\n007,cat dog\nb,\nc,plum pear\n")
    with pytest.warns(firth.FirthWarning, match=r"1 document \('b'\)"):
        model = firth.Doc2Vec(**SMALL).fit(tmp_path / "docs.csv")
    assert model.vectors.keys == ["007", "b", "c"]
    assert not model.vectors["b"].any()
    old = model.vectors["c"]
    model.update(["saw drill"])
    assert (model.text("4"), model.vectors["c"].tolist()) == ("saw drill", old.tolist())
    with pytest.raises(firth.FirthError, match="repeated: 'c'"):
        model.update(["cat"], ids=["c"])
