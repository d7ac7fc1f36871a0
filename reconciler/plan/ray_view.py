"""Matches worker pods to Ray's nodes, to tell what each is doing."""

from collections import defaultdict
from collections.abc import Iterable, Set
from datetime import datetime, timedelta
from enum import Enum, auto

from reconciler.model.ray import Drain, Node, NodeState, RayAnswer, RayState, Work
from reconciler.model.workers import Phase, Worker

_TIME_TO_JOIN = timedelta(minutes=2)
_TIME_FOR_A_DRAIN_TO_ARRIVE = timedelta(seconds=45)  # a probe ends itself after 30 seconds at most


class Activity(Enum):
    GONE = auto()  # it has no Ray node, so it holds nothing and can be given nothing
    JOINING = auto()  # it has just started, and may get a node at any moment
    UNKNOWN = auto()  # Ray was not read, or its nodes cannot be matched to the pods
    IDLE = auto()
    BUSY = auto()
    DRAINING = auto()


class RayView:
    """A cluster's worker pods together with Ray's answer, which is None until Ray is asked."""

    def __init__(
        self,
        workers: Iterable[Worker],
        answer: RayAnswer | None,
        now: datetime,
        written: datetime | None = None,
    ) -> None:
        self.workers = tuple(workers)
        self.answer = answer
        self.ray_state = answer if isinstance(answer, RayState) else None
        self.read = (self.ray_state and self.ray_state.asked) or now
        # A run that has just `written` the cluster may have marked a pod, and not yet drained it.
        just_written = written and self.read - written < _TIME_FOR_A_DRAIN_TO_ARRIVE
        self.no_drain_pending = self.ray_state is not None and not just_written
        self._nodes: defaultdict[str, list[Node]] = defaultdict(list)
        for node in self.ray_state.nodes if self.ray_state else ():
            if not node.head:
                self._nodes[node.pod].append(node)
        pods = {worker.name for worker in self.workers}
        # If a live node matches no pod, it may belong to a pod that seems to have no node.
        self._all_matched = not any(self.live_nodes(pod) for pod in set(self._nodes) - pods)

    def live_nodes(self, pod: str) -> list[Node]:
        return [node for node in self._nodes.get(pod, ()) if node.state is not NodeState.LEFT]

    def node_ids(self, workers: Iterable[Worker]) -> set[str]:
        return {node.id for worker in workers for node in self.live_nodes(worker.name)}

    def work_on(self, workers: Iterable[Worker]) -> list[Work]:
        nodes = self.node_ids(workers)
        return (
            [work for work in self.ray_state.work if work.nodes & nodes] if self.ray_state else []
        )

    def activity(self, worker: Worker) -> Activity:
        if not worker.may_run_ray:
            return Activity.GONE
        if states := {node.state for node in self.live_nodes(worker.name)}:
            if states == {NodeState.DRAINING}:
                return Activity.DRAINING
            return Activity.BUSY if NodeState.BUSY in states else Activity.IDLE
        # A container that restarts joins as a new node. Both times are by its machine's clock.
        started = worker.started or worker.created
        if any(node.started >= started for node in self._nodes.get(worker.name, ())):
            return Activity.GONE
        if self.ray_state is None or not self._all_matched:
            return Activity.UNKNOWN
        return Activity.JOINING if self.read - started < _TIME_TO_JOIN else Activity.GONE

    def all_in(self, workers: Iterable[Worker], *activities: Activity) -> bool:
        return all(self.activity(worker) in activities for worker in workers)

    def any_in(self, workers: Iterable[Worker], activity: Activity) -> bool:
        return activity in map(self.activity, workers)

    def holds_no_work(self, workers: Iterable[Worker]) -> bool:
        return self.all_in(workers, Activity.GONE, Activity.IDLE)

    def drains_of(self, replicas: Iterable[Iterable[Worker]]) -> tuple[Drain, ...]:
        return tuple(
            Drain(worker.name, node.id, idle=node.state is NodeState.IDLE)
            for replica in replicas
            for worker in replica
            for node in self.live_nodes(worker.name)
            if node.state is not NodeState.DRAINING
        )

    def has_a_proxy_without(self, node_ids: Set[str]) -> bool:
        """Whether Serve's Service keeps a proxy without these nodes. It may leave out the head."""
        if self.ray_state and self.ray_state.head_serves:
            return True
        return bool(self.node_ids(each for each in self.workers if each.ready) - node_ids)

    def is_up(self, worker: Worker) -> bool:
        """Whether the worker can take work, as far as is known."""
        in_ray = self.activity(worker) in {Activity.IDLE, Activity.BUSY, Activity.UNKNOWN}
        return in_ray and worker.phase is Phase.RUNNING and not worker.ending
