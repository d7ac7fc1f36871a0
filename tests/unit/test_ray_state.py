"""What the probe's reply says that each node holds. The shapes are those of Ray 2.60."""

import json
from typing import NamedTuple

import pytest

from reconciler.base.errors import RaydriftError
from reconciler.model.ray import NodeState, OnDrain
from reconciler.plan.choice.room import Room
from reconciler.ray.decode import decode_ray_state

TOTAL = {"CPU": 2, "object_store_memory": 100, "node:10.0.0.1": 1}
GROUP = "3" * 36
ONE_A_NODE = "node:__internal_implicit_resource_app:Model"
BUSY_WORKERS = ["Busy workers on node."]


def node(status="RUNNING", activity=(), head=False, **free):
    usual = {"pod": "w", "head": head, "started": 1e9, "labels": {}, "status": status}
    usual["metrics"] = ["10.0.0.1", 8080]
    return usual | {"total": TOTAL, "free": TOTAL | free, "activity": list(activity)}


def actor(name, on="a", group="", **needs):
    return {
        "name": name,
        "kind": "Worker",
        "node": on,
        "group": group,
        "needs": needs,
        "selector": {},
        "fallbacks": [],
    }


def group(strategy="PACK", nodes=("a", "b")):
    needs = [{"CPU": 1}] * len(nodes)
    return {
        "id": GROUP,
        "name": "",
        "strategy": strategy,
        "nodes": nodes,
        "needs": needs,
        "selectors": [{}] * len(nodes),
    }


def reply(a, b=None, **more):
    nodes = {"0": node("IDLE", head=True, CPU=0) | {"total": {}}, "a": a, "b": b or node("IDLE")}
    usual = {"version": "2.60.0", "nodes": nodes, "actors": [], "groups": [], "deployments": {}}
    text = json.dumps(
        usual
        | {"accepted": [], "builds": [], "refused": {}, "replicas": {REPLICA: "RUNNING"}}
        | more
    )
    return f"a line of Ray's log\nraydrift {text}\nand another\n".encode()


def ray_state(*nodes, **more):
    return decode_ray_state(reply(*nodes, **more), lambda _: (), dict, head_serves=True)


REPLICA = "SERVE_REPLICA::app#Model#x1"


NOTHING = {}


class Reported(NamedTuple):
    a: dict  # the worker's node
    state: NodeState
    more: dict = NOTHING  # the rest of the reply
    held: dict = NOTHING


@pytest.mark.parametrize(
    Reported._fields,
    [
        Reported(a=node("IDLE"), state=NodeState.IDLE),
        Reported(a=node("DEAD", CPU=0), state=NodeState.LEFT),
        Reported(a=node("IDLE"), more={"accepted": ["a"]}, state=NodeState.DRAINING),
        Reported(
            a=node("IDLE"),
            more={"refused": {"a": "No."}},
            state=NodeState.BUSY,
            held={"new work (No)": OnDrain.STAYS},
        ),
        Reported(
            a=node("IDLE"),
            more={"actors": [actor("")]},
            state=NodeState.BUSY,
            held={'actor "Worker"': OnDrain.STAYS},
        ),
        Reported(
            a=node(CPU=1, object_store_memory=99),
            more={"actors": [actor(REPLICA, CPU=1), actor("SERVE_PROXY_ACTOR-a")]},
            state=NodeState.BUSY,
            held={'a Serve replica of "app/Model"': OnDrain.MOVES, "a Serve proxy": OnDrain.ENDS},
        ),
        Reported(
            a=node(CPU=0),
            more={"actors": [actor(REPLICA, CPU=1)]},
            state=NodeState.BUSY,
            held={'a Serve replica of "app/Model"': OnDrain.MOVES, "tasks": OnDrain.ENDS},
        ),
        Reported(a=node(activity=BUSY_WORKERS), state=NodeState.BUSY, held={"tasks": OnDrain.ENDS}),
        Reported(
            a=node(object_store_memory=1),
            state=NodeState.BUSY,
            held={"objects in its store": OnDrain.STAYS},
        ),
        Reported(
            a=node("UNSPECIFIED"),
            state=NodeState.BUSY,
            held={"work that Ray does not name": OnDrain.STAYS},
        ),
        Reported(
            a=node(CPU=1),
            more={"groups": [group()]},
            state=NodeState.BUSY,
            held={'a bundle of placement group "333333333333"': OnDrain.STAYS},
        ),
    ],
)
def test_what_a_node_holds(a, more, state, held):
    found = ray_state(a, **more)
    assert found.nodes[1].state is state
    assert {work.what: work.on_drain for work in found.work if "a" in work.nodes} == held


@pytest.mark.parametrize(
    ("strategy", "needs", "apart"),
    [
        ("PACK", ({"CPU": 1}, {"CPU": 1}), False),
        ("STRICT_SPREAD", ({"CPU": 1}, {"CPU": 1}), True),
        ("STRICT_PACK", ({"CPU": 2},), False),
    ],
)
def test_a_replica_and_all_in_its_placement_group_are_one_piece_of_work(strategy, needs, apart):
    actors = [actor(REPLICA, "a", GROUP, CPU=1), actor("", "b", GROUP, CPU=1)]
    (work,) = ray_state(node(CPU=1), node(CPU=1), groups=[group(strategy)], actors=actors).work
    assert work.nodes == {"a", "b"}
    assert work.anchors == {"a"}
    assert work.apart == apart
    assert tuple(need.amounts for need in work.needs) == needs


