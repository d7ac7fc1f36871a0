"""No drain cuts a request that Serve's metrics, or a watch of the open requests, foretell."""

import math
from dataclasses import replace

import pytest

from reconciler.model.replacement import Replacement
from reconciler.ray.requests import Deployment, by_replica, measure
from tests.lab.draining import DRAINING, IDLE, SERVING, fleet, plan, summary
from tests.lab.replacing import LATER

BUCKETS = (1, 2, 5, 10, 60, 120, 300, 600, math.inf)  # Serve's longer ones, in seconds
DEFAULT = Deployment(timeout=20, most_open=50, config_has_timeout=False)
SHORT = [1] * 500


def set_to(seconds):
    return DEFAULT._replace(timeout=seconds, config_has_timeout=True)


def metrics(lately=(), earlier=(), open_now=0, replica="r"):
    """The samples of a replica whose requests took these seconds."""
    ended = [*earlier, *lately]
    series = {
        "processing_queries": open_now,
        "utilization_percent": 100 * sum(lately) / (600 * DEFAULT.most_open),
    }
    if ended:
        series |= {str(1000.0 * end): sum(each <= end for each in ended) for end in BUCKETS}
        series["processing_latency_ms_count"] = len(ended)
        series["processing_latency_ms_sum"] = 1000 * sum(ended)
        series["max_processing_latency_ms"] = 1000 * max(lately, default=0)
    return [(replica, name, value) for name, value in series.items()]


def cluster_with(samples, deployment=DEFAULT, kind=SERVING, watch=dict):
    """A busy worker, and an idle one in another group that has room for its replica."""
    requests = measure(deployment, ["r", "other"], by_replica(samples), watch)["r"]
    workers, ray_state = fleet(gpu=[kind], cpu=[IDLE])
    (work,) = ray_state.work
    work = replace(work, deployment="app/Model", requests=(requests,))
    return workers, replace(ray_state, work=(work,))


def shrink(*cluster):
    return plan(*cluster, {"gpu": 0, "cpu": 1})


@pytest.mark.parametrize(
    ("samples", "deployment"),
    [
        (metrics(SHORT, open_now=4), DEFAULT),
        (metrics(earlier=[9]), DEFAULT),
        (metrics() + metrics(SHORT, replica="other"), DEFAULT),
        (metrics([45], open_now=4), set_to(50)),
        (metrics(open_now=4), set_to(20)),
        ([], DEFAULT._replace(timeout=90)),
    ],
    ids=["short", "short and rare", "a new replica", "within it", "set to 20", "set in the code"],
)
def test_a_worker_is_drained(samples, deployment):
    assert summary(shrink(*cluster_with(samples, deployment))).drains == "serving-0"


@pytest.mark.parametrize(
    ("samples", "deployment", "why", "advised"),
    [
        (metrics([45]), DEFAULT, "have taken 45 s or more", 90),
        (metrics([45]), set_to(30), "Serve cuts them after 30 s", 90),
        (metrics(earlier=[45]), set_to(30), "have taken 45 s or more", 90),
        (metrics(SHORT, earlier=[200]), set_to(90), "have taken 120 s or more", 300),
        (metrics(SHORT, earlier=[100]), set_to(60), "have taken 60 s or more", 120),
        (metrics(SHORT, earlier=[900]), DEFAULT, "have taken 600 s or more", 1200),
        (metrics(SHORT) + metrics([45], replica="other"), DEFAULT, "have taken 45 s", 90),
        (metrics(SHORT, earlier=[45]), DEFAULT, "one took 10 s or more", 60),
        (metrics(open_now=1), DEFAULT, "none has ended yet", 60),
        (metrics([1, 1, 1], open_now=1), DEFAULT, "more are open than", 60),
        (metrics(earlier=SHORT, open_now=1), DEFAULT, "more are open than", 60),
        (metrics(SHORT, replica="other"), DEFAULT, "metrics could not be read", 60),
    ],
)
def test_a_shrink_is_held_with_the_line_to_add(samples, deployment, why, advised):
    planned = shrink(*cluster_with(samples, deployment))
    (hold,) = planned.holds
    assert planned.drains == []
    assert hold.reason == "workers-busy"
    assert not hold.clears_by_itself
    assert why in hold.message
    assert f'give "Model" the line `graceful_shutdown_timeout_s: {advised}`' in hold.message
    assert shrink(*cluster_with(samples, set_to(advised))).drains


@pytest.mark.parametrize(
    ("lasting", "why"),
    [
        ({"r": 10.4}, "one has been open for 10 s or more"),
        ({"other": 11}, "one has been open for 11 s or more"),
        (None, "the open ones could not be watched"),
    ],
)
def test_the_first_long_request_among_short_ones_holds_a_shrink(lasting, why):
    planned = shrink(*cluster_with(metrics(SHORT, open_now=5), watch=lambda: lasting))
    assert planned.drains == []
    assert why in planned.holds[0].message
    assert "`graceful_shutdown_timeout_s: 60`" in planned.holds[0].message


def test_a_long_request_of_another_deployment_holds_nothing():
    assert shrink(*cluster_with(metrics(SHORT), watch=lambda: {"stranger": 10})).drains


@pytest.mark.parametrize(
    ("samples", "deployment"), [(metrics(SHORT), set_to(60)), (metrics([45]), DEFAULT)]
)
def test_no_time_goes_into_a_watch_that_could_change_nothing(samples, deployment):
    watches = []
    cluster_with(samples, deployment, watch=lambda: watches.append("one"))
    assert watches == []


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_replacement_is_held_too_and_buys_no_spare(autoscaling):
    request = Replacement(frozenset(["serving-0"]), LATER)
    desired = {"gpu": 1, "cpu": 1}
    planned = plan(*cluster_with(metrics([45])), desired, 1, autoscaling, replacement=request)
    assert summary(planned).sizes == (1, 1)
    assert planned.drains == []
    assert [hold.reason for hold in planned.holds] == ["workers-busy", "replacing"]
    assert "`graceful_shutdown_timeout_s: 90`" in planned.holds[0].message


def test_a_drain_that_has_begun_is_not_held():
    assert summary(shrink(*cluster_with(metrics([45]), kind=DRAINING))).holds == "draining"
