"""`firth ask`, and reranking."""

import json
from pathlib import Path

import numpy as np
import pytest
from servers import threaded
from test_authorship_readers import write_pdf
from toys import corpus, transformer

import firth
from firth.pretrained.heads import HeadedModel
from firth.search import asking, reranking

TEXTS = {"pets": "the cat and the dog", "fruit": "a plum with a pear", "tools": "hammer and saw"}


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    heads = {"reader": ("ForQuestionAnswering", 2), "reranker": ("ForSequenceClassification", 1)}
    return {
        name: str(transformer(tmp_path_factory.mktemp(name), head=head, num_labels=outputs))
        for name, (head, outputs) in heads.items()
    }


@pytest.fixture
def flags(toys, run):
    firth.Index().fit(TEXTS).save("m")
    return [f"--{name}={folder}" for name, folder in toys.items()]


def test_an_answer_is_a_span_of_a_named_passage_in_every_front_end(toys, flags, ask):
    [line] = ask("ask", "m", "which plum", "--min-probability", 0, *flags)
    assert line["id"] == "fruit" and line["answer"] == line["text"][line["start"] : line["end"]]
    index = firth.load("m")
    assert line["answer"] and 0 < line["probability"] < 1
    assert vars(firth.ask(index, "which plum", min_probability=0, **toys)) == line
    with threaded(index, fixed=toys) as client:
        body = {"texts": ["which plum"], "min_probability": 0}
        assert client.post("/ask", json=body).json() == {"answers": [line]}
        assert client.post("/ask", json=body | {"reader": "another"}).status_code == 422


def test_an_unsure_answer_is_none_and_names_no_source(flags, run, ask):
    Path("q.csv").write_text('id,text\nq1,which plum\nq2,zebra\nq3,""\n')
    lines = ask("ask", "m", "--queries", "q.csv", "--min-probability", 1, *flags)
    assert [(x["question_id"], x["answer"], x["id"]) for x in lines] == [
        (id, None, None) for id in ("q1", "q2", "q3")
    ]
    assert "do not say" in run("ask", "m", "zebra", *flags).stdout
    [line] = ask("ask", "m", "cat plum", "--where", "id=pets", "--min-probability", 0, *flags)
    assert line["id"] == "pets"


def test_evaluate_scores_answers_as_squad_does(flags, ask):
    [said] = ask("ask", "m", "which plum", "--min-probability", 0, *flags)
    qas = [
        {"id": "1", "question": "which plum", "answers": [{"text": said["answer"]}]},
        {"id": "2", "question": "which plum", "answers": [{"text": "unheard"}]},
        {"id": "3", "question": "zebra", "answers": []},
        {"id": "4", "question": "zebra", "answers": [{"text": "stripes"}]},
    ]
    article = {"title": "T", "paragraphs": [{"context": "x", "qas": qas}]}
    Path("q.json").write_text(json.dumps({"data": [article]}))
    [figures] = ask("evaluate", "m", "q.json", "--min-probability", 0, *flags)
    assert [figures[key] for key in ("questions", "exact_match", "f1", "answered")] == [
        4,
        0.5,
        0.5,
        0.5,
    ]
    assert [x["question_id"] for x in ask("ask", "m", "--queries", "q.json", *flags)] == list(
        "1234"
    )


def test_a_mistake_gets_one_clear_error(toys, flags, run, classifier):
    classifier.save("other")
    for arguments, words in [
        (["m", *flags], "Give a QUESTION"),
        (["other", "why"], "needs an index"),
        (["m", "why " * 300, *flags], "over the limit"),
        (["m", "why", "--reader", toys["reranker"]], "does not find answers"),
        (["m", "why", flags[0], "--reranker", toys["reader"]], "how relevant"),
    ]:
        assert words in run("ask", *arguments, status=2).stderr


def test_reranking_adds_the_two_standardized_scores(toys):
    index, query = firth.Index().fit(corpus(60)), "cat and plum"
    first = index.similar(query, 30)
    logits = HeadedModel.open(toys["reranker"]).pair_logits([(query, x.text) for x in first[:20]])
    scores = np.array([score for _, score in first[:20]]), logits.values[:, 0].astype(float)
    order = np.argsort(-sum((x - x.mean()) / x.std() for x in scores), kind="stable")
    found = index.similar(query, 30, rerank=toys["reranker"])
    assert (
        [x.id for x in found]
        == [first[i].id for i in [*order, *range(20, 30)]]
        != [x.id for x in first]
    )
    assert [x.similarity for x in found] == [x.similarity for x in first]


def test_the_usual_models_answer_with_a_page_or_say_nothing(run, ask):
    try:
        reranking.opened(asking.READER), reranking.opened(reranking.RERANKER)
    except firth.FirthError as error:
        pytest.skip(f"needs two models from the Hugging Face hub: {error}")
    pages = ["The office opens at nine."], ["Employees get thirty days of paid leave each year."]
    write_pdf("rules.pdf", *pages)
    run("train", "index", "rules.pdf", "-o", "m")
    [line] = ask("ask", "m", "How many days of paid leave do employees get?")
    assert "thirty" in line["answer"] and (line["id"], line["page"]) == ("rules.pdf", 2)
    for question in ("Who won the World Cup of 1998?", "Who approves paid leave?"):
        assert ask("ask", "m", question)[0]["answer"] is None


def test_the_page_marks_the_answer_in_its_passage(toys, open_page, monkeypatch):
    monkeypatch.setattr(asking, "MIN_PROBABILITY", 0)
    index = firth.Index().fit({"fruit": "😀 <b>a plum</b> with a pear"})
    with threaded(index, fixed=toys) as client:
        page = open_page(str(client.base_url))
        page.fill("#text", "which plum?")
        page.click("button")
        assert page.inner_text("#answer") == page.inner_text("mark")
        assert page.inner_text("p:has(mark)") == index.text("fruit")
