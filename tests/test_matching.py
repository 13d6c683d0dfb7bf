"""Which words match, and how hits are ranked and scored."""

from pathlib import Path

import numpy as np
import pytest
import Stemmer
from toys import TOPICS, corpus

import firth
from firth.vectors.codes import Codes
from firth.vectors.search import nearest

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def words():
    return firth.SkipGram(dim=12, sample=0, epochs=20, threads=1).fit(corpus()).vectors


def ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize(
    ("query", "right", "wrong"),
    [
        ("cafe", "Le CAFÉ ferme", "la cave"),
        ("crèche", "la creche", "la cruche"),
        ("ascenseur", "Prenez l’ascenseur", "l'escalier"),
        ("strasse", "die Straße", "die Gasse"),
        ("istanbul", "İSTANBUL", "Ankara"),
        ("ελλαδα", "η Ελλάδα", "η Κύπρος"),
        ("ежик", "ёжик", "мышь"),
        ("мой", "мой дом", "мои"),
        ("wifi", "ＷｉＦｉ", "wire"),
        ("C++", "We use C++17 and more of it.", "C and C#"),
        ("c#", "We use C#, and more of it.", "C and C++"),
        ("C", "We use C, and more of it.", "C# and C++"),
        ("환불", "환불은 사흘 안에 됩니다", "불환"),
        ("책", "책을 읽습니다", "신문"),
        ("iphone", "iPhone을 샀다", "전화"),
        ("会社", "この会社は来月から新しい事務所に移ります。", "社会"),
        ("猫", "我的猫很可爱", "我的狗"),
        ("python", "学习Python编程", "学习编程"),
    ],
)
def test_words_match_as_their_readers_expect(query, right, wrong):
    index = firth.Index().fit({"wrong": wrong, "right": right, "other": "none of those"})
    hits = index.similar(query)
    assert ids(hits)[0] == "right" and (len(hits) == 1 or query == "会社")


def test_an_index_outlasts_a_change_of_stemmer(tmp_path, monkeypatch):
    firth.Index(stem="english").fit(["running dogs", "a cat"]).save(tmp_path / "m")
    usual = Stemmer.Stemmer
    monkeypatch.setattr(Stemmer, "Stemmer", lambda *_: usual("french"))
    assert ids(firth.load(tmp_path / "m").similar("running")) == ["1"]


def test_feedback_lifts_documents_like_the_best_and_leaves_the_first():
    texts = {"exact": "jaguar xk8 jaguar", "cat": "jaguar prowls", "car": "jaguar v8 engine coupe"}
    texts |= {f"car {i}": "jaguar jaguar v8 engine coupe" for i in range(4)} | {"no": "v8 engine"}
    texts |= {f"other {i}": "of no concern here" for i in range(50)}
    plain, fed = (firth.Index(feedback=on).fit(texts).similar("jaguar") for on in (False, True))
    assert ids(plain)[-2:] == ["cat", "car"] and ids(fed)[-2:] == ["car", "cat"]
    assert plain[0] == fed[0] and "no" not in ids(fed)


@pytest.mark.parametrize("fused", [False, True])
def test_hits_do_not_depend_on_how_many_are_asked_for(fused, words):
    index, query = firth.Index(encoder=words if fused else None).fit(corpus(300)), "cat and plum"
    many = index.similar(query, 50)
    assert index.similar(query, 3) == many[:3]
    assert [hit.similarity for hit in many] == sorted((x for _, x in many), reverse=True)


def test_an_off_topic_query_scores_little(minilm):
    texts = [f"The {name} are {' and '.join(own)}." for name, own in TOPICS.items()] * 3
    index = firth.Index(encoder=minilm).fit(texts)
    on, off = (index.similar(q)[0].similarity for q in ("apple and pear", "the tax law of Peru"))
    assert off < 0.2 and 0.6 < on <= 1


@pytest.mark.parametrize("name", ["accents", "korean", "symbols", "cjk_order"])
def test_reported_queries_find_their_documents(shared, name):
    index = firth.Index().fit(path := shared / "inputs/reports" / f"{name}.csv")
    for line in path.with_suffix(".queries.tsv").read_text().splitlines():
        query, id = line.split("\t")
        assert index.similar(query)[0].id == id


