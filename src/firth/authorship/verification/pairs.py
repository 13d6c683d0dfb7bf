"""What a verifier learns from: documents, who wrote them as far as is known, and trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from firth.authorship.common.documents import as_document, as_documents, usable, words_of
from firth.authorship.common.segments import Words, spread
from firth.authorship.common.views import plain
from firth.classify.diagnostics.audit import fingerprints
from firth.core import progress
from firth.core.errors import FirthError, counted, listing, quote, warn
from firth.data.readers.manuscripts import Document
from firth.data.readers.problems import ANSWERS, Problem, read_problems
from firth.data.readers.texts import as_dataset, as_rows
from firth.data.types import Source, Values

_MOST_PROBLEMS, _MOST_DOCUMENTS = 1000, 1500
_TRIALS = 400  # of each kind, when they are made from authors' documents
_MOST_KNOWN = 5


class Pair(NamedTuple):
    """Texts to score, with their whole documents' fingerprints. The questioned one's is last."""

    known: tuple[Words, ...]
    questioned: Words
    fingerprints: tuple[int, ...]

    @classmethod
    def of(cls, known: Sequence[Words], questioned: Words) -> Self:
        marks = fingerprints([text.text for text in (*known, questioned)]).tolist()
        return cls(tuple(text for text in known if len(text)), questioned, tuple(marks))

    @property
    def words(self) -> int:
        """The shorter side's, which is what limits the evidence."""
        return min(sum(map(len, self.known)), len(self.questioned))

    def cut(self, words: int) -> "Pair":
        """Keep only so many words from the middle of the questioned text."""
        if (spare := len(self.questioned) - words) <= 0:
            return self
        middle = self.questioned.between(spare // 2, spare // 2 + words)
        return self._replace(questioned=Words(middle.text))


class Trial(NamedTuple):
    known: tuple[int, ...]
    questioned: int
    same: bool


@dataclass(frozen=True)
class TrialSet:
    documents: list[Document]
    texts: list[Words]
    authors: np.ndarray  # numbers; for given problems, of the documents that those link
    works: np.ndarray  # a trial never has one work on both sides
    trials: list[Trial]
    basis: str  # what the trials come from, in words
    whole: bool = True  # whether same-author trials compare different documents

    @classmethod
    def of_authors(cls, documents: Sequence[Document], seed: int) -> Self:
        documents, texts, works = usable(documents)
        names, authors = np.unique([str(d.author) for d in documents], return_inverse=True)
        if len(names) < 2:
            raise FirthError(
                f"There are texts by {listing(names.tolist()) or 'no one'} alone. Verification "
                "must also see how other authors write; add some."
            )
        corpus = cls(documents, texts, authors, works, [], "")
        if len(documents) > _MOST_DOCUMENTS:
            # In runs of four, so that documents keep the company of their author's others.
            runs = spread(len(documents) // 4, _MOST_DOCUMENTS // 4)
            corpus = corpus.only(np.isin(np.arange(len(documents)) // 4, runs))
            progress.note(f"learning from {len(corpus.texts):,} of {len(documents):,} documents")
        basis = (
            f"{counted(len(corpus.texts), 'document')} by {counted(corpus.author_count, 'author')}"
        )
        return replace(corpus, basis=basis).with_trials(seed)

    @classmethod
    def of_problems(cls, problems: Sequence[Problem]) -> Self:
        from scipy.cluster.hierarchy import DisjointSet

        if len(problems) > _MOST_PROBLEMS:
            progress.note(f"learning from {_MOST_PROBLEMS:,} of {len(problems):,} problems")
            sides = ([p for p in problems if p.same is same] for same in (True, False))
            problems = [side[i] for side in sides for i in spread(len(side), _MOST_PROBLEMS // 2)]
        numbers: dict[int, int] = {}
        texts: list[Words] = []
        documents, trials, linked, idle = [], [], DisjointSet(), []
        for problem in problems:
            given = [*problem.known, problem.questioned]
            words = list(map(words_of, given))
            marks = fingerprints([text.text for text in words]).tolist()
            if not all(map(len, words)) or marks[-1] in marks[:-1]:
                idle.append(problem.id)
                continue
            for document, text, mark in zip(given, words, marks, strict=True):
                if numbers.setdefault(mark, len(texts)) == len(texts):
                    linked.add(len(texts))
                    documents.append(document)
                    texts.append(text)
            *known, questioned = (numbers[mark] for mark in marks)
            for other in known + [questioned] * bool(problem.same):
                linked.merge(known[0], other)
            trials.append(Trial(tuple(known), questioned, bool(problem.same)))
        if idle:
            warn(f"Left out {listing(idle)}: a text has no words, or is on both sides.")
        if len({trial.same for trial in trials}) < 2:
            raise FirthError("Training needs pairs by one author and pairs by two. Add both kinds.")
        authors = np.unique([linked[i] for i in range(len(texts))], return_inverse=True)[1]
        basis = f"{counted(len(texts), 'document')} in problems with known answers"
        return cls(documents, texts, authors, np.arange(len(texts)), trials, basis)

    @property
    def author_count(self) -> int:
        return len(np.unique(self.authors))

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """The fingerprint of each text's document, which its parts share."""
        return fingerprints([plain(document.text) for document in self.documents])

    def originals(self) -> tuple[list[Document], list[Words], np.ndarray]:
        """The documents, whole and once each, with their texts and authors."""
        firsts = np.sort(np.unique(self.fingerprints, return_index=True)[1])
        documents = [self.documents[i] for i in firsts]
        texts = [self.texts[i] for i in firsts] if self.whole else list(map(words_of, documents))
        return documents, texts, np.unique(self.authors[firsts], return_inverse=True)[1]

    def works_by_author(self) -> np.ndarray:
        return np.bincount(self.authors[np.unique(self.works, return_index=True)[1]])

    def pair(self, trial: Trial) -> Pair:
        known, marks = (
            [self.texts[i] for i in trial.known],
            self.fingerprints[[*trial.known, trial.questioned]],
        )
        return Pair(tuple(known), self.texts[trial.questioned], tuple(marks.tolist()))

    def only(self, kept: np.ndarray) -> Self:
        """Keep some of the documents, and the trials that need no others."""
        places, indices = np.cumsum(kept) - 1, np.flatnonzero(kept)
        trials = [
            Trial(tuple(places[list(known)].tolist()), int(places[questioned]), same)
            for known, questioned, same in self.trials
            if kept[[*known, questioned]].all()
        ]
        return replace(
            self,
            documents=[self.documents[i] for i in indices],
            texts=[self.texts[i] for i in indices],
            authors=self.authors[kept],
            works=self.works[kept],
            trials=trials,
        )

    def part(self, start: float, end: float) -> Self:
        """The same stretch of every document, as shares of its length."""
        bounds = [(int(len(t) * start), max(int(len(t) * end), 1)) for t in self.texts]
        texts = [Words(t.between(*b).text) for t, b in zip(self.texts, bounds, strict=True)]
        return replace(self, texts=texts)

    def with_trials(self, seed: int) -> Self:
        """Add trials where a kind is scarce. With no author's second work, halves must serve."""
        corpus = self
        if self.works_by_author().max() < 2:
            corpus = replace(
                self,
                documents=self.documents * 2,
                texts=self.part(0, 0.5).texts + self.part(0.5, 1).texts,
                authors=np.tile(self.authors, 2),
                works=np.concatenate([2 * self.works, 2 * self.works + 1]),
                trials=[],
                whole=False,
            )
        made, given = (
            list(corpus._made(np.random.default_rng(seed))),
            [t.same for t in corpus.trials],
        )
        scarce = [same for same in (True, False) if 3 * given.count(same) <= len(given)]
        return replace(
            corpus, trials=corpus.trials + [trial for trial in made if trial.same in scarce]
        )

    def _made(self, random: np.random.Generator) -> Iterator[Trial]:
        """Set some of an author's works against another of theirs, and against others' works."""
        able = np.flatnonzero(self.works_by_author()[self.authors] > 1)
        able = able[spread(len(able), _TRIALS)]
        for questioned in able.tolist():
            own = self.authors == self.authors[questioned]
            rest = random.permutation(np.flatnonzero(own & (self.works != self.works[questioned])))
            known = tuple(sorted(rest[: random.integers(_MOST_KNOWN) + 1].tolist()))
            yield Trial(known, questioned, True)
            others = random.permutation(np.flatnonzero(~own))[: max(1, _TRIALS // 2 // len(able))]
            yield from (Trial(known, other, False) for other in others.tolist())


def as_problems(
    source: Source, answers: Values | None = None, *, truth: bool = False
) -> list[Problem]:
    """Read problems from a path, or from pairs of the known texts and the questioned one."""
    if files := as_dataset(source):
        problems = read_problems(files, truth=truth and answers is None)
    else:
        problems = [_as_problem(row, i) for i, row in enumerate(as_rows(source, "pairs"))]
    if answers is not None:
        if len(answers := as_rows(answers, "labels")) != len(problems):
            raise FirthError(
                f"There are {counted(len(problems), 'pair')} and {counted(len(answers), 'label')}."
            )
        if odd := [answer for answer in answers if str(answer).lower() not in ANSWERS]:
            raise FirthError(
                f"A pair has the label {quote(odd[0])}. Give True for one author, False for two."
            )
        problems = [
            replace(p, same=ANSWERS[str(a).lower()]) for p, a in zip(problems, answers, strict=True)
        ]
    if truth and (not problems or any(problem.same is None for problem in problems)):
        raise FirthError("Give some pairs, and for each whether one author wrote both.")
    return problems


def is_pair(row: object) -> bool:
    return isinstance(row, Problem) or (isinstance(row, list | tuple) and len(row) == 2)


def _as_problem(row: Any, index: int) -> Problem:
    if isinstance(row, Problem):
        return row
    if not is_pair(row):
        raise FirthError(
            f"Pair {index} is {quote(row)}. Give each as (known, questioned), where known is a "
            "text or a list of them."
        )
    known, questioned = row
    if isinstance(known, str) or known is None:
        known = [as_document(known, index, f"known text {index}")]
    questioned = as_document(questioned, index, f"questioned text {index}")
    return Problem(str(index), tuple(as_documents(known)), questioned)
