"""A Ray cluster as the library's `Cluster`. Only this machine writes files."""

import inspect
import logging
import os
import socket
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self
from unittest import mock

import pyarrow
import ray
import ray.data
from ray.exceptions import ActorUnschedulableError, ObjectLostError, RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from firth import __version__
from firth.cluster import worker
from firth.core import errors, progress
from firth.core.errors import FirthError, counted, flag, quote
from firth.core.workers import Job, LostError, Order, Result, Shared, Team, delivered

_RETRIES = 5  # of work whose worker died
# Left alone, Ray Data retries without end. Ray is phasing out the argument that says otherwise.
_TAKES_RETRIES = inspect.getfullargspec(inspect.unwrap(ray.data.Dataset.map_batches)).varkw
_RETRYING: dict[str, Any] = {"max_retries": _RETRIES} if _TAKES_RETRIES else {}
_REFERENCE_BYTES = 200  # about: an id, and its owner's address
_WINDOW_BYTES, _WINDOW_JOBS = 64 << 20, 2048  # read ahead of the workers
_ADDRESSES = "Give the HOST:PORT of `ray start --head`; or local, to start a cluster here."


@contextmanager
def on_loopback() -> Iterator[None]:
    """Nodes that are started meanwhile stay on 127.0.0.1, and report to no one."""
    # Even with statistics off, the API server asks cloud metadata addresses where it is running.
    # Ray has no public way to stop that, nor to stay on loopback once it has been imported.
    switches = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        mock.patch.dict(os.environ, switches),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


