"""Inputs of `validate` in many shapes. Each maps a size to texts by their file's name."""

import json
import textwrap

SPEC = "workerGroupSpecs:\n- {groupName: gpu, replicas: 2}\n"
ONE_LINE_SPEC = "{workerGroupSpecs: [{groupName: gpu, replicas: 2}]}"
_HASH = "2g4k5m6t7b"


def service(name, namespace=None, configmap=None, groups=("gpu",)):
    meta = _metadata(name, namespace) | {"labels": {"raydrift.io/enabled": "true"}}
    meta |= {"annotations": {"raydrift.io/configmap": configmap}} if configmap else {}
    specs = [{"groupName": each, "replicas": 2} for each in groups]
    spec = {"rayClusterConfig": {"workerGroupSpecs": specs}}
    return _text("ray.io/v1", "RayService", metadata=meta, spec=spec)


def configmap(name, namespace=None, spec=SPEC, key="workers.yaml"):
    return _text("v1", "ConfigMap", metadata=_metadata(name, namespace), data={key: spec})


def _metadata(name, namespace):
    return {"name": name} | ({"namespace": namespace} if namespace else {})


def _text(version, kind, **parts):
    lines = (f"{key}: {json.dumps(value)}\n" for key, value in parts.items())
    return f"apiVersion: {version}\nkind: {kind}\n" + "".join(lines)


def stream(documents):
    return {"all.yaml": "---\n".join(documents)}


def as_list(documents):
    items = ("-\n" + textwrap.indent(each, "  ") for each in documents)
    return {"list.yaml": "apiVersion: v1\nkind: List\nitems:\n" + "".join(items)}


def _pairs(size, namespace, **spec):
    for n in range(size):
        yield service(f"s{n}", namespace(n))
        yield configmap(f"s{n}-workers", namespace(n), **spec)


def _namesakes(service_file, configmap_file):
    def files(size, namespace):
        services = {service_file.format(n): service("llm", namespace(n)) for n in range(size)}
        return services | {
            configmap_file.format(n): configmap("llm-workers", namespace(n)) for n in range(size)
        }

    return files


def _lacking(wanted, spare):
    def files(size, namespace):
        services = [service(f"s{n}", namespace(n), wanted.format(n)) for n in range(size)]
        return stream(services + [configmap(spare.format(n), namespace(n)) for n in range(size)])

    return files


def _many_groups(size, namespace):
    groups = [f"g{n}" for n in range(min(size, 1000))]
    spec = "workerGroupSpecs:\n" + "".join(f"- {{groupName: {g}, replicas: 2}}\n" for g in groups)
    return stream(
        [service("llm", namespace(0), groups=groups), configmap("llm-workers", namespace(0), spec)]
    )


# These are valid. `namespace` gives that of each number.
VALID = {
    "one stream": lambda size, namespace: stream(_pairs(size, namespace)),
    "one List": lambda size, namespace: as_list(_pairs(size, namespace)),
    "a List of unlabelled one-line specs": lambda size, namespace: as_list(
        _pairs(size, namespace, spec=f"# sizes\n{ONE_LINE_SPEC}", key="sizes")
    ),
    "the same names in each folder": _namesakes("{}/llm.yaml", "{}/workers.yaml"),
    "the same names below each folder": _namesakes("{}/ray/llm.yaml", "{}/config/llm.yaml"),
    "the same names in one folder": _namesakes("llm-{}.yaml", "sizes-{}.yaml"),
    "no ConfigMap, beside spare ones": _lacking("", "other{}-workers"),
    "no named ConfigMap, beside generated ones": _lacking("sizes-{}", f"sizes-x{{}}-{_HASH}"),
}
OTHERS = {
    "all ConfigMaps renamed": _lacking("sizes", f"team{{}}-sizes-{_HASH}"),
    "one shared ConfigMap": lambda size, namespace: stream(
        [*(service(f"s{n}", namespace(n), "sizes") for n in range(size)), configmap("sizes")]
    ),
    "only the services have namespaces": lambda size, namespace: stream(
        [*(service("llm", namespace(n)) for n in range(size)), *[configmap("llm-workers")] * size]
    ),
    "only the ConfigMaps have namespaces": lambda size, namespace: stream(
        [*[service("llm")] * size, *(configmap("llm-workers", namespace(n)) for n in range(size))]
    ),
    "broken documents": lambda size, _: stream(["kind: [RayService\n"] * size),
    "many groups": _many_groups,
}
NAMESPACES = {"one namespace": lambda _: "serving", "many namespaces": "team-{}".format}
