"""The kinds of panel that the dashboard uses, with their settings in one place."""

from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TypeVar, cast

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboards.queries import TIMELINE_ROWS

Panel = stat.Panel | table.Panel | timeseries.Panel | statetimeline.Panel
P = TypeVar("P", stat.Panel, table.Panel, timeseries.Panel, statetimeline.Panel)

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
RUNBOOKS = "${runbooks:raw}"
_IN_PLAIN_SIGHT = cast("str", None)  # the SDK's default placement is inside a menu


@dataclass(frozen=True)
class About:
    title: str
    description: str
    width: int
    unit: str = "none"
    thresholds: tuple[tuple[float | None, str], ...] = ((None, "green"),)
    alerts: tuple[str, ...] = ()  # whose runbooks it links to, without the common prefix


def number(about: About, query: str, no_value: str = "0") -> stat.Panel:
    return (
        _describe(stat.Panel(), about, height=4)
        .with_target(_query(query, about.title).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(options.BigValueColorMode.BACKGROUND)
        .graph_mode(options.BigValueGraphMode.NONE)
        .no_value(no_value)
    )


def rows(
    about: About, queries: list[str], columns: Mapping[str, str], empty: str, height: int = 8
) -> table.Panel:
    """`columns` gives the order and headings. Other columns are hidden."""
    panel = _describe(table.Panel(), about, height).filterable(filterable=True).no_value(empty)
    for ref_id, query in zip(ascii_uppercase, queries, strict=False):
        target = _query(query, "__auto").ref_id(ref_id).instant().format(PromQueryFormat.TABLE)
        panel.with_target(target)
    order = {name: position for position, name in enumerate(columns)}
    steps: dict[str, object] = {
        "merge": {},
        "filterFieldsByName": {"include": {"names": list(columns)}},
        "organize": {"indexByName": order, "renameByName": dict(columns)},
    }
    for name, settings in steps.items():
        panel.with_transformation(models.DataTransformerConfig(id_val=name, options=settings))
    # "Nothing differs" is for an empty table, not for a finding that has no cluster.
    blank = models.DynamicConfigValue(id_val="noValue", value="-")
    panel.override_by_field_type("string", [blank])
    return panel.override_by_field_type("number", [blank])


def with_time_column(panel: table.Panel, heading: str) -> table.Panel:
    unit = models.DynamicConfigValue(id_val="unit", value="dateTimeFromNow")
    return panel.override_by_name(heading, [unit])


def lines(about: About, queries: Mapping[str, str]) -> timeseries.Panel:
    """`queries` maps legends to PromQL."""
    panel = (
        _describe(timeseries.Panel(), about, height=7)
        .legend(_legend())
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
        .line_interpolation(options.LineInterpolation.STEP_AFTER)
        .min(0)
    )
    for ref_id, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(query, legend).ref_id(ref_id).range())
    if len(about.thresholds) > 1:
        dashed = options.GraphThresholdsStyleMode.DASHED
        panel.thresholds_style(common.GraphThresholdsStyleConfig().mode(dashed))
    return panel


def bars(about: About, queries: Mapping[str, str]) -> timeseries.Panel:
    panel = lines(about, queries).draw_style(options.GraphDrawStyle.BARS).fill_opacity(70)
    return panel.interval("1m").max_data_points(120)


def timeline(
    about: About, query: str, legend: str, states: Mapping[int, tuple[str, str]]
) -> statetimeline.Panel:
    """`states` maps each value to its name and colour."""
    names = {
        str(code): models.ValueMappingResult(text=name, color=colour)
        for code, (name, colour) in states.items()
    }
    return (
        _describe(statetimeline.Panel(), about, height=14)
        .with_target(_query(query, legend).range())
        .mappings([models.ValueMap(options=names)])
        # Coloured by thresholds, Grafana would merge the states into one band.
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .show_value(options.VisibilityMode.NEVER)
        .per_page(TIMELINE_ROWS)
        .legend(_legend())
        .no_value("No managed service")
    )


def marks(name: str, query: str, title: str, text: str) -> dashboard.AnnotationQuery:
    """A line across every graph, at the time that each series has as its value."""
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(DATASOURCE)
        .icon_color("blue")
        .expr(query)
        .step("1m")
        .use_value_for_time(use_value_for_time=True)
        .title_format(title)
        .text_format(text)
        .placement(_IN_PLAIN_SIGHT)
    )


def link(title: str, url: str) -> dashboard.DashboardLink:
    builder = dashboard.DashboardLink(title).url(url).icon("doc").target_blank(target_blank=True)
    return builder.placement(_IN_PLAIN_SIGHT)


def _describe(panel: P, about: About, height: int) -> P:
    steps = [models.Threshold(value=value, color=colour) for value, colour in about.thresholds]
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
    panel.title(about.title).description(about.description).span(about.width).height(height)
    panel.datasource(DATASOURCE).unit(about.unit).thresholds(thresholds)
    if names := [f"RayDrift{alert}" for alert in about.alerts]:
        panel.links([link(f"Runbook: {name}", f"{RUNBOOKS}#{name.lower()}") for name in names])
    return panel.decimals(0) if about.unit == "none" else panel


def _query(expression: str, legend: str) -> prometheus.Dataquery:
    query = prometheus.Dataquery().datasource(DATASOURCE).ref_id("A")
    return query.expr(expression).legend_format(legend)


def _legend() -> common.VizLegendOptions:
    legend = common.VizLegendOptions().show_legend(show_legend=True)
    legend.display_mode(options.LegendDisplayMode.LIST)
    return legend.placement(options.LegendPlacement.BOTTOM)
