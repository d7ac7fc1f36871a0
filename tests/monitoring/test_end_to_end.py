"""A run, the Pushgateway, Prometheus, Alertmanager and a webhook, all real and on loopback."""

from tests.lab.admission import refusing
from tests.lab.process import free_port, wait_until

ONE, TWO = (1, 1, 1), (2, 2, 2)


def test_refused_drift_alerts_stays_firing_through_an_outage_and_resolves(
    plane, ns, raydrift, stack, tmp_path
):
    ns.managed()
    ns.managed("mended")
    with refusing(ns, "llm-active"):
        raydrift("run", status=4)
        (alert,) = wait_until(stack.notified, "the webhook")
        assert alert["labels"] == {
            "alertname": "RayDriftPersistent",
            "installation": ns.name,
            "namespace": ns.name,
            "rayservice_namespace": ns.name,
            "rayservice": "llm",
            "severity": "critical",
            "team": "ml",
        }
        assert alert["annotations"]["description"].startswith(f"RayService {ns.name}/llm does not")

        nowhere = plane.write_kubeconfig(
            tmp_path / "nowhere", url=f"https://127.0.0.1:{free_port()}"
        )
        raydrift("run", KUBECONFIG=nowhere, status=4)
        stack.catch_up()
        assert stack.prometheus.query('ALERTS{alertname="RayDriftPersistent",alertstate="firing"}')
        assert [each["status"] for each in stack.notified()] == ["firing"]

    raydrift("run", status=0)
    wait_until(lambda: len(stack.notified()) > 1, "the alert to resolve")
    assert [(each["status"], each["startsAt"]) for each in stack.notified()] == [
        ("firing", alert["startsAt"]),
        ("resolved", alert["startsAt"]),
    ]
