"""Encoders that others trained: mostly a tiny BERT in a folder, and once a real one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from sentence_transformers import SentenceTransformer
from toys import corpus, labelled, transformer, write_table

import firth
from firth.pretrained import hub
from firth.pretrained.backends import Backend

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return transformer(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def encoder(folder):
    return firth.Pretrained(folder)


def test_it_encodes_as_sentence_transformers_does(encoder, folder):
    texts = [" ".join(text.split()[: 1 + i % 9]) for i, text in enumerate(corpus(100))]
    expected = SentenceTransformer(str(folder), device="cpu").encode(texts)
    np.testing.assert_allclose(encoder.encode(texts), expected, atol=1e-5)
    assert not encoder.encode(["", " ", None]).any()
    assert encoder.encode(["\ud800 cat"]).any()


def test_every_part_of_a_long_text_counts(encoder):
    words = ["cat"] * 100
    changed = [" ".join([*words[:i], "plum", *words[i + 1 :]]) for i in range(100)]
    whole, *others = encoder.encode([" ".join(words), *changed])
    assert np.abs(others - whole).max(axis=1).min() > 1e-3


def test_a_word_has_the_mean_of_its_pieces(encoder, folder):
    model = SentenceTransformer(str(folder), device="cpu").eval()
    with torch.no_grad():
        inputs = model.tokenizer("the cats saw", return_tensors="pt")
        _, the, cat, s, saw, _ = model.transformers_model(**inputs).last_hidden_state[0].numpy()
    found, long = encoder.encode_words([["the", "cats", "saw"], ["cats"] * 50])
    np.testing.assert_allclose(found[:, -1], [the, (cat + s) / 2, saw], atol=1e-5)
    assert long.any(axis=2).all()


def test_a_search_encodes_each_text_once(encoder, monkeypatch):
    seen, encode = [], Backend.encode
    monkeypatch.setattr(Backend, "encode", lambda m, texts: seen.extend(texts) or encode(m, texts))
    texts, labels = labelled()
    firth.AutoClassifier(encoder=encoder).fit(texts, labels)
    assert sorted(seen) == sorted(set(texts))


def test_a_model_pins_its_encoder_or_holds_it_whole(run, ask, folder):
    write_table(Path("data.csv"), *labelled())
    shutil.copytree(folder, "bert")
    for name, flags in (("pinned", []), ("whole", ["--bundle"])):
        run("train", "linear", "data.csv", "--encoder", "bert", "-o", name, *flags)
    expected = ask("predict", "pinned", "data.csv")
    Path("bert/config.json").write_text(Path("bert/config.json").read_text() + " ")
    assert "has changed" in run("predict", "pinned", "data.csv", status=2).stderr
    shutil.rmtree("bert")
    assert "has gone" in run("predict", "pinned", "data.csv", status=2).stderr
    assert ask("predict", "whole", "data.csv") == expected


def test_code_that_comes_with_an_encoder_is_never_run(run, folder):
    shutil.copytree(folder, "bert")
    config = json.loads(Path("bert/config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}
    Path("bert/config.json").write_text(json.dumps(config))
    Path("bert/own.py").write_text(f"open({str(Path('ran').resolve())!r}, 'w')")
    assert "never runs" in run("encode", "bert", "-", "-o", "x.npy", stdin="cat", status=2).stderr
    assert not Path("ran").exists()


def test_little_data_brings_a_suggestion_and_no_download(run, monkeypatch):
    monkeypatch.setattr("firth.pretrained.hub.download", lambda *_: pytest.fail("downloaded"))
    write_table(Path("data.csv"), *labelled())
    assert f"--encoder {MINILM}" in run("train", "classifier", "data.csv", "-o", "m").stderr
    said = run("train", "linear", "data.csv", "--encoder", "models/x.firth", "-o", "m", status=2)
    assert "models/x.firth" in said.stderr


def test_an_encoder_from_the_hub_knows_what_the_data_does_not(minilm, tmp_path):
    firth.LinearClassifier(encoder=minilm).fit(*labelled(length=2)).save(tmp_path / "m")
    model = firth.load(tmp_path / "m")
    assert len(model.describe()["encoder"]["revision"]) == 40
    assert list(model.predict(["zebra", "kiwi mango", "screwdriver"])) == [
        "animals",
        "fruit",
        "tools",
    ]


def test_a_prompt_is_applied_saved_and_counted(folder, tmp_path):
    shutil.copytree(folder, own := tmp_path / "bert")
    peer = SentenceTransformer(str(own), prompts={"query": "near a "}, default_prompt_name="query")
    peer.save(str(own))
    np.testing.assert_allclose(
        firth.Pretrained(own).encode(["cat"]), peer.encode(["cat"]), atol=1e-5
    )
    firth.Pretrained(own, prompt="with the ").save(tmp_path / "m")
    given = firth.load(tmp_path / "m")
    np.testing.assert_allclose(
        given.encode(["cat"]), peer.encode(["cat"], prompt="with the "), atol=1e-5
    )
    full, changed = given.encode([f"{'cat ' * 21}{last}" for last in ("cat", "plum")])
    assert np.abs(full - changed).max() > 1e-3


@pytest.mark.parametrize(
    "use", [firth.Pretrained, lambda path: firth.StaticEncoder(base=path).fit()]
)
def test_weights_that_are_not_the_networks_are_refused(use, folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    weights = safetensors.numpy.load_file(path := tmp_path / "model.safetensors")
    safetensors.numpy.save_file(
        {k.replace("layer.1", "other"): w for k, w in weights.items()}, path
    )
    with pytest.raises(firth.FirthError, match="weights"):
        use(str(tmp_path))


def test_a_partial_cache_is_completed_and_a_changed_one_refused(minilm, tmp_path, monkeypatch):
    current = hub.download(MINILM, None)
    whole = current.parent.parent
    shutil.copytree(whole, own := tmp_path / whole.name, symlinks=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    snapshot = own / "snapshots" / current.name
    (snapshot / "modules.json").unlink()
    firth.Pretrained(MINILM).save(tmp_path / "m")
    assert np.linalg.norm(firth.load(tmp_path / "m").encode(["a cat"])) == pytest.approx(1)
    pooling = snapshot / "1_Pooling" / "config.json"
    pooling.write_text(pooling.read_text().replace("false", "true ", 1))
    with pytest.raises(firth.FirthError, match=r"differs in '1_Pooling/config\.json'"):
        firth.load(tmp_path / "m").encode(["a cat"])
