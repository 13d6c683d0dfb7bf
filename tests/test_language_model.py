import json
import math
from pathlib import Path

import numpy as np
import pytest
from test_neural import GPUS

import firth

SMALL = {"threads": 1, "device": "cpu", "hidden": 32, "dim": 32}


def coin_lines(count, seed):
    """Each line is one fair coin, then what follows from it: one bit in four units."""
    sides = np.random.default_rng(seed).integers(2, size=count)
    return [("heads then win", "tails then lose")[side] for side in sides]


@pytest.fixture(scope="module")
def coins():
    return firth.LanguageModel(epochs=8, rate=0.02, dropout=0, **SMALL).fit(coin_lines(6000, 0))


def test_perplexity_and_bits_reach_the_entropy_of_the_source(coins):
    lines = coin_lines(1000, seed=1)
    figures = coins.evaluate(lines)
    assert (figures["count"], figures["unknown"]) == (4000, 0)
    assert figures["perplexity"] == pytest.approx(2**0.25, abs=0.01)
    assert figures["bits_per_character"] == pytest.approx(1000 / len("\n".join(lines)), rel=0.05)
    assert coins.describe()["held_out_perplexity"] == pytest.approx(2**0.25, abs=0.01)


def test_temperature_and_seed(coins):
    assert coins.predict(["heads", "tails then ", "heads"], length=1) == [" then", "lose", " then"]
    drawn = [coins.predict([""], temperature=1, seed=seed)[0] for seed in range(60)]
    assert 15 < drawn.count("heads then win") < 45
    assert coins.predict(["tails", ""], temperature=1, seed=7)[1] == drawn[7]
    assert len({coins.predict([""], temperature=0, seed=seed)[0] for seed in range(9)}) == 1


def test_unknown_words_are_counted_and_said(coins):
    with pytest.warns(firth.FirthWarning, match="1 of 4 words are unknown"):
        assert math.isfinite(coins.evaluate(["heads then zebra"])["perplexity"])
    with pytest.warns(firth.FirthWarning, match="does not know 1 word"):
        coins.predict(["zebra"])


def test_an_lstm_remembers_across_46_characters():
    lines = [f"{ends}{'a' * 46}{ends}" for ends in ("xyz", "pqr")]
    model = firth.LanguageModel(units="characters", threads=1, device="cpu").fit(lines)
    assert model.predict(["xyz", "pqr"], temperature=0) == [line[3:] for line in lines]


@pytest.mark.parametrize("cell", ["simple", "lstm", "gru"])
def test_the_state_runs_on_from_line_to_line_unless_told_not_to(cell):
    def perplexity(**options):
        model = firth.LanguageModel(cell=cell, rate=0.03, dropout=0, **SMALL | options)
        return model.fit(["a", "b"] * 200).evaluate(["a", "b"] * 50)["perplexity"]

    assert perplexity(epochs=12, batch_size=4) < 1.1
    assert perplexity(epochs=6, running=False) == pytest.approx(2**0.5, abs=0.03)


@pytest.mark.parametrize("device", GPUS)
def test_files_move_between_devices(device, tmp_path):
    model = firth.LanguageModel(epochs=8, rate=0.02, **SMALL | {"device": device})
    model.fit(coin_lines(6000, 0)).save(tmp_path / "m")
    moved, lines = firth.load(tmp_path / "m").set_params(device="cpu"), coin_lines(100, 1)
    assert moved.evaluate(lines) == pytest.approx(model.evaluate(lines), rel=1e-4)
    assert moved.predict(["", "heads"]) == model.predict(["", "heads"])


def test_the_commands(run, open_page):
    Path("coins.txt").write_text("\r\n".join(coin_lines(300, 0)))
    options = "--epochs", 60, "--rate", 0.02, "--threads", 1
    assert (
        "5 different words"
        in run("train", "language-model", "coins.txt", "-o", "m", *options).stdout
    )
    assert run("predict", "m", "--temperature", 0, stdin="heads\n").stdout == "heads then win\n"
    said = json.loads(run("predict", "--prompt", "tails", "--json", "--length", 1, "m").stdout)
    assert said == {"continuation": " then", "completed": "tails then"}
    assert (
        "temperature" in run("predict", "m", "--prompt", "a", "--temperature", -1, status=2).stderr
    )
    figures = json.loads(run("evaluate", "m", "coins.txt", "--json", "--report", "r.html").stdout)
    assert f"{figures['perplexity']:.2f}" in open_page("r.html").inner_text("#figures")
    assert "needs a classifier" in run("explain", "m", "heads", status=2).stderr
    assert len(run("similar", "m", "win").stdout.splitlines()) == 4
    Path("empty.txt").write_text("\n \n")
    assert "has no text" in run("evaluate", "m", "empty.txt", status=2).stderr
