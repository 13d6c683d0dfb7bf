"""The matrix products of row SGD, as wide as the processor allows.

They are written as LLVM code, so Python's loops unroll them, and Numba has little to compile.
A row is as in `simd`, and `rows` is the address of a run of rows. A row that is `ahead` is only
fetched, a cache line at a time: asked for at once, it would hold up the arithmetic.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import signature
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from firth.kernels.simd import WIDTH, emit_prefetch

TILE = 6  # output rows at once: they and their changes fill twelve of AVX2's sixteen registers

_HELD = 12, 6, 2, 1  # vectors of a row that stay in registers while other rows go by
_LINE = 64  # bytes of a cache line
_FLOAT, _INDEX, _I32 = ir.FloatType(), cgutils.intp_t, ir.IntType(32)


def lanes(features: str | None = None) -> int:
    """Floats in a vector: 16 for AVX-512, and otherwise 8, in one AVX2 register or two of NEON.

    The features are by default those that Numba compiles for.
    """
    if features is None:
        features = cpu_target.target_context.codegen().magic_tuple()[2]
    return 2 * WIDTH if "+avx512f" in features else WIDTH


class Code:
    """Writes loops over rows, in vectors of so many floats."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.zero = ir.VectorType(_FLOAT, self.lanes)(None)
        self._column, self._stored = _INDEX(0), WIDTH

    def columns(self, width: Any, sizes: tuple[int, ...] = (1,)) -> Iterator[list[int]]:
        """Loop along rows, taking the most of `sizes` vectors that fit, and yield their offsets.

        An offset is in bytes. A wide vector may have to end with half of one, in code of its own.
        """
        whole, self._stored = _INDEX(0), self.lanes
        for size in sizes:
            start, step = whole, size * self.lanes
            left = self.builder.urem(self.builder.sub(width, start), _INDEX(step))
            whole = self.builder.sub(width, left)
            with self.range(start, whole, step) as self._column:
                yield list(range(0, 4 * step, 4 * self.lanes))
        if self.lanes > WIDTH:
            self._column, self._stored = whole, WIDTH
            with self.builder.if_then(self.builder.icmp_signed("<", whole, width)):
                yield [0]
        self._column, self._stored = _INDEX(0), WIDTH

    @contextmanager
    def range(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self.builder, start, stop, _INDEX(step)) as (index, _):
            yield index
            body = self.builder.block
        # Unrolling a short loop of unknown length would only add branches to mispredict.
        module = self.builder.module
        hint = module.add_metadata([self.builder.function.name, body.name])  # one of its own
        hint.operands = (hint, module.add_metadata(["llvm.loop.unroll.disable"]))
        body.terminator.set_metadata("llvm.loop", hint)

    def item(self, address: Any, index: Any, kind: Any = _INDEX) -> Any:
        return self.builder.load(self._pointer(address, index, kind))

    def beyond(self, address: Any, count: Any, size: Any) -> Any:
        return self.builder.add(address, self.builder.mul(_index(count), _index(size)))

    def splat(self, number: Any) -> Any:
        first = self.builder.insert_element(self.zero, number, _I32(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def load(self, row: Any) -> Any:
        value = self.builder.load(self._here(row), align=4)
        return self.shuffle(value, value.type(None), range(self.lanes))

    def store(self, row: Any, value: Any) -> None:
        self.builder.store(self.shuffle(value, value, range(self._stored)), self._here(row), 4)

    def prefetch(self, row: Any) -> None:
        emit_prefetch(self.builder, self._pointer(row, self._column, _FLOAT))

    def add_to(self, row: Any, value: Any) -> None:
        self.store(row, self.builder.fadd(self.load(row), value))

    def sums(self, count: int) -> list[Any]:
        """Variables that start at zero, for `accumulate`."""
        return [cgutils.alloca_once_value(self.builder, self.zero) for _ in range(count)]

    def accumulate(self, variable: Any, a: Any, b: Any) -> None:
        self.builder.store(self.fma(a, b, self.builder.load(variable)), variable)

    def fma(self, *args: Any) -> Any:
        kind, name = self.zero.type, f"llvm.fmuladd.v{self.lanes}f32"
        function = self.builder.module.declare_intrinsic(
            name, (), ir.FunctionType(kind, [kind] * 3)
        )
        return self.builder.call(function, args)

    def shuffle(self, a: Any, b: Any, picks: Any) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(picks))(list(picks)))

    def totals(self, variables: list[Any]) -> Any:
        """The sum of each of up to eight vectors, in a lane of its own."""

        def fold(a: Any, b: Any, picks: Any, shift: int) -> Any:
            right = self.shuffle(a, b, [pick + shift for pick in picks])
            return self.builder.fadd(self.shuffle(a, b, picks), right)

        parts = list(map(self.builder.load, variables))
        if self.lanes > WIDTH:
            parts = [fold(part, part, range(WIDTH), WIDTH) for part in parts]
        for picks, shift in [([0, 2, 8, 10, 4, 6, 12, 14], 1)] * 2 + [
            ([0, 1, 2, 3, 8, 9, 10, 11], 4)
        ]:
            pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
            parts = [fold(a, b, picks, shift) for a, b in pairs]
        return parts[0]

    def _pointer(self, address: Any, index: Any, kind: Any) -> Any:
        return self.builder.gep(self.builder.inttoptr(address, kind.as_pointer()), [_index(index)])

    def _here(self, row: Any) -> Any:
        kind = ir.VectorType(_FLOAT, self._stored).as_pointer()
        return self.builder.bitcast(self._pointer(row, self._column, _FLOAT), kind)


def _index(value: Any) -> Any:
    return _INDEX(value) if isinstance(value, int) else value


