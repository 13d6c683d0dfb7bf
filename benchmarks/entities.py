"""Entities: each method's F1 and calibration, redaction, and the student beside spaCy.

spaCy is not among the development packages. Install it to run that case.
"""

import random
import sys
import tarfile
import time
import warnings

from harness import DATA, WORK, chosen, header, row, run

import firth
from firth.metrics.spans import span_scores
from firth.tag.examples import Examples

HUB = "dslim/bert-base-NER"
STORIES = 250  # of Reuters C50, as the student's unlabelled text


def path(name, part):
    return DATA / "tagging" / name / f"{part}.conll.gz"


def cpu_timed(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def stories():
    """News of the same agency and years, less any story with a sentence of the test file."""
    with tarfile.open(DATA / "authorship" / "C50.tar.gz") as archive:
        files = [x for x in archive if x.isfile() and "C50train" in x.name]
        texts = {x.name: archive.extractfile(x).read().decode() for x in files}
    names = sorted(texts)
    random.Random(0).shuffle(names)
    test = Examples.of(path("conll2003", "test"), None)
    barred = {"".join(words) for words in test.words if len(words) > 8}
    drawn = (texts[name].splitlines() for name in names[:STORIES])
    fair = (lines for lines in drawn if barred.isdisjoint("".join(x.split()) for x in lines))
    return [line for lines in fair for line in lines]


def report(name, method, model, seconds):
    test = Examples.of(path(name, "test"), None)
    figures = model.evaluate(test.words, test.tags)
    sample = test.words[:: 10 if model.method == "transformer" else 1]
    speed = sum(map(len, sample)) / cpu_timed(model.tag, sample)[1]
    kinds = figures["redaction"]["kinds"]
    people = [f"{x['left']:.1%}" for x in kinds if x["label"].lower().startswith("per")]
    row(
        name,
        method,
        f"{figures['f1']:.3f}",
        f"{figures['calibration_error']:.3f}",
        *people or [""],
        f"{figures['redaction']['other_words_lost']:.1%}",
        f"{seconds:.0f}",
        f"{speed:,.0f}",
    )


def trained(name, method="crf", base=None):
    model = firth.Tagger(method=method, base=base, threads=1)
    report(name, f"{method} {base or ''}", *cpu_timed(model.fit, path(name, "train")))


def student():
    model = firth.Tagger(method="student", teacher=firth.load(HUB), threads=1)
    done = cpu_timed(model.fit, path("conll2003", "train"), unlabelled=stories())
    report("conll2003", "student", *done)


def spacy_pipeline():
    """The `efficiency` configuration, which is that of its small pipelines, for five epochs."""
    import spacy
    from spacy.tokens import Doc, DocBin

    vocab = spacy.blank("en").vocab
    for part in ("train", "dev"):
        own = Examples.of(path("conll2003", part), None)
        docs = (
            Doc(vocab, words, ents=tags) for words, tags in zip(own.words, own.tags, strict=True)
        )
        DocBin(docs=docs).to_disk(WORK / f"{part}.spacy")
    command, config = (sys.executable, "-m", "spacy"), WORK / "spacy.cfg"
    run(*command, "init", "config", config, "--pipeline", "ner", "--optimize", "efficiency")
    flags = [f"--paths.{part}={WORK / part}.spacy" for part in ("train", "dev")]
    flags += ["--training.max_epochs=5", "--training.eval_frequency=500"]
    done = run(*command, "train", config, "--output", WORK / "spacy", *flags, one_core=True)
    pipeline, test = (
        spacy.load(WORK / "spacy/model-best"),
        Examples.of(path("conll2003", "test"), None),
    )
    docs, seconds = cpu_timed(list, pipeline.pipe(Doc(pipeline.vocab, w) for w in test.words))
    tags = [[f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else "O" for t in doc] for doc in docs]
    f1, speed = span_scores(test.tags, tags)["f1"], sum(map(len, test.words)) / seconds
    row("conll2003", "spaCy", f"{f1:.3f}", "", "", "", f"{done.cpu:.0f}", f"{speed:,.0f}")


CASES = {
    "crf": lambda: [trained(name) for name in ("conll2003", "wnut17", "crossner_music")],
    "bilstm": lambda: trained("wnut17", "bilstm"),
    "wnut": lambda: trained("wnut17", "transformer"),
    "few": lambda: trained("crossner_music", "transformer"),
    "few-hub": lambda: trained("crossner_music", "transformer", HUB),
    "hub": lambda: report("conll2003", HUB, firth.load(HUB, threads=1), 0),
    "student": student,
    "spacy": spacy_pipeline,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    columns = "Span F1", "Calibration error", "Person words left", "Other words lost"
    header("Data", "Tagger", *columns, "Training, s", "Words a second")
    for case in chosen(CASES):
        CASES[case]()