@pytest.mark.parametrize(
    ("documents", "judged", "least"),
    [
        ("beir/corpus.jsonl", ["beir/queries.jsonl", "beir/qrels/test.tsv"], 0.95),
        ("beir", ["beir"], 0.95),
        ("self_match/corpus.jsonl", ["self_match/queries.jsonl", "self_match/qrels.tsv"], 1),
        ("smart/docs.csv", ["smart/topics.qry", "smart/qrels.txt"], 0.95),
    ],
)
def test_reported_collections_are_scored(shared, run, ask, documents, judged, least):
    folder = shared / "inputs/reports"
    run("train", "index", folder / documents, "-o", "m")
    assert ask("evaluate", "m", *(folder / name for name in judged))[0]["ndcg"] >= least


def test_reported_sites_and_paragraphs_are_documents(shared):
    [hit] = firth.Index().fit(shared / "inputs/reports/site").similar("border")
    assert hit.text == "Hedges\n\nA yew border needs clipping once in late summer."
    hit = firth.Index().fit(shared / "inputs/reports/squad.json").similar("flour")[0]
    assert hit.text.startswith("A starter of flour") and list(hit.columns) == ["title"]


@pytest.mark.parametrize("dim", [24, 300])
def test_codes_estimate_cosines_and_find_the_nearest(dim):
    random = np.random.default_rng(0)
    matrix = (random.normal(size=(20_001, dim)) + 1).astype(np.float32)
    queries, codes = matrix[:20] + matrix[20:40], Codes.of(matrix)
    rows = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    query = queries[0] / np.linalg.norm(queries[0])
    assert np.corrcoef(codes._estimates(query, len(rows)), rows @ query)[0, 1] > 0.8
    found, exact = codes.nearest(matrix, queries, 10), nearest(matrix, queries, 10)
    assert np.mean([len({*a} & {*b}) for a, b in zip(found[0], exact[0], strict=True)]) > 9.7
    allowed = np.arange(len(matrix)) % 7 == 3
    assert allowed[codes.nearest(matrix, queries, 10, None, allowed)[0]].all()


def test_many_word_vectors_are_searched_through_codes(ask):
    matrix = np.random.default_rng(0).normal(size=(4000, 24)).astype(np.float32)
    (exact := firth.Vectors(map(str, range(4000)), matrix)).save("v")
    assert ask("convert", "v", "fast.firth", "--index")[0]["neighbours_kept"] > 0.98
    fast = firth.load("fast.firth")
    assert fast.describe()["search_recall"] > 0.98
    assert dict(fast.similar("7", 3)) == pytest.approx(dict(exact.similar("7", 3)))


def test_a_large_index_gets_codes_which_follow_its_changes(words, monkeypatch, tmp_path):
    texts, options = list(dict.fromkeys(corpus(2000))), {"encoder": words, "encoder_weight": 1}
    exact = firth.Index(**options).fit(texts).remove(range(1, 300)).add({"new": "plum"})
    monkeypatch.setattr("firth.search.dense.EXACT_VALUES", 1000)
    firth.Index(**options).fit(texts).remove(range(1, 300)).add({"new": "plum"}).save(
        tmp_path / "m"
    )
    fast, queries = firth.load(tmp_path / "m"), [*texts[:30], "plum"]
    assert fast.describe()["search_recall"] >= 0.98
    pairs = zip(fast.search(queries), exact.search(queries), strict=True)
    assert np.mean([len({*ids(a)} & {*ids(b)}) for a, b in pairs]) > 9.5
    assert fast.similar("plum")[0].id == "new"


def test_a_file_that_holds_a_graph_opens_whole():
    """Both the index and its word vectors were saved in format 2 with usearch's graph."""
    index, texts = firth.load(FIXTURES / "index-with-graph.firth"), corpus(30)
    assert list(map(index.text, index.ids)) == texts and len(index.vectors) == 30
    assert index.similar(texts[4])[0].id == "5"
    assert index.encoder.similar("cat")[0].key in TOPICS["animals"]
