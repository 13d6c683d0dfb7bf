"""Parquet."""

import datetime
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from firth.core import limits
from firth.core.errors import require_extra
from firth.data.formats import records
from firth.data.formats.source import Source, library_errors
from firth.data.io.decoding import BLOCK_BYTES
from firth.data.table import Cell, Table

if TYPE_CHECKING:
    import pyarrow


def matches(source: Source) -> bool:
    return source.file.container == "Parquet"


def parse(source: Source) -> Iterator[Table]:
    require_extra("parquet", f"Reading {source.name}, a Parquet file,")
    import pyarrow.parquet

    def runs() -> Iterator[list[tuple[int, Cell]]]:
        first = 1
        for batch in file.iter_batches(1024, use_threads=False):
            rows = zip(*map(_cells, batch.columns), strict=True)
            yield list(enumerate((dict(zip(header, row, strict=True)) for row in rows), first))
            first += len(batch)

    with library_errors("Parquet", source.name):
        # Without a buffer size, each row group would be read whole.
        stream = source.file.stream
        file = pyarrow.parquet.ParquetFile(stream, buffer_size=BLOCK_BYTES, pre_buffer=False)
        header, names = file.schema_arrow.names, _class_names(file.schema_arrow.metadata or {})
        limits.check_columns(len(header), source.name)
        for table in records.tables(filter(None, runs()), source, "Parquet"):
            table.class_names = names
            yield table


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face's `datasets` stores what the integers in a column of lists stand for."""
    names = {}
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item, dict) and isinstance(item.get("names"), list):
                names[column] = list(map(str, item["names"]))
    return names


def _cells(column: "pyarrow.Array") -> list[Cell]:
    if column.type in ("string", "large_string", "int64"):
        return column.to_pylist()
    if "[ns" in str(column.type):
        column = column.cast(_in_microseconds(column.type), safe=False)
    return list(map(_plain, column.to_pylist()))


def _in_microseconds(kind: "pyarrow.DataType") -> "pyarrow.DataType":
    """Python's dates and times hold no nanoseconds, and pyarrow will not drop them unasked."""
    import pyarrow
    from pyarrow import types

    if types.is_struct(kind):
        return pyarrow.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if types.is_list(kind) or types.is_large_list(kind):
        return pyarrow.large_list(_in_microseconds(kind.value_type))
    if types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz)
    if types.is_duration(kind):
        return pyarrow.duration("us")
    return pyarrow.time64("us") if types.is_time64(kind) else kind


def _plain(cell: object) -> Cell:
    """A Parquet value as one that JSON could hold."""
    if cell is None or isinstance(cell, str | int):
        return cell
    if isinstance(cell, float):
        return None if cell != cell else cell
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, dict):
        return {key: _plain(item) for key, item in cell.items()}
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
