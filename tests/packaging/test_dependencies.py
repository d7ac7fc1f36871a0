"""pyproject.toml says what the source needs, and the source leaves its libraries as they are."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.lab.tools import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DEPENDENCIES = list(map(Requirement, PYPROJECT["project"]["dependencies"]))
BUILD = list(map(Requirement, PYPROJECT["build-system"]["requires"]))
OURS = ["reconciler", "dashboards", "chart/files/hook"]
MEANT_TO_BE_SET = {"sys.stdin", "sys.stdout", "sys.stderr"}
# These run in a Ray head, with Ray's libraries.
PROBES = {ROOT / "reconciler/ray" / name for name in ("probe.py", "watch_probe.py")}


def modules(folder):
    """Each file's syntax nodes."""
    files = set((ROOT / folder).rglob("*.py")) - PROBES
    return [list(ast.walk(ast.parse(file.read_text()))) for file in files]


def imports(nodes):
    """The package that each imported name comes from."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = getattr(node, "module", None) or alias.name
                yield (alias.asname or alias.name).split(".")[0], module.split(".")[0]


def attributes(nodes, use):
    return [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, use)]


def test_the_lowest_lock_has_exactly_the_floors():
    pins = re.findall(r"^(\S+)==(\S+)", (ROOT / "tests/lowest.lock").read_text(), re.MULTILINE)
    floors = {
        canonicalize_name(each.name): [
            Version(s.version) for s in each.specifier if s.operator == ">="
        ]
        for each in DEPENDENCIES + BUILD
    }
    assert {name: [Version(version)] for name, version in pins} == floors


def test_the_declared_libraries_are_the_imported_ones():
    packages = {package for nodes in modules("reconciler") for _, package in imports(nodes)}
    libraries = packages - sys.stdlib_module_names - {"reconciler"}
    distributions = packages_distributions()
    imported = {canonicalize_name(distributions[package][0]) for package in libraries}
    assert imported == {canonicalize_name(each.name) for each in DEPENDENCIES}


@pytest.mark.parametrize("folder", OURS)
def test_nothing_imported_is_patched(folder):
    for nodes in modules(folder):
        imported = dict(imports(nodes))
        assigned = {*map(ast.unparse, attributes(nodes, ast.Store | ast.Del))} - MEANT_TO_BE_SET
        of_modules = (name for name in assigned if "(" not in name)  # not of what a call returns
        assert [name for name in of_modules if name.split(".")[0] in imported] == []


@pytest.mark.parametrize("folder", OURS)
def test_no_private_attribute_is_inherited_from_a_library(folder):
    """Ruff lets `self._name` pass, whichever class made it."""
    nodes = [node for module in modules(folder) for node in module]
    ours = {node.attr for node in attributes(nodes, ast.Store)}
    ours |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    ours |= {ast.unparse(node.target) for node in nodes if isinstance(node, ast.AnnAssign)}
    read = {node.attr for node in attributes(nodes, ast.Load) if ast.unparse(node.value) == "self"}
    assert {name for name in read if re.match("_[a-z]", name)} - ours == set()
