import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.bench import measure
from tests.bench.fleet import Fleet
from tests.lab.control_plane import control_plane
from tests.lab.crds import load_crds
from tests.lab.monitoring import pushgateway
from tests.lab.process import clean_environment


def judge(what, value, *, at_most=None, at_least=None):
    met = value <= at_most if at_least is None else value >= at_least
    target = f"at most {at_most:.3g}" if at_least is None else f"at least {at_least}"
    print(f"  {what}: {value:.2f}, target {target}: {'met' if met else 'MISSED'}", flush=True)


def single(fleet):
    fleet.grow(1)
    fleet.run()  # fills the bytecode cache
    command = [sys.executable, "-c", "import kubernetes"]
    environment = clean_environment(fleet.ns.plane.folder)
    ours, bare = measure.side_by_side(9, fleet.run, lambda: measure.process(command, environment))
    print(f"1 service: raydrift {ours}, import kubernetes {bare}")
    judge("seconds beyond the import", ours.seconds - bare.seconds, at_most=0.5)


def in_sync(fleet):
    fleet.grow(1000)
    requests = len(fleet.requests_of_a_run()) + 1  # and the push
    ours, floor = measure.side_by_side(5, fleet.run, fleet.floor)
    fleet.kubectl_loop(sample=1)  # fills kubectl's discovery cache
    loop = fleet.kubectl_loop(sample=30)
    print(f"1,000 in sync: raydrift {ours}, floor {floor}, kubectl loop {loop} (scaled from 30)")
    judge("times the floor", ours.seconds / floor.seconds, at_most=2)
    judge("times faster than the loop", loop.seconds / ours.seconds, at_least=50)
    judge("requests", requests, at_most=15)
    judge("MiB", ours.mebibytes, at_most=100)


def drifted(fleet):
    fleet.grow(1000)
    fleet.drift()
    requests = fleet.requests_of_a_run()
    writes = [request for request in requests if request.method != "GET"]
    per_service = [r for r in requests if "limit=" not in r.path or "fieldSelector=" in r.path]
    assert len(writes) == 2000, len(writes)

    def after_drift(mend):
        fleet.drift()
        return mend()

    ours, raw, raw_with_reads = measure.side_by_side(
        3,
        lambda: after_drift(fleet.run),
        lambda: after_drift(lambda: fleet.replay(writes)),
        lambda: after_drift(lambda: fleet.replay(per_service)),
    )
    print(f"1,000 drifted: raydrift {ours} with {len(requests):,} requests, raw writes {raw}")
    print(f"  raw writes with the reads before and after each: {raw_with_reads}")
    judge("times the raw writes", ours.seconds / raw.seconds, at_most=1.5)


def unrelated(fleet):
    fleet.grow(1000)
    before = measure.side_by_side(3, fleet.run, fleet.floor)
    fleet.add_unrelated(2000)
    after = measure.side_by_side(3, fleet.run, fleet.floor)
    print("1,000 in sync, then beside 2,000 RayJob clusters and 2,000 ConfigMaps of 10 kB:")
    print(f"  raydrift {before[0]}, then {after[0]}; floor {before[1]}, then {after[1]}")


def large(fleet):
    fleet.grow(1000)
    small = measure.side_by_side(3, fleet.run, fleet.floor)
    fleet.grow(10_000)
    ours, floor = measure.side_by_side(3, fleet.run, fleet.floor)
    print(f"10,000 in sync: raydrift {ours}, floor {floor}; at 1,000: {small[0]}, {small[1]}")
    judge(
        "growth in time", ours.seconds / small[0].seconds, at_most=floor.seconds / small[1].seconds
    )
    judge("MiB", ours.mebibytes, at_most=256)
    pushed = fleet.gateway.metrics("default")
    judge("services in the Pushgateway", len(pushed.states()), at_least=10_000)


CASES = {
    "single": single,
    "in-sync": in_sync,
    "drifted": drifted,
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
    for name in names:
        with (
            tempfile.TemporaryDirectory(prefix="raydrift-bench-") as folder,
            control_plane(Path(folder), load_crds(crds)) as plane,
            pushgateway(Path(folder)) as gateway,
        ):
            CASES[name](Fleet(plane, gateway, "fleet"))


main()
