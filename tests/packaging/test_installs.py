"""Both ways to install the command, each used from outside the checkout."""

import subprocess
import sys
import venv

import pytest

from tests.lab.process import clean_environment
from tests.lab.tools import ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(ns, raydrift, metrics, tmp_path, source):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        build = ["wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT]
        subprocess.run([*pip, *build], check=True)
        (package,) = tmp_path.glob("raydrift-*.whl")
    else:
        package = f"git+file://{ROOT}"
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    subprocess.run([*pip, "--python", python, "install", "--no-compile", package], check=True)

    ns.managed()
    environment = clean_environment(
        tmp_path, **{k: str(v) for k, v in raydrift.environment.items()}
    )
    for command in ([python.with_name("raydrift"), "run"], [python, "-m", "reconciler", "diff"]):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert ns.counts() == (2, 2, 2)
    assert metrics().states() == {"llm": "patched"}
    assert list(tmp_path.glob("venv/lib/*/site-packages/reconciler/spec/workers.schema.json"))
