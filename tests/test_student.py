"""`student`, with a tiny random BERT for its teacher."""

import zlib
from dataclasses import replace
from functools import partial
from itertools import chain, count, product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from toys import TOPICS, alike, base, corpus, labelled, multilabelled, write_table

import firth
from firth import nn
from firth.classify.calibration import Calibration
from firth.classify.inputs import Inputs
from firth.classify.learners import teaching, transfer
from firth.classify.learners.transformer import TransformerLearner
from firth.classify.scorers.alignment import paired
from firth.classify.scorers.convolution import Convolution, marked
from firth.core.checkpoint import Checkpoint
from firth.pretrained.generator import Generator, Written
from firth.text.augment import PairAugmenter
from firth.text.sequences import Sequences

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


def test_an_interrupt_between_saves_keeps_what_was_labelled(teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(teaching, "_BATCH", 200)
    asked, label = [], teaching._label

    def label_and_stop(shared, texts):
        asked.extend(texts)
        if len(asked) == 400:
            raise KeyboardInterrupt
        return label(shared, texts)

    monkeypatch.setattr(teaching, "_label", label_and_stop)
    model = firth.StudentClassifier(teacher=teacher, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*labelled(), checkpoint=tmp_path / "c")
    model.fit(*labelled(), checkpoint=tmp_path / "c", resume=True)
    assert len(asked) == model.describe()["taught_on"] + 200


def test_the_budget_ends_labelling_and_says_so(teacher):
    with pytest.warns(firth.FirthWarning, match="clock ended labelling"):
        firth.StudentClassifier(teacher=teacher, budget=0.001, **QUICK).fit(*labelled())


def test_a_teacher_of_other_labels_is_refused_and_leaves_no_checkpoint(teacher, tmp_path):
    model = firth.StudentClassifier(teacher=teacher, **QUICK)
    with pytest.raises(firth.FirthError, match="teacher has never seen 'birds'"):
        model.fit(corpus(20), ["birds", "fruit"] * 10, checkpoint=tmp_path / "c")
    assert not any(tmp_path.iterdir())


def test_an_encoder_is_no_teacher(run):
    Path("texts.txt").write_text("\n".join(corpus(20)))
    said = run("train", "student", "texts.txt", "--teacher", base(), "-o", "m", status=2).stderr
    assert "this needs a classifier" in said


def test_the_table_gives_the_saved_model_its_held_out_score(teacher, monkeypatch):
    monkeypatch.setattr(Calibration, "toward_priors", lambda self, p, novelty: p[:, ::-1])
    model = firth.StudentClassifier(teacher=teacher, **QUICK).fit(*blurred(300, 5))
    for table in (model.comparison_, model.describe()["comparison"]):
        assert [x["score"] for x in table if x["saved"]] == [model.held_out_["accuracy"]]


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


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """A random GPT-2 that reads the toy words, and spells others."""
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, set_seed

    folder = tmp_path_factory.mktemp("gpt2")
    tokenizer = AutoTokenizer.from_pretrained(base(), eos_token="[SEP]")
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64, "initializer_range": 0.2}
    set_seed(0)
    GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_sampling_with_one_choice_is_transformers_greedy_search(gpt2):
    import torch
    from transformers import GPT2LMHeadModel

    peer, openings = GPT2LMHeadModel.from_pretrained(gpt2), [[3], [3, 9, 20], [3, 14], [3, 30, 7]]

    def greedy(ids, end):
        while len(ids) <= 12 and (len(ids) == 1 or ids[-1] != end):
            ids = [*ids, int(peer(torch.tensor([ids])).logits[0, -1].argmax())]
        return [token for token in ids if token != end]

    end = greedy(openings[2], -1)[4]  # so that one text leaves the batch early
    openings = [[end, *own[1:]] for own in openings]
    batch = Sequences(np.concatenate(openings)[:, None], np.array([0, 1, 4, 6, 9]))
    batch = nn.runtime.placed(batch.padded(np.arange(4)), "cpu")
    with mock.patch.object(nn.runtime, "has_bfloat16", bool):
        found = Generator.open(gpt2).writer.sample(batch, end, 12, 1.0, 1)
    assert found == [greedy(own, end) for own in openings]


def test_a_tuned_generator_writes_the_words_of_its_texts(gpt2, monkeypatch):
    monkeypatch.setattr("firth.pretrained.generator._RATE", 0.02)
    texts = [text for text, label in zip(*labelled(900), strict=True) if label == "fruit"]
    generator, usual, shares = Generator.open(gpt2), set(" ".join(texts).split()), []
    with nn.runtime.training(nn.runtime.device_named("cpu"), 1, 0):
        for _ in range(2):
            words = " ".join(new.text for new in next(generator.write(texts, 0))).split()
            shares.append(np.mean([word in usual for word in words]))
            generator.tune(texts, 0)
    assert shares[0] + 0.25 < shares[1]