class RayCluster:
    def __init__(self, address: str, shards: int | None = None, threads: int | None = None) -> None:
        """`threads` is for each job, and there are as many jobs at once as the cores allow."""
        self._address, self.shards = address, shards or 0
        self._setting = worker.Setting(__version__, threads, errors.on_command_line)

    def __enter__(self) -> Self:
        options: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
        if self._address == "local":
            with on_loopback():
                ray.init("local", include_dashboard=False, **options)
        else:
            _connect(self._address, options)
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars, context.execution_options.preserve_order = False, True

        cores = list(_cores().values())
        self.cores, self.shards = sum(cores), self.shards or max(2, len(cores))
        if (threads := self._setting.threads or 1) > max(cores, default=0):
            ray.shutdown()
            raise FirthError(
                f"No node has {counted(threads, 'core')}. Lower {flag('threads')}, or add one."
            )
        progress.note(f"{counted(len(cores), 'node')} with {counted(self.cores, 'core')}")
        return self

    def __exit__(self, *_: object) -> None:
        ray.shutdown()

    def on_each_node(self, work: Callable[[], Result]) -> list[Result]:
        task: Any = ray.remote(num_cpus=0)(worker.do)
        places = (NodeAffinitySchedulingStrategy(node, False) for node in _cores())
        tasks = (task.options(scheduling_strategy=place) for place in places)
        with _reported():
            outcomes = ray.get([one.remote(self._setting, worker.packed(work)) for one in tasks])
        return list(map(worker.opened, outcomes))

    def map(
        self, work: Callable[[Shared, Job], Result], shared: Shared, jobs: Iterable[Job]
    ) -> Iterator[Result]:
        setting = self._setting._replace(threads=self._setting.threads or 1)
        common = worker.Parcel((work, shared))
        parcel, wants_gpu = ray.put(common.content), common.wants_gpu
        del common
        for window in _windows(map(worker.Parcel, jobs), self.cores):
            contents = [pyarrow.array([job.content], pyarrow.large_binary()) for job in window]
            blocks = [pyarrow.table({"turn": [n], "job": job}) for n, job in enumerate(contents)]
            # Ray shows a job only the GPU that it has reserved. Otherwise all would take the first.
            on_gpu = wants_gpu or any(job.wants_gpu for job in window)
            gpus = 1 if on_gpu and ray.cluster_resources().get("GPU", 0) >= 1 else None
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                done = ray.data.from_arrow(blocks).map_batches(
                    partial(worker.do_jobs, parcel=parcel, setting=setting),
                    batch_size=1,  # Ray wants one named, for a GPU
                    batch_format="pyarrow",
                    num_cpus=setting.threads,
                    num_gpus=gpus,
                    **_RETRYING,
                )
            with _reported():
                for turn, row in zip(range(len(window)), done.iter_rows(), strict=True):
                    assert row["turn"] == turn
                    yield worker.opened(row["result"])

    @contextmanager
    def team(self, members: Sequence[Any]) -> Iterator[Team]:
        # Members reserve no cores, since there may be more shards than cores and all must run.
        actor: Any = ray.remote(num_cpus=0)(worker.Member)
        nodes, actors = list(_cores().items()), []
        try:
            for number, member in enumerate(members):
                node, cores = nodes[number % len(nodes)]
                threads = self._setting.threads or max(1, cores // -(-len(members) // len(nodes)))
                # Ray takes no notice of a soft wish from an actor that reserves nothing.
                place = NodeAffinitySchedulingStrategy(node, False)
                setting, copy = self._setting._replace(threads=threads), worker.packed(member)
                actors.append(
                    actor.options(scheduling_strategy=place).remote(setting, number, copy)
                )
            yield _Actors(actors)
        finally:
            for hired in actors:
                ray.kill(hired)


class _Actors:
    """A team whose mail stays in the nodes' object stores. Only references come here."""

    def __init__(self, actors: list[Any]) -> None:
        self._actors, self.traffic = actors, (0, 0)
        self._mail: Sequence[Sequence[Any]] = []

    def ask(self, order: Order) -> list[Any]:
        sent, mail = worker.packed(order), delivered(self._mail, len(self._actors))
        asked = [actor.do.remote(sent, own) for actor, own in zip(self._actors, mail, strict=True)]
        with _reported():
            try:
                outcomes, self._mail, sizes = zip(*ray.get(asked), strict=True)
            except (RayActorError, ActorUnschedulableError, ObjectLostError):
                raise LostError from None
        references = _REFERENCE_BYTES * sum(map(len, [*mail, *self._mail]))
        through = len(sent) * len(asked) + sum(map(len, outcomes)) + references
        self.traffic = self.traffic[0] + sum(sizes), self.traffic[1] + through
        return list(map(worker.opened, outcomes))


def _cores() -> dict[str, int]:
    """Count the cores of each living node that has some. A head node is often given none."""
    cores_of = {n["NodeID"]: int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]}
    return {node: cores for node, cores in cores_of.items() if cores}


def _connect(address: str, options: dict[str, Any]) -> None:
    host, _, port = address.rpartition(":")
    try:
        if address != "auto":  # Ray would keep trying for minutes
            if not (host and port.isdecimal()) or "//" in host:
                raise FirthError(f"{flag('cluster', address)} is not an address. {_ADDRESSES}")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        ray.init(address, **options)
    except (OSError, OverflowError, RayError, RuntimeError, UnicodeError) as error:
        reason = " ".join((getattr(error, "strerror", None) or str(error)).split())
        if "token" not in reason.lower():  # or else Ray's own advice is what is needed
            reason = f"{reason.partition('. ')[0]}. {_ADDRESSES}"
        raise FirthError(f"Cannot join a cluster at {quote(address)}: {reason}") from None


def _windows(jobs: Iterable[worker.Parcel], least: int) -> Iterator[list[worker.Parcel]]:
    window, size = [], 0
    for job in jobs:
        window.append(job)
        size += len(job.content)
        if len(window) >= least and (size >= _WINDOW_BYTES or len(window) >= _WINDOW_JOBS):
            yield window
            window, size = [], 0
    if window:
        yield window


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except RayError as error:
        last = str(error).strip().rpartition("\n")[2]
        raise FirthError(
            f"The cluster could not finish, so nothing was saved: {quote(last, 300)}. Check that "
            f"every node has memory to spare, and firth {__version__} with the same extras."
        ) from None
