"""`tagger`: parts of speech, entities, or any other tags, a word at a time."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from firth import kernels
from firth.core import progress
from firth.core.aligned import padded
from firth.core.checkpoint import Checkpoint
from firth.core.display import displayed
from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.core.model import Encoder, Facts, Model, encoder_facts, word_encoder
from firth.core.modelfile import State
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.core.strings import offsets_of
from firth.data.cells import is_missing
from firth.data.dataset import Dataset, as_dataset
from firth.data.readers.texts import as_rows, as_words, named_files
from firth.data.types import Source, Values
from firth.metrics.spans import spans_of
from firth.pretrained.heads import HeadedModel
from firth.tag import crf
from firth.tag.bilstm import BiLSTM
from firth.tag.evaluation import Rows, figures_of
from firth.tag.imported import ImportedScorer
from firth.tag.reading import read_tagged, runs_to_tag
from firth.tag.tagset import TagSet
from firth.tag.transformer import TransformerScorer
from firth.text.splitting import sentences_of
from firth.text.vocabulary import Vocabulary
from firth.text.words import Words
from firth.vectors.vectors import Vectors

_CHUNK = 1024  # sentences that one thread tags at a time
_HELD_OUT_SHARE, _MOST_HELD_OUT, _LEAST_TO_HOLD_OUT = 0.1, 1000, 50  # sentences
_RATE, _DROPOUT = 0.2, 0.2
_STEPS = 2_000_000  # words to train on, within 8 to 20 epochs
_CRF_OPTIONS = {"seed", "threads", "vectors", "encoder", "epochs", "rate", "dropout"}
_NETWORKS: dict[str, type[BiLSTM | TransformerScorer]] = {
    "bilstm": BiLSTM,
    "transformer": TransformerScorer,
}


class Entity(NamedTuple):
    text: str
    start: int  # character offsets in the text as given
    end: int
    label: str


@displayed
class Tagged(NamedTuple):
    words: list[str]
    tags: list[str]
    offsets: list[tuple[int, int]]  # of each word; for given words, as if joined by spaces
    entities: list[Entity]  # if the tags mark spans


class Tagger(Model):
    """Tags each word, for parts of speech or entities. Its IOB sequences are always valid."""

    kind = "tagger"

    method: Literal["crf", "bilstm", "transformer"] = option(
        "crf",
        "A linear-chain model; a BiLSTM, with the neural extra; or a fine-tuned transformer, "
        "with the pretrained extra.",
        group="usual",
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
        None, "For transformer: an encoder's name on the hub, or its folder.", group="usual"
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
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on a CoNLL file, or on lists of words and lists of their tags.

        For a network, `checkpoint` is a file that holds the state after each epoch.
        """
        self._begin_fit()
        if resume and self.method == "crf":
            raise FirthError(
                f"{flag('method', 'crf')} keeps no checkpoint. Train without "
                f"{flag('resume', True)}."
            )
        sentences, tags, columns = _tagged(sentences, tags)
        where = (
            f" (words: column {columns['text']}, tags: column {columns['label']})"
            if "label" in columns
            else ""
        )
        progress.note(f"{counted(len(sentences), 'sentence')} read{where}")
        self._tagset = TagSet.of(tags)
        if len(self._tagset.states) < 2:
            raise FirthError(f"Every word has the tag {quote(tags[0][0])}. Check {flag('label')}.")
        words, gold = Words.of(sentences), self._tagset.encode(tags)
        if len(self._tagset.states) > max(200, len(words.distinct) / 2):
            raise FirthError(
                f"There are {len(self._tagset.states):,} different tags, such as "
                f"{listing(tags[0][:3])}. Those look like words; check {flag('label')}."
            )
        self._lexicon, held = Vocabulary.of_hashes(words.distinct), _held(sentences, self.seed)
        if self.method == "crf":
            held_out, resolved = self._learn_crf(words, gold, held)
        else:
            self._scorer: Any = self._network()
            scores = self._scorer.learn(
                words, gold, self._tagset, held, Checkpoint(checkpoint, resume)
            )
            held_out = scores, self._scorer.transitions
            resolved = {k: v for k, v in self._scorer._trained.items() if k in self._options()}
        self.held_out_ = self._held_out(sentences, tags, held, *held_out) if held.any() else None
        self._facts: Facts = {
            "sentences": len(sentences),
            "tokens": len(gold),
            "columns": columns,
        }
        return self._end_fit(**resolved)

    @classmethod
    def _imported(cls, model: HeadedModel) -> Self:
        """Make a tagger of someone else's, which has seen none of the user's sentences."""
        tagger = cls(method="transformer", base=model.name, quantize=bool(model.transformer.scales))
        tagger._scorer = scorer = ImportedScorer.of(model)
        tagger._tagset, tagger.held_out_ = scorer.tagset, None
        tagger._lexicon = Vocabulary.of_hashes(["'s"])  # so that a name is parted from that
        tagger._facts = {"sentences": 0, "tokens": 0, "columns": {}}
        return tagger._end_fit()

    def predict(self, sentences: Source) -> list[list[str]]:
        """The tags of each list of words. A string is split into words first; `tag` gives those."""
        rows = self._rows(sentences)
        if any(isinstance(row, str) or is_missing(row) for row in rows):
            return [tagged.tags for tagged in self.tag(rows)]
        return self._tags([as_words(row, i) for i, row in enumerate(rows)])

    def tag(self, texts: Source) -> list[Tagged]:
        """Tag texts or lists of words, giving the words, their offsets and any entities too."""
        self._require_fitted()
        parts = [self._split(row, i) for i, row in enumerate(self._rows(texts))]
        words = [[text[a:b] for a, b in offsets] for text, split in parts for offsets in split]
        predicted, results = iter(self._tags(words)), []
        for text, split in parts:
            rows, entities = list(islice(predicted, len(split))), []
            for tags, offsets in zip(rows, split, strict=True) if self._tagset.scheme else ():
                bounds = [(offsets[a][0], offsets[b - 1][1], kind) for kind, a, b in spans_of(tags)]
                entities += [Entity(text[a:b], a, b, kind) for a, b, kind in bounds]
            offsets = list(chain(*split))
            results.append(
                Tagged([text[a:b] for a, b in offsets], [*chain(*rows)], offsets, entities)
            )
        return results

    def score(self, sentences: Source, tags: Values | None = None) -> float:
        """The share of words that get their tag."""
        return self.evaluate(sentences, tags)["accuracy"]

    def evaluate(
        self,
        sentences: Source,
        tags: Values | None = None,
        *,
        report: str | os.PathLike[str] | None = None,
    ) -> Facts:
        """Accuracy on known and unknown words, and for tags that mark spans, conlleval's F1."""
        self._require_fitted()
        if data := as_dataset(sentences):
            sentences = self._remembering(data)
        sentences, tags, _ = _tagged(sentences, tags)
        predicted, scheme = self._tags(sentences), self._tagset.scheme
        tags = self._tagset.respelled(self._matched(tags))
        if new := self._tagset.unseen(chain(*tags)):
            warn(
                f"The model has never seen {listing(new)}; such words count as mistakes. Its tags "
                f"are {listing(self._tagset.tags, 20)}."
            )
        figures = figures_of(sentences, tags, predicted, self._lexicon, spans=bool(scheme))
        if isinstance(self._scorer, ImportedScorer):  # whose training words are not known
            figures |= dict.fromkeys(["known_accuracy", "unknown_accuracy", "unknown_tokens"])
        if report is not None:
            from firth.report.pages import write_page

            write_page(report, "tagging.html", f=figures, history=self.describe().get("history"))
        return figures

    def describe(self) -> Facts:
        facts = super().describe() | self._facts | {"tags": self._tagset.tags}
        facts |= {"scheme": self._tagset.scheme, "held_out": self.held_out_}
        if not isinstance(self._scorer, crf.CRF):
            return facts | self._scorer._network_facts()
        encoder = self._scorer.encoded.encoder if self._scorer.encoded else None
        return facts | {"features": len(self._scorer.weights)} | encoder_facts(encoder)

    def _check_options(self) -> None:
        super()._check_options()
        own = {"crf": _CRF_OPTIONS} | {
            name: set(kind._options()) for name, kind in _NETWORKS.items()
        }
        for name in self._given():
            if name not in own[self.method]:
                method = flag("method", next(method for method in own if name in own[method]))
                raise FirthError(f"{flag(name)} is for {method}. Give that, or leave it out.")
        if self.method != "crf":
            self._network()

    def _given(self) -> dict[str, object]:
        given = {k: v for k, v in self.get_params().items() if v is not None and k != "method"}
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

    def _matched(self, tags: list[list[str]]) -> list[list[str]]:
        """A model from elsewhere may have its own names for the user's tags."""
        return self._tagset.matched(tags) if isinstance(self._scorer, ImportedScorer) else tags

    def _network(self) -> BiLSTM | TransformerScorer:
        return _NETWORKS[self.method](**self._given())  # type: ignore[arg-type]

    def _learn_crf(self, words: Words, gold: np.ndarray, held: np.ndarray) -> tuple[tuple, Facts]:
        """The held-out sentences are scored, and then join the rest for the last epochs."""
        epochs = self.epochs or int(np.clip(_STEPS / len(gold), 8, 20))
        rate, dropout = self.rate or _RATE, _DROPOUT if self.dropout is None else self.dropout
        encoder = word_encoder(self.encoder)
        encoder = encoder and encoder._on(self.threads)
        training = crf.Training(words, gold, self._tagset, self.vectors, encoder, self.seed)
        alone, everything = -(-epochs // 2), np.arange(len(held))
        for epoch in range(max(epochs, alone + 1) if held.any() else epochs):
            sentences = everything[~held] if epoch < alone else everything
            pace = rate * min(1, 2 * (1 - epoch / max(epochs, alone + 1)))
            training.epoch(sentences, pace, dropout, f"epoch {epoch + 1}/{epochs}")
            if epoch == alone - 1:
                scores, transitions = training.scores(np.repeat(held, np.diff(words.offsets)))
                held_out = scores, transitions.copy()
        self._scorer = training.result()
        return held_out, {"epochs": epochs, "rate": rate, "dropout": dropout}

    def _held_out(
        self,
        sentences: Rows,
        tags: Rows,
        held: np.ndarray,
        scores: np.ndarray,
        transitions: np.ndarray,
    ) -> Facts:
        words, truth = (
            [rows[i] for i in np.flatnonzero(held).tolist()] for rows in (sentences, tags)
        )
        predicted = self._decoded(scores, offsets_of([len(row) for row in words]), transitions)
        trained = Words.of([sentences[i] for i in np.flatnonzero(~held).tolist()])
        known = Vocabulary.of(trained.distinct, True)
        figures = figures_of(words, truth, predicted, known, spans=bool(self._tagset.scheme))
        return {
            name: value
            for name, value in figures.items()
            if name not in ("classes", "confusions", "entities")
        }

    def _split(self, row: object, index: int) -> tuple[str, list[list[tuple[int, int]]]]:
        """A text, and the offsets of each of its sentences' words."""
        if isinstance(row, str) or is_missing(row):
            text = row if isinstance(row, str) else ""
            return text, sentences_of(text, self._lexicon)
        words = as_words(row, index)
        starts = offsets_of([len(word) + 1 for word in words]).tolist()
        return " ".join(words), [[(a, a + len(w)) for a, w in zip(starts, words, strict=False)]]

    def _tags(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        self._require_fitted()
        scorer = self._scorer
        if not isinstance(scorer, crf.CRF):
            score = scorer._as_trained()._with(device=self.device, threads=self.threads).scores
        else:
            score = partial(scorer.scores, threads=self.threads)

        def tag(start: int) -> list[list[str]]:
            words = Words.of(sentences[start : start + _CHUNK])
            if not len(words.ids):
                return [[] for _ in words.offsets[1:]]
            return self._decoded(score(words), words.offsets, scorer.transitions)

        if len(sentences) <= _CHUNK:  # not worth a thread
            return tag(0)
        return [*chain(*in_threads(tag, range(0, len(sentences), _CHUNK), self.threads))]

    def _decoded(
        self, scores: np.ndarray, offsets: np.ndarray, transitions: np.ndarray
    ) -> list[list[str]]:
        transitions = np.where(self._tagset.allowed > 0, transitions, np.float32(-np.inf))
        back, best = (
            padded(np.diff(offsets).max(), scores.shape[1]),
            np.empty(len(scores), np.int32),
        )
        kernels.chain.viterbi(scores, offsets, transitions, back, best)
        return self._tagset.decode(best, offsets)

    def _state(self) -> State:
        scorer = self._scorer
        return {
            "tagset": {"states": self._tagset.states, "scheme": self._tagset.scheme},
            "lexicon": self._lexicon.state(),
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
        states = len(self._tagset.states)
        if self.method == "crf":
            self._scorer = crf.CRF.restore(state["scorer"], states)
            self.vectors = self._scorer.embedded and self._scorer.embedded.vectors
            self.encoder = self._scorer.encoded and self._scorer.encoded.encoder
        else:
            kind = ImportedScorer if "model" in state["scorer"] else _NETWORKS[self.method]
            self._scorer = kind._unpack(state["scorer"] | {"states": states})
            self.encoder = getattr(self._scorer, "encoder", None)


def _tagged(
    sentences: Source, tags: Values | None
) -> tuple[list[list[str]], list[list[str]], dict[str, str]]:
    """The sentences that have words, their tags, and the columns that a file had those in."""
    if tags is None:
        if not (files := as_dataset(sentences)):
            raise FirthError("Give the sentences' tags too, or else the path of a CoNLL file.")
        read = [sentence for sentence in read_tagged(files) if sentence.words]
        columns = read[0].columns
        return [s.words for s in read], [s.tags for s in read], columns
    sentences = [as_words(row, i) for i, row in enumerate(as_rows(sentences, "sentences"))]
    tags = [list(map(str, as_rows(row, "tags"))) for row in as_rows(tags, "lists of tags")]
    if len(sentences) != len(tags):
        raise FirthError(
            f"There are {counted(len(sentences), 'sentence')}, but tags for {len(tags):,}."
        )
    for i, (words, row) in enumerate(zip(sentences, tags, strict=True)):
        if len(words) != len(row) or not all(row):
            raise FirthError(
                f"Sentence {i} has {counted(len(words), 'word')}, and the tags {quote(row)}. Give "
                "a tag for each word."
            )
    if not any(sentences):
        raise FirthError("There are no words. Give some sentences and their tags.")
    return [row for row in sentences if row], [row for row in tags if row], {}


def _held(sentences: list[list[str]], seed: int) -> np.ndarray:
    """Runs of sentences, since neighbours share their names; and none that is also trained on."""
    count = len(sentences)
    if count < _LEAST_TO_HOLD_OUT:
        return np.zeros(count, bool)
    runs = np.arange(count) // max(1, min(25, count // 100))
    wanted = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / count) * (runs[-1] + 1)
    held = np.isin(runs, np.random.default_rng(seed).permutation(runs[-1] + 1)[: round(wanted)])
    trained = {tuple(sentences[i]) for i in np.flatnonzero(~held)}
    held[held] = [tuple(sentences[i]) not in trained for i in np.flatnonzero(held)]
    return held
