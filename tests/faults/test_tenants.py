"""Whatever one tenant does, the others are mended, and the output stays bounded."""

import resource

import pytest

from reconciler.report.render.bounds import MOST_GROUPS, MOST_LINES
from tests.lab.admission import hanging
from tests.lab.command import finish, timeout
from tests.lab.namespace import spec_text
from tests.lab.proxy import hang

ONE, TWO = (1, 1, 1), (2, 2, 2)
# About 1 MiB and half a second of parsing.
HUGE = spec_text(gpu=TWO) + "  template: [" + "a, " * 240_000 + "]\n"


def with_cpu_limit(process, seconds):
    """Against a blow-up, not against slowness: a wrong algorithm takes several times this."""
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, seconds))
    return finish(process)


@pytest.mark.parametrize("live", [ONE, (3, 3, 3)], ids=["growing", "shrinking"])
def test_a_webhook_that_hangs_is_named_and_delays_no_other_namespace(
    ns, new_namespace, raydrift, live
):
    tenant = new_namespace()
    for number in range(10):
        tenant.managed(f"stuck-{number}", live={"gpu": live})
    healthy = [f"s{number}" for number in range(40)]
    for name in healthy:
        ns.managed(name, live={"gpu": live if name < "s13" else ONE})
    with hanging(tenant, "stuck-0-active", seconds=5):
        result = raydrift("run", "-n", tenant.name, "-n", ns.name, timeout(24), status=4)
    assert {ns.counts(f"{name}-active") for name in healthy} == {TWO}
    messages = [line["message"] for line in result.lines("failed", namespace=tenant.name)]
    events = [event["message"] for event in tenant.all("Event")]
    assert len(messages) == len(events) == 10
    assert all('webhook "quota.tenant.example"' in text for text in messages + events)
    assert "may have been applied" not in result.stderr


def test_configmaps_that_never_arrive_delay_no_other_namespace(ns, new_namespace, api, raydrift):
    tenant = new_namespace()
    for number in range(40):
        tenant.managed(f"stuck-{number}", labelled_configmap=False)
    ns.managed(labelled_configmap=False)
    api.on("configmaps/stuck", hang)
    result = raydrift("run", "-n", tenant.name, "-n", ns.name, timeout(8), status=4)
    assert (ns.counts(), result.summary["failed"]) == (TWO, 40)


@pytest.fixture
def huge_configmaps(new_namespace):
    tenant = new_namespace()
    for number in range(40):
        tenant.configmap(f"huge-{number}-workers", HUGE)
    yield tenant
    tenant.plane.request("DELETE", tenant.path("ConfigMap"))


def test_configmaps_that_no_service_uses_are_not_parsed(ns, raydrift, huge_configmaps):
    ns.managed()
    result = with_cpu_limit(raydrift.start("run", "-n", ns.name, "-n", huge_configmaps.name), 6)
    assert (result.status, ns.counts()) == (0, TWO)


def test_huge_specs_that_are_used_delay_no_other_namespace(ns, raydrift, huge_configmaps):
    for number in range(40):
        huge_configmaps.service(f"huge-{number}", {"headGroupSpec": {"template": {}}})
    ns.managed()
    result = raydrift("run", "-n", ns.name, "-n", huge_configmaps.name, timeout(12))
    assert (ns.counts(), result.summary["services"]) == (TWO, 41)


def test_a_thousand_misspelt_groups_are_cheap_and_their_lines_are_cut(ns, raydrift):
    ns.managed(live={f"worker-group-{number}": ONE for number in range(1000)})
    ns.desire(**{f"worker-gruop-{number}": TWO for number in range(1000)})
    result = with_cpu_limit(raydrift.start("run"), 8)
    assert (result.status, len(result.lines("finding", kind="unknown-group"))) == (3, MOST_LINES)
    assert f"findings: {1000 - MOST_LINES}" in result.message("cut", service="llm")
    assert len(raydrift("diff", "-o", "json").json["services"][0]["findings"]) == 1000


def test_a_service_with_very_many_groups_keeps_the_series_of_those_that_drift(
    ns, raydrift, metrics
):
    groups = {f"g{number}": ONE for number in range(299, 0, -1)} | {"g" * 10_000: ONE}
    ns.managed(live=groups, desired=groups | {"g1": TWO, "g" * 10_000: TWO})
    assert f"groups: {300 - MOST_GROUPS}" in raydrift("run", "--observe").message("cut")
    remaining = metrics().by("group", "drift_remaining")
    assert (len(remaining), remaining["g1"], max(map(len, remaining))) == (MOST_GROUPS, 3, 4)
