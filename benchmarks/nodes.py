"""A Ray cluster of two nodes on 127.0.0.1, for the tests and the benchmarks.

Prints its address, and stops when its standard input closes.
"""

import os
import subprocess
import sys
from contextlib import contextmanager

# Without these, a command that joins would look for a node at the machine's outward address.
ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def two_nodes():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, __file__], env=os.environ | ENVIRONMENT, **pipes
    ) as host:
        yield next(line for line in host.stdout if line.startswith("127.0.0.1:")).strip()


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    from firth.cluster.ray import on_loopback

    with on_loopback():
        cluster = Cluster()
        for _ in range(2):
            # Ray takes the GPU on trust, which is enough to see that it is reserved.
            cluster.add_node(
                num_cpus=1, num_gpus=1, object_store_memory=1 << 30, node_ip_address="127.0.0.1"
            )
    try:
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
