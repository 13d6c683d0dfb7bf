"""What counts as a word: in imported vectors, in corpora that are already split, and in Turkish."""

import numpy as np
import pytest
from gensim.models import KeyedVectors
from jobs import SAVED

import firth

SEGMENTED = ["我们 喜欢 北京 大学 。", "他们 在 上海 学习 中文 。"] * 10


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("北京", ["北京"]),
        ("我在北京大学", ["我", "北京大学"]),
        ("北京 大学", ["北京", "大学"]),
        ("An E-mail, today", ["e-mail"]),
        ("(e-mail) mail", ["e-mail", "mail"]),
        ("x-mail", ["mail"]),
        ("İzmir", ["izmir"]),
    ],
)
def test_imported_vectors_look_text_up_by_their_own_keys(text, words, tmp_path):
    keys = ["我", "北", "北京", "大学", "北京大学", "e", "mail", "e-mail", "izmir"]
    rows = np.eye(len(keys))
    firth.Vectors(keys, rows).write(tmp_path / "v.vec")
    firth.read_vectors(tmp_path / "v.vec").save(tmp_path / "v.firth")
    expected = rows[list(map(keys.index, words))].mean(axis=0)
    for name in ("v.vec", "v.firth"):
        np.testing.assert_allclose(firth.load(tmp_path / name).encode([text])[0], expected)


def test_a_key_that_is_a_tab_stays_one(tmp_path):
    (path := tmp_path / "v.vec").write_text("3 2\na 1 2\n\t 3 4\nb 5 6\n")
    assert firth.read_vectors(path).keys == ["a", "\t", "b"]
    firth.read_vectors(path).write(path)
    assert KeyedVectors.load_word2vec_format(path).index_to_key == ["a", "\t", "b"]


def test_a_corpus_that_is_already_split_keeps_its_words(tmp_path):
    (tmp_path / "t.txt").write_text("\n".join(SEGMENTED), encoding="utf-8")
    for corpus in (SEGMENTED, tmp_path / "t.txt"):
        firth.SkipGram(dim=4, epochs=1).fit(corpus).save(tmp_path / "m")
        vectors = firth.read_vectors(tmp_path / "m")
        assert set(vectors.keys) == set(" ".join(SEGMENTED).split()) - {"。"}
        np.testing.assert_allclose(vectors.encode(["在北京"])[0], vectors[["在", "北京"]].mean(0))
    unsplit = [line.replace(" ", "") for line in SEGMENTED]
    assert "北" in firth.SkipGram(dim=4, epochs=1).fit(unsplit).vectors


def test_a_dotted_capital_i_folds_to_i_except_in_released_models():
    assert firth.Bag().fit(["İstanbul istanbul I\u0307STANBUL"]).features == ["istanbul"]
    old = firth.load(SAVED["bag"])
    word = next(name for name in old.features if "i" in name)
    dotted, two_dots, plain = old.encode([word.replace("i", c) for c in ("İ", "i\u0307", "i")])
    assert (dotted != two_dots).nnz == 0 < (dotted != plain).nnz


def test_the_shared_exports(shared):
    folder = shared / "inputs" / "exports"
    for name, count in (("segmented.txt", 10), ("turkish.txt", 5)):
        assert len(firth.SkipGram(dim=4, epochs=1).fit(folder / name).vectors) == count
    chinese = [["学生", "喜欢", "北京"], ["学生", "喜欢", "北京"], ["今天", "天气"]]
    for name, lines in (("cjk_words", chinese), ("hyphen_keys", [["e-mail"]])):
        peer = KeyedVectors.load_word2vec_format(folder / f"{name}.vec")
        encoded = firth.read_vectors(folder / f"{name}.vec").encode(folder / f"{name}_texts.txt")
        expected = [peer[words].mean(axis=0) for words in lines]
        np.testing.assert_allclose(encoded, expected, atol=1e-6)
