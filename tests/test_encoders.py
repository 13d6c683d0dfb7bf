"""ELMo, skip-thought and CoVe, and the models that they feed."""

from pathlib import Path

import numpy as np
import pytest
import sacrebleu
import torch
from jobs import SMALL_ENCODER
from toys import TOPICS, corpus, labelled, passages, tagged, translations

import firth
from firth import nn
from firth.data.readers.parallel import parallel_text
from firth.text.words import Words

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
SMALL = SMALL_ENCODER | {"threads": 1}
SENTENCE = ["cat", "dog", "horse", "sheep", "goat"]


@pytest.fixture(scope="module")
def elmo():
    return firth.ELMo(examples=500, **SMALL, filters="8,8,8").fit(passages())


@pytest.fixture(scope="module")
def cove():
    return firth.CoVe(**SMALL).fit(*translations())


def queries(model, words):
    """From which each direction predicts each word, in the order of the sentence."""
    with model._as_trained()._scoring() as network:
        batch = model._inputs(Words.of([words, SENTENCE * 2])).padded(np.arange(2))
        written = network(nn.runtime.placed(batch, torch.device("cpu")))
    ahead, behind = (written[way][0][: len(words)].numpy() for way in ("forward", "backward"))
    return ahead, behind[::-1]


@pytest.mark.parametrize("place", range(len(SENTENCE)))
def test_neither_direction_sees_the_word_that_it_predicts(elmo, place):
    changed = [*SENTENCE[:place], "plum", *SENTENCE[place + 1 :]]
    ahead, behind = (
        np.abs(before - after).max(axis=1) > 1e-5
        for before, after in zip(queries(elmo, SENTENCE), queries(elmo, changed), strict=True)
    )
    assert ahead.tolist() == [i > place for i in range(len(SENTENCE))]
    assert behind.tolist() == [i < place for i in range(len(SENTENCE))]


def test_perplexity_is_near_that_of_the_source_and_not_below_it(elmo):
    """Four words and an end: one of three topics, and one of its eight words each time."""
    least, figures = (3 * 8**4) ** (1 / 5), elmo.perplexity(passages(seed=1))
    assert figures["count"] == 60 * 3 * 5
    for way in ("forward", "backward"):
        assert 0.98 * least < figures[f"{way}_perplexity"] < 1.4 * least


def test_only_the_upper_layers_depend_on_context(elmo):
    first, second, unseen = elmo.encode_words([["cat", "dog"], ["plum", "dog"], ["dogge"]])
    assert first.shape == (2, 3, 32)
    assert (np.abs(first[1] - second[1]).max(axis=1) > 1e-4).tolist() == [False, True, True]
    assert unseen.any()


def test_a_word_is_compared_as_each_text_uses_it(elmo):
    among = ["plum pear file apple", "cat dog", "saw drill file clamp"]
    found = elmo.similar("hammer chisel file pliers", among=among, word="file")
    assert [text for text, _ in found] == [among[2], among[0]]


def test_the_paper_preset_has_the_published_sizes():
    model, _ = firth.ELMo(preset="paper", highways=1)._settled(["a b"])
    assert (model.dim, model.hidden, model.highways) == (512, 4096, 1)
    assert sum(map(int, model.filters.split(","))) == 2048


def test_no_sentence_has_a_neighbour_in_another_document(monkeypatch):
    pairs, padded = set(), nn.thought.Passages.padded

    def watched(data, rows):
        batch = padded(data, rows)
        for side in ("previous", "next"):
            found, words = getattr(batch, side)
            own = batch.sentences.ids[found, 0, 0]
            pairs.update(
                (a, side, b) for a, b in zip(own, words.ids[:, :1, 0].ravel(), strict=True)
            )
        return batch

    monkeypatch.setattr(nn.thought.Passages, "padded", watched)
    model = firth.SkipThought(**SMALL | {"epochs": 1}).fit(["a\nb\nc", "d", "e\nf\n\ng\nh"])
    names = ["", *model._units.words.names]
    for side, wanted in (("next", "ab bc ef gh"), ("previous", "ba cb fe hg")):
        assert {names[a] + names[b] for a, s, b in pairs if s == side} == set(wanted.split())
    with pytest.raises(firth.FirthError, match="No document has two sentences"):
        firth.SkipThought(**SMALL).fit(["a b", "c d"])


def test_widening_maps_new_words_to_where_their_likes_are(tmp_path):
    model = firth.SkipThought(**SMALL | {"dim": 8}).fit(passages())
    own, turn = model.embeddings_, np.random.default_rng(0).normal(size=(8, 12))
    vectors = firth.Vectors([*own.keys, "Kitten"], np.vstack([own.matrix, own["cat"]]) @ turn)
    before = model.encode(["cat dog", "kitten dog"])
    model.widen(vectors).save(tmp_path / "m")
    after = firth.load(tmp_path / "m").encode(["cat dog", "kitten dog"])
    assert np.abs(before[0] - before[1]).max() > 0.05
    np.testing.assert_allclose(after, before[[0, 0]], atol=0.01)


