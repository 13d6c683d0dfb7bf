"""What a cell can hold besides text: nothing, or a list or an object that is spelled as text."""

import ast
import json
import re
from contextlib import suppress

from firth.data.table import Cell

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d[\d.e+-]*+|True|False"""
# NumPy leaves out the commas, and Python would join the strings on each side into one.
_FLAT_LIST = re.compile(rf"\[(?:\s*+(?:(?:{_ITEM})|np\.\w+\((?:{_ITEM})\))\s*+,?)*+\s*\]")
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN, or pandas' NA."""
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and value != value)
    )


def parsed(cell: Cell) -> Cell:
    """The list or object that a cell spells; or else the cell."""
    text = cell.strip() if isinstance(cell, str) else ""
    if text[:1] + text[-1:] not in ("[]", "()", "{}"):
        return cell
    with suppress(*_NOT_A_LITERAL):
        return json.loads(text)
    if _FLAT_LIST.fullmatch(text):
        items = re.findall(rf"(?:np\.\w+\()?({_ITEM})", text)
        text = f"[{','.join(items)}]"
    with suppress(*_NOT_A_LITERAL):
        if isinstance(value := ast.literal_eval(text), list | tuple | set | dict):
            return json.loads(json.dumps(value, default=sorted))
    return cell
