"""Decodes the probe's output into a RayState. If any part is missing or odd, all is refused."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated, Literal

import msgspec

from reconciler.base.errors import RaydriftError
from reconciler.base.text import printable, quote, shorten
from reconciler.model.ray import (
    DEFAULT_TIMEOUT,
    FIRST_TO_MOVE_REPLICAS,
    LabelRule,
    Need,
    Node,
    NodeState,
    OnDrain,
    RayState,
    Requests,
    Selector,
    Work,
)
from reconciler.ray.requests import Deployment, Sample, Watch, by_replica, measure

_REPLY_PREFIX = b"\nraydrift "  # Ray may log to the same stream
_REPLICA, _PROXY = "SERVE_REPLICA::", "SERVE_PROXY_ACTOR"
_OBJECTS = "object_store_memory"
_LEAST_STORED = 100 << 10  # a smaller result goes to its owner, and not into a node's store
_MOST_SUMS = 4096
_UNMEASURED = Requests(DEFAULT_TIMEOUT, is_timeout_set=False, doubt="Serve did not report it")
_NOT_IN = 2  # as a LabelSelectorOperator
_STATES = {"IDLE": NodeState.IDLE, "DRAINING": NodeState.DRAINING, "DEAD": NodeState.LEFT}
# Ray's bookkeeping, which no task asks for by itself.
_INTERNAL = re.compile(rf"_group_(\d+_)?[0-9a-f]{{36}}$|^node:|^{_OBJECTS}$")

_Amounts = dict[str, float]
_NodeId = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]+$")]


class _Node(msgspec.Struct):
    pod: str
    head: bool
    started: Annotated[float, msgspec.Meta(ge=0, lt=1e11)]
    labels: dict[str, str]
    metrics: tuple[str, int]  # the host and port that serve them
    status: Literal["IDLE", "RUNNING", "DRAINING", "DEAD", "UNSPECIFIED"]
    total: _Amounts
    free: _Amounts
    activity: list[str]


class _Actor(msgspec.Struct):
    name: str
    kind: str
    node: str
    group: str
    needs: _Amounts
    selector: dict[str, str]
    fallbacks: list[list[tuple[str, int, frozenset[str]]]]  # a key, an operator and values


class _Group(msgspec.Struct):
    id: str
    name: str
    strategy: str
    nodes: list[str]
    needs: list[_Amounts]
    selectors: list[dict[str, str]]


class _Reply(msgspec.Struct):
    version: Annotated[str, msgspec.Meta(pattern=r"^\d{1,4}\.\d{1,4}", max_length=40)]
    nodes: dict[_NodeId, _Node]
    actors: list[_Actor]
    groups: list[_Group]
    replicas: dict[str, str]  # their states, by the name of the actor
    deployments: dict[str, Deployment]
    builds: list[int]  # the sizes of the task results that Serve's controller keeps
    accepted: list[str]
    refused: dict[str, str]


ReadMetrics = Callable[[list[str]], Iterable[Sample]]  # given the address of each worker's


def reply_in(output: bytes) -> bytes:
    """Picks a probe's own line from its output."""
    return output.rpartition(_REPLY_PREFIX)[2].partition(b"\n")[0]


def decode_ray_state(
    output: bytes, read_metrics: ReadMetrics, watch: Watch, *, head_serves: bool
) -> RayState:
    try:
        reply = msgspec.json.decode(reply_in(output), type=_Reply)
    except ValueError:
        raise RaydriftError("The head's reply is cut short or unreadable.") from None
    if not any(node.head and node.status != "DEAD" for node in reply.nodes.values()):
        raise RaydriftError("The head's reply lacks the head's own node, so it is not whole.")
    moves_replicas = (
        tuple(map(int, re.findall(r"\d+", reply.version)[:2])) >= FIRST_TO_MOVE_REPLICAS
    )
    requests = _requests(reply, read_metrics, watch) if moves_replicas else {}
    listed = [*_groups(reply, requests), *_actors(reply, requests)]
    work = (*listed, *_inferred_work(reply, listed))
    held = {node for each in work for node in each.nodes}
    return RayState(
        nodes=tuple(_node(reply, node_id, holds=node_id in held) for node_id in reply.nodes),
        work=work,
        version=printable(reply.version),
        moves_replicas=moves_replicas,
        head_serves=head_serves,
    )


