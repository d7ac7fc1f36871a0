"""The kinds of panel that the dashboard uses, with their settings in one place."""

from collections.abc import Mapping, Sequence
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
    text,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.text import TextMode

from dashboards.queries import TIMELINE_ROWS
from dashboards.runbooks import Runbook, address

Panel = stat.Panel | table.Panel | timeseries.Panel | statetimeline.Panel | text.Panel
P = TypeVar("P", stat.Panel, table.Panel, timeseries.Panel, statetimeline.Panel)

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
_IN_PLAIN_SIGHT = cast("str", None)  # the SDK's default placement is inside a menu


@dataclass(frozen=True)
class About:
    id: int  # users' links name a panel by it, so it is never changed or used again
    title: str
    description: str
    width: int
    unit: str = "none"
    thresholds: tuple[tuple[float | None, str], ...] = ((None, "green"),)


def number(about: About, query: str, legend: str = "") -> stat.Panel:
    return (
        _describe(stat.Panel(), about, height=4)
        .with_target(_query(query, legend or about.title).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(options.BigValueColorMode.BACKGROUND)
        .graph_mode(options.BigValueGraphMode.NONE)
    )


def named_numbers(about: About, query: str, legend: str, empty: str) -> stat.Panel:
    """Shows a number for each series, under its name."""
    panel = number(about, query, legend).no_value(empty)
    return panel.text_mode(options.BigValueTextMode.VALUE_AND_NAME)


def words_for(words: str, lowest: float, highest: float) -> models.RangeMap:
    """Shows words in place of any value in a range. Some Grafanas take a missing end for 0."""
    result = models.ValueMappingResult(text=words)
    return models.RangeMap(
        options=models.DashboardRangeMapOptions(from_val=lowest, to=highest, result=result)
    )


def rows(
    about: About, queries: list[str], columns: Mapping[str, str], empty: str, height: int = 8
) -> table.Panel:
    """Makes a table. `columns` gives the order and headings, and other columns are hidden."""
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
    # "Nothing differs" is for an empty table, not for a finding that has no RayCluster.
    blank = models.DynamicConfigValue(id_val="noValue", value="-")
    panel.override_by_field_type("string", [blank])
    return panel.override_by_field_type("number", [blank])


def set_column(panel: table.Panel, heading: str, settings: Mapping[str, object]) -> None:
    values = [models.DynamicConfigValue(id_val=key, value=value) for key, value in settings.items()]
    panel.override_by_name(heading, values)


def links_to(runbooks: Sequence[Runbook]) -> dict[str, object]:
    """Gives the settings of a column of panel ids, which show as titles and open those panels."""
    titles = {str(each.panel): models.ValueMappingResult(text=each.title) for each in runbooks}
    url = "/" + address("${__value.raw}")
    return {
        "mappings": [models.ValueMap(options=titles)],
        "links": [{"title": "Open the runbook", "url": url, "targetBlank": True}],
    }


def runbook(section: Runbook) -> text.Panel:
    panel = text.Panel().id(section.panel).title(section.title).span(12).height(10)
    return panel.mode(TextMode.MARKDOWN).content(section.text)


def lines(about: About, queries: Mapping[str, str]) -> timeseries.Panel:
    """Makes a line graph. `queries` maps legends to PromQL."""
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
    """Makes a state timeline. `states` maps each value to its name and colour."""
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


def marks(name: str, query: str, title: str, words: str) -> dashboard.AnnotationQuery:
    """Draws a line across every graph, at the time that each series has as its value."""
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(DATASOURCE)
        .icon_color("blue")
        .expr(query)
        .step("1m")
        .use_value_for_time(use_value_for_time=True)
        .title_format(title)
        .text_format(words)
        .placement(_IN_PLAIN_SIGHT)
    )


def _describe(panel: P, about: About, height: int) -> P:
    steps = [models.Threshold(value=value, color=colour) for value, colour in about.thresholds]
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
    panel.id(about.id).title(about.title).description(about.description)
    panel.span(about.width).height(height)
    panel.datasource(DATASOURCE).unit(about.unit).thresholds(thresholds)
    return panel.decimals(0) if about.unit == "none" else panel


def _query(expression: str, legend: str) -> prometheus.Dataquery:
    query = prometheus.Dataquery().datasource(DATASOURCE).ref_id("A")
    return query.expr(expression).legend_format(legend)


def _legend() -> common.VizLegendOptions:
    legend = common.VizLegendOptions().show_legend(show_legend=True)
    legend.display_mode(options.LegendDisplayMode.LIST)
    return legend.placement(options.LegendPlacement.BOTTOM)
