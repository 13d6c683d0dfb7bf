"""Keeping what is in question out of what it is judged by."""

from collections.abc import Sequence
from dataclasses import replace

from firth.authorship.common.views import plain
from firth.authorship.verification.evidence import KNOWN
from firth.authorship.verification.reference import LEAST_OTHERS
from firth.classify.diagnostics.audit import fingerprints
from firth.core.errors import FirthError, counted, warn
from firth.data.readers.manuscripts import Document
from firth.data.readers.problems import Problem


def calibration_documents(problems: Sequence[Problem], impostors: list[Document]) -> list[Document]:
    """The impostors that are neither in question nor by the known author; and the known texts too,
    if all problems share them.
    """
    known = list({document.sha256: document for p in problems for document in p.known}.values())
    own, asked = (
        set(_fingerprints(known)),
        set(_fingerprints([problem.questioned for problem in problems])),
    )
    marked = list(zip(impostors, _fingerprints(impostors), strict=True))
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


def _fingerprints(documents: Sequence[Document]) -> list[int]:
    return fingerprints([plain(document.text) for document in documents]).tolist()
