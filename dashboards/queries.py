"""The dashboard's PromQL, except that of the first screen, which is in attention.py.

Every query takes `max by` its own labels first. That drops those that scraping adds, so it
works with and without honor_labels, and when two jobs scrape one Pushgateway.
"""

from reconciler.model.alerts import Alert
from reconciler.model.counts import MAX_COUNT, Field
from reconciler.model.outcome import State

# What the variables select. "All" is `.*`, which also matches a series that has no `cluster`.
IN_CLUSTER = 'cluster=~"$cluster"'
IN_INSTALLATION = f'{IN_CLUSTER}, installation=~"$installation"'
IN_NAMESPACE = f'{IN_INSTALLATION}, rayservice_namespace=~"$namespace"'
IN_SERVICE = f'{IN_NAMESPACE}, rayservice=~"$service"'

# The labels that tell one from another.
INSTALLATION = "cluster, installation"
SERVICE = f"{INSTALLATION}, rayservice_namespace, rayservice"
RAYCLUSTER = f"{SERVICE}, raycluster"
GROUP = f"{RAYCLUSTER}, role, group"
COUNT = f"{GROUP}, field"

TIMELINE_ROWS = 30
MOST_MARKS = 20  # patches marked on the graphs, in one step
STATE_CODES = {state: code for code, state in enumerate(reversed(State))}
DRIFTING_CODE = len(STATE_CODES)


def _select(metric: str, condition: str = "") -> str:
    return f"raydrift_{metric}{{{IN_SERVICE}{condition and ', '}{condition}}}"


def _count_services(series: str) -> str:
    return f"count(max by ({SERVICE}) ({series})) or vector(0)"


def _counts(side: str, condition: str = "") -> str:
    return f"max by ({COUNT}) ({_select(f'{side}_replicas', condition)})"


# Drift that no hold explains. If each patch is undone, the counts after a run do not show it.
_DRIFT = _select("problem", f'alert=~"{Alert.PERSISTENT}|{Alert.FLAPPING}"')

MANAGED = _count_services(_select("service_state"))
DRIFTING = _count_services(_DRIFT)
RUN_DURATION = f"max by ({INSTALLATION}) (raydrift_run_duration_seconds{{{IN_INSTALLATION}}})"
FAILED_PATCHES = f"count(max by ({RAYCLUSTER}) ({_select('patch_failed')})) or vector(0)"


GPUS = f"max by ({GROUP}) ({_select('gpus')})"
# Grafana puts each mark at the series' value, in milliseconds.
PATCH_MARKS = (
    f"1000 * topk({MOST_MARKS}, max by ({RAYCLUSTER}) "
    f"(last_over_time({_select('patch_timestamp_seconds')}[$__interval])))"
)


def of_one_service(query: str) -> str:
    """Limits a query to when exactly one service is selected in the time range."""
    seen = f"present_over_time({_select('service_state')}[$__range] @ end())"
    return f"({query}) and on () count(group by ({SERVICE}) ({seen})) == 1"


def differences() -> str:
    """Gives a row for each count that the run left different, and one for each drifting service."""

    def as_label(side: str, other: str) -> str:
        return f'count_values by ({COUNT}) ("{side}", {_counts(side)} != {_counts(other)})'

    left = (
        f"{as_label('live', 'desired')} * on ({COUNT}) group_left (desired) "
        f"{as_label('desired', 'live')}"
    )
    return f"{left} or topk by ({SERVICE}) (1, max by ({SERVICE}, cause) ({_DRIFT}))"


def drift(when: str) -> str:
    """Counts the fields that differed, as `detected` before each run or `remaining` after it."""
    return f"sum(max by ({GROUP}) ({_select(f'drift_{when}')}))"


def desired(field: Field) -> str:
    """Gives each group's desired count, leaving out KubeRay's "no maximum"."""
    series = _select("desired_replicas", f'field="{field}"')
    return f"max by ({GROUP}) ({series}) < {MAX_COUNT}"


def workers(status: str) -> str:
    """Counts each group's workers. No series is not 0: it means that Pods cannot be listed."""
    series = _select("workers", f'status="{status}"')
    return f"max by ({GROUP}) ({series})"


def desired_workers() -> str:
    """Sums the desired replicas. An autoscaled group has none, so its minimum stands in."""
    return f"sum({desired(Field.REPLICAS)} or {desired(Field.MIN)})"


def expiries() -> str:
    """When each pause and override ends, in milliseconds, with its kind in `of`."""
    both = " or ".join(
        f'label_replace({_select(f"{metric}_until_timestamp_seconds")}, "of", "{of}", "", "")'
        for metric, of in (("paused", "pause"), ("override", "override"))
    )
    return f"1000 * max by ({SERVICE}, of, set_by, reason) ({both})"


def pods_lost_at_expiry() -> str:
    """Gives the pods that go at each expiry, labelled like `expiries` so that a table can merge."""
    lost = f"max by ({SERVICE}, of) ({_select('pods_lost_at_expiry')})"
    return f"0 * {expiries()} + on ({SERVICE}, of) group_left () {lost}"


def total(side: str, field: Field) -> str:
    """Sums one count over the groups, without KubeRay's "no maximum", which dwarfs the rest."""
    counts = _counts(side, f'field="{field}"')
    return f"sum({counts} < {MAX_COUNT})"


def state_timeline() -> str:
    """Each service's state as a number, for those that were longest out of sync."""
    codes = " or ".join(
        f"""{code} * max by ({SERVICE}) ({_select("service_state", f'state="{state}"')})"""
        for state, code in reversed(STATE_CODES.items())
    )

    def samples(condition: str) -> str:
        series = _select("service_state", condition)
        return f"sum by ({SERVICE}) (count_over_time({series}[$__range] @ end()))"

    rank = f"""{samples(f'state!="{State.IN_SYNC}"')} or 0 * {samples("")}"""
    # A service whose patches are undone ends each run as `patched`.
    drifting = f"{DRIFTING_CODE} * group by ({SERVICE}) ({_DRIFT})"
    return f"({drifting} or {codes}) and topk({TIMELINE_ROWS}, {rank})"


def patches() -> str:
    """Counts the patches in each step of a graph.

    Prometheus scrapes each push several times, so this counts new timestamps, not samples: the
    changes inside the step, and the step's first value unless it was seen before. Timestamps are
    only compared for equality, since one node's clock may be ahead of the others'.
    """
    stamp = _select("patch_timestamp_seconds")
    changes = f"max by ({RAYCLUSTER}) (changes({stamp}[$__interval]))"
    first = f"min by ({RAYCLUSTER}) (min_over_time({stamp}[$__interval]))"
    before = f"max by ({RAYCLUSTER}) (last_over_time({stamp}[1h] offset $__interval))"
    return f"sum({changes} + ({first} != bool ({before} or 0 * {first}))) or vector(0)"


def holds_and_findings() -> str:
    """Gives a row for each hold and finding, with its name in the label `what`."""
    rows = " or ".join(
        f'label_replace({_select(metric)}, "what", "{metric}: $1", "{label}", "(.*)")'
        for metric, label in (("hold", "reason"), ("finding", "kind"))
    )
    return f"max by ({RAYCLUSTER}, what) ({rows})"
