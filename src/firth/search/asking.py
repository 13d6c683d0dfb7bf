"""Answering a question from passages: rerank them, read the best, and judge the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.core.display import displayed
from firth.core.errors import FirthError, flag
from firth.core.model import Facts
from firth.data.readers.questions import Question
from firth.metrics.answers import answer_scores
from firth.metrics.scores import wilson_interval
from firth.pretrained.heads import HeadedModel
from firth.pretrained.spans import Span, best_spans
from firth.search import reranking
from firth.vectors.match import Match

READER = "deepset/tinyroberta-squad2"
MIN_PROBABILITY = 0.3
PASSAGES = 8  # that are reranked
_READ = 2  # of those
_MARGIN_WEIGHT = 0.3  # of the reader's margin beside a passage's relevance, in choosing a span
# A logistic regression for the usual models, fitted on questions about 12 articles of XQuAD, which
# were asked with their paragraph in the index, without it, and without their whole article.
_WEIGHTS = -1.34, 0.18, 0.17, 1.29
_MOST_LEAD = 3  # of a passage's score over the last one's, which is vast in a tiny index


@displayed
@dataclass
class Finding:
    """An answer with its source. If the documents do not say, all but two fields are None."""

    question: str
    answer: str | None
    probability: float  # that the best span is right, whether or not it was sure enough to give
    id: str | None = None  # of the document
    text: str | None = None  # the passage
    start: int | None = None  # of the answer, among the passage's characters
    end: int | None = None
    page: int | None = None
    heading: str | None = None
    offset: int | None = None  # of the passage, among the document's characters


class _Candidate(NamedTuple):
    hit: Match
    relevance: float
    span: Span


@dataclass(frozen=True)
class Asker:
    reader: HeadedModel
    reranker: HeadedModel

    @classmethod
    def open(cls, reader: str | None, reranker: str | None, threads: int | None) -> Self:
        if (model := reranking.opened(reader or READER)).kind != "answers":
            raise FirthError(
                f"{reader} does not find answers in a text. Give {flag('reader')} an extractive "
                f"model, such as {READER}."
            )
        return cls(model.on(threads), reranking.open_reranker(reranker, threads))

    def answer(self, question: str, hits: Sequence[Match], least: float) -> Finding:
        """Give the best span of the hits, if its probability is at least `least`."""
        if not (candidates := self._candidates(question, hits)):
            return Finding(question, None, 0.0)
        best = max(candidates, key=lambda c: c.relevance + _MARGIN_WEIGHT * c.span.margin)
        (hit, _, (start, end, *_)), chance = best, round(_probability(best, hits), 6)
        if chance < least:
            return Finding(question, None, chance)
        source = hit.key, hit.text, start, end, hit.page, hit.heading, hit.start
        return Finding(question, (hit.text or "")[start:end], chance, *source)

    def _candidates(self, question: str, hits: Sequence[Match]) -> list[_Candidate]:
        if not hits:
            return []
        logits = reranking.relevance(self.reranker, question, hits)
        chosen = np.argsort(-logits, kind="stable")[:_READ].tolist()
        spans = best_spans(self.reader, [(question, hits[i].text or "") for i in chosen])
        pairs = zip(chosen, spans, strict=True)
        return [_Candidate(hits[i], float(logits[i]), own[0]) for i, own in pairs if own]


def _probability(best: _Candidate, hits: Sequence[Match]) -> float:
    """Judge an answer by its passage's relevance, the reader's confidence, and the search's."""
    sure = min(max(best.span.probability, 1e-6), 1 - 1e-4)
    last = hits[-1].similarity / (1 if len(hits) == PASSAGES else 2)
    lead = min(max(best.hit.similarity / last, 1), _MOST_LEAD)
    evidence = 1, best.relevance, math.log(sure / (1 - sure)), math.log(lead)
    return (1 + math.tanh(float(np.dot(_WEIGHTS, evidence)) / 2)) / 2


def answer_figures(findings: Sequence[Finding], questions: Sequence[Question]) -> Facts:
    """Give SQuAD's scores, in which no answer is right only for a question that has none."""
    pairs = zip(findings, questions, strict=True)
    exact, f1 = np.array([answer_scores(x.answer, q.answers or ()) for x, q in pairs]).T
    return {
        "questions": len(questions),
        "exact_match": float(exact.mean()),
        "interval": wilson_interval(int(exact.sum()), len(questions)),
        "f1": float(f1.mean()),
        "answered": float(np.mean([finding.answer is not None for finding in findings])),
    }
