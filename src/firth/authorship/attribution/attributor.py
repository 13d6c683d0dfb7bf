"""Training and scoring an attribution: the methods, their blend, and the open set."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from firth.authorship.attribution import open_set
from firth.authorship.attribution.known import Known
from firth.authorship.attribution.open_set import OpenSet
from firth.authorship.common.calibrator import Calibrator, Trials, error_rate
from firth.authorship.common.documents import (
    Doubts,
    Manifest,
    as_documents,
    doubts_about,
    note_read,
    usable,
    warn_of,
    with_authors,
    words_of,
)
from firth.authorship.common.folds import Folds, Runs
from firth.authorship.common.methods import CosineDelta, Delta, Linear, Method
from firth.authorship.common.overlap import Overlap, doubts_of_copying
from firth.authorship.common.segments import Segment, Words
from firth.authorship.common.views import VIEWS, Sample, Views, chosen
from firth.classify.labels import Labels
from firth.classify.target import Classes
from firth.classify.task import FOLDS
from firth.core import progress
from firth.core.errors import FirthError, counted, flag, listing, quote, require_extra, warn
from firth.core.model import Facts, Model
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.core.strings import Strings, offsets_of
from firth.data.readers.manuscripts import Document
from firth.data.types import Source, Values

_METHODS = {method.name: method for method in (Delta, CosineDelta, Linear)}
_NEURAL = ("mlp", "cnn")
# Documents at which the weights fitted on them count for half. They are fitted on single segments,
# where topic helps the linear methods and Delta is at its noisiest; whole texts reverse that.
_ENOUGH = 40
_BATCH_WORDS = 500_000


class Scores(NamedTuple):
    probabilities: np.ndarray  # texts by authors, and then by none of them if the set is open
    votes: np.ndarray  # methods by texts by authors
    words: np.ndarray
    familiar: np.ndarray  # the share of frequent words in each text, over that in the known ones
    novelty: np.ndarray  # the open set's measures by texts, in standard units
    outside: np.ndarray  # the probability of an unknown author, from even odds

    @property
    def evidence(self) -> np.ndarray:
        return self.familiar > 0


class Attributor(Model):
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
    keep_texts: bool = option(False, "Keep the known texts in the file, for reports to quote.")
    epochs: int | None = option(
        None, "Most passes for mlp and cnn; if not set, sized to the data.", least=1
    )
    device: str = option("auto", "auto, cpu, cuda or mps, for mlp and cnn.", saved=False)

    def fit(
        self, texts: Source, labels: Values | None = None, *, groups: Values | None = None
    ) -> Self:
        """Train on texts and their authors, or on a path whose layout names the authors.

        An author's texts of one group, such as the chapters of a book, are held out together.
        """
        self._begin_fit()
        documents, known, works = usable(with_authors(texts, labels, groups))
        note_read(documents, "known document")
        self._labels = Labels.of([[document.author] for document in documents], "single")
        authors = (
            self._labels.targets([[d.author] for d in documents]).argmax(axis=1) if known else works
        )
        self._warnings = _audit(self._labels, known, authors, works)
        self._manifest = Manifest.of(documents, authors)
        self._hold([text.text for text in known])
        if long := sum(round(len(text) / self.segment) > self.max_segments for text in known):
            progress.note(
                f"training on {self.max_segments:,} evenly spread segments of each of "
                f"{counted(long, 'long document')} ({flag('max_segments')})"
            )

        folds = Folds.of(known, authors, works, self.segment, self.max_segments)
        methods = self._candidates()
        task = folds.task(3 if self._is_neural else FOLDS, self.seed, self.threads)
        views = [*open_set.FEATURES, *(m.view for m in methods if m.name not in _NEURAL)]
        self._views, sample = Views.fit(views, folds.rows, folds.sources, self.seed)
        self._known = Known.of([text.text for text in known], authors, sample, folds.sources)
        scores = _centred([method.fit(sample, task, folds.works) for method in methods])
        bins = [folds.trials(runs, scores) for runs in folds.bins]
        del scores
        priors, trust = [m.prior for m in methods], folds.documents / (folds.documents + _ENOUGH)
        self._methods, self._calibrator = methods, Calibrator.fit(bins, folds.main, priors, trust)
        blends = [self._calibrator.blend(*trials.scored) for trials in bins]
        self._open_set, open_bins = OpenSet.fit(sample, folds, task, blends)
        self._documents = folds.documents
        self._usual = float(self._views.familiar(sample)[: folds.trained].mean())
        pairs = zip(bins, open_bins, strict=True)
        self._measured = [self._measure(*pair) for pair in pairs] if folds.documents else []
        if folds.documents:
            self._open_set = self._open_set.for_all_documents(open_bins, len(task.splits) - 1)
        if self.held_out_ and not self.held_out_["better_than_guessing"]:
            self._warnings.append(
                "The known texts do not show that these authors can be told apart: on "
                f"{counted(folds.documents, 'held-out document')}, accuracy is "
                f"{self.held_out_['accuracy']:.0%}, and guessing gives "
                f"{self.held_out_['baseline']:.0%}. Add documents."
            )
        for message in self._warnings:
            warn(message)
        return self._end_fit()

    @property
    def classes_(self) -> np.ndarray:
        """The authors, in the order of `predict_proba`'s columns; then None, if the set is open."""
        self._require_learned("classes_")
        return self._classes(self._trained["open"])

    @property
    def held_out_(self) -> Facts | None:
        """The accuracy on known documents held out whole, with each author counting the same."""
        if not self._measured:
            return None
        longest, baseline = self._measured[-1], 1 / len(self._labels.values)
        low, high = (1 - rate for rate in reversed(longest["interval"]))
        figures = {"rows": longest["documents"], "accuracy": 1 - longest["error_rate"]}
        return figures | {
            "interval": [low, high], "baseline": baseline, "better_than_guessing": low > baseline,
        }  # fmt: skip

    def describe(self) -> Facts:
        facts, shares = super().describe(), self._calibrator.shares.tolist()
        return facts | {
            "classes": list(self._labels.values),
            "documents": len(self._manifest),
            "methods": dict(zip(map(str, self._methods), shares, strict=True)),
            "held_out": self.held_out_,
            "error_rates": [{k: m[k] for k in ("words", "error_rate")} for m in self._measured],
        }

    def _check_options(self) -> None:
        super()._check_options()
        if self.view != "auto":
            chosen(self.view, VIEWS, "view")
        if self._is_neural:
            require_extra("neural", flag("method", self.method))
        elif self.epochs or self.device not in ("auto", "cpu"):
            raise FirthError(
                f"{flag('epochs')} and {flag('device')} are for {flag('method', 'mlp')} or 'cnn'. "
                "Leave them out."
            )

    @property
    def _method_names(self) -> list[str]:
        names = chosen(self.method, ["auto", *_METHODS, *_NEURAL], "method")
        return list(
            dict.fromkeys(n for name in names for n in (_METHODS if name == "auto" else [name]))
        )

    @property
    def _is_neural(self) -> bool:
        return any(name in _NEURAL for name in self._method_names)

    def _candidates(self) -> list[Method]:
        kinds: Facts = _METHODS
        if self._is_neural:
            from firth.authorship.common.networks import CNN, MLP

            kinds = kinds | {"mlp": MLP, "cnn": CNN}
        views = None if self.view == "auto" else chosen(self.view, VIEWS, "view")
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

    def _measure(self, trials: Trials, open_trials: Trials) -> Facts:
        """How the blend, each method and the open-set test did at one length."""
        votes, blend = (
            self._calibrator.votes(*trials.scored),
            self._calibrator.blend(*trials.scored),
        )
        odds = self._open_set.calibrator.logits(*open_trials.scored)
        return error_rate(trials, blend.argmax(axis=1)) | {
            "methods": [error_rate(trials, vote.argmax(axis=1))["error_rate"] for vote in votes],
            "open_error_rate": error_rate(open_trials, odds[:, 0] > 0)["error_rate"],
        }

    def _measured_at(self, words: int) -> Facts | None:
        return self._measured[self._calibrator.bin_of(words)] if self._measured and words else None

    def _hold(self, texts: Sequence[str] | None) -> None:
        """Have the known texts at hand, or not. They are saved only with `keep_texts`."""
        self._texts = None if texts is None else Strings.of(texts)
        vars(self).pop("_overlap", None)

    @cached_property
    def _overlap(self) -> Overlap | None:
        return None if self._texts is None else Overlap(self._texts)

    @cached_property
    def _known(self) -> Known:
        """Count the texts of an older file. Training and newer files set this directly."""
        texts = list(self._texts or ())
        sample, runs = self._sample([Words(t).cut(self.segment, self.max_segments) for t in texts])
        sources = np.repeat(np.arange(len(texts)), runs.ends - runs.starts)
        return Known.of(texts, self._manifest.authors, sample, sources)

    def _with_texts(self, known: Source | None) -> Self:
        """Return a view of the model that has its known texts at hand, if they are given."""
        if known is None:
            return self
        view, manifest = self._as_trained()._with(), self._manifest
        given = {document.sha256: document for document in as_documents(known)}
        pairs = zip(manifest.names, manifest.hashes, strict=True)
        if missing := [name for name, sha256 in pairs if sha256 not in given]:
            raise FirthError(
                f"{flag('known')} lacks {listing(missing, 3)}, as the model was trained on. Give "
                "the same texts, unchanged; or leave it out."
            )
        view._hold([words_of(given[sha256]).text for sha256 in manifest.hashes])
        return view

    def _examine(
        self, documents: Sequence[Document], open: bool | None
    ) -> tuple[Scores, list[Doubts]]:
        """Judge documents, and warn of what makes an answer doubtful."""
        model, texts = self._as_trained(), list(map(words_of, documents))
        scored, doubts = model._score(texts, model.open if open is None else open), []
        for document, text, familiar in zip(documents, texts, scored.familiar, strict=True):
            shares = (self._overlap or self._known.sketch).shares(text.text)
            if document.sha256 in self._manifest.hashes:  # it may be too short to be in the sketch
                shares = np.append(np.zeros(self._manifest.hashes.positions[document.sha256]), 1)
            own = doubts_about(document.name, len(text), familiar)
            doubts.append(own | doubts_of_copying(document.name, shares, self._manifest.names))
        warn_of(doubts)
        return scored, doubts

    def _score(self, texts: Sequence[Words], open: bool) -> Scores:
        count, words = len(self._labels.values), np.array([len(text) for text in texts], np.int64)
        scores, familiar = np.zeros((len(self._methods), len(texts), count)), np.zeros(len(texts))
        measures = np.zeros((len(self._open_set.calibrator.shares), len(texts), 1))
        with progress.task("attributing", int(words.sum()), "words") as advance:
            for batch in _batches(words):
                cuts = [texts[i].cut(self.segment) for i in batch]
                sample, runs = self._sample(cuts)
                by_method = _centred(
                    [method.scores(sample) for method in self._placed(self._methods)]
                )
                scores[:, batch] = [runs.means(part) for part in by_method]
                familiar[batch] = runs.means(self._views.familiar(sample)) / self._usual
                blend = self._calibrator.blend(scores[:, batch], words[batch])
                measures[:, batch] = self._open_set.measures(sample, runs, blend)
                advance(int(words[batch].sum()))
        evidence = (familiar > 0)[:, None]
        novelty = self._open_set.calibrator.votes(measures, words)[..., 0]
        probabilities = self._smoothed(self._calibrator.logits(scores, words) * evidence)
        odds = self._open_set.calibrator.logits(measures, words) * evidence
        within, outside = self._smoothed(np.hstack([0 * odds, odds])).T
        if open:
            probabilities = np.column_stack([probabilities * within[:, None], outside])
        votes = self._calibrator.votes(scores, words)
        return Scores(probabilities, votes, words, familiar, novelty, outside)

    def _sample(self, cuts: Sequence[list[Segment]]) -> tuple[Sample, Runs]:
        bounds = offsets_of(list(map(len, cuts)))
        return Sample([s for cut in cuts for s in cut], self._views), Runs(bounds[:-1], bounds[1:])

    def _smoothed(self, logits: np.ndarray) -> np.ndarray:
        """Probabilities that allow for the next document to be an exception (Laplace's rule)."""
        doubt = 1 / (self._documents + 2)
        return np.exp(Classes.log_probabilities(logits)) * (1 - doubt) + doubt / logits.shape[1]

    def _state(self) -> State:
        return {
            "labels": self._labels.state(),
            "shelf": self._manifest.state(),
            "known": self._known.state(),
            "texts": self._texts.state() if self._texts and self.keep_texts else None,
            "views": self._views.state(),
            "methods": [{"name": str(method), **method.state()} for method in self._methods],
            "scale": vars(self._calibrator),
            "strangers": self._open_set.state(),
            "documents": self._documents,
            "usual": self._usual,
            "measured": self._measured,
            "warnings": self._warnings,
        }

    def _restore(self, state: State) -> None:
        self._labels, self._views = Labels.restore(state["labels"]), Views.restore(state["views"])
        count = len(self._labels.values)
        self._manifest = Manifest.restore(state["shelf"], count)
        self._hold(state["texts"] and Strings.restore(state["texts"]))
        if self._texts is not None:
            require(len(self._texts) == len(self._manifest), "its texts are not its documents")
        if "known" in state:
            self._known = Known.restore(state["known"], self._views, count, len(self._manifest))
        else:  # formats 1 and 2 hold the texts instead
            self.keep_texts = True
        self._methods = self._candidates()
        for method, saved in zip(self._methods, state["methods"], strict=True):
            require(saved["name"] == str(method), "its methods are not those of its options")
            method.restore(saved, self._views)
        self._calibrator = Calibrator.restore(state["scale"], len(self._methods), count)
        self._open_set = OpenSet.restore(state["strangers"], self._views, count)
        self._documents, self._usual = int(state["documents"]), float(state["usual"])
        self._measured, self._warnings = state["measured"], list(state["warnings"])
        measured = len(self._measured) in (0, len(self._calibrator.lengths))
        require(measured and self._documents >= 0 and self._usual > 0, "its counts do not agree")


def _audit(labels: Labels, texts: list[Words], authors: np.ndarray, works: np.ndarray) -> list[str]:
    """Refuse known texts that cannot be used. Return what weakens those that can."""
    count = len(labels.values)
    if count < 2:
        fault = f"Every known text is by {listing(labels.values)}" if count else "No text has words"
        raise FirthError(
            f"{fault}. Attribution needs texts by two authors or more; to test one, use "
            "`firth verify`."
        )
    if count > 100 and count > 0.8 * len(texts):
        raise FirthError(
            f"There are {count:,} different authors of {len(texts):,} texts, such as "
            f"{listing(labels.values[:2])}. That looks like ids or titles; check {flag('label')}."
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
    stack -= stack.mean(axis=2, keepdims=True)
    return stack


def _batches(words: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of the texts that have words, a bounded amount of text at a time."""
    filled = np.flatnonzero(words)
    numbers = np.cumsum(words[filled]) // _BATCH_WORDS
    return (filled[numbers == number] for number in np.unique(numbers))
