"""The scorer: what training makes, what a model keeps, and what its file holds."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from firth.core.model import Encoder, Facts
from firth.core.modelfile import State

# A file names one of these, and never a module.
_SCORERS = {
    "features": "scorers.featured:FeatureScorer",
    "memory": "scorers.memory:MemoryScorer",
    "blend": "scorers.combined:Blend",
    "calibrated": "scorers.combined:Calibrated",
    "escalating": "scorers.combined:Escalating",
    "expectation": "scorers.combined:Expectation",
    "nearest": "scorers.combined:Nearest",
    "trimmed": "scorers.combined:Trimmed",
    "encoded": "scorers.encoded:EncodedScorer",
    "headed": "scorers.headed:HeadedScorer",
    "convolution": "scorers.convolution:Convolution",
    "alignment": "scorers.alignment:Alignment",
    "fasttext": "scorers.fasttext:FastTextScorer",
    "mlp": "learners.mlp:MLP",
    "cnn": "learners.networks:CNN",
    "rnn": "learners.networks:RNN",
    "attention": "learners.networks:Attention",
    "han": "learners.networks:HAN",
}


class Placement(NamedTuple):
    """Where scoring runs."""

    threads: int | None = None
    device: str = "cpu"


class Scored(NamedTuple):
    scores: np.ndarray  # rows by `Target.outputs`
    evidence: np.ndarray  # whether a known word, or much of one, is in the text
    blank: np.ndarray  # whether nothing at all is known in it
    escalated: np.ndarray | None = None  # whether a slower model answered, if there can be one
    vectors: Callable[[], np.ndarray | None] | None = None  # an encoder's, for familiarity

    @classmethod
    def joined(cls, parts: Iterable["Scored"]) -> "Scored":
        fields = zip(*(part._replace(vectors=None) for part in parts), strict=True)
        return cls._make(None if field[0] is None else np.concatenate(field) for field in fields)


class Scorer(ABC):
    """Arrays, and the way from rows to scores. What it does not define, it asks of its `parts`."""

    kind: ClassVar[str]  # its name in a file

    @abstractmethod
    def scores(self, rows: list[Any], on: Placement) -> Scored: ...

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: State, outputs: int) -> Self:
        """Invert `state`, checking every shape that a kernel will trust."""

    @property
    def parts(self) -> Sequence["Scorer"]:
        """The scorers that it is made of."""
        return ()

    def facts(self) -> Facts:
        return {key: value for part in self.parts[::-1] for key, value in part.facts().items()}

    def vocabulary(self) -> list[str]:
        """List the words and phrases that can be top features."""
        return next(filter(None, (part.vocabulary() for part in self.parts)), [])

    def given_encoder(self) -> Encoder | None:
        """Return the encoder that was given to it as an option."""
        return self.parts[0].given_encoder() if self.parts else None

    def find_transformer(self) -> Any:
        """Return the first transformer in it, or None."""
        found = (part.find_transformer() for part in self.parts)
        return getattr(self, "transformer", None) or next(filter(None, found), None)

    def reach(self) -> int | None:
        """Return about how many characters of a text a network in it reads; None without one."""
        return max(filter(None, (part.reach() for part in self.parts)), default=None)

    def warn_of_unread(self, rows: list[Any]) -> None:
        """Warn of whatever it will pass over in rows that a user asks about."""
        if reader := next(filter(lambda part: part.reach(), self.parts), None):
            reader.warn_of_unread(rows)

    def answering(self, row: Any, on: Placement) -> "Scorer":
        """Return the scorer that answers this row, and so is the one to explain it."""
        return self

    def spelled(self, row: Any) -> str | None:
        """Return the text whose words explain a row, or None if words do not."""
        return row

    def details(self, row: Any, on: Placement) -> Facts:
        """Return the fields of an `Explanation` that only this kind of scorer can fill."""
        return {}

    def feature_odds(self) -> tuple[list[str], np.ndarray] | None:
        """Return features and their log-odds, if scoring each as a text would mislead."""
        return None


def packed(scorer: Scorer) -> State:
    return {"scorer": scorer.kind, **scorer.state()}


def unpacked(state: State, outputs: int) -> Scorer:
    return scorer_class(state["scorer"]).restore(state, outputs)


def scorer_class(kind: str) -> type[Scorer]:
    return pkgutil.resolve_name(f"firth.classify.{_SCORERS[kind]}")
