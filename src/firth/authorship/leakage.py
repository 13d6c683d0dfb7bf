"""Keeping what is in question out of what it is judged by."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from firth.authorship.reference import LEAST_OTHERS
from firth.authorship.verification_case import KNOWN
from firth.authorship.views import plain
from firth.classify.audit import fingerprints
from firth.core.errors import FirthError, counted, warn
from firth.data.readers.manuscripts import Document
from firth.data.readers.problems import Problem


def without_questioned(
    known: list[Document], questioned: Sequence[Document], least: int
) -> list[Document]:
    """Without the very files that are in question, if `least` authors would still be left."""
    asked = {Path(document.path).resolve() for document in questioned if document.path}
    leaked = {d.path: d for d in known if d.path and Path(d.path).resolve() in asked}
    rest = [document for document in known if document.path not in leaked]
    authors = {document.author for document in rest}
    if not leaked or len(authors) < least:
        return known
    first, *others = leaked.values()
    more = f" and {len(others):,} more" if others else ""
    gone = sorted({str(d.author) for d in known if d.author not in authors})
    cost = f", which leaves none by {', '.join(gone)}" if gone else ""
    warn(
        f"A questioned text is also among the known: {first.name}{more}. Left out of the known "
        f"texts{cost}."
    )
    return rest


def calibration_documents(problems: Sequence[Problem], impostors: list[Document]) -> list[Document]:
    """The impostors that are neither in question nor by the known author; and the known texts too,
    if all problems share them.
    """
    known = list({document.sha256: document for p in problems for document in p.known}.values())
    own, asked = set(_prints(known)), set(_prints([problem.questioned for problem in problems]))
    marked = list(zip(impostors, _prints(impostors), strict=True))
    suspects = {document.author for document, mark in marked if mark in own}
    kept = [d for d, mark in marked if d.author not in suspects and mark not in asked]
    if left_out := len(impostors) - len(kept):
        warn(f"Left out {counted(left_out, 'impostor')}: in question, or by the known author.")
    if len(kept) < LEAST_OTHERS:
        raise FirthError(
            f"There {'is' if len(kept) == 1 else 'are'} {counted(len(kept), 'impostor')}. Give at "
            f"least {LEAST_OTHERS} documents by other authors; 20 or more are better."
        )
    if any(problem.known != problems[0].known for problem in problems):
        return kept
    return kept + [replace(document, author=KNOWN) for document in known]


def _prints(documents: Sequence[Document]) -> list[int]:
    return fingerprints([plain(document.text) for document in documents]).tolist()
