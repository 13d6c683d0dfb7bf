"""For each job: a toy task, and a model's output on it as a matrix."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from invented import library, problems, written
from toys import (
    TOPICS,
    alike,
    base,
    corpus,
    labelled,
    passages,
    rated,
    stories,
    tagged,
    translations,
)

from firth import catalog

TEXTS = ["the cat and the dog", "a plum with a pear", "", "hammer, saw!", "未知 ξένος"]
# By name, the oldest saved file.
SAVED = {p.stem: p for p in sorted(Path(__file__).parent.glob("fixtures/*/*.firth"), reverse=True)}
QUICK_NETWORK = {"epochs": 8, "rate": 0.01, "device": "cpu"}
SMALL_ENCODER = QUICK_NETWORK | {"dim": 16, "hidden": 16, "epochs": 16, "batch_size": 16}


def usual_options(name):
    extra = catalog.MODELS[name].extra
    if extra in ("pretrained", "onnx"):
        return {"base": base(), "device": "cpu", "made_up": 1000}
    return QUICK_NETWORK if extra else {}


@dataclass(frozen=True)
class Job:
    training: Callable  # the arguments of `fit`
    skill: Callable  # from 0 to 1
    options: Callable = usual_options
    inputs: Sequence = tuple(TEXTS)
    empties: Sequence = ("", None, " \n")
    enough: float = 0.95  # skill


def output(model, inputs):
    if hasattr(model, "search"):  # a score for each document
        found = [{hit.id: hit.similarity for hit in hits} for hits in model.search(inputs, 1000)]
        return np.reshape(
            [own.get(id, 0) for own in found for id in model.ids], (-1, len(model.ids))
        )
    if hasattr(model, "predict_proba"):
        return model.predict_proba(inputs)
    if hasattr(model, "predict_interval"):
        return np.column_stack([model.predict(inputs), model.predict_interval(inputs)])
    if hasattr(model, "predict"):  # tags or text
        return np.array([zlib.crc32(repr(x).encode()) for x in model.predict(inputs)])[:, None]
    matrix = model.encode(inputs)
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def placing(left, right):
    """The skill of putting each of some texts nearest to the other text of its topic."""

    def skill(model):
        found, wanted = output(model, left), output(model, right)
        cosines = found @ (wanted / np.linalg.norm(wanted, axis=1, keepdims=True)).T
        return np.mean(cosines.argmax(axis=1) == np.arange(len(left)))

    return skill


def topics(part=slice(None)):
    return [" ".join(words[part]) for words in TOPICS.values()]


def vector_options(name):
    return {"dim": 12, "epochs": 20} | ({} if name == "glove" else {"sample": 0})


def reciting(model):
    said = model.predict([words[0] for words in TOPICS.values()], temperature=0)
    return np.mean([a == f" {b}" for a, b in zip(said, topics(slice(1, None)), strict=True)])


def translating(model):
    sources, targets = translations(40, seed=1)
    return np.mean(np.array(model.predict(sources)) == targets)


def verifying(texts):
    return [(STYLED, text) for text in texts]


def authorship_options(name):
    siamese = {"segment": 50, "dim": 8, "hidden": 16, "epochs": 12, "rate": 0.02, "device": "cpu"}
    return siamese if name == "siamese" else {"open": True}


STYLED = written("author-a", 50)
by_topic = placing(labelled(3, seed=1)[0], topics())
JOBS = {
    # Word vectors must place texts by topic even when they have no word in common.
    catalog.WORDS: Job(
        lambda: [corpus()], placing(topics(slice(4)), topics(slice(4, 8))), vector_options
    ),
    catalog.DOCUMENTS: Job(lambda: [corpus()], by_topic, vector_options),
    catalog.ENCODER: Job(lambda: [corpus()], by_topic),
    catalog.CONTEXT: Job(
        lambda: [passages()], by_topic, lambda name: SMALL_ENCODER | {"filters": "8,8,8"}
    ),
    catalog.TRANSLATION: Job(translations, translating, lambda name: SMALL_ENCODER, enough=0.9),
    catalog.CLASSIFIER: Job(labelled, lambda model: model.score(*labelled(60, seed=1))),
    catalog.REGRESSION: Job(rated, lambda model: model.score(*rated(60, seed=1)), enough=0.8),
    catalog.STUDENT: Job(labelled, lambda model: model.score(*labelled(60, seed=1))),
    catalog.TOPICS: Job(
        lambda: [corpus(150)],
        lambda model: model.evaluate(*labelled(60, seed=1))["purity"],
        lambda name: {"base": base(), "device": "cpu"},
    ),
    catalog.ZERO_SHOT: Job(
        lambda: [dict(zip(TOPICS, topics(), strict=True))],
        lambda model: model.score(*labelled(60, seed=1)),
        enough=0.9,
    ),
    catalog.INDEX: Job(
        lambda: [topics()],
        lambda model: np.mean(output(model, topics(slice(2))).argmax(axis=1) == range(3)),
    ),
    catalog.STATIC: Job(lambda: [corpus()], by_topic),
    catalog.TUNED: Job(alike, placing(topics(slice(4)), topics(slice(4, 8)))),
    catalog.ATTRIBUTION: Job(
        lambda: library("abcdefg", 3),
        lambda model: model.score(*library("abcdefg", first=50)),
        authorship_options,
        inputs=[STYLED, *TEXTS],
        enough=0.85,
    ),
    catalog.VERIFICATION: Job(
        lambda: library("abcdefghijklmnop", 3),  # a network needs many authors to learn from
        lambda model: model.score(*problems("abcdefg", 50)),
        authorship_options,
        inputs=verifying([STYLED, *TEXTS]),
        empties=verifying(Job.empties),
        enough=0.85,
    ),
    catalog.LANGUAGE: Job(
        lambda: [topics() * 5],
        reciting,
        lambda name: QUICK_NETWORK | {"epochs": 100, "dim": 16, "hidden": 16, "running": False},
        empties=["", None],  # white space is a prompt
    ),
    catalog.TAGGING: Job(
        tagged,
        lambda model: model.score(*tagged(60, seed=1)),
        inputs=[*TEXTS, "Then Zed Quoson sailed to Port Mib."],
    ),
    catalog.ANSWERING: Job(
        lambda: [stories(300, length=1)],
        lambda model: model.score(stories(60, seed=1, length=1)),
        lambda name: QUICK_NETWORK | {"restarts": 2},
        inputs=[*stories(2), *stories(2, length=1), {"facts": [], "question": "未知?"}],
        empties=[{"facts": [], "question": ""}, {"facts": "", "question": " \n"}],
    ),
}
