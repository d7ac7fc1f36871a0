"""The dashboard's PromQL.

Every query takes `max by` its own labels first. That drops those that scraping adds, so it
works with and without honor_labels, and when two jobs scrape one Pushgateway.
"""

from reconciler.model.counts import MAX_COUNT, Field
from reconciler.model.outcome import State

INSTALLATION = 'installation=~"$installation"'
NAMESPACE = f'{INSTALLATION}, rayservice_namespace=~"$namespace"'
SELECTION = f'{NAMESPACE}, rayservice=~"$service"'
SERVICE = "installation, rayservice_namespace, rayservice"
CLUSTER = f"{SERVICE}, raycluster"
GROUP = f"{CLUSTER}, role, group"
COUNT = f"{GROUP}, field"

TIMELINE_ROWS = 30
MOST_MARKS = 20  # patches marked on the graphs, in one step
STATE_CODES = {state: code for code, state in enumerate(reversed(State))}


def _select(metric: str, condition: str = "") -> str:
    return f"raydrift_{metric}{{{SELECTION}{condition and ', '}{condition}}}"


def _count_services(series: str) -> str:
    return f"count(max by ({SERVICE}) ({series})) or vector(0)"


def _counts(side: str, condition: str = "") -> str:
    return f"max by ({COUNT}) ({_select(f'{side}_replicas', condition)})"


MANAGED = _count_services(_select("service_state"))
DRIFTING = _count_services(
    f"{_select('drift_remaining')} > 0 unless on ({CLUSTER}) "
    f"({_select('hold')} unless on ({CLUSTER}) {_select('patch_failed')})"
)
HELD = _count_services(_select("hold"))
INVALID = _count_services(_select("spec_invalid"))
# An installation that has never succeeded counts from 1970, so that it cannot look healthy.
SUCCESS_AGE = (
    "time() - min("
    f"max by (installation) (raydrift_last_success_timestamp_seconds{{{INSTALLATION}}}) or "
    f"0 * max by (installation) (raydrift_last_run_timestamp_seconds{{{INSTALLATION}}}))"
)
DESIRED_WHERE_DIFFERENT = f"{_counts('desired')} != {_counts('live')}"
LIVE_WHERE_DIFFERENT = f"{_counts('live')} != {_counts('desired')}"
RUN_DURATION = f"max by (installation) (raydrift_run_duration_seconds{{{INSTALLATION}}})"
FAILED_PATCHES = f"count(max by ({CLUSTER}) ({_select('patch_failed')})) or vector(0)"


GPUS = f"max by ({GROUP}) ({_select('gpus')})"
# Grafana puts each mark at the series' value, in milliseconds.
PATCH_MARKS = (
    f"1000 * topk({MOST_MARKS}, max by ({CLUSTER}) "
    f"(last_over_time({_select('patch_timestamp_seconds')}[$__interval])))"
)


def desired(field: Field) -> str:
    """By group, without KubeRay's "no maximum"."""
    series = _select("desired_replicas", f'field="{field}"')
    return f"max by ({GROUP}) ({series}) < {MAX_COUNT}"


def workers(status: str) -> str:
    """By group. There is no 0 in place of no series, which means that Pods cannot be listed."""
    series = _select("workers", f'status="{status}"')
    return f"max by ({GROUP}) ({series})"


def desired_workers() -> str:
    """An autoscaled group has no desired `replicas`, so its minimum stands in."""
    return f"sum({desired(Field.REPLICAS)} or {desired(Field.MIN)}) or vector(0)"


def expiries() -> str:
    """When each pause and override ends, in milliseconds, with its kind in `of`."""
    both = " or ".join(
        f'label_replace({_select(f"{metric}_until_timestamp_seconds")}, "of", "{of}", "", "")'
        for metric, of in (("paused", "pause"), ("override", "override"))
    )
    return f"1000 * max by ({SERVICE}, of, set_by, reason) ({both})"


def pods_lost_at_expiry() -> str:
    """With the labels of `expiries`, so that a table can merge the two."""
    lost = f"max by ({SERVICE}, of) ({_select('pods_lost_at_expiry')})"
    return f"0 * {expiries()} + on ({SERVICE}, of) group_left () {lost}"


def total(side: str, field: Field) -> str:
    """KubeRay's "no maximum" is left out: it would flatten every other line."""
    counts = _counts(side, f'field="{field}"')
    return f"sum({counts} < {MAX_COUNT}) or vector(0)"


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
    return f"({codes}) and topk({TIMELINE_ROWS}, {rank})"


def patches() -> str:
    """Prometheus scrapes each push several times, so this counts new timestamps, not samples.

    Those are the changes inside the step, and its first value unless that was seen before.
    They are compared for equality alone, since one node's clock may be ahead of the others'.
    """
    stamp = _select("patch_timestamp_seconds")
    changes = f"max by ({CLUSTER}) (changes({stamp}[$__interval]))"
    first = f"min by ({CLUSTER}) (min_over_time({stamp}[$__interval]))"
    before = f"max by ({CLUSTER}) (last_over_time({stamp}[1h] offset $__interval))"
    return f"sum({changes} + ({first} != bool ({before} or 0 * {first}))) or vector(0)"


def count_by(metric: str, label: str) -> str:
    counted = f"count by ({label}) (max by ({CLUSTER}, {label}) ({_select(metric)}))"
    return f'{counted} or on () label_replace(vector(0), "{label}", "none", "", "")'


def problems() -> str:
    """One row for each hold, finding, failing service and unread namespace, named in `what`."""
    parts = (
        ("hold", "", "reason", "hold"),
        ("finding", "", "kind", "finding"),
        ("service_state", 'state=~"failed|invalid"', "state", "state"),
    )
    rows = " or ".join(
        f'label_replace({_select(metric, condition)}, "what", "{word}: $1", "{label}", "(.*)")'
        for metric, condition, label, word in parts
    )
    unread = f"raydrift_read_failed{{{NAMESPACE}}} > 0"
    rows += f' or label_replace({unread}, "what", "cannot be read", "", "")'
    return f"max by ({CLUSTER}, what) ({rows})"
