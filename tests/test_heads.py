"""Fine-tuned models from elsewhere, against transformers itself."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from toys import corpus, transformer

import firth
from firth.pretrained import graph
from firth.pretrained.heads import HeadedModel, has_head
from firth.pretrained.spans import best_spans

TEXTS = [" ".join(text.split()[: 1 + i % 8]) for i, text in enumerate(corpus(16))]
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
FAMILIES = [
    "bert",
    "roberta",
    "distilbert",
    "electra",
    "mpnet",
    "modernbert",
    "albert",
    "deberta-v2",
]
SEQUENCE, TOKEN, SPAN = (
    "ForSequenceClassification",
    "ForTokenClassification",
    "ForQuestionAnswering",
)


def made(folder, head=SEQUENCE, family="bert", **settings):
    sizes = {"initializer_range": 0.3, "hidden_dim": 32, "embedding_size": 32}
    return str(transformer(folder, family, 32, head=head, **sizes | settings))


def theirs(folder, head, inputs):
    model = getattr(transformers, f"AutoModel{head}").from_pretrained(folder).float().eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    typed = getattr(model.config, "type_vocab_size", 0) > 1
    with torch.no_grad():
        return [
            model(
                **tokenizer(
                    *np.atleast_1d(row).tolist(), return_tensors="pt", return_token_type_ids=typed
                )
            )
            for row in inputs
        ]


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_of_texts_and_pairs_are_those_of_transformers(family, tmp_path):
    folder = made(tmp_path, family=family, num_labels=3)
    model = HeadedModel.open(folder, quantize=False)
    assert (model.kind, model.labels[2]) == ("classes", "LABEL_2") and has_head(folder)
    for inputs, score in ((TEXTS, model.logits), (PAIRS, model.pair_logits)):
        expected = np.vstack([one.logits for one in theirs(folder, SEQUENCE, inputs)])
        np.testing.assert_allclose(score(inputs).values, expected, atol=1e-3)


@pytest.mark.parametrize("family", ["bert", "distilbert", "modernbert"])
def test_logits_of_tokens_and_answers_are_those_of_transformers(family, tmp_path):
    folder = made(tmp_path / "tags", TOKEN, family, num_labels=5)
    expected = np.vstack([one.logits[0, 1:-1] for one in theirs(folder, TOKEN, TEXTS)])
    found = HeadedModel.open(folder, quantize=False).token_logits(TEXTS).values
    np.testing.assert_allclose(found, expected, atol=1e-3)
    folder = made(tmp_path / "answers", SPAN, family)
    expected = [torch.cat([x.start_logits, x.end_logits]).T for x in theirs(folder, SPAN, PAIRS)]
    found = HeadedModel.open(folder, quantize=False).span_logits(PAIRS)[1]
    np.testing.assert_allclose(found, np.vstack(expected), atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "kind", "pairs"),
    [
        ({"num_labels": 1}, "number", False),
        ({"problem_type": "multi_label_classification"}, "labels", False),
        ({"id2label": {0: "entailment", 1: "neutral"}}, "classes", True),
        ({"num_labels": 1, "sbert_ce_default_activation_function": "x"}, "number", True),
    ],
)
def test_the_kind_is_told_from_the_settings(settings, kind, pairs, tmp_path):
    model = HeadedModel.open(made(tmp_path / "m", **settings))
    assert (model.kind, model.reads_pairs) == (kind, pairs)


def test_older_and_smaller_files_read_the_same(tmp_path):
    """A vocabulary with no tokenizer.json, and weights in bfloat16 across two files."""
    folder = made(tmp_path)
    vocabulary = json.loads((tmp_path / "tokenizer.json").read_text())["model"]["vocab"]
    weights = safetensors.torch.load_file(whole := tmp_path / "model.safetensors")
    safetensors.torch.save_file({k: w.bfloat16().float() for k, w in weights.items()}, whole)
    expected = HeadedModel.open(folder, quantize=False).logits(["The CATS saw é"]).values
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    for name in ("tokenizer.json", "model.safetensors"):
        (tmp_path / name).unlink()
    for i in range(2):
        part = {key: weights[key].bfloat16() for key in list(weights)[i::2]}
        safetensors.torch.save_file(part, tmp_path / f"model-{i}-of-2.safetensors")
    found = HeadedModel.open(folder, quantize=False).logits(["The CATS saw é"]).values
    np.testing.assert_array_equal(found, expected)


def test_float_products_give_the_rounded_weights_own_answers(tmp_path):
    small = HeadedModel.open(made(tmp_path, SPAN)).transformer
    tokens = small.pieces.pair_windows(PAIRS).tokens
    expected = replace(small, weights=small.floats(), scales={}, _placed={}).by_token(tokens)
    saved = small.restore(small.with_float_products().state())
    errors = [np.abs(own.by_token(tokens) - expected).max() for own in (saved, small)]
    assert errors[0] < errors[1] / 20


def test_every_part_of_a_long_text_is_read(tmp_path):
    model, words = HeadedModel.open(made(tmp_path / "a"), quantize=False), ["cat"] * 70
    texts = [" ".join([*words[:i], "plum", *words[i + 1 :]]) for i in range(71)]
    texts[-1] = " ".join(words)
    for values in (
        model.logits(texts).values,
        model.pair_logits([("a saw", text) for text in texts]).values,
        model.pair_logits([(text, "saw " * 50) for text in texts]).values,
    ):
        assert np.abs(values[:-1] - values[-1]).max(axis=1).min() > 1e-5
    tokens = HeadedModel.open(made(tmp_path / "b", TOKEN)).token_logits(["", texts[-1], "saw"])
    assert tokens.spans[:, 0].tolist() == [*range(0, 280, 4), 0]
    assert tokens.owners.tolist() == [1] * 70 + [2]
    assert model.logits(["", "未", "cat"]).evidence.tolist() == [False, False, True]


def test_the_best_span_is_that_of_a_search_of_all(tmp_path):
    folder = made(tmp_path, SPAN)
    reader = HeadedModel.open(folder, quantize=False)
    for (question, context), [span], own in zip(
        PAIRS, best_spans(reader, PAIRS), theirs(folder, SPAN, PAIRS), strict=True
    ):
        words, first = context.split(), len(question.split()) + 2
        start, end = (x[0, [0, *range(first, first + len(words))]] for x in own.to_tuple())
        chances = torch.outer(start.softmax(0), end.softmax(0))[1:, 1:].triu()
        a, b = divmod(int(chances.argmax()), len(words))
        assert context[span.start : span.end] == " ".join(words[a : b + 1])
        assert span.probability == pytest.approx(float(chances.max()), abs=1e-3)
    assert best_spans(reader, [("cat", "")]) == [[]]


def test_it_goes_through_a_file_unchanged(tmp_path):
    model = HeadedModel.open(made(tmp_path))
    again = HeadedModel.restore(model.state())
    np.testing.assert_array_equal(again.logits(TEXTS).values, model.logits(TEXTS).values)


def test_what_cannot_be_opened_safely_is_refused(tmp_path, run):
    folder = made(tmp_path / "m")
    Path("t.txt").write_text("a cat")
    said = run("train", "index", "t.txt", "--encoder", folder, "-o", "out", status=2).stderr
    assert "cross-encoder" in said
    with pytest.raises(firth.FirthError, match=r"cross-encoder.*firth predict"):
        firth.Pretrained(folder)
    with pytest.raises(firth.FirthError, match="no head"):
        HeadedModel.open(str(transformer(tmp_path / "bare")))
    Path(folder, "model.safetensors").rename(Path(folder, "pytorch_model.bin"))
    with pytest.raises(firth.FirthError, match="never unpickles"):
        HeadedModel.open(folder)


@pytest.mark.parametrize("name", ["models/berrt", "modles/bert", "berrt", "./a/b", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, run, monkeypatch):
    monkeypatch.setattr("firth.pretrained.hub.download", lambda *_: pytest.fail("asked the hub"))
    Path("models/bert").mkdir(parents=True)
    for use in (HeadedModel.open, firth.Pretrained, lambda x: firth.StaticEncoder(base=x).fit()):
        with pytest.raises(firth.FirthError, match="not a folder"):
            use(name)


def test_a_graph_too_large_for_a_file_still_runs_and_is_not_written(tmp_path, monkeypatch):
    folder = made(tmp_path)
    expected = HeadedModel.open(folder).logits(TEXTS).values
    monkeypatch.setattr(graph, "_LARGE_BYTES", 500)
    monkeypatch.setattr(graph, "_MOST_BYTES", 5000)
    model = HeadedModel.open(folder)
    np.testing.assert_array_equal(model.logits(TEXTS).values, expected)
    model.transformer.network(whole := graph.Graph(), portable=True).layers(3)
    with pytest.raises(firth.FirthError, match="an ONNX file holds 2 GB"):
        whole.serialized()


def real(name):
    try:
        return HeadedModel.open(name, quantize=False)
    except firth.FirthError as error:
        if "Cannot get" not in str(error):
            raise
        pytest.skip(f"needs {name} from the Hugging Face hub")


def test_a_real_classifier_and_cross_encoder():
    text = "A tired, tiresome film; I didn't like Zoë's part."
    commit = "@714eb0fa89d2f80546fda750413ed43d93601a13"
    for name, revision, row in [
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", commit, text),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "", ("Was the film good?", text)),
    ]:
        model = real(name + revision)
        assert model.reads_pairs == (row != text)
        found = (model.pair_logits if model.reads_pairs else model.logits)([row]).values
        np.testing.assert_allclose(found, theirs(name, SEQUENCE, [row])[0].logits, atol=1e-3)


def test_a_real_tagger_and_reader():
    text, name = "Zoë Quoson left Acme's office in Lisbon in 1999.", "dslim/bert-base-NER"
    expected = theirs(name, TOKEN, [text])[0].logits[0, 1:-1]
    np.testing.assert_allclose(real(name).token_logits([text]).values, expected, atol=1e-3)
    name, pair = (
        "distilbert/distilbert-base-cased-distilled-squad",
        ("Where is Acme's office?", text),
    )
    reader, [own] = real(name), theirs(name, SPAN, [pair])
    expected = torch.cat([own.start_logits, own.end_logits]).T
    np.testing.assert_allclose(reader.span_logits([pair])[1], expected, atol=1e-3)
    [[span]] = best_spans(reader, [(pair[0], long := " ".join(corpus(60)) + ". " + text)])
    assert "Lisbon" in long[span.start : span.end]
