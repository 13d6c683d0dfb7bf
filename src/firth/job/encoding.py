"""`encode`: a vector for each text, to a file or in a reply."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from firth.core import workers
from firth.core.errors import FirthError, counted, flag, warn
from firth.core.model import Matrix
from firth.core.options import option
from firth.core.output import Kind, replacing
from firth.data.dataset import Dataset
from firth.data.examples import Examples, examples
from firth.data.io.files import PathLike, Share, name_of
from firth.data.readers.texts import as_texts, read_rows
from firth.data.shares import shared_tables
from firth.job import matrices
from firth.job.outputs import MATRIX
from firth.job.results import Cells
from firth.job.verbs import Route, table_with


class Encode(Route[Any]):
    weighted: bool = option(False, "In a mean of word vectors, let common words count for less.")
    one_hot: bool = option(
        False, "For a bag: texts by tokens by words, padded with zeros.", served=False
    )

    reads = table_with("text", "id")
    distributed, key, merges = True, "vectors", True

    @property
    def writes(self) -> Kind:
        return MATRIX

    def matrix(self, model: Any, texts: list[str]) -> Matrix:
        if self.weighted:
            raise model._unsuited(f"word vectors for {flag('weighted', True)}")
        return model.encode(texts)

    def respond(self, model: Any, texts: list[str]) -> list[Any]:
        return matrices.json_rows(self.matrix(model, texts))

    def write(self, model: Any, data: Dataset, path: PathLike) -> list[int]:
        """Write a vector for each row, and return the shape of what was written."""
        data = data.read_like(model)
        write, shape, empty = matrices.writer_for(path), [0], 0
        if self.one_hot and not (hasattr(model, "one_hot") and write is matrices.dense):
            raise FirthError(
                f"{flag('one_hot', True)} needs a bag, and an output that ends in .npy."
            )

        def parts() -> Iterator[matrices.Part]:
            nonlocal shape, empty
            for cells, matrix in (_one_hot if self.one_hot else self._parts)(model, data):
                shape = [shape[0] + matrix.shape[0], *matrix.shape[1:]]
                empty += int(np.sum((matrix != 0).sum(axis=(1, 2) if self.one_hot else 1) == 0))
                yield cells, matrix
            if not shape[0]:
                raise FirthError(f"{data.paths[0]} is empty. Give a file with a text on each line.")

        with replacing(path, MATRIX) as draft, draft.open("wb") as stream:
            write(stream, parts())
        if empty:
            warn(f"No known word in {counted(empty, 'text')}, whose rows are zero.")
        return shape

    def _parts(self, model: Any, data: Dataset) -> Iterator[matrices.Part]:
        if shares := shared_tables(data):
            return _renumbered(workers.results(self._of_share, model, ((s, s) for s in shares)))
        runs = (examples(*run, labels=False) for run in read_rows(data))
        jobs = ((_origins(run), run.texts) for run in runs if run.texts)
        return workers.results(self.matrix, model, jobs)

    def _of_share(self, model: Any, share: Dataset) -> list[matrices.Part]:
        return list(self._parts(model, share))


def _renumbered(done: Iterable[tuple[Dataset, list[matrices.Part]]]) -> Iterator[matrices.Part]:
    """A folder's rows are counted through all its parts, as on one machine."""
    rows: Counter[str] = Counter()
    for share, parts in done:
        [path] = share.paths
        for cells, matrix in parts:
            if isinstance(path, Share) and (folder := path.folder):
                names = [folder if name == name_of(path) else name for name in cells["path"]]
                first, rows[folder] = rows[folder] + 1, rows[folder] + len(names)
                cells |= {"path": names, "row": list(range(first, rows[folder] + 1))}
            yield cells, matrix


def _origins(run: Examples) -> Cells:
    return {
        "id": run.extras.get("id", [None] * len(run.texts)),
        "path": run.extras.get("path", [name for name, _ in run.places]),
        "row": [row for _, row in run.places],
    }


def _one_hot(bag: Any, data: Dataset) -> Iterator[matrices.Part]:
    """Encode all the texts at once, since every one is padded to the longest."""
    if sequences := bag.one_hot(as_texts(data)):
        shape = (len(sequences), max(s.shape[0] for s in sequences), sequences[0].shape[1])
        remedy = f"Train the bag with {flag('max_features')}, or give fewer texts."
        matrices.check_size(shape, 1, remedy)
        array = np.zeros(shape, np.int8)
        for rows, sequence in zip(array, sequences, strict=True):
            rows[sequence.nonzero()] = sequence.data
        yield {}, array
