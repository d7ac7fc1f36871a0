"""What the dashboard shows, from top to bottom."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as models

from dashboards import attention, panels, queries, runbooks
from dashboards.panels import About, Panel
from dashboards.runbooks import Runbook
from reconciler.model.counts import Field
from reconciler.model.outcome import State

_COLOURS = {
    State.FAILED: "red",
    State.INVALID: "orange",
    State.HELD: "yellow",
    State.PATCHED: "blue",
    State.NO_CLUSTER: "gray",
    State.IN_SYNC: "green",
}
# Grafana leaves out the column of a label that no series has, such as `cluster`.
_SERVICE = {
    "cluster": "Cluster",
    "installation": "Installation",
    "rayservice_namespace": "Namespace",
    "rayservice": "Service",
}
_WHERE = _SERVICE | {"raycluster": "RayCluster"}
_NAME = "{{cluster}} {{rayservice_namespace}}/{{rayservice}}"
_INSTALLATION = "{{cluster}} {{installation}}"
_STATUSES = ("running", "ready", "pending")
_WORKERS = (
    "Desired counts are replicas and workers are pods, so a multi-host group has several "
    "workers for each. An idle worker is not ready. Workers need permission to list Pods."
)
# Grafana has moved the setting that wraps text, so both are given.
_LONG_TEXT = {
    "custom.cellOptions": {"type": "auto", "wrapText": True},
    "custom.wrapText": True,
    "custom.minWidth": 400,
    "custom.inspect": True,
}


def build() -> models.Dashboard:
    board = (
        dashboard.Dashboard("raydrift")
        .uid("raydrift")
        .description("Desired against live worker counts of KubeRay RayServices.")
        .tags(["raydrift", "kuberay"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    runs, services = "raydrift_last_run_timestamp_seconds", "raydrift_service_state"
    for name, series, label in (
        ("cluster", runs, "cluster"),
        ("installation", f"{runs}{{{queries.IN_CLUSTER}}}", "installation"),
        ("namespace", f"{services}{{{queries.IN_INSTALLATION}}}", "rayservice_namespace"),
        ("service", f"{services}{{{queries.IN_NAMESPACE}}}", "rayservice"),
    ):
        board.with_variable(_variable(name, f"label_values({series}, {label})"))
    board.annotation(panels.marks("Patches", queries.PATCH_MARKS, _NAME, "Patched {{raycluster}}"))
    sections = runbooks.split(runbooks.PAGE.read_text())
    for panel in (*_numbers(), _needs_someone(sections)):
        board.with_panel(panel)
    rows: list[tuple[int, str, list[Panel]]] = [
        (23, "Details", [*_details(sections), _expiries(), _groups(), *_history()]),
        (24, "One service", _one_service()),
        (25, "Runbooks", [panels.runbook(section) for section in sections]),
    ]
    for number, title, members in rows:
        board.with_row(dashboard.Row(title).id(number))
        for panel in members:
            board.with_panel(panel)
    return board.build()


def _variable(name: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(panels.DATASOURCE)
        .query(query)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
        .multi(multi=True)
        .include_all(include_all=True)
        .all_value(".*")  # not a list of 1,000 names
        .current(models.VariableOption(text="All", value="$__all"))
    )


def _numbers() -> list[Panel]:
    managed = About(1, "Managed", "Services in the last run.", 3, thresholds=((None, "blue"),))
    drifting = About(
        2,
        "Drifting",
        "Services with drift that no hold explains, also if each run mends it and it comes back.",
        width=3,
        thresholds=((None, "blue"), (1, "red")),  # not green: it is 0 too when nothing runs
    )
    age = About(
        5,
        "Last working run",
        "For each installation of the past day, the time since a run last read a namespace and "
        "renewed its services' series. While it is red, all else about it may be out of date.",
        width=18,
        unit="dtdurations",
        thresholds=((None, "red"), (0, "green"), (150, "yellow"), (attention.OVERDUE, "red")),
    )
    ages = panels.named_numbers(age, attention.WORKING_RUN_AGES, _INSTALLATION, empty="No runs")
    return [
        panels.number(managed, queries.MANAGED),
        panels.number(drifting, queries.DRIFTING),
        ages.mappings([panels.words_for("None", attention.NEVER, attention.NEVER)]),
    ]


def _needs_someone(sections: list[Runbook]) -> Panel:
    about = About(
        20,
        "Needs someone",
        "The worst problem of each service, the worst first. An installation that has stopped and "
        "a namespace that cannot be read come before them. What usually clears by itself, such "
        "as a drain, shows after ten minutes.",
        width=24,
    )
    columns = {"reason": "What is wrong", "Value": "Since", "cause": "Why", "panel": "What to do"}
    query = attention.needs_someone(sections)
    empty = "Nobody is needed, unless this panel's corner shows an error"
    table = panels.rows(about, [query], _SERVICE | columns, empty, height=14)
    ages = [
        panels.words_for("just now", 0, 60),
        panels.words_for("over a day", attention.DAY, 100_000 * attention.DAY),
    ]
    panels.set_column(table, "Since", {"unit": "dtdurations", "decimals": 1, "mappings": ages})
    panels.set_column(table, "Why", _LONG_TEXT)
    panels.set_column(table, "What to do", panels.links_to(sections))
    return table


def _details(sections: list[Runbook]) -> list[Panel]:
    problems = panels.rows(
        About(21, "Every problem", "All that the last run found wrong, however new or small.", 24),
        [attention.every_problem(sections)],
        _WHERE | {"reason": "What is wrong", "cause": "Why", "panel": "What to do"},
        empty="No problem reported",
    )
    panels.set_column(problems, "What to do", panels.links_to(sections))
    counts = {"group": "Group", "field": "Field", "desired": "Desired", "live": "Live"}
    differences = panels.rows(
        About(
            6,
            "What differs",
            "Each count that the last run left different from the desired one, and what the run "
            "says of each drifting service.",
            width=24,
        ),
        [queries.differences()],
        _WHERE | counts | {"cause": "Why"},
        empty="Nothing differs",
    )
    for table in (problems, differences):
        panels.set_column(table, "Why", _LONG_TEXT)
    holds = panels.rows(
        About(7, "Holds and findings", "Those of the last run, also if they need nobody.", 24),
        [queries.holds_and_findings()],
        _WHERE | {"what": "Hold or finding"},
        empty="None",
        height=5,
    )
    return [problems, differences, holds]


def _expiries() -> Panel:
    about = About(
        16,
        "Pauses and overrides",
        "Those in force, and the worker pods that would go if each ended as things stand.",
        width=24,
    )
    columns = {
        "of": "Kind",
        "Value #A": "Ends",
        "Value #B": "Pods lost then",
        "set_by": "By",
        "reason": "Reason",
    }
    values = [queries.expiries(), queries.pods_lost_at_expiry()]
    table = panels.rows(about, values, _SERVICE | columns, empty="None in force", height=5)
    panels.set_column(table, "Ends", {"unit": "dateTimeFromNow"})
    return table


def _groups() -> Panel:
    values = {
        "Desired": queries.desired(Field.REPLICAS),
        "Min": queries.desired(Field.MIN),
        "Max": queries.desired(Field.MAX),
        **{status.capitalize(): queries.workers(status) for status in _STATUSES},
        "GPUs": queries.GPUS,
    }
    headings = {f"Value #{ref}": name for ref, name in zip(ascii_uppercase, values, strict=False)}
    return panels.rows(
        About(17, "Worker groups", f"The desired counts beside what runs. {_WORKERS}", 24),
        list(values.values()),
        _WHERE | {"role": "Role", "group": "Group"} | headings,
        empty="No managed group",
    )


def _history() -> list[Panel]:
    states = About(
        11,
        "State of each service",
        f"The {queries.TIMELINE_ROWS} selected services that were longest out of sync in this "
        "time range. Narrow the variables to see others.",
        width=24,
    )
    names = {code: (state.value, _COLOURS[state]) for state, code in queries.STATE_CODES.items()}
    names[queries.DRIFTING_CODE] = ("drifting", "purple")
    duration = About(
        15,
        "Run duration",
        "From the start of a run to its push. With the default timeout, work stops near 40 s.",
        width=24,
        unit="s",
        thresholds=((None, "green"), (38, "red")),
    )
    return [
        panels.timeline(states, queries.state_timeline(), _NAME, names),
        panels.lines(duration, {_INSTALLATION: queries.RUN_DURATION}),
    ]


def _one_service() -> list[Panel]:
    def of_one(lines: dict[str, str]) -> dict[str, str]:
        return {legend: queries.of_one_service(query) for legend, query in lines.items()}

    drift = About(22, "Drift", "Counts that differed from the desired ones.", 12)
    differed = {"before the run": queries.drift("detected"), "after it": queries.drift("remaining")}
    patches = About(12, "Patches", "Patches in each step, and RayClusters whose patch failed.", 12)
    patched = {"applied": queries.patches(), "failing": queries.FAILED_PATCHES}
    workers = About(
        18, "Workers", f"An autoscaled group counts as desiring its minimum. {_WORKERS}", 16
    )
    pods = {status: f"sum({queries.workers(status)})" for status in _STATUSES}
    gpus = About(19, "GPUs", "GPUs of the running workers.", 8)
    graphs = [
        panels.lines(drift, of_one(differed)),
        panels.bars(patches, of_one(patched)),
        panels.lines(workers, of_one({"desired": queries.desired_workers(), **pods})),
        panels.lines(gpus, of_one({"running": f"sum({queries.GPUS})"})),
    ]
    for number, field in enumerate(Field, start=8):
        about = About(
            number,
            f"{field}: desired against live",
            "As each run left it, summed over the groups that manage this count. "
            "Groups with no maximum are left out.",
            width=8,
        )
        totals = {side: queries.total(side, field) for side in ("desired", "live")}
        graphs.append(panels.lines(about, of_one(totals)))
    return [graph.no_value("Shown when exactly one service is selected") for graph in graphs]
