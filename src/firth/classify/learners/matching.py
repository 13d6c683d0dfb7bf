"""Making the scorer of `zero-shot`, from labels' descriptions and examples."""

import re
from dataclasses import replace

import numpy as np

from firth.classify.calibration import as_scores
from firth.classify.inputs import Inputs
from firth.classify.labels import Labels
from firth.classify.learners.heads import prototypes
from firth.classify.learners.off_topic import OFF_TOPIC
from firth.classify.learners.transformer import PretrainedModel, max_length_option
from firth.classify.scorer import Scorer
from firth.classify.scorers.combined import Nearest
from firth.classify.scorers.encoded import EncodedScorer, Head, Reader, common_words
from firth.core.errors import FirthError
from firth.core.strings import Strings
from firth.data.readers.descriptions import Described
from firth.pretrained.finetuning import TOPICAL
from firth.text.vocabulary import LEAST_ROWS
from firth.vectors.search import unit

_CATCH_ALL = re.compile(
    r"(all |an?y ?|every ?|some ?)?(others?|thing else|else)( topics?| issues?| requests?)?"
    r"|none( of (these|them|the above))?|misc(ellaneous)?|unknown|unrelated|irrelevant"
    r"|off topic|out of scope|oos|otros?|outros?|autres?|altro|andere|sonstiges?|overig|其他|その他"
)
_CAUGHT = 0.85  # the share of off-topic texts that a catch-all label is set to take
_KEPT_OUT = 0.95  # of adapting, since one that gets in draws a label toward all its like


class Matching(PretrainedModel):
    kind = "zero-shot"

    max_length: int = max_length_option()

    def scorer(
        self, described: list[Described], labels: Labels, pool: list[str], others: list[str]
    ) -> tuple[Scorer, int]:
        """Make a prototype of each description, adapted to a `pool`. Count the cut texts too.

        `others` only help to choose a base for the language.
        """
        self._begin_fit()
        rest = next((label for label in described if _is_catch_all(label.name)), None)
        described = [x for x in described if x.examples or not _is_catch_all(x.name)]
        if not described:
            raise FirthError("No label says what it is for. Give some beside 'other'.")
        names = [label.description for label in described]
        examples = [text for label in described for text in label.examples]
        texts = names + examples + pool
        base, reader = (
            self._stored(self._open_base(texts + others, TOPICAL)),
            Reader(Inputs(), self.max_length),
        )
        self._check_coverage(base, windows := reader.windows(base, texts))
        anchors, adapting = np.split(base.vectors(windows), [len(names)])
        owners = np.repeat(np.arange(len(names)), [len(label.examples) for label in described])
        np.add.at(anchors, owners, adapting[: len(examples)])
        anchors, columns = unit(anchors), [labels.column(label.name) for label in described]
        if rest is None:
            head = prototypes(anchors, adapting)
        else:
            head = _with_catch_all(anchors, adapting, base.vectors(base.pieces.windows(OFF_TOPIC)))
            columns.append(labels.column(rest.name))
        words = Strings.of(dict.fromkeys([*common_words(names * LEAST_ROWS), *common_words(pool)]))
        merged = len(columns) > len(labels.values)
        head = _in_order(head, np.argsort(np.array(columns), kind="stable"), len(columns) == 2)
        scorer = EncodedScorer(reader, base, head, words)
        cut = reader.warn_of_cuts(windows, len(texts))
        return Nearest(scorer, np.sort(np.array(columns, np.int32))) if merged else scorer, cut


def _is_catch_all(name: object) -> bool:
    return bool(_CATCH_ALL.fullmatch(" ".join(re.split(r"[\W_]+", str(name).lower())).strip()))


def _with_catch_all(anchors: np.ndarray, pool: np.ndarray, off_topic: np.ndarray) -> Head:
    """Add a last score that is constant, and that most off-topic texts have no score above."""

    def bar(head: Head, share: float) -> float:
        return float(np.quantile(head.scores(off_topic).max(axis=1), share))

    head = prototypes(anchors, pool[:0])
    pool = pool[head.scores(pool).max(axis=1) > bar(head, _KEPT_OUT)]
    head = prototypes(anchors, pool if len(anchors) > 1 else pool[:0])
    weights = np.pad(head.weights, [(0, 0), (0, 1)])
    return replace(head, weights=weights, biases=np.append(head.biases, bar(head, _CAUGHT)))


def _in_order(head: Head, order: np.ndarray, binary: bool) -> Head:
    weights, [biases] = (
        as_scores(part[:, order], 1 if binary else len(order))
        for part in (head.weights, head.biases[None])
    )
    return replace(head, weights=np.ascontiguousarray(weights, np.float32), biases=biases)
