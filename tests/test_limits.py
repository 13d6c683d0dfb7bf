"""Limits and faults of the machine. Real sizes are tried in `benchmarks/scale.py limits`."""

import gzip
import resource
import signal
import struct
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import safetensors.numpy
from jobs import SAVED
from toys import corpus, labelled, write_table

import firth
from firth.core import limits, parallel
from firth.data import tables
from firth.data.examples import Layout, read_examples
from firth.data.io import decoding

LONG = "word " * 400


def process(*arguments, limit=None, **options):
    capped = limit and partial(resource.setrlimit, limit[0], (limit[1], limit[1]))
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, preexec_fn=capped, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"text,label\na,b\n{LONG},b\n", "line 3 is longer than the limit of 1,000"),
        ('text,label\na,b\n"open,b\n' + "more\n" * 400, "line 3: a quoted cell.*quote is closed"),
        (f'{{"text": "a"}}\n{{"text": "{LONG}"}}', "line 2: a JSON value is longer"),
        ('{"text": ' + "[" * 101 + "]" * 101 + "}", "limit of 100 levels"),
        ("".join(f'{{"k{i}": 1}}\n' for i in range(60)), "columns or more, and the limit is 50"),
    ],
    ids=["line", "quote", "value", "nesting", "columns"],
)
def test_past_a_limit_the_place_and_the_limit_are_named(content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 100)
    monkeypatch.setattr(limits, "RECORD", 1000)
    monkeypatch.setattr(limits, "COLUMNS", 50)
    (tmp_path / "t").write_text(content)
    with pytest.raises(firth.FirthError, match=message):
        read_examples([tmp_path / "t"], Layout(), labels=None)


def test_a_novel_in_a_cell_is_ordinary(run, classifier):
    novel = 'The cat, "a dog"\nand a horse. ' * 100_000
    classifier.save("m")
    Path("t.csv").write_text('text,label\nplum,a\n"{}",b\nsaw,a\n'.format(novel.replace('"', '""')))
    assert read_examples(["t.csv"], Layout(), labels=True).texts == ["plum", novel, "saw"]
    assert run("predict", "m", "t.csv").stdout.split()[::2] == ["fruit", "animals", "tools"]


def test_what_unpacks_out_of_all_proportion_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100_000)
    monkeypatch.setattr(tables, "_CHECK_EVERY_BYTES", 1000)
    (path := tmp_path / "bomb").write_bytes(gzip.compress(b"some words,and a label\n" * 200_000))
    for read in (firth.read_vectors, lambda p: read_examples([p], Layout(), labels=None)):
        with pytest.raises(firth.FirthError, match="100 times its size"):
            read(path)


def test_a_header_or_a_stray_cell_allocates_nothing_under_a_memory_cap(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "text"
    book.save(tmp_path / "far.xlsx")
    with zipfile.ZipFile(tmp_path / "far.ods", "w") as archive:
        rows = '<table:table><table:table-row table:number-rows-repeated="1000000">'
        cells = '<table:table-cell table:number-columns-repeated="999" office:value-type="float"/>'
        archive.writestr("content.xml", rows + cells)
    (tmp_path / "rows.bin").write_bytes(b"1000000000 3\ncat " + struct.pack("<3f", 1, 2, 3))
    (tmp_path / "wide.vec").write_text("1 1000000000\ncat 1 2\n")
    (tmp_path / "deep.json").write_text('{"text": ' + "[" * 10**6)
    for name, message in [
        ("far.xlsx", "limit is 50,000,000"),
        ("far.ods", "spans 999,000,000 cells"),
        ("rows.bin", "promises 1,000,000,000 vectors"),
        ("wide.vec", "limit is 100,000"),
        ("deep.json", "limit of 100 levels"),
    ]:
        done = process(
            "-m", "firth", "inspect", tmp_path / name, limit=(resource.RLIMIT_DATA, 1 << 30)
        )
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert message in done.stderr


def test_training_that_cannot_fit_says_so_before_it_starts(tmp_path):
    (tmp_path / "c.txt").write_text(" ".join(f"w{i}" for i in range(100_000)))
    command = [
        "-m",
        "firth",
        "train",
        "skipgram",
        "c.txt",
        "-o",
        "m",
        "--dim=10000",
        "--min-count=1",
    ]
    done = process(*command, cwd=tmp_path, limit=(resource.RLIMIT_DATA, 3 << 30))
    assert done.returncode == 2
    assert "needs about 8.0 GB of memory" in done.stderr
    assert "epoch" not in done.stderr


@pytest.mark.parametrize("name", ["linear", "svm", "fasttext", "memory-based", "classifier"])
def test_every_classifier_asks_for_its_memory_first(name, run, monkeypatch):
    write_table(Path("t.csv"), *labelled())
    monkeypatch.setattr(limits, "free_memory", lambda: 25_000)
    assert "of memory" in run("train", name, "t.csv", "-o", "m", status=2).stderr


def test_a_sample_foretells_the_size_of_the_features():
    texts, bag = corpus(20_000), firth.Bag(word_ngrams=2)
    assert bag._foreseen(texts)[0] == pytest.approx(bag.fit(texts).encode(texts).nnz, rel=0.05)


@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_while_saving_leaves_the_earlier_file(killed, tmp_path):
    """Past a cap on a file's size, a write fails; or, unless the signal is ignored, kills."""
    (tmp_path / "m").write_text("earlier")
    code = (
        f"import firth, numpy, signal; {killed} and signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        "firth.Vectors('ab', numpy.ones((2, 50_000))).save('m', overwrite=True)"
    )
    done = process("-B", "-c", code, cwd=tmp_path, limit=(resource.RLIMIT_FSIZE, 100_000))
    assert done.returncode == -signal.SIGXFSZ if killed else "Cannot write m" in done.stderr
    assert (tmp_path / "m").read_text() == "earlier"


def test_a_model_file_says_what_is_wrong_with_it(classifier, tmp_path):
    classifier.save(tmp_path / "m")
    whole = (tmp_path / "m").read_bytes()
    for content, message in [
        (whole[:20], "cut short"),
        (whole[:-1], f"cut short: it has {len(whole) - 1:,} bytes"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "altered"),
        (whole.replace(b"firth", b"forth", 1), "altered"),
        (whole + b"more", "altered"),
        (whole.replace(b'format\\": ', b'format\\":9', 1), "newer"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "another tool"),
    ]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(firth.FirthError, match=message):
            firth.load(tmp_path / "bad")


@pytest.mark.parametrize("name", ["classifier", "svm", "memory-based", "imported-fasttext"])
def test_threads_that_share_a_fresh_model_get_the_answers_of_one(name):
    path = SAVED[name]
    batches, model = [labelled(50, seed)[0] for seed in range(24)], firth.load(path)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(model.predict_proba, batches))
    np.testing.assert_array_equal(together, list(map(firth.load(path).predict_proba, batches)))


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_threads_keep_to_a_container_s_quota(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(limits, "_CGROUP", tmp_path)
    monkeypatch.setattr(parallel, "_quota", limits.cpu_quota)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert parallel.thread_count(None) == cores
