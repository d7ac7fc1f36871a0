"""Who needs someone, and since when, over histories that are too long to wait for.

A history has one character a minute: `x` is a sample, `.` is a scrape without the series, and `_`
is no scrape. Each is judged at its last minute.
"""

import pytest

from tests.lab import promtool
from tests.lab.grafana import PANELS, RUNBOOKS, query_of

MINUTE = 60
DAY = 24 * 60


def samples(history, value):
    signs = {".": "stale", "_": "_"}
    return " ".join(signs.get(sign) or str(value(minute)) for minute, sign in enumerate(history))


def runs(history, metrics=("last_run", "last_working_run"), **labels):
    """An `x` is a new run, and an `o` is the last of those scraped again."""
    values = samples(history, lambda minute: MINUTE * history.rindex("x", 0, minute + 1))
    return [
        (f"{name}_timestamp_seconds", {"installation": "i"} | labels, values) for name in metrics
    ]


def problem(history, rank=5, reason="failed", **labels):
    service = {"installation": "i", "rayservice_namespace": "ml", "rayservice": "llm"}
    about = {"reason": reason, "runbook": reason, "cause": "why"}
    return "problem", service | about | labels, samples(history, lambda _: rank)


def assert_shown(folder, series, expected, by="reason", title="Needs someone", **chosen):
    """`expected` gives the minutes of each row, under its label `by`."""
    test = {
        "expr": f"sum by ({by}) ({query_of(title, **chosen)})",
        "eval_time": f"{max(values.count(' ') for *_, values in series)}m",
        "exp_samples": [
            {"labels": promtool.selector("", {by: label}), "value": minutes * MINUTE}
            for label, minutes in expected.items()
        ],
    }
    promtool.check(folder, series, promtool.SCRAPED["renamed"], promql_expr_test=[test])


# The installation's history, the problem's, and for how many minutes its row has lasted.
HISTORIES = {
    "steady": ("xxxxxxxxxxxx", "....xxxxxxxx", 7),
    "new": ("xxxxxxxxxxxx", "...........x", 0),
    "from the first run": ("xxxxxxxxxxxx", "xxxxxxxxxxxx", 11),
    "cured": ("xxxxxxxxxxxx", "xxxxxxxxxxx.", None),
    "cured and back": ("xxxxxxxxxxxx", "xxx......xxx", 2),
    "one run missed it": ("xxxxxxxxxxxx", ".xxxx.xxxxxx", 10),
    "one scrape failed": ("xxxxx.xxxxxx", ".xxxx.xxxxxx", 10),
    "the Pushgateway restarted": ("xxx......xxx", ".xx......xxx", 10),
    "Prometheus restarted": ("xxx______xxx", ".xx______xxx", 10),
    "the Pushgateway is empty now": ("xxxxxxxxx...", ".xxxxxxxx...", 10),
    "cured just before it was emptied": ("xxxxxxxxx...", ".xxxxxxx....", None),
    "began in a gap": ("xxx......xxx", ".........xxx", 2),
    "older than a day": ("x" * (DAY + 30), "x" * (DAY + 30), DAY),
}


@pytest.mark.parametrize(("scraped", "wrong", "minutes"), HISTORIES.values(), ids=HISTORIES)
def test_since_when(tmp_path, scraped, wrong, minutes):
    expected = {} if minutes is None else {"failed": minutes}
    assert_shown(tmp_path, [*runs(scraped), problem(wrong)], expected)


@pytest.mark.parametrize("gap", ["", ".."])
def test_a_new_cause_replaces_the_old_and_keeps_its_age(tmp_path, gap):
    causes = [problem("xxxx.." + gap, cause="old"), problem("....xx" + gap, cause="new")]
    assert_shown(tmp_path, [*runs("xxxxxx" + gap), *causes], {"new": 5 + len(gap)}, by="cause")


@pytest.mark.parametrize(("minutes", "expected"), [(9, {}), (10, {"draining": 10})])
def test_what_usually_clears_by_itself_shows_after_ten_minutes(tmp_path, minutes, expected):
    history = "x" * (minutes + 1)
    assert_shown(tmp_path, [*runs(history), problem(history, 0, "draining")], expected)


def test_one_short_drain_after_another_needs_nobody(tmp_path):
    drains = [
        problem(history, 0, "draining", worker=worker)
        for worker, history in (("a", "xxxxxxx......."), ("b", ".......xxxxxxx"))
    ]
    assert_shown(tmp_path, [*runs("x" * 14), *drains], {})


def test_a_service_has_one_row_for_the_oldest_of_its_worst_problems(tmp_path):
    problems = [
        problem("xxxxxx", 1, "paused"),
        problem("....xx", 9, "stuck"),
        problem("..xxxx", 9, "down"),
        problem("..xxxx", 9, "down", job="second"),
    ]
    assert_shown(tmp_path, [*runs("xxxxxx"), *problems], {"down": 3})


@pytest.mark.parametrize(
    ("cluster", "expected"), [(".*", {"east": 5, "west": 1}), ("west", {"west": 1})]
)
def test_two_clusters_with_the_same_names_are_judged_apart(tmp_path, cluster, expected):
    series = [*runs("xxxxxx", cluster="east"), *runs("xxxxxx", cluster="west")]
    series += [problem("xxxxxx", cluster="east"), problem("....xx", cluster="west")]
    assert_shown(tmp_path, series, expected, by="cluster", cluster=cluster)


def test_each_installation_that_stopped_or_vanished_has_a_row_and_its_own_age(tmp_path):
    histories = {"alive": "x" * 20, "stopped": "xx" + "o" * 18, "gone": "xxx" + "." * 17}
    series = [each for name, history in histories.items() for each in runs(history, cluster=name)]
    dead = {"stopped": 18, "gone": 17}
    assert_shown(tmp_path, series, dead, by="cluster", service="any")
    assert_shown(tmp_path, series, dead | {"alive": 0}, by="cluster", title="Last working run")


def test_an_installation_that_never_worked_is_red_and_not_as_old_as_1970(tmp_path):
    series = runs("..xxx", metrics=["last_run"])
    assert_shown(tmp_path, series, {"not-running": 2})
    assert_shown(tmp_path, series, {"i": -1 / MINUTE}, by="installation", title="Last working run")
    below_zero, from_zero, *_ = PANELS["Last working run"]["fieldConfig"]["defaults"]["thresholds"][
        "steps"
    ]
    assert below_zero["color"] == "red"
    assert from_zero["value"] == 0


def test_no_series_at_all_is_a_row(tmp_path):
    assert_shown(tmp_path, runs("x"), {"not-running": DAY}, installation="other")


def test_a_runbook_that_the_dashboard_lacks_leads_to_the_introduction(tmp_path):
    (introduction,) = (number for number, panel in RUNBOOKS.items() if panel["title"] == "Runbooks")
    series = [*runs("xx"), problem("xx", runbook="of-a-newer-image")]
    assert_shown(tmp_path, series, {introduction: 1}, by="panel")
