"""What `--fail-on unprotected` finds in a RayService's spec."""

import pytest

from reconciler.observe.decode_layout import decode_layout
from reconciler.observe.protection import why_unprotected

VARIABLE = "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"
GRACE_PERIOD = "`terminationGracePeriodSeconds: 600`"
TWO_TIMEOUTS = '[{"graceful_shutdown_timeout_s": 30}, {"graceful_shutdown_timeout_s": 600}]'
RAY_STOP = {"preStop": {"exec": {"command": ["/bin/sh", "-c", "ray stop"]}}}


def gaps(grace=600, drain="590", version="2.60.0", ray=None, replicas=1, **spec):
    container = {"name": "ray", "env": [{"name": VARIABLE, "value": drain}] if drain else []}
    pod = {"containers": [container | (ray or {})]}
    pod |= {"terminationGracePeriodSeconds": grace} if grace else {}
    group = {"groupName": "gpu", "replicas": replicas, "template": {"spec": pod}}
    config = {"rayVersion": version, "workerGroupSpecs": [group]}
    return why_unprotected(spec | {"rayClusterConfig": config}, decode_layout(config))


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"version": None, "ray": {"image": "example/model:1.2.3"}},
        {"version": "2.9.0", "ray": {"image": "rayproject/ray-llm:2.61.0-py311"}},
        {"ray": {"env": [{"name": VARIABLE, "valueFrom": {"fieldRef": {}}}]}},
        {"serveConfigV2": "graceful_shutdown_timeout_s: 120\n# graceful_shutdown_timeout_s: 900"},
        {"excludeHeadPodFromServeSvc": True, "replicas": 2},
    ],
)
def test_it_is_protected(given):
    assert gaps(**given) == ()


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"grace": None}, [GRACE_PERIOD]),
        ({"drain": None}, [f'{VARIABLE}="590"']),
        ({"drain": "0", "grace": 900}, [f'{VARIABLE}="890"']),
        ({"drain": "100", "grace": 120}, [GRACE_PERIOD, f'{VARIABLE}="590"']),
        ({"serveConfigV2": TWO_TIMEOUTS}, ["1560`", '"1550"']),
        ({"drain": "3600"}, [f'{VARIABLE}="590"']),
        ({"ray": {"env": [{"name": VARIABLE}]}}, [VARIABLE]),
        ({"ray": {"env": {VARIABLE: "590"}, "lifecycle": {"preStop": {"exec": 5}}}}, [VARIABLE]),
        ({"ray": {"env": [f"{VARIABLE}=590", {"name": ["a"]}]}}, [VARIABLE]),
        ({"version": "2.46"}, ["Upgrade Ray from 2.46"]),
        ({"version": "2.59.1"}, ["Upgrade Ray from 2.59"]),
        ({"ray": {"image": "rayproject/ray:2.9.0"}}, ["Upgrade Ray from 2.9"]),
        ({"ray": {"lifecycle": RAY_STOP}}, ["Remove `ray stop`"]),
        ({"excludeHeadPodFromServeSvc": True}, ["Unset excludeHeadPodFromServeSvc"]),
    ],
)
def test_each_gap_says_what_to_change(given, advice):
    for gap, words in zip(gaps(**given), advice, strict=True):
        assert words in gap
