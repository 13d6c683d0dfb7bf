"""Data frames, and how models and results show themselves."""

from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import polars
import pytest
from jobs import JOBS, SAVED
from toys import labelled, rated

import firth
from firth import catalog

EXAMPLES = Path(__file__).parents[1] / "examples"
SLOW_WORK = """
import time
with firth.core.progress.task("waiting", 4, "steps") as advance:
    for _ in range(4):
        time.sleep(0.3)
        advance(1)
"""


def test_the_example_runs_in_a_kernel_and_slow_work_shows_a_bar():
    book, seen = nbformat.read(EXAMPLES / "tickets.ipynb", 4), []
    book.cells.append(nbformat.v4.new_code_cell(SLOW_WORK))

    class Watching(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            seen.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *rest)

    Watching(book, timeout=300, resources={"metadata": {"path": EXAMPLES}}).execute()
    model, results = (book.cells[i].outputs[-1].data["text/html"] for i in (1, 3))
    assert "held-out accuracy" in model and "delivery" in results and "no evidence" in results
    assert any('max="4"></progress> waiting' in page for page in seen)
    assert book.cells[-1].outputs[-1].data["text/html"] == ""


@pytest.mark.parametrize("name", SAVED)
def test_every_model_and_result_shows_itself_briefly(name):
    model = firth.load(SAVED[name])
    assert len(repr(model)) < 300 and "<table" in model._repr_html_()
    if name in catalog.MODELS and catalog.job_of(model).predict:
        results = firth.predict(model, list(JOBS[catalog.MODELS[name].job].inputs) * 4)
        assert len(repr(results[0])) < 900 and len(repr(results)) < 2500
        assert "<table" in results._repr_html_() and "<table" in results[0]._repr_html_()
        assert len(firth.to_frame(results)) == len(results)


def test_markup_in_a_result_stays_text():
    texts, labels = labelled()
    model = firth.LinearClassifier().fit(texts, [f"<img>{label}" for label in labels])
    results = firth.predict(model, [texts[0], "?"])
    for page in (model._repr_html_(), results._repr_html_(), results[0]._repr_html_()):
        assert "&lt;img&gt;" in page and "<img>" not in page
    assert firth.to_frame(results)["firm"].tolist() == [True, False]
    assert "no firm answer" in results[1]._repr_html_()


@pytest.mark.parametrize("library", [pd, polars])
@pytest.mark.parametrize(("kind", "data"), [("LinearClassifier", labelled), ("Regressor", rated)])
def test_a_frame_is_read_by_the_names_of_its_columns(library, kind, data):
    texts, labels = data()
    frame = library.DataFrame({"note": ["a b c"] * len(texts), "answer": labels, "said": texts})
    named = getattr(firth, kind)().fit(frame, text="said", label="answer")
    plain = getattr(firth, kind)().fit(texts, labels)
    np.testing.assert_array_equal(named.predict(frame), plain.predict(texts))
    assert firth.predict(named, frame) == firth.predict(plain, texts)
    assert named.score(frame) == plain.score(texts, labels)
    with pytest.raises(firth.FirthError, match=r"no column 'text'.*'said'"):
        named.fit(frame, text="text", label="answer")


def test_an_index_takes_a_frames_ids():
    frame = pd.DataFrame({"key": ["a", "b"], "said": ["the cat", "a plum"]})
    [match] = firth.similar(firth.Index().fit(frame, text="said", id="key"), "plum")
    assert match.id == "b"


def test_a_frame_of_results_lines_up_with_its_rows(classifier):
    texts, labels = labelled()
    rows = pd.DataFrame({"text": texts, "label": labels}).sample(9, random_state=0)
    rows["given"] = firth.to_frame(firth.predict(classifier, rows.text))["label"]
    assert rows.given.tolist() == rows.label.tolist()
