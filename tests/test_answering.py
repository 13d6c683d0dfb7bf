import json
from pathlib import Path

import numpy as np
import pytest
import torch
from test_neural import GPUS
from toys import stories

import firth
from firth.data.readers.stories import as_stories, babi_lines
from firth.nn import memory, reduction, runtime
from firth.qa.memories import Lexicon, Memories, words_of

SMALL = {"epochs": 12, "restarts": 2, "rate": 0.03, "threads": 1, "device": "cpu"}
STORY = {"facts": ["Ann went to the mill.", "Ann went to the barn.", "Bo went to the pier."]}
STORY |= {"question": "Where is Ann?"}


@pytest.fixture(scope="module")
def network():
    return firth.MemoryNetwork(**SMALL).fit(stories())


def reference(weights, shape, lexicon, story):
    """The paper's equations for one story, with one memory that is always empty."""
    d, tables = shape.dim, shape.hops + 1 if shape.adjacent else 4
    words, times = (weights[f"{n}.weight"].reshape(-1, tables, d) for n in ("words", "times"))

    def sentence(text, table):
        ids = [lexicon.ids_of([word])[word] for word in words_of(text)]
        j, k = np.arange(1, len(ids) + 1)[:, None], np.arange(1, d + 1)
        encoding = 1 + 4 * (k - (d + 1) / 2) * (j - (len(ids) + 1) / 2) / (d * len(ids))
        return (encoding * words[ids, table]).sum(axis=0)

    def memories(table):
        return (
            np.array([sentence(f, table) for f in story.facts])
            + times[: len(story.facts), table][::-1]
        )

    u = sentence(story.question, 0 if shape.adjacent else 2)
    for hop in range(shape.hops):
        p = np.exp(memories(hop if shape.adjacent else 0) @ u)
        carried = u if shape.adjacent else u + u @ weights["update.weight"]
        u = carried + p / (1 + p.sum()) @ memories(hop + 1 if shape.adjacent else 1)
    return words[1 : shape.answers + 1, -1] @ u


@pytest.mark.parametrize("adjacent", [True, False])
def test_each_restart_is_the_paper_s_network(adjacent):
    given = as_stories(
        [*stories(2, length=5), *stories(2, length=2), STORY | {"facts": ["Bo left"]}]
    )
    lexicon = Lexicon.of(given, ["barn", "mill", "pier"])
    shape = memory.Shape(len(lexicon), 3, 6, 2, adjacent, "fixed", 10, 0.1)
    together = memory.MemoryNetwork(shape, 3).eval()
    batch = Memories.of(given, lexicon, by_word=False, most=10).padded(np.arange(5))
    with torch.no_grad():
        scores = together.read(runtime.placed(batch, "cpu"))[0].numpy()
    for restart in range(3):
        weights = runtime.weights_of(together.only(restart))
        expected = [reference(weights, shape, lexicon, story) for story in given]
        np.testing.assert_allclose(scores[restart], expected, atol=1e-5)


def reduced(weights, lexicon, story, layers, gate_bias):
    """Seo et al.'s recurrence, a fact at a time."""
    words, places, gates, reduce, answers = (
        weights[f"{name}.weight"] for name in ("words", "places", "gates", "reduce", "answers")
    )
    d = words.shape[1]

    def sentence(text):
        ids = [lexicon.ids_of([word])[word] for word in words_of(text)]
        j, k = np.arange(1, len(ids) + 1)[:, None], np.arange(1, d + 1)
        encoding = 1 + 4 * (k - (d + 1) / 2) * (j - (len(ids) + 1) / 2) / (d * len(ids))
        return (encoding * words[ids] * (1 + places[: len(ids)])).sum(axis=0)

    def states(facts, queries, reset):
        state = np.zeros(d)
        for x, q in zip(facts, queries, strict=True):
            opened = 1 / (1 + np.exp([gate_bias, 0, 0] - np.append(x * q, 1) @ gates))
            new = np.tanh(np.concatenate([x, q, [1]]) @ reduce) * (opened[reset] if reset else 1)
            yield (state := opened[0] * new + (1 - opened[0]) * state)

    facts = np.array(list(map(sentence, story.facts)))
    queries = np.tile(sentence(story.question), (len(facts), 1))
    for _ in range(layers - 1):
        backward = [*states(facts[::-1], queries[::-1], 2)][::-1]
        queries = np.add([*states(facts, queries, 1)], backward)
    return answers @ [*states(facts, queries, 0)][-1]


def test_each_restart_is_a_query_reduction_network_of_its_own_depth():
    given = as_stories([*stories(2, length=5), *stories(2, length=2)])
    lexicon = Lexicon.of(given, ["barn", "mill", "pier"])
    together = reduction.QueryReduction(memory.Shape(len(lexicon), 3, 6, 3, gate_bias=0.5), 3)
    together.depths = [2, 3, 1]
    together.start_as_matching(1)
    torch.nn.init.normal_(together.places.weight)
    batch = Memories.of(given, lexicon, by_word=False, most=10).padded(np.arange(4))
    with torch.no_grad():
        scores = together.read(runtime.placed(batch, "cpu"))[0].numpy()
    for restart, layers in enumerate(together.depths):
        weights = runtime.weights_of(together.only(restart))
        expected = [reduced(weights, lexicon, story, layers, 0.5) for story in given]
        np.testing.assert_allclose(scores[restart], expected, atol=1e-5)


