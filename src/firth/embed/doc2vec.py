"""Doc2vec: a vector for each document, which helps to predict the document's words."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from firth.core import progress
from firth.core.aligned import padded, padded_width
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.core.model import Facts, Roles
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.core.strings import Strings
from firth.data.examples import examples
from firth.data.io.files import PathLike
from firth.data.readers.texts import as_dataset, as_rows, as_text, as_texts
from firth.data.roles import document_runs, found_roles
from firth.data.types import Source, Values
from firth.embed import engine
from firth.embed.base import Shapes
from firth.embed.engine import Loop, WindowTrainer
from firth.embed.word2vec import Predictive, context_loop
from firth.text.corpus import Corpus
from firth.vectors.evaluate import evaluate
from firth.vectors.match import Match
from firth.vectors.vectors import Vectors

_USUAL_RATE = 0.05


class Doc2Vec(Predictive):
    """Document vectors. `vectors` holds those of the training documents, by id."""

    kind = "doc2vec"

    mode: Literal["dbow", "dm", "dm-concat"] = option(
        "dbow",
        "Predict a word from its document alone (distributed bag of words), or with its "
        "neighbours too (distributed memory), averaged or end to end.",
    )

    window: int = option(
        5,
        "Furthest neighbour on each side.",
        least=1,
        most=1000,
        only_with=("mode", "dm", "dm-concat"),
    )
    rate: float | None = option(  # type: ignore[assignment]
        None, "Learning rate at the start; if not set, 0.05, or less for a long dbow.", above=0
    )

    _usual_epochs: ClassVar = 10
    _lasting_options: ClassVar = (*Predictive._lasting_options, "mode", "window")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._ids: Strings = Strings.of([])
        self._texts: Strings = Strings.of([])
        self._first_new = 0  # of the documents that are being trained

    def fit(
        self,
        corpus: Source,
        y: object = None,
        *,
        ids: Values | None = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on texts, or on a file's lines, a table's rows or a folder's files.

        A document's id comes from `ids`, a column called id or its file's name; otherwise the
        documents are numbered from 1.
        """
        return self._learn(corpus, False, Checkpoint(checkpoint, resume), ids=ids)

    def update(
        self,
        corpus: Source,
        *,
        ids: Values | None = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Go on training, on new documents, and add them and their new words."""
        return self._learn(corpus, True, Checkpoint(checkpoint, resume), ids=ids)

    def encode(self, texts: Iterable[str], *, weighted: bool = False) -> np.ndarray:
        """Infer a vector for each text: always the same one, and zeros if no word is known."""
        if weighted:
            raise FirthError("doc2vec infers a text's vector, so there is no mean to weight.")
        return self._as_trained()._infer(as_texts(texts, self))

    def similar(self, text: str, k: int = 10) -> list[Match]:
        """The training documents nearest to a new text."""
        vector = self.encode([text])[0]
        if not vector.any():
            raise FirthError(f"No word of {quote(text)} is in the vocabulary. Try other words.")
        return [
            Match(id, s, id=id, text=self.text(id)) for id, s in self.vectors.similar(vector, k)
        ]

    def text(self, id: str) -> str:
        """A training document's text."""
        self.vectors[id]  # raises, with near spellings, if there is none
        return self._texts[self._ids.positions[id]]

    def evaluate(self, path: PathLike) -> Facts:
        """Score a file of sentence pairs, with coverage."""
        return evaluate(path, self.encode, None)

    def describe(self) -> Facts:
        return super().describe() | {"words": len(self._words)}

    def _read(self, source: Source, continuing: bool, ids: Values | None = None) -> Corpus:
        documents, found_ids, roles = _documents(source, self._roles, self._ids)
        self._roles = self._roles if continuing else roles
        self._first_new = len(self._ids)
        numbers = range(self._first_new + 1, self._first_new + len(documents) + 1)
        names = [str(id) for id in (found_ids or numbers if ids is None else as_rows(ids, "ids"))]
        if len(names) != len(documents):
            raise FirthError(f"There are {len(documents):,} documents and {len(names):,} ids.")
        if repeated := [id for id, n in Counter([*self._ids, *names]).items() if n > 1]:
            raise FirthError(
                f"Each document needs an id of its own; repeated: {listing(repeated)}. Choose "
                f"another column with {flag('id')}."
            )
        corpus = super()._read(iter(documents), continuing)
        # With no neighbours to share the work, many fast passes make a document memorise its words.
        passes = max(1, (self.epochs or 1) / self._usual_epochs) if self.mode == "dbow" else 1
        self.rate = self.rate or _USUAL_RATE / passes**0.5
        texts = (text if isinstance(text, str) else " ".join(text) for text in documents)
        self._ids = Strings.of([*self._ids, *names])
        self._texts = Strings.of([*self._texts, *texts])
        self._empty = np.flatnonzero(np.diff(corpus.offsets) == 0)
        if len(self._empty):
            warn(
                f"No known word in {counted(len(self._empty), 'document')} "
                f"({listing(names[i] for i in self._empty)}), so their vectors are zero."
            )
        return corpus

    def _check_corpus(self, corpus: Corpus, name: str) -> None:
        """A word needs no neighbours here, since it has its document."""

    def _reach(self) -> tuple[int, bool]:
        return (0 if self.mode == "dbow" else self.window), self.mode == "dm"

    def _lanes(self) -> int:
        """An output row of `dm-concat` is whole input rows end to end, as they are saved."""
        return 8 if self.mode == "dm-concat" else super()._lanes()

    def _shapes(self) -> Shapes:
        places = 2 * self.window + 1 if self.mode == "dm-concat" else 1
        return {
            "inputs": (0 if self.mode == "dbow" else len(self._words), self.dim),
            "outputs": (len(self._words), places * padded_width(self.dim)),
            "documents": (len(self._ids), self.dim),
        }

    def _loops(self) -> Callable[[WindowTrainer], Loop]:
        return partial(context_loop, self._weights["documents"][self._first_new :])

    def _finish(self) -> None:
        self._weights["documents"][self._first_new + self._empty] = 0

    def _vectors(self) -> Vectors:
        return Vectors._of(self._ids, self._weights["documents"][:, : self.dim])

    def _infer(self, texts: list[str]) -> np.ndarray:
        """Train a new document's row with everything else held still."""
        trainer, rows = self._trainer(self._counts, learning=False), self._words.positions
        # A short text needs many passes to get as many steps as a training document had.
        rates, least_steps = np.array(engine.falling_rates(self.rate or _USUAL_RATE, 0, 1)), 500

        def infer(text: str) -> np.ndarray:
            ids = np.array([rows[word] for word in self._tokenizer(text) if word in rows], np.int32)
            vector = padded(1, self.dim)
            if len(ids):
                passes = max(self.epochs or 1, min(100, least_steps // len(ids)))
                seed = np.uint64(zlib.crc32(ids.data, self.seed % 2**32))
                offsets = np.arange(passes + 1) * len(ids)
                steps = trainer.sample(np.tile(ids, passes), offsets, 0, int(offsets[-1]), seed)
                # The passes are records of their own, so that windows end, but share one row.
                steps.windows.records[:] = 0
                replace(trainer, make_loop=partial(context_loop, vector)).train(steps, rates, -1)
            return vector[0, : self.dim]

        encoded = np.zeros((len(texts), self.dim), np.float32)
        with progress.task("inferring", len(texts), "texts") as advance:
            for i, vector in enumerate(in_threads(infer, texts, self.threads)):
                encoded[i] = vector
                advance(1)
        return encoded

    def _state(self) -> State:
        return super()._state() | {"ids": self._ids.state(), "texts": self._texts.state()}

    def _restore(self, state: State) -> None:
        self._ids = Strings.restore(state["ids"])
        self._texts = Strings.restore(state["texts"])
        require(len(self._ids) == len(self._texts), "the documents do not match their ids")
        super()._restore(state)


def _documents(
    source: Source, roles: Roles, known: Strings
) -> tuple[list[Any], list[str] | None, Roles]:
    """The documents, their ids if the source has them, and the roles of its columns."""
    if data := as_dataset(source):
        runs = list(document_runs(data.paths, data.layout, roles, known))
        parts = [examples(table, columns, labels=False) for table, columns in runs]
        texts = [text for part in parts for text in part.texts]
        if not texts:
            raise FirthError(f"{data} has no words. Give some text to learn from.")
        ids = [id for part in parts for id in part.extras.get("id", ())]
        return texts, ids if len(ids) == len(texts) else None, found_roles(data.paths, *runs[0])
    rows = as_rows(source, "texts")
    if rows and isinstance(rows[0], list) and not hasattr(source, "shape"):
        return rows, None, {}
    return [as_text(row, i) for i, row in enumerate(rows)], None, {}
