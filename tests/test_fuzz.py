"""The fuzzer's targets, on their seeds and on random changes to them."""

import random
import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).resolve().parent.parent / "fuzz" / "targets.py"))


@pytest.mark.parametrize("target", ["vectors", "fasttext", "forged", "tables"])
def test_seeds_are_read_and_changed_ones_are_read_or_refused(target, tmp_path):
    rng, seeds = random.Random(0), FUZZ["TARGETS"][target][2]
    assert all(FUZZ["attempt"](target, seed, tmp_path / "file") for seed in seeds)
    accepted = set()
    for seed in rng.choices(seeds, k=200):
        at = rng.randint(1, min(len(seed), 200))
        changed = seed[:at] + rng.randbytes(5 if target == "forged" else 1) + seed[at + 1 :]
        accepted.add(FUZZ["attempt"](target, changed, tmp_path / "file"))
    assert accepted == {True, False}
