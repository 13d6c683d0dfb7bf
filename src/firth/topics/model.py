"""`topics`: a classifier whose classes are found in the texts."""

from dataclasses import asdict, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from firth.classify.abstention import Abstention
from firth.classify.calibration import Calibration
from firth.classify.classifier import Classifier
from firth.classify.diagnostics.audit import fingerprints
from firth.classify.diagnostics.familiarity import Words
from firth.classify.diagnostics.themes import Topic, topics_of
from firth.classify.inputs import Inputs, roles_in
from firth.classify.labels import Labels, label_rows
from firth.classify.learner import Learner, OptionsOf
from firth.classify.scorers.combined import Trimmed
from firth.classify.target import Classes
from firth.classify.task import Task
from firth.classify.training import train
from firth.core import progress
from firth.core.errors import FirthError, counted, flag, warn
from firth.core.model import Facts
from firth.core.options import option
from firth.data.examples import Examples
from firth.data.io.files import PathLike
from firth.data.readers.texts import as_rows, named_files, read_inputs
from firth.data.times import times_in
from firth.data.types import Source, Values
from firth.job.results import check_table_path, write_records
from firth.text.boilerplate import Boilerplate
from firth.topics.finding import Discriminant, Embedding
from firth.vectors.communities import clusters, merged

_LEAST_TEXTS, _MOST_CLUSTERED = 10, 20_000  # that differ
_LEAST_GROUPED = 8  # topics


