"""What the chart renders, with no server."""

import json
import re
import shutil

import pytest
import yaml

from reconciler import __version__
from reconciler.cli.run import run
from tests.lab.helm import CHART

GROUPS = [{"groupName": "no", "replicas": 0, "minReplicas": 1_000_000, "maxReplicas": 2147483647}]
SERVICES = {"llm": {"workerGroupSpecs": GROUPS}}
PUSH = {"pushgateway": {"url": "http://gateway:9091"}}
COUNTS_ONLY = {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())


def job_of(manifests):
    return manifests["CronJob"][0]["spec"]["jobTemplate"]["spec"]


def container_of(manifests):
    (container,) = job_of(manifests)["template"]["spec"]["containers"]
    return container


def understood(container):
    """The container's arguments, as the real command parses them."""
    assert container["args"][0] == "run"
    return run.make_context("run", container["args"][1:]).params


def test_it_lints_and_carries_the_version_of_the_program(helm):
    helm("lint", "--strict", CHART)
    assert container_of(helm.render())["image"] == f"raydrift:{__version__}"


def test_by_default_it_runs_every_minute_once_and_within_a_deadline(helm):
    manifests = helm.render()
    assert set(manifests) == {
        "CronJob",
        "ConfigMap",
        "ServiceAccount",
        "Role",
        "RoleBinding",
        *COUNTS_ONLY,
    }
    cron, job = manifests["CronJob"][0]["spec"], job_of(manifests)
    del cron["jobTemplate"]
    assert cron == {
        "schedule": "* * * * *",
        "concurrencyPolicy": "Forbid",
        "startingDeadlineSeconds": 60,
        "successfulJobsHistoryLimit": 1,
        "failedJobsHistoryLimit": 3,
    }
    pod = job.pop("template")
    assert job == {"backoffLimit": 0, "activeDeadlineSeconds": 80, "ttlSecondsAfterFinished": 600}
    assert pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    assert pod["metadata"]["annotations"]["linkerd.io/inject"] == "disabled"
    expected = run.make_context("run", []).params
    expected |= {"namespace": ("ops",), "installation": "ops.demo"}
    expected |= {"allow_invalid": True, "log_format": "json"}
    assert understood(pod["spec"]["containers"][0]) == expected


def test_every_option_of_run_has_a_value(helm):
    values = {"observe": True, "dryRun": True, "selector": "team in (a, b)", "timeout": 120}
    values |= {"maxScaleDown": 0, "maxShrinks": 0, "maxWorkers": 10_000_000, "installation": "a b"}
    values |= {"logLevel": "debug", "logFormat": "console", "kubeconfig": "/k", "context": "c"}
    values |= {"scaleDown": "any"}
    secret = {"existingSecret": "s"}
    basic = {"pushgateway": {"url": "http://g", "basicAuth": secret, "ca": secret}}
    token = {"pushgateway": {"bearerToken": secret}, "scope": {"clusterWide": True}}
    first, second = (container_of(helm.render(values | more)) for more in (basic, token))
    given = {argument.partition("=")[0] for argument in first["args"] + second["args"]}
    given |= {"--pushgateway-username" for v in first["env"] if v["name"].endswith("_USERNAME")}
    left_out = {"names", "--wait", "--hook", "--fail-on", "--allow-push-failure"}
    assert given - {"run"} == {option.opts[0] for option in run.params} - left_out
    expected = {"max_scale_down": 0, "max_shrinks": 0, "max_workers": 10_000_000, "timeout": 120}
    expected |= {"selector": "team in (a, b)", "installation": "a b", "observe": True}
    assert expected.items() <= understood(first).items()


