"""What a caller may give in Python."""

import os
from collections.abc import Iterable

from firth.data.dataset import Dataset

Values = Iterable[object]  # a list, an array, or a column or frame of pandas or polars
Source = Values | os.PathLike[str] | Dataset  # those, or files; a lone string is a path
