"""`validate` says of some manifests what a run says once they are applied."""

import re
import subprocess

import pytest

from tests.lab.inputs import pair
from tests.lab.namespace import spec_text, worker_group
from tests.lab.process import clean_environment
from tests.lab.tools import tool

OWN = {"annotations": {"raydrift.io/source": "rayservice"}}
AUTO = {"enableInTreeAutoscaling": True}
TWINS = [worker_group("gpu", (1, 1, 1)), worker_group("gpu", (2, 2, 2))]
_ = None
# The service's counts, the ConfigMap's, more of the service; then whether it is valid, and what
# both commands say.
CASES = {
    "agreeing": ((2, 1, 4), (2, 1, 4), {}, True, None),
    "crd-defaults": ((_, _, _), (0, 0, 2147483647), {}, True, None),
    "disagreeing": ((1, 1, 4), (2, _, _), {}, True, "own counts differ"),
    "above-the-maximum": ((1, 1, 2), (8, _, _), {}, False, "would run 2"),
    "below-the-minimum": ((2, 2, 4), (1, _, _), {}, False, "would run 2"),
    "bounds-cross": ((1, 1, 2), (_, 3, _), {}, False, "minReplicas 3 would be above"),
    "autoscaled": ((1, 1, 2), (_, 1, 2), AUTO, True, None),
    "autoscaled-replicas": ((1, 1, 2), (8, 1, 2), AUTO, True, "replicas 8 is ignored"),
    "autoscaled-cross": ((1, 1, 2), (_, 3, _), AUTO, False, "would be above"),
    "unknown-group": ({"gpus": (1, 1, 1)}, (1, 1, 1), {}, False, 'Did you mean "gpus"'),
    "twins": (TWINS, (1, 1, 1), {}, False, "two groups of this name"),
    "bad-mode": ((1, 1, 1), _, {"annotations": {"raydrift.io/mode": "x"}}, False, "or observe"),
    "own": ((2, 1, 4), _, OWN, True, None),
    "own-clamped": ((3, 1, 1), _, OWN, True, "KubeRay clamps it and would run 1"),
    "own-cross": ((2, 3, 1), _, OWN, False, "minReplicas 3 would be above maxReplicas 1"),
    "own-negative": ((-1, 0, 1), _, OWN, False, "is not from 0 to"),
    "own-twins": (TWINS, _, OWN, False, "is given twice"),
    "own-autoscaled": ((0, 1, 4), _, OWN | AUTO, True, None),
}


def start_clusters(ns):
    for service in ns.all("RayService"):
        ns.start_cluster(service["metadata"]["name"])


def judged_live(raydrift):
    found = {}
    for each in raydrift("diff", "-o", "json").json["services"]:
        unknown = [f for f in each["findings"] if f["kind"] == "unknown-group"]
        said = [*each["errors"], *each["warnings"], *(f["message"] for f in each["findings"])]
        found[each["name"]] = (not each["errors"] and not unknown, " ".join(said))
    return found


def test_validate_and_a_run_agree_before_and_after_the_cluster_exists(ns, raydrift, tmp_path):
    (tmp_path / "all").mkdir()
    for name, (own, desired, more, *_rest) in CASES.items():
        groups = {"gpu": own} if isinstance(own, tuple) else own
        text = pair(groups, desired and spec_text(gpu=desired), name, **more)
        (tmp_path / "all" / f"{name}.yaml").write_text(text)
    output = raydrift("validate", "all", "-o", "json", status=3).json
    offline = {}
    for name in CASES:
        errors, warnings = (
            [each["message"] for each in output[kind] if each["file"] == f"all/{name}.yaml"]
            for kind in ("errors", "warnings")
        )
        offline[name] = (not errors, " ".join(errors + warnings))

    ns.plane.kubectl("create", "-n", ns.name, "-f", tmp_path / "all")
    before = judged_live(raydrift)
    start_clusters(ns)
    for verdicts in (offline, before, judged_live(raydrift)):
        for name, (*_given, valid, words) in CASES.items():
            assert verdicts[name][0] == valid, name
            assert words in verdicts[name][1] if words else not verdicts[name][1], name

    run = raydrift("run", status=3)
    invalid = {line["service"] for line in run.lines("invalid")} | {"unknown-group"}
    assert invalid == {name for name, case in CASES.items() if not case[3]}
    assert "clamps" in run.message("spec warning", service="own-clamped")
    assert "is ignored" in run.message("spec warning", service="autoscaled-replicas")


