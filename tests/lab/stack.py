"""The Pushgateway, Prometheus, Alertmanager and a webhook, all real and on loopback."""

import json
import re

from tests.lab import proxy as faults
from tests.lab.grafana import VARIABLES, fill, query_of
from tests.lab.helm import Helm
from tests.lab.monitoring import alertmanager, prometheus, pushgateway
from tests.lab.process import wait_until


class Stack:
    def __init__(self, servers, folder, installation, honor_labels):
        self.webhook = servers.enter_context(faults.proxy(None, None))
        self.webhook.on("POST", faults.status(200))
        self.gateway = servers.enter_context(pushgateway(folder))
        route = {
            "receiver": "hook",
            "group_by": ["..."],
            "group_wait": "0s",
            "group_interval": "1s",
        }
        receiver = {"name": "hook", "webhook_configs": [{"url": self.webhook.url}]}
        alerting = servers.enter_context(
            alertmanager(folder, {"route": route, "receivers": [receiver]})
        )
        settings = {
            "enabled": True,
            "delays": {"RayDriftPersistent": "3s", "RayDriftScaleDownAhead": "1s"},
            "alertLabels": {"team": "ml"},
        }
        values = {"installation": installation, "pushgateway": {"url": self.gateway.url}}
        (rule,) = Helm("helm4", folder).render(values | {"prometheusRule": settings})[
            "PrometheusRule"
        ]
        (folder / "rules.yaml").write_text(json.dumps(rule["spec"]).replace("[2m]", "[4s]"))
        target = {
            "targets": [f"127.0.0.1:{self.gateway.port}"],
            "labels": {"namespace": "monitoring"},
        }
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alerting[7:]]}]}]},
            "scrape_configs": [
                {"job_name": "gw", "honor_labels": honor_labels, "static_configs": [target]}
            ],
        }
        resend = "--rules.alert.resend-delay=1s"  # the first may precede its discovery of targets
        self.prometheus = servers.enter_context(prometheus(folder, config, resend))
        self.installation = installation

    def notified(self):
        return [alert for request in self.webhook.requests for alert in request.json["alerts"]]

    def catch_up(self):
        """Wait until the last push has been scraped several times."""
        last = self.gateway.metrics(self.installation).value("last_run_timestamp_seconds")
        scrapes = (
            f"count_over_time((raydrift_last_run_timestamp_seconds == {last!r})[1m:500ms]) >= 4"
        )
        wait_until(lambda: self.prometheus.query(scrapes), "Prometheus to scrape the push")

    def rows(self, title, target=0, **chosen):
        return self.prometheus.query(query_of(title, target, interval="5m", range="5m", **chosen))

    def panel(self, title, target=0, by=(), **chosen):
        results = self.rows(title, target, **chosen)
        values = {" ".join(labels.get(key, "-") for key in by): value for labels, value in results}
        assert len(values) == len(results)
        return values if by else values.get("")

    def variable(self, name, **chosen):
        series, label = re.fullmatch(
            r"label_values\((.*), (\w+)\)", VARIABLES[name]["query"]
        ).groups()
        return self.prometheus.api(f"label/{label}/values", **{"match[]": fill(series, **chosen)})
