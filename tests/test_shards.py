"""`--deterministic`, the shards that it runs on threads, and reading by URL."""

from contextlib import nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from jobs import JOBS
from toys import corpus, labelled, write_table

import firth
from firth import catalog, kernels
from firth.core import workers
from firth.core.aligned import padded, padded_copy
from firth.data.io import files
from firth.embed import sharded
from firth.embed.replica import Replica
from firth.embed.shard import Rows, Shard, Text
from firth.text.corpus import read_corpus
from firth.text.tokenizer import Tokenizer

MODELS = ["skipgram", "cbow", "subword"]


@pytest.mark.parametrize("name", MODELS)
def test_the_bytes_are_the_same_at_any_thread_count(name, run, monkeypatch):
    monkeypatch.setattr(sharded, "local_shards", lambda _: 4)
    Path("t.txt").write_text("\n".join(corpus(4000)))  # enough for threads to collide otherwise
    for threads in (1, 2, 5):
        flags = "--epochs", 2, "--dim", 20, "--threads", threads
        run("train", name, "t.txt", "-o", threads, *flags, "--deterministic")
    assert len({Path(str(threads)).read_bytes() for threads in (1, 2, 5)}) == 1


@pytest.mark.parametrize("name", MODELS)
def test_shards_learn_the_topics(name, monkeypatch):
    monkeypatch.setattr(sharded, "local_shards", lambda _: 4)
    job = JOBS[catalog.WORDS]
    model = catalog.MODELS[name].load()(**job.options(name), deterministic=True)
    assert job.skill(model.fit(*job.training())) == 1


class OnThreads:
    """A cluster whose members are copies on this machine."""

    shards = 3

    def map(self, work, shared, jobs):
        return (work(shared, job) for job in jobs)

    def team(self, members):
        return nullcontext(workers.Threads(members, 1))


@pytest.mark.parametrize("name", MODELS)
def test_long_rounds_learn_the_topics_whatever_the_clock_says(name, monkeypatch):
    monkeypatch.setattr(sharded, "_MOST_TOKENS", 20)
    monkeypatch.delattr(Shard, "train")
    job, found = JOBS[catalog.WORDS], []
    for tick in (1e-9, 100):
        monkeypatch.setattr(sharded, "perf_counter", partial(next, count(0, tick)))
        model = catalog.MODELS[name].load()(**job.options(name), deterministic=True)
        with workers.using(OnThreads()):
            assert job.skill(model.fit(*job.training())) == 1
        found.append(model.vectors.matrix)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(("enough", "usual"), [(1e3, 2e6), (1e7, 1e7), (np.inf, 1.25e9 / 101)])
def test_long_rounds_grow_until_they_outlast_a_merge_or_would_be_too_few(enough, usual):
    text, plan = SimpleNamespace(ids=range(10**10)), sharded.Plan(0.05, 5, None, False)
    with workers.using(SimpleNamespace(shards=8)):
        rounds = sharded._LongRounds(None, text, plan, None)
    rounds._enough = enough
    epochs = [[(x.end - x.start) * 1.25e9 for x in rounds._pieces(i)] for i in range(5)]
    assert [sum(sizes) for sizes in epochs] == pytest.approx([1.25e9] * 5)
    assert [epochs[0][0], np.median(epochs[0])] == pytest.approx([2e6, usual])
    assert sum(map(len, epochs)) >= 280


def test_a_change_that_is_merged_late_is_counted_once():
    model = firth.SkipGram(dim=8, epochs=1).fit(corpus())
    trainer, start = model._trainer(model._counts, learning=True), model._weights["inputs"].copy()
    text = Text(np.zeros(0, np.int32), np.zeros(1, np.int64), np.zeros((0, 2), int))
    members = [Replica(i, 3, trainer, text) for i in range(3)]
    team = workers.Threads(members, 1)

    def train(self, step):
        self._copies[0] += step * (1 + self._number)
        return np.zeros(3)

    team.ask(partial(Replica.begin, seed=0))
    with mock.patch.object(Replica, "_train", train):
        for turn, step in enumerate([0.01, 0.1, 1, None, None]):
            team.ask(partial(Replica.turn, piece=step))
            if 0 < turn < 4:
                team.ask(partial(Replica.merge, rate=1e12))  # at which no row has settled
    for member in members:
        np.testing.assert_allclose(member._copies[0], start + 6 * 1.11, atol=1e-4)


