"""The base of the classifiers whose training is long enough to be worth resuming."""

import os
from typing import Any, Self

from firth.classify.base import Classifier
from firth.core.checkpoint import Checkpoint
from firth.data.types import Source, Values


class ResumableClassifier(Classifier):
    def fit(
        self,
        texts: Source,
        labels: Values | None = None,
        *,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        **rest: Any,
    ) -> Self:
        """As for any classifier. `checkpoint` is a file that holds the state after each epoch."""
        self._checkpoint = Checkpoint(checkpoint, resume)
        try:
            return super().fit(texts, labels, sample_weight=sample_weight, groups=groups, **rest)
        finally:
            del self._checkpoint
