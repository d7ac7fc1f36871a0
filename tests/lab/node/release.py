"""A release of the chart on the real node, and the runs of its CronJob."""

import re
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
        values["image"] = {"repository": images.RAYDRIFT_REPOSITORY}
        if self._gateway:
            values["pushgateway"] = {"url": self._gateway.url}
        self.helm("upgrade", "--install", self.name, CHART, values=values)

    def uninstall(self):
        """Helm's own --wait overlooks a Job made by hand, and Helm 4.2.0 often ends it early."""
        self.helm("uninstall", self.name)
        wait_until(lambda: not self._runs("Job") | self._runs("Pod"), "its runs to end", 120)

    def metrics(self):
        return self._gateway.metrics(f"{self.ns.name}.{self.name}")

    def start_run(self):
        job = f"{self.name}-{secrets.token_hex(2)}"
        (cron,) = self._runs("CronJob")
        source = f"--from=cronjob/{cron}"
        self.ns.plane.kubectl("create", "job", job, source, "-n", self.ns.name)

    def run_now(self):
        """A run of the CronJob's own template. It must succeed."""
        earlier = self._runs("Pod")
        self.start_run()
        return self._first_run_after(earlier)

    def next_run(self):
        """The first run that the schedule starts from now on. It must succeed."""
        return self._first_run_after(self._runs("Pod"))

    def _first_run_after(self, earlier):
        started = wait_until(lambda: self._runs("Pod") - earlier, "a run", 150, every=0.5)
        result = result_of(self.ns, min(started))
        assert result.status == 0, result.stderr
        return result

    def _runs(self, kind):
        """The names of the CronJob, its Jobs or its Pods."""
        names = (each["metadata"]["name"] for each in self.ns.all(kind))
        return {name for name in names if re.match(f"{self.name}(?!.*-hook)", name)}
