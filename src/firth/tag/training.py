"""Training a tagger's scorer, and learning from held-out sentences how far to trust it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.core.model import Facts
from firth.core.strings import offsets_of
from firth.data.io.files import PathLike
from firth.tag import crf
from firth.tag.confidence import Confidence, HeldOut
from firth.tag.decoding import Decoded, Lattice
from firth.tag.evaluation import Outcome
from firth.tag.examples import Examples
from firth.tag.tagset import TagSet
from firth.text.words import Words

_RATE, _DROPOUT = 0.2, 0.2
_STEPS = 2_000_000  # words to train on, within 8 to 20 epochs


class Unseen(NamedTuple):
    """The scores of some sentences, each by a model that was not trained on its fold."""

    folds: np.ndarray  # of every sentence, with -1 for one that has no scores
    scores: np.ndarray
    transitions: np.ndarray


class Learned(NamedTuple):
    scorer: Any
    held: Unseen  # which gives the held-out score
    crossed: Unseen | None  # all the tagged sentences, if they were cross-validated
    options: Facts  # as resolved


@dataclass(frozen=True)
class Lessons:
    """The user's tagged sentences, and after them any that a teacher has tagged."""

    examples: Examples
    tagset: TagSet
    words: Words
    gold: np.ndarray  # each word's state
    held: np.ndarray  # marks sentences
    own: int  # how many sentences are the user's

    @classmethod
    def of(cls, examples: Examples, seed: int) -> Self:
        columns, first = examples.columns, examples.tags[0]
        where = (
            f" (words: column {columns['text']}, tags: column {columns['label']})"
            if "label" in columns
            else ""
        )
        progress.note(f"{counted(len(examples), 'sentence')} read{where}")
        tagset, words = TagSet.of(examples.tags), Words.of(examples.words)
        if len(tagset.states) < 2:
            raise FirthError(f"Every word has the tag {quote(first[0])}. Check {flag('label')}.")
        if len(tagset.states) > max(200, len(words.distinct) / 2):
            raise FirthError(
                f"There are {len(tagset.states):,} different tags, such as "
                f"{listing(first[:3])}. Those look like words; check {flag('label')}."
            )
        gold = tagset.encode(examples.tags)
        if not (tagged := np.logical_or.reduceat(gold >= 0, words.offsets[:-1])).all():
            examples, gold = examples.take(tagged), gold[np.repeat(tagged, np.diff(words.offsets))]
            words = Words.of(examples.words)
        return cls(examples, tagset, words, gold, examples.held(seed), len(examples))

    def require_held_out(self, names: Iterable[str]) -> None:
        """Refuse these options if there is nothing to score."""
        for name in () if self.held[: self.own].any() else names:
            raise FirthError(
                f"{flag(name)} needs tagged sentences to hold out, and there are too few. Give 50 "
                "or more that differ, or leave it out."
            )

    def facts(self) -> Facts:
        tokens = int(self.words.offsets[self.own])
        facts = {"sentences": self.own, "tokens": tokens, "columns": self.examples.columns}
        return facts | ({"taught_on": taught} if (taught := len(self.held) - self.own) else {})

    def known(self, folds: np.ndarray) -> np.ndarray:
        """Mark, among the words that have a fold, those that are also outside it."""
        ids, of_words = self.words.ids, np.repeat(folds, np.diff(self.words.offsets))
        some = np.empty(len(self.words.distinct), int)
        some[ids] = of_words
        spread = np.zeros(len(some), bool)
        spread[ids[some[ids] != of_words]] = True
        return spread[ids[of_words >= 0]]

    def decoded(self, unseen: Unseen, *, runners_up: bool) -> tuple[Examples, Decoded, np.ndarray]:
        """Return the sentences that have scores, what those say, and which words were known."""
        examples = self.examples.take(unseen.folds >= 0)
        offsets = offsets_of([len(words) for words in examples.words])
        lattice = Lattice(unseen.scores, offsets, unseen.transitions, self.tagset)
        return examples, lattice.decoded(runners_up=runners_up), self.known(unseen.folds)


