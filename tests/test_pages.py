"""The pages, in Chromium, with markup in the texts."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix
from toys import TOPICS, corpus, labelled

import firth

MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(2)> &amp; {{7*7}}"


@pytest.fixture
def model(run):
    texts, labels = labelled()
    firth.LinearClassifier().fit(texts, [label.replace("fruit", MARKUP) for label in labels]).save(
        "m"
    )
    return firth.load("m")


@pytest.fixture
def space(run):
    vectors = firth.SkipGram(dim=12, sample=0, epochs=20, threads=1).fit(corpus()).vectors
    firth.Vectors([key.replace("near", MARKUP + "\x07") for key in vectors], vectors.matrix).save(
        "v"
    )


def test_the_evaluation_page(model, open_page):
    texts, _ = labelled(30, seed=1)
    labels = model.predict(texts).tolist()
    texts[3], labels[3] = f"{texts[3]} {MARKUP}", "tools"
    model.evaluate(texts, labels, report="r.html", places=[f"row {i + 2}" for i in range(30)])
    page = open_page("r.html")
    assert "96.7%" in page.inner_text("#headline")
    cells = [int(cell or 0) for cell in page.locator("#confusion td").all_inner_texts()]
    assert cells == confusion_matrix(labels, model.predict(texts)).ravel().tolist()
    assert page.locator("#classes td").first.inner_text() == MARKUP
    assert page.locator("#reliability circle").count() >= 1
    assert (page.inner_text("#suspects .text"), page.inner_text("#suspects small")) == (
        texts[3],
        "row 5",
    )
    assert page.locator("img, script").count() == 0


def test_the_explanation_page(model, open_page, run):
    text = f"A Hammer,\n  saw and drill {MARKUP}"
    run("explain", "m", text, "--report", "e.html")
    page = open_page("e.html")
    assert page.text_content("#text") == text
    assert {"Hammer", "saw", "drill"} <= set(page.locator("mark.for").all_inner_texts())
    assert page.locator("img, script").count() == 0


def test_the_page_of_top_features(model, open_page, run):
    run("explain", "m", "--report", "top.html")
    assert open_page("top.html").locator("th").all_inner_texts() == [MARKUP, "animals", "tools"]


def test_the_map_can_be_searched_zoomed_and_clicked(space, run, open_page):
    run("plot", "v", "-o", "map.html")
    page = open_page("map.html")
    keys, places = page.evaluate("keys"), np.array(page.evaluate("places"))
    closest = np.linalg.norm(places - places[keys.index("cat")], axis=1).argsort()[1:4]
    assert {keys[i] for i in closest} <= set(TOPICS["animals"])
    first = page.evaluate("canvas.toDataURL()")
    page.mouse.move(500, 400)
    page.mouse.wheel(0, -400)
    page.wait_for_function("() => view.zoom > 2")
    assert page.evaluate("canvas.toDataURL()") != first
    page.click("#reset")
    assert page.evaluate("canvas.toDataURL()") == first
    x, y = page.evaluate("pixel(keys.indexOf('plum'))")
    page.click("#map", position={"x": x, "y": y})
    assert page.inner_text("#detail").startswith("plum is nearest to: ")
    page.fill("#search", "ONERROR")
    assert page.inner_text("#detail").startswith(f"1 found. {MARKUP}")
    page.fill("#search", "zebra")
    assert page.inner_text("#detail") == "Nothing on the map matches."


@pytest.mark.parametrize("count", [1, 2, 4, 29])
def test_the_static_map_is_valid_svg(space, run, count):
    run("plot", "v", "-o", "map.svg", "-k", count)
    titles = [title.text for title in ET.parse("map.svg").iterfind(".//{*}circle/{*}title")]
    assert titles == [key.replace("\x07", "\ufffd") for key in firth.load("v").keys[:count]]
