"""Parsing the lines of a text file of vectors."""

import numpy as np

from firth.kernels.jit import inline, kernel

_POWERS = 10.0 ** np.arange(-80, 81)
_SPACE, _TAB, _RETURN, _NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _E = b" \t\r\n+-.0e"


@inline
def _byte(data: np.ndarray, at: int, end: int) -> np.int64 | int:
    return np.int64(data[np.uint64(at)]) if at < end else _NEWLINE


@inline
def _digits(data: np.ndarray, at: int, end: int, value: int) -> tuple[int, int]:
    while 0 <= _byte(data, at, end) - _ZERO <= 9:
        value = value * 10 + _byte(data, at, end) - _ZERO
        at += 1
    return value, at


@inline
def _number(data: np.ndarray, at: int, end: int) -> tuple[float, int]:
    """A plain decimal number and where it ends; the end is -1 for anything else."""
    negative = _byte(data, at, end) == _MINUS
    start = at + negative
    mantissa, at = _digits(data, start, end, 0)
    digits, exponent = at - start, 0
    if _byte(data, at, end) == _POINT:
        mantissa, after = _digits(data, at + 1, end, mantissa)
        exponent, at = at + 1 - after, after
        digits -= exponent
    if digits > 18:  # more than an integer holds, so read again and round
        rough = 0.0
        for i in range(start, at):
            if data[i] != _POINT:
                rough = rough * 10 + (data[i] - _ZERO)
    else:
        rough = float(mantissa)
    if _byte(data, at, end) | 32 == _E:
        sign = _byte(data, at + 1, end)
        start = at + 1 + (sign in (_PLUS, _MINUS))
        power, at = _digits(data, start, end, 0)
        if not 0 < at - start < 4:
            return 0.0, -1
        exponent += -power if sign == _MINUS else power
    if digits == 0 or abs(exponent) > 80:
        return 0.0, -1
    return rough * _POWERS[exponent + 80] * (1 - 2 * negative), at


@kernel
def parse_lines(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, key_ends: np.ndarray, out: np.ndarray
) -> None:
    """Parse lines of a key and plain numbers. Any other line gets a key end of -1."""
    for line in range(len(starts)):
        at, end = starts[line], ends[line]
        while at < end and data[at] != _SPACE and data[at] != _TAB:
            at += 1
        key_ends[line] = at if at > starts[line] else -1
        for column in range(out.shape[1]):
            if at < 0 or _byte(data, at, end) not in (_SPACE, _TAB):
                at = -1
                break
            out[line, column], at = _number(data, at + 1, end)
        while at >= 0 and _byte(data, at, end) in (_SPACE, _TAB, _RETURN):
            at += 1
        if at != end:
            key_ends[line] = -1
