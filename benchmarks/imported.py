"""Fine-tuned models from the hub: firth beside transformers' pipeline, and 8 bits beside floats."""

import sys
import time
import warnings

import numpy as np
from harness import DATA, WORK, chosen, header, row, run
from harness import firth as command

import firth
from firth.data.readers.questions import as_questions
from firth.pretrained.heads import HeadedModel
from firth.qa.reader import match
from firth.tag.reading import read_tagged

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENTITIES = "dslim/bert-base-NER"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
READER = "distilbert/distilbert-base-cased-distilled-squad"
CONLL, XQUAD = DATA / "tagging/conll2003/test.conll.gz", DATA / "answers/xquad/en.json"


def reviews():
    return firth.read_dataset(DATA / "classify/mr/test.tsv.gz").texts


def sentences():
    return [one for one in read_tagged(firth.read_dataset(CONLL)) if one.words]


def passages(queries):
    """Each Cranfield query, with the ten documents that BM25 ranks first."""
    folder = DATA / "search/cranfield"
    index = firth.Index().fit(folder / "documents.tsv")
    asked = firth.read_dataset(folder / "queries.tsv").texts[:queries]
    found = zip(asked, index.search(asked, 10), strict=True)
    return [(query, hit.text) for query, hits in found for hit in hits]


def both(name):
    exact = HeadedModel.open(name, quantize=False)
    return exact, exact.quantized()


def speed():
    """The two take turns on parts of the texts, so that a busy machine slows them alike."""
    from transformers import pipeline

    tagger = firth.Tagger._imported(HeadedModel.open(ENTITIES))
    for name, texts, ours, options in [
        (SENTIMENT, reviews()[:256], HeadedModel.open(SENTIMENT).logits, {}),
        (
            ENTITIES,
            [" ".join(s.words) for s in sentences()[::14]],
            tagger.tag,
            {"aggregation_strategy": "first"},
        ),
        (RERANKER, passages(13), HeadedModel.open(RERANKER).pair_logits, {"truncation": True}),
    ]:
        task = "token-classification" if name == ENTITIES else "text-classification"
        peer = pipeline(task, name, device="cpu", **options)

        def theirs(part, size, peer=peer):
            given = [x if isinstance(x, str) else {"text": x[0], "text_pair": x[1]} for x in part]
            return peer(given, batch_size=size)

        ways = [ours, lambda part: theirs(part, 1), lambda part: theirs(part, 16)]
        seconds = np.zeros(3)
        for turn, part in enumerate([texts[:2], *(texts[i::4] for i in range(4))]):
            for i, way in enumerate(ways):
                started = time.perf_counter()
                way(part)
                seconds[i] += (time.perf_counter() - started) * bool(turn)
        rates = len(texts) / seconds
        detail = f"{rates[0]:.0f} a second, to {rates[1]:.0f}; {rates[2]:.0f} in batches of 16"
        row(f"Speed, {name}", f"{rates[0] / rates[1]:.1f}x", detail)


def cold():
    (WORK / "one.txt").write_text("A fine film.\n")
    command("convert", SENTIMENT, WORK / "m.firth")
    code = f"import transformers as t; t.pipeline('text-classification', '{SENTIMENT}')('Fine.')"
    ways = [
        lambda: command("predict", SENTIMENT, WORK / "one.txt"),
        lambda: command("predict", WORK / "m.firth", WORK / "one.txt"),
        lambda: run(sys.executable, "-c", code),
    ]
    named, saved, peer = np.min([[way().seconds for way in ways] for _ in range(3)], axis=0)
    detail = f"{named:.1f} s, to {peer:.1f} s; {saved:.1f} s once converted"
    row("Cold start, as a share of the pipeline's", f"{named / peer:.2f}", detail)


def agreement():
    texts = reviews()[:600]
    exact, rounded = (model.logits(texts).values.argmax(axis=1) for model in both(SENTIMENT))
    row(
        "Agreement in 8 bits, sentiment",
        f"{np.mean(exact == rounded):.1%}",
        f"{len(texts)} reviews",
    )

    pairs = passages(30)
    exact, rounded = (model.pair_logits(pairs).values.reshape(-1, 10) for model in both(RERANKER))
    orders = [scores[:, :, None] > scores[:, None] for scores in (exact, rounded)]
    same = (orders[0] == orders[1])[:, ~np.eye(10, dtype=bool)].mean()
    row("Reranking", f"{same:.1%}", "of the orders of two documents, for 30 queries")

    sample = sentences()[::5]
    words, tags = [one.words for one in sample], [one.tags for one in sample]
    taggers = [firth.Tagger._imported(model) for model in both(ENTITIES)]
    exact, rounded = (np.concatenate(tagger.predict(words)) for tagger in taggers)
    f1 = taggers[1].evaluate(words, tags)["f1"]
    row("Entities", f"{np.mean(exact == rounded):.1%}", f"of {len(exact):,} words; F1 {f1:.1%}")

    questions = as_questions(XQUAD)[::2]
    readers = [firth.Reader._imported(model) for model in both(READER)]
    exact, rounded = (np.array(reader.predict(questions)) for reader in readers)
    f1 = [
        np.mean([match(*pair)[1] for pair in zip(given, questions, strict=True)])
        for given in (exact, rounded)
    ]
    detail = f"of {len(exact)} questions; F1 {f1[0]:.1%} in floats, and {f1[1]:.1%}"
    row("Answers", f"{np.mean(exact == rounded):.1%}", detail)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = {case.__name__: case for case in (speed, cold, agreement)}
    header("Test", "Result", "Detail")
    for name in chosen(cases):
        cases[name]()
