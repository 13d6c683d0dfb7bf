"""What would make a score too good: time, near-duplicates and leaks. And comparing scores."""

import csv
import random
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from toys import labelled, rated, write_table

import firth
from firth.classify.diagnostics.evaluation import Outcome
from firth.classify.learners import featured


def sentences(rows, seed=0, length=12):
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdefghij", k=5)) for _ in range(3000)]
    return [" ".join(rng.choices(words, k=length)) for _ in range(rows)]


def read(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_latest_rows_are_held_out(run, ask):
    texts, labels = labelled(300)
    frame = pd.DataFrame(
        {"text": texts, "label": labels, "when": pd.date_range("2024-01-01", periods=300)}
    )
    frame.loc[240:, "label"] = np.roll(labels, 1)[240:]  # the world changes
    frame.sample(frac=1, random_state=0).to_csv("data.csv", index=False, date_format="%d/%m/%Y")
    held = ask("train", "linear", "data.csv", "--time", "when", "-o", "m")[0]["held_out"]
    assert (held["rows"], held["latest"]) == (60, True) and held["accuracy"] < 0.5
    assert ask("train", "linear", "data.csv", "-o", "m")[0]["held_out"]["accuracy"] > 0.7
    assert (
        firth.LinearClassifier().fit(frame.text, frame.label, times=frame.when).held_out_["rows"]
        == 60
    )


def test_near_duplicates_stay_in_one_fold_and_count_as_trained_on():
    rng, texts = random.Random(0), sentences(300, length=20)
    labels = rng.choices("ab", k=300)
    copies = [f"{text} {end}" for end in ("#123", "#98a1", "thanks") for text in texts]
    with pytest.warns(firth.FirthWarning, match="Near-duplicates: 600 texts"):
        model = firth.LinearClassifier().fit(copies, labels * 3)
    assert model.held_out_["accuracy"] < 0.6
    again = [f"{text.upper()}, #7" for text in texts[:50]] + sentences(50, seed=1)
    assert model.evaluate(again, labels[:100])["trained_on"] == 50


def test_groups_are_those_of_comparing_every_pair():
    rng, texts = random.Random(0), []
    for words in map(str.split, sentences(100, length=30)):
        for _ in range(3):
            changed = rng.sample(range(30), rng.choice([0, 1, 1, 5]))
            texts.append(
                " ".join(f"x{word}" if i in changed else word for i, word in enumerate(words))
            )
    sets = [{*text.split(), *pairwise(text.split())} for text in texts]
    alike = {
        (i, j)
        for (i, a), (j, b) in combinations(enumerate(sets, 1), 2)
        if len(a & b) >= 0.8 * len(a | b)
    }
    found = {pair for group in firth.duplicates(texts) for pair in combinations(group.rows, 2)}
    assert len(alike) > 100 and len(alike - found) <= 2
    assert all(
        any({(min(i, k), max(i, k)), (min(j, k), max(j, k))} <= alike for k in range(1, 301))
        for i, j in found - alike
    )


def test_a_word_or_a_column_that_gives_the_label_away_is_named():
    texts, labels = sentences(200), ["open", "closed"] * 100
    leaky = [f"{t} RESOLVED" if y == "closed" else t for t, y in zip(texts, labels, strict=True)]
    with pytest.warns(firth.FirthWarning, match="word 'resolved' gives the label away.*'closed'"):
        firth.LinearClassifier().fit(leaky, labels)
    frame = pd.DataFrame(
        {"text": texts, "id": range(200), "team": [7, 8] * 100, "day": [1, 2, 3, 4, 5] * 40}
    )
    assert firth.LinearClassifier().fit(frame, labels).describe()["audit"]["leaks"] == ["team"]
    assert not firth.LinearClassifier().fit(*labelled(300)).describe()["audit"]["leaks"]


def test_a_suspect_between_classes_that_are_often_mixed_up_comes_later():
    labels = firth.LinearClassifier().fit(["a", "b", "c"], ["a", "b", "c"])._labels
    usual = [[0.6, 0.39, 0.01], [0.39, 0.6, 0.01], [0.01, 0.01, 0.98]] * 20
    probabilities = np.array([[0.04, 0.95, 0.01], [0.05, 0.01, 0.94], *usual])
    truth, chosen = (np.eye(3, dtype=bool)[[*x, *[0, 1, 2] * 20]] for x in ([0, 0], [1, 2]))
    suspects = Outcome(labels, truth, probabilities, chosen, 0).suspects(["x"] * 62, range(62))
    assert [(row["index"], row["predicted"]) for row in suspects] == [(1, "c"), (0, "b")]


def test_every_suspect_goes_to_a_file(run):
    texts, labels = labelled(6000)
    for i in (planted := range(0, 6000, 75)):
        labels[i] = labels[i + 1]
    write_table(Path("data.csv"), texts, labels)
    run("train", "linear", "data.csv", "--suspects", "held.csv", "-o", "m")
    run("evaluate", "m", "data.csv", "--suspects", "again.csv")
    assert {row["place"] for row in read("held.csv")} == {
        f"data.csv, row {i + 2:,}" for i in planted
    }
    assert len(read("again.csv")) > 50


def test_classifiers_are_compared_by_mcnemars_test(run, ask):
    write_table(Path("test.csv"), *(test := labelled(300, seed=1, length=1)))
    models = {
        "few": firth.LinearClassifier().fit(*labelled(9, length=2)),
        "many": firth.LinearClassifier().fit(*labelled()),
    }
    for name, model in models.items():
        model.save(name)
    few, many = (model.predict(test[0]) for model in models.values())
    wins, losses = (((a == test[1]) & (b != test[1])).sum() for a, b in ((many, few), (few, many)))
    [figures] = ask("compare", "few", "many", "test.csv", "-o", "out.csv")
    [line] = figures["differences"]
    assert line["p"] == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    assert 0 < line["interval"][0] < line["difference"] == pytest.approx((wins - losses) / 300)
    assert [row["few says"] for row in read("out.csv")] == few[few != many].tolist()
    assert firth.compare(models, "test.csv") == figures
    assert "real" in run("compare", "few", "many", "test.csv").stdout
    assert "only one model" in run("compare", "few", "few", "test.csv", status=2).stderr


def test_regressors_are_compared_by_a_paired_t_test(tmp_path, classifier):
    write_table(path := tmp_path / "test.csv", *(test := rated(100, seed=1)))
    models = [firth.Regressor().fit(*rated(rows)) for rows in (30, 300)]
    expected = stats.ttest_rel(
        *(np.abs(model.predict(test[0]) - test[1]) for model in models[::-1])
    )
    [line] = firth.compare(models, path)["differences"]
    assert [line["p"], *line["interval"]] == pytest.approx(
        [expected.pvalue, *expected.confidence_interval()]
    )
    with pytest.raises(firth.FirthError, match="model 2 holds a linear model"):
        firth.compare([models[0], classifier], path)


def test_with_many_classes_only_the_largest_weights_are_kept(monkeypatch, tmp_path):
    texts, labels = sentences(200), [*range(100)] * 2
    whole = firth.LinearClassifier().fit(texts, labels)
    monkeypatch.setattr(featured, "_MOST_WEIGHT_BYTES", 400_000)
    firth.LinearClassifier().fit(texts, labels).save(tmp_path / "small")
    whole.save(tmp_path / "whole")
    assert (tmp_path / "small").stat().st_size < (tmp_path / "whole").stat().st_size / 3
    halves = [text[:35] for text in texts]
    assert firth.load(tmp_path / "small").score(halves, labels) > 0.98 * whole.score(halves, labels)
