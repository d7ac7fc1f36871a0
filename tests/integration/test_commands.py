"""`diff`, `adopt`, `pause` and `resume`."""

import os
import pty
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import wcwidth

from tests.lab.command import RAYDRIFT
from tests.lab.namespace import ENABLED, cluster_spec, worker_group
from tests.lab.process import clean_environment

READ_ONLY = {
    "rayservices.ray.io": ["list"],
    "rayclusters.ray.io": ["list", "get"],
    "configmaps": ["list", "get"],
    "pods": ["list"],
}
HOSTS = pytest.mark.needs_field("RayCluster.spec.workerGroupSpecs.numOfHosts")
TABLE = """\
    GROUP                    FIELD             LIVE    DESIRED       PODS       GPUS  NEXT RUN
{namespace}/llm: held
    gpu                      replicas             1          3         +4        +16  patch
                             maxReplicas          1          4                        patch
    cpu                      replicas             5          2         -3          0  to 4
  hold scale-down-limit: A group loses at most 1 replica a run. Wait for later runs, or raise
      --max-scale-down.

  no run: {namespace}/llm: No installation covers this service, so no CronJob or hook patches it.
      Check the `scope` and `selector` of yours, which must reach namespace {namespace}.
Policy: no installation was found, so the options and the defaults apply.
1 service: 1 held. No run will mend {namespace}/llm. A run would add 4 pods (16 GPUs) and remove 1
    pod.
"""


