"""The rules over what real runs pushed, replayed at one push a minute."""

from tests.lab import promtool
from tests.lab.admission import refusing
from tests.lab.monitoring import Metrics
from tests.lab.proxy import status

EIGHT, TWO = (8, 8, 8), (2, 2, 2)
NOTHING = Metrics("", "")  # a scrape that failed


def assert_firing(folder, pushes, expected):
    """`expected` lists each alert after the last push, with its service or else its namespace."""
    series = {}
    for minute, push in enumerate(pushes):
        for name, labels, value, *_ in push.samples:
            key = name.removeprefix("raydrift_"), tuple(sorted(labels.items()))
            series.setdefault(key, ["stale"] * len(pushes))[minute] = repr(value)
    inputs = [
        (name, {key: value for key, value in labels if value}, " ".join(values))
        for (name, labels), values in series.items()
    ]
    alerts = 'ALERTS{alertstate="firing"}'
    for label in ("rayservice_namespace", "rayservice"):
        alerts = f'label_replace({alerts}, "about", "$1", "{label}", "(.+)")'
    samples = [
        {"labels": promtool.selector("", {"alertname": f"RayDrift{alert}"} | about), "value": 1}
        for alert, name in expected
        for about in [{"about": name} if name else {}]
    ]
    test = {
        "expr": f"count by (alertname, about) ({alerts})",
        "eval_time": f"{len(pushes) - 1}m",
        "exp_samples": samples,
    }
    promtool.check(folder, inputs, {}, promql_expr_test=[test])


def test_a_writer_that_undoes_every_patch_pages_although_scrapes_are_missed(
    ns, raydrift, metrics, tmp_path
):
    ns.managed(live={"gpu": (0, 0, 8)}, desired={"gpu": (2, 0, 8)})
    pushes = []
    for _ in range(4):
        raydrift("run", status=0)
        pushes.append(metrics())
        ns.set_counts("llm-active", (0, None, None))
    with_a_gap = [*pushes[-2:] * 5, *[NOTHING] * 4, *pushes[-2:]]
    assert_firing(tmp_path, with_a_gap, [("Persistent", "llm"), ("Flapping", "llm")])


def test_services_that_are_reverted_while_they_queue_for_permits_all_flap(
    ns, raydrift, metrics, tmp_path
):
    """Three for each permit, as with 30 services under the default limit."""
    names = ["a", "b", "c"]
    for name in names:
        ns.managed(name, live={"gpu": EIGHT}, desired={"gpu": TWO})
    pushes = []
    for _ in range(10):
        raydrift("run", "--max-shrinks=1", status=0)
        pushes.append(metrics())
        (patched,) = pushes[-1].by("raycluster", "patch_timestamp_seconds")
        ns.set_counts(patched, EIGHT)
    assert_firing(tmp_path, pushes + pushes[-2:] * 2, [("Flapping", name) for name in names])


def test_of_two_stepped_scale_downs_only_the_reverted_one_flaps(ns, raydrift, metrics, tmp_path):
    for name in ("reverted", "calm"):
        ns.managed(name, live={"gpu": EIGHT}, desired={"gpu": TWO})
    pushes = []
    for run in range(6):
        raydrift("run", "--max-scale-down=1", status=0)
        pushes.append(metrics())
        if run % 2:
            ns.set_counts("reverted-active", EIGHT)
    assert_firing(tmp_path, pushes + pushes[-2:] * 3, [("Flapping", "reverted")])


def test_desired_counts_that_change_for_each_run_raise_nothing(ns, raydrift, metrics, tmp_path):
    ns.managed()
    pushes = []
    for size in (2, 3, 4):
        ns.desire(gpu=(size, size, size))
        raydrift("run", status=0)
        pushes.append(metrics())
    assert_firing(tmp_path, pushes + pushes[1:] * 10, [])


def test_each_tenants_failure_alerts_that_tenant_and_an_outage_still_shows(
    ns, new_namespace, api, raydrift, metrics, tmp_path
):
    dark = new_namespace()
    ns.managed("refused")
    ns.managed("forbidden", labelled_configmap=False)
    api.on(f"GET .*/{dark.name}/rayclusters", status(403))
    api.on("GET .*/configmaps/forbidden-workers", status(403))

    def three_runs(**environment):
        for _ in range(3):
            raydrift("run", "-n", ns.name, "-n", dark.name, status=4, **environment)
            yield metrics()

    with refusing(ns, "refused-active"):
        failing = list(three_runs()) * 6
    tenants = [
        ("Persistent", "refused"),
        ("ServiceFailing", "forbidden"),
        ("NamespaceUnreadable", dark.name),
    ]
    assert_firing(tmp_path, failing, tenants)
    stopped, locked_out = failing[-1:] * 9, list(three_runs(KUBECONFIG=None)) * 3
    for outage in (stopped, locked_out):
        assert_firing(tmp_path, failing + outage, [*tenants, ("NotRunning", "")])
