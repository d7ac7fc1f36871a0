"""What the tests of `scale`, `pause` and `resume` share."""

import json
from datetime import UTC, datetime

OVERRIDE = "raydrift.io/override"
USUAL = {"live": {"gpu": (2, 1, 4)}, "desired": {"gpu": (2, 1, 4)}}


def annotations(ns, name="llm"):
    return ns.get("RayService", name)["metadata"].get("annotations", {})


def let_time_pass(ns):
    stored = json.loads(annotations(ns)[OVERRIDE])
    for entry in stored.values():
        entry["until"] = datetime.now(UTC).replace(microsecond=0).isoformat()
    ns.annotate("llm", OVERRIDE, json.dumps(stored))
