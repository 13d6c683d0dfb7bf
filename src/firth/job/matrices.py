"""Writing the vectors of `encode` as they come, in the format that the file's name asks for."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from firth.core.errors import FirthError, require_extra
from firth.core.model import Matrix
from firth.data.io.files import PathLike
from firth.job.results import Cells, rows_of

Part = tuple[Cells, Matrix]  # where some rows came from, and their matrix
Writer = Callable[[IO[bytes], Iterator[Part]], None]

_MOST_DENSE_BYTES = 4 << 30  # for what is nearly all zeros


def writer_for(path: PathLike) -> Writer:
    suffix = Path(path).suffix.lower()
    if suffix == ".parquet":
        require_extra("parquet", "Writing Parquet")
    return {".npz": _sparse, ".jsonl": _json_lines, ".parquet": _parquet}.get(suffix, dense)


def check_size(shape: tuple[int, ...], item_bytes: int, remedy: str) -> None:
    if (size := math.prod(shape) * item_bytes) > _MOST_DENSE_BYTES:
        raise FirthError(f"An array of shape {shape} would take {size / 1e9:,.1f} GB. {remedy}")


def json_rows(matrix: Matrix) -> list[Any]:
    """The rows of an encoder's matrix. A sparse row has its `columns` and their `values`."""
    if isinstance(matrix, np.ndarray):
        return matrix.tolist()
    columns, values = (
        np.split(part, matrix.indptr[1:-1]) for part in (matrix.indices, matrix.data)
    )
    rows = zip(columns[: matrix.shape[0]], values, strict=False)
    return [{"columns": c.tolist(), "values": v.tolist()} for c, v in rows]


def dense(stream: IO[bytes], parts: Iterator[Part]) -> None:
    rows = 0
    for _, matrix in parts:
        rows += matrix.shape[0]
        if not isinstance(matrix, np.ndarray):
            check_size((rows, matrix.shape[1]), 4, "End the output in .npz for a sparse matrix.")
            matrix = matrix.toarray()
        header = {"descr": matrix.dtype.str, "fortran_order": False}
        stream.seek(0)  # NumPy leaves room in the header for the number of rows to grow
        np.lib.format.write_array_header_1_0(stream, header | {"shape": (rows, *matrix.shape[1:])})
        stream.seek(0, 2)
        stream.write(matrix.tobytes())


def _sparse(stream: IO[bytes], parts: Iterator[Part]) -> None:
    from scipy import sparse

    sparse.save_npz(stream, sparse.vstack([sparse.csr_matrix(m) for _, m in parts], "csr"))


def _json_lines(stream: IO[bytes], parts: Iterator[Part]) -> None:
    for cells, matrix in parts:
        rows = rows_of(cells | {"vector": json_rows(matrix)}, matrix.shape[0])
        stream.writelines(f"{json.dumps(row)}\n".encode() for row in rows)


def _parquet(stream: IO[bytes], parts: Iterator[Part]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def table(cells: Cells, matrix: Matrix) -> Any:
        if isinstance(matrix, np.ndarray):
            vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        else:
            kind = pa.struct({"columns": pa.list_(pa.int32()), "values": pa.list_(pa.float32())})
            vectors = pa.array(json_rows(matrix), kind)
        names = {
            name: pa.array(
                [s and s.encode(errors="backslashreplace") for s in cells[name]], pa.string()
            )
            for name in ("id", "path")
        }
        return pa.table(names | {"row": cells["row"], "vector": vectors})

    first = table(*next(parts))
    with parquet.ParquetWriter(stream, first.schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(table(*part))