@pytest.mark.parametrize("loss", ["negative", "nce", "hierarchical", "softmax"])
@pytest.mark.parametrize("name", MODELS)
def test_borrowed_rows_are_trained_just_as_the_whole_matrices_would_be(name, loss):
    model = catalog.MODELS[name].load()(dim=8, epochs=1, loss=loss, sample=0).fit(corpus())
    text = read_corpus(corpus(3, seed=1), model._tokenizer).renumbered(model._words)
    before = {key: padded_copy(matrix) for key, matrix in model._weights.items()}
    rates, chunks = np.array([0.05, 0.02]), np.array([[0, len(text.ids)]])

    trainer, random = model._trainer(model._counts, learning=True), np.random.default_rng([7, 0])
    seed = random.integers(1 << 64, dtype=np.uint64)
    trainer.train(trainer.sample(text.ids, text.offsets, 0, len(text.ids), seed), rates, 0)
    expected, model._weights = model._weights, before

    trainer = model._trainer(model._counts, learning=True)
    texts = (Text(text.ids, text.offsets, chunks[: 1 - bool(i)]) for i in range(3))  # two only own
    team = workers.Threads([Shard(i, 3, trainer, own) for i, own in enumerate(texts)], 2)
    team.ask(lambda shard, mail: shard.begin(mail, 7, 1))
    team.ask(lambda shard, mail: shard.lend(mail, 0.05))
    team.ask(lambda shard, mail: shard.train(mail, rates, 0, 1))
    assert not np.array_equal(before["outputs"], expected["outputs"])
    team.ask(lambda shard, mail: shard.lend(mail, 0.05))
    for key in ("inputs", "outputs"):
        np.testing.assert_allclose(before[key], expected[key], atol=1e-6)


@pytest.mark.parametrize(("settling", "agreed"), [(1e-3, 2), (1e6, 4)], ids=["settled", "moving"])
def test_changes_are_added_unless_they_are_large_and_agree(settling, agreed):
    matrix, changes = padded(5, 2), [[2, 0], [0, 2], [2, 0], [2, 0], [0, 5], [3, 0]]
    versions = padded_copy(np.float32(changes))
    matrix += 1
    versions += 1
    places = Rows(matrix, np.array([0, 0, 1, 1, 2, 3])), Rows(versions, np.arange(6))
    kernels.merging.merge(*(rows.addresses for rows in places), settling, padded(1, 2))
    expected = [[2, 2], [agreed, 0], [0, 5], [3, 0], [0, 0]]
    np.testing.assert_allclose(matrix[:, :2] - 1, expected, atol=1e-3)


def test_threads_read_a_corpus_as_one_does(monkeypatch):
    monkeypatch.setattr("firth.text.corpus._BATCH_CHARACTERS", 500)
    texts = [f"{text} Word{i % 70} WORD{i % 90}" for i, text in enumerate(corpus())]
    read = read_corpus(texts, Tokenizer(), threads=4)
    words = [word for text in texts for word in text.lower().split()]
    assert list(read.words) == list(dict.fromkeys(words))
    assert [read.words[i] for i in read.ids] == words
    assert read.counts.tolist() == [words.count(word) for word in read.words]


def test_a_url_is_read_as_a_path_is(run, classifier):
    classifier.save("m")
    write_table(table := Path("t.csv").resolve(), *labelled())
    assert run("predict", "m", table.as_uri()).stdout == run("predict", "m", table).stdout
    assert firth.read_dataset(table.as_uri()).texts == labelled()[0]
    assert "There is no file" in run("predict", "m", f"{table.as_uri()}x", status=2).stderr


def test_the_options_of_a_url_do_not_hide_its_extension(tmp_path):
    write_table(table := tmp_path / "t.csv", *labelled())
    by_path, by_url = (
        firth.Bag().fit(firth.read_dataset(source)).describe()
        for source in (table, f"{table.as_uri()}?use_mmap=false")
    )
    assert by_url == by_path
    assert files.is_named_table("s3://bucket/t.csv.gz?endpoint_override=store.example:9000")


def test_tables_in_a_folder_are_not_taken_for_texts_in_silence(run, classifier):
    classifier.save("m")
    Path("months").mkdir()
    for month in ("may", "june"):
        write_table(Path(f"months/{month}.csv"), *labelled())
    assert "even a table such as months/june.csv" in run("predict", "m", "months").stderr
    assert "even a table" not in run("predict", "m", "months/may.csv", "months/june.csv").stderr
