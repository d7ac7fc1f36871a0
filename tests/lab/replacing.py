"""A cluster in which KubeRay, Ray and Serve act on what a replacement plans, a step at a time."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import count

from reconciler.model.counts import Counts
from reconciler.model.layout import Group
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import Need, Node, NodeState, OnDrain, RayState, Unreachable, Work
from reconciler.model.replacement import Replacement
from reconciler.model.workers import Phase, Worker
from reconciler.plan.service import plan_service
from reconciler.spec.owed import read_owed, read_replacements, write_owed
from tests.lab.draining import GPU, HEAD
from tests.lab.snapshots import LONG_AGO, NOW, cluster, snapshot

LATER = NOW + timedelta(hours=1)


@dataclass
class Pod:
    """Each has one GPU, so it has room for one Serve replica."""

    up: bool = True
    serving: bool = False
    drained: bool = False
    node: str = ""
    created: object = LONG_AGO
    pinned: bool = False  # what it serves cannot move
    gone_by: object = None  # once it is evicted


@dataclass
class World:
    counts: Counts
    desired: tuple
    pods: dict
    autoscaling: bool = False
    to_delete: tuple = ()
    record: str = ""
    room: bool = True  # whether new pods can be scheduled
    answers: bool = True  # whether Ray does
    lists_pods: bool = True
    waiting: int = 0  # Serve replicas that have no worker
    autoscaler_v1: bool = False
    head_serves: bool = True
    failure: str = ""  # why KubeRay could not make a pod
    writer: object = None  # who last changed the groups, and when
    now: object = NOW
    settings: dict = field(default_factory=dict)
    policy: Policy = field(default_factory=Policy)
    service: dict = field(default_factory=dict)
    _numbers: object = field(default_factory=count)

    @classmethod
    def of(cls, serving, idle=0, *, maximum=None, desired=None, **more):
        size = serving + idle
        pods = {f"old-{n}-bbbbb": Pod(serving=n < serving, node=f"node-{n}") for n in range(size)}
        counts = (size, 0, maximum or size)
        return cls(Counts(*counts), desired or counts, pods, **more)

    @property
    def serving(self):
        return sum(pod.serving for pod in self.pods.values())

    @property
    def snapshot(self):
        workers = tuple(self._worker(name, pod) for name, pod in self.pods.items())
        live = cluster(
            [Group("gpu", self.counts, to_delete=self.to_delete or None)],
            autoscaling=self.autoscaling,
            available_workers=0,
            failure=self.failure,
            last_writer=self.writer,
            owed=read_owed(self.record),
            replacements=read_replacements(self.record),
        )
        live = replace(
            live, layout=replace(live.layout, autoscaler_v1=self.autoscaling and self.autoscaler_v1)
        )
        listed = {"c": workers} if self.lists_pods else None
        desired = {"gpu": self.desired} if any(n is not None for n in self.desired) else {}
        return snapshot(desired, live, workers=listed, settings=self.settings, **self.service)

    @property
    def ending(self):
        return {name for name, pod in self.pods.items() if pod.gone_by}

    def evict(self, name, seconds=600, sigterm=True):
        """On a SIGTERM, Ray drains its own node."""
        pod = self.pods[name]
        pod.gone_by = pod.gone_by or self.now + timedelta(seconds=seconds)
        pod.drained = pod.drained or sigterm

    def plan(self, pods=(), max_surge=1, asked=True):
        return self.service_plan(pods, max_surge, asked).clusters[0]

    def service_plan(self, pods=(), max_surge=1, asked=True):
        request = Replacement(frozenset(pods), LATER, max_surge) if pods else None
        policy = replace(self.policy, replacement=request)
        answers = {"c": self.ray} if asked else {}
        plan = plan_service(self.snapshot, policy, self.now, {"c": Allowance()}, answers)
        assert not plan.errors
        return plan

    def run(self, pods=(), max_surge=1, steps=12):
        """With few `steps` it is a run that was killed. Gives the last plan."""
        asked = False  # as in a real run, Ray is asked only once a plan waits for that
        for step in range(steps):
            plan = self.plan(pods, max_surge, asked)
            if plan.asks_ray and not plan.is_urgent:
                asked, plan = True, self.plan(pods, max_surge)
            if not plan.writes:
                return plan
            self._patch(plan.marking or plan)
            for drain in plan.drains if step < steps - 1 else ():
                self.pods[drain.pod].drained = True
        assert steps < 12, "The run never ends."
        return None

    def tick(self):
        """What the others do between two runs."""
        for name, pod in list(self.pods.items()):
            is_empty = (pod.drained or not pod.up) and not pod.serving
            if pod.gone_by and (is_empty or pod.gone_by <= self.now):
                self.waiting += self.pods.pop(name).serving
            elif name in self.to_delete or (self.autoscaling and pod.drained and not pod.serving):
                assert not pod.serving, f"{name} was deleted while it served."
                del self.pods[name]
        if self.autoscaling:  # above its maximum it first takes those that never started
            surplus = max(0, len(self.pods) - self.counts.maximum)
            for name in [name for name, pod in self.pods.items() if not pod.up][:surplus]:
                del self.pods[name]
        for pod in self.pods.values():
            pod.up = pod.up or self.room
        self._place_replicas()
        wanted = self._autoscale() if self.autoscaling else self.counts.size
        counted = len(self.pods) - self.autoscaling * len(self.ending)
        assert counted <= self.counts.room(self.autoscaling), "KubeRay would choose."
        for _ in range(wanted - len(self.pods)):
            self.pods[f"new-{next(self._numbers)}-bbbbb"] = Pod(
                up=False, node="other", created=self.now
            )

    def settle(self, rounds=40):
        """As the CronJob would. Gives the last plan."""
        for _ in range(rounds):
            self.tick()
            plan = self.run()
        return plan

    def _place_replicas(self):
        for new in [p for p in self.pods.values() if p.up and not (p.serving or p.drained)]:
            if self.waiting:
                new.serving, self.waiting = True, self.waiting - 1
            elif old := next((p for p in self.pods.values() if p.drained and p.serving), None):
                old.serving, new.serving = False, True

    def _autoscale(self):
        """The pods that KubeRay is to have. Version 1 does not count those that are ending."""
        moving = sum(pod.drained and pod.serving for pod in self.pods.values())
        needed = self.serving + moving + self.waiting
        if self.autoscaler_v1 and self.ending:
            needed = max(self.counts.replicas, needed - len(self.ending))
        wanted = min(max(needed, self.counts.minimum), self.counts.maximum)
        if self.ending:
            self.counts = replace(self.counts, replicas=max(wanted, len(self.pods)))
        return wanted

    def _patch(self, plan):
        for group in plan.groups:
            self.counts = group.target
            lasting = {name for name in self.ending if self.pods[name].serving}
            named = set(group.to_delete or ()) - set(self.to_delete)
            assert not lasting & named, "KubeRay would skip the group."
            self.to_delete = self.to_delete if group.to_delete is None else group.to_delete
        self.record = write_owed(plan.owed, plan.replacements)

    def _worker(self, name, pod):
        worker = Worker(
            name, "gpu", pod.created, ready=pod.serving, started=LONG_AGO, node=pod.node
        )
        worker = replace(
            worker,
            gone_by=pod.gone_by,
            ready=pod.serving and not (pod.drained and self.head_serves),
        )
        trouble = "" if self.room else "Unschedulable: no GPU"
        if pod.up:
            return worker
        node = pod.node if self.room else ""
        return replace(worker, phase=Phase.PENDING, started=None, trouble=trouble, node=node)

    @property
    def ray(self):
        if not self.answers:
            return Unreachable("No exec.")
        nodes, work = [HEAD], []
        for name, pod in ((name, pod) for name, pod in self.pods.items() if pod.up):
            busy = NodeState.DRAINING if pod.drained else NodeState.BUSY
            idle = NodeState.LEFT if pod.drained else NodeState.IDLE
            state = busy if pod.serving else idle
            nodes.append(Node(name, name, state, LONG_AGO, {} if pod.serving else GPU))
            if pod.serving:
                here = frozenset([name])
                on_drain = OnDrain.STAYS if pod.pinned else OnDrain.MOVES
                work.append(Work("a replica", on_drain, here, here, (Need(GPU),)))
        return RayState(tuple(nodes), tuple(work), "2.60.0", head_serves=self.head_serves)
