"""Searching documents."""

import json
from pathlib import Path

import bm25s
import numpy as np
import pandas as pd
import pytest
from servers import threaded
from sklearn.metrics import ndcg_score
from toys import TOPICS, corpus

import firth
from firth.search.documents import passages_of

TEXTS = [" ".join(text.split()[: 2 + i % 11]) for i, text in enumerate(corpus(120))]
TABLE = pd.DataFrame(
    {
        "id": ["a", "b", "c"],
        "text": ["The cats sleep.", "A plum and a pear", "the saw"],
        "year": [1, 2, 3],
    }
)


@pytest.fixture(scope="module")
def words():
    return firth.SkipGram(dim=12, sample=0, epochs=20, threads=1).fit(corpus()).vectors


def ids(hits):
    return [hit.id for hit in hits]


def scores(index, queries):
    return [{hit.id: hit.similarity for hit in hits} for hits in index.search(queries, 1000)]


@pytest.mark.parametrize(("k1", "b"), [(1.5, 0.75), (0.9, 0.4)])
def test_the_scores_are_those_of_bm25s(k1, b):
    peer = bm25s.BM25(k1=k1, b=b)
    peer.index([text.split() for text in TEXTS], show_progress=False)
    index, queries = (
        firth.Index(stem="none", k1=k1, b=b, feedback=False).fit(TEXTS),
        corpus(10, seed=1),
    )
    for query, found in zip(queries, scores(index, queries), strict=True):
        expected = peer.get_scores(query.split())
        np.testing.assert_allclose(
            [found.get(str(i + 1), 0) for i in range(120)], expected, rtol=1e-5
        )
        np.testing.assert_allclose(
            [h.similarity for h in index.similar(query, 5)], np.sort(expected)[:-6:-1], rtol=1e-5
        )


def test_the_command_keeps_ids_and_columns(run, ask):
    TABLE.to_csv("docs.csv", index=False)
    run("train", "index", "docs.csv", "--stem", "english", "-o", "m")
    Path("queries.csv").write_text("id,text\nq1,sleeping cat\nq2,zebra\n")
    first, second = ask("similar", "m", "--queries", "queries.csv", "-k", 2)
    [hit] = first["neighbours"]
    assert (first["id"], hit["id"], hit["text"], hit["columns"]) == (
        "q1",
        "a",
        "The cats sleep.",
        {"year": "1"},
    )
    assert second["neighbours"] == [] and "Nothing matches" in run("similar", "m", "zebra").stdout
    assert [n["id"] for n in ask("similar", "m", "a", "--id")[0]["neighbours"]] == ["c"]
    assert firth.Index().fit(TABLE).similar("pear")[0].columns == {"year": 2}
    run("plot", "m", "-o", "map.html")
    assert "A plum and a pear" in Path("map.html").read_text()


def test_an_encoder_finds_what_shares_no_word(words):
    documents = {name: " ".join(own[:4]) for name, own in TOPICS.items()}
    assert not firth.Index().fit(documents).similar("lemon peach")
    index = firth.Index(encoder=words).fit(documents)
    assert ids(index.similar("lemon peach", 1)) == ["fruit"]
    assert 0.5 < index.similar("hammer")[0].similarity <= 1 and not index.similar("zebra")


@pytest.mark.parametrize("fused", [False, True])
def test_a_long_document_is_found_once_by_its_best_passage(fused, words):
    long = (
        "The cat and the dog. " * 30
        + "A plum near a lemon. A plum. "
        + "The hammer and the saw. " * 30
    )
    index = firth.Index(passage=20, encoder=words if fused else None).fit(
        {"long": long, "short": "a dog"}
    )
    hit, *others = index.similar("plum lemon")
    assert (
        "plum near a lemon" in hit.text
        and len(hit.text.split()) <= 20
        and "long" not in ids(others)
    )
    assert long[hit.start :].startswith(hit.text) and hit.text[0] in "AT"


@pytest.mark.parametrize(
    "text", ["word " * 101, "一二三四五六七八九十。" * 30, "A b c d e f g. " * 20]
)
def test_passages_cover_the_whole_text(text):
    parts = [text[a:b] for a, b in passages_of(text, 25)]
    assert (
        "".join(parts) == text and len(parts) > 4 and max(len(part.split()) for part in parts) <= 25
    )


