"""Static tables: those that firth distils, and model2vec's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from tokenizers import Tokenizer
from toys import base, corpus, labelled, tagged, write_table

import firth
from firth.encode.static.lookup import Lookup
from firth.pretrained.hub import Source
from firth.pretrained.transformer import Transformer
from firth.vectors.search import unit


@pytest.fixture(scope="module")
def static():
    return firth.StaticEncoder(base=base()).fit([*corpus(), "the zebra", "a zebra", "zebra"])


def test_words_are_cut_as_the_encoders_own_tokenizer_cuts_them():
    pieces = Transformer.open(Source.find(base())).pieces
    lookup, texts = Lookup.of(pieces, []), ["The CATS saw a zebra.", "", "未知 plum", "Élan\tport"]
    rows = lookup.rows(texts)
    for i, text in enumerate(texts):
        ids = pieces.tokenizer.encode(text, add_special_tokens=False).ids
        expected = [row for row in lookup.piece_rows[ids] if row >= 0]
        assert rows.take(np.array([i])).ids[:, 0].tolist() == expected


def test_its_cosines_follow_the_encoders(static):
    texts = corpus(60, seed=1)
    theirs = firth.Pretrained(base()).encode(texts)
    theirs, ours = unit(theirs - theirs.mean(axis=0)), static.encode(texts)
    pairs = np.triu_indices(60, 1)
    assert np.corrcoef((ours @ ours.T)[pairs], (theirs @ theirs.T)[pairs])[0, 1] > 0.95


def test_a_corpus_adds_its_words_and_phrases(static, ask):
    assert "zebra" in static.vectors and static.describe()["phrases"] > 100
    [facts] = ask("train", "static", "--base", base(), "-o", "m")
    assert "zebra" not in firth.read_vectors("m") and not facts["phrases"]


def test_it_works_wherever_an_encoder_does(static, run, ask):
    static.save("static.firth")
    write_table(Path("data.csv"), *labelled())
    [facts] = ask("train", "linear", "data.csv", "--encoder", "static.firth", "-o", "m")
    assert facts["encoder"]["model"] == "static"
    run("encode", "static.firth", "data.csv", "-o", "x.npy")
    np.testing.assert_array_equal(np.load("x.npy"), static.encode(labelled()[0]))
    assert firth.similar(static, "cat", 1, among=["a plum", "a cat"])[0].key == "a cat"
    assert firth.Tagger(vectors=static.vectors).fit(*tagged()).score(*tagged(20, seed=1)) > 0.9


@pytest.mark.parametrize("normalize", [True, False])
def test_a_model2vec_folder_gives_the_mean_of_its_known_pieces(normalize, run):
    Path("table").mkdir()
    tokenizer = Tokenizer.from_file(shutil.copy(Path(base(), "tokenizer.json"), "table"))
    rng, size = np.random.default_rng(0), tokenizer.get_vocab_size()
    table, weights = rng.normal(size=(size, 8)).astype(np.float16), rng.random(size)
    safetensors.numpy.save_file(
        {"embeddings": table, "weights": weights}, "table/model.safetensors"
    )
    config = {"model_type": "model2vec", "normalize": normalize}
    Path("table/config.json").write_text(json.dumps(config))
    ids = [tokenizer.token_to_id(piece) for piece in ("the", "cat", "##s")]
    expected = (table[ids] * weights[ids, None]).mean(axis=0, keepdims=True)
    run("encode", "table", "-", "-o", "x.npy", stdin="The cats 未")
    np.testing.assert_allclose(
        np.load("x.npy"), unit(expected) if normalize else expected, atol=1e-5
    )
    firth.load("table").save("table.firth")
    long, cut = firth.load("table.firth").encode(["the " * 512 + "cat " * 99, "the"])
    np.testing.assert_allclose(long, cut, atol=1e-4)
