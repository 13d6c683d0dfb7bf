"""Running a trained tagger's scorer on sentences. This is all that a student needs of a teacher."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, ClassVar, TypeVar

import numpy as np

from firth.core.aligned import padded
from firth.core.errors import FirthError, flag, listing
from firth.core.model import Model
from firth.core.parallel import in_threads
from firth.tag import crf
from firth.tag.confidence import Confidence, Found
from firth.tag.decoding import Decoded, Lattice
from firth.tag.imported import ImportedScorer
from firth.tag.redaction.redactor import Redactor
from firth.tag.tagset import TagSet
from firth.text.vocabulary import Vocabulary
from firth.text.words import Words

Sentences = Sequence[Sequence[str]]
T = TypeVar("T")

_CHUNK = 1024  # sentences that one thread tags at a time


class TrainedTagger(Model):
    kind = "tagger"

    _described: ClassVar[str] = "a trained tagger, such as firth.load(path) returns"

    def _adopt(
        self,
        scorer: Any,
        tagset: TagSet,
        confidence: Confidence,
        lexicon: Vocabulary,
        fingerprints: np.ndarray,
    ) -> None:
        """The `lexicon` has the words that it was trained on, and `fingerprints` the sentences."""
        self._scorer, self._tagset, self._confidence = scorer, tagset, confidence
        self._lexicon, self._fingerprints = lexicon, fingerprints

    @property
    def _is_imported(self) -> bool:
        return isinstance(self._scorer, ImportedScorer)

    def _require_spans(self, wanted: str) -> None:
        if self._tagset.outside is None:
            raise FirthError(
                f"{wanted} is for tags that mark entities, such as B-PER and O, and these are "
                f"{listing(self._tagset.tags)}. Leave it out."
            )

    def _redactor(self, min_probability: float | None) -> Redactor:
        self._require_fitted()
        self._require_spans(flag("redact", True))
        cased = self._is_imported and self._scorer.needs_capitals
        return Redactor(self._found, self._tagset, self._lexicon, min_probability, cased)

    def _known(self, sentences: Sentences) -> np.ndarray:
        words = Words.of(sentences)
        return self._lexicon.find(words.distinct)[words.ids] >= 0

    def _tags(self, sentences: Sentences) -> list[list[str]]:
        self._require_fitted()
        if self._confidence.min_probability:
            found = self._found(sentences)
            return self._tagset.decode(found.states, found.offsets)
        parts = self._of_lattices(sentences, lambda x: self._tagset.decode(x.best(), x.offsets))
        return [*chain(*parts)]

    def _found(
        self, sentences: Sentences, min_probability: float = 0, *, runners_up: bool = False
    ) -> Found:
        if not 0 <= min_probability <= 1:
            raise FirthError(f"min_probability must be from 0 to 1; got {min_probability}.")
        if min_probability:
            self._require_spans(flag("min_probability"))
        decoded = self._decoded(sentences, runners_up=runners_up or self._confidence.runners_up)
        return self._confidence.found(*decoded, self._tagset, min_probability)

    def _decoded(self, sentences: Sentences, *, runners_up: bool) -> tuple[Decoded, np.ndarray]:
        """Decode sentences, and mark their known words."""
        parts = self._of_lattices(sentences, partial(Lattice.decoded, runners_up=runners_up))
        return Decoded.joined(parts), self._known(sentences)

    def _of_lattices(self, sentences: Sentences, read: Callable[[Lattice], T]) -> list[T]:
        """Score the sentences a chunk at a time, and read each chunk's lattice."""
        scorer = self._scorer
        if not isinstance(scorer, crf.CRF):
            placed = {"device": vars(self)["device"], "threads": self.threads}
            score = scorer._as_trained()._with(**placed).scores
        else:
            score = partial(scorer.scores, threads=self.threads)

        def work(start: int) -> T:
            words = Words.of(sentences[start : start + _CHUNK])
            scores = score(words) if len(words.ids) else padded(0, len(scorer.transitions))
            return read(Lattice(scores, words.offsets, scorer.transitions, self._tagset))

        if len(sentences) <= _CHUNK:  # not worth a thread
            return [work(0)]
        return list(in_threads(work, range(0, len(sentences), _CHUNK), self.threads))
