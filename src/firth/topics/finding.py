"""Clustering texts, and fitting a scorer that gives a new text its cluster."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from firth.classify.calibration import as_scores
from firth.classify.features.latent import centred, latent_vectors
from firth.classify.inputs import Inputs
from firth.classify.learner import Fit, Learner
from firth.classify.learners.linear import Linear
from firth.classify.learners.transformer import PretrainedModel
from firth.classify.scorers.encoded import EncodedScorer, Head, Reader, common_words
from firth.classify.task import NEVER, Task
from firth.core.errors import FirthError, flag, has_extra
from firth.core.model import Encoder
from firth.core.options import option
from firth.pretrained.finetuning import TOPICAL
from firth.vectors.communities import centroids

_SHRINKAGE = 0.5  # of the covariance, toward a sphere


class Embedding(PretrainedModel):
    kind = "topics"

    method: Literal["auto", "pretrained", "ngrams"] = option(
        "auto", "How texts are compared; auto is pretrained if the onnx extra is installed."
    )
    encoder: Encoder | None = option(
        None, "Vectors or a static encoder to compare texts by, in place of a base.", saved=False
    )
    max_length: int = option(256, "Read only so many tokens of a text.", least=1, most=10**7)

    def resolved_method(self) -> str:
        given = [name for name in ("base", "prompt") if getattr(self, name) is not None]
        given += ["max_length"] * (self.max_length != 256) + ["quantize"] * (not self.quantize)
        if self.encoder is None and self.method != "ngrams":
            return "pretrained" if given or self.method != "auto" or has_extra("onnx") else "ngrams"
        if given or self.method == "pretrained":
            name, other = given[0] if given else "method", "encoder" if self.encoder else "method"
            raise FirthError(f"{flag(name)} is for a pretrained base. Drop it or {flag(other)}.")
        return "ngrams"

    def embedded(self, texts: list[str]) -> tuple[np.ndarray, Learner]:
        """Return the texts' centred vectors, and the learner that suits those."""
        if self.resolved_method() == "pretrained":
            self._begin_fit()
            base, reader = (
                self._stored(self._open_base(texts, TOPICAL)),
                Reader(Inputs(), self.max_length),
            )
            self._check_coverage(base, windows := reader.windows(base, texts))
            vectors = base.vectors(windows)
            head = Head(np.zeros(0), np.zeros(0), vectors.mean(axis=0))
            scorer = EncodedScorer(reader, base, head, common_words(texts))
            return centred(vectors), Discriminant(scorer=scorer, vectors=vectors)
        learner = Linear(encoder=self.encoder, naive_bayes=False)
        if self.encoder is None:
            return latent_vectors(texts, self.seed), learner
        vectors = self.encoder._on(self.threads).encode(texts)
        if not isinstance(vectors, np.ndarray):
            raise FirthError(
                f"A bag has no dense vectors. Give {flag('method', 'ngrams')} instead."
            )
        return centred(vectors), learner


class Discriminant(Learner):
    """Linear discriminant analysis of a transformer's vectors, as the head of its `scorer`."""

    scorer: EncodedScorer
    vectors: np.ndarray

    def learn(self, rows: list[Any], task: Task) -> Fit:
        vectors, labels = centred(self.vectors).astype(float), task.target.matrix.argmax(axis=1)
        scores, classes = np.zeros(task.target.outputs.shape), task.target.classes
        for split in reversed(task.splits):  # the fit to every row comes last, and stays
            own = task.trains(split)
            means = centroids(vectors[own], labels[own], classes)
            rest = vectors[own] - means[labels[own]]
            covariance = (1 - _SHRINKAGE) * rest.T @ rest / len(rest)
            covariance += (_SHRINKAGE * np.mean(rest**2) + 1e-6) * np.eye(len(covariance))
            weights = np.linalg.solve(covariance, means.T)
            sizes = np.bincount(labels[own], minlength=classes)
            biases = np.log(sizes + 1e-9) - (means.T * weights).sum(axis=0) / 2
            outputs = task.target.outputs.shape[1]
            weights, [biases] = (as_scores(x, outputs) for x in (weights, biases[None]))
            if split != NEVER:
                scores[task.folds == split] = vectors[task.folds == split] @ weights + biases
        head = replace(self.scorer.head, weights=weights.astype(np.float32), biases=biases)
        return Fit(replace(self.scorer, head=head), scores)
