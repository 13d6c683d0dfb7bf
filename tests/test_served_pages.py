"""Every model's served page, on a phone and on a desktop."""

from pathlib import Path

import pytest
from invented import library
from jobs import SAVED, STYLED
from servers import threaded
from test_pages import fits
from toys import labelled, multilabelled, rated, write_table

import firth
from firth.job.doubts import DOUBTS

LONG = "balance_not_updated_after_cheque_or_cash_deposit_"
WIDTHS = [1100, 390]


def ask(page, text):
    for box in page.locator("textarea").all():
        box.fill(text)
    page.click("button")
    page.wait_for_selector("#result > *")
    return page.inner_text("#result")


def shows_all(page, selector):
    """Whether the page fits the screen, with none of these scrolled out of it."""
    ends = page.eval_on_selector_all(
        selector, "all => all.map(x => x.getBoundingClientRect().right)"
    )
    return fits(page) and max(ends, default=0) <= page.viewport_size["width"]


@pytest.fixture(scope="module")
def wordy():
    texts, labels = labelled()
    return firth.LinearClassifier().fit(texts, [LONG + label for label in labels])


@pytest.mark.parametrize("name", SAVED)
def test_every_page_answers_and_fits(name, open_page):
    with threaded(firth.load(SAVED[name])) as client:
        page = open_page(str(client.base_url))
        story = "Ann went to the barn with the cat. Where is Ann?"
        said = ask(page, "cat" if name == "index" else story)  # a question would fetch a reader
        assert said and not any(x in said for x in ("undefined", "NaN", "Cannot read", "openapi"))
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            assert shows_all(page, "#result .number")


@pytest.mark.parametrize("width", WIDTHS)
def test_long_labels_leave_the_figures_on_the_screen(width, wordy, open_page, run):
    with threaded(wordy) as client:
        page = open_page(str(client.base_url))
        page.set_viewport_size({"width": width, "height": 800})
        assert ask(page, labelled()[0][0]).startswith(f"{LONG}animals") and shows_all(page, ".bar")
    wordy.save("m")
    texts, labels = labelled(30, seed=1)
    write_table(Path("test.csv"), texts, [LONG + label for label in sorted(labels)])
    Path("new.txt").write_text("\n".join(texts))
    for command in ("evaluate m test.csv", "evaluate m new.txt", "explain m cat", "explain m"):
        run(*command.split(), "--report", "r.html")
        page.set_content(Path("r.html").read_text())
        assert shows_all(page, "td.number"), command


@pytest.mark.parametrize("width", WIDTHS)
def test_trees_fit_with_their_names(width, open_page, run):
    texts, authors = library("abcdefg", 3)
    model = firth.Attribution().fit(texts, [LONG + author for author in authors])
    model.explain(STYLED).report("case.html")
    page = open_page("case.html")
    page.set_viewport_size({"width": width, "height": 800})
    assert page.locator(".tree").count() and shows_all(page, ".tree > *, .probabilities .number")


def test_only_a_firm_answer_is_the_headline(wordy, open_page, run):
    with threaded(wordy) as client:
        page = open_page(str(client.base_url))
        for text in ("hello", "cat of Belgian quantum tax reform law"):
            [result], said = firth.predict(wordy, [text]), ask(page, text)
            assert not result.firm and not page.locator("#answer").count()
            assert said.startswith("No firm answer") and DOUBTS[result.doubt] in said
    wordy.explain(text).report("r.html")
    page.set_content(Path("r.html").read_text())
    assert page.inner_text("h1") == "No firm answer"
    wordy.save("m")
    assert DOUBTS[result.doubt] in run("explain", "m", text).stdout
    assert "in .html" in run("explain", "m", text, "--report", "x.pdf", status=2).stderr


def test_every_chosen_label_is_explained(open_page):
    with threaded(firth.LinearClassifier().fit(*multilabelled())) as client:
        said = ask(open_page(str(client.base_url)), "cat dog cat plum pear")
        assert "against animals" in said and "against fruit" in said


def test_a_regressors_small_weights_have_figures(open_page):
    texts, values = rated()
    with threaded(firth.Regressor().fit(texts, [value / 1e4 for value in values])) as client:
        page = open_page(str(client.base_url))
        ask(page, texts[0])
        assert float(page.inner_text("#result .number"))


def test_a_hit_marks_the_words_of_the_query(open_page):
    with threaded(firth.Index(stem="english").fit(["😀 Two cafés closed", "a plum"])) as client:
        page = open_page(str(client.base_url))
        ask(page, "cafe closing")
        assert page.locator("mark").all_inner_texts() == ["cafés", "closed"]


def test_a_half_empty_form_a_stale_tab_and_a_silent_server(open_page):
    with threaded(firth.load(SAVED["verification"])) as client:
        page = open_page(address := f"{client.base_url}/")
        page.fill("#text", "the cat")
        page.click("button")
        assert page.inner_text("#result").startswith("Fill in")
        page.route("**/explain", lambda route: None)
        page.evaluate("void (AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, 1500))")
        assert "did not answer in time" in ask(page, "the cat")
        page.route(address, lambda route: route.fulfill(body='<main data-stamp="other">'))
        assert "Reload this page" in ask(page, "the dog")
