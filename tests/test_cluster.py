"""`--cluster`, on two real Ray nodes at 127.0.0.1."""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from jobs import JOBS, SAVED
from toys import base, corpus, labelled, write_table

import firth
from firth import catalog
from firth.classify.learners import teaching
from firth.core import workers
from firth.embed import sharded
from firth.text.corpus import read_corpus
from firth.text.tokenizer import Tokenizer

NODES = runpy.run_path(str(Path(__file__).resolve().parent.parent / "benchmarks" / "nodes.py"))
WORDS = JOBS[catalog.WORDS]


@pytest.fixture(scope="module")
def joined():
    """One connection for all the tests, since each new one starts its own workers."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in NODES["ENVIRONMENT"].items():
            patch.setenv(name, value)
        patch.setenv("PYTHONPATH", str(Path(__file__).parent))  # so that workers find this module
        from firth.cluster.ray import RayCluster

        with NODES["two_nodes"]() as address, RayCluster(address) as cluster:
            yield cluster


@pytest.fixture
def cluster(joined):
    with workers.using(joined):
        yield joined


def alone(function, *arguments):
    with workers.using(None):
        return function(*arguments)


def dying_once(mark, work, shared, job):
    """Kills its own process, the first time that it gets past the first job."""
    Path(f"{mark}-{os.urandom(4).hex()}").touch()
    if len(list(mark.parent.glob(f"{mark.name}-*"))) > 1 and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return work(shared, job)


def node_of(*_):
    import ray

    return ray.get_runtime_context().get_node_id(), []


def passing_on(member, mail):
    return [letter[0] for letter in mail], [np.full(50_000, 10 * member + to) for to in range(3)]


def gpus_of(*_):
    import ray

    return len(ray.get_gpu_ids())


def failing(_, job):
    firth.core.errors.warn(f"careful with {job}")
    raise firth.FirthError(f"cannot do {job}")


def test_shards_are_spread_over_the_nodes(cluster):
    with cluster.team([0, 1]) as team:
        assert len(set(team.ask(node_of))) == 2


def test_a_job_with_a_network_reserves_a_gpu(cluster):
    cnn, transformer = (firth.load(SAVED[name]) for name in ("cnn", "transformer"))
    shared = [cnn, cnn._on(1, "cpu"), firth.load(SAVED["linear"]), transformer._on(1, "cpu")]
    assert [next(cluster.map(gpus_of, model, [0])) for model in shared] == [1, 0, 0, 0]


def test_the_command_trains_as_many_shards_as_it_is_told(joined, run, monkeypatch):
    from firth.cluster import ray

    @contextmanager
    def already_joined(_, shards, threads):
        monkeypatch.setattr(joined, "shards", shards)
        yield joined

    monkeypatch.setattr(ray, "RayCluster", already_joined)
    Path("t.txt").write_text("\n".join(corpus()))
    flags = ["--epochs", 1, "--cluster", "auto", "--shards", 3]
    assert "3 shards" in run("train", "skipgram", "t.txt", "-o", "m", *flags).stderr


def test_a_workers_warning_and_error_reach_the_user(cluster):
    with (
        pytest.warns(firth.FirthWarning, match="careful"),
        pytest.raises(firth.FirthError, match="do 7"),
    ):
        list(cluster.map(failing, None, [7]))


@pytest.mark.parametrize("verb", ["predict", "encode"])
def test_each_row_comes_once_with_its_id_though_a_worker_dies(
    verb, cluster, run, monkeypatch, classifier
):
    model = classifier if verb == "predict" else firth.CBOW(dim=8).fit(corpus())
    model.save("m")
    parts = [f"part-{part}.csv" for part in range(6)]
    for part, name in enumerate(parts):
        rows = (f"{part}-{i},{text}\n" for i, text in enumerate(corpus(500, seed=part)))
        Path(name).write_text("id,text\n" + "".join(rows))
    alone(run, verb, "m", *parts, "-o", "one.jsonl")
    mark, whole = Path("died").resolve(), cluster.map
    monkeypatch.setattr(
        cluster, "map", lambda work, *rest: whole(partial(dying_once, mark, work), *rest)
    )
    run(verb, "m", *parts, "-o", "many.jsonl")
    assert mark.exists()
    lines = Path("many.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == [
        f"{p}-{i}" for p in range(6) for i in range(500)
    ]
    assert lines == Path("one.jsonl").read_text().splitlines()


def test_the_search_gives_the_same_file_as_on_one_machine(cluster, tmp_path):
    fit = partial(firth.AutoClassifier().fit, *labelled(length=1))
    alone(fit).save(tmp_path / "one")
    fit().save(tmp_path / "many")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "many").read_bytes()


def test_counting_in_shards_gives_the_same_corpus(cluster, tmp_path):
    paths = [tmp_path / f"{part}.txt" for part in range(4)]
    for part, path in enumerate(paths):
        path.write_text("\n".join([*corpus(50, part), "", f"Only only{part} ÉTÉ"]) * (part != 2))
    one, many = alone(read_corpus, paths, Tokenizer()), read_corpus(paths, Tokenizer())
    for name in ("words", "counts", "ids", "offsets"):
        for other in (many, read_corpus(tmp_path, Tokenizer())):
            assert list(getattr(other, name)) == list(getattr(one, name))


@pytest.mark.parametrize("name", ["skipgram", "cbow", "subword"])
def test_sharded_vectors_learn_the_topics(name, cluster):
    model = catalog.MODELS[name].load()(**WORDS.options(name)).fit(*WORDS.training())
    assert WORDS.skill(model) == 1


def test_long_rounds_learn_the_topics_and_say_that_they_overlap(cluster, monkeypatch):
    monkeypatch.setattr(sharded, "_MOST_TOKENS", 20)
    monkeypatch.setattr("firth.core.progress.note", (notes := []).append)
    model = firth.SkipGram(**WORDS.options("skipgram")).fit(*WORDS.training())
    assert WORDS.skill(model) == 1 and "at the same time" in notes[-1]


def test_training_that_loses_a_worker_ends_with_the_weights_of_threads(cluster, monkeypatch):
    import ray

    from firth.cluster.ray import _Actors

    monkeypatch.setattr(sharded, "local_shards", lambda _: cluster.shards)
    fit, ask, asked = (
        firth.Subword(dim=8, epochs=3, sample=0, deterministic=True).fit,
        _Actors.ask,
        [],
    )
    unbroken = alone(fit, corpus()).vectors.matrix.copy()

    def killing(self, order):
        asked.append(self)
        if len(asked) == 14:
            actors = ray._private.state.actors().values()
            alive = [a for a in actors if a["State"] == "ALIVE" and a["ActorClassName"] == "Member"]
            os.kill(alive[0]["Pid"], signal.SIGKILL)
        return ask(self, order)

    monkeypatch.setattr(_Actors, "ask", killing)
    np.testing.assert_array_equal(fit(corpus()).vectors.matrix, unbroken)
    assert len(set(asked)) == 2


def test_a_members_mail_does_not_pass_through_the_driver(cluster):
    with cluster.team([1, 2, 3]) as team:
        team.ask(passing_on)
        assert team.ask(passing_on) == [
            [10 * sender + to for sender in (1, 2, 3)] for to in range(3)
        ]
        between, through = team.traffic
    assert between > 12 * 400_000 and through < 20_000


@pytest.mark.parametrize("place", ["{}", "file://{cwd}/{}"])
@pytest.mark.parametrize("verb", ["predict", "encode"])
def test_workers_read_their_own_parts(verb, place, cluster, run, classifier):
    (classifier if verb == "predict" else firth.Bag().fit(corpus())).save("m")
    for part in range(3):
        Path(f"all/day={part}").mkdir(parents=True)
        write_table(Path(f"all/day={part}/part-0.csv"), *labelled(seed=part))
    folder = place.format("all", cwd=Path.cwd())
    alone(run, verb, "m", folder, "-o", "one.jsonl")
    assert "workers read 3 files" in run(verb, "m", folder, "-o", "many.jsonl").stderr
    assert Path("many.jsonl").read_text() == Path("one.jsonl").read_text()
    assert len(Path("one.jsonl").read_text().splitlines()) == 270


def test_files_that_a_node_cannot_see_are_read_here(cluster, run, classifier, monkeypatch):
    classifier.save("m")
    for name in (names := ["a.csv", "b.csv"]):
        write_table(Path(name), *labelled())
    monkeypatch.setattr(cluster, "on_each_node", lambda look: [look(), None])
    done = run("predict", "m", *names, "--json")
    assert "this machine reads them" in done.stderr and len(done.stdout.splitlines()) == 180


def test_local_starts_a_cluster_and_says_little(tmp_path):
    write_table(tmp_path / "data.csv", *labelled())
    (bag := firth.Bag().fit(corpus())).save(tmp_path / "m")
    command = [sys.executable, "-m", "firth", "encode", "m", "data.csv", "-o", "x.parquet"]
    done = subprocess.run(
        [*command, "--cluster", "local", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    rows, matrix = (
        pyarrow.parquet.read_table(tmp_path / "x.parquet").to_pylist(),
        bag.encode(labelled()[0]),
    )
    assert [row["row"] for row in rows] == list(range(2, 92))
    assert [row["vector"]["values"] for row in rows] == [own.data.tolist() for own in matrix]


def test_an_address_with_no_cluster_is_one_message(run, classifier):
    classifier.save("m")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "refused" in run("predict", "m", "--cluster", address, status=2).stderr
    assert "not an address" in run("predict", "m", "--cluster", "somewhere", status=2).stderr


def test_rays_advice_on_tokens_is_kept_whole(run, classifier, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("Authentication failed. Set RAY_AUTH_TOKEN to the cluster's token.")

    classifier.save("m")
    monkeypatch.setattr("ray.init", refuse)
    assert "RAY_AUTH_TOKEN" in run("predict", "m", "--cluster", "auto", status=2).stderr


def test_a_teachers_labelling_is_shared_and_changes_nothing(cluster, classifier, monkeypatch):
    monkeypatch.setattr("firth.classify.learners.teaching._BATCH", 200)
    student = firth.StudentClassifier(teacher=classifier, base=base(), made_up=500, threads=1)
    expected = alone(student.fit, *labelled(seed=3)).predict_proba(corpus(9))
    sent, share = [], cluster.map
    monkeypatch.setattr(cluster, "map", lambda work, *rest: sent.append(work) or share(work, *rest))
    np.testing.assert_array_equal(student.fit(*labelled(seed=3)).predict_proba(corpus(9)), expected)
    assert teaching._label in sent
