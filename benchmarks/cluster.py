"""Word vectors on wikinews16m with no options, in shards on two Ray nodes."""

import os
import re

from embeddings import firth_scores
from harness import WORK, chosen, corpus, firth, header, row
from nodes import ENVIRONMENT, two_nodes

import firth as library

if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    scores = "Analogy", "WordSim", "SimLex", "MEN"
    costs = "Merges", "Training, s", "Merging, s", "MB a shard sent", "kB through the driver"
    header("Model", "Shards", *scores, "Seconds", *costs)
    with two_nodes() as address:
        for case in chosen(["skipgram:2", "skipgram:4", "skipgram:8", "cbow:8", "subword:8"]):
            name, shards = case.split(":")
            flags = "--cluster", address, "--shards", shards
            done = firth("train", name, corpus(), "-o", WORK / "model", *flags)
            line = re.search(r"[\d,]+ merges.*", done.errors)[0]
            merges, _, *each = re.findall(r"\d[\d,.]*", line)
            found = firth_scores(library.read_vectors(WORK / "model"))
            row(name, shards, *found, f"{done.seconds:.0f}", merges, *each)
