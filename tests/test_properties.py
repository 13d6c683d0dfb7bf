"""What must hold for any text. The examples are the same on every run."""

import csv
import json
import unicodedata
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import firth
from firth.data.examples import Layout, read_examples
from firth.data.io import decoding
from firth.encode import bag, counting
from firth.text.tokenizer import Tokenizer

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=80,
    suppress_health_check=list(HealthCheck),
)

# Anything but a NUL, which would make so small a file look binary, and a byte-order mark.
characters = st.characters(codec="utf-8", exclude_characters="\0\ufeff")
texts = st.text(characters | st.sampled_from(",;|\t\"\\\r\n 'é\u0301猫"), max_size=30)
rows = st.lists(st.tuples(texts, st.sampled_from(["NA", "007", "7", "1.0"])), min_size=1)


def read_back(path, block):
    with mock.patch.object(decoding, "BLOCK_BYTES", block):
        data = read_examples([path], Layout(), labels=True)
    return list(zip(data.texts, data.labels, strict=True))


@seeded
@given(
    rows,
    st.sampled_from(",;|\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(40, 400),
)
def test_a_csv_reads_as_it_was_written(tmp_path, rows, separator, encoding, quoting, block):
    with (tmp_path / "t.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("text", "label"), *rows])
    assert read_back(tmp_path / "t.csv", block) == rows


@seeded
@given(rows, st.booleans(), st.booleans(), st.integers(40, 400))
def test_json_reads_as_it_was_written(tmp_path, rows, as_array, escaped, block):
    records = [json.dumps({"text": x, "label": y}, ensure_ascii=escaped) for x, y in rows]
    whole = f"[{','.join(records)}]" if as_array else "\n".join(records)
    (tmp_path / "t").write_bytes(whole.encode())
    assert read_back(tmp_path / "t", block) == rows


@seeded
@given(st.text() | texts)
def test_offsets_mark_the_tokens_and_leave_out_only_space(text):
    tokenizer, end = Tokenizer(lowercase=False), 0
    for start, stop in [*tokenizer.locate(text), (len(text), len(text) + 1)]:
        assert end <= start < stop
        assert all(unicodedata.category(sign)[0] in "ZC" for sign in text[end:start])
        end = stop
    assert [tokenizer.normalize(text[a:b]) for a, b in tokenizer.locate(text)] == tokenizer(text)


@seeded
@given(st.text() | texts)
def test_composed_and_decomposed_text_has_the_same_tokens(text):
    composed, decomposed = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    assert Tokenizer()(composed) == Tokenizer()(decomposed)


@seeded
@given(
    st.lists(st.sampled_from(["cat", "a,", "plum\n", "猫狗", "it's"]), min_size=60), st.booleans()
)
def test_a_text_counted_in_pieces_has_the_same_features(words, edges):
    def features():
        model = firth.Bag(word_ngrams=3, char_ngrams=4, edges=edges).fit(texts := [" ".join(words)])
        return dict(zip(model.features, model.encode(texts).toarray()[0], strict=True))

    whole = features()
    with (
        mock.patch.object(bag, "PIECE_CHARACTERS", 30),
        mock.patch.object(counting, "PIECE_CHARACTERS", 30),
    ):
        assert features() == pytest.approx(whole, rel=1e-4)


def vectors_of(keys):
    values = st.floats(allow_nan=False, allow_infinity=False, width=32)
    entries = st.dictionaries(keys, st.lists(values, min_size=3, max_size=3), min_size=1)
    return entries.map(lambda found: firth.Vectors(found, list(found.values())))


@seeded
@given(vectors_of(st.text()), st.data())
def test_a_model_file_gives_back_what_was_saved_or_nothing(tmp_path, vectors, data):
    vectors.save(path := tmp_path / "m")
    loaded, whole = firth.load(path), path.read_bytes()
    assert list(loaded) == list(vectors)
    np.testing.assert_array_equal(loaded.matrix, vectors.matrix)
    (tmp_path / "cut").write_bytes(whole[: data.draw(st.integers(5, len(whole) - 1))])
    with pytest.raises(firth.FirthError, match="cut short"):
        firth.load(tmp_path / "cut")


@seeded
@given(
    vectors_of(st.text(st.characters(categories=["L", "N", "P"]), min_size=1)),
    st.sampled_from(["word2vec", "word2vec-binary", "glove"]),
)
def test_vectors_read_as_they_were_written(tmp_path, vectors, format):
    vectors.write(tmp_path / "v", format)
    loaded = firth.read_vectors(tmp_path / "v")
    assert list(loaded) == list(vectors)
    np.testing.assert_array_equal(loaded.matrix, vectors.matrix)
