"""The rules that the chart's CEL and templates repeat.

`run`, the hook script and guardrails.keepCounts are all tested with these tables.
"""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.rules.shape import GROUP_TRAITS, POD_TRAITS, START_TRAITS
from tests.lab.namespace import pod_template

LATER, EARLIER = "2999-01-01T00:00:00Z", "2001-01-01T00:00:00Z"
QUEUED = {"kueue.x-k8s.io/queue-name": "gpus"}
PAUSE, MODE = "raydrift.io/paused-until", "raydrift.io/mode"


@dataclass
class Marked:
    """A service with these marks. Unless it is held or invalid, its counts are managed."""

    annotations: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    held: tuple = ()
    invalid: bool = False

    @property
    def managed(self):
        return not (self.held or self.invalid)


MARKED = {
    "paused": Marked({PAUSE: LATER}, held=["paused"]),
    "paused-as-typed": Marked({PAUSE: " 2999-01-01 00:00:00.5+05:30"}, held=["paused"]),
    "paused-in-lower-case": Marked({PAUSE: LATER.lower()}, held=["paused"]),
    "pause-over": Marked({PAUSE: EARLIER}),
    "pause-over-as-typed": Marked({PAUSE: " 2001-01-01 00:00:00.123456789-05:30"}),
    "unclear-pause": Marked({PAUSE: "tomorrow"}, invalid=True),
    "pause-without-zone": Marked({PAUSE: "2999-01-01T00:00:00"}, invalid=True),
    "observed": Marked({MODE: "observe"}, held=["observe"]),
    "unclear-mode": Marked({MODE: "Observe"}, invalid=True),
    "queued": Marked(labels=QUEUED, held=["kueue"]),
    "queued-with-no-name": Marked(labels=dict.fromkeys(QUEUED, ""), held=["kueue"]),
    "queued-but-enforced": Marked({MODE: " enforce"}, labels=QUEUED),
    "enforced-but-paused": Marked({MODE: "enforce", PAUSE: LATER}, held=["paused"]),
}


class Ending(NamedTuple):
    until: str
    in_force: bool


OVERRIDES = {
    "overridden": Ending(LATER, in_force=True),
    "overridden-with-zone": Ending("2999-01-01T00:00:00.5+05:30", in_force=True),
    "override-over": Ending(EARLIER, in_force=False),
    "override-over-with-zone": Ending("2001-01-01T00:00:00.5+05:30", in_force=False),
}


def override(group, replicas, until):
    return {"raydrift.io/override": json.dumps({group: {"replicas": replicas, "until": until}})}


def pods_with(**resources):
    container = {"name": "ray", "image": "ray", "resources": resources}
    return {"template": {"spec": {"containers": [container]}}}


def pods_at(**placement):
    return {"template": {"spec": pod_template(gpus=1)["spec"] | placement}}


class Reshaping(NamedTuple):
    """A change to a group that changes what its workers offer."""

    group: dict
    needs: tuple = ()


def group_field(key, value):
    return Reshaping({key: value}, needs=[f"RayCluster.spec.workerGroupSpecs.{key}"])


ZONE = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ZONE]}}
POD_VALUES = {
    "nodeSelector": {"pool": "h100"},
    "affinity": {"nodeAffinity": REQUIRED},
    "resourceClaims": [{"name": "g"}],
}
# Built from the rule's own lists, so a trait that the CEL lacks fails a test.
OTHER_SHAPES = {
    "gpus": Reshaping(pods_with(limits={"nvidia.com/gpu": "4"})),
    "claims": Reshaping(pods_with(limits={"nvidia.com/gpu": 1}, claims=[{"name": "g"}])),
    "hosts": group_field("numOfHosts", 2),
    **{f"start-{key}": Reshaping({"rayStartParams": {key: "4"}}) for key in START_TRAITS},
    **{f"group-{key}": group_field(key, {"a": "4"}) for key in GROUP_TRAITS},
    **{key.lower(): Reshaping(pods_at(**{key: POD_VALUES.get(key, "x")})) for key in POD_TRAITS},
}

LABELS = {"team": "ml", "tier": "a", "empty": ""}
# Whether each selector matches LABELS.
SELECTORS = {
    "team=ml,tier in (a, b),!old,team,tier!=c,zone notin (x),team==ml": True,
    "empty=, zone!=x": True,
    "team=ml,tier notin (a,b)": False,
    "!team": False,
    "zone": False,
    "zone=": False,
}
