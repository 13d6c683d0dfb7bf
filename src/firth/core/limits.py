"""The most that firth takes of what it must hold, and how much memory there is to hold it in."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

from firth.core.errors import FirthError

RECORD = 250_000_000  # characters in a line, a row or a document
NESTING = 100  # JSON arrays and objects inside one another
COLUMNS = 20_000
DIMENSION = 100_000  # of vectors in a file
CELLS = 50_000_000  # of a sheet, counting the empty ones above and to the left of any value
WORKBOOK_BYTES = 2_000_000_000  # unpacked
DOCUMENT_BYTES = 250_000_000  # of a file to index
MARKUP_BYTES = 20_000_000  # of HTML or Markdown
WORD_BYTES = 200_000_000  # of a docx's text, unpacked
PAGES = 10_000  # of a PDF
HTML_DEPTH = 5000
# What must be unpacked whole may grow to either of these. Real text packs about 5 to 1.
UNPACKED_BYTES, UNPACKED_RATIO = 500_000_000, 100

_CGROUP = Path("/sys/fs/cgroup")


def size_of(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"


def check_record(length: int, place: str, remedy: str = "Split it into shorter ones.") -> None:
    if length > RECORD:
        raise FirthError(f"{place} is longer than the limit of {RECORD:,} characters. {remedy}")


def check_document(size: int, most: int, name: str) -> None:
    if size > most:
        raise FirthError(
            f"{name} is over the limit of {size_of(most)}. Split it into smaller files."
        )


def check_pages(count: int, name: str) -> None:
    if count > PAGES:
        raise FirthError(f"{name} has {count:,} pages, and the limit is {PAGES:,}. Split it.")


def check_columns(count: int, name: str) -> None:
    if count > COLUMNS:
        raise FirthError(
            f"{name} has {count:,} columns or more, and the limit is {COLUMNS:,}. Keep only the "
            "columns that are needed."
        )


def check_dimension(dim: int, name: str) -> None:
    if dim > DIMENSION:
        raise FirthError(
            f"{name} has vectors of {dim:,} values, and the limit is {DIMENSION:,}. Check its "
            "first line."
        )


def check_unpacked(size: int, packed: int, name: str) -> None:
    if size > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise FirthError(
            f"{name} unpacks to over {size_of(UNPACKED_BYTES)} and over {UNPACKED_RATIO} times its "
            "size, which is the limit. If it is what you meant to give, unpack it first."
        )


def require_memory(needed: float, purpose: str, remedy: str) -> None:
    """Refuse work that will not fit, before the system ends the process without a word."""
    if needed > (free := free_memory()):
        raise FirthError(
            f"{purpose} needs about {size_of(needed)} of memory, and {size_of(max(free, 0))} is "
            f"free. {remedy}"
        )


def free_memory() -> float:
    """The least that the machine, a container and `ulimit` leave; infinite if none can be read."""
    bounds = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        bounds.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    machine, process = _figures("/proc/meminfo"), _figures("/proc/self/status")
    if "MemAvailable" in machine:
        bounds.append(1024 * (machine["MemAvailable"] + machine.get("SwapFree", 0)))
    with suppress(ImportError):
        import resource

        for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
            if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                bounds.append(cap - 1024 * process.get(used, 0))
    group = re.search(r"^0::(.*)", _read("/proc/self/cgroup"), re.MULTILINE)
    for cap_file, used in (
        (f"{group[1] if group else ''}/memory.max", "anon"),
        ("/memory/memory.limit_in_bytes", "total_rss"),
    ):
        path = Path(f"{_CGROUP}{cap_file}")
        if (text := _read(path).strip()).isdecimal():
            bounds.append(int(text) - _figures(path.with_name("memory.stat")).get(used, 0))
    return min(bounds)


def cpu_quota() -> float:
    """How many cores' worth of time a container allows; infinite if it sets no limit."""
    group = re.search(r"^0::/(.*)", _read("/proc/self/cgroup"), re.MULTILINE)
    own = Path(group[1] if group else "")
    limits = [_read(_CGROUP / folder / "cpu.max") for folder in (own, *own.parents)]
    limits.append(" ".join(_read(_CGROUP / f"cpu/cpu.cfs_{x}_us") for x in ("quota", "period")))
    shares = (re.fullmatch(r"([1-9]\d*)\s+([1-9]\d*)\s*", limit) for limit in limits)
    return min((int(share[1]) / int(share[2]) for share in shares if share), default=math.inf)


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(encoding="ascii", errors="replace")
    except OSError:
        return ""


def _figures(path: str | Path) -> dict[str, int]:
    return {k: int(n) for k, n in re.findall(r"^(\w+):?\s+(\d+)", _read(path), re.MULTILINE)}
