"""Topics: finding them, naming them, editing them into classes, and watching for new ones."""

import csv
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_mutual_info_score
from toys import TOPICS, base, labelled, write_table

import firth
from firth.classify.features.latent import centred
from firth.vectors.communities import clusters

TEXTS, LABELS = labelled(240, length=8)
FOOTER = "\nThis message is confidential, and is meant only for the person to whom it is sent. " * 4


def ngrams(**options):
    return firth.TopicModel(method="ngrams", **options)


def agreement(model, texts=TEXTS, labels=LABELS):
    return adjusted_mutual_info_score(labels, model.predict(texts))


@pytest.mark.parametrize("count", [3, 40])
def test_the_number_of_clusters_follows_from_the_data(count):
    points, truth = make_blobs(1600, 24, centers=count, cluster_std=4, random_state=0)
    assert adjusted_mutual_info_score(truth, found := clusters(centred(points))) > 0.97
    assert found.max() + 1 == count
    assert [clusters(centred(points), n).max() + 1 for n in (2, 55)] == [2, 55]


@pytest.mark.parametrize("way", ["ngrams", "base", "encoder"])
def test_it_finds_and_names_the_topics(way):
    options = {"ngrams": {"method": "ngrams"}, "base": {"base": base()}}.get(way)
    model = firth.TopicModel(
        **options
        or {"topics": 3, "encoder": firth.SkipGram(dim=12, epochs=30, sample=0).fit(TEXTS)}
    )
    assert agreement(model.fit(TEXTS)) > 0.95
    given = model.predict(TEXTS).tolist()
    for topic in model.topics_:
        assert any(set(topic.name.replace(",", "").split()) <= set(x) for x in TOPICS.values())
        assert topic.size == given.count(topic.name)
        assert set(model.predict(topic.examples)) == {topic.name}


def test_the_order_and_repeats_of_rows_change_no_topic():
    shuffled = random.Random(0).sample(TEXTS, len(TEXTS))
    first, second = (ngrams().fit(texts) for texts in (TEXTS, [*shuffled, *TEXTS[:50], ""]))
    assert first.predict(TEXTS).tolist() == second.predict(TEXTS).tolist()


def test_a_shared_footer_is_passed_over():
    texts = [text + FOOTER for text in TEXTS]
    model = firth.TopicModel(base=base(), max_length=30).fit([FOOTER + text for text in TEXTS])
    assert agreement(model, texts) > 0.95
    assert not any("confidential" in topic.words for topic in model.topics_)


def test_chinese_and_very_few_texts():
    rng, kinds = random.Random(0), ["送餐 太慢 迟到 骑手 等了", "味道 好吃 很辣 米饭 新鲜"]
    texts = ["".join(rng.sample(kinds[i % 2].split(), 3)) for i in range(20)]
    model = ngrams().fit(texts)
    assert agreement(model, texts, [0, 1] * 10) == 1
    assert all(" " not in word and len(word) == 2 for t in model.topics_ for word in t.words[:3])
    with pytest.raises(firth.FirthError, match="only 1 different text"):
        ngrams().fit(["The same again.", "the same  again."] * 50)


def test_an_edited_table_becomes_classes(run, ask):
    Path("texts.txt").write_text("\n".join(TEXTS))
    train = "train", "topics", "texts.txt", "--base", base(), "--table", "t.csv", "-o", "m"
    assert "6 topics in 240 texts" in run(*train, "--topics", 6).stdout
    assert not any(topic.examples for topic in firth.load("m").topics_)
    table, truth = pd.read_csv("t.csv"), dict(zip(TEXTS, LABELS, strict=True))
    table["name"] = table["example_1"].map(truth).replace({"animals": "alive", "fruit": "alive"})
    table.to_csv("t.csv", index=False)
    assert "--overwrite" in run(*train, status=2).stderr
    run("train", "zero-shot", "t.csv", "--base", base(), "-o", "z")
    texts, labels = labelled(60, seed=1)
    assert firth.load("z").score(texts, [x if x == "tools" else "alive" for x in labels]) > 0.95


@pytest.mark.parametrize("width", [390, 1200])
def test_the_report(width, tmp_path, open_page):
    texts = [f"{text} <b>bold</b>" for text in TEXTS]
    times = [i + 200 * (label == "fruit") for i, label in enumerate(LABELS)]
    ngrams().fit(texts, times=times, report=tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#map text").count() == page.locator(".growth").count() == 3
    assert page.locator("li b").count() == 0
    page.fill("#search", "plum")
    assert "0.0% → 66.7%" in page.locator("details:visible").inner_text()


def test_drift_names_a_vanished_label_and_the_new_topics(open_page, tmp_path):
    rng = random.Random(0)
    kinds = [[f"k{kind}{letter}" for letter in "abcdef"] for kind in range(60)]

    def texts(kinds, each):
        return [" ".join(rng.choices(words, k=5)) for words in kinds for _ in range(each)]

    model = firth.LinearClassifier().fit(texts(kinds, 30), np.repeat(range(60), 30))
    new = [["volcano", "lava", "ash", "crater"], ["violin", "cello", "concert", "bow"]]
    figures = model.evaluate(texts(kinds[1:], 20) + texts(new, 60), report=tmp_path / "r.html")
    assert [line["label"] for line in figures["labels"] if line["vanished"]] == [0]
    names = " ".join(topic["name"] for topic in figures["new_topics"])
    assert all(any(word in names for word in words) for words in new)
    assert "lava" in open_page(tmp_path / "r.html").inner_text("#topics")


def test_compare_goes_by_class_and_suspects_carry_their_columns(run, ask, classifier):
    classifier.save("all")
    firth.LinearClassifier().fit(TEXTS, [x.replace("tools", "fruit") for x in LABELS]).save("two")
    write_table(Path("test.csv"), *labelled(60, seed=1))
    first, *rest = ask("compare", "two", "all", "test.csv")[0]["classes"]
    assert (first["label"], first["scores"]) == ("tools", {"two": 0, "all": 1})
    assert not any(line["difference"] for line in rest)
    frame = pd.DataFrame({"ticket": range(240), "text": TEXTS, "label": ["fruit", *LABELS[1:]]})
    frame.assign(place="Oslo").to_csv("data.csv", index=False)
    run("train", "linear", "data.csv", "--suspects", "a.csv", "-o", "m")
    run("evaluate", "all", "data.csv", "--suspects", "b.csv")
    for name in ("a.csv", "b.csv"):
        with Path(name).open(encoding="utf-8-sig") as file:
            [row] = csv.DictReader(file)
        assert (row["ticket"], row["input_place"], row["place"]) == ("0", "Oslo", "data.csv, row 2")


def test_names_that_differ_in_case_merge_two_topics(tmp_path):
    rows = "name,example_1\nPets,the cat\npets ,a dog\nPets,a horse\nfruit,a plum\n"
    (tmp_path / "t.csv").write_text(rows)
    with pytest.warns(firth.FirthWarning, match="not calibrated"):
        model = firth.ZeroShotClassifier(base=base()).fit(tmp_path / "t.csv")
    assert model.classes_.tolist() == ["Pets", "fruit"]
