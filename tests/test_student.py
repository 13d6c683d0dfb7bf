"""`student`, with a tiny random BERT for its teacher."""

from itertools import chain, product
from pathlib import Path

import numpy as np
import pytest
from toys import TOPICS, base, corpus, labelled, multilabelled, write_table

import firth
from firth import nn
from firth.classify.learners import teaching
from firth.classify.learners.transformer import TransformerLearner
from firth.classify.scorers.convolution import Convolution, marked
from firth.core.checkpoint import Checkpoint

QUICK = {"base": base(), "made_up": 1000, "threads": 1}


def blurred(rows, seed):
    """Each text has words of two topics, so that some are hard."""
    (texts, labels), others = labelled(rows, seed, 3), labelled(rows + 1, seed + 9, 2)[0][1:]
    return [f"{a} {b}" for a, b in zip(texts, others[::-1], strict=True)], labels


@pytest.fixture(scope="module")
def teacher():
    return firth.LinearClassifier().fit(*labelled(300, seed=7))


@pytest.fixture(scope="module")
def escalating(teacher):
    return firth.StudentClassifier(teacher=teacher, escalate=0.25, **QUICK).fit(*blurred(900, 0))


def test_the_kernels_give_what_pytorch_gives(escalating):
    lookup, rng = escalating._scorer.fast.scorer.parts[1].lookup, np.random.default_rng(0)
    table = rng.normal(size=(len(lookup) + 2, 16)).astype(np.float32)
    network = nn.convolution.ConvolutionalStudent(table, 24, 10, 3)
    texts = ["", "cat", "the zebra saw a plum", "未知", *corpus(5)]
    expected = nn.labelling.outputs(network, marked(lookup, texts))
    found = Convolution(lookup, table, nn.runtime.weights_of(network)).scores(texts, None).scores
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_it_learns_words_that_only_its_teacher_knows(teacher):
    def texts(first, last):
        return [
            " ".join(t)
            for t in chain(
                *zip(*(product(w[first:last], repeat=3) for w in TOPICS.values()), strict=True)
            )
        ]

    student = firth.StudentClassifier(teacher=teacher, **QUICK).fit(texts(0, 3), [*TOPICS] * 27)
    plain = firth.LinearClassifier().fit(texts(0, 3), [*TOPICS] * 27)
    unknown = texts(3, 7), [*TOPICS] * 64
    assert student.score(*unknown) > 0.9 > 0.6 > plain.score(*unknown)


def test_held_out_rows_are_kept_from_the_teacher_and_from_made_up_text(monkeypatch):
    texts, labels = labelled(100)
    texts = [f"{text} w{i:03}" for i, text in enumerate(texts)]
    seen, label = [], teaching.label
    monkeypatch.setattr(teaching, "label", lambda *a: seen.extend(a[2]) or label(*a))
    learned, learn = [], TransformerLearner.learn
    monkeypatch.setattr(TransformerLearner, "learn", lambda *a: learned.extend(a[1]) or learn(*a))
    model = firth.StudentClassifier(escalate=0.1, **QUICK).fit(texts, labels, unlabelled=texts)
    taught = {word for text in seen for word in text.split()}
    held = [i for i in range(100) if f"w{i:03}" not in taught]
    assert len(held) == model.held_out_["rows"] == 20
    assert sorted(learned) == sorted(text for i, text in enumerate(texts) if i not in held)


def test_a_teacher_that_has_seen_every_row_leaves_no_score(run, classifier):
    classifier.save("teacher")
    write_table(Path("data.csv"), *labelled())
    flags = "--teacher", "teacher", "--base", base(), "--made-up", 300
    done = run("train", "student", "data.csv", *flags, "-o", "m")
    assert "cannot score its student" in done.stderr and "No held-out score" in done.stdout
    assert [line["score"] is None for line in firth.load("m").comparison_] == [False] + [True] * 5


def test_a_fixed_threshold_sends_the_least_sure_to_the_teacher(escalating, teacher, ask):
    escalating.save("m")
    texts = blurred(450, 1)[0]
    results = ask("predict", "m", stdin="\n".join(texts))
    passed = np.array([result["escalated"] for result in results])
    assert 0.15 < passed.mean() < 0.35
    labels = np.array([result["label"] for result in results])
    assert (labels == teacher.predict(texts))[passed].mean() > 0.9
    assert [firth.predict(escalating, [text])[0].escalated for text in texts[:40]] == [*passed[:40]]
    hard = texts[passed.argmax()]
    why = escalating.explain(hard)
    own, theirs = (
        [word.weight for word in x.words] for x in (why, teacher.explain(hard, why.label))
    )
    assert np.corrcoef(own, theirs)[0, 1] > 0.98


