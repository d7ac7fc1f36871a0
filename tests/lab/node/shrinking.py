"""A service of its own for a story of scale-downs, and the commands that it runs."""

import re
import secrets
from contextlib import contextmanager

from reconciler.ray.decode import decode_ray_state
from reconciler.ray.head import command_for
from tests.lab.command import Command
from tests.lab.namespace import Namespace
from tests.lab.node.ray import PLAIN, TIMEOUT, Serving


def size(replicas):
    return replicas, 0, 8


@contextmanager
def serving(plane, workers=1, serve=PLAIN, **kind):
    """Its timeout is set, so that no story waits for Serve's metrics to show short requests."""
    kind["serve"] = serve[0] | {TIMEOUT: 20}, serve[1]
    llm = Serving(Namespace(plane, f"graceful-{secrets.token_hex(2)}"), size(workers), **kind)
    yield llm
    llm.ns.delete("RayService", "llm")


def with_the_charts_account(release, folder):
    """The command, so that a story need not wait a minute for each run."""
    ns = release.ns
    (account,) = (a for a in ns.all("ServiceAccount") if release.name in a["metadata"]["name"])
    user = {"token": ns.plane.token_of(ns.name, account["metadata"]["name"])}
    kubeconfig = ns.plane.write_kubeconfig(folder / "account", user=user, namespace=ns.name)
    return Command(folder, {"KUBECONFIG": kubeconfig})


def as_a_person(ns, folder):
    kubeconfig = ns.plane.write_kubeconfig(folder / "person", namespace=ns.name)
    return Command(folder, {"KUBECONFIG": kubeconfig})


def holds(run):
    return {line["reason"]: line["message"] for line in run.lines("held")}


def run_until_in_sync(raydrift):
    """The reasons of every hold on the way, which one `run --wait` follows."""
    with raydrift.start("run", "--wait", 420) as process:
        log = process.communicate()[1]
    assert process.returncode == 0, log
    return set(re.findall(r": hold ([a-z-]+):", log))


def ask_head(llm, *drains):
    return decode_ray_state(
        llm.in_head(*command_for("probe.py"), "60", *drains).encode(),
        lambda _: (),
        dict,
        head_serves=True,
    )
