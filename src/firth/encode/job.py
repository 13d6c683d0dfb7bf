"""The jobs of the encoders: their training, and their scores against people's judgements."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from firth.core.display import displayed
from firth.core.errors import counted
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.encode.search import SimilarInContext, SimilarWords
from firth.job.blocks import Block, TextTable, held_out_perplexity, kept_epoch, percent
from firth.job.encoding import Encode
from firth.job.verbs import Evaluate, Job, Predict, Train, table_with
from firth.vectors.evaluate import has_scores

if TYPE_CHECKING:
    from firth.encode.recurrent.cove import CoVe

VIEW = Path(__file__).with_name("view.js")


class EvaluatePairs(Evaluate[Any]):
    def score(self, model: Any, data: Dataset) -> Facts:
        results = [{"file": str(path)} | model.evaluate(path) for path in data.paths]
        return results[0] if len(results) == 1 else {"files": results}

    def blocks(self, figures: Facts) -> list[Block]:
        rows = []
        for file in figures.get("files", [figures]):
            measure = "accuracy" if file["task"] == "analogies" else "spearman"
            score = "-" if file[measure] is None else f"{file[measure]:.3f}"
            covered = f"{percent(file['coverage'])} ({file['covered']:,} of {file['total']:,})"
            rows.append((file["file"], file["task"], f"{measure} {score}", covered))
            if len(sections := file.get("sections", {})) > 1:
                rows += [(f"  {name}", "", f"{share:.3f}", "") for name, share in sections.items()]
        return [TextTable(["file", "task", "score", "coverage"], rows, "<<>")]


class EvaluateVectors(EvaluatePairs):
    """Score vectors on analogies, or on rated pairs of words or sentences."""


class TrainBag(Train):
    def summary(self, saved: str, facts: Facts) -> list[Block]:
        return [f"{saved}: {counted(facts['dim'], 'feature')}."]


class TrainStatic(Train):
    usage = "[CORPUS]..."

    def fit(self, model: type[Model], options: Facts, data: Dataset, **_: object) -> Model:
        return model(**options).fit(data if data.paths else None)

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        sizes = f"{counted(facts['words'], 'word')} and {counted(facts['phrases'], 'phrase')}"
        return [f"{saved}: {sizes}, in {facts['dim']} dimensions."]


class TrainEncoder(Train):
    def summary(self, saved: str, facts: Facts) -> list[Block]:
        size = f"{facts['dim']} dimensions, from {counted(facts['sentences'], 'sentence')}"
        return [f"{saved}: {size}.", held_out_perplexity(facts, "sentences"), *kept_epoch(facts)]


class TrainOnPairs(Train):
    usage, reads = "PAIRS...", table_with("pair", "label")

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        size = f"{facts['dim']} dimensions, from {counted(facts['pairs'], 'pair')}"
        return [f"{saved}: {size}.", self.held_out(facts)]

    @staticmethod
    def held_out(facts: Facts) -> str:
        own = facts["held_out"]
        name, unit = (
            ("Spearman", "pairs") if own["measure"] == "spearman" else ("nDCG@10", "queries")
        )
        return (
            f"Held-out {name} {own['before']:.3f} before and {own['after']:.3f} after, on "
            f"{own['rows']:,} {unit}{'' if own['tuned'] else '; so the base is kept'}."
        )


class EvaluateEncoder(EvaluatePairs):
    """Score an encoder on rated pairs of sentences. On other text, elmo gives its perplexity."""

    def score(self, model: Any, data: Dataset) -> Facts:
        if hasattr(model, "perplexity") and not _are_rated(data):
            return model.perplexity(data)
        return super().score(model, data)

    def blocks(self, figures: Facts) -> list[Block]:
        if "forward_perplexity" not in figures:
            return super().blocks(figures)
        rows = [("words", f"{figures['count']:,}, with ends; {figures['unknown']:,} unknown")]
        for way in ("forward", "backward"):
            rows.append((f"{way} perplexity", f"{figures[f'{way}_perplexity']:.2f}"))
        return [TextTable(None, rows)]


def _are_rated(data: Dataset) -> bool:
    """Whether the files hold pairs of sentences with scores."""
    return not data.layout.text and any(map(has_scores, data.paths))


@displayed
class Translation(NamedTuple):
    translation: str


def _beam_option() -> int:
    return option(4, "Width of the beam search.", least=1, most=64)


class TrainTranslator(TrainEncoder):
    reads = table_with("text", "label")


class Translate(Predict["CoVe", Translation]):
    """Translate each line of a text file or row of a table, or of standard input."""

    beam: int = _beam_option()

    def answer(self, model: "CoVe", inputs: Sequence[str]) -> list[Translation]:
        return list(map(Translation, model.predict(inputs, beam=self.beam)))


class EvaluateTranslator(EvaluatePairs):
    """Give BLEU on sentences and their translations; or score rated pairs of sentences."""

    beam: int = _beam_option()

    reads = TrainTranslator.reads

    def score(self, model: "CoVe", data: Dataset) -> Facts:
        return super().score(model, data) if _are_rated(data) else model.bleu(data, beam=self.beam)

    def blocks(self, figures: Facts) -> list[Block]:
        if "bleu" not in figures:
            return super().blocks(figures)
        rows = [("sentences", f"{figures['sentences']:,}"), ("BLEU", f"{figures['bleu']:.1f}")]
        rows += [("chrF", f"{figures['chrf']:.1f}"), ("signature", figures["signature"])]
        return [TextTable(None, rows)]


BAG = Job(TrainBag, encode=Encode, similar=SimilarWords, view=VIEW)
STATIC = Job(TrainStatic, evaluate=EvaluateVectors, encode=Encode, similar=SimilarWords, view=VIEW)
PRETRAINED = Job(evaluate=EvaluateVectors, encode=Encode, similar=SimilarInContext, view=VIEW)
TUNED = replace(PRETRAINED, train=TrainOnPairs)
CONTEXT = Job(
    TrainEncoder,
    evaluate=EvaluateEncoder,
    encode=Encode,
    similar=SimilarInContext,
    view=VIEW.with_name("nearest.js"),
)
TRANSLATION = Job(
    TrainTranslator, Translate, EvaluateTranslator, encode=Encode, similar=SimilarInContext
)
