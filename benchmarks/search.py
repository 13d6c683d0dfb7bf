"""`index` on Cranfield, beside bm25s, and on a million vectors. Run it on one core."""

import resource
import time
import warnings

import bm25s
import numpy as np
import Stemmer
from harness import DATA, WORK, chosen, corpus, header, read_split, row

import firth
from firth.vectors.search import nearest

CRANFIELD, MINILM = DATA / "search/cranfield", "sentence-transformers/all-MiniLM-L6-v2"


def timed(work, *arguments, passes=1):
    seconds = []
    for _ in range(passes):
        started, result = time.process_time(), work(*arguments)
        seconds.append(time.process_time() - started)
    return result, min(seconds)


def quality():
    makers = {
        "No stemming": lambda: {"stem": "none"},
        "BM25": dict,
        "With static": lambda: {"encoder": firth.StaticEncoder().fit()},
        "With MiniLM": lambda: {"encoder": firth.Pretrained(MINILM)},
    }
    header("Index", "nDCG@10", "Recall@100")
    for name, options in makers.items():
        index = firth.Index(**options()).fit(CRANFIELD / "documents.tsv")
        figures = index.evaluate(CRANFIELD / "relevant.tsv", queries=CRANFIELD / "queries.tsv")
        row(name, f"{figures['ndcg']:.3f}", f"{figures['recall_at_100']:.3f}")


def speed():
    def tokens(texts):
        return bm25s.tokenize(
            texts, stopwords=None, stemmer=Stemmer.Stemmer("english"), show_progress=False
        )

    def peer_index(texts):
        (peer := bm25s.BM25()).index(tokens(texts), show_progress=False)
        return peer

    queries = firth.read_dataset(CRANFIELD / "queries.tsv").texts
    sets = {"Cranfield": (firth.read_dataset(CRANFIELD / "documents.tsv").texts, queries)}
    sets["wikinews, 200,000 lines"] = (
        corpus().read_text().splitlines()[:200_000],
        read_split("trec", "test")[0],
    )
    header("Collection", "Indexing, s", "bm25s", "Queries a second", "bm25s")
    for name, (texts, queries) in sets.items():
        own = firth.Index(stem="english", passage=10**6, threads=1)
        (index, ours), (peer, theirs) = (timed(f, texts, passes=2) for f in (own.fit, peer_index))
        searches = index.search, lambda q, p=peer: p.retrieve(tokens(q), k=10, show_progress=False)
        rates = (len(queries) / timed(search, queries, passes=3)[1] for search in searches)
        row(name, f"{ours:.2f}", f"{theirs:.2f}", *(f"{rate:,.0f}" for rate in rates))


def million():
    words = corpus().read_text().split()
    texts = [" ".join(words[at : at + 15]) for at in range(0, 15_000_000, 15)]
    del words
    index = firth.Index(encoder=firth.StaticEncoder().fit(), threads=1)
    building = timed(index.fit, texts)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    index.save(WORK / "m")
    dense = index._dense
    queries = dense.encode(read_split("ag_news", "test")[0][:500], 1).astype(np.float32)
    floats, one_by_one = dense.vectors.astype(np.float32), np.split(queries, len(queries))
    (exact, _), batched = timed(nearest, floats, queries, 10)
    single = timed(lambda: [np.argpartition(-(floats @ q[0]), 10) for q in one_by_one[:50]])[1] / 50
    found, seconds = timed(lambda: [dense.search(q, 10, 1)[0][0] for q in one_by_one], passes=2)
    recall = np.mean([len({*a} & {*b}) / 10 for a, b in zip(found, exact, strict=True)])
    header(
        "Recall@10",
        "A query, ms",
        "Exact",
        "Exact, in a batch",
        "Building, s",
        "Peak GB",
        "File, MB",
    )
    times = (f"{1000 * x:.2f}" for x in (seconds / 500, single, batched / 500))
    row(
        f"{recall:.3f}",
        *times,
        round(building),
        f"{peak:.1f}",
        (WORK / "m").stat().st_size // 10**6,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    cases = {"quality": quality, "speed": speed, "million": million}
    for case in chosen(cases):
        cases[case]()
