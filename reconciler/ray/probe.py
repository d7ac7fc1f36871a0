"""Prints what Ray knows. Arguments: SECONDS, then (idle|busy|DEADLINE):NODE for each drain.

A policy pins this text, and it travels in a URL.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

signal.alarm(seconds := int(sys.argv[1]))  # once nobody waits for it, it must not drain

import ray
from ray._raylet import GcsClient, GcsClientOptions, GlobalStateAccessor
from ray.core.generated import autoscaler_pb2, common_pb2, gcs_pb2

if tuple(map(int, ray.__version__.split(".")[:2])) < (2, 34):
    sys.exit(f"This is Ray {ray.__version__}, and only 2.34 or newer can be asked")
address = (remote := os.getenv("RAYDRIFT_HEAD")) or "127.0.0.1:" + os.getenv("RAY_PORT", "6379")
gcs = GcsClient(address=address)
tables = GlobalStateAccessor(
    GcsClientOptions.create(address, None, allow_cluster_id_nil=True, fetch_cluster_id_if_nil=False)
)
tables.connect()


def nodes() -> dict[str, Any]:
    reply = autoscaler_pb2.GetClusterResourceStateReply.FromString(gcs.get_cluster_resource_state())
    states = {each.node_id: each for each in reply.cluster_resource_state.node_states}
    return {
        info.node_id.hex(): {
            "pod": info.instance_id or info.node_manager_hostname,
            "head": info.is_head_node,
            "started": info.start_time_ms / 1000,
            "labels": dict(info.labels),
            "metrics": (info.node_manager_address, info.metrics_export_port),
            "status": autoscaler_pb2.NodeStatus.Name(state.status),
            "total": dict(state.total_resources),
            "free": dict(state.available_resources),
            "activity": list(state.node_activity),
        }
        for info in gcs.get_all_node_info().values()
        for state in [states.get(info.node_id, autoscaler_pb2.NodeState())]
    }


def actors() -> list[Any]:
    node_field = "node_id" if hasattr(common_pb2.Address(), "node_id") else "raylet_id"
    return [
        {
            "name": actor.name,
            "kind": actor.class_name,
            "pid": actor.pid,
            "node": (getattr(actor.address, node_field) or actor.node_id).hex(),
            "group": actor.placement_group_id.hex(),
            "needs": dict(actor.required_resources),
            "selector": dict(getattr(actor, "label_selector", {})),
            "fallbacks": [
                [[c.label_key, c.operator, [*c.label_values]] for c in selector.label_constraints]
                for option in getattr(getattr(actor, "fallback_strategy", None), "options", ())
                for selector in [option.label_selector]
            ],
        }
        for state in ("PENDING_CREATION", "RESTARTING", "ALIVE")
        for actor in map(gcs_pb2.ActorTableData.FromString, tables.get_actor_table(None, state))
    ]


def groups() -> list[Any]:
    return [
        {
            "id": group.placement_group_id.hex(),
            "name": group.name,
            "strategy": common_pb2.PlacementStrategy.Name(group.strategy),
            "nodes": [each.node_id.hex() for each in group.bundles],
            "needs": [dict(each.unit_resources) for each in group.bundles],
            "selectors": [dict(getattr(each, "label_selector", {})) for each in group.bundles],
        }
        for group in map(
            gcs_pb2.PlacementGroupTableData.FromString, tables.get_placement_group_table()
        )
        if group.state != group.REMOVED
    ]


def dashboard(path: str) -> Any:
    from ray._private.authentication.http_token_authentication import (
        get_auth_headers_if_auth_enabled as login,
    )

    host = gcs.internal_kv_get(b"dashboard", b"dashboard").decode()
    request = Request(f"http://{host}/api/{path}", headers=login({}))
    return json.load(build_opener(ProxyHandler({})).open(request, timeout=seconds / 4))


def serve() -> Any:
    key, states, limits = "graceful_shutdown_timeout_s", {}, {}
    with suppress(Exception):  # a replica that is left out is not drained
        for name, app in dashboard("serve/applications/")["applications"].items():
            given = (app.get("deployed_app_config") or {}).get("deployments", ())
            for its, found in app["deployments"].items():
                config = found["deployment_config"]
                is_set = any(d["name"] == its and key in d for d in given)
                limits[f"{name}/{its}"] = config[key], config["max_ongoing_requests"], is_set
                for replica in found["replicas"]:
                    states[replica["actor_name"]] = replica["state"]
    return states, limits


def only_stores(node: Any) -> bool:
    return ["object_store" in each for each in node["activity"]] == [True]


def builds() -> list[int]:  # see decode.py
    with suppress(Exception):
        (pid,) = (a["pid"] for a in actors() if a["kind"] == "ServeController")
        query = f"limit=9999&filter_keys=pid&filter_predicates=%3D&filter_values={pid}"
        found = dashboard(f"v0/objects?{query}")["data"]["result"]["result"]
        return [o["object_size"] for o in found if o["object_id"][16:40] == "f" * 24]
    return []


given = [each.split(":") for each in sys.argv[2:]]
orders = {node: kind for node in nodes() for kind, start in given if node.startswith(start)}
refused, awaited, (states, limits) = {}, {}, ({}, {}) if remote else serve()
unsafe = any(
    states.get(a["name"]) not in ("RUNNING", "PENDING_MIGRATION", "STOPPING")
    for a in actors()
    if a["name"].startswith("SERVE_REPLICA") and orders.get(a["node"]) == "busy"
)
for node, kind in orders.items():
    name = "DRAIN_NODE_REASON_" + ("IDLE_TERMINATION" if kind == "idle" else "PREEMPTION")
    accepted, why = False, "Serve does not report each replica as running"
    if kind != "busy" or not unsafe:
        reason, until = autoscaler_pb2.DrainNodeReason.Value(name), kind.isdigit() and int(kind)
        accepted, why = gcs.drain_node(node, reason, "raydrift", until * 1000)
    if accepted:
        awaited[node] = {"DEAD"} if kind == "idle" else {"DEAD", "DRAINING"}
    else:
        refused[node] = why
for _ in range(20):
    seen = nodes()
    if all(seen[node]["status"] in awaited[node] for node in awaited):
        break
    time.sleep(0.2)

account = {
    "version": ray.__version__,
    "nodes": seen,
    "actors": actors(),
    "groups": groups(),
    "replicas": states,
    "deployments": limits,
    "builds": builds() if states and any(map(only_stores, seen.values())) else [],
    "accepted": list(awaited),
    "refused": refused,
}
sys.stdout.write(f"\nraydrift {json.dumps(account)}\n")
sys.stdout.flush()
os._exit(0)  # Ray's threads may keep a normal exit waiting
