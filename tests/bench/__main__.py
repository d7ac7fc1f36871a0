import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from tests.bench import commands, measure, offline
from tests.bench.fleet import Fleet
from tests.lab.control_plane import control_plane
from tests.lab.crds import load_crds
from tests.lab.monitoring import pushgateway
from tests.lab.namespace import Namespace
from tests.lab.process import clean_environment
from tests.lab.tenants import HOSTILE, clear


def report(what, value):
    print(f"  {what}: {value:.2f}", flush=True)


def single(fleet):
    fleet.grow(1)
    command = [fleet.command.with_name("python"), "-c", "import kubernetes"]
    environment = clean_environment(fleet.ns.plane.folder)
    ours, bare = measure.side_by_side(9, fleet.run, lambda: measure.process(command, environment))
    print(f"1 service: raydrift {ours}, import kubernetes {bare}")


def in_sync(fleet):
    fleet.grow(1000)
    requests = len(fleet.requests_of(fleet.run)) + 1  # and the push
    ours, floor, cached = measure.side_by_side(7, fleet.run, fleet.floor, fleet.cached_floor)
    fleet.kubectl_loop(sample=1)  # fills kubectl's discovery cache
    loop = fleet.kubectl_loop(sample=30)
    print(f"1,000 in sync: raydrift {ours} with {requests} requests, floor {floor}")
    print(f"  the floor from the API server's cache {cached}")
    print(f"  kubectl loop {loop} (scaled from 30)")
    report("times the floor", ours.seconds / floor.seconds)


def drifted(fleet):
    fleet.grow(1000)
    fleet.drift()
    requests = fleet.requests_of(fleet.run)
    writes = [request for request in requests if request.method != "GET"]
    assert len(writes) == 2000, len(writes)

    def after_drift(mend):
        fleet.drift()
        return mend()

    of_services = [
        request
        for request in requests
        if "limit=" not in request.path or "fieldSel" in request.path
    ]
    ours, raw, with_reads = measure.side_by_side(
        3,
        partial(after_drift, fleet.run),
        partial(after_drift, partial(fleet.replay, writes)),
        partial(after_drift, partial(fleet.replay, of_services)),
    )
    print(f"1,000 drifted: raydrift {ours} with {len(requests):,} requests, raw writes {raw}")
    print(f"  the raw writes with the two reads before each patch: {with_reads}")
    report("times the raw writes", ours.seconds / raw.seconds)


def real_sized(fleet):
    sizes = fleet.grow_real_sized(600)
    fleet.add_unused_configmaps(20, 800_000)
    ours, floor = measure.side_by_side(3, fleet.run, fleet.floor)
    kilobytes = f"{min(sizes) / 1000:.0f} to {max(sizes) / 1000:.0f} kB"
    print(f"600 in sync, of {kilobytes} each, beside 20 unused labelled ConfigMaps of 0.8 MB:")
    print(f"  raydrift {ours}, floor {floor}")


def wait(fleet):
    for size in (1, 500):
        fleet.grow(size)
        kilobytes = fleet.bytes_of_a_wait("s0", seconds=15) * 4 / 1000
        print(f"`wait` for one service among {size}: {kilobytes:.0f} kB of JSON a minute")


def validate(fleet):
    offline.validate(fleet.command, fleet.ns.plane.folder)


def unrelated(fleet):
    fleet.grow(1000)
    before = measure.side_by_side(3, fleet.run, fleet.floor)
    fleet.add_unrelated(2000)
    after = measure.side_by_side(3, fleet.run, fleet.floor)
    print("1,000 in sync, then beside 2,000 RayJob clusters and 2,000 ConfigMaps of 10 kB:")
    print(f"  raydrift {before[0]}, then {after[0]}; floor {before[1]}, then {after[1]}")


def hostile(fleet):
    fleet.grow(10)
    run = partial(fleet.run, "--all-namespaces", "--allow-invalid")
    (quiet,) = measure.side_by_side(5, run)
    print(f"10 in sync: {quiet}. Beside a tenant with")
    for number, (what, create) in enumerate(HOSTILE.items()):
        tenant = Namespace(fleet.ns.plane, f"tenant-{number}")
        create(tenant)
        (cost,) = measure.side_by_side(3, run)
        print(f"  {what}: {cost}, {cost.cpu / quiet.cpu:.1f} times the CPU", flush=True)
        clear(tenant)


def large(fleet):
    fleet.grow(1000)
    small = measure.side_by_side(3, fleet.run, fleet.floor)
    fleet.grow(10_000)
    ours, floor = measure.side_by_side(3, fleet.run, fleet.floor)
    print(f"10,000 in sync: raydrift {ours}, floor {floor}; at 1,000: {small[0]}, {small[1]}")
    assert len(fleet.gateway.metrics("default").states()) == 10_000


CASES = {
    "single": single,
    "in-sync": in_sync,
    "drifted": drifted,
    "real-sized": real_sized,
    "wait": wait,
    "validate": validate,
    "commands": partial(commands.compare, apart=False),
    "commands-apart": partial(commands.compare, apart=True),
    "hostile": hostile,
    "unrelated": unrelated,
    "large": large,
}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    names = parser.parse_args().cases or CASES
    if unknown := set(names) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    crds = os.environ.get("KUBERAY_CRDS")
    print(f"{os.cpu_count()} cores, {'the CRDs in KUBERAY_CRDS' if crds else 'the small CRDs'}")
    command = measure.install()
    for name in names:
        with (
            tempfile.TemporaryDirectory(prefix="raydrift-bench-") as folder,
            control_plane(Path(folder), load_crds(crds)) as plane,
            pushgateway(Path(folder)) as gateway,
        ):
            CASES[name](Fleet(plane, gateway, command))


main()
