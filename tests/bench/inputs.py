"""Objects and files of the sizes that people have."""

import yaml

from tests.lab.namespace import ENABLED, cluster_spec, spec_text

_BYTES_PER_VARIABLE = 75


def real_sized_spec(counts, kilobytes):
    """Many small values, as in real pod templates: those take the most memory to parse."""
    spec = cluster_spec(counts)
    groups = [spec["headGroupSpec"], *spec["workerGroupSpecs"]]
    for group in groups:
        group["template"]["spec"]["containers"][0]["env"] = [
            {"name": f"MODEL_SETTING_{number:04}", "value": f"/models/llm/shard-{number:012}"}
            for number in range(kilobytes * 1000 // len(groups) // _BYTES_PER_VARIABLE)
        ]
    return spec


def manifests(services, unrelated):
    counts = {"gpu": (2, 2, 2), "cpu": (3, 1, 3)}
    service = {
        "kind": "RayService",
        "metadata": {"name": "NAME", "labels": ENABLED},
        "spec": {"rayClusterConfig": cluster_spec(counts)},
    }
    configmap = {
        "kind": "ConfigMap",
        "metadata": {"name": "NAME-workers"},
        "data": {"workers.yaml": spec_text(**counts)},
    }
    other = service | {"kind": "RayJob"}
    pair, single = (
        yaml.safe_dump_all(each, explicit_start=True) for each in ([service, configmap], [other])
    )
    return "".join(pair.replace("NAME", f"s{n}") for n in range(services)) + single * unrelated
