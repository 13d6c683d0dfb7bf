"""A table that has only its regular shape to show for it: tabs, or TiMBL's columns of symbols."""

from firth.data.formats.delimited import filled, parse
from firth.data.formats.quoting import regularity, sample_rows
from firth.data.formats.source import Source

__all__ = ["matches", "parse"]


def matches(source: Source) -> bool:
    lines = filled(source.sample) if source.signature else []
    if source.layout.may_be_symbolic and len(lines) >= 10:
        for rows in ([line.split(",") for line in lines], [line.split() for line in lines]):
            if regularity(rows) == 1 and len({row[-1] for row in rows}) <= len(rows) / 4:
                return True
    plain = regularity(line.strip().split("\t") for line in lines)
    tabbed = sum("\t" in line.strip() for line in lines) > 1
    return tabbed and max(plain, regularity(sample_rows(source.start, "\t"))) > 0.9