def test_without_escalating_the_file_holds_no_teacher_and_needs_no_extra(run, monkeypatch):
    write_table(Path("data.csv"), *labelled())
    done = run("train", "student", "data.csv", "--base", base(), "--made-up", 300, "-o", "m")
    assert [line.split()[0] for line in done.stdout.splitlines()[1:7]] == [
        "classifier", "student", *["escalating"] * 3, "teacher"
    ]  # fmt: skip
    assert "no better than `classifier`" in done.stderr
    assert b"attention" not in Path("m").read_bytes()
    assert {path.name for path in Path().iterdir()} == {"data.csv", "m"}
    monkeypatch.setattr("firth.core.errors.find_spec", lambda _: None)
    assert run("explain", "m", "a plum and a pear").stdout.startswith("fruit")


def test_several_labels():
    model = firth.StudentClassifier(escalate=0.1, **QUICK).fit(*multilabelled())
    assert model.evaluate(*multilabelled(60, seed=1))["micro_f1"] > 0.95


def test_teaching_resumes_where_it_was_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(teaching, "_BATCH", 200)
    monkeypatch.setattr(teaching, "_SECONDS_BETWEEN_SAVES", -1)
    whole, save = firth.StudentClassifier(**QUICK).fit(*labelled()), Checkpoint.save

    def save_and_stop(self, batches, arrays):
        save(self, batches, arrays)
        if len(arrays().get("logits", ())) == 400:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        firth.StudentClassifier(**QUICK).fit(*labelled(), checkpoint=tmp_path / "c")
    asked, label = [], teaching._label
    monkeypatch.setattr(teaching, "_label", lambda t, texts: asked.extend(texts) or label(t, texts))
    resumed = firth.StudentClassifier(**QUICK).fit(
        *labelled(), checkpoint=tmp_path / "c", resume=True
    )
    assert len(asked) == whole.describe()["taught_on"] - 400
    np.testing.assert_array_equal(resumed.predict_proba(corpus(9)), whole.predict_proba(corpus(9)))


def test_the_budget_ends_labelling_and_says_so(teacher):
    with pytest.warns(firth.FirthWarning, match="clock ended labelling"):
        firth.StudentClassifier(teacher=teacher, budget=0.001, **QUICK).fit(*labelled())


def test_a_teacher_of_other_labels_is_refused(teacher):
    with pytest.raises(firth.FirthError, match="teacher has never seen 'birds'"):
        firth.StudentClassifier(teacher=teacher, **QUICK).fit(corpus(20), ["birds", "fruit"] * 10)


def test_the_report_plots_the_table(escalating, open_page, tmp_path):
    escalating.evaluate(*blurred(60, 1), report=tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    assert page.locator("#trade-off circle").count() == 6
    assert "escalating 25%" in page.locator("#trade-off circle:not([fill=none])").text_content()


def test_with_a_teacher_the_texts_need_no_labels(teacher, run, ask):
    teacher.save("teacher")
    Path("texts.txt").write_text("\n".join(blurred(400, 0)[0]))
    train = "train", "student", "texts.txt", "--teacher", "teacher", "--base", base(), "-o", "m"
    said = run(*train, "--made-up", 500, "--escalate", 0.2).stdout
    assert "Agreement with the teacher" in said and "Held-out accuracy" not in said
    model, new = firth.load("m"), blurred(600, 1)[0]
    agreement = np.mean(model.predict(new) == teacher.predict(new))
    assert "accuracy" not in model.held_out_
    assert model.held_out_["agreement"] == pytest.approx(agreement, abs=0.08) and agreement > 0.85
    assert "needs labelled rows" in run(*train, "--precision", 0.9, status=2).stderr


def test_a_zero_shot_model_can_teach():
    names = {topic: " ".join(words) for topic, words in TOPICS.items()}
    teacher = firth.ZeroShotClassifier(base=base()).fit(names)
    student = firth.StudentClassifier(teacher=teacher, made_up=300).fit(corpus(150))
    assert student.score(*labelled(60, seed=1)) > 0.9
    with pytest.raises(firth.FirthError, match="Leave out prompt"):
        firth.StudentClassifier(teacher=teacher, prompt="query: ").fit(corpus(150))


def test_its_file_holds_no_timings_and_so_repeats(teacher, tmp_path):
    for name in "ab":
        model = firth.StudentClassifier(teacher=teacher, **QUICK).fit(*blurred(120, 0))
        model.save(tmp_path / name)
    assert all(line["texts_a_second"] > 0 for line in model.comparison_)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
