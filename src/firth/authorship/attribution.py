"""Which of the known authors wrote a text, and how sure that is."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from firth.authorship import strangers
from firth.authorship.documents import (
    NONE,
    Doubts,
    Shelf,
    as_document,
    as_documents,
    doubts_about,
    usable,
    warn_of,
    with_authors,
    words_of,
)
from firth.authorship.methods import CosineDelta, Delta, Linear, Method
from firth.authorship.overlap import Overlap, doubts_of_copying
from firth.authorship.plan import Plan, Rung
from firth.authorship.scale import Scale, Trials, error_rate
from firth.authorship.segments import Segment, Words
from firth.authorship.strangers import Strangers
from firth.authorship.views import VIEWS, Sample, Views, chosen
from firth.classify.evaluation import Outcome
from firth.classify.labels import Labels
from firth.classify.target import Classes
from firth.classify.task import FOLDS
from firth.core import progress
from firth.core.errors import FirthError, counted, listing, quote, require_extra, warn
from firth.core.model import Model
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.core.strings import Strings, offsets_of
from firth.data.manuscripts import Document

if TYPE_CHECKING:
    from firth.authorship.case import Case

_METHODS = {method.name: method for method in (Delta, CosineDelta, Linear)}
_NEURAL = ("mlp", "cnn")
_BATCH_WORDS = 500_000


class Judged(NamedTuple):
    probabilities: np.ndarray  # texts by authors, and then by none of them if the set is open
    votes: np.ndarray  # methods by texts by authors
    words: np.ndarray
    familiar: np.ndarray  # the share of frequent words in each text, over that in the known ones

    @property
    def evidence(self) -> np.ndarray:
        return self.familiar > 0


class Attribution(Model):
    """Weighs several methods of attribution by how they do on known documents held out whole.

    The model keeps the known texts, to quote them in reports.
    """

    kind = "attribution"

    method: str = option(
        "auto",
        "Any of delta, cosine-delta, linear, mlp and cnn, with commas; auto is the first three.",
    )
    view: str = option(
        "auto",
        "Any of frequent, words, word-ngrams, char-ngrams and masked, with commas; auto suits "
        "each method.",
    )
    segment: int = option(500, "Words in a segment.", least=10)
    max_segments: int = option(
        100, "Train on at most so many segments of a document, evenly spread.", least=2
    )
    open: bool = option(False, "Allow that the author is none of the known ones.")
    epochs: int | None = option(
        None, "Most passes for mlp and cnn; if not set, sized to the data.", least=1
    )
    device: str = option("auto", "auto, cpu, cuda or mps, for mlp and cnn.", saved=False)

    def fit(self, texts: Any, labels: Any = None, *, groups: Any = None) -> Self:
        """Train on texts and their authors, or on a path whose layout names the authors.

        An author's texts of one group, such as the chapters of a book, are held out together.
        """
        self._begin_fit()
        vars(self).pop("_overlap", None)
        documents, known, works = usable(with_authors(texts, labels, groups))
        self._labels = Labels.of([[document.author] for document in documents], "single")
        authors = (
            self._labels.targets([[d.author] for d in documents]).argmax(axis=1) if known else works
        )
        self._warnings = _audit(self._labels, known, authors, works)
        self._shelf, self._texts = Shelf.of(documents, authors), Strings.of(t.text for t in known)
        if long := sum(round(len(text) / self.segment) > self.max_segments for text in known):
            progress.note(
                f"training on {self.max_segments:,} evenly spread segments of each of "
                f"{counted(long, 'long document')} (--max-segments)"
            )

        plan = Plan.of(known, authors, works, self.segment, self.max_segments)
        methods = self._candidates()
        task = plan.task(3 if self._is_neural else FOLDS, self.seed, self.threads)
        views = [*strangers.FEATURES, *(m.view for m in methods if m.name not in _NEURAL)]
        self._views, sample = Views.fit(views, plan.rows, plan.trained, self.seed)
        scores = _centred([method.fit(sample, task, plan.works) for method in methods])
        ladder = [plan.trials(rung, scores) for rung in plan.ladder]
        self._methods, self._scale = methods, Scale.fit(ladder, plan.main)
        blends = [self._scale.blend(*trials.scored) for trials in ladder]
        self._strangers, open_ladder = Strangers.fit(sample, plan, task, blends)
        self._documents = plan.documents
        self._usual = float(self._views.familiar(sample)[: plan.trained].mean())
        pairs = zip(ladder, open_ladder, strict=True)
        self._measured = [self._measure(*pair) for pair in pairs] if plan.documents else []
        if self.held_out_ and not self.held_out_["better_than_guessing"]:
            self._warnings.append(
                "The known texts do not show that these authors can be told apart: on "
                f"{counted(plan.documents, 'held-out document')}, accuracy is "
                f"{self.held_out_['accuracy']:.0%}, and guessing gives "
                f"{self.held_out_['baseline']:.0%}. Add documents."
            )
        for message in self._warnings:
            warn(message)
        return self._end_fit()

    @property
    def classes_(self) -> np.ndarray:
        """The authors, in the order of `predict_proba`'s columns; then None, if the set is open."""
        if not self._fitted:  # `hasattr` must be able to ask
            raise AttributeError("classes_ is not known until the model is trained; call fit.")
        return self._classes(self._trained["open"])

    @property
    def held_out_(self) -> dict[str, Any] | None:
        """The accuracy on known documents held out whole, with each author counting the same."""
        if not self._measured:
            return None
        longest, baseline = self._measured[-1], 1 / len(self._labels.values)
        low, high = (1 - rate for rate in reversed(longest["interval"]))
        figures = {"rows": longest["documents"], "accuracy": 1 - longest["error_rate"]}
        return figures | {
            "interval": [low, high], "baseline": baseline, "better_than_guessing": low > baseline,
        }  # fmt: skip

    def predict(self, texts: Any, *, open: bool | None = None) -> np.ndarray:
        """The likeliest author of each text; None for none of these, or if there is no evidence."""
        judged, _ = self._examine(as_documents(texts), open)
        labels = self._classes(True)[judged.probabilities.argmax(axis=1)]
        labels[~judged.evidence] = None
        return labels if None in labels else labels.astype(self._labels.array.dtype)

    def predict_proba(self, texts: Any, *, open: bool | None = None) -> np.ndarray:
        """A column for each author, and with `open` a last one for none of them. Rows sum to 1."""
        return self._examine(as_documents(texts), open)[0].probabilities

    def score(self, texts: Any, labels: Any = None) -> float:
        """Accuracy, as scikit-learn asks for it."""
        return self.evaluate(texts, labels)["accuracy"]

    def evaluate(
        self,
        texts: Any,
        labels: Any = None,
        *,
        open: bool | None = None,
        report: str | os.PathLike[str] | None = None,
    ) -> dict[str, Any]:
        """A classifier's figures. In an open set, none of these is right for an unknown author."""
        documents = with_authors(texts, labels, tested=self._as_trained()._names)
        judged, doubts = self._examine(documents, open)
        every, count = Labels((*self._labels.values, NONE), "single"), len(self._labels.values)
        columns = [self._labels.column(document.author) for document in documents]
        unknown = {d.author for d, column in zip(documents, columns, strict=True) if column is None}
        if unknown and judged.probabilities.shape[1] == count:
            warn(f"The model does not know {listing(unknown)}. Without --open, those are mistakes.")
        truth = np.eye(count + 1, dtype=bool)[[count if c is None else c for c in columns]]
        probabilities = np.pad(
            judged.probabilities, [(0, 0), (0, count + 1 - judged.probabilities.shape[1])]
        )
        picked = np.eye(count + 1, dtype=bool)[probabilities.argmax(axis=1)]
        outcome = Outcome(every, truth, probabilities, picked, int(truth.sum(axis=0).argmax()))
        seen = np.array(["known" in found for found in doubts])
        suspects = outcome.suspects([d.text[:300] for d in documents], range(len(documents)))
        figures = outcome.summary() | {
            "no_evidence": int((~judged.evidence).sum()),
            "trained_on": int(seen.sum()),
            "accuracy_not_trained_on": None if seen.all() else float(outcome.right[~seen].mean()),
            "classes": outcome.classes(),
            "confusions": outcome.confusions(),
            "coverage": outcome.coverage(judged.evidence),
            "reliability": outcome.reliability(),
            "suspects": [row | {"place": documents[row["index"]].name} for row in suspects],
        }
        if report is not None:
            from firth.report.evaluation import write_evaluation

            shown, matrix = figures | {"history": None}, outcome.confusion_matrix()
            write_evaluation(report, self.kind, shown, every.values, matrix)
        return figures

    def explain(self, text: Any, *, open: bool | None = None) -> "Case":
        """The verdict on a text, or on the file at a `Path`, with all the evidence for it."""
        from firth.authorship.attribution_case import attribution_cases

        document = as_document(text, 0, "The text")
        return attribution_cases(self, [document], *self._examine([document], open))[0]

    def describe(self) -> dict[str, Any]:
        facts, shares = super().describe(), self._scale.shares.tolist()
        return facts | {
            "classes": list(self._labels.values),
            "documents": len(self._shelf),
            "methods": dict(zip(map(str, self._methods), shares, strict=True)),
            "held_out": self.held_out_,
            "error_rates": [{k: m[k] for k in ("words", "error_rate")} for m in self._measured],
        }

    def _check_options(self) -> None:
        super()._check_options()
        if self.view != "auto":
            chosen(self.view, VIEWS, "--view")
        if self._is_neural:
            require_extra("neural", f"--method {self.method}")
        elif self.epochs or self.device not in ("auto", "cpu"):
            raise FirthError("--epochs and --device are for --method mlp or cnn. Leave them out.")

    @property
    def _method_names(self) -> list[str]:
        names = chosen(self.method, ["auto", *_METHODS, *_NEURAL], "--method")
        return list(
            dict.fromkeys(n for name in names for n in (_METHODS if name == "auto" else [name]))
        )

    @property
    def _is_neural(self) -> bool:
        return any(name in _NEURAL for name in self._method_names)

    def _candidates(self) -> list[Method]:
        kinds: dict[str, Any] = _METHODS
        if self._is_neural:
            from firth.authorship.networks import CNN, MLP

            kinds = kinds | {"mlp": MLP, "cnn": CNN}
        views = None if self.view == "auto" else chosen(self.view, VIEWS, "--view")
        methods = [
            kinds[name](view, len(self._labels.values))
            for name in self._method_names
            for view in views or kinds[name].usual_views
        ]
        return self._placed(methods)

    def _placed(self, methods: list[Method]) -> list[Method]:
        for method in methods:
            method.options = {name: getattr(self, name) for name in ("epochs", "threads", "device")}
        return methods

    @property
    def _names(self) -> list[str]:
        return list(map(str, self._labels.values))

    def _classes(self, open: bool) -> np.ndarray:
        return np.array([*self._labels.values, None], object) if open else self._labels.array

    def _measure(self, trials: Trials, strange: Trials) -> dict[str, Any]:
        """How the blend, each method and the test for strangers did at one length."""
        votes, blend = self._scale.votes(*trials.scored), self._scale.blend(*trials.scored)
        odds = self._strangers.scale.logits(*strange.scored)
        return error_rate(trials, blend.argmax(axis=1)) | {
            "methods": [error_rate(trials, vote.argmax(axis=1))["error_rate"] for vote in votes],
            "open_error_rate": error_rate(strange, odds[:, 0] > 0)["error_rate"],
        }

    def _measured_at(self, words: int) -> dict[str, Any] | None:
        return self._measured[self._scale.rung(words)] if self._measured and words else None

    @cached_property
    def _overlap(self) -> Overlap:
        return Overlap(self._texts)

    def _examine(
        self, documents: Sequence[Document], open: bool | None
    ) -> tuple[Judged, list[Doubts]]:
        """Judge documents, and warn of what makes an answer doubtful."""
        model, texts = self._as_trained(), list(map(words_of, documents))
        judged, doubts = model._judge(texts, model.open if open is None else open), []
        for document, text, familiar in zip(documents, texts, judged.familiar, strict=True):
            matches, names = self._overlap.matches(text.text), self._shelf.names
            found = doubts_about(document.name, len(text), familiar)
            doubts.append(found | doubts_of_copying(document.name, len(text), matches, names))
        warn_of(doubts)
        return judged, doubts

    def _judge(self, texts: Sequence[Words], open: bool) -> Judged:
        count, words = len(self._labels.values), np.array([len(text) for text in texts], np.int64)
        scores, familiar = np.zeros((len(self._methods), len(texts), count)), np.zeros(len(texts))
        measures = np.zeros((len(self._strangers.scale.shares), len(texts), 1))
        with progress.task("attributing", int(words.sum()), "words") as advance:
            for batch in _batches(words):
                cuts = [texts[i].cut(self.segment) for i in batch]
                sample, runs = self._sample(cuts)
                found = _centred([method.scores(sample) for method in self._placed(self._methods)])
                scores[:, batch] = [runs.means(part) for part in found]
                familiar[batch] = runs.means(self._views.familiar(sample)) / self._usual
                if open:
                    blend = self._scale.blend(scores[:, batch], words[batch])
                    measures[:, batch] = self._strangers.measures(sample, runs, blend)
                advance(int(words[batch].sum()))
        evidence = (familiar > 0)[:, None]
        probabilities = self._humbled(self._scale.logits(scores, words) * evidence)
        if open:
            odds = self._strangers.scale.logits(measures, words) * evidence
            within, without = self._humbled(np.hstack([0 * odds, odds])).T
            probabilities = np.column_stack([probabilities * within[:, None], without])
        return Judged(probabilities, self._scale.votes(scores, words), words, familiar)

    def _sample(self, cuts: Sequence[list[Segment]]) -> tuple[Sample, Rung]:
        bounds = offsets_of(list(map(len, cuts)))
        return Sample([s for cut in cuts for s in cut], self._views), Rung(bounds[:-1], bounds[1:])

    def _humbled(self, logits: np.ndarray) -> np.ndarray:
        """Probabilities that allow for the next document to be an exception (Laplace's rule)."""
        doubt = 1 / (self._documents + 2)
        return np.exp(Classes.log_probabilities(logits)) * (1 - doubt) + doubt / logits.shape[1]

    def _state(self) -> State:
        return {
            "labels": self._labels.state(),
            "shelf": self._shelf.state(),
            "texts": self._texts.state(),
            "views": self._views.state(),
            "methods": [{"name": str(method), **method.state()} for method in self._methods],
            "scale": vars(self._scale),
            "strangers": self._strangers.state(),
            "documents": self._documents,
            "usual": self._usual,
            "measured": self._measured,
            "warnings": self._warnings,
        }

    def _restore(self, state: State) -> None:
        self._labels, self._views = Labels.restore(state["labels"]), Views.restore(state["views"])
        count = len(self._labels.values)
        self._shelf, self._texts = (
            Shelf.restore(state["shelf"], count),
            Strings.restore(state["texts"]),
        )
        self._methods = self._candidates()
        for method, saved in zip(self._methods, state["methods"], strict=True):
            require(saved["name"] == str(method), "its methods are not those of its options")
            method.restore(saved, self._views)
        self._scale = Scale.restore(state["scale"], len(self._methods), count)
        self._strangers = Strangers.restore(state["strangers"], self._views, count)
        self._documents, self._usual = int(state["documents"]), float(state["usual"])
        self._measured, self._warnings = state["measured"], list(state["warnings"])
        sizes = (
            len(self._texts) == len(self._shelf),
            len(self._measured) in (0, len(self._scale.lengths)),
        )
        require(all(sizes) and self._documents >= 0 and self._usual > 0, "its counts do not agree")


