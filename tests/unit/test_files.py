"""Manifests from files, as the values that a run has."""

import pytest

from reconciler.model.counts import Counts
from reconciler.observe.files import read_paths, service_from

SERVICE = """\
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: llm
  labels: {raydrift.io/enabled: "true"}
spec:
  rayClusterConfig:
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        template:
          spec:
            containers: [{name: ray, resources: {limits: {nvidia.com/gpu: 4}}}]
"""
SPEC = "workerGroupSpecs: [{groupName: gpu, replicas: 3}]\n"
CONFIGMAP = f"kind: ConfigMap\nmetadata: {{name: cm, namespace: a}}\ndata:\n  x: |\n    {SPEC}"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_read(files, *paths):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return read_paths(paths or files)

    return write_and_read


def test_a_manifest_becomes_what_a_run_would_read(read):
    found = read({"all.yaml": f"{CONFIGMAP}---\n{SERVICE}"})
    service = service_from(found.services[0], "serving")
    (group,) = service.layout.groups
    assert str(service.key) == "serving/llm"
    assert found.services[0].line == 7
    assert group.counts == Counts(2, 0, 2**31 - 1)
    assert group.hosts == 1
    assert group.gpus_per_pod == 4
    assert found.configmaps[0].read().spec.groups[0].counts == {"replicas": 3}


def test_a_folder_is_read_to_its_depth_without_what_is_not_for_raydrift(read, tmp_path):
    files = {"f/b/llm.YML": SERVICE, "f/a.yaml": CONFIGMAP, "f/spec.yaml": SPEC}
    files |= {"f/values.yaml": "image: x", "f/.git/x.yaml": SERVICE, "f/llm.yaml.bak": SERVICE}
    (tmp_path / "f").mkdir()
    (tmp_path / "f" / "loop").symlink_to(".")
    found = read(files | {"f/kustomization.yaml": "resources: []"}, "f", "f/a.yaml", "")
    assert [each.file for each in (*found.services, *found.configmaps, *found.bare_specs)] == [
        "f/b/llm.YML",
        "f/a.yaml",
        "f/spec.yaml",
    ]
    assert list(map(str, found.errors)) == [": cannot be read (No such file or directory)"]
    assert "`kubectl kustomize f`" in str(*found.warnings)


@pytest.mark.parametrize(
    ("written", "error", "warning"),
    [
        ('replicas: "2"', 'replicas is "2"; the API server takes only a whole number', None),
        ("replicas: {{ .Values.n }}", "a template that was not rendered", None),
        ("replicas: 010", None, "kubectl reads replicas 010 as 8"),
        ("replicas:", None, "replicas is empty, so it is 0"),
        ("min_replicas: 2", None, "write minReplicas"),
    ],
)
def test_a_slip_in_a_rayservice_has_its_line(read, written, error, warning):
    (service,) = read({"f": SERVICE.replace("replicas: 2", written)}).services
    (found,) = service.errors if error else service.warnings
    assert str(service.locate(found)).startswith("f:10: RayService llm: ")
    assert (error or warning) in found.cause
