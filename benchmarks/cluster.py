"""Word vectors on wikinews16m with no options: on one machine, and in shards on two Ray nodes."""

import os
import re

from embeddings import firth_scores
from harness import WORK, chosen, corpus, firth, header, row
from nodes import ENVIRONMENT, two_nodes

import firth as library

if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    scores = "Analogy", "WordSim", "SimLex", "MEN"
    costs = "Merges", "Training, s", "MB sent", "MB received", "Merging, s"
    header("Model", "Shards", *scores, "Seconds", *costs)
    with two_nodes() as address:
        for name in chosen(["skipgram", "cbow", "subword"]):
            for shards in (None, 2, 8):
                flags = ["--cluster", address, "--shards", shards] if shards else []
                done = firth("train", name, corpus(), "-o", WORK / "model", *flags)
                line = re.search(r"[\d,]+ merges.*", done.errors)
                merges, _, *each = re.findall(r"\d[\d,.]*", line[0]) if shards else [""] * 6
                found = firth_scores(library.read_vectors(WORK / "model"))
                row(name, shards or "no cluster", *found, f"{done.seconds:.0f}", merges, *each)
