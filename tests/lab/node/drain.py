"""`kubectl drain`, left to run beside a story."""

from contextlib import contextmanager

from tests.lab.process import server, wait_until
from tests.lab.tools import tool

DRAIN_OPTIONS = ("--ignore-daemonsets", "--delete-emptydir-data")
# For the first node, which also has the heads.
ONLY_WORKERS = "--pod-selector=ray.io/node-type=worker"


class Drain:
    def __init__(self, process, log):
        self._process, self._log = process, log

    @property
    def said(self):
        return self._log.read_text()

    def has_ended(self):
        assert self._process.poll() in {None, 0}, self.said
        return self._process.poll() == 0

    def wait_for_its_evictions(self):
        wait_until(lambda: "evicting pod" in self.said, "the drain to ask for an eviction")


@contextmanager
def draining(plane, node, *options):
    """Afterwards the drain is called off if it has not ended, and the node takes pods again."""
    log = plane.folder / "drain.log"
    log.unlink(missing_ok=True)
    command = [tool("kubectl"), "drain", node, *DRAIN_OPTIONS, *options]
    try:
        with server(command, log, KUBECONFIG=str(plane.kubeconfig)) as process:
            yield Drain(process, log)
    finally:
        plane.kubectl("uncordon", node)


@contextmanager
def full(plane, node):
    """The node takes no new pod, although it is not cordoned."""
    plane.kubectl("taint", "node", node, "lab/full:NoSchedule")
    try:
        yield
    finally:
        plane.kubectl("taint", "node", node, "lab/full:NoSchedule-")
