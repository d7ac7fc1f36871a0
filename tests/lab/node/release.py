"""A release of the chart on the real node, and the runs of its CronJob."""

import secrets

from tests.lab.command import Result
from tests.lab.helm import CHART, Helm
from tests.lab.node import images
from tests.lab.process import wait_until


def result_of(ns, name):
    """The exit status and the log of a Pod with one container, once it has ended."""

    def ended():
        statuses = ns.get("Pod", name)["status"].get("containerStatuses")
        return statuses and statuses[0]["state"].get("terminated")

    status = wait_until(ended, f"Pod {name} to end", seconds=120, every=0.5)["exitCode"]
    return Result(status, "", ns.plane.kubectl("logs", name, "-n", ns.name))


class Release:
    def __init__(self, ns, name, gateway, folder):
        self.ns = ns
        self.name = name
        self._gateway = gateway
        kubeconfig = ns.plane.write_kubeconfig(folder / "helm.kubeconfig", namespace=ns.name)
        self.helm = Helm("helm4", folder, kubeconfig)

    def apply(self, **values):
        values |= {
            "image": {"repository": images.RAYDRIFT_REPOSITORY},
            "pushgateway": {"url": self._gateway.url},
        }
        self.helm("upgrade", "--install", self.name, CHART, values=values)

    def uninstall(self):
        self.helm("uninstall", self.name, "--cascade=foreground", "--wait")

    def metrics(self):
        return self._gateway.metrics(f"{self.ns.name}.{self.name}")

    def run_now(self):
        """A run of the CronJob's own template. It must succeed."""
        earlier, job = self._scheduled_pods(), f"{self.name}-{secrets.token_hex(2)}"
        (cron,) = (c for c in self.ns.all("CronJob") if self.name in c["metadata"]["name"])
        source = f"--from=cronjob/{cron['metadata']['name']}"
        self.ns.plane.kubectl("create", "job", job, source, "-n", self.ns.name)
        return self._first_run_after(earlier)

    def next_run(self):
        """The first run that the schedule starts from now on. It must succeed."""
        return self._first_run_after(self._scheduled_pods())

    def _first_run_after(self, earlier):
        started = wait_until(lambda: self._scheduled_pods() - earlier, "a run", 150, every=0.5)
        result = result_of(self.ns, min(started))
        assert result.status == 0, result.stderr
        return result

    def _scheduled_pods(self):
        names = (pod["metadata"]["name"] for pod in self.ns.all("Pod"))
        return {name for name in names if name.startswith(self.name) and "-hook-" not in name}
