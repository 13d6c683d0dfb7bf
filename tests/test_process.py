"""What only a real process shows: imports, signals, pipes, terminals and installation."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from jobs import SAVED
from toys import corpus

import firth

ROOT = Path(__file__).resolve().parent.parent
FIRTH = [sys.executable, "-m", "firth"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
HEAVY = {"numpy", "numba", "scipy", "sklearn", "rich", "jinja2", "regex"}


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], check=True, **PIPES, **options)


def imported(*arguments):
    return set(
        re.findall(
            r"\| +([\w.]+)$", python("-X", "importtime", *arguments, input="cat").stderr, re.M
        )
    )


def test_importing_and_help_load_nothing_heavy():
    assert not imported("-c", "import firth") & (HEAVY | {"click"})
    assert not imported("-m", "firth", "--help") & HEAVY


@pytest.mark.parametrize("name", ["skipgram", "subword", "doc2vec", "classifier"])
def test_opening_a_model_needs_only_numpy(name):
    path = SAVED[name]
    assert imported("-c", f"import firth; firth.load({str(path)!r})") & HEAVY == {"numpy"}


def test_predicting_uses_cached_kernels_without_waking_the_compiler(classifier, tmp_path):
    classifier.save(tmp_path / "m")
    _, second_run = (imported("-m", "firth", "predict", tmp_path / "m") for _ in range(2))
    assert second_run & {"numba", "sklearn", "scipy.linalg", "scipy.sparse"} == {"numba"}


def test_works_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    code = "from firth.text.tokenizer import Tokenizer; print(Tokenizer()('a b'))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    assert python("-c", code, env=environment).stdout == "['a', 'b']\n"


def test_a_damaged_index_of_kernels_is_repaired(tmp_path):
    (tmp_path / "toy.py").write_text(
        "from firth.kernels.jit import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    )
    code = """import importlib, pathlib, toy
toy.twice(1)
(index,) = pathlib.Path().rglob("*.nbi")
index.write_bytes(index.read_bytes()[:20])
for _ in range(2):
    print(importlib.reload(toy).twice(2), len(toy.twice.stats.cache_hits))"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert python("-c", code, cwd=tmp_path, env=environment).stdout == "4 0\n4 1\n"


def test_a_pipe_gets_utf8_whatever_the_locale(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\none two,北京\n", encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [*FIRTH, "inspect", tmp_path / "t.csv"], env=environment, capture_output=True, check=True
    )
    assert "北京".encode() in done.stdout


@pytest.fixture
def training(tmp_path):
    (tmp_path / "corpus.txt").write_text("\n".join(corpus(20_000)))
    return [*FIRTH, "train", "skipgram", tmp_path / "corpus.txt", "-o", tmp_path / "m"]


def test_ctrl_c_stops_training_and_keeps_the_old_file(training, tmp_path):
    (tmp_path / "m").write_bytes(old := SAVED["bag"].read_bytes())
    # A shell that runs the tests in the background makes its children ignore the signal.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*training, "--epochs", "100000"], preexec_fn=listen, **PIPES) as process:
        next(line for line in process.stderr if line.startswith("epoch 2/"))
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert said.endswith("--resume.\nInterrupted.\n")
    assert (tmp_path / "m").read_bytes() == old
    assert {path.name for path in tmp_path.iterdir()} == {"corpus.txt", "m", "m.checkpoint"}
    with pytest.raises(firth.FirthError, match="--resume"):
        firth.load(tmp_path / "m.checkpoint")


def test_a_terminal_gets_a_bar_with_rate_time_left_and_loss(training):
    (screen, terminal), seen = pty.openpty(), b""
    command = [*training, "--negatives", "1000", "--sample", "0", "--rate", "0.001"]
    with subprocess.Popen(
        command, stderr=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    ) as process:
        os.close(terminal)
        try:
            while not re.search(rb"epoch \d+/\d+ .* words/s  \d+:\d\d left  loss \d", seen):
                seen += (block := os.read(screen, 4096))
                assert block, "the process ended without a bar"
        finally:
            process.kill()


def test_predict_answers_each_line_of_a_pipe_as_it_comes(classifier, tmp_path):
    classifier.save(tmp_path / "m")
    with subprocess.Popen(
        [*FIRTH, "predict", tmp_path / "m"], stdin=subprocess.PIPE, **PIPES
    ) as process:
        for text, label in [("cat dog", "animals"), ("plum pear", "fruit")]:
            print(text, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], 120)[0]
            assert process.stdout.readline().startswith(label)
        process.stdout.close()  # as `head` does
        print("saw", file=process.stdin, flush=True)
        process.stdin.close()
        assert process.stderr.read() == ""


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    (wheel,), site = tmp_path.glob("*-py3-none-any.whl"), tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    assert all((site / "firth" / name).exists() for name in ("py.typed", "report/templates/map.js"))
    said = python(
        site / "bin" / "firth", "demo", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}
    ).stdout
    accuracy, baseline = map(
        float, re.search(r"accuracy ([\d.]+)%.*baseline ([\d.]+)%", said).groups()
    )
    assert accuracy > 2 * baseline
    assert re.search(r"socket +\w+, .*asyncio \(probability.*firth train classifier", said, re.S)
