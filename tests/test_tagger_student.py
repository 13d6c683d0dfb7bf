"""Taggers that learn from others: students, and those whose base already tags."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_entities import write
from test_imported import tagger as imported
from toys import corpus, tagged

import firth
from firth.classify.learners import teaching
from firth.tag.dense import PieceFeatures
from firth.text.words import Words

TEXTS = [" ".join(words) for words in tagged(300, seed=2)[0]]


@pytest.fixture(scope="module")
def teacher():
    return firth.Tagger().fit(*tagged())


def test_a_student_needs_no_tagged_sentences(teacher, run, ask):
    teacher.save("teacher")
    Path("t.txt").write_text("\n".join(TEXTS))
    command = "train", "tagger", "t.txt", "-o", "m", "--method", "student", "--teacher", "teacher"
    assert "Agreement with the teacher 100.0%" in run(*command).stdout
    assert firth.load("m").evaluate(*tagged(60, seed=1))["f1"] > 0.95
    assert "needs tagged sentences" in run(*command, "--recall", 0.5, status=2).stderr
    assert "needs a --teacher" in run(*command[:-2], status=2).stderr


def test_a_student_learns_the_user_s_names_for_the_kinds_that_they_have(teacher, run):
    teacher.save("teacher")
    sentences = [["Rain", "fell", "on", "Port", "Xa", "."]] * 3
    write("own.conll", sentences, [["O", "O", "O", "B-place", "L-place", "O"]] * 3)
    Path("t.txt").write_text("\n".join(TEXTS))
    flags = "--method", "student", "--teacher", "teacher", "--unlabelled", "t.txt"
    run("train", "tagger", "own.conll", "-o", "m", *flags)
    [tags] = firth.load("m").predict(["Then Zed Quoson sailed to Port Mib."])
    assert tags == ["O"] * 5 + ["B-place", "L-place", "O"]
    write("own.conll", sentences, [["B-WEATHER", *"OOOOO"]] * 3)
    done = run("train", "tagger", "own.conll", "-o", "m", *flags, status=2)
    assert "never seen 'WEATHER'" in done.stderr


def test_sentences_that_the_teacher_learned_give_no_score(teacher):
    student = firth.Tagger(method="student", teacher=teacher)
    assert student.fit(*tagged(), unlabelled=TEXTS).held_out_ is None
    assert student.fit(*tagged(seed=3), unlabelled=TEXTS).held_out_["f1"] > 0.9


def test_the_teacher_s_work_survives_an_interruption(teacher, tmp_path, monkeypatch):
    student, label, asked = firth.Tagger(method="student", teacher=teacher), teaching._label, []
    whole = student.fit(TEXTS)._scorer.weights.values

    def once(shared, texts):
        asked.append(len(texts))
        if len(asked) == 2:
            raise KeyboardInterrupt
        return label(shared, texts)

    monkeypatch.setattr(teaching, "_label", once)
    monkeypatch.setattr(teaching, "_SECONDS_BETWEEN_SAVES", -1)
    with pytest.raises(KeyboardInterrupt):
        student.fit(TEXTS, checkpoint=tmp_path / "c")
    student.fit(TEXTS, checkpoint=tmp_path / "c", resume=True)
    assert asked == [250, 50, 50]
    np.testing.assert_array_equal(student._scorer.weights.values, whole)


def test_a_hub_model_s_student_predicts_with_the_core_install(tmp_path):
    teacher = imported(tmp_path / "ner", ["O", "B-X", "I-X"])
    student = firth.Tagger(method="student", teacher=teacher).fit(corpus(200))
    student.save(tmp_path / "m")
    script = (
        "import firth, sys; print(firth.load(sys.argv[1]).predict(['cat plums saw']))\n"
        "assert not {'torch', 'onnxruntime', 'huggingface_hub'} & {*sys.modules}"
    )
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m"], text=True)
    assert said.strip() == str(student.predict(["cat plums saw"]))
    pieces, words = student._scorer.pieces, Words.of([["cats", "PLUM", "\u200b"], ["saw"]])
    assert isinstance(pieces, PieceFeatures)
    weights = np.random.default_rng(0).normal(size=(pieces.width, 8)).astype(np.float32)
    expected = pieces.rows(words).to_dense() @ weights
    np.testing.assert_allclose(pieces.times(words, weights), expected, atol=1e-4)


def test_a_base_that_tags_keeps_its_head_for_the_kinds_that_match(tmp_path):
    base = imported(tmp_path, ["O", "B-PER", "I-PER"])
    sentences = [text.split() for text in corpus(40)]
    tags = [[tag.replace("PER", "person") for tag in row] for row in base.predict(sentences)]
    options = {"method": "transformer", "epochs": 1, "rate": 1e-9, "quantize": False}
    tuned = firth.Tagger(base=str(tmp_path), **options).fit(sentences, tags)
    scores, states = tuned._scorer._scores(sentences), tuned._tagset.states
    opening = [i for i, state in enumerate(states) if state[0] in "BS"]
    odds = np.logaddexp.reduce(scores[:, opening], axis=1) - scores[:, states.index("O")]
    theirs = base._scorer._model.token_logits(corpus(40)).values
    assert odds.std() > 0.1
    assert np.abs(odds - theirs[:, 1] + theirs[:, 0]).mean() < 0.02  # weight decay moves them a bit
