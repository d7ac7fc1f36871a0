"""A file that kubectl has applied is, to `wait -f` and `diff -f`, what the cluster holds."""

import json

import pytest
import yaml

from tests.lab.applied import ONE, configmap, service


def without_final_newline(spec, manifest):
    config = manifest["spec"]["rayClusterConfig"]
    head = config["headGroupSpec"] = config.pop("headGroupSpec")  # now the last key
    head.pop("rayStartParams", None)
    ending = "      rayStartParams:\n        num-cpus: |\n          0"
    return yaml.safe_dump_all([spec, manifest], sort_keys=False) + ending


def with_a_late_merge(spec, manifest):
    merge = "  rayClusterDeletionDelaySeconds: 1\n  <<: {rayClusterDeletionDelaySeconds: 2}\n"
    return (yaml.safe_dump_all([spec, manifest]) + merge).replace("\n", "\r\n")


def as_json_stream(spec, manifest):
    return json.dumps(spec, indent="\t") + json.dumps(manifest)


@pytest.mark.parametrize("save", [without_final_newline, with_a_late_merge, as_json_stream])
def test_an_applied_file_has_arrived_and_changes_nothing(ns, raydrift, tmp_path, save):
    file = tmp_path / "app.yaml"
    file.write_bytes(save(configmap(ns, **ONE), service(ns)).encode())
    ns.plane.kubectl("apply", "-f", str(file))
    ns.start_cluster("llm")
    ns.worker("a")
    waited = raydrift("wait", "-f", file.name, "--timeout", 10, status=0)
    assert waited.stdout == f"{ns.name}/llm is ready.\n"
    assert "roll" not in raydrift("diff", "-f", file.name, status=0).stdout
