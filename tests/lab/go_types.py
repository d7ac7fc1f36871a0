"""Writes reconciler/observe/kuberay/types.json, from the Go modules of KubeRay's releases.

For a new release, add it to RELEASES and run `python -m tests.lab.go_types`.
"""

import functools
import json
import re
from pathlib import Path

from tests.lab.crds import load_crds, schema_at
from tests.lab.kuberay import MODULE
from tests.lab.process import run
from tests.lab.tools import ROOT, tool

RELEASES = [
    *("1.1.0", "1.1.1", "1.2.1", "1.2.2", "1.3.0", "1.3.1", "1.3.2", "1.4.0", "1.4.2"),
    *("1.5.0", "1.5.1", "1.5.2", "1.6.0", "1.6.1", "1.6.2", "1.7.0", "1.7.3", "1.8.0"),
]
TABLE = ROOT / "reconciler/observe/kuberay/types.json"
# Go's own types, and those that write their own JSON.
LEAVES = {
    **dict.fromkeys(("int", "int32", "int64"), "int"),
    **dict.fromkeys(("string", "UID"), "string"),
    "bool": "bool",
    "Quantity": "quantity",
    "IntOrString": "intstr",
    **dict.fromkeys(("Time", "FieldsV1"), "any"),
}
_FIELD = re.compile(r'(?m)^\t(?:\w+\s+)?([\w.*\[\]]+)\s+`.*?\bjson:"([^"]*)"')
_TYPE = re.compile(r"(?ms)^type (\w+) (?:= )?(struct ?\{ ?\}|struct \{.*?^\}|[\w.*\[\]]+)")


@functools.cache
def module(name, version):
    answer = run(tool("go"), "mod", "download", "-json", f"{name}@{version}", cwd="/")
    return Path(json.loads(answer.stdout)["Dir"])


@functools.cache
def declarations(folder):
    """By name: a struct's fields as (type, tag), or the type that the name stands for."""
    text = "\n".join(file.read_text() for file in sorted(folder.glob("*types.go")))
    return {
        name: _FIELD.findall(body) if body.startswith("struct") else body
        for name, body in _TYPE.findall(text)
    }


class Release:
    def __init__(self, version):
        ray = module(MODULE, f"v{version}")
        needs = dict(re.findall(r"(?m)^\t(k8s\.io/\S+) (v\S+)", (ray / "go.mod").read_text()))
        api, machinery = (module(n, needs[n]) for n in ("k8s.io/api", "k8s.io/apimachinery"))
        self.packages = {
            "ray": ray / "apis/ray/v1",
            "corev1": api / "core/v1",
            "v1": api / "core/v1",
            "networkingv1": api / "networking/v1",
            "metav1": machinery / "pkg/apis/meta/v1",
        }
        self.structs, self._homes = {}, {}
        crds = load_crds(ray / "config/crd/bases")
        self._spell("RayClusterSpec", "ray", schema_at(crds, "RayService.spec.rayClusterConfig"))

    def _spell(self, go_type, package, schema):
        """The type in the table's notation. Any struct that it needs is added."""
        if go_type.startswith("*"):
            return "*" + self._spell(go_type[1:], package, schema)
        if go_type.startswith("[]"):
            return "[]" + self._spell(go_type[2:], package, schema.get("items", {}))
        if go_type.startswith("map["):
            return "{}" + self._spell(go_type.partition("]")[2], package, {})
        qualifier, _, name = go_type.rpartition(".")
        if name in LEAVES:
            return LEAVES[name]
        package = qualifier or package
        declared = declarations(self.packages[package])[name]
        if isinstance(declared, str):
            return self._spell(declared, package, schema)
        fields = " ".join(self._fields(declared, package, schema))
        assert self.structs.setdefault(name, fields) == fields, f"{name} has two meanings"
        return name

    def _fields(self, declared, package, schema):
        for go_type, tag in declared:
            key, *options = tag.split(",")
            if not key:  # embedded
                qualifier, _, name = go_type.rpartition(".")
                home = qualifier or package
                yield from self._fields(declarations(self.packages[home])[name], home, schema)
            elif key != "-":
                inner = schema.get("properties", {}).get(key, {})
                spelt = self._spell(go_type, package, inner)
                # `omitempty` does nothing for a struct, which the reader sees only if it is ours.
                is_opaque = spelt in {"any", "intstr", "quantity"}
                omitted = "omitzero" in options or ("omitempty" in options and not is_opaque)
                assert "omitzero" not in options or is_opaque, f"{key}: teach the reader omitzero"
                default = inner.get("default")
                matters = default is not None and (default or spelt.startswith("*"))
                given = f"={json.dumps(default)}" if matters else ""
                yield f"{key}{'' if omitted else '!'}:{spelt}{given}"


def table():
    """Each release has only the structs that differ from the one before."""
    found, known = {}, {}
    for version in RELEASES:
        structs = Release(version).structs
        found[version] = {n: structs[n] for n in sorted(structs) if known.get(n) != structs[n]}
        known |= structs
    return found


if __name__ == "__main__":
    TABLE.write_text(json.dumps(table(), indent=1) + "\n")