class TopicModel(Classifier, OptionsOf[Embedding]):
    """Finds the topics of texts that have no labels, and gives any new text one of them."""

    kind = "topics"

    topics: int | None = option(
        None, "How many topics; if not set, as the texts suggest.", least=2, group="usual"
    )

    class_weight: ClassVar[None] = None  # type: ignore[misc]  # both need true labels
    precision: ClassVar[None] = None  # type: ignore[misc]

    _learns: ClassVar = False

    def fit(  # type: ignore[override]
        self,
        texts: Source,
        y: object = None,
        *,
        times: Values | None = None,
        table: PathLike | None = None,
        report: PathLike | None = None,
    ) -> Self:
        """Find the topics of texts, or of a file's lines or rows. `y` is ignored.

        `table` is for a table of the topics, which a person can edit and `zero-shot` takes.
        `report` is for a page about them, which shows how each grows if the texts have `times`.
        """
        self._begin_fit()
        check_table_path(table)
        given = self._read(texts)
        when = self._times(given, times)
        boilerplate = Boilerplate.of(rows := list(map(str, given.texts)))
        bodies = boilerplate.trimmed(rows)
        # In the order of their hashes, so that the order of the rows does not count.
        filled = np.array([any(map(str.isalnum, body)) for body in bodies], bool)
        hashes = fingerprints(bodies)
        distinct, firsts, same = np.unique(hashes, return_index=True, return_inverse=True)
        usable = np.flatnonzero(filled[firsts])
        self._check_size(len(usable))
        sample, rest = np.split(usable, [_MOST_CLUSTERED])
        clustered = [bodies[i] for i in firsts[sample]]
        embedding = Embedding(**{name: getattr(self, name) for name in Embedding._options()})
        vectors, learner = embedding.embedded(clustered)
        labels = self._learn_clusters(clustered, vectors, learner)
        of_distinct = np.full(len(distinct), -1)
        of_distinct[sample] = labels
        of_distinct[rest] = self._likeliest([bodies[i] for i in firsts[rest]])
        found = _named(clustered, vectors, labels, np.bincount(of_distinct[same] + 1)[1:])

        self._scorer = Trimmed(self._scorer, boilerplate)
        self._labels, self.held_out_ = Labels(tuple(topic.name for topic in found), "single"), None
        self._commonest = int(np.argmax([topic.size for topic in found]))
        self._fingerprints = np.zeros(0, np.uint64)  # none has a label that a person gave
        ranked = [asdict(topic) for topic in sorted(found, key=lambda topic: -topic.size)]
        self._facts = {"rows": int(filled.sum()), "columns": given.columns}
        self._facts["topics"] = [topic | {"examples": []} for topic in ranked]
        self._unsaved = {"topics": ranked}
        base = self._scorer.facts().get("base", {}).get("name")
        self._end_fit(method=embedding.resolved_method(), base=base)
        if empty := int((~filled).sum()):
            warn(f"Left out {counted(empty, 'row')} with no words.")
        if table:
            self.write_table(table)
        if report:
            from firth.topics.report import write_report

            write_report(
                report, found, clustered, vectors, labels, of_distinct[same], when, self.seed
            )
        return self

    @property
    def topics_(self) -> list[Topic]:
        """The topics, from the largest down. In a model from a file they have no examples."""
        self._require_learned("topics_")
        return [Topic(**topic) for topic in (self._facts | self._unsaved)["topics"]]

    def write_table(self, path: PathLike) -> None:
        """Write a row for each topic. Rename, merge or delete them, and give it to `zero-shot`."""
        examples = [f"example_{i}" for i in range(1, 6)]
        records = [
            {"name": t.name, "group": t.group, "size": t.size, "words": ", ".join(t.words)}
            | dict.fromkeys(examples, "")
            | {name: text[:1000] for name, text in zip(examples, t.examples, strict=False)}
            for t in self.topics_
        ]
        write_records(path, list(records[0]), records)

    def evaluate(self, texts: Source, labels: Values | None = None, **options: Any) -> Facts:
        """Say how well the topics agree with a file's own labels; or without those, about drift."""
        from sklearn.metrics import adjusted_mutual_info_score

        if labels is None and (table := self._labelled_if_any(texts, self._labels.has)):
            texts, labels = table.texts, table.labels
        if labels is None:
            return super().evaluate(texts, **options)
        rows = self._asked(texts)
        cells = label_rows(labels, len(rows))[0]
        if all(self._labels.has(label) for cell in cells for label in cell or ()):
            return super().evaluate(rows, labels, **options)
        if asked := [name for name, value in options.items() if value]:
            raise FirthError(f"{flag(asked[0])} needs labels that are the topics' names.")
        truth = np.unique([str(cell) for cell in cells if cell is not None], return_inverse=True)[1]
        given = self._likeliest(list(compress(rows, (cell is not None for cell in cells))))
        commonest = sum(np.bincount(truth[given == topic]).max() for topic in np.unique(given))
        agreement = float(adjusted_mutual_info_score(truth, given))
        return {"rows": len(truth), "ami": agreement, "purity": float(commonest / len(truth))}

    def _read(self, source: Source) -> Examples:
        if data := named_files(source):
            parts = list(read_inputs(data))
            given = Examples([text for part in parts for text in part.texts])
            given.places = [place for part in parts for place in part.places]
            given.columns = parts[0].columns if parts else {}
            if data.layout.time:
                given.extras["time"] = [time for part in parts for time in part.extras["time"]]
        else:
            rows: Any = source
            given = Examples(rows, columns=roles_in(rows, (), False))
        self._inputs = Inputs.of(given.columns)
        return replace(given, texts=self._accepted(given.texts))

    def _times(self, given: Examples, times: Values | None) -> tuple[np.ndarray, list[str]] | None:
        """Return each row's time as a number, and as it was written."""
        if (
            cells := given.extras.get("time") if times is None else as_rows(times, "times")
        ) is None:
            return None
        if len(cells) != len(given.texts):
            counts = counted(len(given.texts), "text"), counted(len(cells), "time")
            raise FirthError(f"There are {counts[0]} and {counts[1]}.")
        return times_in(cells, given.place), list(map(str, cells))

    def _check_size(self, texts: int) -> None:
        if texts < max(_LEAST_TEXTS, 2 * (self.topics or 0)):
            wanted = f"{self.topics:,} topics" if self.topics else "topics"
            raise FirthError(
                f"There {'is' if texts == 1 else 'are'} only {counted(texts, 'different text')}, "
                f"too few to find {wanted} in. Give more, or check {flag('text')}."
            )

    def _learn_clusters(
        self, texts: list[str], vectors: np.ndarray, learner: Learner
    ) -> np.ndarray:
        """Cluster the texts, learn to tell the clusters apart, and return the model's answers."""
        progress.note(f"finding the topics of {counted(len(texts), 'different text')}")
        labels, rows = clusters(vectors, self.topics, self.seed), np.arange(len(texts))
        words = Words.distinct(texts)
        while True:
            target = Classes.of(labels, labels.max() + 1)
            task = Task(target, np.ones(len(rows)), rows, self.seed, self.threads, groups=rows)
            training = train(learner, texts, learner.hold_out(task), words)
            self._scorer, self._familiarity = training.fit.scorer, training.familiarity
            self._calibration = Calibration.fit(training.fit.scores, training.task, biased=False)
            if isinstance(learner, Discriminant):  # which need not encode them again
                logits = self._calibration.logits(training.fit.scorer.head.scores(learner.vectors))
                given = logits.argmax(axis=1)
            else:
                given = self._likeliest(texts)
            used, labels = np.unique(given, return_inverse=True)
            if len(used) < 2:
                raise FirthError("The texts are too much alike to have topics. Give more kinds.")
            if len(used) == target.classes:  # or else a topic has lost all its texts to others
                self._abstention = Abstention(0, self.min_familiarity)
                return labels

    def _likeliest(self, rows: list[str]) -> np.ndarray:
        return self._judge(rows).logits.argmax(axis=1)


def _named(
    texts: list[str], vectors: np.ndarray, labels: np.ndarray, sizes: np.ndarray
) -> list[Topic]:
    """Describe each cluster, and if there are many, group them under broader ones."""
    found = [
        replace(t, size=int(n))
        for t, n in zip(topics_of(texts, vectors, labels), sizes, strict=True)
    ]
    if len(found) < _LEAST_GROUPED:
        return found
    broad = merged(vectors, labels, count=round(len(found) ** 0.5))
    groups, group_of = topics_of(texts, vectors, broad), dict(zip(labels, broad, strict=True))
    return [replace(topic, group=groups[group_of[i]].name) for i, topic in enumerate(found)]
