"""Other machines, as the library sees them. It hands work out only if an interface has some."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from firth.core.parallel import in_threads

Job = TypeVar("Job")
Result = TypeVar("Result")
Shared = TypeVar("Shared")
Kept = TypeVar("Kept")

# Given a member and its mail from each, it returns a report, and its mail for each or none.
Order = Callable[[Any, list[Any]], tuple[Any, list[Any]]]


class LostError(Exception):
    """A member of a team has died, and its state with it."""


class Team(Protocol):
    """Members that keep their state, and write to one another."""

    traffic: tuple[int, int]  # bytes so far: between members, and through this machine

    def ask(self, order: Order) -> list[Any]:
        """Give the order to each member, and return their reports.

        Their mail goes with the next order.
        """


class Threads:
    """A team on this machine."""

    traffic = 0, 0

    def __init__(self, members: Sequence[Any], threads: int | None) -> None:
        self._members, self._threads = members, threads
        self._mail: list[list[Any]] = []

    def ask(self, order: Order) -> list[Any]:
        jobs = list(zip(self._members, delivered(self._mail, len(self._members)), strict=True))
        done = list(in_threads(lambda job: order(*job), jobs, self._threads))
        self._mail = [mail for _, mail in done]
        return [report for report, _ in done]


def delivered(sent: Sequence[Sequence[Any]], members: int) -> list[list[Any]]:
    """Mail by sender, sorted by receiver."""
    return [[mail[to] for mail in sent if mail] for to in range(members)]


class Cluster(Protocol):
    """Work whose worker dies is done again elsewhere, so it must not have effects."""

    @property
    def shards(self) -> int: ...

    @property
    def cores(self) -> int: ...

    def on_each_node(self, work: Callable[[], Result]) -> list[Result]: ...

    def map(
        self, work: Callable[[Shared, Job], Result], shared: Shared, jobs: Iterable[Job]
    ) -> Iterator[Result]:
        """Yield `work(shared, job)` for each job, once and in order. `shared` is sent only once."""

    def team(self, members: Sequence[Any]) -> AbstractContextManager[Team]:
        """Copy each member to a worker of its own."""


_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def current() -> Cluster | None:
    return _cluster.get()


@contextmanager
def using(cluster: Cluster | None) -> Iterator[None]:
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


def results(
    work: Callable[[Shared, Job], Result], shared: Shared, items: Iterable[tuple[Kept, Job]]
) -> Iterator[tuple[Kept, Result]]:
    """Do each job, on the cluster or else here. What is paired with it waits for its result."""
    if (cluster := current()) is None:
        return ((kept, work(shared, job)) for kept, job in items)
    waiting: deque[Kept] = deque()

    def jobs() -> Iterator[Job]:
        for kept, job in items:
            waiting.append(kept)
            yield job

    return ((waiting.popleft(), result) for result in cluster.map(work, shared, jobs()))
