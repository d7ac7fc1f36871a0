"""What the dashboard shows, from top to bottom."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as models

from dashboards import panels, queries
from dashboards.panels import About, Panel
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
_SERVICE = {"rayservice_namespace": "Namespace", "rayservice": "Service"}
_WHERE = _SERVICE | {"raycluster": "Cluster"}
_NAME = "{{rayservice_namespace}}/{{rayservice}}"
_STATUSES = ("running", "ready", "pending")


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
    for name, series, label in (
        ("installation", "raydrift_last_run_timestamp_seconds", "installation"),
        ("namespace", f"raydrift_service_state{{{queries.INSTALLATION}}}", "rayservice_namespace"),
        ("service", f"raydrift_service_state{{{queries.NAMESPACE}}}", "rayservice"),
    ):
        board.with_variable(_variable(name, f"label_values({series}, {label})"))
    board.with_variable(
        dashboard.TextBoxVariable("runbooks")
        .label("Runbooks URL")
        .description("Where you host raydrift's docs/runbooks.md. The panels' links need it.")
        .default_value("")
    )
    board.link(panels.link("Runbooks", panels.RUNBOOKS))
    board.annotation(panels.marks("Patches", queries.PATCH_MARKS, _NAME, "Patched {{raycluster}}"))
    top, middle, bottom = [*_now(), *_details()], [_expiries(), *_workers()], _history()
    # Users' links name a panel by its id, so a new panel takes the next one wherever it goes.
    for number, panel in enumerate([*top, *bottom, *middle], start=1):
        panel.id(number)
    for panel in (*top, *middle, *bottom):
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


def _now() -> list[Panel]:
    def count(title: str, description: str, query: str, colour: str, *alerts: str) -> Panel:
        thresholds = ((None, "green"), (1, colour))
        return panels.number(
            About(title, description, 5, thresholds=thresholds, alerts=alerts), query
        )

    managed = About("Managed", "Services in the last run.", 4, thresholds=((None, "blue"),))
    age = About(
        "Last success",
        "Time since the last successful run, of the selected installation that is furthest "
        "behind. One failing service or namespace fails a run, and shows under Why. If none "
        "does while this is red, everything here may be out of date.",
        width=5,
        unit="dtdurations",
        thresholds=((None, "red"), (-3600, "green"), (120, "yellow"), (300, "red")),
        alerts=("NotRunning", "NamespaceUnreadable", "ServiceFailing"),
    )
    return [
        panels.number(managed, queries.MANAGED),
        count(
            "Drifting",
            "Services with drift that no hold explains.",
            queries.DRIFTING,
            "red",
            "Persistent",
        ),
        count(
            "Held",
            "Services with drift that is deliberately left.",
            queries.HELD,
            "yellow",
            "HeldTooLong",
            "DrainStuck",
        ),
        count(
            "Invalid",
            "Services whose spec is missing or invalid, or names an unknown group.",
            queries.INVALID,
            "orange",
            "InvalidSpec",
        ),
        panels.number(age, queries.SUCCESS_AGE, no_value="No runs"),
    ]


def _details() -> list[Panel]:
    counts = {"group": "Group", "field": "Field", "Value #A": "Desired", "Value #B": "Live"}
    return [
        panels.rows(
            About("What differs", "Counts that the last run left different from the desired.", 14),
            [queries.DESIRED_WHERE_DIFFERENT, queries.LIVE_WHERE_DIFFERENT],
            _WHERE | counts,
            empty="Nothing differs",
        ),
        panels.rows(
            About(
                "Why",
                "Holds, findings and failures now. `raydrift diff` says what to do.",
                10,
                alerts=(
                    "ServiceDisagrees",
                    "ServiceRefused",
                    "QuotaExceeded",
                    "EvacuationTimedOut",
                    "GangStale",
                    "DanglingCluster",
                    "CRDOutdated",
                ),
            ),
            [queries.problems()],
            _WHERE | {"what": "Cause"},
            empty="Nothing to report",
        ),
    ]


def _expiries() -> Panel:
    about = About(
        "Pauses and overrides",
        "Those in force, and the worker pods that would go if each ended as things stand.",
        width=24,
        alerts=("ScaleDownAhead",),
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
    return panels.with_time_column(table, "Ends")


def _workers() -> list[Panel]:
    caveats = (
        "Desired counts are replicas and workers are pods, so a multi-host group has several "
        "workers for each. An idle worker is not ready. Workers need permission to list Pods."
    )
    values = {
        "Desired": queries.desired(Field.REPLICAS),
        "Min": queries.desired(Field.MIN),
        "Max": queries.desired(Field.MAX),
        **{status.capitalize(): queries.workers(status) for status in _STATUSES},
        "GPUs": queries.GPUS,
    }
    headings = {f"Value #{ref}": name for ref, name in zip(ascii_uppercase, values, strict=False)}
    workers = About(
        "Workers",
        f"Summed over the selection. An autoscaled group counts as desiring its minimum. {caveats}",
        width=16,
        alerts=("WorkersMissing", "WorkersSurplus"),
    )
    totals = {status: f"sum({queries.workers(status)})" for status in _STATUSES}
    return [
        panels.rows(
            About("Worker groups", f"The desired counts beside what runs. {caveats}", 24),
            list(values.values()),
            _WHERE | {"role": "Role", "group": "Group"} | headings,
            empty="No managed group",
        ),
        panels.lines(workers, {"desired": queries.desired_workers(), **totals}),
        panels.lines(
            About("GPUs", "GPUs of the running workers, summed over the selection.", 8),
            {"running": f"sum({queries.GPUS})"},
        ),
    ]


def _history() -> list[Panel]:
    totals = [
        panels.lines(
            About(
                f"{field}: desired against live",
                "Summed over the selected services' groups that manage this count. "
                "Groups with no maximum are left out.",
                width=8,
            ),
            {side: queries.total(side, field) for side in ("desired", "live")},
        )
        for field in Field
    ]
    states = About(
        "State of each service",
        f"The {queries.TIMELINE_ROWS} selected services that were longest out of sync in this "
        "time range. Narrow the variables to see others.",
        width=24,
    )
    names = {code: (state.value, _COLOURS[state]) for state, code in queries.STATE_CODES.items()}
    patches = About(
        "Patches",
        "Patches applied in each step, and clusters whose patch was failing.",
        6,
        alerts=("Flapping",),
    )
    duration = About(
        "Run duration",
        "From the start of a run to its push. With the default timeout, work stops near 40 s.",
        width=6,
        unit="s",
        thresholds=((None, "green"), (38, "red")),
    )
    return [
        *totals,
        panels.timeline(states, queries.state_timeline(), _NAME, names),
        panels.bars(patches, {"applied": queries.patches(), "failing": queries.FAILED_PATCHES}),
        panels.lines(
            About("Holds", "Clusters with drift that is deliberately left, by reason.", 6),
            {"{{reason}}": queries.count_by("hold", "reason")},
        ),
        panels.lines(
            About("Findings", "Problems that no patch of counts can mend, by kind.", 6),
            {"{{kind}}": queries.count_by("finding", "kind")},
        ),
        panels.lines(duration, {"{{installation}}": queries.RUN_DURATION}),
    ]
