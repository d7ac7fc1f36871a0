"""Runs in a Ray head, on its own Python. Arguments: SECONDS, then idle:NODE or busy:NODE to drain.

It prints what Ray knows, and decides nothing. An admission policy may pin this very text.
"""

import json
import os
import signal
import sys
import time
from typing import Any

signal.alarm(int(sys.argv[1]))  # once nobody waits for it, it must not drain

import ray  # noqa: E402
from ray._raylet import GcsClient, GcsClientOptions, GlobalStateAccessor  # noqa: E402
from ray.core.generated import autoscaler_pb2, common_pb2, gcs_pb2  # noqa: E402

REASONS = {"idle": "DRAIN_NODE_REASON_IDLE_TERMINATION", "busy": "DRAIN_NODE_REASON_PREEMPTION"}

address = "127.0.0.1:" + os.environ.get("RAY_PORT", "6379")
gcs = GcsClient(address=address)
tables = GlobalStateAccessor(
    GcsClientOptions.create(address, None, allow_cluster_id_nil=True, fetch_cluster_id_if_nil=False)
)
tables.connect()


def nodes() -> dict[str, dict[str, Any]]:
    reply = autoscaler_pb2.GetClusterResourceStateReply.FromString(gcs.get_cluster_resource_state())
    states = {each.node_id: each for each in reply.cluster_resource_state.node_states}
    return {
        info.node_id.hex(): {
            "pod": info.instance_id or info.node_manager_hostname,
            "head": info.is_head_node,
            "started": info.start_time_ms / 1000,
            "labels": dict(info.labels),
            "status": autoscaler_pb2.NodeStatus.Name(state.status),
            "total": dict(state.total_resources),
            "free": dict(state.available_resources),
            "activity": list(state.node_activity),
        }
        for info in gcs.get_all_node_info().values()
        for state in [states.get(info.node_id, autoscaler_pb2.NodeState())]
    }


def actors() -> list[dict[str, Any]]:
    return [
        {
            "name": actor.name,
            "kind": actor.class_name,
            "node": (actor.address.node_id or actor.node_id).hex(),
            "group": actor.placement_group_id.hex(),
            "needs": dict(actor.required_resources),
            "selects": list(actor.label_selector),
        }
        for state in ("PENDING_CREATION", "RESTARTING", "ALIVE")
        for actor in map(gcs_pb2.ActorTableData.FromString, tables.get_actor_table(None, state))
    ]


def groups() -> list[dict[str, Any]]:
    return [
        {
            "id": group.placement_group_id.hex(),
            "name": group.name,
            "strategy": common_pb2.PlacementStrategy.Name(group.strategy),
            "nodes": [bundle.node_id.hex() for bundle in group.bundles],
            "needs": [dict(bundle.unit_resources) for bundle in group.bundles],
            "selects": [key for bundle in group.bundles for key in bundle.label_selector],
        }
        for text in tables.get_placement_group_table()
        for group in [gcs_pb2.PlacementGroupTableData.FromString(text)]
        if group.state != group.REMOVED
    ]


refused, awaited = {}, {}
for kind, node in (order.split(":") for order in sys.argv[2:]):
    reason = autoscaler_pb2.DrainNodeReason.Value(REASONS[kind])
    accepted, why = gcs.drain_node(node, reason, "raydrift scales down", 0)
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
    "drains": hasattr(gcs, "drain_node"),
    "nodes": seen,
    "actors": actors(),
    "groups": groups(),
    "accepted": list(awaited),
    "refused": refused,
}
sys.stdout.write(f"\nraydrift {json.dumps(account)}\n")
sys.stdout.flush()
os._exit(0)  # Ray's threads may keep a normal exit waiting
