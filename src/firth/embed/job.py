"""The jobs of word and document vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from firth.core.errors import counted, flag
from firth.core.model import Facts, Matrix, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.encode.job import CONTEXT, EvaluateVectors
from firth.encode.search import SimilarWords
from firth.job.blocks import Block
from firth.job.encoding import Encode
from firth.job.search import Query, Space
from firth.job.verbs import Job, Train, table_with
from firth.vectors.match import Match


class TrainVectors(Train):
    start: Model | None = option(
        None,
        "Go on training this model, on new text.",
        flags=("--from",),
        metavar="MODEL",
        file="updated",
    )

    def fit(self, model: type[Model], options: Facts, data: Dataset, **resuming: Any) -> Model:
        if self.start is None:
            return super().fit(model, options, data, **resuming)
        if not isinstance(self.start, model):
            raise self.start._unsuited(f"{model._wanted()} after {flag('from')}")
        trained: Any = self.start.set_params(**options)
        return trained.update(data, **resuming)

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        return [f"{saved}: {counted(facts['count'], 'vector')} of {facts['dim']} dimensions."]


class TrainDocuments(TrainVectors):
    reads = table_with("text", "id")


class EncodeMeans(Encode):
    def matrix(self, model: Any, texts: list[str]) -> Matrix:
        return model.encode(texts, weighted=self.weighted)


class SimilarDocuments(SimilarWords):
    @property
    def by_text(self) -> bool:
        return super().by_text or not self.id

    def nearest(self, space: Space, queries: Sequence[Query]) -> Iterable[list[Match]]:
        if super().by_text:
            return super().nearest(space, queries)
        if not self.id:
            return (space.model.similar(" ".join(query), self.top_k) for query in queries)
        matches = super().nearest(space, queries)
        return (
            [Match(*m, id=m.key, text=space.model.text(m.key)) for m in best] for best in matches
        )


WORDS = Job(
    TrainVectors,
    evaluate=EvaluateVectors,
    encode=EncodeMeans,
    similar=SimilarWords,
    view=CONTEXT.view,
    prompts=("A word, or a sum such as king - man + woman",),
)
DOCUMENTS = replace(WORDS, train=TrainDocuments, similar=SimilarDocuments, prompts=("Text",))