def test_the_gates_show_the_fact_that_rewrote_the_question(run):
    model = firth.QueryReduction(**SMALL).fit(stories())
    assert model.score(stories(100, seed=1)) >= 0.95
    answer = model.explain(STORY)
    assert answer.answer == "barn" and np.argmax(answer.influence) == 1
    assert answer.attention[-1][1] > 2 * answer.attention[-1][2]
    model.save("m")
    assert "gate 2" in run("explain", "m", *STORY["facts"], STORY["question"]).stdout


def test_empty_memories_keep_the_facts_in_order():
    ids, lengths = torch.tensor([[3, 4, 5, 6], [7, 8, 0, 0]]), torch.tensor([4, 2])
    spread, longer, ranks = memory._with_empties(ids, lengths, (ids == 5).float(), 1.0)
    assert spread.tolist() == [[3, 0, 4, 0, 5, 0, 6, 0], [7, 0, 8, 0, 0, 0, 0, 0]]
    assert longer.tolist() == [8, 4]
    assert spread[ranks > 0].tolist() == [5]


@pytest.mark.parametrize(
    "options",
    [
        {"tying": "layer-wise", "positions": "fixed"},
        {"hops": 1, "linear_start": False, "positions": "none", "supervised": True},
    ],
)
def test_variants_learn_and_reload(options, tmp_path):
    firth.MemoryNetwork(**SMALL | options).fit(stories()).save(tmp_path / "m")
    assert firth.load(tmp_path / "m").score(stories(100, seed=1)) >= 0.95


def test_without_temporal_encoding_the_order_of_facts_is_lost():
    model = firth.MemoryNetwork(**SMALL | {"temporal": False, "epochs": 2}).fit(stories(100))
    turned = STORY | {"facts": STORY["facts"][::-1]}
    np.testing.assert_allclose(*model.predict_proba([STORY, turned]), atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: firth.MemoryNetwork(memory="block", **SMALL),
        lambda: firth.RecurrentReader(cell="simple", epochs=10, rate=0.01, threads=1),
    ],
)
def test_context_keeps_the_support_so_that_a_simple_model_can_answer(make):
    model = make().fit(stories(), context=0)
    assert model.evaluate(stories(100, seed=1), context=0)["accuracy"] >= 0.95
    assert all(0 < sum(hop) < 1.0001 for hop in model.explain(STORY).attention)


def test_context_keeps_story_order():
    places = []
    for story in as_stories(stories(200, length=9)):
        narrow, rest = story.narrowed(3), iter(story.facts)
        assert len(narrow.facts) == 4
        assert all(fact in rest for fact in narrow.facts)
        assert narrow.facts[narrow.support[0]] == story.facts[story.support[0]]
        places += narrow.support
    assert set(places) == {0, 1, 2, 3}


def test_support_steers_training_only_if_asked_and_never_an_answer():
    bare, options = [story | {"support": []} for story in stories(100)], SMALL | {"epochs": 2}
    marked, plain = (firth.MemoryNetwork(**options).fit(given) for given in (stories(100), bare))
    np.testing.assert_array_equal(marked.predict_proba(bare), plain.predict_proba(bare))
    steered = firth.MemoryNetwork(supervised=True, **SMALL).fit(stories())
    np.testing.assert_array_equal(steered.predict_proba(bare), steered.predict_proba(stories(100)))
    assert steered.explain(STORY).attention[0][1] > 0.9
    with pytest.raises(firth.FirthError, match="supervised=True needs"):
        firth.MemoryNetwork(supervised=True).fit(bare)


def test_explain_shows_the_fact_that_was_used(network, open_page, tmp_path):
    answer = network.explain(STORY)
    assert answer.answer == "barn"
    assert np.shape(answer.attention) == (3, 3)
    assert np.argmax(np.max(answer.attention, axis=0)) == np.argmax(answer.influence) == 1
    network.explain(STORY | {"facts": ["<b>Ann</b> went."]}).report(tmp_path / "why.html")
    assert "<b>Ann</b> went." in open_page(tmp_path / "why.html").inner_text("#facts")


def test_a_chat(network):
    chat = network.chat()
    chat.tell("Ann went to the mill.", "bo went to the pier")
    assert [chat.ask(f"Where is {name}?").answer for name in ("Ann", "Bo")] == ["mill", "pier"]
    with pytest.warns(firth.FirthWarning, match="never seen 'flew'"):
        chat.tell("Ann flew to the barn.")
    assert chat.ask("Where is Ann?").unknown == ["flew"]
    chat.forget()
    assert chat.ask("Where is Ann?").facts == []


