"""The pages, in Chromium, with markup in the texts."""

import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from servers import threaded
from sklearn.metrics import confusion_matrix
from toys import TOPICS, corpus, labelled, multilabelled, write_table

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
    assert page.locator("#classes td").first.inner_text() == "animals"  # the weakest
    assert MARKUP in page.inner_text("#classes")
    assert page.locator("#reliability circle").count() >= 1
    assert (page.inner_text("#suspects .text"), page.inner_text("#suspects small")) == (
        texts[3],
        "row 5",
    )
    assert page.locator("img, script").count() == 0


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("width", [1100, 360])
def test_the_evaluation_of_many_classes_hides_no_mistake(width, run, open_page):
    names = [f"a_rather_long_name_of_class_{a}{b}" for a in "abcdefgh" for b in "vwxyz"]
    texts, labels = [f"{name[-2:]} thing" for name in names] * 6, names * 6
    firth.LinearClassifier().fit(texts, labels).save("banking.firth")
    wrong = [*names[1:], names[0], *[names[7]] * 5, "unheard"]
    write_table(Path("test.csv"), texts + texts[:40] + texts[:1] * 6, labels + wrong)
    said = run("evaluate", "banking.firth", "test.csv", "--report", "r.html").stderr
    page = open_page("r.html")
    page.set_viewport_size({"width": width, "height": 800})
    assert fits(page) and "banking.firth" in page.inner_text("main")
    assert [
        f"Warning: {x}" for x in page.locator(".warning").all_inner_texts()
    ] == said.splitlines()
    cells = np.reshape(
        [int(x or 0) for x in page.locator("#confusion td").all_inner_texts()], (26, 26)
    )
    assert cells.sum() - cells.diagonal()[:-1].sum() == len(wrong)
    assert page.inner_text("#confusions summary") == f"5 {names[7]} → {names[0]}"
    assert page.inner_text("#confusions li") == texts[0]

    def top():
        rows = page.locator("#classes tr + tr").all()
        return min(rows, key=lambda row: row.bounding_box()["y"]).locator("td").first.inner_text()

    assert top() == "unheard"
    page.click("#classes label:has-text('Rows')")
    assert top() == names[7]


@pytest.mark.parametrize("width", [1100, 360])
def test_an_explanation_has_the_runner_up_and_every_chosen_label(width, model, run, open_page):
    firth.LinearClassifier().fit(*multilabelled()).save("several")
    run("explain", "m", "cat dog hammer", "--report", "one.html")
    run("explain", "m", "cat dog hammer", "--label", "tools", "--report", "asked.html")
    run("explain", "several", "cat dog cat plum pear", "--report", "two.html")
    page = open_page("one.html")
    page.set_viewport_size({"width": width, "height": 800})
    assert fits(page) and page.inner_text(".other h2") == "Runner-up: tools"
    assert page.locator(".other mark.for").all_inner_texts() == ["hammer"]
    page.set_content(Path("asked.html").read_text())
    assert "Its answer is animals" in page.inner_text("#chosen")
    page.set_content(Path("two.html").read_text())
    assert {page.inner_text("h1"), page.inner_text(".other h2").removeprefix("Chosen: ")} == {
        "animals",
        "fruit",
    }


@pytest.mark.parametrize("width", [1100, 360])
def test_the_served_page_is_plain_about_waiting_and_failing(width, classifier, open_page):
    with threaded(classifier) as client:
        page = open_page(str(client.base_url))
        page.set_viewport_size({"width": width, "height": 800})

        def ask(text, handler=None):
            page.unroute("**/predict")
            page.route("**/predict", handler or (lambda route: route.continue_()))
            page.fill("#text", text)
            assert not page.inner_text("#result")
            page.click("button")
            return page.locator("#result > *").first

        assert ask(labelled()[0][0]).inner_text() == "animals" and fits(page)
        assert ask("hello").inner_text() == "No firm answer"
        assert "No word of this is known" in page.inner_text("#result")
        assert page.locator("#answer, mark, table").count() == 0
        assert "cannot be reached" in ask("cat", lambda route: route.abort()).inner_text()
        assert (
            "proxy, gave error 502"
            in ask("dog", lambda r: r.fulfill(status=502, body="<html>")).inner_text()
        )
        assert "asks for its token" in ask("cat", lambda r: r.fulfill(status=401)).inner_text()
        page.fill("#token", "guess")
        assert "token is wrong" in ask("dog", lambda r: r.fulfill(status=401)).inner_text()
        waiting = []
        with page.expect_request("**/predict"):
            ask("a plum", lambda route: waiting.append(route))
        assert page.inner_text("#status") == "Working…"
        page.fill("#text", "a saw")
        with page.expect_response("**/explain"):
            waiting[0].continue_()
        assert not page.inner_text("#result")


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