def test_the_usual_values_land_where_they_belong(helm):
    digest = "sha256:" + "0" * 64
    pod_values = {
        "imagePullSecrets": [{"name": "pull"}],
        "nodeSelector": {"pool": "cpu"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "priorityClassName": "high",
    }
    values = pod_values | {
        "image": {
            "repository": "own/raydrift",
            "tag": "7",
            "digest": digest,
            "pullPolicy": "Always",
        },
        "fullnameOverride": "drift",
        "nameOverride": "app",
        "commonLabels": {"team": "ml"},
        "commonAnnotations": {"note": "x"},
        "podLabels": {"pod": "y"},
        "timeZone": "Etc/UTC",
        "suspend": True,
        "rbac": {"create": False},
        "serviceAccount": {"create": False, "name": "own"},
        "podSecurityContext": {"runAsUser": 1000},
        "extraArgs": ["--max-shrinks=3"],
        "extraEnv": [{"name": "A", "value": "b"}],
        "extraVolumes": [{"name": "v", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "v", "mountPath": "/v"}],
    }
    manifests = helm.render(values)
    assert set(manifests) == {"CronJob", "ConfigMap", *COUNTS_ONLY}
    cron, pod, container = (
        manifests["CronJob"][0],
        job_of(manifests)["template"],
        container_of(manifests),
    )
    assert cron["metadata"]["name"] == "drift"
    assert cron["metadata"]["annotations"] == {"note": "x"}
    assert cron["spec"]["timeZone"] == "Etc/UTC"
    assert cron["spec"]["suspend"] is True
    labels = {"team": "ml", "pod": "y", "app.kubernetes.io/name": "app"}
    assert labels.items() <= pod["metadata"]["labels"].items()
    more = {"serviceAccountName": "own", "volumes": values["extraVolumes"]}
    assert (pod_values | more).items() <= pod["spec"].items()
    assert pod["spec"]["securityContext"]["runAsUser"] == 1000
    assert container["image"] == f"own/raydrift:7@{digest}"
    assert container["imagePullPolicy"] == "Always"
    assert container["env"] == values["extraEnv"]
    assert container["volumeMounts"] == values["extraVolumeMounts"]
    assert understood(container)["max_shrinks"] == 3


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"shedule": "* * * * *"}, "shedule"),
        ({"pushgateway": {"uri": "http://g"}}, "uri"),
        ({"pushgateway": {"url": "http://user:password@g"}}, "url"),
        ({"maxScaleDown": -1}, "maxScaleDown"),
        (
            {"services": {"llm": {"workerGroupSpecs": [{"groupName": "a", "replcas": 1}]}}},
            "replcas",
        ),
        ({"prometheusRule": {"delays": {"RayDriftPersistant": "1m"}}}, "RayDriftPersistant"),
        ({"prometheusRule": {"disabled": ["RayDriftPersistant"]}}, "RayDriftPersistant"),
        ({"prometheusRule": {"severities": {"Persistent": "page"}}}, "no alert Persistent"),
        (PUSH | {"prometheusRule": {"enabled": True}, "dryRun": True}, "pushes no metrics"),
        ({"prometheusRule": {"enabled": True}}, "needs pushgateway.url"),
        ({"scope": {"clusterWide": True, "namespaces": ["a"]}}, "not both"),
        ({"services": SERVICES, "scope": {"namespaces": ["a"]}}, "not in scope.namespaces"),
        (
            PUSH | {"prometheusRule": {"enabled": True}, "cronJob": {"enabled": False}},
            "the CronJob",
        ),
        ({"hook": {"wait": 60}}, "hook.wait needs hook.enabled"),
        ({"selector": "{{ .Values.typo }}"}, "selector gives nothing"),
        ({"activeDeadlineSeconds": 50}, "longer than timeout"),
    ],
)
def test_a_mistake_in_the_values_is_refused(helm, values, complaint):
    assert complaint in helm("template", "demo", CHART, values=values, status=1).stderr


@pytest.mark.parametrize(
    ("values", "verbs"),
    [
        ({}, ["get", "create"]),
        ({"observe": True}, []),
        ({"scaleDown": "idle-first"}, []),
    ],
)
def test_only_a_graceful_scale_down_may_exec(helm, values, verbs):
    rules = helm.render(values)["Role"][0]["rules"]
    assert [v for rule in rules if "pods/exec" in rule["resources"] for v in rule["verbs"]] == verbs


