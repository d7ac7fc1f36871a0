"""Overlapping runs amid edits, pauses, kills and 429s. A watch tells what was true when.

SOAK_PATCHES sets the length, and SOAK_SEED the choices.
"""

import bisect
import gzip
import itertools
import json
import os
import random
import re
import subprocess
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import yaml
from urllib3.exceptions import HTTPError

from tests.lab import proxy as faults
from tests.lab.process import wait_until

PATCHES = int(os.environ.get("SOAK_PATCHES", "300"))
SEED = os.environ.get("SOAK_SEED", "1")
SERVICES = [f"s{number}" for number in range(70)]
PAUSE = "raydrift.io/paused-until"
SECONDS = 120 + PATCHES / 5


def revision(item):
    """All kinds share one etcd here, so their revisions are in one order."""
    return int(item["metadata"]["resourceVersion"])


class History:
    """Every value that one fact of each service has had, from a watch."""

    def __init__(self, ns, kind, fact):
        self.changes = defaultdict(list)
        listed = ns.plane.get(ns.path(kind))
        self._fact, self.seen = fact, 0
        for item in listed["items"]:
            self._note(item)
        self._reply = ns.plane.http.request(
            "GET",
            f"{ns.plane.url}{ns.path(kind)}?watch=1&resourceVersion={revision(listed)}"
            f"&timeoutSeconds={SECONDS:.0f}",
            headers={"Authorization": f"Bearer {ns.plane.token}"},
            preload_content=False,
            timeout=None,
        )
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self):
        with suppress(HTTPError):  # the server stops when the tests end
            for line in self._reply:
                self._note(json.loads(line)["object"])

    def _note(self, item):
        name = item["metadata"]["name"].partition("-")[0]
        self.changes[name].append((revision(item), self._fact(item)))
        self.seen = max(self.seen, revision(item))

    def between(self, name, first, last):
        changes = self.changes[name]
        start = bisect.bisect_right(changes, first, key=lambda change: change[0])
        return [value for at, value in changes[max(0, start - 1) :] if at <= last]


def version_of(groups):
    """Each edit has a maximum of its own, and no limit holds a higher maximum back."""
    return groups[0]["maxReplicas"]


class Soak:
    def __init__(self, ns, raydrift):
        self.ns, self.raydrift = ns, raydrift
        self.patches = []  # service, revision of the run's last wait for it, revision written
        self.waits = self.kills = 0
        self._maximums = itertools.count(10)  # no desired value ever comes back
        self._give_up = time.monotonic() + SECONDS

    def going(self):
        return len(self.patches) < PATCHES and time.monotonic() < self._give_up

    def meddle(self, chance, name):
        if chance.random() < 0.7:
            self.ns.desire(name, gpu=(chance.randrange(10), 0, next(self._maximums)))
            return revision(self.ns.get("ConfigMap", f"{name}-workers"))
        until = chance.choice(["2999-01-01T00:00:00Z", None, None])
        return revision(
            self.ns.patch("RayService", name, {"metadata": {"annotations": {PAUSE: until}}})
        )

    def edit(self, chance):
        while self.going():
            self.meddle(chance, chance.choice(SERVICES))
            time.sleep(0.01)

    def run_again_and_again(self, chance):
        while self.going():
            with faults.proxy(self.ns.plane.url, self.ns.plane.http) as api:
                api.on(r"rayclusters/|configmaps/|fieldSelector", self._spoiler(chance))
                config = self.raydrift.home / f"config-{api.server_port}"
                self.ns.plane.write_kubeconfig(config, url=api.url, namespace=self.ns.name)
                with self.raydrift.start("run", "--max-shrinks=50", KUBECONFIG=config) as run:
                    try:
                        _, log = run.communicate(timeout=chance.choice([2, 3, 90, 90]))
                        assert "Unexpected" not in log
                    except subprocess.TimeoutExpired:
                        run.kill()
                        self.kills += 1

    def _spoiler(self, chance):
        """For one run. Each wait comes with a change that a stale patch would override."""
        waited = {}

        def spoil(exchange):
            name = re.search(r"(?:/|%3D)(s\d+)", exchange.path)[1]
            if chance.random() < 0.05:
                waited[name] = self.meddle(chance, name)
                self.waits += 1
                return faults.status(429, Retry_After=1)(exchange)
            status, headers, body = exchange.upstream()
            if (exchange.command, status) == ("PATCH", 200):
                plain = gzip.decompress(body) if "Content-Encoding" in headers else body
                self.patches.append((name, waited.get(name, 0), revision(json.loads(plain))))
            return exchange.answer(status, headers, body)

        return spoil


@pytest.mark.timeout(2 * SECONDS)
def test_no_patch_follows_a_wait_without_a_fresh_read(ns, raydrift):
    for name in SERVICES:
        ns.managed(name)
    live = History(ns, "RayCluster", lambda item: version_of(item["spec"]["workerGroupSpecs"]))
    paused = History(
        ns, "RayService", lambda item: PAUSE in item["metadata"].get("annotations", {})
    )
    desired = History(
        ns,
        "ConfigMap",
        lambda item: version_of(yaml.safe_load(item["data"]["workers.yaml"])["workerGroupSpecs"]),
    )
    soak = Soak(ns, raydrift)
    actors = [soak.edit, soak.run_again_and_again, soak.run_again_and_again]
    with ThreadPoolExecutor(len(actors)) as pool:
        running = [pool.submit(act, random.Random(f"{SEED}/{n}")) for n, act in enumerate(actors)]
        for each in running:
            each.result()

    for name in SERVICES:
        ns.annotate(name, PAUSE, None)
    raydrift("run", "--max-shrinks=100", status=0)
    raydrift("diff", status=0)
    for kind, history in {"RayCluster": live, "RayService": paused, "ConfigMap": desired}.items():
        last = max(map(revision, ns.all(kind)))
        wait_until(lambda history=history, last=last: history.seen >= last, "the watch")

    stale = [
        (name, waited, written)
        for name, waited, written in soak.patches
        if dict(live.changes[name])[written] not in desired.between(name, waited, written)
        or all(paused.between(name, waited, written))
    ]
    after_a_wait = sum(waited > 0 for _, waited, _ in soak.patches)
    print(
        f"{len(soak.patches)} patches, {after_a_wait} of them after a wait; "
        f"{soak.waits} waits, {soak.kills} kills, {len(stale)} stale"
    )
    assert stale == []
    assert len(soak.patches) >= PATCHES
    assert after_a_wait > 0
