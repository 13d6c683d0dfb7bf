"""What the verbs of classifiers and regressors share: what a row is, and what is monitored."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from firth.classify.classifier import Classifier
from firth.classify.diagnostics.familiarity import Words
from firth.classify.estimator import Estimator
from firth.core.model import Facts
from firth.data.io import files
from firth.data.io.decoding import read_text
from firth.data.readers.texts import as_rows
from firth.data.types import Source
from firth.job.doubts import UNFAMILIAR
from firth.job.verbs import Measure, Route

M = TypeVar("M", bound=Estimator)

VIEW = Path(__file__).with_name("view.js")
INPUTS = "texts", "fields", "pair"  # the options of `Layout` that name a row's columns


class OfRows(Route[M]):
    """An input is a text; a list of symbols, or those in one string; or a value for each column."""

    @classmethod
    def text_type(cls, model: M) -> object:
        if not model._inputs.plain:
            return list[str | float | bool | None] | dict[str, Any]
        return str | list[str] if model._inputs.symbols else str

    @classmethod
    def prompts(cls, model: M) -> Sequence[str]:
        inputs = model._inputs
        return () if inputs.plain else inputs.names

    @classmethod
    def samples(cls, model: M) -> Sequence[Any]:
        if width := model._inputs.symbols or len(cls.prompts(model)):
            return [["a"] * width]
        return super().samples(model)

    @classmethod
    def takes_blanks(cls, model: M) -> bool:
        return not (model._inputs.pair or model._inputs.symbols)

    def accept(self, model: M, texts: Source) -> Sequence[Any]:
        if not model._inputs.plain or hasattr(texts, "columns"):
            return model._accepted(texts)
        rows, width = as_rows(texts, "texts"), model._inputs.symbols
        return [_symbols(r, width) if isinstance(r, str) else r for r in rows] if width else rows

    def row_in(self, model: M, words: list[str]) -> Any:
        """Make a row of the command's arguments."""
        given: str | list[str] = " ".join(words)
        width = model._inputs.symbols or len(self.prompts(model))
        if words == [files.STDIN]:
            given = read_text(files.STDIN).removesuffix("\n")
            given = given.split("\t") if self.prompts(model) else given
        elif len(words) == width > 1:
            given = [word.strip() for word in words]
        return self.accept(model, [given])[0]


class Monitored(OfRows[M]):
    """A prediction route, whose counts show drift."""

    def respond(self, model: M, texts: list[Any]) -> list[Facts]:
        replies = super().respond(model, texts)  # type: ignore[safe-super]
        if self.prompts(model):
            return [reply | {"text": given} for reply, given in zip(replies, texts, strict=True)]
        return replies

    @classmethod
    def expected(cls, model: M) -> dict[Measure, float]:
        if (familiar := model._familiarity) is None:
            return {}
        expected = {
            Measure("unfamiliar_share", "Of the held-out rows."): UNFAMILIAR,
            Measure("new_word_share", "Of the held-out rows' words."): familiar.new_words,
        }
        labels = model._labels.values if isinstance(model, Classifier) else ()
        for label, share in zip(labels, familiar.shares.tolist(), strict=False):
            expected[Measure("label_share", "Of the held-out rows.", str(label))] = share
        return expected

    @classmethod
    def measure(cls, model: M, texts: list[Any], replies: list[Any]) -> dict[Measure, float]:
        given = Counter(x for reply in replies for x in reply.get("labels", [reply.get("label")]))
        counts: dict[Measure, float] = {
            Measure("labels", "Answers given.", str(label)): count
            for label, count in given.items()
            if label is not None
        }
        if (familiar := model._familiarity) is None:
            return counts
        new = familiar.find(Words.of(cls().accept(model, texts))) < 0
        shares = [reply["familiarity"] for reply in replies]
        return counts | {
            Measure("familiarity", "The sum over all texts."): sum(shares),
            Measure("unfamiliar", f"Texts with a familiarity under {UNFAMILIAR}."): sum(
                share < UNFAMILIAR for share in shares
            ),
            Measure("words", "Words in the texts."): len(new),
            Measure("new_words", "Words that training never had."): int(new.sum()),
        }


def _symbols(text: str, width: int) -> list[str]:
    """Split a text by whatever gives the right number of symbols."""
    rows = text.split("\t"), text.split(","), text.split()
    return [symbol.strip() for symbol in next((r for r in rows if len(r) == width), rows[-1])]
