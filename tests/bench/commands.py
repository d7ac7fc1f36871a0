"""Each command that reads a fleet, beside the kubectl call that does the same reading."""

from functools import partial

from tests.bench import measure

USUAL_SIZE = 200
_KINDS = "rayservices,rayclusters,configmaps"
_PAUSE = "raydrift.io/paused-until=2001-01-01T00:00:00Z"


def compare(fleet, *, apart):
    """With `apart`, each service has a namespace of its own."""
    where = ["--all-namespaces"] if apart else ["-n", fleet.ns.name]
    for size, rounds in ((USUAL_SIZE, 3), (10 * USUAL_SIZE, 1)):
        fleet.grow(size, apart=apart)
        file = fleet.write_manifests()
        print(f"{size:,} services in {'as many namespaces' if apart else 'one namespace'}:")
        get_all = ["get", f"{_KINDS},pods", *where, "-o", "json"]
        get_file = ["get", "-f", file, "-o", "json"]
        show = partial(_show, fleet, rounds)
        show("status", ["status", *where], get_all)
        show("diff", ["diff", *where], get_all)
        show("diff -f", ["diff", "-f", file], get_file)
        show("wait -f", ["wait", "-f", file], get_file)
        # They take turns, so each finds the other's value, and must write every service.
        annotate = ["annotate", "rayservices", "--all", *where, "--overwrite", _PAUSE]
        show("pause --all", ["pause", "--all", *where, "--for=1h"], annotate)
        fleet.delete_configmaps()  # so that there is something to adopt
        show("adopt --all", ["adopt", "--all", *where], ["get", _KINDS, *where, "-o", "json"])
        if size == USUAL_SIZE:
            fleet.restore_configmaps()


def _show(fleet, rounds, name, arguments, kubectl_arguments):
    ours, theirs = measure.side_by_side(
        rounds,
        partial(fleet.raydrift, *arguments, "--timeout=600"),
        partial(fleet.kubectl, *kubectl_arguments),
    )
    ratios = f"{ours.seconds / theirs.seconds:.1f}x the time, {ours.cpu / theirs.cpu:.1f}x the CPU"
    print(f"  {name}: {ours}, kubectl {theirs}: {ratios}", flush=True)