def _audit(labels: Labels, texts: list[Words], authors: np.ndarray, works: np.ndarray) -> list[str]:
    """Refuse known texts that cannot be used. Return what weakens those that can."""
    count = len(labels.values)
    if count < 2:
        found = f"Every known text is by {listing(labels.values)}" if count else "No text has words"
        raise FirthError(
            f"{found}. Attribution needs texts by two authors or more; to test one, use "
            "`firth verify`."
        )
    if count > 100 and count > 0.8 * len(texts):
        raise FirthError(
            f"There are {count:,} different authors of {len(texts):,} texts, such as "
            f"{listing(labels.values[:2])}. That looks like ids or titles; check --label."
        )
    words = np.bincount(authors, list(map(len, texts)))
    if words.min() < 2:
        raise FirthError(
            f"There is only one word by {quote(labels.values[words.argmin()])}. Add more."
        )
    lone = labels.listed(np.bincount(authors[np.unique(works, return_index=True)[1]]) == 1)
    if not lone:
        return []
    cost = (
        "no error rate can be measured" if len(lone) == count else "the error rate leaves them out"
    )
    return [
        f"Only one document by {listing(lone)}. Their style cannot be told from that document's "
        f"topic, and {cost}. Add a second."
    ]


def _centred(scores: list[np.ndarray]) -> np.ndarray:
    """Methods by segments by authors. What a segment's scores have in common says nothing."""
    stack = np.array(scores, float)
    return stack - stack.mean(axis=2, keepdims=True)


def _batches(words: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of the texts that have words, a bounded amount of text at a time."""
    filled = np.flatnonzero(words)
    numbers = np.cumsum(words[filled]) // _BATCH_WORDS
    return (filled[numbers == number] for number in np.unique(numbers))
