"""The page that ends with an alert, on a real Pushgateway and Prometheus."""

import yaml

from tests.lab.monitoring import prometheus
from tests.lab.process import wait_until
from tests.lab.recipes import yaml_in
from tests.lab.tools import ROOT


def the_pages_prometheus(folder, gateway):
    """With its config and its rules, but with seconds in place of minutes."""
    rules = yaml.safe_load((ROOT / "dashboards/alerts.yaml").read_text().replace("[2m]", "[3s]"))
    for rule in rules["groups"][0]["rules"]:
        rule["for"] = "1s"
    (folder / "alerts.yaml").write_text(yaml.safe_dump(rules))
    (config,) = yaml_in("first-alert.md")
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{gateway.port}"]}]
    job["scrape_interval"] = "500ms"
    return prometheus(folder, config | {"global": {"evaluation_interval": "500ms"}})


def test_a_mistake_in_the_configmap_fires_an_alert_and_changes_no_count(
    follow, ns, gateway, tmp_path
):
    def run_the_cronjob(job):
        recipe.shell(f'kubectl create job {job} -n "$NS" --from=cronjob/raydrift')
        recipe.shell(f'kubectl wait job/{job} -n "$NS" --for=condition=complete --timeout=90s')

    def descriptions():
        return [
            alert["annotations"]["description"]
            for alert in server.api("alerts")["alerts"]
            if (alert["labels"]["alertname"], alert["state"]) == ("RayDriftInvalidSpec", "firing")
            and alert["labels"]["namespace"] == ns.name
        ]

    ns.managed(live={"gpu": (2, 2, 2)})
    recipe = follow("With plain Prometheus", PUSHGATEWAY=gateway.url)
    recipe.shell('helm install raydrift ./chart -n "$NS"')
    recipe.shell('raydrift adopt llm -n "$NS" > llm-workers.yaml')
    recipe.step()

    recipe = follow("3. Make an alert fire")
    with the_pages_prometheus(tmp_path, gateway) as server:
        recipe.step()
        run_the_cronjob("mistaken")
        (description,) = wait_until(descriptions, "the alert to fire")
        assert "minReplcias" in description
        assert "line 4" in description

        recipe.step()
        run_the_cronjob("mended")
        wait_until(lambda: not descriptions(), "the alert to resolve")
    assert ns.counts() == (2, 2, 2)
    recipe.shell('helm uninstall raydrift -n "$NS"')
