"""A real cluster of several nodes. Only `in_namespace.sh` may run what imports this."""

import os
import socket
import sys
from contextlib import contextmanager

if os.environ.get("TOOLCRIB_TEST_NAMESPACE") != "1" or len(socket.if_nameindex()) != 1:
    sys.exit("Ray probes an outside address. Start it through tests/plugins/ray/in_namespace.sh.")

import ray
from ray.cluster_utils import Cluster


def add_node(cluster, num_cpus=1, **options):
    return cluster.add_node(
        num_cpus=num_cpus, include_dashboard=False, object_store_memory=100 << 20, **options
    )


@contextmanager
def started(head, second):
    """Two nodes with these options, and the resources `head` and `second` to choose them by."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    cluster = Cluster()
    try:
        add_node(cluster, resources={"head": 100}, **head)
        add_node(cluster, resources={"second": 100}, **second)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
