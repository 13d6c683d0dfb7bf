"""Files in an object store, by URL. Arrow finds the credentials, as the store's own tools do."""

import re
from typing import Any
from urllib.parse import quote

from firth.core.errors import FirthError, require_extra

_URL = re.compile(r"(s3|gs|gcs|abfss?|hdfs|file)://")


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(_URL.match(path))


def is_folder(url: Any) -> bool:
    system, path = _located(url)
    return system.get_file_info(path).type.name == "Directory"


def listing(url: Any) -> list[tuple[str, str, int]]:
    """List each file's URL, its path within the folder, and its size."""
    system, path = _located(url)
    from pyarrow.fs import FileSelector

    if (info := system.get_file_info(path)).is_file:
        return [(url, "", info.size)]
    start, mark, options = url.partition("?")
    found = system.get_file_info(FileSelector(path, recursive=True))
    sizes = {file.path[len(path) :].lstrip("/"): file.size for file in found if file.is_file}
    return [
        (f"{start.rstrip('/')}/{quote(inside, '/=')}{mark}{options}", inside, size)
        for inside, size in sizes.items()
    ]


def opened(url: Any) -> Any:
    system, path = _located(url)
    return system.open_input_file(path)


def _located(url: str) -> tuple[Any, str]:
    require_extra("parquet", "Reading from a URL")
    from pyarrow import ArrowException
    from pyarrow.fs import FileSystem

    try:
        system, path = FileSystem.from_uri(url)
    except ArrowException as error:
        raise FirthError(f"Cannot read {url}: {error}. Check the URL.") from None
    return system, path.rstrip("/")
