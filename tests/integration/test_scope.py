"""Which services a run manages, and where their desired counts come from."""

import pytest

from tests.lab.command import timeout
from tests.lab.namespace import spec_text

ONE, TWO = (1, 1, 1), (2, 2, 2)


@pytest.mark.parametrize(
    ("arguments", "variables", "expected"),
    [
        ("run", {}, [TWO, ONE, ONE]),
        ("run -n {b} -n {c} -n {b}", {}, [ONE, TWO, TWO]),
        ("-n {b} run", {}, [ONE, TWO, ONE]),
        ("run -A", {}, [TWO, TWO, TWO]),
        ("run", {"RAYDRIFT_NAMESPACE": "{b}, {c}"}, [ONE, TWO, TWO]),
        ("run -n {c}", {"RAYDRIFT_ALL_NAMESPACES": "true"}, [ONE, ONE, TWO]),
    ],
)
def test_namespaces_are_chosen_as_in_kubectl(
    ns, new_namespace, raydrift, arguments, variables, expected
):
    namespaces = [ns, new_namespace(), new_namespace()]
    for each in namespaces:
        each.managed()
    names = {"b": namespaces[1].name, "c": namespaces[2].name}
    variables = {key: value.format(**names) for key, value in variables.items()}
    raydrift(*arguments.format(**names).split(), status=0, **variables)
    assert [each.counts() for each in namespaces] == expected


def test_a_selector_replaces_the_default_label(ns, raydrift):
    ns.managed()
    ns.managed("picked", labels={"team": "a"})
    raydrift("run", "-l", "team in (a, b)", status=0)
    assert ns.counts() == ONE
    assert ns.counts("picked-active") == TWO


@pytest.mark.parametrize("selector", ["a in b c", "a=b=c", "a b", "=x"])
def test_a_broken_selector_is_wrong_usage(raydrift, selector):
    assert "--selector is not a label selector" in raydrift("run", "-l", selector, status=2).stderr


def test_a_run_for_names_touches_only_those_and_pushes_nothing(ns, raydrift, metrics):
    ns.managed()
    ns.managed("other")
    raydrift("run", "llm", status=0)
    assert ns.counts() == TWO
    assert ns.counts("other-active") == ONE
    assert metrics().samples == []


def test_a_name_that_is_absent_or_not_managed_is_exit_status_3(ns, raydrift):
    ns.managed()
    ns.managed("unlabelled", labels={})
    result = raydrift("run", "llm", "absent", "unlabelled", status=3)
    assert [line["message"].split()[2] for line in result.lines("not found")] == [
        "absent",
        "unlabelled",
    ]
    assert ns.counts() == TWO
    assert ns.counts("unlabelled-active") == ONE


def test_the_configmap_may_have_any_name_and_key_and_no_label(ns, raydrift):
    ns.managed(annotations={"raydrift.io/configmap": "shared"})
    text = "\ufeff" + spec_text(gpu=(3, 3, 3)).replace("\n", "\r\n")
    ns.configmap("shared", text, labelled=False, key="counts.txt")
    raydrift("run", status=0)
    assert ns.counts() == (3, 3, 3)


def test_a_file_saved_as_utf_16_survives_kubectl(ns, raydrift, tmp_path):
    ns.managed(annotations={"raydrift.io/configmap": "wide"})
    (tmp_path / "workers.yaml").write_text(spec_text(gpu=(3, 3, 3)), encoding="utf-16")
    ns.plane.kubectl("create", "cm", "wide", "-n", ns.name, f"--from-file={tmp_path}/workers.yaml")
    raydrift("run", status=0)
    assert ns.counts() == (3, 3, 3)


@pytest.mark.crd_dependent
def test_the_source_may_be_the_service_itself(ns, raydrift):
    ns.managed(annotations={"raydrift.io/source": "rayservice"})
    ns.desire(gpu=(9, 9, 9))
    raydrift("run", status=0)
    assert ns.counts() == TWO