def on_terminal(raydrift, *arguments, **variables):
    ours, theirs = pty.openpty()
    given = {key: str(value) for key, value in (raydrift.environment | variables).items()}
    environment = clean_environment(raydrift.home, **given)
    with subprocess.Popen([RAYDRIFT, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        with suppress(OSError):  # how a terminal says that the other side has gone
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    return output.decode()


@pytest.fixture
def two_hosts(ns):
    """GPU workers on two hosts each grow by two, and CPU workers shrink by three."""
    service = ns.managed(roles=[], live={"gpu": (3, 1, 4), "cpu": (2, 0, 5)})
    ns.set_counts("llm", (3, 1, 4), kind="RayService")
    ns.desire(gpu=(3, 1, 4), cpu=(2, None, None))
    groups = [worker_group("gpu", (1, 1, 1), numOfHosts=2), worker_group("cpu", (5, 0, 5))]
    groups[0]["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = 4
    ns.cluster("llm-active", service, cluster_spec(groups))
    ns.name_clusters("llm", active="llm-active")


@HOSTS
def test_diff_is_an_aligned_table_and_needs_only_read_permission(
    ns, two_hosts, raydrift, as_account
):
    versions = ns.versions()
    result = raydrift("diff", "--max-scale-down", 1, KUBECONFIG=as_account(READ_ONLY), status=1)
    lines = result.stdout.splitlines()
    assert lines.pop(2).startswith("  llm-active (active), last written by kuberay-operator ")
    assert lines == TABLE.format(namespace=ns.name).splitlines()
    assert result.stderr == ""
    assert ns.versions() == versions


@HOSTS
def test_diff_as_json(ns, two_hosts, raydrift):
    output = raydrift("diff", "-o", "json", status=1).json
    (cluster,) = output["services"][0].pop("clusters")
    service = {"namespace": ns.name, "name": "llm", "state": "patched", "drift": True}
    service |= {"errors": [], "warnings": [], "skipped": [], "findings": []}
    service |= {
        "managed": True,
        "installations": [],
        "pause": None,
        "overrides": [],
        "rollout": None,
        "health": "down",
    }
    assert "none runs" in output["services"][0].pop("healthMessage")
    assert output.pop("policy").startswith("no installation was found")
    assert output == {"drift": True, "errors": [], "services": [service]}
    assert datetime.fromisoformat(cluster["lastWriter"].pop("time")) <= datetime.now(UTC)
    assert cluster.pop("groups")[1] == {
        "name": "cpu",
        "live": {"replicas": 5, "minReplicas": 0, "maxReplicas": 5},
        "desired": {"replicas": 2},
        "next": {"replicas": 2, "minReplicas": 0, "maxReplicas": 5},
        "driftedFields": ["replicas"],
        "podChange": -3,
        "gpuChange": 0,
        "workers": {"running": 0, "ready": 0, "pending": 0},
        "remove": [],
    }
    assert cluster == {
        "name": "llm-active",
        "role": "active",
        "autoscaling": False,
        "lastWriter": {"manager": "kuberay-operator"},
        "holds": [],
    }


@pytest.mark.crd_dependent
def test_diff_names_whoever_wrote_the_counts_last(ns, raydrift):
    ns.managed()
    raydrift("run", status=0)
    raydrift("diff", status=0)
    change = '[{"op": "add", "path": "/spec/workerGroupSpecs/0/maxReplicas", "value": 9}]'
    ns.plane.kubectl(
        "patch", "raycluster", "llm-active", "-n", ns.name, "--type=json", "-p", change
    )
    ns.patch("RayCluster", "llm-active", {"metadata": {"labels": {"later": "write"}}})
    assert "last written by kubectl-patch" in raydrift("diff", status=1).stdout


def test_the_highest_exit_status_of_diff_wins(ns, raydrift):
    ns.managed()
    raydrift("diff", "llm", "absent", status=3)
    raydrift("diff", "llm", "absent", "--allow-invalid", status=1)


def test_diff_fits_100_columns_whatever_the_names(ns, raydrift):
    groups = ["g" * 150, "群" * 12, "群" * 70]
    live, desired = dict.fromkeys(groups, (0, 0, 0)), dict.fromkeys(groups, (2147483647,) * 3)
    ns.managed("s" * 55, live=live, desired=desired)
    lines = raydrift("diff", status=1).stdout.splitlines()
    assert max(map(wcwidth.wcswidth, lines)) <= 100
    assert len({wcwidth.wcswidth(line) for line in lines if line.endswith("patch")}) == 1


def test_a_terminal_gets_colour_unless_no_color_is_set(ns, raydrift):
    ns.managed()
    assert "\x1b[" in on_terminal(raydrift, "diff")
    plain = on_terminal(raydrift, "diff", NO_COLOR=1) + on_terminal(raydrift, "run", NO_COLOR=1)
    assert "\x1b" not in plain
    assert "field=replicas old=1 new=2" in plain


def test_a_hostile_group_name_stays_text_everywhere(ns, raydrift, metrics):
    name = 'a"b\\\nraydrift_forged 1\r\x1b[2J\u202e <&> é😀\u2028\b\f\x7f'
    ns.managed(live={name: (1, 1, 1)}, desired={name: (2, 2, 2), f"{name}x": (1, 1, 1)})
    shown = [raydrift("diff").stdout, raydrift("run", "--dry-run", "--log-format=console").stderr]
    result = raydrift("run", status=3)
    shown += [event["message"] for event in ns.all("Event")]
    assert len(shown) == 4
    for text in shown:
        assert "\\nraydrift_forged 1" in text
        assert "\\x1b[2J" in text
        assert text.replace("\n", "").isprintable()
    assert result.stderr.isascii()
    assert {line["group"] for line in result.lines("changed")} == {name}
    assert metrics().by("group", "drift_detected") == {name: 3}


ADOPTIONS = {
    "plain": ({"gpu": (2, 1, 4), "no": (0, 0, 0), "123": (1, 1, 1)}, {}, None),
    "autoscaling": ({"gpu": (3, 1, 4)}, {"autoscaling": True}, "the autoscaler owns it"),
    "clamped": ({"gpu": (0, 2, 4)}, {}, "outside the bounds"),
    "upgrading": ({"gpu": (2, 1, 4)}, {"roles": ["active", "pending"]}, "pending cluster differ"),
}


@pytest.mark.parametrize(("live", "options", "note"), ADOPTIONS.values(), ids=ADOPTIONS)
def test_adopting_a_service_changes_no_count(ns, raydrift, metrics, live, options, note):
    ns.managed(live=live, desired={"gpu": (9, 9, 9)}, labels={}, **options)
    ns.delete("ConfigMap", "llm-workers")
    if "roles" in options:
        ns.set_counts("llm-pending", (3, 1, 5))
    clusters = ns.all("RayCluster")

    result = raydrift("adopt", "llm", status=0)
    assert note in result.stderr if note else "left out" not in result.stderr
    ns.plane.kubectl("apply", "-f", "-", stdin=result.stdout)
    ns.plane.kubectl(*result.stderr.splitlines()[-1].split()[1:])

    raydrift("run", status=0)
    assert metrics().states() == {"llm": "in-sync"}
    assert set(metrics().by("group", "desired_replicas")) == set(live)
    assert ns.all("RayCluster") == clusters
    assert ns.get("ConfigMap", "llm-workers")["metadata"]["labels"] == ENABLED


def test_adopt_says_when_it_has_no_cluster_or_would_replace_a_spec(ns, raydrift):
    ns.managed(roles=[])
    result = raydrift("adopt", "llm", status=0)
    assert "replicas: 2" in result.stdout
    assert "no cluster yet" in result.stderr
    assert "ConfigMap llm-workers exists" in result.stderr


def test_pause_and_resume_need_two_verbs_and_leave_nothing_behind(ns, raydrift, as_account):
    ns.managed(annotations={"team": "a"})
    before = ns.get("RayService", "llm")
    caller = as_account({"rayservices.ray.io": ["list", "patch"]})
    start = datetime.now(UTC)
    output = raydrift("pause", "llm", "--for", "1h30m", KUBECONFIG=caller, status=0).stdout
    until = ns.get("RayService", "llm")["metadata"]["annotations"]["raydrift.io/paused-until"]
    assert timedelta(minutes=90) <= datetime.fromisoformat(until) - start < timedelta(minutes=92)
    assert output == f"{ns.name}/llm is paused until {until}.\n"
    raydrift("resume", "llm", KUBECONFIG=caller, status=0)
    after = ns.get("RayService", "llm")
    assert after["metadata"]["annotations"] == {"team": "a"}
    assert after["spec"] == before["spec"]


def test_pause_needs_the_callers_own_permission(ns, raydrift, as_account):
    ns.managed()
    result = raydrift("pause", "llm", "--for", "1h", KUBECONFIG=as_account(READ_ONLY), status=4)
    assert result.message("failed").startswith("Not allowed to patch rayservices.ray.io")


@pytest.mark.parametrize("command", ["adopt absent", "pause llm --for 1h", "resume llm"])
def test_a_name_that_cannot_be_used_is_exit_status_3(ns, raydrift, command):
    ns.managed(labels={})
    assert ns.name in raydrift(*command.split(), status=3).message("failed")