@pytest.mark.parametrize(
    ("key", "spellings"),
    [
        ("replicas", ["010", "0x10", "1_0", "+2", "2.0", "1e1", "09", "~", '"2"', "2.5", "1:30"]),
        ("groupName", ["gpu", '"no"', "no", "y", "123", "1e3", "1.2.3"]),
        ("enableInTreeAutoscaling", ["true", "Yes", "off", '"true"', "1"]),
    ],
)
def test_a_rayservice_is_read_as_kubectl_and_the_api_server_read_it(
    ns, raydrift, tmp_path, key, spellings
):
    text = pair({"gpu": (1, 0, 99)}, None, "NAME", **OWN, enableInTreeAutoscaling=False)
    (tmp_path / "all").mkdir()
    for number, spelling in enumerate(spellings):
        written = re.sub(f"{key}: .*", f"{key}: {spelling}", text).replace("NAME", f"s{number}")
        (tmp_path / "all" / f"s{number}.yaml").write_text(written)
    command = [tool("kubectl"), "create", "-f", tmp_path / "all"]
    kubeconfig = str(raydrift.environment["KUBECONFIG"])
    subprocess.run(command, env=clean_environment(tmp_path, KUBECONFIG=kubeconfig), check=False)
    start_clusters(ns)

    live = {
        service["name"]: {"groupName": group["name"], **group["desired"], "numOfHosts": 1}
        for service in raydrift("diff", "-o", "json").json["services"]
        for group in service["clusters"][0]["groups"]
    }
    specs = raydrift("validate", "all", "-o", "json", status=3).json["specs"]
    assert {spec["rayService"]: spec["workerGroupSpecs"][0] for spec in specs} == live
    assert 0 < len(live) < len(spellings)


def kustomized(ns, folder, kustomization, **service):
    (folder / "service.yaml").write_text(pair({"gpu": (2, 2, 4)}, None, **service))
    (folder / "workers.yaml").write_text(spec_text(gpu=(2, 2, 4)))
    generator = "configMapGenerator:\n- {name: llm-workers, files: [workers.yaml]}\n"
    head = f"namespace: {ns.name}\nresources: [service.yaml]\n"
    (folder / "kustomization.yaml").write_text(head + generator + kustomization)
    rendered = ns.plane.kubectl("kustomize", folder)
    ns.plane.kubectl("apply", "-f", "-", stdin=rendered)
    return rendered


def test_a_common_label_does_not_make_another_configmap_a_spec(ns, raydrift, tmp_path):
    more = (
        "- {name: llm-settings, literals: [MODEL=small, LOG_LEVEL=info]}\n"
        "labels: [{pairs: {raydrift.io/enabled: 'true'}}]\n"
        "generatorOptions: {disableNameSuffixHash: true}\n"
    )
    rendered = kustomized(ns, tmp_path, more, labels={})
    assert (
        "1 spec checked" in raydrift("validate", "--strict", "-", stdin=rendered, status=0).stdout
    )
    assert raydrift("run", status=0).summary["services"] == 1


def test_both_name_a_generated_configmap_and_a_cure_that_works(ns, raydrift, tmp_path):
    rendered = kustomized(ns, tmp_path, "")
    (generated,) = re.findall(r"llm-workers-\w+", rendered)
    advice = raydrift("run", status=3).message("invalid").partition("it does not exist; ")[2]
    assert generated in advice
    assert advice in raydrift("validate", "-", stdin=rendered, status=3).stdout

    (tmp_path / "names.yaml").write_text(re.search("`(nameReference.*)`", advice)[1])
    annotations = {"raydrift.io/configmap": "llm-workers"}
    rendered = kustomized(ns, tmp_path, "configurations: [names.yaml]\n", annotations=annotations)
    raydrift("validate", "--strict", "-", stdin=rendered, status=0)
    raydrift("run", status=0)