def test_cove_joins_word_vectors_to_the_encoders_states(cove):
    (first, second), dim = cove.encode_words([["plum", "pear"], ["grape", "pear"]]), cove.dim
    assert first.shape == (2, 1, dim + 2 * cove.hidden)
    ratio = first[1, 0, :dim] / cove.embeddings_["pear"]
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-4)
    assert np.abs(first[1, 0, dim:] - second[1, 0, dim:]).max() > 0.01


def test_cove_translates_and_gives_sacrebleus_figure(cove, run, ask):
    sources, targets = translations(30, seed=2)
    targets = [text if i % 3 else f"{text} mulp" for i, text in enumerate(targets)]
    for name, lines in (("a.en", sources), ("a.xx", targets)):
        Path(name).write_text("\n".join(lines) + "\n")
    cove.save("m")
    said = run("predict", "m", "a.en").stdout.splitlines()
    assert [row["translation"] for row in ask("predict", "m", "a.en")] == said
    (figures,) = ask("evaluate", "m", "a.en", "a.xx")
    assert 50 < figures["bleu"] == pytest.approx(sacrebleu.corpus_bleu(said, [targets]).score)


def test_files_of_unequal_length_are_an_error_with_both_counts(run):
    Path("a.en").write_text("a\nb\nc\n")
    Path("a.de").write_text("x\ny\n")
    said = run("train", "cove", "a.en", "a.de", "-o", "m", status=2).stderr
    assert "3 lines in a.en and 2 in a.de" in said
    Path("a.de").write_text("x\ny\nz\n\n \n")
    assert parallel_text("a.en", "a.de") == (["a", "b", "c"], ["x", "y", "z"])


@pytest.mark.parametrize("name", ["elmo", "cove"])
def test_the_commands_take_an_encoder(name, request, run, ask):
    model = request.getfixturevalue(name)
    model.save("m")
    run("encode", "m", EXAMPLES / "new.txt", "-o", "x.npy")
    lines = (EXAMPLES / "new.txt").read_text().splitlines()
    np.testing.assert_allclose(np.load("x.npy"), model.encode(lines), atol=1e-5)
    rated = [f"plum pear\tplum {w} {w} {w}\t{score}" for w, score in [("pear", 5), ("saw", 1)] * 2]
    Path("pairs.tsv").write_text("\n".join(rated))
    assert ask("evaluate", "m", "pairs.tsv")[0]["spearman"] > 0.8
    (words,) = ask("similar", "m", "plum")
    if name == "cove":
        assert "keeps no texts" in run("similar", "m", "plum pear", status=2).stderr
        return
    (texts,) = ask("similar", "m", "plum pear", "-k", 3)
    assert all(" " not in row["key"] for row in words["neighbours"])
    assert all({*row["key"].split()} <= {*TOPICS["fruit"]} for row in texts["neighbours"])


@pytest.mark.parametrize(
    "name", ["AutoClassifier", "SVM", "FastTextClassifier", "MLPClassifier", "CNNClassifier"]
)
def test_an_encoder_tells_a_classifier_of_words_that_it_never_saw(name, elmo, tmp_path):
    def texts(part):
        rng = np.random.default_rng(0)
        return [" ".join(rng.choice(words[part], 4)) for words in [*TOPICS.values()] * 30]

    labels, cls = [*TOPICS] * 30, getattr(firth, name)
    quick = {"epochs": 15, "rate": 0.01} if "NN" in name or "MLP" in name else {}
    cls(encoder=elmo, threads=1, **quick).fit(texts(slice(5)), labels).save(tmp_path / "m")
    assert firth.load(tmp_path / "m").score(texts(slice(5, 8)), labels) > 0.8


@pytest.mark.parametrize("method", ["crf", "bilstm"])
def test_an_encoder_tells_a_tagger_of_words_that_it_never_saw(method, elmo, tmp_path):
    def sentences(part):
        rng = np.random.default_rng(0)
        rows = [(rng.choice(w[part], 4).tolist(), [t] * 4) for t, w in [*TOPICS.items()] * 30]
        return zip(*rows, strict=True)

    quick = {"epochs": 15, "rate": 0.01} if method == "bilstm" else {}
    tagger = firth.Tagger(method=method, encoder=elmo, threads=1, **quick)
    tagger.fit(*sentences(slice(5))).save(tmp_path / "m")
    loaded = firth.load(tmp_path / "m")
    assert loaded.score(*sentences(slice(5, 8))) > 0.8
    if method == "bilstm":
        weights = loaded.describe()["layer_weights"]
        assert sum(weights) == pytest.approx(1, abs=1e-3)
        assert len(set(weights)) == 3


def test_word_vectors_are_no_encoder_for_a_model_that_reads_each_word():
    vectors = firth.SkipGram(dim=4, epochs=1).fit(corpus(30)).vectors
    for cls, data in ((firth.CNNClassifier, labelled()), (firth.Tagger, tagged(20))):
        with pytest.raises(firth.FirthError, match="vectors="):
            cls(encoder=vectors).fit(*data)
