"""What a cluster's Ray head says of its workers."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from reconciler.rules.base import Json
from reconciler.rules.removal import Replica
from reconciler.rules.workers import Worker

PROBE = Path(__file__).parent.with_name("probe.py")


def python_with_ray() -> str:
    """Finds the Python of the `ray` command in a login shell, which is how KubeRay starts Ray."""
    found = subprocess.run(["/bin/bash", "-lc", "command -v ray"], capture_output=True, check=False)
    if found.returncode:
        return sys.executable
    ray = Path(os.fsdecode(found.stdout.splitlines()[-1]))
    named = re.match(rb"#!(\S*/python[^/\s]*)", ray.read_bytes())
    return os.fsdecode(named[1]) if named else str(ray.resolve().with_name("python"))


class Ray:
    """What a cluster's head says, when the probe asks it over the network from this pod."""

    def __init__(self, problem: str = "") -> None:
        self.nodes: Json = {}
        self.held: set[str] = set()
        self.refused: Json = {}
        self.problem = problem

    def ask(self, address: str, seconds: int, drains: list[str]) -> None:
        done = subprocess.run(  # noqa: S603 - the chart's own program, which ends itself in time
            [python_with_ray(), str(PROBE), str(seconds), *(f"idle:{node}" for node in drains)],
            env={**os.environ, "RAYDRIFT_HEAD": address},
            capture_output=True,
            check=False,
        )
        try:
            account = json.loads(done.stdout.rpartition(b"\nraydrift ")[2].partition(b"\n")[0])
        except ValueError:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
            self.problem = f"The head gave no answer ({said or 'none in time'})."
            return
        self.nodes, self.refused = account["nodes"], account["refused"]
        self.held = {actor["node"] for actor in account["actors"]}
        self.held.update(node for group in account["groups"] for node in group["nodes"])

    def nodes_of(self, pod: Worker) -> dict[str, str]:
        """Returns the state of each of the pod's Ray nodes, except those from before a restart."""
        since = pod.started.timestamp() if pod.started else 0
        return {
            node: "RUNNING" if its["status"] == "IDLE" and node in self.held else its["status"]
            for node, its in self.nodes.items()
            if its["pod"] == pod.name
            if its["status"] != "DEAD" or its["started"] >= since
        }

    def states_of(self, hosts: Replica) -> set[str]:
        """Returns the states of a replica's Ray nodes, except dead ones and pods without Ray."""
        running = (pod for pod in hosts if pod.may_run_ray)
        return {s for pod in running for s in self.nodes_of(pod).values() or ["UNKNOWN"]} - {"DEAD"}
