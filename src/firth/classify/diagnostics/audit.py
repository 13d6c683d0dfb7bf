"""Looking for what would make a score misleading: repeats, conflicts, rare classes, no skill."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from firth.classify.inputs import shown
from firth.classify.labels import Labels
from firth.classify.task import FOLDS
from firth.classify.training_set import TrainingSet
from firth.core.errors import counted, listing, quote, warn
from firth.core.model import Facts
from firth.core.strings import Strings
from firth.text.duplicates import Shingled
from firth.text.keytable import hash_strings

_BATCH, _LONG = 10_000, 1_000_000
_LEAST_RANDOM = 10


def plain_form(text: Any) -> str:
    """Strip a text of its case, spacing and way of writing accents. Symbols stay as they are."""
    if not isinstance(text, str):
        return "\t".join(text)
    text = unicodedata.normalize("NFC", text.lower())
    if len(text) > _LONG:  # a list of all its words would take ten times the room
        return re.sub(r"\s\s+|[^\S ]", " ", text).strip()
    return " ".join(text.split())


def fingerprints(texts: Sequence[Any]) -> np.ndarray:
    """Hash the plain form of each text."""
    parts = (texts[at : at + _BATCH] for at in range(0, len(texts) or 1, _BATCH))
    return np.concatenate([hash_strings(Strings.of(map(plain_form, part))) for part in parts])


def audit_data(
    texts: Sequence[Any], hashes: np.ndarray, targets: np.ndarray, labels: Labels | None
) -> Facts:
    """Warn of what is odd in training data, and return the counts."""
    _, firsts, same = np.unique(hashes, return_index=True, return_inverse=True)
    filled = np.array(
        [
            bool("".join(text).strip() if isinstance(text, tuple) else shown(text, "").strip())
            for text in texts
        ]
    )
    repeats = np.flatnonzero((firsts[same] != np.arange(len(texts))) & filled)
    # Two numbers conflict if they are a standard deviation apart.
    gaps = np.abs(targets[repeats].astype(float) - targets[firsts[same[repeats]]])
    differing = repeats[(gaps >= 1).any(axis=1)]
    conflicts = np.unique(firsts[same[differing]])
    rare = labels.listed(targets.sum(axis=0) < FOLDS) if labels else []
    if empty := int((~filled).sum()):
        warn(f"No text in {counted(empty, 'labelled row')}.")
    if len(repeats):
        warn(
            f"Duplicates: {counted(len(repeats), 'row')} with the same text as an earlier one, "
            f"such as {listing([shown(texts[repeats[0]])])}. All are trained on."
        )
    if len(conflicts):
        warn(
            f"Conflicting labels on {counted(len(conflicts), 'repeated text')}: "
            f"{listing((shown(texts[i]) for i in conflicts), 3)}. Check those rows."
        )
    if rare:
        warn(
            f"{counted(len(rare), 'rare class')} with fewer than {FOLDS} examples: "
            f"{listing(rare)}. They are trained, but need more examples to be found reliably."
        )
    return {"duplicates": len(repeats), "conflicts": len(conflicts), "empty": empty, "rare": rare}


class NearDuplicates(NamedTuple):
    groups: np.ndarray  # of each row
    sketches: np.ndarray  # of the distinct texts
    near: int  # how many texts are near another


def near_duplicates(texts: Sequence[Any], hashes: np.ndarray) -> NearDuplicates:
    """Group the rows that are much alike, given their `fingerprints`, and warn of them."""
    if not isinstance(texts[0], str):
        return NearDuplicates(hashes, np.zeros((0, 16), np.uint8), 0)
    _, firsts, same = np.unique(hashes, return_index=True, return_inverse=True)
    shingled = Shingled([texts[i] for i in firsts])
    roots = shingled.groups()
    if len(near := np.flatnonzero(roots != np.arange(len(roots)))):
        pair = " and ".join(quote(shown(texts[firsts[i]])) for i in (near[0], roots[near[0]]))
        fault = f"Near-duplicates: {counted(len(near), 'text')} much like another, such as {pair}."
        vast = np.bincount(roots)[roots] > max(len(roots) / FOLDS, 20)
        if vast.any():
            warn(f"{fault} Some are too many to keep in one fold, so the score may be too high.")
        elif len(near) > len(roots) / 20:
            warn(f"{fault} They are held out together. `firth duplicates` lists them.")
        roots = np.where(vast, np.arange(len(roots)), roots)
    return NearDuplicates(hashes[firsts[roots[same]]], shingled.sketches(), len(near))


def warn_of_no_score() -> None:
    warn("No rows could be held out, so there is no score. Add more rows, groups or times.")


def enough_at_random(rows: np.ndarray) -> bool:
    """Say whether enough of the held-out rows were drawn at random, and warn if too few were."""
    if rows.sum() < _LEAST_RANDOM:
        warn(
            f"Rows that were picked for labelling would give a misleading score, and only "
            f"{counted(int(rows.sum()), 'held-out row')} came at random. Label another round."
        )
    return bool(rows.sum() >= _LEAST_RANDOM)


def warn_of_strays(data: TrainingSet, rows: np.ndarray, ends: np.ndarray) -> None:
    named = "; ".join(f"{data.labels[i]:g} ({data.place(i)})" for i in rows[:3])
    warn(
        f"{counted(len(rows), 'stray number')}, far outside the others' {ends[0]:g} to "
        f"{ends[1]:g}: {named}. Strays count for little in training, and for nothing in the "
        "held-out score. Check them."
    )


def warn_if_no_skill(held_out: Facts, *, by_teacher: bool) -> None:
    if held_out["better_than_guessing"] is False:
        measure = "micro_f1" if "micro_f1" in held_out else "accuracy"
        advice = (
            "Check that the teacher suits these texts and their language, or add texts."
            if by_teacher
            else "Check the columns, or add examples."
        )
        warn(
            f"The model is no better than guessing: it scores {held_out[measure]:.1%} on "
            f"{counted(held_out['rows'], 'held-out row')}, and always giving the commonest label "
            f"scores {held_out['baseline']:.1%}. {advice}"
        )
