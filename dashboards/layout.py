"""What the dashboard shows, from top to bottom."""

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
_WHERE = {"rayservice_namespace": "Namespace", "rayservice": "Service", "raycluster": "Cluster"}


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
    for number, panel in enumerate([*_now(), *_details(), *_history()], start=1):
        board.with_panel(panel.id(number))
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
    def count(title: str, description: str, query: str, colour: str) -> Panel:
        thresholds = ((None, "green"), (1, colour))
        return panels.number(About(title, description, 5, thresholds=thresholds), query)

    managed = About("Managed", "Services in the last run.", 4, thresholds=((None, "blue"),))
    age = About(
        "Last success",
        "Time since the last successful run, of the selected installation that is furthest "
        "behind. While it is red, everything else here may be out of date.",
        width=5,
        unit="dtdurations",
        thresholds=((None, "red"), (-3600, "green"), (120, "yellow"), (300, "red")),
    )
    return [
        panels.number(managed, queries.MANAGED),
        count("Drifting", "Services with drift that no hold explains.", queries.DRIFTING, "red"),
        count("Held", "Services with drift that is deliberately left.", queries.HELD, "yellow"),
        count(
            "Invalid",
            "Services whose spec is missing or invalid, or names an unknown group.",
            queries.INVALID,
            "orange",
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
            About("Why", "Holds, findings and failures now. `raydrift diff` says what to do.", 10),
            [queries.problems()],
            _WHERE | {"what": "Cause"},
            empty="Nothing to report",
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
        "Patches", "Patches applied in each step, and clusters whose patch was failing.", 6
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
        panels.timeline(
            states, queries.state_timeline(), "{{rayservice_namespace}}/{{rayservice}}", names
        ),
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