@pytest.mark.parametrize(("free", "fits"), [({}, True), ({ONE_A_NODE: 0}, False)])
def test_a_limit_of_replicas_for_each_node_is_room_too(free, fits):
    found = ray_state(
        node(), node("IDLE", **free), actors=[actor(REPLICA, **{ONE_A_NODE: 1, "CPU": 1})]
    )
    assert (Room.of(found, {"w"}).without({"a"})[1] == []) == fits


def obstacles(found):
    return " ".join(each.text for each in Room.of(found, {"w"}).without({"a"})[1])


@pytest.mark.parametrize(
    ("selector", "fallbacks", "fits"),
    [
        ({"card": "H100"}, [], True),
        ({"card": "A100"}, [], False),
        ({"card": "in(A100, H100)"}, [], True),
        ({"card": "in(A100,L4)"}, [], False),
        ({"card": "!L4", "market": "!spot"}, [], True),
        ({"card": "!in(L4,H100)"}, [], False),
        ({"card": "H100", "zone": "a"}, [], False),
        ({"card": "A100"}, [[["card", 1, ["L4"]]], [["card", 1, ["H100"]]]], True),
        ({"card": "A100"}, [[["card", 2, ["H100"]]]], False),
    ],
)
def test_a_replica_moves_wherever_its_selector_or_a_fallback_allows(selector, fallbacks, fits):
    a100, h100 = (
        node(CPU=1) | {"labels": {"card": "A100"}},
        node("IDLE") | {"labels": {"card": "H100"}},
    )
    replica = actor(REPLICA, CPU=1) | {"selector": selector, "fallbacks": fallbacks}
    assert (obstacles(ray_state(a100, h100, actors=[replica])) == "") == fits


@pytest.mark.parametrize(
    ("strategy", "cards", "fits"),
    [
        ("PACK", ["in(H100,L4)", "H100"], True),
        ("STRICT_SPREAD", ["in(H100,L4)", "L4"], True),
        ("STRICT_SPREAD", ["H100", "H100"], False),
        ("STRICT_PACK", ["H100", "L4"], False),
        ("STRICT_PACK", ["H100", "!L4"], True),
    ],
)
def test_each_bundle_has_a_selector_of_its_own(strategy, cards, fits):
    bundles = group(strategy, ("a", "a")) | {"selectors": [{"card": each} for each in cards]}
    nodes = {"0": node("IDLE", head=True, CPU=0) | {"total": {}}, "a": node(CPU=0)}
    nodes |= {n: node("IDLE") | {"labels": {"card": c}} for n, c in (("b", "L4"), ("c", "H100"))}
    found = ray_state(None, nodes=nodes, groups=[bundles], actors=[actor(REPLICA, "a", GROUP)])
    assert (obstacles(found) == "") == fits


@pytest.mark.parametrize(
    ("states", "why"),
    [
        ({REPLICA: "STARTING"}, "still loading"),
        ({REPLICA: "UPDATING"}, "being updated"),
        ({REPLICA: "RECOVERING"}, "does not report as running"),
        ({}, "does not report as running"),
    ],
)
def test_a_replica_that_serve_would_stop_at_once_is_not_drained(states, why):
    assert why in obstacles(ray_state(node(CPU=1), actors=[actor(REPLICA, CPU=1)], replicas=states))


@pytest.mark.parametrize(
    ("version", "moves"),
    [("2.59.0", False), ("2.60.0", True), ("2.100.1", True), ("3.0.0.dev0", True)],
)
def test_which_releases_move_replicas(version, moves):
    assert ray_state(node("IDLE"), version=version).moves_replicas == moves


def test_no_part_of_a_reply_is_taken_for_the_whole():
    whole = reply(node("IDLE"))
    for length in range(whole.rindex(b"}") + 1):
        with pytest.raises(RaydriftError, match="cut short"):
            decode_ray_state(whole[:length], lambda _: (), dict, head_serves=True)
    with pytest.raises(RaydriftError, match="unreadable"):
        ray_state(node("A_NEW_STATE"))


@pytest.mark.parametrize(
    ("status", "stored", "state", "held"),
    [
        ("DRAINING", 110_432, NodeState.LEFT, []),
        ("DRAINING", 110_432 + 200_000, NodeState.LEFT, []),
        ("DRAINING", 110_433, NodeState.DRAINING, [OnDrain.STAYS]),
        ("RUNNING", 110_432, NodeState.BUSY, [OnDrain.ENDS]),
        ("RUNNING", 15, NodeState.BUSY, [OnDrain.STAYS]),
    ],
)
def test_the_result_of_serves_build_task_keeps_no_worker(status, stored, state, held):
    store = {"total": {"object_store_memory": 1e8}, "free": {"object_store_memory": 1e8 - stored}}
    found = ray_state(node(status) | store, builds=[15, 110_432, 200_000])
    assert found.nodes[1].state == state
    assert [work.on_drain for work in found.work] == held
