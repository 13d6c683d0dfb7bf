"""`cove`: a translator, whose encoder's states are the vectors."""

import os
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, ClassVar, Self

import numpy as np

from firth import nn
from firth.core import progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, warn
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.data.readers.parallel import parallel_text
from firth.data.readers.texts import as_texts
from firth.encode.recurrent.base import LONGEST, TrainedEncoder
from firth.nn.embedded import EmbeddedModel
from firth.text.prose import Style, joined
from firth.text.sequences import rows_of_tokens, sorted_batches
from firth.text.units import Units
from firth.text.words import Words

_MOST_BEAM = 64
_HYPOTHESES_AT_ONCE = 256


class CoVe(EmbeddedModel, TrainedEncoder):
    """An LSTM translator with attention, whose encoder gives vectors (McCann et al. 2017)."""

    kind = "cove"

    dim: int | None = option(
        None, "Length of each embedding; that of the vectors, if given.", least=1, most=4096
    )
    layers: int = option(2, "LSTM layers of the encoder.", least=1, most=8)
    dropout: float = option(0.2, "Share of features dropped in training.", least=0, most=0.9)
    batch_size: int = option(64, "Sentence pairs in a training step.", least=1)
    clip: float = option(1.0, "Largest norm of a step's gradient.", above=0)
    rate: float = option(0.004, "Learning rate at the start.", above=0)

    _presets: ClassVar = {
        "cpu": {"dim": 128, "hidden": 128, "negatives": 1024, "max_features": 30_000},
        "paper": {"dim": 300, "hidden": 300, "negatives": 50_000, "max_features": 50_000},
    }
    _usual_epochs, _usual_words = 6, 10_000_000

    def fit(
        self,
        sources: Any,
        targets: Any = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on texts and their translations: two lists, two files of lines, or one table.

        `checkpoint` is a file that holds the state after each epoch.
        """
        self._begin_fit()
        saved, languages = Checkpoint(checkpoint, resume), parallel_text(sources, targets)
        model, style = self._settled(languages[0])
        model.dim = model.dim if self.vectors is None else self.vectors.dim
        styles = style, Style.of(languages[1], self.tokens, self.lowercase)
        split = _usable(
            *([s.words(line) for line in lines] for s, lines in zip(styles, languages, strict=True))
        )
        read, written = map(Words.of, split)
        given = self._given_words(style.tokenizer)
        model._units = model._vocabulary(read, rows_of_tokens(read.offsets), style, given)
        model._targets = model._vocabulary(written, rows_of_tokens(written.offsets), styles[1])
        data = nn.translation.Pairs(model._inputs(read), written.numbered(model._targets))
        model._learn(data, data.targets, len(model._targets), np.arange(len(split[0])), saved)
        return self._adopt(model, split[0])

    def predict(self, texts: Any, *, beam: int = 4) -> list[str]:
        """Each text's translation, a sentence at a time. For an unknown word it copies one."""
        if not 1 <= beam <= _MOST_BEAM:
            raise FirthError(f"beam must be from 1 to {_MOST_BEAM}; got {beam}.")
        model = self._as_trained()
        split = [
            [s[at : at + LONGEST] for s in model._split(text) for at in range(0, len(s), LONGEST)]
            for text in as_texts(texts, self)
        ]
        translations, tokenized = (
            model._translate([*chain(*split)], beam),
            self._targets.tokenizer.spaces_only,
        )
        return [joined([*chain(*islice(translations, len(parts)))], tokenized) for parts in split]

    def bleu(self, sources: Any, targets: Any = None, *, beam: int = 4) -> dict[str, Any]:
        """sacreBLEU's scores for its translations of parallel text, given as for `fit`."""
        from sacrebleu.metrics import BLEU, CHRF

        sources, references = parallel_text(sources, targets)
        translations, tokenizer = self.predict(sources, beam=beam), self._targets.tokenizer
        # References that are tokenized already are not split again.
        tokenize = "none" if Style.of(references).tokenized else "13a"
        if sum(len(text.split()) for text in references) < sum(map(len, references)) / 15:
            tokenize = "char"  # a script without spaces
        metric = BLEU(lowercase=tokenizer.lowercase, force=True, tokenize=tokenize)
        return {
            "bleu": metric.corpus_score(translations, [references]).score,
            "chrf": CHRF(lowercase=tokenizer.lowercase)
            .corpus_score(translations, [references])
            .score,
            "signature": str(metric.get_signature()),
            "sentences": len(sources),
        }

    @property
    def _shape(self) -> tuple[int, int]:
        self._require_fitted()
        return 1, self._trained["dim"] + 2 * self._trained["hidden"]

    def _whitened(self, means: np.ndarray) -> np.ndarray:
        """Leave the vectors as they are, which is how they were measured and saved."""
        return means

    def _translate(self, sentences: list[list[str]], beam: int) -> Iterator[list[str]]:
        data, words = self._inputs(Words.of(sentences)), self._targets.words
        names, hidden = words.names, np.flatnonzero(words.hidden) + 1
        translations: list[list[str]] = [[] for _ in sentences]
        batches = sorted_batches(data.lengths, np.arange(len(data)), _HYPOTHESES_AT_ONCE // beam)
        with (
            self._scoring() as network,
            progress.task("translating", len(data), "sentences") as advance,
        ):
            for rows in batches:
                batch = nn.runtime.placed(data.padded(rows), nn.runtime.device_of(network))
                written = network.translate(batch, beam, hidden.tolist())
                for row, ids in zip(rows.tolist(), written, strict=True):
                    translations[row] = [names[i - 1] if i > 0 else sentences[row][-i] for i in ids]
                advance(len(rows))
        return iter(translations)

    def _start(self, network: Any, inputs: Any) -> list[np.ndarray]:
        return [inputs.sources.ids, *super()._start(network, inputs.sources)]

    def _build(self) -> Any:
        embed = nn.blocks.Embed(len(self._units), self._dim(), self.dropout, spread=0.1)
        sizes = len(self._targets), self.hidden or 1, self.layers
        return nn.translation.Translator(embed, *sizes, self.dropout)

    def _state(self) -> State:
        return super()._state() | {"targets": self._targets.state()}

    def _restore(self, state: State) -> None:
        self._targets = Units.restore(state["targets"])
        require(self._targets.words and not self._targets.ngrams, "its units are not single")
        super()._restore(state)


def _usable(sources: list[list[str]], targets: list[list[str]]) -> list[list[list[str]]]:
    pairs = list(zip(sources, targets, strict=True))
    kept = [pair for pair in pairs if all(0 < len(side) <= LONGEST for side in pair)]
    fault = f"a side that is empty or has over {LONGEST} words"
    if not kept:
        raise FirthError(f"Every pair has {fault}. Give a sentence on each line.")
    if len(kept) < len(pairs):
        warn(f"Left out {len(pairs) - len(kept):,} of {counted(len(pairs), 'pair')}, with {fault}.")
    return list(map(list, zip(*kept, strict=True)))
