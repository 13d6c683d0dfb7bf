"""Which of the known authors wrote a text, and how sure that is."""

import os
from collections.abc import Sequence

import numpy as np

from firth.authorship.attribution.attributor import Attributor
from firth.authorship.attribution.evidence import attribution_cases
from firth.authorship.common.case import Case
from firth.authorship.common.documents import (
    NONE,
    as_document,
    as_documents,
    with_authors,
)
from firth.classify.diagnostics.evaluation import Outcome
from firth.classify.labels import Labels
from firth.core.errors import flag, listing, warn
from firth.core.model import Facts
from firth.data.types import Source, Values


class Attribution(Attributor):
    """Weighs several methods of attribution by how they do on known documents held out whole.

    Its file holds counts of the known texts' features, and the texts only with `keep_texts`.
    """

    kind = "attribution"

    def predict(self, texts: Source, *, open: bool | None = None) -> np.ndarray:
        """The likeliest author of each text; None for none of these, or if there is no evidence."""
        scored, _ = self._examine(as_documents(texts), open)
        labels = self._classes(True)[scored.probabilities.argmax(axis=1)]
        labels[~scored.evidence] = None
        return labels if None in labels else labels.astype(self._labels.array.dtype)

    def predict_proba(self, texts: Source, *, open: bool | None = None) -> np.ndarray:
        """A column for each author, and with `open` a last one for none of them. Rows sum to 1."""
        return self._examine(as_documents(texts), open)[0].probabilities

    def score(self, texts: Source, labels: Values | None = None) -> float:
        """Accuracy, as scikit-learn asks for it."""
        return self.evaluate(texts, labels)["accuracy"]

    def evaluate(
        self,
        texts: Source,
        labels: Values | None = None,
        *,
        open: bool | None = None,
        report: str | os.PathLike[str] | None = None,
    ) -> Facts:
        """A classifier's figures. In an open set, none of these is right for an unknown author."""
        documents = with_authors(texts, labels, tested=self._as_trained()._names)
        scored, doubts = self._examine(documents, open)
        every, count = Labels((*self._labels.values, NONE), "single"), len(self._labels.values)
        columns = [self._labels.column(document.author) for document in documents]
        unknown = {d.author for d, column in zip(documents, columns, strict=True) if column is None}
        if unknown and scored.probabilities.shape[1] == count:
            warn(
                f"The model does not know {listing(unknown)}. Without {flag('open', True)}, those "
                "are mistakes."
            )
        truth = np.eye(count + 1, dtype=bool)[[count if c is None else c for c in columns]]
        probabilities = np.pad(
            scored.probabilities, [(0, 0), (0, count + 1 - scored.probabilities.shape[1])]
        )
        picked = np.eye(count + 1, dtype=bool)[probabilities.argmax(axis=1)]
        outcome = Outcome(every, truth, probabilities, picked, int(truth.sum(axis=0).argmax()))
        seen = np.array(["known" in doubt for doubt in doubts])
        openings = [document.text[:300] for document in documents]
        figures = outcome.figures(openings, range(len(documents)), scored.evidence, seen)
        for suspect in figures["suspects"]:
            suspect["place"] = documents[suspect["index"]].name
        if report is not None:
            outcome.report(report, self._titled(), figures, openings, [])
        return figures

    def explain(
        self,
        text: object,
        *,
        open: bool | None = None,
        contrast: Sequence[object] = (),
        known: Source | None = None,
    ) -> Case:
        """The verdict on a text, or on the file at a `Path`, with all the evidence for it.

        The features are those between the two likeliest authors, or the two in `contrast`.
        A loaded model quotes the known texts only if it kept them, or is given them as `known`.
        """
        model, document = self._with_texts(known), as_document(text, 0, "The text")
        return attribution_cases(model, [document], *model._examine([document], open), contrast)[0]
