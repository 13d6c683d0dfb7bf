"""Which sentences to annotate next, with a tagger's spans filled in for a person to correct."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from firth.classify import picking
from firth.core import progress
from firth.core.errors import FirthError, counted, flag, warn
from firth.core.model import Facts
from firth.core.options import option
from firth.core.output import Kind
from firth.core.strings import offsets_of
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.io.files import PathLike
from firth.data.readers.texts import as_rows
from firth.data.types import Source
from firth.job.results import Batch, text_file
from firth.job.verbs import Output, Predict, output_option, table_with, top_option
from firth.tag.examples import fingerprints
from firth.tag.reading import runs_to_tag
from firth.tag.results import Entity, Texts
from firth.tag.tagger import Tagger

_TASKS = Kind("a file of sentences that firth picked")
_MOST_TAGGED = 50_000  # sentences, drawn at random from more


@dataclass
class SuggestedSentence:
    index: int  # of the text that it is from, among all those given
    text: str
    entities: list[Entity]  # the model's guesses, at offsets in the sentence


class SuggestSentences(Predict[Tagger, SuggestedSentence]):
    """Pick the sentences to annotate next: those that a tagger is unsure of, and unlike each other.

    The model's spans are filled in. Correct them in doccano or Label Studio, and give the export to
    `firth train` along with the earlier sentences, which are never picked.
    """

    output: Output = output_option("Write .jsonl for doccano, or .json for Label Studio.")
    top_k: int = top_option(20, "How many sentences to pick.")
    seed: int = option(0, "Seed of every random choice.", least=0)

    usage, reads, distributed = "FILE [TEXTS]...", table_with("text", "id"), False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output and files.suffix(self.output) not in (".json", ".jsonl"):
            raise FirthError(
                f"Spans need offsets, so end {flag('output')} in .jsonl for doccano, or in .json "
                "for Label Studio."
            )

    @property
    def tabular(self) -> bool:
        return False

    @property
    def writes(self) -> Kind:
        return _TASKS

    def accept(self, model: Tagger, texts: Source) -> Sequence[Any]:
        return as_rows(texts, "texts")

    def batches(self, model: Tagger, data: Dataset) -> Iterator[Batch[SuggestedSentence]]:
        runs = list(runs_to_tag(model._remembering(data), model._tagset.tags))
        results = self.answer(model, [row for run in runs for row in run.inputs])
        batch: Batch[SuggestedSentence] = Batch.of({}, [result.text for result in results])
        batch.results = results
        yield batch

    def answer(self, model: Tagger, inputs: Sequence[Any]) -> list[SuggestedSentence]:
        """Pick the sentences, the most useful first."""
        from firth.classify.features.latent import latent_vectors

        model._require_fitted()
        model._require_spans("`suggest`")
        cut, random = Texts(inputs, model._lexicon), np.random.default_rng(self.seed)
        rows = random.permutation(self._new(model, cut.sentences))[:_MOST_TAGGED]
        found = model._found([cut.sentences[i] for i in rows])
        doubts = np.minimum(found.chances, 1 - found.chances)
        np.add.at(doubts, found.spans.starts, 1 - found.probabilities)
        # A long sentence has more to doubt, but takes longer to annotate.
        doubts = np.add.reduceat(doubts, found.offsets[:-1]) / np.diff(found.offsets) ** 0.5 + 1e-3
        pool = picking.candidates(doubts, max(picking.MOST_CANDIDATES, self.top_k), random)
        vectors = latent_vectors([" ".join(cut.sentences[i]) for i in rows[pool]], self.seed)
        chosen = rows[pool[picking.covering(vectors, doubts[pool], vectors[:0], self.top_k)]]
        firsts = offsets_of([len(words) for words in cut.sentences])
        owners = (np.searchsorted(cut.firsts, firsts[chosen], "right") - 1).tolist()
        texts = [
            cut.texts[owner][cut.offsets[firsts[i]][0] : cut.offsets[firsts[i + 1] - 1][1]]
            for owner, i in zip(owners, chosen, strict=True)
        ]
        entities = [tagged.entities for tagged in model.tag(texts)]
        return list(map(SuggestedSentence, owners, texts, entities))

    def _new(self, model: Tagger, sentences: list[list[str]]) -> np.ndarray:
        """Find one of each sentence that has a word, and that the model was not trained on."""
        hashes, firsts = np.unique(fingerprints(sentences), return_index=True)
        new = firsts[~np.isin(hashes, model._fingerprints)].tolist()
        if not (rows := [i for i in sorted(new) if any(map(str.isalnum, "".join(sentences[i])))]):
            raise FirthError("Every sentence is empty or was trained on. Give some new texts.")
        if len(rows) < self.top_k:
            warn(f"There are only {counted(len(rows), 'new sentence')} to pick from.")
        progress.note(f"Picking from {counted(len(rows), 'new sentence')}.")
        return np.array(rows)

    def record(self, result: SuggestedSentence) -> Facts:
        """Write a sentence as doccano imports it, which counts offsets in UTF-16 units."""

        def units(at: int) -> int:
            return len(result.text[:at].encode("utf-16-le", "surrogatepass")) // 2

        spans = [[units(x.start), units(x.end), x.label] for x in result.entities]
        return {"text": result.text, "label": spans}

    def lines(self, batch: Batch[SuggestedSentence]) -> Iterable[str]:
        return self.json_lines(batch)

    def write(self, batches: Iterable[Batch[SuggestedSentence]], path: PathLike) -> int:
        (batch,) = batches
        with text_file(path, _TASKS) as file:
            if files.suffix(path) == ".json":
                json.dump(list(map(_task, batch.results)), file, indent=1)
            else:
                file.writelines(f"{line}\n" for line in self.json_lines(batch))
        return len(batch.results)


def _task(sentence: SuggestedSentence) -> Facts:
    """Write a sentence as Label Studio imports it, with the names of its own template's tags."""
    results = [
        {
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "score": x.probability,
            "value": {"start": x.start, "end": x.end, "text": x.text, "labels": [x.label]},
        }
        for x in sentence.entities
    ]
    prediction = {"model_version": "firth", "result": results}
    return {"data": {"text": sentence.text}, "predictions": [prediction]}
