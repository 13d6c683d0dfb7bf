"""With no labels yet: `zero-shot`, and choosing what to label."""

import csv
from pathlib import Path

import numpy as np
import pytest
from jobs import topics
from toys import TOPICS, base, labelled, write_table

import firth
from firth.classify.features.latent import latent_vectors
from firth.classify.picking import covering

DESCRIBED = dict(zip(TOPICS, topics(), strict=True))


def test_unlabelled_texts_carry_a_label_to_words_that_its_description_lacks():
    described = dict(zip(TOPICS, topics(slice(3)), strict=True))
    texts, labels = labelled(300, seed=1)
    plain, adapted = (
        firth.ZeroShotClassifier(base=base()).fit(described, unlabelled=pool).score(texts, labels)
        for pool in (None, labelled(300)[0])
    )
    assert adapted > max(plain + 0.05, 0.9)


def test_it_says_that_it_is_not_calibrated_until_it_has_labelled_rows(run, ask):
    Path("labels.txt").write_text("".join(f"{k}\t{v}\n" for k, v in DESCRIBED.items()))
    write_table(Path("rows.csv"), *labelled())
    command = "train", "zero-shot", "labels.txt", "--base", base(), "--unlabelled", "rows.csv"
    assert "not calibrated" in run(*command, "-o", "m").stderr
    assert "not calibrated" in run("predict", "m", stdin="cat").stderr
    [facts] = ask(*command, "--labelled", "rows.csv", "-o", "m")
    assert facts["calibrated"] and facts["held_out"]["rows"] == 90
    assert not run("predict", "m", stdin="cat").stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "animals: cat, dog\nfruit: plum, pear\n"),
        ("labels.txt", "\ufeffanimals\tcat, dog\r\n\r\nfruit\tplum, pear\r\n"),
        ("labels.csv", 'Name,Description\nanimals,"cat, dog"\nfruit,"plum, pear"\n'),
        ("labels.csv", "label;description\nanimals;cat, dog\nfruit;plum, pear\n"),
        ("labels.json", '{"animals": "cat, dog", "fruit": "plum, pear"}'),
    ],
)
def test_a_file_of_labels_is_as_good_as_a_mapping(name, text, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    read, given = (
        firth.ZeroShotClassifier(base=base()).fit(labels)
        for labels in (tmp_path / name, {"animals": "cat, dog", "fruit": "plum, pear"})
    )
    assert list(read.classes_) == ["animals", "fruit"]
    np.testing.assert_array_equal(read.predict_proba(["cat"]), given.predict_proba(["cat"]))


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["cat"], "only 1 label"), (["cat", "cat"], "comes twice"), (["0", "1"], "Describe it")],
)
def test_labels_that_cannot_work_are_refused(labels, message):
    with pytest.raises(firth.FirthError, match=message):
        firth.ZeroShotClassifier(base=base()).fit(labels)


def test_suggestions_are_unsure_and_unlike_each_other():
    kinds = ["my card is lost", "what is the rate", "close this account"]
    texts = [f"{kind} {i}" for kind in kinds for i in range(10)] + [f"sure {i}" for i in range(70)]
    doubts = np.repeat([0.9, 0.8, 0.7, 0.01], [10, 10, 10, 70])
    vectors = latent_vectors(texts, 0)
    assert sorted(i // 10 for i in covering(vectors, doubts, vectors[:0], 3)) == [0, 1, 2]


def test_the_suggested_table_trains_once_it_is_filled_in(run, ask, classifier):
    classifier.save("m")
    mixed = ["cat plum", "=hammer pear", "dog, saw"]
    with Path("pool.csv").open("w", newline="") as file:
        texts = [*labelled()[0], *labelled(40, seed=5)[0], *mixed]
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
    run("suggest", "m", "pool.csv", "-k", 3, "-o", "next.csv")
    with Path("next.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["id"], row["label"]) for row in rows] == [("130", ""), ("131", ""), ("132", "")]
    with Path("next.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": "mixed"} for row in rows)
    write_table(Path("old.csv"), *labelled())
    [facts] = ask("train", "linear", "old.csv", "next.csv", "-o", "again")
    assert (facts["rows"], facts["classes"]) == (93, [*list(TOPICS)[:2], "mixed", "tools"])
    picked = firth.suggest(classifier, texts, 100)
    assert {s.index for s in picked} == set(range(90, 133))  # none that it was trained on


def read(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize("flags", [[], ["--base", "BASE"]], ids=["n-grams", "encoder"])
def test_the_first_round_needs_no_model_and_covers_a_rare_kind(flags, run, ask, monkeypatch):
    monkeypatch.setattr("firth.classify.commands.suggest.has_extra", lambda _: False)
    texts, labels = labelled(900)
    pool = [
        (t, y) for i, (t, y) in enumerate(zip(texts, labels, strict=True)) if y != "tools" or i < 90
    ]
    write("pool.csv", [{"key": f"k{i}", "body": text} for i, (text, _) in enumerate(pool)])
    flags = [base() if flag == "BASE" else flag for flag in flags]
    picked = ask("suggest", "pool.csv", "-k", 19, "--text", "body", *flags)
    assert {dict(pool)[row["text"]] for row in picked} == set(TOPICS)
    assert all(pool[int(row["key"][1:])][0] == row["text"] for row in picked)


def test_only_the_rows_that_came_at_random_score_a_model(run, ask, monkeypatch):
    monkeypatch.setattr("firth.classify.commands.suggest.has_extra", lambda _: False)
    truth = dict(zip(*labelled(600), strict=True))
    Path("pool.txt").write_text("\n".join(truth))
    for k, rows in ((120, 12), (30, None)):
        run("suggest", "pool.txt", "-k", k, "-o", f"{k}.csv")
        write(f"{k}.csv", [row | {"label": truth[row["text"]]} for row in read(f"{k}.csv")])
        held_out = ask("train", "linear", f"{k}.csv", "-o", "m")[0]["held_out"]
        assert (held_out and held_out["rows"]) == rows
    assert "12 rows that came at random" in run("train", "linear", "120.csv", "-o", "m").stdout


@pytest.mark.parametrize("adapted", [False, True])
def test_other_catches_off_topic_texts(adapted, shared, minilm):
    test = firth.read_dataset(shared / "inputs/reports/catch_all.test.csv")
    pool = test.texts if adapted else None
    model = firth.ZeroShotClassifier().fit(shared / "inputs/reports/catch_all.txt", unlabelled=pool)
    caught, off_topic = model.predict(test.texts) == "other", np.array(test.labels) == "other"
    assert caught[off_topic].mean() > 0.5 and caught[~off_topic].mean() < 0.2


def test_a_model_that_has_seen_no_labels_does_not_steer_the_first_round():
    texts = labelled(200, seed=1)[0]
    model = firth.ZeroShotClassifier(base=base()).fit(DESCRIBED)
    guided, plain = (firth.suggest(own, texts, 20, base=base()) for own in (model, None))
    assert [x.index for x in guided] == [x.index for x in plain]
    assert all(x.guess in TOPICS for x in guided)
