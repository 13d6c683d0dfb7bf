"""`memory-based`: nearest neighbours, on columns of symbols or on text."""

from typing import Any, ClassVar

import numpy as np

from firth.classify.classifier import Classifier
from firth.classify.features.ngrams import Features
from firth.classify.features.symbols import Symbols
from firth.classify.inputs import shown
from firth.classify.learner import Fit, Learner, OptionsOf
from firth.classify.scorers.memory import MemoryScorer, present
from firth.classify.scorers.neighbours import NeighbourScorer, usual_k
from firth.classify.task import NEVER, Task
from firth.core.errors import FirthError, flag
from firth.core.model import Encoder
from firth.core.options import option
from firth.core.strings import Strings
from firth.encode.bag import Bag


class Memory(Learner):
    k: int | None = option(
        None,
        "How many of the nearest distances vote; if not set, 1 for columns and up to 15 for text.",
        least=1,
        most=10_000,
    )
    encoder: Encoder | None = option(
        None,
        "Vectors or an encoder, the signs of whose output are added to the words.",
        saved=False,
    )
    keep_texts: bool = option(False, "Save the training rows too, for explanations to quote.")

    biased: ClassVar = False  # the vote decides, not calibration
    takes_numbers: ClassVar = False
    takes_symbols: ClassVar = True
    prefers_symbols: ClassVar = True

    def learn(self, rows: list[Any], task: Task) -> Fit:
        assert task.labels is not None
        features: Features | Symbols
        if not task.inputs.symbols:
            bag, column_of = Bag(weighting="binary", norm="none"), None
            features, matrix = Features.fit(bag, self.encoder, rows, task.threads)
        elif self.encoder is None:
            features, column_of = Symbols.fit(rows)
            matrix = features.rows(rows)
        else:
            raise FirthError(
                f"{flag('encoder')} is for text, not for columns of symbols. Leave it out."
            )
        k = self.k or (1 if task.inputs.symbols else usual_k(len(rows)))
        neighbours, scores = NeighbourScorer.fit(present(matrix), task, k, column_of)
        names = Strings.of(
            shown(rows[i]) if self.keep_texts else f"training row {i + 1:,}"
            for i in np.flatnonzero(task.trains(NEVER))
        )
        return Fit(MemoryScorer(features, neighbours, names, task.labels), scores, {"k": k})


class MemoryBasedClassifier(Classifier, OptionsOf[Memory]):
    """IB1 as in TiMBL. A row is a text, or a list of symbols such as ["join", "board", "as"]."""

    kind = "memory-based"