def test_releases_never_share_an_installation_or_a_role(helm):
    wide = {"scope": {"clusterWide": True}}
    pairs = [("a-b", "c"), ("a", "b-c"), ("x" * 52 + "1", "c"), ("x" * 52 + "2", "c"), ("a", "c")]
    rendered = [helm.render(wide, release, namespace) for release, namespace in pairs]
    assert len({understood(container_of(each))["installation"] for each in rendered}) == len(pairs)
    assert len({each["ClusterRole"][0]["metadata"]["name"] for each in rendered}) == len(pairs)


def test_as_a_subchart_it_renders_specs_that_the_reader_understands(helm, offline, tmp_path):
    parent = tmp_path / "parent"
    shutil.copytree(CHART, parent / "charts" / "raydrift")
    dependency = {"name": "raydrift", "version": "*", "condition": "raydrift.enabled"}
    chart = {"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": [dependency]}
    (parent / "Chart.yaml").write_text(json.dumps(chart))
    values = {"global": {"region": "eu"}, "raydrift": {"enabled": True, "services": SERVICES}}
    values["raydrift"]["dashboard"] = {"enabled": True}
    rendered = helm("template", "app", parent, "-n", "ml", values=values).stdout
    (spec,) = offline("validate", "-", "-o", "json", stdin=rendered, status=0).json["specs"]
    assert spec["configMap"] == "llm-workers"
    assert spec["namespace"] == "ml"
    assert spec["workerGroupSpecs"] == GROUPS


def test_the_hook_names_its_own_services_and_never_pushes(helm):
    values = PUSH | {"hook": {"enabled": True}, "scope": {"namespaces": ["ops", "ml"]}}
    (job,) = helm.render(values)["Job"]
    assert job["metadata"]["annotations"]["argocd.argoproj.io/hook"] == "PostSync"
    (everything,) = map(understood, job["spec"]["template"]["spec"]["containers"])
    assert everything["names"] == ()
    assert everything["allow_invalid"] is True
    assert everything["pushgateway"] is None

    values["services"] = SERVICES | {"123": SERVICES["llm"]}
    values["hook"]["services"] = [{"name": "chat", "namespace": "ml"}]
    (job,) = helm.render(values)["Job"]
    runs = map(understood, job["spec"]["template"]["spec"]["containers"])
    assert [(each["namespace"], each["names"], each["allow_invalid"]) for each in runs] == [
        (("ml",), ("chat",), False),
        (("ops",), ("123", "llm"), False),
    ]


@pytest.mark.parametrize(
    ("values", "wait", "deadline"),
    [({}, 900, 980), ({"activeDeadlineSeconds": 200}, 900, 1100), ({"dryRun": True}, None, 80)],
)
def test_the_hooks_deadline_allows_its_wait(helm, values, wait, deadline):
    manifests = helm.render(values | {"hook": {"enabled": True, "wait": 900}})
    job = manifests["Job"][0]["spec"]
    (hook,) = map(understood, job["template"]["spec"]["containers"])
    assert hook["hook"] is True
    assert hook["wait"] == wait
    assert job["activeDeadlineSeconds"] == deadline
    assert understood(container_of(manifests))["wait"] is None


def test_every_value_is_in_the_table():
    documented = set(re.findall(r"`([\w.]+)`", (CHART / "README.md").read_text()))
    whole = {"podLabels", "podAnnotations", "podSecurityContext", "securityContext", "resources"}

    def paths(values, prefix=""):
        for key, value in values.items():
            if isinstance(value, dict) and value and key not in {*whole, "labels"}:
                yield from paths(value, f"{prefix}{key}.")
            else:
                yield prefix + key

    assert set(paths(DEFAULTS)) - documented == set()
