"""A file holds no training text, and no word from fewer than three rows but as a hash."""

import socket

import pytest
from jobs import JOBS
from toys import base, labelled, tagged

import firth
from firth import catalog

SECRETS = "qzwkvx@example.org", "4929173650284417", "Hunterkbjq"
FRAGMENTS = "qzwk", "wkvx", "49291736", "50284417", "unterk", "kbjq"
# A row has them several times over, since it is rows that count and not uses.
TAIL = " " + " ".join(SECRETS * 4)

EXEMPT = {
    **dict.fromkeys(["skipgram", "cbow", "subword", "glove"], "vectors are looked up by word"),
    **dict.fromkeys(["index", "doc2vec"], "a search hands back documents"),
    "zero-shot": "it is given only the labels and their descriptions",
}
VARIANTS = [
    ("tagger", {"method": "bilstm", "epochs": 1}),
    ("tagger", {"method": "transformer", "epochs": 1}),
    ("attribution", {"method": "mlp,cnn", "view": "words,char-ngrams", "epochs": 1}),
    ("siamese", {"view": "words"}),
    ("bag", {"word_ngrams": 3, "char_ngrams": 6}),
    ("cnn", {"word_ngrams": 2}),
]


def with_secrets(row):
    if isinstance(row, str):
        return row.rstrip() + TAIL
    if isinstance(row, tuple):
        return tuple(map(with_secrets, row))
    if isinstance(row, dict):
        return row | {"facts": [TAIL, *row["facts"]], "support": []}
    return [*row, *TAIL.split()]


def training(name):
    """The toy task of a model's job, with the secrets in two of its rows."""
    job = catalog.MODELS[name].job
    data = [list(column) for column in JOBS[job].training()]
    for i in range(2):
        data[0][i] = with_secrets(data[0][i])
        if job is catalog.TRANSLATION:
            data[1][i] = with_secrets(data[1][i])
        if job in (catalog.CLASSIFIER, catalog.STUDENT):  # so that the row is a suspect
            data[1][i] = data[1][2]
        if job is catalog.TAGGING:
            data[1][i] = data[1][i] + ["O"] * len(TAIL.split())
    return data


def saved(name, options, data, path):
    cls = catalog.MODELS[name].load()
    known = cls().get_params()
    quick = JOBS[catalog.MODELS[name].job].options(name) | {"epochs": 1}
    if options.get("method") == "transformer":
        quick["base"] = base()
    if name == "attribution":
        del quick["epochs"]
    cls(**{k: v for k, v in quick.items() if k in known} | options).fit(*data).save(path)
    return path.read_bytes().lower()


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in catalog.MODELS if name not in EXEMPT] + VARIANTS,
    ids=lambda value: value if isinstance(value, str) else "-".join(map(str, value.values())),
)
def test_a_file_holds_no_rare_word_and_no_row(name, options, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    data = training(name)
    held = saved(name, options, data, tmp_path / "m")
    assert not [part for part in FRAGMENTS if part.encode() in held]
    texts = [row for row in data[0] if isinstance(row, str) and len(row) > 30]
    assert not [text for text in texts if text[:60].lower().encode() in held]


def test_a_file_that_is_meant_to_hold_words_is_caught_holding_them(tmp_path):
    held = saved("index", {}, training("index"), tmp_path / "m")
    assert all(part.encode() in held for part in FRAGMENTS)
    assert EXEMPT.keys() <= catalog.MODELS.keys()


def test_a_hashed_word_is_still_learned_and_explained(tmp_path):
    texts, labels = labelled()
    firth.LinearClassifier().fit([*texts, "qzwkvx"], [*labels, "fruit"]).save(tmp_path / "m")
    model = firth.load(tmp_path / "m")
    why = model.explain("the qzwkvx")
    assert (why.label, why.strongest(1)[0][0]) == ("fruit", "qzwkvx")


def test_a_tagger_still_knows_its_hashed_words(tmp_path):
    firth.Tagger().fit(*tagged()).save(tmp_path / "m")
    assert firth.load(tmp_path / "m").evaluate(*tagged())["unknown_tokens"] == 0


def test_a_language_model_reads_a_rare_word_and_never_writes_it():
    lines = ["the code is qzwkvx"] * 2 + ["the code is long", "the code is new"] * 3
    model = firth.LanguageModel(epochs=30, device="cpu").fit(lines)
    assert model.evaluate(lines)["unknown"] == 0
    said = {model.predict(["the code is"], temperature=2, seed=seed)[0] for seed in range(40)}
    assert any("long" in text for text in said) and not any("qzwkvx" in text for text in said)
