"""`encoder`: a pretrained encoder, fine-tuned on the user's own pairs of texts."""

import os
from typing import Self

import numpy as np

from firth import nn
from firth.core import progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, warn
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.data.types import Source, Values
from firth.encode.pairs import Pairs
from firth.encode.pretrained import TransformerEncoder
from firth.metrics.scores import spearman
from firth.pretrained.backends import Backend, GraphBackend
from firth.pretrained.finetuning import TOPICAL, FineTuned, FineTuning, Plan
from firth.pretrained.pieces import Windows
from firth.pretrained.pipeline import Role
from firth.pretrained.transformer import Transformer
from firth.vectors.search import nearest, unit

_LEAST_TEXTS = 10  # different first texts, of which some are held out
_MOST_HELD_OUT, _MOST_SEARCHED, _RANKS = 1000, 5000, 10
_BATCH = 32


class FineTunedEncoder(FineTuned, TransformerEncoder):
    """Fine-tunes an encoder on scored or matching pairs, and keeps the base if that is better."""

    kind = "encoder"

    batch_size: int | None = option(
        None,
        "Pairs in a step, which are each other's negatives; if not set, 32.",
        least=2,
        group="training",
    )

    def fit(
        self,
        pairs: Source,
        scores: Values | None = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on a table, or on pairs of texts. Without `scores`, the two of each pair match.

        A matching pair may have a third text, which the first does not match.
        """
        self._begin_fit()
        data = Pairs.of(pairs, scores)
        held = _held(data, self.seed)
        base = self._open_base([text for row in data.rows for text in row], TOPICAL)
        deadline, stored = self._deadline(), self._stored(base)
        roles: list[Role] = ["query", "document"] if data.scores is None else ["text", "text"]
        readers = [base.for_role(role) for role in roles]
        windows, numbers = _read(readers, data)
        self._check_coverage(base, windows)
        rows, others = np.flatnonzero(~held), np.flatnonzero(held)
        plan = self._plan_for(base, windows, numbers[rows])
        run = FineTuning(self, base, stored, windows, plan)
        objective = nn.similarity.PairLearning(
            run.inputs, numbers, data.scores, rows, others, plan.batch_size
        )
        before = self._judged(stored, data, held)
        with run.top() as top:
            network = nn.similarity.TextEncoder(top, [reader.pooling for reader in readers])
            identity = [numbers, held, np.zeros(0) if data.scores is None else data.scores]
            scored = np.unique(numbers[others, :2] if data.scores is not None else numbers[:, 1])
            saved = Checkpoint(checkpoint, resume)
            self.history_ = run.train(network, objective, scored, saved, identity, deadline)
            after = self._judged(run.tuned(top), data, held)
            if tuned := after["score"] > before["score"]:
                run.last_pass(network, objective, others)
            self._transformer = run.tuned(top) if tuned else stored
        if not tuned:
            warn("Fine-tuning did not improve on the base, so the base is kept. Try more pairs.")
        outcome = {"before": before["score"], "after": after.pop("score"), "tuned": tuned}
        self.held_out_: Facts = after | outcome
        self._pairs = len(data.rows)
        return self._end_fit(base=base.name, **plan._asdict())

    def describe(self) -> Facts:
        facts = super().describe() | self._transformer.facts() | {"dim": self._transformer.dim}
        return facts | {"pairs": self._pairs, "held_out": self.held_out_, "history": self.history_}

    def _prompt_for(self, base: Transformer) -> str | None:
        return self.prompt

    def _plan_for(self, base: Transformer, windows: Windows, pairs: np.ndarray) -> Plan:
        """Plan as for a classifier, with larger batches and smaller steps, which forget less."""
        lengths = (windows.tokens.lengths[pairs] * (pairs >= 0)).sum(axis=1)
        plan = self._with(batch_size=self.batch_size or _BATCH)._plan(base, lengths, epochs=2)
        return plan._replace(rate=self.rate or plan.rate / 2)

    def _judged(self, transformer: Transformer, data: Pairs, held: np.ndarray) -> Facts:
        """Score the held-out pairs, with the encoder as it would be saved."""

        def encode(texts: list[str], role: Role) -> np.ndarray:
            return unit(GraphBackend(transformer.for_role(role)).encode(texts))

        rows = [data.rows[i] for i in np.flatnonzero(held)]
        if data.scores is not None:
            left, right = (encode([row[side] for row in rows], "text") for side in (0, 1))
            score = spearman((left * right).sum(axis=1), data.scores[held])
            return {"measure": "spearman", "rows": len(rows), "score": score or 0.0}
        wanted: dict[str, set[str]] = {}
        for query, document, *_ in rows:
            wanted.setdefault(query, set()).add(document)
        texts = list(dict.fromkeys(text for row in rows + data.rows for text in row[1:] if text))
        texts = texts[: max(_MOST_SEARCHED, 2 * len(rows))]
        found = nearest(encode(texts, "document"), encode(list(wanted), "query"), _RANKS)[0]
        discounts = 1 / np.log2(np.arange(found.shape[1]) + 2)
        gains = [
            discounts @ [texts[i] in own for i in ranking] / discounts[: len(own)].sum()
            for own, ranking in zip(wanted.values(), found, strict=True)
        ]
        return {"measure": "ndcg_at_10", "rows": len(wanted), "score": float(np.mean(gains))}

    @property
    def _sizes(self) -> tuple[int, int]:
        self._require_fitted()
        return self._transformer.dim, self._transformer.width

    def _backend(self) -> Backend:
        return GraphBackend(self._transformer.for_role(self._role).on(self.threads, self.device))

    def _state(self) -> State:
        facts = {"pairs": self._pairs, "held_out": self.held_out_, "history": self.history_}
        return facts | {"transformer": self._transformer.state()}

    def _restore(self, state: State) -> None:
        self._transformer, self._pairs = (
            Transformer.restore(state["transformer"]),
            int(state["pairs"]),
        )
        self.held_out_, self.history_ = dict(state["held_out"]), list(state["history"])


def _held(data: Pairs, seed: int) -> np.ndarray:
    """Hold out all the pairs of some first texts, so that no query is learned and then scored."""
    _, groups = np.unique(
        np.array([row[0].casefold() for row in data.rows], object), return_inverse=True
    )
    if (count := int(groups.max(initial=-1)) + 1) < _LEAST_TEXTS:
        raise FirthError(
            f"The pairs have {counted(count, 'different first text')}. Give {_LEAST_TEXTS} at "
            "least; a thousand pairs or more are better."
        )
    size = min(count // (5 if count < 2000 else 10), _MOST_HELD_OUT)
    return np.random.default_rng(seed).permutation(count)[groups] < size


def _read(readers: list[Transformer], data: Pairs) -> tuple[Windows, np.ndarray]:
    """Make one window of each distinct text, and number each pair's texts; -1 is no text."""
    numbers, cut = np.full((len(data.rows), 3), -1), []
    windows: list[np.ndarray] = []
    for reader, columns in zip(readers, ([0], [1, 2]), strict=True):
        cells = [
            (i, c) for i, row in enumerate(data.rows) for c in columns if "".join(row[c : c + 1])
        ]
        texts = {
            t: n
            for n, t in enumerate(dict.fromkeys(data.rows[i][c] for i, c in cells), len(windows))
        }
        for i, column in cells:
            numbers[i, column] = texts[data.rows[i][column]]
        own = reader.pieces.windows(list(texts), reader.pieces.longest - reader.pieces.overhead)
        table = np.column_stack([own.tokens.ids, own.spans])
        windows += [table[slice(*own.tokens.offsets[w : w + 2])] for w in own.firsts[:-1]]
        cut += own.cut.tolist()
    if any(cut):
        long = counted(sum(cut), "long text")
        progress.note(f"Learning from the first {readers[0].pieces.longest} tokens of {long}.")
    return Windows.joined(windows, np.arange(len(windows)), np.array(cut)), numbers
