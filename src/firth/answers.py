"""What a model says of its inputs, as plain values: the one source for `--json` and for HTTP."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from firth import catalog
from firth.core.errors import FirthError
from firth.core.model import WordEncoder

if TYPE_CHECKING:
    from firth.authorship.attribution import Attribution, Judged
    from firth.authorship.documents import Doubts
    from firth.authorship.verifier import Verdicts, Verifier
    from firth.classify.base import Classifier
    from firth.data.stories import Story

Cells = dict[str, list[Any]]  # columns, by name
Record = dict[str, Any]


def records(cells: Cells) -> list[Record]:
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def classified(
    model: "Classifier", texts: list[Any], top_k: int | None = None, min_probability: float = 0
) -> Cells:
    from firth.classify.evaluation import answers, confidence

    probabilities, chosen, evidence = model._judge(texts)
    labels, sure = (
        model._labels,
        answers(confidence(probabilities, chosen), evidence, min_probability),
    )
    best = zip(probabilities.argmax(axis=1).tolist(), sure.tolist(), strict=True)
    found: Cells = {
        "label": [labels.values[i] if given else None for i, given in best],
        "probability": probabilities.max(axis=1).round(6).tolist(),
    }
    if labels.multilabel:
        chosen &= sure[:, None]
        found["labels"] = list(map(labels.listed, chosen))
        found["probabilities"] = [
            p[c].round(6).tolist() for p, c in zip(probabilities, chosen, strict=True)
        ]
    found["evidence"] = evidence.tolist()
    if top_k:
        found["top"] = [
            [{"label": label, "probability": round(p, 6)} for label, p in row]
            for row in model._ranked(probabilities, top_k)
        ]
    return found


def row_in(text: str, width: int) -> list[str]:
    """The symbols of a typed row, set apart by whatever gives the right number."""
    rows = text.split("\t"), text.split(","), text.split()
    return [symbol.strip() for symbol in next((r for r in rows if len(r) == width), rows[-1])]


def tagged(model: Any, texts: list[Any]) -> Cells:
    """Of texts; or of lists of words, which have no offsets."""
    found = model.tag(texts)
    cells = {"words": [row.words for row in found], "tags": [row.tags for row in found]}
    if any(isinstance(text, str) for text in texts):
        cells["offsets"] = [row.offsets for row in found]
    return cells | {"entities": [[entity._asdict() for entity in row.entities] for row in found]}


def answered(model: Any, stories: list["Story"]) -> Cells:
    probabilities, _, evidence = model._judge(stories)
    return {
        "answer": [model._labels.values[i] for i in probabilities.argmax(axis=1).tolist()],
        "probability": probabilities.max(axis=1).round(6).tolist(),
        "evidence": evidence.tolist(),
        "unknown": [model._lexicon.unknown(story) for story in stories],
    }


def continued(model: Any, prompts: list[str], **options: Any) -> Cells:
    more = model.predict(prompts, **options)
    return {"continuation": more, "completed": list(map(str.__add__, prompts, more))}


def translated(model: Any, texts: list[str], beam: int) -> Cells:
    return {"translation": model.predict(texts, beam=beam)}


def attributed(model: "Attribution", judged: "Judged", doubts: list["Doubts"], k: int) -> Cells:
    from firth.authorship.attribution_case import verdict
    from firth.authorship.documents import NONE

    labels, rows = [*model._labels.values, None], range(len(doubts))
    names, probabilities = [*model._names, NONE], judged.probabilities.tolist()
    ranked = np.argsort(-judged.probabilities, axis=1, kind="stable").tolist()
    measured = [model._measured_at(words) for words in judged.words]
    return {
        "label": [labels[ranked[i][0]] if judged.evidence[i] else None for i in rows],
        "probability": [max(row) for row in probabilities],
        "verdict": [verdict(model, judged, i, doubts[i]) for i in rows],
        "probabilities": [dict(zip(names, row, strict=False)) for row in probabilities],
        "top": [
            [{"label": labels[a], "probability": probabilities[i][a]} for a in ranked[i][:k]]
            for i in rows
        ],
        "words": judged.words.tolist(),
        "error_rate": [found and found["error_rate"] for found in measured],
        "evidence": judged.evidence.tolist(),
        "warnings": [list(found.values()) for found in doubts],
    }


def verified(model: "Verifier", verdicts: "Verdicts", doubts: list["Doubts"]) -> Cells:
    from firth.authorship.verification_case import verdict

    ratios = verdicts.ratios.tolist()
    return {
        "value": verdicts.values.tolist(),
        "label": verdicts.labels,
        "probability": verdicts.probabilities.tolist(),
        "likelihood_ratio": ratios,
        "verdict": list(map(verdict, verdicts.labels, ratios)),
        "calibration": [model._basis] * len(ratios),
        "measured": [model._measured_at(words) for words in verdicts.words],
        "warnings": [[*found.values(), *model._warnings] for found in doubts],
    }


def plain(value: Any) -> Any:
    """An explanation of any kind, with a dict in place of each dataclass and named tuple."""
    if hasattr(value, "__dataclass_fields__") or hasattr(value, "_asdict"):
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {name: plain(field) for name, field in fields.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


def vectors(matrix: Any) -> list[Any]:
    """The rows of an encoder's matrix. A sparse row has its `columns` and their `values`."""
    if isinstance(matrix, np.ndarray):
        return matrix.tolist()
    columns, values = (
        np.split(part, matrix.indptr[1:-1]) for part in (matrix.indices, matrix.data)
    )
    rows = zip(columns[: matrix.shape[0]], values, strict=False)
    return [{"columns": c.tolist(), "values": v.tolist()} for c, v in rows]


