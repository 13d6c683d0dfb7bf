"""Dealing files out to a cluster's workers, so that each reads its own.

Nothing is dealt if there is no cluster, if there are too few files to keep it busy, or if a node
does not see the same files. Then this machine reads them, and sends the text.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path

from firth.core import progress, workers
from firth.core.errors import FirthError, counted
from firth.data import tables
from firth.data.dataset import Dataset
from firth.data.io import files, stores
from firth.data.io.files import File, Share

_MOST_BYTES = 512 << 20  # of one file, since a worker holds all that it makes of one
_LOT_BYTES = 8 << 20  # of small files that go together
_SAMPLED = 8  # files that each node compares with this machine's


def shared_tables(data: Dataset) -> list[Dataset]:
    """Make a share for each file that is named, or that is a part of a table in a folder."""

    def deal(members: list[File], folder: str, _: int) -> list[Share]:
        return [Share(folder, (part,)) for part in tables.parts_of(members, folder)]

    return _shared(data, deal)


def shared_text(data: Dataset) -> list[Dataset]:
    """Make shares of running text, where any file can be read by itself."""

    def deal(members: list[File], folder: str, cores: int) -> list[Share]:
        members = tables.parts_of(members, folder) or members
        size = min(_LOT_BYTES, 1 + sum(file.size for file in members) // (4 * cores))
        lots = zip(accumulate(file.size for file in members), members, strict=True)
        grouped = groupby(lots, lambda lot: lot[0] // size)
        return [Share(folder, tuple(file for _, file in lot)) for _, lot in grouped]

    return _shared(data, deal)


def _shared(data: Dataset, deal: Callable[[list[File], str, int], list[Share]]) -> list[Dataset]:
    if (cluster := workers.current()) is None:
        return []
    shares: list[Share] = []
    for path in data.paths:
        name, url = files.name_of(path), stores.is_url(path)
        if files.is_folder(path):
            with files.contents(path) as members:
                own = deal(members, name, cluster.cores)
        elif url or Path(path).is_file():
            place = path if url else Path(path).absolute()
            size = stores.listing(path)[0][2] if url else Path(path).stat().st_size
            own = [Share("", (File(name, "", size, partial(files.opened, place, name)),))]
        else:
            own = []
        if not own:
            return []
        shares += own
    every = [file for share in shares for file in share.files]
    if len(shares) < max(2, cluster.cores) or max(file.size for file in every) > _MOST_BYTES:
        return []
    look = partial(_fingerprints, every[:: 1 + len(every) // _SAMPLED])
    if (here := look()) is None or any(there != here for there in cluster.on_each_node(look)):
        progress.note("Not every node sees these files, so this machine reads them.")
        return []
    progress.note(f"The workers read {counted(len(every), 'file')}.")
    return [replace(data, paths=[share]) for share in shares]


def _fingerprints(sample: list[File]) -> list[tuple[int, int]] | None:
    """Take the fingerprints of some files; or None, if any cannot be read."""
    found = []
    try:
        for file in sample:
            with file.open() as opened:
                found.append((opened.size, zlib.crc32(opened.stream.read(1 << 16))))
    except FirthError:
        return None
    return found
