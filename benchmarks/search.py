"""`index` on Cranfield, beside bm25s, and on a million vectors. Run it on one core."""

import gzip
import json
import time
import warnings

import bm25s
import numpy as np
import Stemmer
from harness import DATA, WORK, chosen, corpus, header, read_split, row
from harness import firth as command

import firth
from firth.vectors.codes import Codes
from firth.vectors.search import nearest, unit

CRANFIELD, MINILM = DATA / "search/cranfield", "sentence-transformers/all-MiniLM-L6-v2"


def timed(work, *arguments, passes=1):
    seconds = []
    for _ in range(passes):
        started, result = time.process_time(), work(*arguments)
        seconds.append(time.process_time() - started)
    return result, min(seconds)


def quality():
    makers = {
        "No stemming": lambda: {"stem": "none", "feedback": False},
        "No feedback": lambda: {"feedback": False},
        "No options": dict,
        "With skipgram": lambda: {"encoder": firth.SkipGram().fit(CRANFIELD / "documents.tsv")},
        "With static": lambda: {"encoder": firth.StaticEncoder().fit()},
        "With MiniLM": lambda: {"encoder": firth.Pretrained(MINILM)},
    }
    header("Index", "nDCG@10", "Recall@100")
    for name, options in makers.items():
        index = firth.Index(**options()).fit(CRANFIELD / "documents.tsv")
        figures = index.evaluate(CRANFIELD / "relevant.tsv", queries=CRANFIELD / "queries.tsv")
        row(name, f"{figures['ndcg']:.3f}", f"{figures['recall_at_100']:.3f}")


def reranking():
    index = firth.Index().fit(CRANFIELD / "documents.tsv")
    judged = {"judged": CRANFIELD / "relevant.tsv", "queries": CRANFIELD / "queries.tsv"}
    header("Cranfield", "nDCG@10")
    row("With --rerank", f"{index.evaluate(**judged, rerank=True)['ndcg']:.3f}")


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
    import faiss

    faiss.omp_set_num_threads(1)
    words, encoder = corpus().read_text().split(), firth.StaticEncoder().fit()
    starts = np.arange(0, 15_000_000, 15).reshape(100, -1)
    parts = (encoder.encode([" ".join(words[at : at + 15]) for at in run]) for run in starts)
    vectors = np.vstack([unit(part).astype(np.float16) for part in parts])
    queries = unit(encoder.encode(read_split("ag_news", "test")[0][:200])).astype(np.float32)
    floats, one_by_one = vectors.astype(np.float32), np.split(queries, len(queries))
    (_, exact), batched = timed(nearest, floats, queries, 10)

    def report(name, search, building):
        found, seconds = timed(lambda: [search(query)[0] for query in one_by_one], passes=2)
        cosines = np.einsum("qkd,qd->qk", unit(floats[np.array(found)]), queries)
        recall = np.mean(cosines >= exact[:, -1:] - 1e-5)  # so that a tie is no miss
        row(name, f"{recall:.3f}", f"{1000 * seconds / len(queries):.1f}", f"{building:.1f}")

    def peer_index(recipe):
        (peer := faiss.index_factory(floats.shape[1], recipe, faiss.METRIC_INNER_PRODUCT)).train(
            floats[::20]
        )
        peer.add(floats)
        return peer

    header("A million vectors", "Recall@10", "A query, ms", "Building, s")
    row("Exact, in a batch", "1.000", f"{1000 * batched / len(queries):.1f}", "")
    codes, building = timed(Codes.of, vectors)
    report(
        f"firth, shortlist {codes.shortlist}",
        lambda q: codes.nearest(vectors, q, 10, 1)[0],
        building,
    )
    for recipe, setting in [("PQ64x4fs,RFlat", "k_factor_rf=400"), ("IVF1024,Flat", "nprobe=128")]:
        peer, building = timed(peer_index, recipe)
        faiss.ParameterSpace().set_index_parameters(peer, setting)
        report(f"FAISS {recipe}, {setting}", lambda q, p=peer: p.search(q, 10)[1], building)


def folders():
    """Each file has some 600 words of news, as text, Markdown or HTML in turn."""
    words = corpus().read_text().split()
    shapes = {"txt": "{}\n\n{}", "md": "# {}\n\n{}", "html": "<h1>{}</h1><p>{}</p>"}
    header("Files", "Indexing, s", "Peak MB", "File, MB", "Sync after one edit, s", "A query, s")
    for count in (1000, 10_000):
        for i in range(count):
            suffix, shape = list(shapes.items())[i % 3]
            (path := WORK / f"{count}/{i % 50}/{i}.{suffix}").parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(shape.format(f"Item {i}", " ".join(words[600 * i : 600 * (i + 1)])))
        train = "train", "index", WORK / str(count), "-o", WORK / "m"
        built = command(*train, one_core=True)
        path.write_text("An edit.")
        synced = command(*train, "--from", WORK / "m", "--sync", one_core=True)
        asked = min(
            command("similar", WORK / "m", "an election", one_core=True).seconds for _ in "12"
        )
        size = (WORK / "m").stat().st_size / 1e6
        row(
            f"{count:,}",
            f"{built.seconds:.1f}",
            round(built.peak_mb),
            round(size),
            f"{synced.seconds:.1f}",
            f"{asked:.1f}",
        )


def answers():
    """xquad's paragraphs among wikitext-2's; and then with every second article left out."""
    articles = json.loads((DATA / "answers/xquad/en.json").read_text())["data"]
    packed = (gzip.open(path, "rt") for path in sorted(DATA.glob("corpus/wikitext-2/*.gz")))  # noqa: SIM115
    others = [line.strip() for file in packed for line in file if len(line.split()) >= 40]

    def scored(indexed, asked, **options):
        own = [paragraph["context"] for article in indexed for paragraph in article["paragraphs"]]
        (WORK / "questions.json").write_text(json.dumps({"data": asked}))
        index = firth.Index().fit(own + others)
        index.ask(["Is it warm?"])
        started, figures = time.perf_counter(), index.evaluate(WORK / "questions.json", **options)
        seconds = (time.perf_counter() - started) / figures["questions"]
        return *(
            f"{100 * figures[key]:.1f}" for key in ("exact_match", "f1", "answered")
        ), f"{seconds:.2f}"

    header("Questions", "Exact match", "F1", "Answered", "Seconds each")
    row("All, with no abstaining", *scored(articles, articles, min_probability=0))
    row("On the articles in the index", *scored(articles[::2], articles[::2]))
    row("On the articles left out", *scored(articles[::2], articles[1::2]))


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    cases = {
        "quality": quality,
        "reranking": reranking,
        "speed": speed,
        "million": million,
        "folders": folders,
        "answers": answers,
    }
    for case in chosen(cases):
        cases[case]()
