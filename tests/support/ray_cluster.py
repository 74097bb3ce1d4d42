"""A Ray cluster of two nodes on the loopback interface, in a process of its own.

Ray forks its daemons, and a fork of a process that has used gRPC can die before its exec
(ray-project/ray#63202). So the tests' own process must not start them.
"""

import contextlib
import subprocess
import sys
from unittest import mock


class RayCluster:
    def __init__(self, process):
        self._process = process
        self.address = process.stdout.readline().strip()
        assert self.address, "the cluster did not start"

    def kill_worker(self):
        print(file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "killed\n"


@contextlib.contextmanager
def ray_cluster():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # With -P, the modules beside this one hide none of Ray's imports.
    with subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes) as process:
        yield RayCluster(process)


# Even with the dashboard and the statistics off, that server would ask the metadata
# services of three clouds where it runs, and tell Ray's makers that statistics are off.
@mock.patch("ray._private.node.Node.start_api_server", mock.Mock())
def _serve_until_input_ends():
    from ray.cluster_utils import Cluster  # an extra

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "include_dashboard": False}
    cluster = Cluster()
    try:
        cluster.add_node(no_monitor=True, include_log_monitor=False, **node)
        worker = cluster.add_node(**node)
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(worker, allow_graceful=False)
            print("killed", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _serve_until_input_ends()
