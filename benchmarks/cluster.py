"""Word vectors on wikinews16m with no options, in shards on two Ray nodes.

A case that ends in `long` takes the rounds of a large corpus: as few as are ever used, overlapped.
"""

import os
import re
import sys

from embeddings import firth_scores
from harness import WORK, chosen, corpus, header, row, run
from nodes import ENVIRONMENT, two_nodes

import firth as library

CASES = "skipgram:2 skipgram:4 skipgram:8 cbow:8 subword:8 skipgram:2:long skipgram:8:long"
LONG = """import runpy
from firth.embed import sharded
sharded._MOST_TOKENS = 20_000
runpy.run_module("firth", run_name="__main__")"""

if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    scores = "Analogy", "WordSim", "SimLex", "MEN"
    costs = "Merges", "Training, s", "Merging, s", "MB a shard sent", "kB through the driver"
    header("Model", "Shards", *scores, "Seconds", *costs)
    with two_nodes() as address:
        for case in chosen(CASES.split()):
            name, shards, *long = case.split(":")
            flags = "--cluster", address, "--shards", shards, "-o", WORK / "model"
            # The clock would choose shorter rounds where merging is quick.
            start = ["-c", LONG] if long else ["-m", "firth"]
            flags += ("--deterministic",) * len(long)
            done = run(sys.executable, *start, "train", name, corpus(), *flags)
            line = re.search(r"[\d,]+ merges.*", done.errors)[0]
            merges, _, *each = re.findall(r"\d[\d,.]*", line)
            found = firth_scores(library.read_vectors(WORK / "model"))
            row(", ".join([name, *long]), shards, *found, f"{done.seconds:.0f}", merges, *each)