@pytest.mark.parametrize("counts", [(1, 2, 1), (-1, 0, 1)])
@pytest.mark.crd_dependent
def test_bad_counts_in_the_service_itself_are_not_copied(ns, raydrift, counts):
    ns.managed(desired={"gpu": counts}, annotations={"raydrift.io/source": "rayservice"})
    assert f"RayService {ns.name}/llm" in raydrift("run", status=3).message("invalid")
    assert ns.counts() == ONE


def test_copies_of_the_annotations_on_a_cluster_are_ignored(ns, raydrift):
    ns.managed()
    ns.patch(
        "RayCluster", "llm-active", {"metadata": {"annotations": {"raydrift.io/mode": "observe"}}}
    )
    raydrift("run", status=0)
    assert ns.counts() == TWO


def test_an_empty_value_is_left_alone_with_a_warning(ns, raydrift):
    ns.managed()
    ns.configmap(
        "llm-workers", "workerGroupSpecs:\n- groupName: gpu\n  replicas:\n  maxReplicas: 2"
    )
    assert "line 3: replicas is empty" in raydrift("run", status=0).message("spec warning")
    assert ns.counts() == (1, 1, 2)


@pytest.mark.parametrize(("flags", "status"), [([], 3), (["--allow-invalid"], 0)])
def test_invalid_services_change_nothing_and_the_others_go_on(ns, raydrift, metrics, flags, status):
    ns.managed()
    ns.managed("missing", annotations={"raydrift.io/configmap": "nowhere"})
    ns.managed("mistyped", annotations={"raydrift.io/paused-until": "tomorrow"})
    ns.managed("broken")
    ns.configmap("broken-workers", "workerGroupSpecs: [")
    result = raydrift("run", *flags, status=status)
    invalid = ["missing", "mistyped", "broken"]
    assert metrics().states() == {"llm": "patched"} | dict.fromkeys(invalid, "invalid")
    assert {ns.counts(f"{name}-active") for name in invalid} == {ONE}
    assert f"{ns.name}/nowhere: it does not exist" in result.message("invalid", service="missing")
    assert metrics().value("last_run_success") == 1


def test_a_service_that_is_being_deleted_is_no_longer_managed(ns, raydrift, metrics):
    ns.managed()
    ns.patch("RayService", "llm", {"metadata": {"finalizers": ["example.com/wait"]}})
    ns.delete("RayService", "llm")
    raydrift("run", status=0)
    assert ns.counts() == ONE
    assert metrics().states() == {}
    for command in (["run", "llm"], ["pause", "llm", "--for=1h"]):
        assert "or it is being deleted" in raydrift(*command, status=3).stderr


def test_every_command_takes_a_name_as_the_output_prints_it(ns, new_namespace, raydrift):
    far = new_namespace()
    for each in (ns, far):
        each.managed("llm")
        each.managed("chat")
    name = f"{far.name}/llm"
    assert f"{name}: drifted" in raydrift("diff", name, status=1).stdout
    assert f'namespace: "{far.name}"' in raydrift("adopt", name, status=0).stdout
    raydrift("run", name, "chat", status=0)
    sizes = [each.counts(f"{s}-active")[0] for each in (ns, far) for s in ("llm", "chat")]
    assert sizes == [1, 2, 2, 1]
    raydrift("scale", name, "gpu=3", "--for=1h", status=0)
    assert raydrift("pause", name, "--for=1h", status=0).stdout.startswith(f"{name} is paused")
    assert raydrift("resume", name, status=0).stdout.count(f"{name}: ended") == 2
    assert far.counts()[0] == 3
    assert ns.counts()[0] == 1
    assert f"{name} is not ready" in raydrift("wait", name, timeout(2), status=5).stdout


def test_a_name_with_a_namespace_is_not_met_by_a_namesake(ns, new_namespace, raydrift):
    far = new_namespace()
    ns.managed()
    absent = raydrift("run", f"{far.name}/llm", status=3).message("not found")
    assert f"No RayService llm in namespace {far.name}" in absent
    for arguments in ([f"{far.name}/llm", "-n", ns.name], ["a/b/c"], ["/llm"]):
        raydrift("pause", *arguments, "--for=1h", status=2)
    assert ns.counts() == (1, 1, 1)
