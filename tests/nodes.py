"""A Ray cluster of two nodes on loopback, as a program, and a stand-in for the networks that its workers can import.

It prints its address. A line of input kills the second node, and the end of the input the cluster.
"""

import os
import sys
import time
from pathlib import Path

from conftest import Inverter

FATAL_HEIGHT = 13


class Fragile(Inverter):
    """Notes in `folder` where it runs. On the second node it stalls within a clip, and one size of photo kills it."""

    def __init__(self, folder, *_):
        super().__init__()
        self.folder, self.node = Path(folder), os.environ["NODE"]

    def run(self, pixels, settings):
        if len(pixels) == FATAL_HEIGHT:
            os._exit(1)
        (self.folder / self.node).touch()
        while len(list(self.folder.iterdir())) < 2:  # so that a fast node does not take every file
            time.sleep(0.02)
        return super().run(pixels, settings)

    def stream(self, frames, **controls):
        for count, result in enumerate(super().stream(frames, **controls)):
            if self.node == "second" and count == 17:  # past a first segment, wherever the task starts
                (self.folder / "stalled").touch()
                time.sleep(600)
            yield result


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    from derain_core.cluster.driver import without_api_server

    cluster = Cluster()
    try:
        for name in ("head", "second"):
            os.environ["NODE"] = name
            with without_api_server():
                node = cluster.add_node(num_cpus=1)
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(node, allow_graceful=False)
    finally:
        cluster.shutdown()
