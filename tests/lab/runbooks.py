"""Runs the commands of docs/runbooks.md as somebody on call would."""

import re

from tests.lab.command import RAYDRIFT
from tests.lab.process import clean_environment, run
from tests.lab.tools import ROOT, tool

TEXT = (ROOT / "docs" / "runbooks.md").read_text()


def blocks(text):
    return re.findall(r"(?s)```sh\n(.*?)```", text)


def section(heading):
    return TEXT.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def follow(script, ns, folder, *, check=True, **variables):
    """For the service `llm`, and the release `raydrift` in its namespace."""
    usual = {"NS": ns.name, "HOME_NS": ns.name, "SERVICE": "llm", "CLUSTER": "llm-active"}
    usual |= {"RELEASE": "raydrift", "KUBECONFIG": str(ns.plane.kubeconfig)}
    environment = clean_environment(folder, **usual | variables)
    programs = (RAYDRIFT, tool("kubectl"), tool("helm4"))
    environment["PATH"] = ":".join([*(str(each.parent) for each in programs), environment["PATH"]])
    return run("bash", "-eo", "pipefail", "-c", script, env=environment, check=check)
