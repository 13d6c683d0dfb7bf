import bz2
import json
import pickle
import subprocess
import sys
import warnings
import zipfile

import fasttext
import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from toys import labelled, multilabelled

import firth

UNSEEN = ["unseenword", "naïvetés", "преступлениями", "中文字", "a"]
SENTENCES = [
    "The quick brown fox jumps over the lazy dog",
    "Der Zug fährt um acht Uhr ab.",
    "这是一个很好的问题",
    "a  fine , moving\tfilm __label__x but </s> dull",
    "cat hammer plum zzz the saw",
    "",
]


def test_every_awkward_file(shared):
    cases = json.loads((shared / "inputs" / "expected.json").read_text())
    cases = {
        shared / "inputs" / name: case
        for name, case in cases.items()
        if name.startswith("vectors/")
    }
    assert cases
    for path, case in cases.items():
        if "error" in case:
            with pytest.raises(firth.FirthError) as error:
                firth.read_vectors(path)
            assert all(part in str(error.value).replace(str(path), "") for part in case["error"]), (
                path
            )
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            vectors = firth.read_vectors(path)
        said = " ".join(str(warning.message) for warning in caught).replace(str(path), "").lower()
        assert all(part in said for part in case.get("warning", ())), path
        assert (len(vectors), vectors.dim) == (case["count"], case["dim"]), path
        for check in case["checks"]:
            key = check.get("key") or bytes.fromhex(check["key_hex"]).decode(
                errors="surrogateescape"
            )
            np.testing.assert_allclose(vectors[key], check["values"], atol=1e-6)


@pytest.mark.parametrize(
    "name", ["word2vec_text.txt", "word2vec_binary.bin", "glove_50d_head.txt", "lee_fasttext.vec"]
)
def test_reads_what_gensim_reads(shared, name):
    path = shared / "data" / "formats" / name
    peer = KeyedVectors.load_word2vec_format(
        path, binary=name.endswith("bin"), no_header="glove" in name
    )
    vectors = firth.read_vectors(path)
    assert vectors.keys == peer.index_to_key
    np.testing.assert_array_equal(vectors.matrix, peer.vectors)


@pytest.mark.parametrize(
    "name", ["crime-and-punishment", "lee_fasttext_new", "lee_fasttext", "non_ascii_fasttext"]
)
def test_fasttext_vectors_equal_its_own_for_unseen_words_too(shared, name, tmp_path):
    path = shared / "data" / "formats" / f"{name}.bin"
    # fastText no longer opens its files from before the magic number; gensim does.
    peer = (
        load_facebook_vectors(path) if name.endswith("fasttext") else fasttext.load_model(str(path))
    )
    firth.read_vectors(path).save(tmp_path / "m")
    vectors = firth.load(tmp_path / "m")
    words = [word for word in [*vectors.keys[:300], *UNSEEN] if word != "</s>"]
    np.testing.assert_allclose(vectors[words], [peer[word] for word in words], atol=1e-5)


def assert_predicts_as_fasttext(path, tmp_path):
    peer = fasttext.load_model(str(path))
    firth.load(path).save(tmp_path / "again.firth")
    for model in (firth.load(path), firth.load(tmp_path / "again.firth")):
        for text, chances in zip(SENTENCES, model.predict_proba(SENTENCES), strict=True):
            found = dict(zip(model.classes_, chances, strict=True))
            labels, expected = peer.predict(text, k=3)
            assert [found[label[9:]] for label in labels] == pytest.approx(expected, abs=2e-4), text
            assert chances.max() == pytest.approx(expected[0], abs=2e-4)


@pytest.mark.parametrize("name", ["lid.176.ftz", "pang_lee_polarity_fasttext.bin"])
def test_published_classifiers_predict_as_in_fasttext(shared, name, tmp_path):
    assert_predicts_as_fasttext(shared / "data" / "formats" / name, tmp_path)


