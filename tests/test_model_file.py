import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from jobs import SAVED, output
from toys import corpus, labelled

import firth
from firth import catalog
from firth.core import mapped, modelfile

FIXTURES = Path(__file__).parent / "fixtures"


def expectations(folder):
    files = (json.loads(path.read_text()) for path in folder.glob("expected*.json"))
    return {name: expected for file in files for name, expected in file.items()}


def forged(path, kind, state):
    """A file with good checksums around any state."""
    modelfile.write(path, SimpleNamespace(kind=kind, _pack=lambda: state), durable=False)
    return path


def arrays_in(state):
    for key in state if isinstance(state, dict) else range(len(state)):
        if isinstance(state[key], np.ndarray):
            yield state, key
        elif isinstance(state[key], dict | list):
            yield from arrays_in(state[key])


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.firth")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_from_every_release_give_what_they_gave(path):
    """Never write these fixtures again: a new format gets a new folder."""
    expected = expectations(path.parent)[path.stem]
    model, inputs = firth.load(path, verify=True), expected["inputs"]
    if "labels" in expected:
        assert list(model.predict(inputs)) == expected["labels"]
    if "outputs" not in expected:  # tags or text
        return
    found = output(model, inputs)
    np.testing.assert_allclose(found, expected["outputs"], atol=1e-3)


def test_every_kind_has_a_fixture_in_the_current_format():
    paths = (FIXTURES / f"format-{modelfile.FORMAT}").glob("*.firth")
    assert {firth.load(path).kind for path in paths} == set(catalog.kinds())


def test_it_is_safetensors_with_every_option_resolved(tmp_path):
    firth.SkipGram(dim=8).fit(corpus(40)).save(tmp_path / "m")
    with safetensors.safe_open(tmp_path / "m", "numpy") as file:
        options = json.loads(file.metadata()["firth"])["root"]["options"]
        assert file.get_tensor("/weights/inputs").shape == (29, 8)
    assert options.keys() == firth.SkipGram().get_params().keys() - {"threads"}
    assert None not in options.values()


def test_a_transposed_matrix_is_not_scrambled(tmp_path):
    matrix = np.arange(6, dtype=np.float32).reshape(3, 2).T
    firth.Vectors("ab", matrix).save(tmp_path / "m")
    np.testing.assert_array_equal(firth.load(tmp_path / "m").matrix, matrix)


def test_any_damage_is_noticed_or_harmless(classifier, tmp_path):
    classifier.save(tmp_path / "m")
    whole = (tmp_path / "m").read_bytes()
    for at in np.random.default_rng(0).integers(0, len(whole), 300).tolist():
        for damaged in (
            whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :],
            whole[:at],
        ):
            (tmp_path / "bad").write_bytes(damaged)
            try:
                found = firth.load(tmp_path / "bad").predict_proba(["cat"])
            except firth.FirthError:
                continue
            assert found.tolist() == classifier.predict_proba(["cat"]).tolist()


def test_a_large_array_is_checked_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(modelfile, "QUICK_CHECK_BYTES", 100)
    firth.Vectors("ab", np.full((2, 99), 1.5)).save(path := tmp_path / "m")
    path.write_bytes(
        path.read_bytes().replace(np.float32(1.5).tobytes(), np.float32(2).tobytes(), 1)
    )
    assert firth.load(path)["a"][0] == 2
    with pytest.raises(firth.FirthError, match="checksum"):
        firth.load(path, verify=True)


@pytest.mark.parametrize(
    "name",
    [
        "svm",
        "memory-based",
        "linear",
        "subword",
        "doc2vec",
        "glove",
        "attribution",
        "verification",
        "siamese",
        "han",
        "memory-network",
        "tagger-vectors",
        "index",
        "zero-shot",
    ],
)
def test_wrong_shapes_are_refused_before_a_kernel_sees_them(name, tmp_path):
    model = firth.load(SAVED[name])
    state = model._pack()
    for holder, key in list(arrays_in(state)):
        if len(sound := holder[key]) and key not in ("fingerprints", "sketches", "definition"):
            holder[key] = sound[:-1]
            with pytest.raises(firth.FirthError, match="damaged"):
                firth.load(forged(tmp_path / "m", model.kind, state))
            holder[key] = sound


def test_an_index_out_of_range_is_refused(tmp_path):
    state = firth.SVM().fit(*labelled(30))._pack()
    state["scorer"]["blend"][0]["support"]["columns"][3] = 10**6
    with pytest.raises(firth.FirthError, match="index is out of range"):
        firth.load(forged(tmp_path / "m", "svm", state))


def test_a_file_cannot_name_code(tmp_path):
    with pytest.raises(firth.FirthError, match="does not know"):
        firth.load(forged(tmp_path / "m", "os.system", {}))


def test_a_newer_format_asks_for_an_upgrade(classifier, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(modelfile, "FORMAT", modelfile.FORMAT + 1)
        classifier.save(tmp_path / "m")
    with pytest.raises(firth.FirthError, match="Upgrade firth"):
        firth.load(tmp_path / "m")


def test_a_failed_save_leaves_the_old_file_and_no_litter(classifier, tmp_path, monkeypatch):
    def fill_the_disk(arrays, manifest):
        yield b"half"
        # What a killed save would leave.
        (draft,) = {path.name for path in tmp_path.iterdir()} - {"m"}
        assert re.fullmatch(r"\.m\.\w+\.tmp", draft)
        raise OSError(28, "No space left on device")

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr(modelfile, "_serialized", fill_the_disk)
    with pytest.raises(firth.FirthError, match="No space left"):
        classifier.save(tmp_path / "m", overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m": "old"}


def test_a_saved_file_has_the_usual_permissions(classifier, tmp_path):
    classifier.save(tmp_path / "m")
    (tmp_path / "other").touch()
    assert (tmp_path / "m").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_loaded_model_keeps_its_answers_when_its_file_is_written_over(classifier, tmp_path):
    classifier.save(path := tmp_path / "m")
    loaded, texts = firth.load(path), ["cat dog", "plum pear"]
    path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(loaded.predict_proba(texts), classifier.predict_proba(texts))


def test_mapped_vectors_notice_that_their_file_was_written_over(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "LEAST_BYTES", 0)
    firth.Vectors(["a", "b"], np.eye(2)).save(path := tmp_path / "m")
    loaded = firth.load(path)
    assert loaded["b"].tolist() == [0, 1]
    path.write_bytes(b"")
    for use in (lambda: loaded["b"], lambda: loaded.encode(["a"]), lambda: loaded.similar("a")):
        with pytest.raises(firth.FirthError, match="written over"):
            use()
