"""The student's method: a teacher tags raw text, and the linear tagger learns from that."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from firth.core import progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag, listing, quote, recorded
from firth.core.strings import offsets_of
from firth.data.readers.texts import as_rows, named_files
from firth.data.types import Source, Values
from firth.metrics.spans import parse_tag
from firth.tag.examples import Examples, fingerprints
from firth.tag.reading import is_tagged, runs_to_tag
from firth.tag.results import Texts
from firth.tag.tagset import TagSet
from firth.tag.trained import TrainedTagger
from firth.tag.training import Lessons
from firth.text.vocabulary import Vocabulary
from firth.text.words import Words

_MOST_WORDS = 1_000_000  # for the teacher to tag


class _States(NamedTuple):
    scores: np.ndarray  # a row for each word, which holds its state


@dataclass(frozen=True)
class _Labeller:
    """A teacher, in the form in which a classifier's teacher is asked."""

    teacher: TrainedTagger

    def scores(self, sentences: list[list[str]], on: Any) -> _States:
        return _States(self.teacher._tagset.encode(self.teacher._tags(sentences))[:, None])


def lessons_of(
    teacher: TrainedTagger,
    data: Source,
    tags: Values | None,
    unlabelled: Source | None,
    checkpoint: Checkpoint,
    seed: int,
) -> Lessons:
    """Gather any tagged sentences, and what the teacher makes of the other text."""
    teacher._require_fitted()
    files = named_files(data)
    own = None
    if tags is not None or (files and is_tagged(files)):
        own = Lessons.of(Examples.of(data, tags), seed)
        renamed = _renaming(teacher._tagset, own.tagset)
    elif isinstance(data, str) and not files:
        raise FirthError(
            f"There is no file {quote(data)}. Check the path, or give a list of texts."
        )
    sources = [source for source in (None if own else data, unlabelled) if source is not None]
    known = Vocabulary.of_hashes(own.words.distinct) if own else teacher._lexicon
    sentences = _new_sentences(sources, teacher, known, own.examples.words if own else [], seed)
    if own and not sentences:
        raise FirthError(
            f"The teacher has no new text to tag. Give {flag('unlabelled')} some that is like the "
            "text to come, and is not in the tagged sentences."
        )
    if not sentences:
        raise FirthError("There are no words. Give some texts for the teacher to tag.")
    tagged = _tagged(teacher, sentences, checkpoint)
    places = ["the unlabelled text"] * len(sentences)
    if own is None:
        if len({*chain(*tagged)}) < 2:
            raise FirthError(
                f"The teacher gives every word the tag {tagged[0][0]!r}. Give texts that have what "
                "the student is to find."
            )
        return replace(Lessons.of(Examples(sentences, tagged, places), seed), own=0)
    tagged = own.tagset.respelled([[renamed.get(tag, tag) for tag in row] for row in tagged])
    examples = own.examples
    examples = Examples(
        examples.words + sentences,
        examples.tags + tagged,
        examples.places + places,
        examples.columns,
    )
    with recorded(quiet=True), progress.listening(None):  # the user's own have been checked
        tagset = TagSet.of(examples.tags)
    held = np.pad(own.held, (0, len(sentences)))
    gold = tagset.encode(examples.tags)
    return Lessons(examples, tagset, Words.of(examples.words), gold, held, own.own)


def has_seen(teacher: TrainedTagger, lessons: Lessons) -> bool:
    """Whether the teacher learned the held-out sentences, and so passed their names on."""
    held = lessons.examples.take(lessons.held).words if lessons.own else []
    return bool(held and np.isin(fingerprints(held), teacher._fingerprints).mean() > 0.5)


def _renaming(theirs: TagSet, ours: TagSet) -> dict[str, str]:
    """Spell the teacher's tags as the user's. An entity of a kind that the user lacks is none."""
    names = ours.kinds if ours.scheme else ours.states
    matches = {name: theirs.name_for(name) for name in names}
    unknown = [name for name, own in matches.items() if own is None]
    if unknown or bool(theirs.scheme) != bool(ours.scheme):
        raise FirthError(
            f"The teacher has never seen {listing(unknown or names)}, and would teach that there "
            f"are none. Its tags are {listing(theirs.tags, 20)}. Train a teacher on your sentences "
            f"first, with {flag('method', 'transformer')}."
        )
    ours_by_theirs = {own: name for name, own in matches.items()}
    if not ours.scheme:
        return {tag: ours_by_theirs.get(tag, tag) for tag in theirs.tags}
    if others := [kind for kind in theirs.kinds if kind not in ours_by_theirs]:
        progress.note(f"No sentence has {listing(others)}, so the student will not learn that.")
    parsed = {tag: parse_tag(tag) for tag in theirs.tags}
    return {
        tag: str(own._replace(kind=ours_by_theirs[own.kind])) if own.kind in ours_by_theirs else "O"
        for tag, own in parsed.items()
    }


def _new_sentences(
    sources: list[Source],
    teacher: TrainedTagger,
    known: Vocabulary,
    own: list[list[str]],
    seed: int,
) -> list[list[str]]:
    """List each sentence once, unless it is tagged already; and of very many, a sample."""
    rows: list[object] = []
    for source in sources:
        if files := named_files(source):
            rows += (row for run in runs_to_tag(files, teacher._tagset.tags) for row in run.inputs)
        else:
            rows += as_rows(source, "texts")
    sentences = [words for words in Texts(rows, known).sentences if words]
    hashes, firsts = np.unique(fingerprints(sentences), return_index=True)
    new = np.random.default_rng(seed).permutation(firsts[~np.isin(hashes, fingerprints(own))])
    kept = new[np.cumsum([len(sentences[i]) for i in new]) <= _MOST_WORDS]
    if len(kept) < len(new):
        progress.note(f"Drew {len(kept):,} of {counted(len(new), 'sentence')}, which is enough.")
    return [sentences[i] for i in np.sort(kept)]


def _tagged(
    teacher: TrainedTagger, sentences: list[list[str]], checkpoint: Checkpoint
) -> list[list[str]]:
    from firth.classify.learners import teaching
    from firth.classify.scorer import Placement

    offsets = offsets_of([len(words) for words in sentences])
    facts = teacher.describe()
    identity = {"teacher": repr([facts["options"], facts["tags"]])}
    checkpoint.identify(
        "student tagger", identity, [fingerprints(sentences), teacher._fingerprints]
    )
    done = teaching.labelled_so_far(checkpoint, 1)
    states = teaching.label(
        _Labeller(teacher), Placement(None, "auto"), sentences, done, checkpoint, offsets=offsets
    )
    return teacher._tagset.decode(states[:, 0].astype(int), offsets)
