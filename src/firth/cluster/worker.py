"""What runs on a worker. Its warnings and its users' mistakes travel back with the result."""

import io
import pickle
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import ray

from firth import __version__
from firth.core import parallel
from firth.core.errors import FirthError, FirthWarning, naming_flags, warn
from firth.core.model import Model, Placed


class Setting(NamedTuple):
    version: str
    threads: int | None
    on_command_line: bool  # which decides how a message names an option


def packed(value: object) -> bytes:
    """Pickle a value. Ray's own way would give read-only arrays, which a kernel cannot take."""
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


class Parcel(pickle.Pickler):
    """A value, packed; and whether there is a network in it that would take a GPU."""

    def __init__(self, value: object) -> None:
        super().__init__(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        self.wants_gpu, self._device = False, ""
        self.dump(value)
        self.clear_memo()
        self.content = file.getvalue()

    def reducer_override(self, value: object) -> Any:
        # The outermost model is met first, and its device is that of all its parts.
        if isinstance(value, Model | Placed):
            self._device = self._device or getattr(value, "device", "")
        if isinstance(value, Placed) and "cpu" not in (self._device, getattr(value, "device", "")):
            self.wants_gpu = True
        return NotImplemented


def opened(outcome: bytes) -> Any:
    """Unpack a result on the driver, giving its warnings and raising its error."""
    result, messages, error = pickle.loads(outcome)
    for message in messages:
        warn(message)
    if error:
        raise error
    return result


def _outcome(setting: Setting, work: Callable[[], object]) -> bytes:
    result, error = None, None
    with warnings.catch_warnings(record=True) as caught, naming_flags(setting.on_command_line):
        warnings.simplefilter("always", FirthWarning)
        try:
            if setting.version != __version__:
                raise FirthError(
                    f"A node has firth {__version__}, and this machine has {setting.version}. "
                    "Install one version on all."
                )
            parallel.usual_threads = setting.threads
            result = work()
        except (FirthError, MemoryError) as raised:
            error = raised
    return packed((result, [str(w.message) for w in caught if w.category is FirthWarning], error))


def do(setting: Setting, work: bytes) -> bytes:
    return _outcome(setting, lambda: pickle.loads(work)())


@lru_cache(maxsize=1)
def _fetched(parcel: ray.ObjectRef) -> Any:
    """Fetch a parcel once for each process, since it may hold a large model."""
    return pickle.loads(ray.get(parcel))


def do_jobs(block: pyarrow.Table, parcel: ray.ObjectRef, setting: Setting) -> pyarrow.Table:
    def do(job: bytes) -> object:
        work, shared = _fetched(parcel)
        return work(shared, pickle.loads(job))

    results = [_outcome(setting, partial(do, job)) for job in block["job"].to_pylist()]
    return pyarrow.table(
        {"turn": block["turn"], "result": pyarrow.array(results, pyarrow.large_binary())}
    )


class Member:
    """A member of a team, which keeps its state from order to order."""

    def __init__(self, setting: Setting, number: int, member: bytes) -> None:
        self._setting, self._number, self._member = setting, number, pickle.loads(member)
        self._to_self: object = None

    def do(self, order: bytes, mail: list[Any]) -> tuple[bytes, list[Any], int]:
        """The outcome, a reference to each piece of its mail, and the size of those."""
        got = list(map(_received, ray.get([reference for reference in mail if reference])))
        got[self._number : self._number] = [self._to_self] if mail else []
        outbox: list[Any] = []

        def work() -> object:
            report, outbox[:] = pickle.loads(order)(self._member, got)
            return report

        outcome, size = _outcome(self._setting, work), 0
        references: list[Any] = []
        for to, letter in enumerate(outbox):
            if to == self._number:
                self._to_self = letter
                references.append(None)
                continue
            parts = _posted(letter)
            references.append(ray.put(parts))
            size += sum(part.nbytes for part in parts)
        return outcome, references, size


def _posted(letter: object) -> list[np.ndarray]:
    """Pickle a letter with its arrays set apart, so that the receiver reads them where they lie."""
    buffers: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(letter, 5, buffer_callback=buffers.append)
    return [np.frombuffer(part.raw(), np.uint8) for part in (pickle.PickleBuffer(rest), *buffers)]


def _received(parts: list[Any]) -> object:
    return pickle.loads(parts[0], buffers=parts[1:])