def product(write: Callable[..., None]) -> Any:
    """A function for kernels. Its arguments are integers, or floats where annotated so."""
    _, *parameters = signature(write).parameters.values()
    kinds = [types.float32 if p.annotation is float else types.intp for p in parameters]

    def codegen(context: Any, builder: Any, _: Any, args: Any) -> None:
        write(Code(builder, lanes()), *args)

    @wraps(write)
    def typed(*_: Any) -> Any:
        return types.void(*kinds), codegen

    return intrinsic(typed)


@product
def score(code: Code, hidden: int, count: int, tile: int, out: int, step: int, width: int) -> None:
    """Each hidden row's dot products with the rows of a tile, stored `step` bytes apart."""
    _score(code, None, hidden, count, tile, out, step, width)


@product
def score_apart(
    code: Code, targets: int, hidden: int, count: int, tile: int, out: int, step: int, width: int
) -> None:
    """Do as `score` does, with each hidden row's own target in place of the tile's first row."""
    _score(code, targets, hidden, count, tile, out, step, width)


def _score(
    code: Code, targets: int | None, hidden: int, count: int, tile: int, out: int, step: int,
    width: int,
) -> None:  # fmt: skip
    outputs, done = [code.item(tile, k) for k in range(TILE)], _INDEX(0)
    for together in (2, 1):  # rows that share each load of an output
        end = code.builder.and_(count, _INDEX(-together))
        with code.range(done, end, together) as first:
            places = [code.beyond(first, i, 1) for i in range(together)]
            rows, sums = [code.item(hidden, i) for i in places], [code.sums(TILE) for _ in places]
            firsts = [outputs[0] if targets is None else code.item(targets, i) for i in places]
            for _ in code.columns(width):
                values = list(map(code.load, rows))
                for value, own, variables in zip(values, firsts, sums, strict=True):
                    code.accumulate(variables[0], value, code.load(own))
                for k in range(1, TILE):
                    weights = code.load(outputs[k])
                    for value, variables in zip(values, sums, strict=True):
                        code.accumulate(variables[k], value, weights)
            for place, variables in zip(places, sums, strict=True):
                code.store(code.beyond(out, place, step), code.totals(variables))
        done = end


@product
def update(
    code: Code, hidden: int, into: int, count: int, tile: int, gradients: int, step: int,
    width: int, learning: int,
) -> None:  # fmt: skip
    """Move the rows of `into` along a tile's, and if `learning`, those along the hidden rows.

    Each side sees the other's old values, or rows would feed on themselves and blow up.
    """
    _update(code, None, hidden, into, count, tile, gradients, step, width, learning)


@product
def update_apart(
    code: Code, targets: int, hidden: int, into: int, count: int, tile: int, gradients: int,
    step: int, width: int, ahead: int,
) -> None:  # fmt: skip
    """The update that follows `score_apart`. It fetches a row of `ahead` for each hidden row."""
    _update(code, (targets, ahead), hidden, into, count, tile, gradients, step, width, _INDEX(1))


def _update(
    code: Code, apart: tuple[int, int] | None, hidden: int, into: int, count: int, tile: int,
    gradients: int, step: int, width: int, learning: int,
) -> None:  # fmt: skip
    shared = range(1 if apart else 0, TILE)
    outputs = [code.item(tile, k) for k in shared]
    for _ in code.columns(width):
        weights, changes = list(map(code.load, outputs)), code.sums(len(shared))
        with code.range(_INDEX(0), count) as i:
            row, own = code.item(into, i), code.beyond(gradients, i, step)
            value, moved = code.load(code.item(hidden, i)), code.load(row)
            if apart:
                target, ahead = (code.item(rows, i) for rows in apart)
                gradient, weight = code.splat(code.item(own, 0, _FLOAT)), code.load(target)
                moved = code.fma(gradient, weight, moved)
                code.store(target, code.fma(gradient, value, weight))
                code.prefetch(ahead)
            for k, weight, change in zip(shared, weights, changes, strict=True):
                gradient = code.splat(code.item(own, k, _FLOAT))
                moved = code.fma(gradient, weight, moved)
                code.accumulate(change, gradient, value)
            code.store(row, moved)
        with code.builder.if_then(cgutils.is_true(code.builder, learning)):
            for output, change in zip(outputs, changes, strict=True):
                code.add_to(output, code.builder.load(change))


@product
def add_up(
    code: Code, out: int, rows: int, count: int, share: float, width: int, ahead: int
) -> None:
    """out = share * the sum of the rows."""
    for offsets in code.columns(width, _HELD):
        _fetch(code, ahead, offsets)
        totals = code.sums(len(offsets))
        with code.range(_INDEX(0), count) as i:
            row = code.item(rows, i)
            for total, offset in zip(totals, offsets, strict=True):
                code.accumulate(total, code.load(code.beyond(row, offset, 1)), code.splat(share))
        for total, offset in zip(totals, offsets, strict=True):
            code.store(code.beyond(out, offset, 1), code.builder.load(total))


@product
def spread(code: Code, change: int, rows: int, count: int, width: int, ahead: int) -> None:
    """Add a change to each of the rows."""
    for offsets in code.columns(width, _HELD):
        _fetch(code, ahead, offsets)
        values = [code.load(code.beyond(change, offset, 1)) for offset in offsets]
        with code.range(_INDEX(0), count) as i:
            row = code.item(rows, i)
            for value, offset in zip(values, offsets, strict=True):
                code.add_to(code.beyond(row, offset, 1), value)


def _fetch(code: Code, row: int, offsets: list[int]) -> None:
    for offset in range(0, offsets[-1] + 1, _LINE):
        code.prefetch(code.beyond(row, offset, 1))