def learn_crf(
    lessons: Lessons, training: crf.Training, options: Facts, seed: int, *, cross: bool
) -> Learned:
    """The held-out sentences are scored halfway, and then join the rest for the last epochs."""
    held, lengths = lessons.held, np.diff(lessons.words.offsets)
    epochs = options.get("epochs") or int(np.clip(_STEPS / len(lessons.gold), 8, 20))
    rate, dropout = options.get("rate", _RATE), options.get("dropout", _DROPOUT)
    alone, everything = -(-epochs // 2), np.arange(len(held))
    count = max(epochs, alone + 1) if held.any() else epochs

    def sentences(epoch: int, left_out: np.ndarray) -> np.ndarray:
        """A teacher makes mistakes, so the user's own sentences have the last word."""
        last = lessons.own if lessons.own and 0 < epoch == count - 1 else None
        return everything[:last][~left_out[:last]]

    for epoch in training.epochs(lambda n: sentences(n, held & (n < alone)), count, rate, dropout):
        if epoch == alone - 1:
            unseen = Unseen(held - 1, *training.scores(np.repeat(held, lengths)))
    scorer, crossed = training.result(), None
    if cross and held[: lessons.own].any():
        folds = np.where(everything < lessons.own, lessons.examples.folds(seed), -1)
        progress.note("cross-validating")
        scores, transitions = np.zeros((lengths[folds >= 0].sum(), unseen.scores.shape[1]), "f"), []
        for fold in np.unique(folds[folds >= 0]).tolist():
            others = partial(sentences, left_out=folds == fold)
            with progress.listening(None):
                list(training.epochs(others, count, rate, dropout))
            tokens = np.repeat(folds == fold, lengths)
            scores[tokens[: len(scores)]], own = training.scores(tokens)
            transitions.append(own)
        crossed = Unseen(folds, scores, np.mean(transitions, axis=0))
    return Learned(scorer, unseen, crossed, {"epochs": epochs, "rate": rate, "dropout": dropout})


def judged(
    lessons: Lessons, learned: Learned, aims: Facts, suspects: PathLike | None
) -> tuple[Confidence, Facts | None]:
    """Calibrate a trained scorer, and give its held-out figures if it has any."""
    tagset, figures = lessons.tagset, None
    if lessons.held.any():
        examples, decoded, known = lessons.decoded(learned.held, runners_up=False)
        outcome = Outcome(examples, Confidence.usual().found(decoded, known, tagset), tagset)
        figures = summary(outcome.figures(known))
        if not lessons.own:  # nobody knows how many of the teacher's tags are right
            agreement = figures.get("f1", figures["accuracy"])
            figures = {"agreement": agreement, "sentences": figures["sentences"]}
    unseen = learned.crossed or learned.held
    if not (unseen.folds >= 0).any():
        return Confidence.usual(), None
    examples, decoded, known = lessons.decoded(unseen, runners_up="recall" in aims)
    confidence, answered = calibrated(examples, decoded, known, tagset, aims)
    if suspects:
        if len(examples) < lessons.own:
            warn(
                f"Only {len(examples):,} of {counted(lessons.own, 'sentence')} were held out, and "
                f"can have suspects. {flag('method', 'crf')} holds out all."
            )
        plain = Confidence(confidence.of_spans, confidence.of_words)
        Outcome(examples, plain.found(decoded, known, tagset), tagset).save_suspects(suspects)
    return confidence, figures and figures | answered


def calibrated(
    examples: Examples, decoded: Decoded, known: np.ndarray, tagset: TagSet, aims: Facts
) -> tuple[Confidence, Facts]:
    """Fit the probabilities, and any threshold; and say how that did."""
    outcome = Outcome(examples, Confidence.usual().found(decoded, known, tagset), tagset)
    gold = tagset.encode(examples.tags)
    held = HeldOut(decoded, known, gold, outcome.true_spans(), outcome.judged())
    confidence = Confidence.fit(held, tagset)
    if not aims:
        return confidence, {}
    confidence, facts = confidence.aiming_at(held, aims.get("precision"), aims.get("recall"))
    return confidence, {"answered": facts}


def summary(figures: Facts) -> Facts:
    """Keep the figures that a model's file holds."""
    return {k: x for k, x in figures.items() if k not in ("classes", "confusions", "entities")}
