import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest
from seqeval.metrics import f1_score, precision_score
from test_neural import GPUS
from toys import tagged

import firth
from firth import kernels
from firth.core.aligned import padded, padded_copy
from firth.data.readers.texts import Dataset
from firth.encode.rows import Rows
from firth.metrics.spans import span_scores
from firth.tag.reading import read_tagged
from firth.tag.tagset import TagSet

BILSTM = {"method": "bilstm", "epochs": 8, "dim": 16, "hidden": 16, "rate": 0.02, "threads": 1}


@pytest.fixture(scope="module")
def tagger():
    return firth.Tagger().fit(*tagged())


def paths(scores, transitions):
    """Every sequence of tags, with its score."""
    length, tags = len(scores), len(transitions) - 1
    for path in itertools.product(range(tags), repeat=length):
        steps = transitions[[tags, *path], [*path, tags]].sum()
        yield path, steps + scores[np.arange(length), path].sum()


def random_chain(seed):
    rng, tagset = np.random.default_rng(seed), TagSet.of([["B-X", "I-X", "I-X", "O", "B-Y"]])
    size = len(tagset.states) + 1
    return tagset, rng.normal(size=(4, size - 1)), rng.normal(size=(size, size))


@pytest.mark.parametrize("seed", range(5))
def test_viterbi_finds_the_best_of_all_valid_sequences(seed):
    tagset, scores, transitions = random_chain(seed)
    transitions[tagset.allowed[:, : len(transitions)] == 0] = -np.inf
    best = np.empty(4, np.int32)
    arrays = padded_copy(scores), np.array([0, 0, 4]), padded_copy(transitions), padded(4, 8)
    kernels.chain.viterbi(*arrays, best)
    assert tuple(best) == max(paths(scores, transitions), key=lambda pair: pair[1])[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_training_step_follows_the_gradient_found_by_enumeration(seed):
    tagset, scores, transitions = random_chain(seed)
    size, gold = len(transitions), tagset.encode([["B-X", "I-X", "O", "B-Y"]])
    valid = np.where(tagset.allowed[:, :size] > 0, transitions, -np.inf)
    every = dict(paths(scores, valid))
    total = np.logaddexp.reduce(list(every.values()))
    by_token, by_step = np.zeros_like(scores), np.zeros_like(transitions)
    for path, score in every.items():
        share = np.exp(score - total) - (path == tuple(gold))
        by_token[np.arange(4), path] += share
        np.add.at(by_step, ([size - 1, *path], [*path, size - 1]), share)

    # Each token has one feature of its own. With squares this large, AdaGrad is plain descent.
    squares = np.full((4, 1), 1e8, np.float32), padded(size, size) + np.float32(1e8)
    weights, steps = padded_copy(scores), padded_copy(transitions)
    chain = kernels.chain.Chain(weights, squares[0], steps, squares[1], tagset.allowed)
    room = [padded(rows, size) for rows in (4, 4, 2, size, size)]
    work, zero = kernels.chain.Work(*room, np.zeros(4, np.float32)), np.zeros(1, np.int64)
    kernels.chain.train(
        Rows.of(np.eye(4)).arrays, np.array([0, 4]), gold, zero, chain, work,
        np.ones(4, np.float32), zero, np.float32(1e4), np.float32(0),
    )  # fmt: skip
    np.testing.assert_allclose(scores - weights[:, : size - 1], by_token, atol=4e-3)
    np.testing.assert_allclose(transitions - steps[:, :size], by_step, atol=1e-3)


def test_span_scores_are_conlleval_s_even_on_invalid_sequences():
    rng, tags = random.Random(0), ["O", "O", "B-X", "I-X", "B-Y", "I-Y", "E-X", "S-Y"]
    truth = [rng.choices(tags, k=9) for _ in range(300)]
    found = [[rng.choice(tags) if rng.random() < 0.2 else tag for tag in row] for row in truth]
    scores = span_scores(truth, found)
    assert scores["f1"] == pytest.approx(f1_score(truth, found))
    assert scores["precision"] == pytest.approx(precision_score(truth, found))
    assert [k["f1"] for k in scores["kinds"]] == pytest.approx(f1_score(truth, found, average=None))


@pytest.mark.parametrize(
    ("scheme", "tags"),
    [
        ("IOB2", "B-X I-X B-X O B-Y B-X I-X I-X"),
        ("IOB1", "I-X I-X B-X O I-Y I-X I-X I-X"),
        ("IOBES", "B-X E-X S-X O S-Y B-X I-X E-X"),
        ("BILOU", "B-X L-X U-X O U-Y B-X I-X L-X"),
        ("IO", "I-X I-X O O I-Y I-X I-X I-X"),
        ("IOB2", "B I B O B B I I"),
        (None, "S-BAR B I NOUN O X X X"),
    ],
)
def test_tags_come_back_in_the_user_s_own_scheme(scheme, tags):
    model = firth.Tagger().fit([list("abcdefgh")] * 3, [tags.split()] * 3)
    assert model.describe()["scheme"] == scheme
    assert model.predict([list("abcdefgh")]) == [tags.split()]


@pytest.mark.parametrize("options", [{}, BILSTM])
def test_no_sequence_is_ever_invalid(options):
    sentences, tags = tagged(120)
    tags[0] = ["O", *["I-PLACE"] * (len(tags[0]) - 1)]
    with pytest.warns(firth.FirthWarning, match="Not valid IOB2: 1 sentence"):
        model = firth.Tagger(**options).fit(sentences, tags)
    rng, words = random.Random(0), sorted({w for row in sentences for w in row})
    found = model.predict([rng.choices(words, k=rng.randint(0, 9)) for _ in range(2000)])
    pairs = {pair for row in found for pair in itertools.pairwise(["O", *row])}
    assert any(tag[0] == "I" for _, tag in pairs)
    assert all(before[1:] == tag[1:] for before, tag in pairs if tag[0] == "I")


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_the_bilstm_tags_unseen_words_by_their_spelling(device, tmp_path):
    firth.Tagger(device=device, **BILSTM).fit(*tagged(300)).save(tmp_path / "m")
    model = firth.load(tmp_path / "m").set_params(device="cpu")
    figures = model.evaluate(*tagged(60, seed=1))
    assert figures["unknown_tokens"] > 50
    assert min(figures["f1"], figures["unknown_accuracy"]) > 0.9
    assert model.predict([["to", "Port", "Xan"], []])[1] == []


@pytest.mark.parametrize("options", [{}, BILSTM | {"dim": None, "freeze": True}])
def test_vectors_tell_what_spelling_cannot(options, tmp_path):
    rng = np.random.default_rng(0)
    words = list({"".join(rng.choice(list("abcdefgh"), 6)): 0 for _ in range(500)})
    kinds = rng.integers(2, size=len(words))
    vectors = firth.Vectors(words, np.eye(4)[kinds] + rng.normal(0, 0.1, (len(words), 4)))
    data = [[word] for word in words], [["NV"[kind]] for kind in kinds]
    train, test = [part[:400] for part in data], [part[400:] for part in data]
    firth.Tagger(vectors=vectors, **options).fit(*train).save(tmp_path / "m")
    assert (
        firth.load(tmp_path / "m").score(*test)
        > 0.95
        > 0.7
        > firth.Tagger().fit(*train).score(*test)
    )


def test_raw_text_is_cut_as_the_training_was_and_has_offsets():
    words = ["I", "do", "n't", "e-mail", "U.S.", "l'", "ami", "'s", "."]
    model = firth.Tagger().fit([words] * 3, [list("ABCDEFGHI")] * 3)
    text = "I  don’t e-mail the U.S. or l'ami, Jo's cafe\u0301. 😀 Re-do!"
    (found,) = model.tag([text])
    assert (
        "|".join(found.words)
        == "I|do|n’t|e-mail|the|U.S.|or|l'|ami|,|Jo|'s|cafe\u0301|.|😀|Re|-|do|!"
    )
    assert [text[a:b] for a, b in found.offsets] == found.words
    assert len(found.tags) == len(found.words)


def test_entities_have_their_place_in_the_text(tagger):
    text = "Then  Zed Quoson sailed to Port Mib. Rain fell on Port Xo."
    entities = tagger.tag([text])[0].entities
    assert [(text[e.start : e.end], e.label) for e in entities] == [
        ("Zed Quoson", "PERSON"),
        ("Port Mib", "PLACE"),
        ("Port Xo", "PLACE"),
    ]
    assert tagger.tag(["", None])[1] == ([], [], [], [])


def test_known_and_unknown_words_are_scored_apart():
    model = firth.Tagger().fit([["a", "b"]] * 3, [["X", "Y"]] * 3)
    with pytest.warns(firth.FirthWarning, match="never seen 'Z'"):
        figures = model.evaluate([["a", "b"], ["a", "new"]], [["X", "Y"], ["X", "Z"]])
    wanted = {"accuracy": 0.75, "known_accuracy": 1, "unknown_accuracy": 0, "unknown_tokens": 1}
    assert {name: figures[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    ("sentences", "tags", "message"),
    [
        ([["a", "b"]], [["X"]], "Sentence 0 has 2 words"),
        ([["a", 5]], [["X", "Y"]], "list of words"),
        (["a b"], [["X", "Y"]], "list of words"),
        ([["a"]], [], "1 sentence, but tags for 0"),
        ([["a", "b"]], [["X", "X"]], "Every word has the tag 'X'"),
        ([["a"]], None, "tags too"),
    ],
)
def test_bad_training_data_is_refused(sentences, tags, message):
    with pytest.raises(firth.FirthError, match=message):
        firth.Tagger().fit(sentences, tags)


def test_each_awkward_file_is_read_rightly_and_written_back(shared, run):
    cases = json.loads((shared / "inputs" / "expected.json").read_text())
    cases = {shared / "inputs" / k: v for k, v in cases.items() if k.startswith("conll/")}
    assert cases
    for path, expected in cases.items():
        sentences, check = read_tagged(Dataset([path])), expected["check"]
        assert (sentences[check["index"]].words, sentences[check["index"]].tags) == (
            check["words"],
            check["tags"],
        )
        facts = json.loads(run("inspect", path, "--json").stdout)
        assert (facts["sentences"], facts["tokens"]) == (expected["sentences"], expected["tokens"])
        run("train", "tagger", path, "-o", "m")
        original = path.read_bytes().decode("latin-1" if "latin" in path.name else "utf-8")
        assert run("predict", "m", path).stdout.splitlines() == original.splitlines()
        rows = list(map(json.loads, run("predict", "m", path, "--json").stdout.splitlines()))
        assert [row["words"] for row in rows] == [sentence.words for sentence in sentences]


@pytest.fixture
def trained(run):
    rows = zip(*tagged(), strict=True)
    lines = ("".join(f"{w} {t} {len(w)}\n" for w, t in zip(*row, strict=True)) for row in rows)
    Path("train.txt").write_text("\n".join(lines))
    assert "span F1" in run("train", "tagger", "train.txt", "-o", "m", "--label", 2).stdout
    return run


@pytest.mark.parametrize(
    ("given", "flags", "expected"),
    [
        ("to O 2\nPort O 4\nXa O 2\n", [], "to O 2\nPort B-PLACE 4\nXa I-PLACE 2\n"),
        ("Port O 4\nXa O 2\n", ["--append"], "Port O 4 B-PLACE\nXa O 2 I-PLACE\n"),
        ("Port NP\nXa NP\n\n", [], "Port NP B-PLACE\nXa NP I-PLACE\n"),
        ("to\nPort\nXa\n\nfell\n", [], "to\tO\nPort\tB-PLACE\nXa\tI-PLACE\n\nfell\tO\n"),
        ("to Port Xa.\n\n\x1b[0m\n", [], "to/O Port/B-PLACE Xa/I-PLACE ./O\n\n"),
        ("to Port Xa-Yo\n", ["--format", "tokens"], "to/O Port/B-PLACE Xa-Yo/I-PLACE\n"),
        (
            '{"tokens": ["Port", "Xa"]}\n',
            [],
            '{"words": ["Port", "Xa"], "tags": ["B-PLACE", "I-PLACE"]}\n',
        ),
    ],
)
def test_predict_writes_the_format_that_it_read(trained, given, flags, expected):
    said = trained("predict", "m", *flags, stdin=given).stdout
    assert said.startswith(expected)
    assert "\x1b" not in said


def test_the_commands(trained, open_page):
    figures = json.loads(
        trained("evaluate", "m", "train.txt", "--json", "--report", "r.html").stdout
    )
    assert figures["f1"] == 1  # so it remembered the column
    assert "PLACE" in open_page("r.html").inner_text("#spans")
    Path("new.csv").write_text("id,text\n7,Rain fell on Port Xo.\n")
    row = json.loads(trained("predict", "m", "new.csv", "--json").stdout)
    assert (row["id"], row["entities"][0]["start"], row["offsets"][1]) == ("7", 13, [5, 9])
    Path("bad.conll").write_text("a O\nb O\nNew York B-X\nc O\n")
    assert "line 3 is 'New York B-X'" in trained("evaluate", "m", "bad.conll", status=2).stderr
    assert (
        "--method bilstm"
        in trained("train", "tagger", "train.txt", "-o", "x", "--dim", 5, status=2).stderr
    )


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("a good one\tyes\n\nnot so good\tno\nfine by me\tyes\n" * 5, "table"),
        ("=,k,T\n+,k,E\n" * 40 + "\n", "table"),
        ("cat\ndog\n\nplum\npear\n", "corpus"),
        ("cat N\nsat V\n\ndog N\nran V\n", "sentences"),
    ],
)
def test_inspect_takes_only_tagged_words_for_sentences(run, text, kind):
    Path("file.txt").write_text(text)
    assert json.loads(run("inspect", "file.txt", "--json").stdout)["kind"] == kind
