"""Whatever one tenant does, the others are mended, and the output stays bounded."""

import re
import resource
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import pytest

from reconciler.kube.api import Api
from reconciler.observe import claims, fleet
from reconciler.report.render.bounds import MOST_GROUPS, MOST_LINES
from reconciler.rules.annotations import DEFAULT_SELECTOR
from tests.lab.admission import hanging
from tests.lab.command import finish, timeout
from tests.lab.identity import connect, within
from tests.lab.namespace import spec_text
from tests.lab.proxy import hang
from tests.lab.tenants import (
    HOSTILE,
    OVERRIDE,
    OWED,
    annotate_cluster,
    clear,
    overrides,
    owed_lines,
)

ONE, TWO = (1, 1, 1), (2, 2, 2)
# About 1 MiB and half a second of parsing.
HUGE = spec_text(gpu=TWO) + "  template: [" + "a, " * 240_000 + "]\n"


def with_cpu_limit(process, seconds):
    """Against a blow-up, not against slowness: a wrong algorithm takes several times this."""
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, seconds))
    return finish(process)


def finish_and_weigh(process):
    """Its peak memory in MiB. `wait4` would count that of the tests, from which it forked."""
    status, peak = Path(f"/proc/{process.pid}/status"), 0
    with ThreadPoolExecutor(1) as thread:
        finishing = thread.submit(finish, process)
        while not wait([finishing], timeout=0.01).done:
            with suppress(OSError, TypeError):  # it has ended
                peak = int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024
    finishing.result()
    assert peak > 0
    return peak


def noting(names, decode):
    def decode_and_note(raw, *more, **options):
        names.append(raw["metadata"]["name"])
        return decode(raw, *more, **options)

    return decode_and_note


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
    assert ns.counts() == TWO
    assert result.summary["failed"] == 40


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
    assert result.status == 0
    assert ns.counts() == TWO


def test_huge_specs_that_are_used_delay_no_other_namespace(ns, raydrift, huge_configmaps):
    for number in range(40):
        huge_configmaps.service(f"huge-{number}", {"headGroupSpec": {"template": {}}})
    ns.managed()
    result = raydrift("run", "-n", ns.name, "-n", huge_configmaps.name, timeout(12))
    assert ns.counts() == TWO
    assert result.summary["services"] == 41


@pytest.mark.parametrize("create", HOSTILE.values(), ids=HOSTILE)
def test_a_tenants_annotations_cost_the_others_nothing(ns, new_namespace, raydrift, create):
    tenant = new_namespace()
    create(tenant)
    ns.managed()
    process = raydrift.start("run", "-n", tenant.name, "-n", ns.name, "--allow-invalid")
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (6, 6))
    peak = finish_and_weigh(process)
    clear(tenant)
    assert process.returncode == 0
    assert ns.counts() == TWO
    assert peak < 128


def test_an_annotation_past_its_limit_is_named_with_its_cure(ns, raydrift):
    ns.managed("overridden", annotations={OVERRIDE: overrides(4500)})
    ns.managed("recorded")
    annotate_cluster(ns, "recorded-active", OWED, owed_lines(3000))
    result = raydrift("run", status=3)
    assert "`raydrift resume` removes it" in result.message("invalid", service="overridden")
    assert ns.counts("recorded-active") == ONE

    (cure,) = re.findall("`kubectl (.*)`", result.message("invalid", service="recorded"))
    ns.plane.kubectl(*cure.split())
    raydrift("resume", "overridden", status=0)
    raydrift("run", status=0)
    assert {ns.counts(f"{name}-active") for name in ("overridden", "recorded")} == {TWO}


def test_objects_of_no_managed_service_are_not_decoded(ns, monkeypatch):
    ns.managed()
    ns.managed("other", labels={})
    ns.worker("ours")
    ns.worker("theirs", cluster="other-active")
    decoded = []
    for module, name in ((claims, "decode_cluster"), (fleet, "read_worker")):
        monkeypatch.setattr(module, name, noting(decoded, getattr(module, name)))
    api = Api(connect(ns.plane.kubeconfig), within(60))
    fleet.FleetReader(api, DEFAULT_SELECTOR).list_namespace(ns.name, frozenset())
    assert decoded == ["llm-active", "ours"]


def test_a_thousand_misspelt_groups_are_cheap_and_their_lines_are_cut(ns, raydrift):
    ns.managed(live={f"worker-group-{number}": ONE for number in range(1000)})
    ns.desire(**{f"worker-gruop-{number}": TWO for number in range(1000)})
    result = with_cpu_limit(raydrift.start("run"), 8)
    assert result.status == 3
    assert len(result.lines("finding", kind="unknown-group")) == MOST_LINES
    assert f"findings: {1000 - MOST_LINES}" in result.message("cut", service="llm")
    assert len(raydrift("diff", "-o", "json").json["services"][0]["findings"]) == 1000


def test_a_service_with_very_many_groups_keeps_the_series_of_those_that_drift(
    ns, raydrift, metrics
):
    groups = {f"g{number}": ONE for number in range(299, 0, -1)} | {"g" * 10_000: ONE}
    ns.managed(live=groups, desired=groups | {"g1": TWO, "g" * 10_000: TWO})
    assert f"groups: {300 - MOST_GROUPS}" in raydrift("run", "--observe").message("cut")
    remaining = metrics().by("group", "drift_remaining")
    assert len(remaining) == MOST_GROUPS
    assert remaining["g1"] == 3
    assert max(map(len, remaining)) == 4
