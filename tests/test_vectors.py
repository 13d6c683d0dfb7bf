import numpy as np
import pytest
from gensim.models import KeyedVectors
from scipy import stats

import firth
from firth.vectors import search

KEYS = [f"w{i}" for i in range(300)]
MATRIX = np.random.default_rng(0).normal(size=(300, 10)).astype(np.float32)
VECTORS, PEER = firth.Vectors(KEYS, MATRIX), KeyedVectors(10)
PEER.add_vectors(KEYS, MATRIX)


def assert_same(found, expected):
    assert list(dict(found)) == list(dict(expected))
    assert dict(found) == pytest.approx(dict(expected), abs=1e-5)


def test_neighbours_and_analogies_are_gensims(monkeypatch):
    monkeypatch.setattr(search, "_ROWS", 64)
    monkeypatch.setattr(search, "_QUERIES", 7)
    for key, found in zip(KEYS[:20], VECTORS.neighbours(KEYS[:20]), strict=True):
        assert_same(found, PEER.most_similar(key))
    assert_same(VECTORS.analogy("w1", "w2", "w3"), PEER.most_similar(["w2", "w3"], ["w1"]))
    assert_same(VECTORS.similar(MATRIX[5], 3), PEER.similar_by_vector(MATRIX[5], 3))
    assert len(VECTORS.similar("w0", 1000)) == 299


def test_an_unknown_word_gets_near_spellings():
    vectors = firth.Vectors(["king", "Kingdom", "queen"], np.eye(3))
    with pytest.raises(KeyError, match=r"'kimg'.*Near spellings: 'king'"):
        vectors["kimg"]
    with pytest.raises(firth.FirthError, match="'Kingdom'"):
        vectors.similar("kingdom")


def test_text_vectors_are_plain_or_weighted_means():
    vectors = firth.SkipGram(dim=4, min_count=1).fit(["the cat the dog the"] * 3).vectors
    the, cat = vectors["the"], vectors["CAT"]
    np.testing.assert_allclose(
        vectors.encode(["The cat, the unknown"])[0], (2 * the + cat) / 3, atol=1e-6
    )
    expected = np.average([the, cat], axis=0, weights=1e-3 / (1e-3 + np.array([3 / 5, 1 / 5])))
    np.testing.assert_allclose(vectors.encode(["the cat"], weighted=True)[0], expected, atol=1e-6)


def test_alignment_undoes_a_rotation_and_finds_the_words_that_moved():
    moved = MATRIX @ stats.ortho_group.rvs(10, random_state=1)
    moved[[7, 9]] = moved[[9, 7]]
    target = firth.Vectors(["extra", *KEYS[::-1]], np.vstack([np.ones(10), moved[::-1]]))
    aligned, ranking = VECTORS.align(target)
    assert {key for key, _ in ranking[:2]} == {"w7", "w9"}
    assert ranking[2][1] < 0.01
    np.testing.assert_allclose(aligned["w50"], target["w50"], atol=0.15)


def test_eight_bits_are_within_half_a_step(tmp_path):
    matrix = np.random.default_rng(2).normal(size=(500, 100)) * np.logspace(-3, 3, 500)[:, None]
    vectors = firth.Vectors(map(str, range(500)), matrix)
    vectors.save(tmp_path / "exact")
    vectors.quantized().save(tmp_path / "small")
    small = firth.load(tmp_path / "small")
    assert (tmp_path / "small").stat().st_size < 0.28 * (tmp_path / "exact").stat().st_size
    assert (np.abs(small.matrix - matrix).max(axis=1) <= np.abs(matrix).max(axis=1) / 253).all()
    assert small.similar(vectors["7"], 1)[0][0] == "7"


def test_scores_are_gensims(tmp_path):
    rng, path = np.random.default_rng(3), tmp_path / "judgements"
    pairs = [rng.choice([*KEYS, "unknown"], 2, replace=False) for _ in range(900)]
    path.write_text(
        "\n".join(["# a comment", *(f"{a}\t{b.upper()}\t{rng.integers(9)}" for a, b in pairs)])
    )
    (pearson, spearman, missing), found = PEER.evaluate_word_pairs(path), VECTORS.evaluate(path)
    assert (found["pearson"], found["spearman"]) == pytest.approx(
        (pearson[0], spearman[0]), abs=1e-4
    )
    assert found["coverage"] == pytest.approx(1 - missing / 100)

    asked = [rng.choice(KEYS, 3, replace=False).tolist() for _ in range(60)]
    lines = [" ".join([*abc, VECTORS.analogy(*abc)[i % 2][0]]) for i, abc in enumerate(asked)]
    path.write_text("\n".join([": made up", *lines, "w1 w2 w3 unknown"]))
    found = VECTORS.evaluate(path)
    assert found["accuracy"] == PEER.evaluate_word_analogies(path)[0] == 0.5
    assert (found["covered"], found["total"]) == (60, 61)


@pytest.mark.parametrize(
    ("name", "task", "total"),
    [
        ("questions-words.txt", "analogies", 19_544),
        ("simlex999.txt", "word pairs", 999),
        ("stsb/test.tsv", "sentence pairs", 1379),
        ("sick/SICK_test_annotated.txt", "sentence pairs", 4927),
    ],
)
def test_real_judgements_are_recognized(shared, name, task, total):
    vectors = firth.read_vectors(shared / "data" / "formats" / "lee_fasttext.vec")
    found = vectors.evaluate(shared / "data" / "wordsim" / name)
    assert (found["task"], found["total"]) == (task, total)
    assert 0 < found["coverage"] <= 1


@pytest.mark.parametrize(
    ("keys", "matrix", "message"),
    [("ab", np.eye(3), "shape"), ("aa", np.eye(2), "repeated"), ("ab", [[1], [np.nan]], "NaN")],
)
def test_unsound_parts_are_refused(keys, matrix, message):
    with pytest.raises(firth.FirthError, match=message):
        firth.Vectors(keys, matrix)
