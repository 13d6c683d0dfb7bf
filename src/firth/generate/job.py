"""The job of a language model: continuing prompts, and perplexity."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from firth.core.display import displayed
from firth.core.errors import FirthError, flag
from firth.core.model import Facts
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.data.io.files import STDIN
from firth.encode.search import SimilarWords
from firth.job.blocks import Block, TextTable, held_out_perplexity, kept_epoch
from firth.job.escaping import cell, safe
from firth.job.results import Batch
from firth.job.verbs import Evaluate, Job, Output, Predict, Train, report_option

if TYPE_CHECKING:
    from firth.generate.language import LanguageModel


@displayed
class Continuation(NamedTuple):
    continuation: str
    completed: str  # the prompt, and then the continuation


class TrainLanguageModel(Train):
    def summary(self, saved: str, facts: Facts) -> list[Block]:
        size = f"{facts['vocabulary']:,} different {facts['options']['units']}"
        return [f"{saved}: {size}.", held_out_perplexity(facts, "lines"), *kept_epoch(facts)]


class Continue(Predict["LanguageModel", Continuation]):
    """Continue each line of a text file or row of a table, or of standard input, to its end."""

    prompt: tuple[str, ...] = option((), "Continue this, instead of INPUTS.", served=False)
    length: int = option(200, "Most words or characters to add.", least=1, most_served=2000)
    temperature: float = option(
        0.7,
        "0 takes the likeliest each time; 1 draws from the model as it is.",
        least=0,
        most_served=100,
    )
    seed: int = option(0, "Seed of every random choice.", least=0, most_served=2**53 - 1)

    @property
    def invitation(self) -> str | None:
        return None if self.prompt else "Type the start of a line;"

    @property
    def tabular(self) -> bool:
        return not self.prompt

    def read(self, model: "LanguageModel", data: Dataset) -> Iterator[Batch[Continuation]]:
        if not self.prompt:
            return super().read(model, data)
        if list(data.paths) != [STDIN]:
            raise FirthError(f"Give {flag('prompt')} or a file of prompts, not both.")
        return iter([Batch.of({}, self.prompt)])

    def answer(self, model: "LanguageModel", inputs: Sequence[str]) -> list[Continuation]:
        added = model.predict(
            inputs, length=self.length, temperature=self.temperature, seed=self.seed
        )
        return [
            Continuation(more, prompt + more) for prompt, more in zip(inputs, added, strict=True)
        ]

    def cells(self, result: Continuation) -> Facts:
        return {"completed": result.completed}

    def lines(self, batch: Batch[Continuation]) -> Iterable[str]:
        return map(safe if self.prompt else cell, (result.completed for result in batch.results))


class Perplexity(Evaluate["LanguageModel"]):
    """Give a language model's perplexity and bits per character on some text."""

    report: Output = report_option("Also write the figures and loss curves as a page.")

    def blocks(self, figures: Facts) -> list[Block]:
        count = f"{figures['count']:,}, with line ends; {figures['unknown']:,} unknown"
        rows = [(figures["units"], count), ("perplexity", f"{figures['perplexity']:.2f}")]
        rows.append(("bits per character", f"{figures['bits_per_character']:.3f}"))
        return [TextTable(None, rows)]


JOB = Job(
    TrainLanguageModel,
    Continue,
    Perplexity,
    similar=SimilarWords,
    view=Path(__file__).with_name("view.js"),
    prompts=("The start of a line",),
)