def _node(reply: _Reply, node_id: str, *, holds: bool) -> Node:
    raw = reply.nodes[node_id]
    state = _STATES.get(raw.status, NodeState.BUSY)
    if node_id in reply.accepted and state is not NodeState.LEFT:
        state = NodeState.DRAINING
    elif holds and state is NodeState.IDLE:
        state = NodeState.BUSY
    if raw.status == "DRAINING" and not holds and _stores_only_builds(reply, raw):
        state = NodeState.LEFT  # Ray would wait for ever, though it can be given no more work
    started = datetime.fromtimestamp(raw.started, UTC)
    return Node(node_id, raw.pod, state, started, raw.free, raw.labels, head=raw.head)


def _requests(reply: _Reply, read_metrics: ReadMetrics, watch: Watch) -> dict[str, Requests]:
    """Measures the requests of each replica that Serve reports, by the replica's id."""
    ids, addresses = defaultdict(list), set()
    for actor in reply.actors:
        if actor.name in reply.replicas and (node := reply.nodes.get(actor.node)):
            ids[_deployment_of(actor)].append(_id_of(actor))
            host, port = node.metrics
            addresses.add(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    samples = by_replica(read_metrics(sorted(addresses)))
    return {
        replica: requests
        for name, deployment in reply.deployments.items()
        for replica, requests in measure(deployment, ids[name], samples, watch).items()
    }


def _groups(reply: _Reply, requests: Mapping[str, Requests]) -> Iterator[Work]:
    """Yields the work in placement groups.

    A Serve replica takes its placement group along, but only if its own node is drained.
    """
    replicas = defaultdict(list)
    for actor in reply.actors:
        if actor.name.startswith(_REPLICA):
            replicas[actor.group].append(actor)
    for group in reply.groups:
        nodes = frozenset(filter(None, group.nodes))
        if not (owners := replicas[group.id]):
            name = quote(group.name or group.id[:12])
            yield Work(f"a bundle of placement group {name}", OnDrain.STAYS, nodes)
            continue
        selectors = [_selector(each) for each in group.selectors]
        needs = [Need(a, (s,)) for a, s in zip(group.needs, selectors, strict=False)]
        if group.strategy == "STRICT_PACK":
            needs = [Need(_total(group.needs), (tuple(chain(*selectors)),))]
        replica = _serve_replica(owners, reply, requests)
        yield replace(
            replica, nodes=nodes, needs=tuple(needs), apart=group.strategy == "STRICT_SPREAD"
        )


def _actors(reply: _Reply, requests: Mapping[str, Requests]) -> Iterator[Work]:
    groups = {group.id for group in reply.groups}
    for actor in reply.actors:
        here = frozenset([actor.node])
        if not actor.node or actor.group in groups:
            continue
        if actor.name.startswith(_REPLICA):
            fallbacks = (
                tuple(LabelRule(key, values, operator == _NOT_IN) for key, operator, values in each)
                for each in actor.fallbacks
            )
            need = Need(actor.needs, (_selector(actor.selector), *fallbacks))
            yield replace(_serve_replica([actor], reply, requests), needs=(need,))
        elif actor.name.startswith(_PROXY):
            yield Work("a Serve proxy", OnDrain.ENDS, here)
        else:
            yield Work(f"actor {quote(actor.name or actor.kind)}", OnDrain.STAYS, here)


def _selector(written: dict[str, str]) -> Selector:
    """Parses a label selector, whose values are like `a`, `!a`, `in(a, b)` or `!in(a, b)`."""

    def rule(key: str, text: str) -> LabelRule:
        values = text.removeprefix("!").removeprefix("in(").removesuffix(")").split(",")
        return LabelRule(key, frozenset(map(str.strip, values)), text.startswith("!"))

    return tuple(rule(key, text) for key, text in written.items())


def _inferred_work(reply: _Reply, listed: list[Work]) -> Iterator[Work]:
    """Infers work besides actors and groups from the resources in use. Ray's task list has gaps."""
    held = {node for work in listed for node in work.nodes}
    explained: defaultdict[str, list[_Amounts]] = defaultdict(list)
    for actor in reply.actors:
        explained[actor.node].append(actor.needs if not actor.group else {})
    for group in reply.groups:
        for node_id, needs in zip(group.nodes, group.needs, strict=False):
            explained[node_id].append(needs)
    for node_id, node in reply.nodes.items():
        here, known = frozenset([node_id]), _total(explained[node_id])
        used = {
            name: amount
            for name, total in node.total.items()
            if not _INTERNAL.search(name)
            if (amount := total - node.free.get(name, 0) - known.get(name, 0)) > 1e-3
        }
        if node_id in reply.refused:
            why = printable(shorten(reply.refused[node_id], 120)).rstrip(".")
            yield Work(f"new work ({why})", OnDrain.STAYS, here)
        elif used and node.status != "DEAD":
            yield Work("tasks", OnDrain.ENDS, here, needs=(Need(used),))
        elif node_id not in held and (found := _work_from_activity(reply, node)):
            yield Work(*found, here)


def _work_from_activity(reply: _Reply, node: _Node) -> tuple[str, OnDrain] | None:
    if node.status in {"IDLE", "DEAD"}:
        return None
    if any("Busy workers" in each for each in node.activity):
        return "tasks", OnDrain.ENDS
    if _stores_only_builds(reply, node):
        return None if node.status == "DRAINING" else ("Serve's build of an app", OnDrain.ENDS)
    if node.free.get(_OBJECTS, 0) < node.total.get(_OBJECTS, 0):
        return "objects in its store", OnDrain.STAYS
    return None if node.status == "DRAINING" else ("work that Ray does not name", OnDrain.STAYS)


def _stores_only_builds(reply: _Reply, node: _Node) -> bool:
    """Whether the node's object store holds nothing but Serve's builds of applications.

    Serve builds each application in a task, and keeps the result, which it no longer needs.
    Ray does not say where an object is, so the bytes in use must be exactly those of some builds.
    """
    used = node.total.get(_OBJECTS, 0) - node.free.get(_OBJECTS, 0)
    sums = {0}
    for size in reply.builds:
        if _LEAST_STORED <= size <= used and len(sums) < _MOST_SUMS:
            sums |= {each + size for each in sums}
    return used > 0 and used in sums


def _serve_replica(actors: list[_Actor], reply: _Reply, requests: Mapping[str, Requests]) -> Work:
    """Makes the work of one Serve replica, or of a gang of them."""
    name, nodes = _deployment_of(actors[0]), frozenset(actor.node for actor in actors)
    states = {reply.replicas.get(actor.name) for actor in actors}
    return Work(
        f"a Serve replica of {quote(name)}",
        OnDrain.MOVES,
        nodes,
        anchors=nodes,
        serve_state=next(iter(states - {"RUNNING"}), "RUNNING"),
        deployment=name,
        requests=tuple(requests.get(_id_of(actor), _UNMEASURED) for actor in actors),
    )


def _deployment_of(replica: _Actor) -> str:
    return "/".join(replica.name.removeprefix(_REPLICA).split("#")[:-1])


def _id_of(replica: _Actor) -> str:
    return replica.name.rpartition("#")[2]


def _total(parts: list[_Amounts]) -> _Amounts:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)
