"""Watches the calls to Serve's replicas that are open now, until they end. Argument: SECONDS.

Prints the replicas on which one outlasts the watch, with the least seconds that it has been open.
An admission policy may pin this very text.
"""

import json
import os
import signal
import sys
import time
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

signal.alarm(int(sys.argv[1]))

from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray._raylet import GcsClient

WATCH_SECONDS = 10  # the longest request that Serve's metrics can show to be under 20 s
MOST_OBJECTS = 10000  # that the dashboard lists
ACTOR_ID = slice(16, 48)  # within the id of a call's result

gcs = GcsClient(address="127.0.0.1:" + os.getenv("RAY_PORT", "6379"))
host = gcs.internal_kv_get(b"dashboard", b"dashboard").decode()


def dashboard(path: str) -> Any:
    request = Request(f"http://{host}/api/{path}", headers=get_auth_headers_if_auth_enabled({}))
    return json.load(build_opener(ProxyHandler({})).open(request))


def open_calls() -> set[str]:
    """Serve keeps no record of its tasks, but each caller holds a reference to the result."""
    query = "filter_keys=task_status&filter_predicates=%3D&filter_values=SUBMITTED_TO_WORKER"
    found = dashboard(f"v0/objects?limit={MOST_OBJECTS}&{query}")["data"]["result"]
    if found["partial_failure_warning"] or found["total"] >= MOST_OBJECTS:
        sys.exit("The list of objects is not whole")
    return {each["object_id"] for each in found["result"]}


replicas = {
    replica["actor_id"]: replica["replica_id"]
    for application in dashboard("serve/applications/")["applications"].values()
    for deployment in application["deployments"].values()
    for replica in deployment["replicas"]
    if replica["state"] in ("RUNNING", "PENDING_MIGRATION")  # a start or a stop is a call too
}
calls = {call for call in open_calls() if call[ACTOR_ID] in replicas}
began, watched = time.monotonic(), 0.0
while calls and watched < WATCH_SECONDS:
    time.sleep(1)
    watched = time.monotonic() - began
    calls &= open_calls()

lasting = {replicas[call[ACTOR_ID]]: watched for call in calls}
sys.stdout.write(f"\nraydrift {json.dumps(lasting)}\n")
sys.stdout.flush()
os._exit(0)  # Ray's threads may keep a normal exit waiting
