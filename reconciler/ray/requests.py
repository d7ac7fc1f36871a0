"""Works out how long the requests of Serve's replicas take, from their metrics and a watch."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from reconciler.model.ray import DEFAULT_TIMEOUT, Requests

Sample = tuple[str, str, float]  # a replica's id, a series or the end of a bucket, and its value
# Gives the seconds that a request has stayed open, by replica, or None if Ray did not tell.
Watch = Callable[[], Mapping[str, float] | None]
_Series = Mapping[str, list[float]]  # one value for each route

_UTILIZATION_WINDOW = 600  # seconds


class Deployment(NamedTuple):
    timeout: float  # its graceful_shutdown_timeout_s
    most_open: int  # its max_ongoing_requests
    config_has_timeout: bool


def measure(
    deployment: Deployment, replicas: Iterable[str], samples: Mapping[str, _Series], watch: Watch
) -> dict[str, Requests]:
    """Judges each replica by the requests of the whole deployment, ended and open."""
    of_each = {replica: samples.get(replica, {}) for replica in replicas}
    ranges = [found for series in of_each.values() if (found := _longest_ended(series))]
    least = max((low for low, _ in ranges), default=0)
    most = max((high for _, high in ranges), default=math.inf)
    is_set = deployment.config_has_timeout or deployment.timeout != DEFAULT_TIMEOUT

    def doubt(own: _Series) -> str:
        if "processing_queries" not in own:
            return "its metrics could not be read"
        if not ranges:
            return "none has ended yet"
        if most > deployment.timeout:
            return f"one took {least:.0f} s or more"
        # Short requests keep ending, and leave a trace. That holds where a watch sees no call, too.
        busy = sum(own.get("utilization_percent", ())) / 100 * deployment.most_open
        if sum(own["processing_queries"]) * deployment.timeout > busy * _UTILIZATION_WINDOW:
            return "more are open than the ended ones explain"
        # A watch takes seconds, and can only raise a doubt, which a timeout that is set overrules.
        return "" if is_set else _doubt_of_open(of_each, watch())

    known_most = most if math.isfinite(most) else least
    return {
        replica: Requests(deployment.timeout, is_set, least, known_most, doubt(own))
        for replica, own in of_each.items()
    }


def by_replica(samples: Iterable[Sample]) -> dict[str, _Series]:
    found: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for replica, name, value in samples:
        found[replica][name].append(value)
    return dict(found)


def _doubt_of_open(replicas: Iterable[str], lasting: Mapping[str, float] | None) -> str:
    if lasting is None:
        return "the open ones could not be watched"
    seconds = max(lasting.get(replica, 0) for replica in replicas)
    return f"one has been open for {seconds:.0f} s or more" if seconds else ""


def _longest_ended(series: _Series) -> tuple[float, float] | None:
    """Gives the least and the most seconds that the replica's longest request can have taken."""
    if not (count := sum(series.get("processing_latency_ms_count", ()))):
        return None
    buckets = {}
    for name, counts in series.items():
        with suppress(ValueError):
            buckets[float(name)] = sum(counts)
    least = max(
        sum(series.get("processing_latency_ms_sum", ())) / count,
        *series.get("max_processing_latency_ms", ()),  # of the past minute
        *(end for end, within in buckets.items() if within < count and end < math.inf),
        0,
    )
    most = min((end for end, within in buckets.items() if within >= count), default=math.inf)
    return least / 1000, max(least, most) / 1000
