"""`survey`: style across a corpus, with no questioned text."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from firth.authorship.common.documents import as_documents, note_read, with_authors
from firth.authorship.common.views import plain
from firth.authorship.survey import stylometry
from firth.authorship.survey.stylometry import Distance
from firth.core.display import displayed
from firth.core.errors import FirthError, counted, flag, listing, warn
from firth.core.model import Facts
from firth.core.options import option
from firth.core.output import make_folder
from firth.data.dataset import Dataset, as_dataset
from firth.data.readers.manuscripts import Document
from firth.data.types import Source, Values
from firth.job.blocks import Block, TextTable, paragraphs
from firth.job.results import check_table_path, write_records
from firth.job.verbs import Output, Study, output_option, report_option, table_with
from firth.text.corpus import read_corpus
from firth.text.tokenizer import Tokenizer

_MOST_TEXTS, _TREES, _ZETA_WORDS, _ZETA_SEGMENT, _MOST_CONTRASTS = 2000, 10, 15, 2000, 30


class _Text(NamedTuple):
    name: str
    author: str
    ids: np.ndarray  # of its words


@displayed
@dataclass(frozen=True)
class Survey:
    """Every field holds plain values, as `--json` shows them."""

    texts: list[Facts]  # each one's name, author and number of words
    words: list[str]  # those that were counted, the commonest first
    distances: list[list[float]]
    tree: list[Facts]  # joins of `nodes`. The texts are the first nodes; each join is the next.
    consensus: list[Facts]  # the same, with the `texts` under each and its `support`
    components: Facts  # each text's `places`, each word's `loadings`, and the `variance` explained
    zeta: list[Facts]
    settings: Facts

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write it as one self-contained page."""
        from firth.report.survey import write_survey

        write_survey(path, self)

    def write_figures(self, folder: str | os.PathLike[str]) -> None:
        """Write each figure as an SVG file."""
        from firth.report.survey import write_figures

        write_figures(Path(folder), self)

    def write_distances(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv, .tsv or .jsonl table with a row and a column for each text."""
        names = ["text", *(text["name"] for text in self.texts)]
        rows = zip(names[1:], self.distances, strict=True)
        write_records(
            path, names, [dict(zip(names, [name, *row], strict=True)) for name, row in rows]
        )


class Surveying(Study):
    """Look at style across a CORPUS: trees, principal components, and each author's own words.

    CORPUS is a folder for each author, a folder of Author_Title.txt files, or a table of text and
    author. Texts need no authors, except for Zeta.
    """

    report: Output = report_option(
        "The page to write.  [default: survey.html, unless another output is named]"
    )
    output: Output = output_option("Write the table of distances, as .csv, .tsv or .jsonl.")
    figures: Output = option(None, "Write each figure there, as an SVG file.", metavar="FOLDER")
    words: int = option(1000, "How many of the commonest words to count.", least=2)
    culling: float = option(
        0, "Count only words that this share of the texts have.", least=0, most=1, metavar="SHARE"
    )
    distance: Distance = option(
        "cosine", "Cosine Delta, Burrows' or Eder's; or on the plain rates."
    )
    sample: int | None = option(None, "Cut each text into samples of so many words.", least=10)
    contrast: tuple[str, ...] = option(
        (), "For Zeta, two authors; if not set, each against the rest.", metavar="A B", arity=2
    )

    usage, reads = "CORPUS...", table_with("problem", "text", "label")

    def run(self, data: Dataset, *, interactive: bool) -> Survey:
        if interactive and not (self.report or self.output or self.figures):
            self.report = "survey.html"
        self.check(data.paths)
        return self.of(with_authors(data, None, lenient=True))

    def of(self, documents: Sequence[Document]) -> Survey:
        check_table_path(self.output)
        if self.figures:
            make_folder(Path(self.figures))
        note_read(documents, "document")
        whole, vocabulary = _read(documents)
        texts = self._sampled(whole)
        rates, words = self._rates(texts, vocabulary)
        sizes = (
            np.linspace(min(100, max(2, len(words) // 10)), len(words), _TREES).round().astype(int)
        )
        trees = [
            stylometry.cluster(stylometry.distances(rates[:, :n], self.distance))
            for n in np.unique(sizes)
        ]
        joins, supports = stylometry.consensus(trees, len(texts))
        agreed = zip(joins, stylometry.branches(joins, len(texts)), supports, strict=True)
        places, loadings, variance = (part.tolist() for part in stylometry.components(rates))
        settings = {name: getattr(self, name) for name in ("culling", "distance", "sample")}
        survey = Survey(
            texts=[{"name": t.name, "author": t.author, "words": len(t.ids)} for t in texts],
            words=words,
            distances=stylometry.distances(rates, self.distance).tolist(),
            tree=[{"nodes": nodes, "height": height} for nodes, height in trees[-1]],
            consensus=[
                {"nodes": nodes, "height": height, "texts": sorted(under), "support": support}
                for (nodes, height), under, support in agreed
            ],
            components={"places": places, "loadings": loadings, "variance": variance},
            zeta=self._zeta(whole, vocabulary),
            settings={
                "words": len(words),
                **settings,
                "consensus_words": np.unique(sizes).tolist(),
            },
        )
        for path, write in (
            (self.report, survey.report),
            (self.output, survey.write_distances),
            (self.figures, survey.write_figures),
        ):
            if path:
                write(path)
        return survey

    def blocks(self, survey: Survey) -> list[Block]:
        authors, branches = defaultdict(list), [branch["texts"] for branch in survey.consensus]
        for i, text in enumerate(survey.texts):
            authors[text["author"]].append(i)
        own = {
            line["author"]: ", ".join(x["word"] for x in line["preferred"][:6])
            for line in survey.zeta
        }
        rows = [
            (
                name,
                len(texts),
                "" if len(texts) < 2 else "yes" if texts in branches else "no",
                own.get(name, ""),
            )
            for name, texts in authors.items()
        ]
        table = TextTable(["author", "texts", "one branch", "prefers"], rows, "<>")
        counts = f"{counted(len(survey.texts), 'text')}, on {counted(len(survey.words), 'word')}"
        saved = ", ".join(str(path) for path in (self.report, self.output, self.figures) if path)
        return paragraphs(
            [table] if len(authors) < len(survey.texts) else [], [f"Saved {saved}: {counts}."]
        )

    def _sampled(self, texts: list[_Text]) -> list[_Text]:
        if size := self.sample:
            if short := [text.name for text in texts if len(text.ids) < size]:
                warn(
                    f"Left out {counted(len(short), 'text')} shorter than a sample: "
                    f"{listing(short)}."
                )
            texts = [
                _Text(f"{text.name} {i + 1}", text.author, text.ids[i * size : (i + 1) * size])
                for text in texts
                for i in range(len(text.ids) // size)
            ]
        if not 3 <= len(texts) <= _MOST_TEXTS:
            raise FirthError(
                f"A survey takes from 3 to {_MOST_TEXTS:,} texts, and there are {len(texts):,}. "
                f"Give more or fewer, or change {flag('sample')}."
            )
        return texts

    def _rates(self, texts: list[_Text], vocabulary: list[str]) -> tuple[np.ndarray, list[str]]:
        """Texts by words, each as a share of all the text's words. Ties go by the alphabet."""
        totals = np.bincount(
            np.concatenate([text.ids for text in texts]), minlength=len(vocabulary)
        )
        shares = _shares([text.ids for text in texts], len(vocabulary))
        kept = np.flatnonzero((shares >= self.culling - 1e-9) & (totals > 0)).tolist()
        kept = sorted(kept, key=lambda i: (-totals[i], vocabulary[i]))[: self.words]
        if len(kept) < 2:
            raise FirthError(
                f"Fewer than two words are left. Lower {flag('culling')}, or add text."
            )
        rates = [np.bincount(t.ids, minlength=len(vocabulary))[kept] / len(t.ids) for t in texts]
        return np.array(rates), [vocabulary[i] for i in kept]

    def _zeta(self, texts: list[_Text], vocabulary: list[str]) -> list[Facts]:
        """Craig's: the share of one side's segments that have a word, less that of the other's."""
        size = int(np.clip(np.median([len(text.ids) for text in texts]) // 4, 50, _ZETA_SEGMENT))
        segments: dict[str, list[np.ndarray]] = defaultdict(list)
        for text in texts:
            count = len(text.ids) // size
            segments[text.author] += np.split(text.ids[: count * size], count) if count else []
        shares = {name: _shares(own, len(vocabulary)) for name, own in segments.items() if own}
        names = {name.casefold(): name for name in shares}
        pair = [
            name if name in shares else names.get(name.casefold(), "") for name in self.contrast
        ]
        if pair and ("" in pair or len(pair) != 2 or pair[0] == pair[1]):
            raise FirthError(
                f"{flag('contrast')} takes two of {listing(shares, 20)}; got "
                f"{listing(self.contrast)}."
            )
        if not pair and (len(shares) < 2 or len(shares) == len(texts) > _MOST_CONTRASTS):
            return []
        total, lines = np.sum(list(shares.values()), axis=0), []
        for name in pair[:1] or shares:
            others = shares[pair[1]] if pair else (total - shares[name]) / (len(shares) - 1)
            order = np.argsort(others - shares[name], kind="stable")
            ends = {"preferred": order[:_ZETA_WORDS], "avoided": order[: -_ZETA_WORDS - 1 : -1]}
            line: Facts = {"author": name, "against": pair[1] if pair else None, "segment": size}
            for key, ids in ends.items():
                scores = zip(ids.tolist(), (shares[name] - others)[ids].tolist(), strict=True)
                line[key] = [
                    {"word": vocabulary[i], "zeta": z}
                    for i, z in scores
                    if z and (z > 0) == (key == "preferred")
                ]
            lines.append(line)
        return lines


def survey(texts: Source, authors: Values | None = None, **options: Any) -> Survey:
    """Survey a corpus's path, or texts and perhaps their authors. The options are the command's."""
    verb = Surveying(**options)
    if authors is None and (data := as_dataset(texts)):
        return verb.run(data, interactive=False)
    return verb.of(as_documents(texts) if authors is None else with_authors(texts, authors))


def _read(documents: Sequence[Document]) -> tuple[list[_Text], list[str]]:
    """Read the documents' words, in lower case and without punctuation."""
    corpus = read_corpus((plain(d.text) for d in documents), Tokenizer(punctuation=False))
    names = [PurePath(d.name).stem if d.path else d.name for d in documents]
    repeated = Counter(names)
    texts = [
        _Text(
            name if repeated[name] == 1 else d.name,
            str(name if d.author in (None, d.name) else d.author),
            ids,
        )
        for name, d, ids in zip(
            names, documents, np.split(np.asarray(corpus.ids), corpus.offsets[1:-1]), strict=True
        )
    ]
    if empty := [text.name for text in texts if not len(text.ids)]:
        warn(f"Left out {counted(len(empty), 'document')} with no words: {listing(empty)}.")
    return [text for text in texts if len(text.ids)], list(corpus.words)


def _shares(texts: list[np.ndarray], vocabulary: int) -> np.ndarray:
    """Give the share of the texts that has each word."""
    return np.bincount(np.concatenate(list(map(np.unique, texts))), minlength=vocabulary) / len(
        texts
    )
