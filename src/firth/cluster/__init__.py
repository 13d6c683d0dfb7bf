"""`--cluster`: work shared among the machines of a Ray cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from firth.core import workers
from firth.core.errors import require_extra


@contextmanager
def use_cluster(
    address: str, shards: int | None = None, threads: int | None = None
) -> Iterator[None]:
    """Within the block, share work on a Ray cluster: its HOST:PORT, "auto", or "local" to start
    one.
    """
    require_extra("cluster", "A cluster")
    # Under `uv run`, Ray would upload the working folder, data and all. It reads this on import.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    from firth.cluster.ray import RayCluster

    with RayCluster(address, shards, threads) as cluster, workers.using(cluster):
        yield
