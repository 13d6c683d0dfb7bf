"""`tagger`: parts of speech, entities, or any other tags, a word at a time."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np

from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, flag, listing, warn
from firth.core.model import Encoder, Facts, encoder_facts, word_encoder
from firth.core.modelfile import State, checked
from firth.core.options import option
from firth.data.cells import is_missing
from firth.data.dataset import Dataset, as_dataset, check_output
from firth.data.readers.texts import as_rows, as_words, named_files
from firth.data.types import Source, Values
from firth.job.outputs import SUSPECTS
from firth.job.results import separator_of
from firth.pretrained.heads import HeadedModel
from firth.tag import crf, training
from firth.tag.bilstm import BiLSTM
from firth.tag.confidence import Confidence
from firth.tag.dense import PieceFeatures
from firth.tag.evaluation import Outcome
from firth.tag.examples import Examples, fingerprints
from firth.tag.imported import ImportedScorer
from firth.tag.reading import runs_to_tag
from firth.tag.results import TagExplanation, Tagged, Texts
from firth.tag.student import has_seen, lessons_of
from firth.tag.tagset import TagSet
from firth.tag.trained import TrainedTagger
from firth.tag.transformer import TransformerScorer
from firth.text.vocabulary import Vocabulary
from firth.vectors.vectors import Vectors

Path = str | os.PathLike[str]

_FEW_WORDS = 100_000  # up to so many, a tenth is too little to calibrate on
_SHOWN = 15  # mistakes of each kind, on a page
_AIMS = "precision", "recall"
_SHARE: Facts = {"above": 0, "most": 1, "metavar": "P", "group": "usual"}
_CRF_OPTIONS = {"seed", "threads", "vectors", "encoder", "epochs", "rate", "dropout"}
_NETWORKS: dict[str, type[BiLSTM | TransformerScorer]] = {
    "bilstm": BiLSTM,
    "transformer": TransformerScorer,
}


class Tagger(TrainedTagger):
    """Tags each word, for parts of speech or entities. Its IOB sequences are always valid."""

    method: Literal["crf", "bilstm", "transformer", "student"] = option(
        "crf",
        "A linear-chain model; a BiLSTM, with the neural extra; a fine-tuned transformer, with the "
        "pretrained extra; or a linear-chain model that learns from a teacher.",
        group="usual",
    )
    teacher: TrainedTagger | None = option(
        None, "For student: a tagger's file, or its name on the hub.", saved=False, group="usual"
    )
    precision: float | None = option(
        None, "Give only entities that are sure enough to be right this often.", **_SHARE
    )
    recall: float | None = option(
        None, "Give entities that are less sure, so as to find this share of them.", **_SHARE
    )
    vectors: Vectors | None = option(None, "Word vectors to use as well.", saved=False)
    encoder: Encoder | None = option(
        None, "An encoder that reads context, whose vectors for each word are used.", saved=False
    )
    epochs: int | None = option(None, "Passes over the data; if not set, sized to it.", least=1)
    rate: float | None = option(None, "Learning rate; if not set, the method's own.", above=0)
    dropout: float | None = option(
        None,
        "Share of features dropped in training; if not set, the method's own.",
        least=0,
        most=0.9,
    )
    dim: int | None = option(None, "For bilstm: length of each embedding.", least=1, most=4096)
    hidden: int | None = option(None, "For bilstm: size of the state.", least=1, most=4096)
    freeze: bool | None = option(None, "For bilstm: keep --vectors as they are.")
    patience: int | None = option(None, "For bilstm: epochs to go on without progress.", least=1)
    batch_size: int | None = option(None, "For networks: sentences in a step.", least=1)
    base: str | None = option(
        None, "For transformer: an encoder or a tagger: a hub's name, or a folder.", group="usual"
    )
    layers: int | None = option(None, "For transformer: how many layers learn.", least=1)
    budget: float | None = option(None, "For transformer: most seconds to train for.", above=0)
    quantize: bool | None = option(None, "For transformer: keep the weights in 8 bits, as usual.")
    device: str = option("auto", "For networks: auto, cpu, cuda or mps.", saved=False)

    def fit(
        self,
        sentences: Source,
        tags: Values | None = None,
        *,
        unlabelled: Source | None = None,
        suspects: Path | None = None,
        checkpoint: Path | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on a file of tagged words, or on lists of words and lists of their tags.

        A student's teacher tags the `unlabelled` texts, and `sentences` too if those have no tags.
        `suspects` is a table for the likely mistakes in the tags. `checkpoint` is a file that holds
        a network's state after each epoch, or the teacher's tags so far.
        """
        self._begin_fit()
        if resume and self.method == "crf":
            raise FirthError(
                f"{flag('method', 'crf')} keeps no checkpoint. Train without "
                f"{flag('resume', True)}."
            )
        if self.method == "student" and self.teacher is None:
            raise FirthError(
                f"A student needs a {flag('teacher')}. Give a tagger, or a hub's name."
            )
        _check_suspects(suspects, sentences)
        if unlabelled is not None and self.teacher is None:
            method = flag("method", "student")
            raise FirthError(f"{flag('unlabelled')} is for {method}. Give that, or leave it out.")
        kept, aims = Checkpoint(checkpoint, resume), self._aims()
        if self.teacher is None:
            lessons = training.Lessons.of(Examples.of(sentences, tags), self.seed)
        else:
            teacher = self.teacher._on(self.threads, None if self.device == "auto" else self.device)
            lessons = lessons_of(teacher, sentences, tags, unlabelled, kept, self.seed)
        self._tagset = lessons.tagset
        for name in aims:
            self._require_spans(flag(name))
        lessons.require_held_out([*aims, *["suspects"] * bool(suspects)])
        learned = self._learn(lessons, kept, bool(aims or suspects))
        confidence, self.held_out_ = training.judged(lessons, learned, aims, suspects)
        lexicon = Vocabulary.of_hashes(lessons.words.distinct)
        trained_on = np.unique(fingerprints(lessons.examples.words[: lessons.own]))
        self._adopt(learned.scorer, lessons.tagset, confidence, lexicon, trained_on)
        self._facts: Facts = lessons.facts()
        if self.teacher is not None and has_seen(self.teacher, lessons):
            self.held_out_, self._facts["teacher_saw_held_out"] = None, True
        return self._end_fit(**learned.options)

    @classmethod
    def _imported(cls, model: HeadedModel) -> Self:
        """Make a tagger of someone else's, which has seen none of the user's sentences."""
        tagger = cls(method="transformer", base=model.name, quantize=bool(model.transformer.scales))
        scorer = ImportedScorer.of(model)
        lexicon = Vocabulary.of_hashes(["'s"])  # so that a name is parted from that
        tagger._adopt(scorer, scorer.tagset, Confidence.usual(), lexicon, np.zeros(0, np.uint64))
        tagger.held_out_ = None
        tagger._facts = {"sentences": 0, "tokens": 0, "columns": {}}
        return tagger._end_fit()

    def _calibrated(self, labelled: Dataset, precision: float | None) -> Self:
        """Calibrate on tagged sentences, which also give a score, and any threshold."""
        model, examples = self._with(precision=precision), self._examples(labelled, None)
        for name in model._aims():
            self._require_spans(flag(name))
        decoded, known = self._decoded(examples.words, runners_up=False)
        model._confidence, answered = training.calibrated(
            examples, decoded, known, self._tagset, model._aims()
        )
        outcome = Outcome(
            examples, self._confidence.found(decoded, known, self._tagset), self._tagset
        )
        model.held_out_ = training.summary(outcome.figures(None)) | answered
        return model._end_fit()

    def predict(self, sentences: Source) -> list[list[str]]:
        """The tags of each list of words. A string is split into words first; `tag` gives those."""
        rows = self._rows(sentences)
        if any(isinstance(row, str) or is_missing(row) for row in rows):
            return [tagged.tags for tagged in self.tag(rows)]
        return self._tags([as_words(row, i) for i, row in enumerate(rows)])

    def tag(self, texts: Source, *, min_probability: float = 0) -> list[Tagged]:
        """Tag texts or lists of words, giving the words, their offsets and any entities too."""
        self._require_fitted()
        cut = Texts(self._rows(texts), self._lexicon)
        if not (self._tagset.scheme or min_probability):
            return cut.tagged(self._tags(cut.sentences), [[] for _ in cut.texts])
        found = self._found(cut.sentences, min_probability)
        tags = self._tagset.decode(found.states, found.offsets)
        return cut.tagged(tags, cut.spans(found, found.chosen, self._tagset))

    def explain(self, text: str | Sequence[str]) -> TagExplanation:
        """Give a text's entities with their probabilities, and the spans that were passed over."""
        self._require_fitted()
        cut = Texts([text], self._lexicon)
        return cut.explained(self._found(cut.sentences, runners_up=True), self._tagset)[0]

    def redact(self, texts: Source, *, min_probability: float | None = None) -> list[str]:
        """Replace the entities, addresses and numbers in each text by placeholders like [PER_1].

        A word goes if it has `min_probability` of being in an entity. This lowers risk, and
        guarantees nothing.
        """
        results = self._redactor(min_probability).documents([[x] for x in self._rows(texts)])
        return [own.redacted for (own,) in results]

    def score(self, sentences: Source, tags: Values | None = None) -> float:
        """The share of words that get their tag."""
        return self._outcome(sentences, tags).figures(None)["accuracy"]

    def evaluate(
        self,
        sentences: Source,
        tags: Values | None = None,
        *,
        min_probability: float = 0,
        suspects: Path | None = None,
        report: Path | None = None,
    ) -> Facts:
        """Accuracy on known and unknown words; and for spans, F1, calibration and redaction."""
        _check_suspects(suspects, sentences)
        outcome, imported = self._outcome(sentences, tags, min_probability), self._is_imported
        figures = outcome.figures(None if imported else self._known(outcome.examples.words))
        if self._tagset.scheme:
            figures |= outcome.span_figures()
        if self._tagset.outside is not None:
            figures["redaction"] = self._redactor(min_probability or None).figures(outcome)
        if suspects is not None:
            outcome.save_suspects(suspects)
        if report is not None:
            from firth.report.pages import write_page

            history, shown = self.describe().get("history"), outcome.shown(_SHOWN)
            write_page(report, "tagging.html", f=figures, history=history, shown=shown)
        return figures

    def describe(self) -> Facts:
        facts = super().describe() | self._facts | {"tags": self._tagset.tags}
        facts |= {"scheme": self._tagset.scheme, "held_out": self.held_out_}
        facts["min_probability"] = self._confidence.min_probability
        if not isinstance(self._scorer, crf.CRF):
            return facts | self._scorer._network_facts()
        encoder = self._scorer.encoded.encoder if self._scorer.encoded else None
        return facts | {"features": len(self._scorer.weights)} | encoder_facts(encoder)

    def _check_options(self) -> None:
        super()._check_options()
        own = {"crf": _CRF_OPTIONS, "student": {*_CRF_OPTIONS, "teacher", "device"}} | {
            name: set(kind._options()) for name, kind in _NETWORKS.items()
        }
        for name in self._given():
            if name not in own[self.method]:
                method = flag("method", next(x for x in (*_NETWORKS, *own) if name in own[x]))
                raise FirthError(f"{flag(name)} is for {method}. Give that, or leave it out.")
        if self.precision and self.recall:
            raise FirthError(
                f"{flag('precision')} and {flag('recall')} both set one threshold. Give one."
            )
        if self.method in _NETWORKS:
            self._network()

    def _given(self) -> dict[str, object]:
        own = self.get_params(deep=False).items()
        given = {k: v for k, v in own if v is not None and k not in ("method", *_AIMS)}
        if self.method == "crf" and self.device in ("auto", "cpu"):
            del given["device"]
        return given

    def _remembering(self, data: Dataset) -> Dataset:
        """Have files read by the columns that it was trained on, where nothing else is said."""
        self._require_fitted()
        return Dataset(data.paths, replace(data.layout, remembered=self._facts["columns"]))

    def _rows(self, source: Source) -> list[Any]:
        if (data := named_files(source)) is None:
            return as_rows(source, "sentences")
        runs = runs_to_tag(self._remembering(data), self._tagset.tags)
        return [row for run in runs for row in run.inputs]

    def _aims(self) -> Facts:
        return {name: aim for name in _AIMS if (aim := getattr(self, name))}

    def _network(self) -> BiLSTM | TransformerScorer:
        return _NETWORKS[self.method](**self._given())  # type: ignore[arg-type]

    def _learn(
        self, lessons: training.Lessons, checkpoint: Checkpoint, cross: bool
    ) -> training.Learned:
        words, gold, tagset = lessons.words, lessons.gold, lessons.tagset
        if self.method in _NETWORKS:
            network = self._network()
            scores = network.learn(words, gold, tagset, lessons.held, checkpoint)
            if isinstance(network, TransformerScorer) and tagset.outside is not None:
                run = crf.Training(words, gold, tagset, None, None, None, self.seed)
                linear = training.learn_crf(lessons, run, {}, self.seed, cross=False)
                network.blend_in(linear.scorer, tagset.outside)
                scores = network.blended(scores, linear.held.scores)
            held = training.Unseen(lessons.held - 1, scores, network.transitions)
            resolved = {k: v for k, v in network._trained.items() if k in self._options()}
            return training.Learned(network, held, None, resolved)
        encoder = word_encoder(self.encoder)
        encoder = encoder and encoder._on(self.threads)
        transformer = getattr(self.teacher and self.teacher._scorer, "_transformer", None)
        pieces = transformer and PieceFeatures.of(transformer)
        run = crf.Training(words, gold, tagset, self.vectors, encoder, pieces, self.seed)
        cross |= len(gold) <= _FEW_WORDS and bool(tagset.scheme)
        return training.learn_crf(lessons, run, self._given(), self.seed, cross=cross)

    def _examples(self, sentences: Source, tags: Values | None) -> Examples:
        """Read sentences to be scored on, with their tags spelled as the model's are."""
        self._require_fitted()
        data = as_dataset(sentences)
        examples = Examples.of(self._remembering(data) if data else sentences, tags)
        # A model from elsewhere, or its student, may have its own names for the user's tags.
        foreign = not self._facts["sentences"]
        own = self._tagset.matched(examples.tags) if foreign else examples.tags
        own = self._tagset.respelled(own)
        if new := self._tagset.unseen(chain(*own)):
            warn(
                f"The model has never seen {listing(new)}; such words count as mistakes. Its tags "
                f"are {listing(self._tagset.tags, 20)}."
            )
        return replace(examples, tags=own)

    def _outcome(self, sentences: Source, tags: Values | None, least: float = 0) -> Outcome:
        examples = self._examples(sentences, tags)
        return Outcome(examples, self._found(examples.words, least), self._tagset)

    def _state(self) -> State:
        scorer = self._scorer
        return {
            "tagset": {"states": self._tagset.states, "scheme": self._tagset.scheme},
            "lexicon": self._lexicon.state(),
            "confidence": vars(self._confidence),
            "fingerprints": self._fingerprints,
            "held_out": self.held_out_,
            "facts": self._facts,
            "scorer": scorer.state() if isinstance(scorer, crf.CRF) else scorer._pack(),
        }

    def _restore(self, state: State) -> None:
        self._tagset, self._lexicon = (
            TagSet.restore(state["tagset"]),
            Vocabulary.restore(state["lexicon"]),
        )
        self.held_out_, self._facts = state["held_out"], dict(state["facts"])
        self._confidence = Confidence.restore(state.get("confidence"))
        trained_on = state.get("fingerprints", np.zeros(0, np.uint64))
        self._fingerprints = checked(trained_on, np.uint64, None)
        states = len(self._tagset.states)
        if self.method not in _NETWORKS:
            self._scorer = crf.CRF.restore(state["scorer"], states)
            self.vectors = self._scorer.embedded and self._scorer.embedded.vectors
            self.encoder = self._scorer.encoded and self._scorer.encoded.encoder
        else:
            kind = ImportedScorer if "model" in state["scorer"] else _NETWORKS[self.method]
            self._scorer = kind._unpack(state["scorer"] | {"states": states})
            self.encoder = getattr(self._scorer, "encoder", None)


def _check_suspects(path: Path | None, source: Source) -> None:
    if path is not None:
        separator_of(path)
        check_output(path, SUSPECTS, data.paths if (data := named_files(source)) else ())