class Search:
    """The neighbours that a model can give: words, its documents or sentences, or given texts."""

    def __init__(self, model: Any, name: str) -> None:
        self._model, self._name = model, name
        self._vectors: Any = None

    @property
    def vectors(self) -> Any:
        """Found late, since a network has to work them out."""
        if self._vectors is None:
            self._vectors = catalog.vectors_of(self._model, self._name)
        return self._vectors

    def query_in(self, text: str) -> list[str]:
        """A key, even one with spaces in it; or else its words."""
        whole = isinstance(self._model, WordEncoder) or text in self.vectors.keys
        return [text] if whole else text.split()

    def neighbours(
        self,
        queries: Sequence[Sequence[str]],
        top_k: int,
        minus: Sequence[str] = (),
        id: bool = False,
        word: str | None = None,
        among: Sequence[str] | None = None,
    ) -> list[list[Record]]:
        """For each query, which is some keys to add up or the words of a text."""
        model, texts = self._model, [" ".join(query) for query in queries]
        in_context, documents = isinstance(model, WordEncoder), model.kind == "doc2vec"
        if word is not None and not in_context:
            raise FirthError("--word is for an encoder that reads context. Leave it out.")
        by_text = among is not None or word is not None or (documents and not id)
        if minus and by_text:
            raise FirthError("--minus subtracts a word or id from a sum, so not from a text.")
        found: Iterable[Any]
        if in_context and not minus:
            has_words = not by_text and model.kind != "pretrained"
            found = (
                self.vectors.similar(text, top_k)
                if has_words and text in self.vectors
                else model.similar(text, top_k, among=among, word=word)
                for text in texts
            )
        elif among is not None:
            from firth.encode.contextual import nearest_texts

            found = (nearest_texts(model, text, among, top_k) for text in texts)
        elif by_text:
            found = (model.similar(text, top_k) for text in texts)
        else:
            found = self.vectors._search([(query, minus) for query in queries], top_k)
        rows = [[{"key": m[0], "similarity": round(m[1], 6)} for m in best] for best in found]
        for row in (row for best in rows for row in best) if documents and among is None else ():
            row["text"] = model.text(row["key"])
        return rows