def test_a_generator_sees_no_held_out_row_and_gives_the_file_no_word(
    gpt2, teacher, monkeypatch, tmp_path
):
    texts, labels = labelled(100)
    secrets = [f"{zlib.crc32(bytes([i])):08x}" for i in range(100)]
    texts = [f"{text} {secret}" for text, secret in zip(texts, secrets, strict=True)]
    seen, taught, label = [], [], teaching.label

    def recite(self, given, seed):
        seen.extend(given)
        yield from ([Written(f"{text} zq{i}", 0, 9) for text in given] for i in count())

    monkeypatch.setattr(Generator, "tune", lambda self, given, *_: seen.extend(given))
    monkeypatch.setattr(Generator, "write", recite)
    monkeypatch.setattr(teaching, "label", lambda *a: taught.extend(a[2]) or label(*a))
    model = firth.StudentClassifier(teacher=teacher, generator=gpt2, **QUICK)
    model.fit(texts, labels, unlabelled=texts).save(path := tmp_path / "m")
    assert len(set(seen)) == 100 - model.held_out_["rows"] == 80
    assert sum("zq" in text for text in taught) > model.describe()["generated"] == 333
    assert not any(secret.encode() in path.read_bytes() for secret in secrets)


def test_written_texts_survive_a_kill_and_keep_their_other_columns(gpt2, tmp_path, monkeypatch):
    texts, labels = labelled(120)
    frame = pd.DataFrame({"shop": ["north", "south"] * 60, "text": texts})
    teacher, taught = firth.LinearClassifier().fit(frame, labels, fields=["shop"]), []
    model = firth.StudentClassifier(teacher=teacher, generator=gpt2, **QUICK | {"made_up": 90})
    fit = partial(model.fit, frame, labels, fields=["shop"], checkpoint=tmp_path / "c")

    def stop(*arguments):
        taught.append(arguments[2])
        raise KeyboardInterrupt

    monkeypatch.setattr(teaching, "label", stop)
    with pytest.raises(KeyboardInterrupt):
        fit()
    monkeypatch.delattr(Generator, "write")
    with pytest.raises(KeyboardInterrupt):
        fit(resume=True)
    assert taught[0] == taught[1]
    assert {row.cells[1] for row in taught[0]} == {"north", "south"}


def test_the_budget_ends_writing_and_says_so(gpt2, teacher):
    model = firth.StudentClassifier(teacher=teacher, generator=gpt2, budget=0.001, **QUICK)
    with pytest.warns(firth.FirthWarning, match="clock ended writing at 0 texts"):
        model.fit(*labelled())


def test_texts_are_spliced_if_the_usual_generator_cannot_be_had(teacher, monkeypatch):
    monkeypatch.setattr("firth.classify.learners.student.ENGLISH", "nowhere")
    monkeypatch.setattr(transfer, "suits_generator", lambda *_: True)
    with pytest.warns(firth.FirthWarning, match="only be spliced"):
        model = firth.StudentClassifier(teacher=teacher, **QUICK).fit(*labelled())
    assert model.describe()["generated"] == 0 and model.score(*labelled(60, seed=1)) > 0.9
    with pytest.raises(firth.FirthError, match="must be of GPT-2's kind"):
        firth.StudentClassifier(teacher=teacher, generator=base(), **QUICK).fit(*labelled())


def test_the_usual_generator_is_for_english_and_for_many_texts():
    english, german = (["this is not what I asked for"] * 99, ["das ist nicht für mich"] * 99)
    assert transfer.suits_generator(english, Inputs(), None)
    assert not transfer.suits_generator(english, Inputs(), 500)
    assert not transfer.suits_generator(german, Inputs(), None)


@pytest.fixture(scope="module")
def of_pairs():
    pairs, same = alike(300)
    labels = ["same" if x else "other" for x in same]
    teacher = firth.AutoClassifier().fit(pairs[100:], labels[100:], pair=True)
    return firth.StudentClassifier(teacher=teacher, **QUICK).fit(pairs, labels, pair=True)


def test_a_student_of_pairs_compares_its_texts(of_pairs, tmp_path):
    of_pairs.save(tmp_path / "m")
    (pairs, same), model = alike(90, seed=1), firth.load(tmp_path / "m")
    network = model._scorer.fast.scorer.parts[1]
    scores = network.scores(model._inputs.accept(pairs), None).scores[:, 0]
    assert np.mean((scores > 0) == same) > 0.85
    np.testing.assert_array_equal(model.predict_proba(pairs), of_pairs.predict_proba(pairs))


def test_aligning_gives_what_pytorch_gives(of_pairs):
    saved, rng = of_pairs._scorer.fast.scorer.parts[1], np.random.default_rng(0)
    table = rng.normal(size=(len(saved.lookup) + 2, 16)).astype(np.float32)
    network = nn.convolution.AligningStudent(table, 24, 10, 3)
    pairs = [("", ""), ("cat", ""), ("未知", "a plum"), ("cat " * 300, "dog"), *alike(5)[0]]
    expected = nn.labelling.outputs(network, paired(saved.lookup, pairs))
    scorer = replace(saved, table=table, weights=nn.runtime.weights_of(network))
    found = scorer.scores(saved.inputs.accept(pairs), None).scores
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_the_edit_between_a_pair_is_made_to_other_texts():
    pairs = [("a man is walking", "a man is not walking"), ("the dog is walking", "rain fell")]
    augmenter = PairAugmenter(pairs, lambda _: [], ["a"], 0)
    made = {tuple("".join(x).strip() for x in augmenter.pair(*pairs[1])) for _ in range(200)}
    assert ("the dog is walking", "the dog is not walking") in made
