"""The PromQL of the first screen: who needs someone, since when, why, and what to do.

A series has one value, and a row needs two numbers. So a row's score is its rank times `_RANK`,
plus its age in seconds. The rows are chosen and sorted by score, and then only the age is kept.
"""

from collections.abc import Sequence

from dashboards.queries import IN_INSTALLATION, IN_NAMESPACE, IN_SERVICE, INSTALLATION, SERVICE
from dashboards.runbooks import INTRODUCTION, Runbook

DAY = 86400  # how far back the queries look
OVERDUE = 300  # seconds without a working run
NEVER = -1  # in place of the age of a working run, if none is known

_RANK = 10**10  # more than any age
_ABOVE_ANY_SERVICE = 1000
_GRACE_SECONDS = 600  # seconds for which a problem of rank 0 may still clear by itself
# These two bridge gaps as the alerting rules do.
_MISSED_RUN = "2m"
_LONGEST_GAP = "10m"

_PROBLEM = f"{SERVICE}, runbook, raycluster, worker, of"  # a new reason or cause is the same one
_ROW = f"{_PROBLEM}, reason, cause"
_RUN = f"raydrift_last_run_timestamp_seconds{{{IN_INSTALLATION}}}"
_WORKING_RUN = f"raydrift_last_working_run_timestamp_seconds{{{IN_INSTALLATION}}}"

# Of every installation of the past day, since a restart empties the Pushgateway.
_WORKED_AGO = f"time() - max by ({INSTALLATION}) (last_over_time({_WORKING_RUN}[1d]))"
_FIRST_RAN_AGO = f"time() - min by ({INSTALLATION}) (min_over_time({_RUN}[1d]))"

# A node's clock may be ahead of Prometheus's.
WORKING_RUN_AGES = f"sort_desc(clamp_min({_WORKED_AGO}, 0) or 0 * ({_FIRST_RAN_AGO}) + {NEVER})"


def needs_someone(runbooks: Sequence[Runbook]) -> str:
    """Gives the age of the worst problem of each service, namespace and installation, in order."""
    problems = _scores(f"raydrift_problem{{{IN_SERVICE}}}")
    # Any rank above 0 passes the comparison at once.
    services = f"topk by ({SERVICE}) (1, ({problems}) >= {_GRACE_SECONDS})"
    rows = f"{_stopped()}\nor {_unreadable()}\nor {services}"
    return f"sort_desc({_with_panel(rows, runbooks)}) % {_RANK}"


def every_problem(runbooks: Sequence[Runbook]) -> str:
    """Gives the rank of each problem of the last run, the worst first."""
    problems = f"max by ({_ROW}) (raydrift_problem{{{IN_SERVICE}}})"
    return f"sort_desc({_with_panel(problems, runbooks)})"


def _stopped() -> str:
    never = f"clamp_min({_FIRST_RAN_AGO}, 0) unless {_WORKED_AGO}"
    ages = f"{_WORKED_AGO} > {OVERDUE} or ({never}) or {DAY} * absent_over_time({_RUN}[1d])"
    return _labelled(
        f"({ages}) + {(_ABOVE_ANY_SERVICE + 2) * _RANK}",
        reason="not-running",
        cause="raydrift has stopped, can read no namespace or cannot report. "
        "Its services' rows are old or missing.",
        runbook="raydriftnotrunning",
    )


def _unreadable() -> str:
    scores = _scores(f'raydrift_read_failed{{{IN_NAMESPACE}, rayservice_namespace!=""}}')
    return _labelled(
        f"({scores}) + {_ABOVE_ANY_SERVICE * _RANK}",
        reason="unreadable",
        cause="Runs cannot read this namespace. Its services' rows are old or missing.",
        runbook="raydriftnamespaceunreadable",
    )


def _scores(series: str) -> str:
    """Scores each problem of the last push. One that began over a day ago counts as a day old."""
    latest, begins = _latest(series), _begins(series)
    # The subquery's last step may be a minute ago, so the present is looked at first.
    age = f"0 * {begins}\nor time() - max_over_time((time() * {begins})[1d:1m])"
    older = f"{DAY} * group by ({_PROBLEM}) (present_over_time({series}[{_LONGEST_GAP}]))"
    return f"{_RANK} * {latest}\n+ on ({_PROBLEM}) group_left () ({age}\nor {older})"


def _latest(series: str) -> str:
    """Gives the series, or during a gap those of the last scrape before it."""

    def scraped(selector: str, labels: str) -> str:
        return f"max by ({labels}) (max_over_time(timestamp({selector})[{_LONGEST_GAP}:15s]))"

    last_scrape = (
        f"{scraped(series, _ROW)} == on ({INSTALLATION}) group_left () "
        f"{scraped(_WORKING_RUN, INSTALLATION)}"
    )
    return (
        f"max by ({_ROW}) ({series} or last_over_time({series}[{_LONGEST_GAP}])\n"
        f"and on ({_ROW}) ({last_scrape})\nunless on ({INSTALLATION}) {_WORKING_RUN})"
    )


def _begins(series: str) -> str:
    """Gives 1 for each problem that was seen in the past minute, and not just before that."""

    def before(selector: str, window: str) -> str:
        return f"present_over_time({selector}[{window}] offset 1m)"

    before_a_gap = (
        f"{before(series, _LONGEST_GAP)} "
        f"unless on ({INSTALLATION}) {before(_WORKING_RUN, _MISSED_RUN)}"
    )
    return (
        f"group by ({_PROBLEM}) (present_over_time({series}[1m])\n"
        f"unless on ({_PROBLEM}) {before(series, _MISSED_RUN)}\n"
        f"unless on ({_PROBLEM}) ({before_a_gap}))"
    )


def _labelled(rows: str, **labels: str) -> str:
    for label, text in labels.items():
        rows = f'label_replace({rows}, "{label}", "{text}", "", "")'
    return rows


def _with_panel(rows: str, runbooks: Sequence[Runbook]) -> str:
    """Adds the id of the runbook's panel, or that of the introduction for a row with no runbook."""
    rows = _labelled(rows, panel=str(INTRODUCTION))
    for each in runbooks:
        rows = f'label_replace({rows},\n"panel", "{each.panel}", "runbook", "{each.anchor}")'
    return rows
