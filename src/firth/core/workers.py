"""Other machines, as the library sees them. It hands work out only if an interface has some."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
Shared = TypeVar("Shared")
Kept = TypeVar("Kept")

# Gives each shard's replica the one message and its own job, and returns their results in order.
Team = Callable[[Any, list[Any]], list[Any]]


class Cluster(Protocol):
    """Work whose worker dies is done again elsewhere, so it must not have effects."""

    @property
    def shards(self) -> int: ...

    def map(
        self, work: Callable[[Shared, Job], Result], shared: Shared, jobs: Iterable[Job]
    ) -> Iterator[Result]:
        """`work(shared, job)` for each job, once and in order. `shared` is sent only once."""

    def team(self, replica: Callable[[Any, Any], Any]) -> AbstractContextManager[Team]:
        """A copy of `replica` for each shard. A lost one is copied anew from its state by then."""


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