@pytest.mark.parametrize("loss", ["softmax", "hs", "ova", "ns"])
def test_every_loss_predicts_as_in_fasttext(loss, tmp_path):
    texts, labels = multilabelled() if loss == "ova" else labelled(100)
    marks = [" ".join(f"__label__{label}" for label in np.atleast_1d(row)) for row in labels]
    (tmp_path / "train").write_text("".join(map("{} {}\n".format, marks, texts)))
    # In a process of its own and with over ten threads, or fastText leaves its matrix unset.
    script = f"""import fasttext
m = fasttext.train_supervised(
    "train", loss="{loss}", wordNgrams=3, minn=2, maxn=4, bucket=900, dim=9, epoch=30, thread=12
)
m.save_model("m.bin"); m.quantize(cutoff=400, qnorm=True); m.save_model("m.ftz")"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert_predicts_as_fasttext(tmp_path / "m.bin", tmp_path)
    assert_predicts_as_fasttext(tmp_path / "m.ftz", tmp_path)


def test_a_pruned_file_s_word_vectors_have_their_ngrams(shared):
    path, words = shared / "data" / "formats" / "lid.176.ftz", ["the", "und", "unseenword"]
    peer = fasttext.load_model(str(path))
    expected = list(map(peer.get_word_vector, words))
    np.testing.assert_allclose(firth.read_vectors(path)[words], expected, atol=1e-5)


def test_a_cut_fasttext_file_is_refused(shared, tmp_path):
    whole = (shared / "data" / "formats" / "lid.176.ftz").read_bytes()
    for size in (10, 70, 5000, 400_000, len(whole) - 1):
        (tmp_path / "m").write_bytes(whole[:size])
        with pytest.raises(firth.FirthError, match="cut short"):
            firth.load(tmp_path / "m")


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("format", ["word2vec", "word2vec-binary", "glove"])
def test_gensim_and_firth_read_exactly_what_firth_writes(format, suffix, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / f"v{suffix}"
    matrix = (rng.normal(size=(5, 7)) * 10.0 ** rng.integers(-12, 12, (5, 7))).astype(np.float32)
    with pytest.warns(firth.FirthWarning, match="respelled 2 keys"):
        firth.Vectors(["12", "new york", "müde", "\u00a0", "cut\udcd0"], matrix).write(path, format)
    peer = KeyedVectors.load_word2vec_format(
        path, binary="binary" in format, no_header=format == "glove"
    )
    vectors = firth.read_vectors(path)
    assert vectors.keys == peer.index_to_key == ["12", "new_york", "müde", "\u00a0", "cut\\xd0"]
    np.testing.assert_array_equal([peer.vectors, vectors.matrix], [matrix, matrix])


def test_numbers_in_any_spelling(tmp_path):
    numbers = ["1", "-0.5", ".25", "+2.", "1E3", "-1.5e-07", "0.12345678901234567890123", "1e-60"]
    (tmp_path / "v").write_bytes(
        bz2.compress("".join(f"w{n}\t{n} 0\n\n" for n in numbers).encode())
    )
    assert (
        firth.read_vectors(tmp_path / "v").matrix[:, 0].tolist()
        == np.array(numbers, np.float32).tolist()
    )


def test_a_zip_of_several_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
        for name, text in {"README": "hello", "2d.txt": "a 1 2\n", "3d.txt": "a 1 2 3\n"}.items():
            archive.writestr(name, text)
    with pytest.warns(firth.FirthWarning, match="3d.txt"):
        assert firth.read_vectors(tmp_path / "v.zip").dim == 2
    assert firth.read_vectors(tmp_path / "v.zip" / "3d.txt").dim == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2 3\na 1 2 3\nb 1 2\n", r"line 3 \('b'\).*2 values where 3"),
        ("2 2\na 0.125 0.250\nb 0.125 0.250 0.375\n", "line 3.*3 values where 2"),
        ("2 2\na 1 2\nb 1 2x\n", "line 3.*'2x' is not a number"),
        ("a 1 2\nb nan 2\n", "vector 2, 'b', holds NaN"),
        ("999999999999 99999\na 1 2\n", "line 2"),
        ("text,label\nhello,a\n", "not a model or a file of vectors"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, content, message):
    (tmp_path / "v").write_text(content)
    with pytest.raises(firth.FirthError, match=message):
        firth.read_vectors(tmp_path / "v")


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_named_and_never_opened(tmp_path, protocol):
    class Witness:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    (tmp_path / "v.bin").write_bytes(pickle.dumps({"vectors": Witness()}, protocol))
    with pytest.raises(firth.FirthError, match="Python pickle"):
        firth.load(tmp_path / "v.bin")
    assert not (tmp_path / "opened").exists()