def test_changes_give_the_index_that_training_afresh_would(words, run, monkeypatch):
    before = dict(enumerate([*TEXTS[:100], "zebra"]))
    new = {5: "a plum", 200: "the goat"}
    after = {id: text for id, text in (before | new).items() if id not in (7, 100)}
    pd.DataFrame(new.items(), columns=["id", "text"]).to_csv("new.csv", index=False)
    firth.Index().fit(before).save("m")
    command = "train", "index", "new.csv", "--from", "m", "-o", "m"
    assert "already has the id '5'" in run(*command, status=2).stderr
    assert "no document '999'" in run(*command, "--replace", "--remove", 999, status=2).stderr
    run(*command, "--replace", "--remove", 7, "--remove", 100)
    for found, expected in zip(
        scores(firth.load("m"), TEXTS[:9]), scores(firth.Index().fit(after), TEXTS[:9]), strict=True
    ):
        assert found == pytest.approx(expected)
    assert b"zebra" not in Path("m").read_bytes()
    index, seen, encode = firth.Index(encoder=words).fit(before), [], firth.Vectors.encode
    monkeypatch.setattr(
        firth.Vectors,
        "encode",
        lambda self, texts, weighted: seen.extend(texts) or encode(self, texts, weighted=weighted),
    )
    index.add(new, replace=True).remove([7])
    assert seen == list(new.values()) and ids(index.similar("a plum", 1)) == ["5"]


def test_a_repeated_id_is_named_with_both_its_rows(run):
    Path("docs.csv").write_text("id,text\n7,a cat\n8,a dog\n7,a plum\n")
    assert (
        "row 4: the id '7' is also that of docs.csv, row 2"
        in run("train", "index", "docs.csv", "-o", "m", status=2).stderr
    )


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("judged.tsv", "query\tdocument\tgrade", "{q}\t{d}\t{g}"),
        ("judged.csv", "Score;Corpus-ID;Query-ID", "{g};{d};{q}"),
        ("qrels.txt", "", "{q} 0 {d} {g}"),
        ("judged.csv", "", "{q},{d},{g}"),
        ("judged.jsonl", "", '{{"qid": "{q}", "docid": {d}, "relevance": {g}}}'),
    ],
)
def test_ndcg_is_scikit_learns(name, header, line, run, ask):
    rng, queries = np.random.default_rng(0), corpus(6, seed=1)
    texts = [f"{text} {'x ' * i}" for i, text in enumerate(corpus(40))]  # so that none tie
    (index := firth.Index().fit(texts)).save("m")
    grades = rng.integers(3, size=(6, 40))
    lines = [line.format(q=f"q{q}", d=d + 1, g=g) for (q, d), g in np.ndenumerate(grades)]
    Path(name).write_text("\r\n".join(filter(None, [header, *lines])))
    pd.DataFrame({"id": [f"q{i}" for i in range(6)], "text": queries}).to_csv("q.csv", index=False)
    matrix = [[found.get(str(d + 1), 0) for d in range(40)] for found in scores(index, queries)]
    [figures] = ask("evaluate", "m", name, "--queries", "q.csv")
    assert figures["ndcg"] == pytest.approx(ndcg_score(grades, matrix, k=10))
    assert ask("evaluate", "m", "q.csv", name) == [figures]
    assert "--queries" in run("evaluate", "m", name, status=2).stderr


def test_among_keeps_ids(words, ask):
    words.save("v")
    pd.concat([TABLE, TABLE[1:2].assign(id="d")]).to_csv("docs.csv", index=False)
    found = ask("similar", "v", "lemon", "--among", "docs.csv", "-k", 2)[0]["neighbours"]
    assert [(n["id"], n["key"]) for n in found] == [(id, "A plum and a pear") for id in "bd"]


def test_it_is_served(open_page):
    with threaded(firth.Index().fit(TABLE.replace("the saw", "<b>the saw</b>"))) as client:
        reply = client.post("/similar", content=json.dumps({"texts": ["pear"]})).json()
        assert reply["neighbours"][0][0]["id"] == "b"
        page = open_page(str(client.base_url))
        page.fill("#text", "saw")
        page.click("button")
        assert page.inner_text("#result h2") == "c" and "<b>the saw</b>" in page.inner_text(
            "#result"
        )
