"""A trained classifier's way from rows to scores, probabilities, labels and their reasons."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from firth.classify import audit
from firth.classify.abstention import UNABLE, Abstention
from firth.classify.calibration import Calibration
from firth.classify.decisions import Decisions, Scored
from firth.classify.explanation import Explanation, Word, weigh_words
from firth.classify.familiarity import Familiarity
from firth.classify.inputs import Inputs
from firth.classify.labels import Labels
from firth.classify.target import Classes
from firth.core.errors import FirthError, checked_k, listing, quote
from firth.core.model import Facts, Model
from firth.core.modelfile import State, require
from firth.core.parallel import in_threads
from firth.data.dataset import Dataset
from firth.data.labels import Label
from firth.data.readers.texts import as_texts, named_files, read_inputs
from firth.data.types import Source

_CHUNK = 2048  # texts that one thread scores at a time
_MOST_EXPLAINED = 7  # labels of one text, after the first


class Predictor(Model):
    _columns = 0  # of symbols in each row; 0 for text
    _inputs, _abstention = Inputs(), Abstention()
    _familiarity = cast(Familiarity | None, None)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        self._require_learned("classes_")
        return self._labels.array

    def predict(
        self, texts: Source, *, min_probability: float = 0, min_familiarity: float = 0
    ) -> np.ndarray | list[list[Label] | None]:
        """An array of labels; or for multi-label data, a list of lists.

        Below either minimum, or one that training stored, the model abstains and gives None.
        """
        model, rule = (
            self._as_trained(),
            self._abstention.stricter(min_probability, min_familiarity),
        )
        if not (any(rule) or self._labels.multilabel):  # the usual case needs no softmax
            logits = model._logits(model._asked(texts)).scores
            return self._labels.array[logits.argmax(axis=1)]
        decided = self._decide(texts, familiar=bool(rule.min_familiarity))
        chosen, answered = decided.chosen, decided.answered(rule)
        if self._labels.form == "matrix":
            return (chosen & answered[:, None]).astype(int)
        if self._labels.multilabel:
            pairs = zip(chosen, answered, strict=True)
            return [self._labels.listed(row) if sure else None for row, sure in pairs]
        labels = self._labels.array.astype(object)[chosen.argmax(axis=1)]
        labels[~answered] = None
        return labels

    def predict_proba(self, texts: Source) -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes_`."""
        return self._decide(texts).probabilities

    def predict_top(self, texts: Source, k: int = 3) -> list[list[tuple[Label, float]]]:
        """Each text's k likeliest labels, with their probabilities."""
        return self._ranked(self.predict_proba(texts), k)

    def has_evidence(self, texts: Source) -> np.ndarray:
        """False for each text that is empty or wholly unknown, whose label is only a guess."""
        return self._decide(texts).evidence

    def familiarity(self, texts: Source) -> np.ndarray:
        """For each text, the share of held-out rows that were less like the training rows."""
        self._require_familiarity()
        familiarity = self._decide(texts, familiar=True).familiarity
        return np.zeros(0) if familiarity is None else familiarity

    def explain(self, text: Any, label: Label | None = None) -> Explanation:
        """What pushed a text toward its likeliest label, or toward the one given."""
        model = self._as_trained()
        (text,) = model._accepted([text])
        [probabilities], [chosen], [evidence], *_ = model._decide([text])
        ranked = np.argsort(-probabilities, kind="stable").tolist()
        column = ranked[0] if label is None else self._labels.column(label)
        if column is None:
            raise FirthError(
                f"There is no label {quote(label)}; try {listing(self._labels.values)}."
            )
        shared: Facts = {
            "chosen": self._labels.listed(chosen),
            "columns": self._inputs.columns(text),
        }
        shown = text if self._inputs.plain and isinstance(text, str) else audit.shown(text, "\n")

        def explained(column: int) -> Explanation:
            verdict = self._labels.values[column], float(probabilities[column]), bool(evidence)
            return model._explain(text, column, Explanation(shown, *verdict, [], **shared))

        rest = [i for i in ranked if i != column]
        others = [i for i in rest if chosen[i]][:_MOST_EXPLAINED] or rest[:1]
        return replace(explained(column), others=list(map(explained, others)))

    def top_features(self, k: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """For each class, the k words or phrases that most favour it, with their log-odds."""
        names, odds = self._as_trained()._feature_odds()
        best = np.argsort(-odds, axis=0, kind="stable")[: checked_k(k)]
        return {
            label: [(names[i], float(odds[i, column])) for i in best[:, column]]
            for column, label in enumerate(self._labels.values)
        }

    @abstractmethod
    def _score(self, texts: list[Any]) -> Scored: ...

    @abstractmethod
    def _vocabulary(self) -> list[str]:
        """The words and phrases that can be top features."""

    def _accept(self, texts: Source, *, training: bool) -> list[Any]:
        return as_texts(texts)

    def _accepted(self, texts: Source) -> list[Any]:
        plain = self._inputs.plain
        return self._accept(texts, training=False) if plain else self._inputs.accept(texts)

    def _asked(self, texts: Source) -> list[Any]:
        self._caution(accepted := self._accepted(self._unlabelled(texts)))
        return accepted

    def _require_familiarity(self) -> Familiarity:
        self._require_fitted()
        if self._familiarity is None:
            raise FirthError(UNABLE)
        return self._familiarity

    def _unlabelled(self, texts: Source) -> Any:
        """The rows of files, if that is what is given."""
        if (data := named_files(texts)) is None:
            return texts
        return [text for run in read_inputs(self._remembering(data)) for text in run.texts]

    def _remembering(self, data: Dataset) -> Dataset:
        """To be read by the columns that it was trained on, where nothing else is said."""
        self._require_fitted()
        columns, separator = dict(self._facts["columns"]), data.layout.label_separator
        if separator is None:
            separator = columns.get("label_separator", "|") if self._labels.multilabel else ""
        columns.pop("label_separator", None)
        if self._columns:
            columns.setdefault("features", f"1-{self._columns}")
        settled: Facts = {"label_separator": separator, "symbolic": bool(self._columns)}
        return Dataset(data.paths, replace(data.layout, remembered=columns, **settled))

    def _caution(self, texts: list[Any]) -> None:
        """Warn of whatever the model will pass over in texts that a user asks about."""

    def _logits(self, texts: list[Any], *, familiar: bool = False) -> Scored:
        """With calibrated logits for its scores."""
        if not texts:
            return Scored(np.empty((0, len(self._labels.values))), *np.empty((2, 0), bool))

        def calibrated(at: int) -> Scored:
            scored = self._score(part := texts[at : at + _CHUNK])
            logits = self._calibration.logits(scored.scores)
            logits[scored.blank] = self._calibration.priors
            familiarity = None
            if familiar and self._familiarity:
                vectors = scored.vectors() if scored.vectors else None
                familiarity = self._familiarity(part, logits, vectors)
            return scored._replace(scores=logits, familiarity=familiarity, vectors=None)

        return Scored.joined(in_threads(calibrated, range(0, len(texts), _CHUNK), self.threads))

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        return self._calibration.probabilities(logits)

    def _decide(self, texts: Source, *, familiar: bool = False) -> Decisions:
        model = self._as_trained()
        logits, evidence, _, *rest, _ = model._logits(model._asked(texts), familiar=familiar)
        probabilities = model._probabilities(logits)
        return Decisions(probabilities, self._calibration.choose(probabilities), evidence, *rest)

    def _ranked(self, probabilities: np.ndarray, k: int) -> list[list[tuple[Label, float]]]:
        best = np.argsort(-probabilities, axis=1, kind="stable")[:, : checked_k(k)]
        pairs = zip(
            best.tolist(), np.take_along_axis(probabilities, best, axis=1).tolist(), strict=True
        )
        return [[(self._labels.values[i], p) for i, p in zip(*row, strict=True)] for row in pairs]

    def _log_odds(self, texts: list[Any]) -> np.ndarray:
        """Of each class against the others; unlike probabilities, they do not saturate."""
        logits = self._logits(texts).scores
        if self._labels.multilabel:
            return logits
        logs = Classes.log_probabilities(logits)
        others = np.log1p(-np.exp(np.minimum(logs, -1e-9)))
        rows, best = np.arange(len(logs)), logs.argmax(axis=1)
        rest = np.where(np.arange(logs.shape[1]) == best[:, None], -np.inf, logs)
        others[rows, best] = np.logaddexp.reduce(rest, axis=1)
        return logs - others

    def _explain(self, text: Any, column: int, verdict: Explanation) -> Explanation:
        return replace(verdict, words=self._weighed(text, lambda t: self._log_odds(t)[:, column]))

    def _weighed(self, text: str, measure: Callable[[list[str]], np.ndarray]) -> list[Word]:
        return weigh_words(text, measure, self._inputs.columns(text), len(self._inputs.texts))

    def _feature_odds(self) -> tuple[list[str], np.ndarray]:
        """Each word or phrase, scored as a text by itself."""
        words = self._vocabulary()
        return words, self._log_odds(words)

    def _state(self) -> State:
        return {
            "labels": self._labels.state(),
            "calibration": vars(self._calibration),
            "facts": self._facts,
            "abstention": list(map(float, self._abstention)),
            "familiarity": self._familiarity and self._familiarity.state(),
        }

    def _restore(self, state: State) -> None:
        self._labels: Labels = Labels.restore(state["labels"])
        shape = len(self._labels.values), self._labels.multilabel
        self._calibration: Calibration = Calibration.restore(state["calibration"], *shape)
        self._facts: Facts = state["facts"]
        named = all(isinstance(name, str) for name in self._facts["columns"].values())
        require(named, "its facts are impossible")
        self._inputs = Inputs.of(self._facts["columns"])
        if "abstention" in state:  # the first release had neither
            self._abstention = Abstention(*map(float, state["abstention"]))
            self._familiarity = state["familiarity"] and Familiarity.restore(
                state["familiarity"], shape[0]
            )

    @property
    def _outputs(self) -> int:
        """How many columns of scores there are."""
        classes = len(self._labels.values)
        return 1 if classes == 2 and not self._labels.multilabel else classes