def test_a_long_story_is_cut_with_a_warning(network):
    long = STORY | {"facts": STORY["facts"] * 20}
    with pytest.warns(firth.FirthWarning, match="last 50 facts for 1 of 2 questions"):
        network.predict([long, STORY])
    assert network.explain(long).attention[0][:10] == [0] * 10


@pytest.mark.parametrize("device", GPUS)
def test_files_move_between_devices(device, tmp_path):
    test = stories(100, seed=1)
    for model in firth.MemoryNetwork(**SMALL), firth.RecurrentReader(epochs=3):
        model.set_params(device=device).fit(stories()).save(tmp_path / "m")
        moved = firth.load(tmp_path / "m").set_params(device="cpu")
        np.testing.assert_allclose(moved.predict_proba(test), model.predict_proba(test), atol=1e-4)
        assert moved.explain(STORY).answer == model.explain(STORY).answer


def test_each_awkward_file_is_read_rightly(shared, run):
    cases = json.loads((shared / "inputs" / "expected.json").read_text())
    cases = {shared / "inputs" / k: v for k, v in cases.items() if k.startswith("babi/")}
    assert cases
    for path, expected in cases.items():
        facts, check = json.loads(run("inspect", path, "--json").stdout), expected["check"]
        assert (facts["stories"], facts["questions"]) == (
            expected["stories"],
            expected["questions"],
        )
        story = as_stories(path)[check["index"]]
        assert (story.question, story.answer.split(",")) == (check["question"], check["answer"])
        assert [index + 1 for index in story.support] == check["support"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 A.\nB?\tx\n", "line 2 is 'B"),
        ("1 A.\n2 B?\tx\t7\n", "line 2: its support has '7'"),
        ("1 A.\n2 B.\n2 C?\tx\n", "line 3 has the number 2"),
        ("1 A.\n2 B.\n", "has no questions"),
        ("1 A.\n2 B?\n", "line 2: 'B\\?' has no answer"),
        ('{"facts": ["A."], "answer": "x"}\n', "line 1 has .* needs 'facts' and a 'question'"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(text, message, tmp_path):
    (tmp_path / "bad").write_text(text)
    with pytest.raises(firth.FirthError, match=message):
        firth.MemoryNetwork().fit(tmp_path / "bad")


def test_the_commands(run, network):
    lines = [line for story in as_stories(stories(40, seed=1)) for line in babi_lines(story)]
    Path("babi.txt").write_text("\n".join(lines))
    said = run(
        "train", "memory-network", "babi.txt", "-o", "x", "--epochs", 2, "--context", 1
    ).stdout
    assert "3 answers" in said
    network.save("m")
    assert json.loads(run("evaluate", "m", "babi.txt", "--json").stdout)["accuracy"] >= 0.95
    assert len(run("predict", "m", "babi.txt").stdout.splitlines()) == 40
    Path("new.jsonl").write_text(json.dumps(STORY | {"id": "q1"}))
    row = json.loads(run("predict", "m", "new.jsonl", "--json").stdout)
    assert (row["id"], row["answer"]) == ("q1", "barn")
    chat = "Cy went to the mill.\nWhere is Cy?\nCy went to the pier.\nWhere is Cy?\n"
    ended = run("predict", "m", stdin=chat + "\nCy swam to the barn. Where is Cy?\n")
    assert [line.split()[0] for line in ended.stdout.splitlines()] == ["mill", "pier", "barn"]
    assert "'swam'" in ended.stderr
    table = run("explain", "m", *STORY["facts"], STORY["question"]).stdout
    assert table.startswith("Where is Ann? barn") and "hop 3" in table


def test_rows_become_stories_with_their_symbols_kept(run):
    Path("rows.data").write_text("=,+,@,.,T\n-,I,i,?,E\n" * 6)
    run("convert", "rows.data", "plain.txt", "--to", "babi")
    assert [words_of(s.facts[0]) for s in as_stories("plain.txt")[:2]] == [
        list("=+@."),
        list("-Ii?"),
    ]
    template = "--fact", "{1}", "--fact", "{2-3}", "--question", "is {4}", "--named"
    run("convert", "rows.data", "named.txt", "--to", "babi", *template)
    assert Path("named.txt").read_text().startswith("1 1:= .\n2 2:+ 3:@ .\n3 is 4:. ?\tT\n1 ")
    refused = run("convert", "rows.data", "x.txt", "--to", "babi", "--fact", "{verb}", status=2)
    assert "no column 'verb'" in refused.stderr


def test_ambiguous_words_become_stories_by_the_training_lexicon_alone(run):
    Path("train.conll").write_text("the D\nsaw N\n\nwe P\nsaw V\n\nI P\nsaw V\n")
    Path("test.conll").write_text("the X\nsaw N\nfell V\n\nfell N\n")
    assert "--lexicon" in run("convert", "test.conll", "x.txt", "--to", "babi", status=2).stderr
    run("convert", "test.conll", "s.txt", "--to", "babi", "--lexicon", "train.conll", "--window", 1)
    assert Path("s.txt").read_text() == "1 D .\n2 <none> .\n3 saw V|N ?\tN\n"
