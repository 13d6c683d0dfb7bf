"""Numbers: their values, their intervals, and how they are written."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from servers import threaded
from sklearn.model_selection import cross_val_score
from toys import base, rated, write_table

import firth
from firth import catalog


@pytest.fixture(scope="module")
def model():
    return firth.Regressor().fit(*rated(1000))


def test_the_figures_are_scipys_and_the_intervals_hold_nine_in_ten(model):
    texts, truth = rated(2000, seed=1)
    figures, values = model.evaluate(texts, truth), model.predict(texts)
    low, high = model.predict_interval(texts).T
    assert figures["pearson"] == pytest.approx(stats.pearsonr(truth, values).statistic)
    assert figures["spearman"] == pytest.approx(stats.spearmanr(truth, values).statistic)
    assert figures["baseline_mae"] == pytest.approx(np.abs(truth - np.mean(rated(1000)[1])).mean())
    assert figures["mae"] < 0.6
    assert 0.87 < figures["interval_coverage"] == np.mean((low <= truth) & (truth <= high)) < 0.94
    assert np.mean(high - low) < 2.6


def test_noise_is_said_to_be_no_better_than_the_mean():
    with pytest.warns(firth.FirthWarning, match="no better than guessing"):
        firth.Regressor().fit(rated()[0], rated(seed=1)[1])


@pytest.mark.parametrize("name", ["regressor", "linear", "transformer", "student"])
def test_any_classifier_takes_a_number_for_its_target(name, run, ask):
    write_table(Path("train.csv"), *rated())
    write_table(Path("test.csv"), *rated(100, seed=1))
    flags = {"regressor": [], "linear": ["--target", "number"]}
    flags["transformer"] = [*flags["linear"], "--base", base()]
    flags["student"] = [*flags["transformer"], "--made-up", 500]
    assert "Held-out Pearson 0.9" in run("train", name, "train.csv", *flags[name], "-o", "m").stdout
    assert ask("evaluate", "m", "test.csv")[0]["pearson"] > 0.9
    [said] = ask("predict", "m", stdin="plum pear apple grape saw drill file clamp")
    assert said["low"] < said["value"] < said["high"] and said["low"] < 4 < said["high"]


def test_a_classifier_given_many_numbers_suggests_it(run):
    texts, numbers = rated()
    write_table(Path("data.csv"), texts, np.round(numbers, 1))
    assert "--target number" in run("train", "linear", "data.csv", "-o", "m").stderr


def test_files_with_decimal_commas_and_gaps_give_the_same_model(run):
    texts, numbers = rated(100)
    write_table(Path("a.csv"), texts, np.round(numbers, 2))
    rows = [f"{t};{n:.2f}".replace(".", ",") for t, n in zip(texts, numbers, strict=True)]
    Path("b.csv").write_text("\r\n".join(["text;label", *rows, "saw;", "plum;NA"]))
    a, b = (firth.Regressor().fit(path).predict(texts) for path in ("a.csv", "b.csv"))
    np.testing.assert_array_equal(a, b)
    Path("c.csv").write_text("\n".join(["text;label", *rows, "saw;high"]))
    assert (
        "c.csv, row 102: 'high' is not a number"
        in run("train", "regressor", "c.csv", "-o", "m", status=2).stderr
    )


def test_it_is_a_regressor_to_scikit_learn():
    assert (
        cross_val_score(firth.Regressor(learner=firth.LinearClassifier()), *rated(), cv=2).min()
        > 0.8
    )


def test_its_explanation_and_pages(model, run, open_page):
    model.save("m")
    why = json.loads(
        run("explain", "m", "plum pear saw drill", "--report", "e.html", "--json").stdout
    )
    assert [word["weight"] > 0 for word in why["words"]] == [True, True, False, False]
    assert open_page("e.html").locator("mark.for").all_inner_texts() == ["plum", "pear"]


def test_its_report(model, open_page, tmp_path):
    texts, numbers = rated(50, seed=1)
    figures = model.evaluate(texts, [*numbers[:-1], 40], report=tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    assert f"{figures['pearson']:.3f}" in page.inner_text("#headline")
    assert page.locator("#scatter circle").count() == 50
    assert page.inner_text("#worst .text") == texts[-1]


def test_its_served_page(model, open_page):
    with threaded(model) as client:
        page = open_page(str(client.base_url))
        page.fill("#text", text := "plum pear saw drill")
        page.click("button")
        assert float(page.inner_text("#answer")) == pytest.approx(
            model.predict([text])[0], abs=1e-3
        )


PRICES = {"pencil": 2, "mug": 12, "kettle": 60, "phone": 700, "car": 30_000, "house": 900_000}


def priced(rows, seed):
    rng, filler = (
        random.Random(seed),
        ["red", "used", "nice", "for", "sale", "today", "in", "town", "must", "go"],
    )
    things = rng.choices(list(PRICES), [40, 30, 15, 10, 3, 1], k=rows)
    texts = [" ".join([thing, *rng.sample(filler, rng.randint(0, 7))]) for thing in things]
    return texts, np.array([PRICES[thing] * rng.lognormvariate(0, 0.08) for thing in things])


@pytest.mark.parametrize("learner", [None, firth.LinearClassifier()], ids=repr)
def test_prices_are_right_at_the_rare_end_too(learner):
    model = firth.Regressor(learner=learner).fit(*priced(800, 0))
    texts, prices = priced(2000, 1)
    assert np.abs(np.log(model.predict(texts) / prices)).max() < np.log(1.5)
    assert 0.87 < model.evaluate(texts, prices)["interval_coverage"] < 0.95


def test_a_target_that_is_mostly_zero(shared):
    model = firth.Regressor().fit(shared / "inputs/reports/mostly_zero.csv")
    texts = ["Mug broken", "Laptop stolen", "my card was charged twice"]
    assert model.predict(texts) == pytest.approx([10, 880, 0], rel=0.2, abs=0.1)
    low, high = model.predict_interval(texts)[1]
    assert low < 800 and high > 950


@pytest.mark.parametrize("name", ["classifier", "svm", "perceptron", "fasttext", "memory-based"])
def test_a_stray_number_costs_little_and_is_named(name):
    (texts, numbers), learner = rated(400), catalog.MODELS[name].load()()
    clean = firth.Regressor(learner=learner).fit(texts, numbers)
    with pytest.warns(firth.FirthWarning, match=r"1 stray number.*9999 \(row 6\)"):
        spoiled = firth.Regressor(learner=learner).fit(texts, [*numbers[:5], 9999, *numbers[6:]])
    before, after = (m.evaluate(*rated(400, seed=1))["mae"] for m in (clean, spoiled))
    assert after < 1.1 * before < 0.9
    assert spoiled.held_out_["mae"] < 1.1 * clean.held_out_["mae"]


def test_its_own_options_go_to_its_learner(tmp_path):
    vectors = firth.SkipGram(dim=8).fit(rated()[0]).vectors
    model = firth.Regressor(learner=firth.LinearClassifier(), encoder=vectors).fit(*rated())
    assert model.describe()["encoder"]["dim"] == 8
    with pytest.raises(firth.FirthError, match="linear takes no budget"):
        firth.Regressor(learner=firth.LinearClassifier(), budget=5).fit(*rated())