@pytest.fixture
def crowded(run):
    rng = np.random.default_rng(0)
    firth.Vectors([f"word{i}" for i in range(400)], rng.normal(size=(400, 8))).save("v")
    run("plot", "v", "-o", "map.html", "-k", 250)
    return firth.load("v")


def test_a_click_on_a_word_picks_it_and_gives_the_models_neighbours(crowded, open_page):
    page = open_page("map.html")
    # Another word's dot can lie under a label, and then it wins.
    clear = page.evaluate(
        "labels.filter(({end, y}) => keys.every((_, i) =>"
        " Math.hypot(pixel(i)[0] - end + 4, pixel(i)[1] - y) > 5))"
    )
    picked = page.evaluate("(boxes) => boxes.map((box) => at(box.end - 4, box.y))", clear)
    assert len(clear) > 100 and picked == [box["i"] for box in clear]
    box = next(box for box in clear if box["i"] > 20 and box["end"] < 1000 and box["y"] > 20)
    page.click("#map", position={"x": box["end"] - 4, "y": box["y"]})
    word = crowded.keys[box["i"]]
    nearest = [key + " (not drawn)" * (int(key[4:]) >= 250) for key, _ in crowded.similar(word, 6)]
    assert page.inner_text("#detail") == f"{word} is nearest to: {', '.join(nearest)}"
    page.fill("#search", "word300")
    assert "in the model, but not drawn; -k 301" in page.inner_text("#detail")


def test_a_search_frames_its_matches_and_neighbours_in_two_colours(crowded, open_page):
    page = open_page("map.html")
    page.fill("#search", "word12")
    marked = page.evaluate("[matches, drawnNear(chosen).filter((i) => !matches.includes(i))]")
    colours = []
    for rows in marked:
        places = np.array([page.evaluate(f"pixel({i})") for i in rows])
        assert (places > 0).all() and (
            places < page.evaluate("[canvas.width, canvas.height]")
        ).all()
        colours.append(
            page.evaluate("([x, y]) => [...pen.getImageData(x, y, 1, 1).data]", places[0].tolist())
        )
    assert len(marked[0]) == 11 and np.abs(np.subtract(*colours)).max() > 100


def test_two_fingers_zoom_the_map(crowded, browser):
    page = browser.new_page(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    page.goto(Path("map.html").resolve().as_uri())
    session = page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
        fingers = [{"x": 180 + side * gap, "y": 400, "id": side + 1} for side in (-1, 1) if gap]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function("() => Math.abs(view.zoom - 3) < 0.1")
    assert page.evaluate("chosen") == -1 and fits(page)
    page.close()


def test_the_served_page_subtracts_a_word(crowded, open_page):
    with threaded(crowded) as client:
        page = open_page(str(client.base_url))
        page.fill("#text", "word1 - word2 +word3")
        page.click("button")
        assert page.inner_text("#result td") == crowded.analogy("word2", "word1", "word3")[0][0]


def test_a_map_of_documents_names_its_regions_and_searches_them_whole(run, open_page):
    texts = [f"{text} " * 20 for text in labelled()[0]]
    texts[7] += "zebra"
    firth.plot_vectors(firth.Doc2Vec(dim=8, epochs=10, sample=0).fit(texts), "map.html")
    page = open_page("map.html")
    names = {word for name, _ in page.evaluate("regions") for word in name.replace(",", "").split()}
    assert names & set(TOPICS["fruit"]) and names & set(TOPICS["tools"])
    page.fill("#search", "zebra")
    assert page.inner_text("#detail").startswith("1 found") and "zebra" in page.inner_text(
        "#detail"
    )
    assert page.evaluate("keys.every((_, i) => at(...pixel(i)) === i)")
