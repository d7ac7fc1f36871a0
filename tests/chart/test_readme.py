"""The README's install line and its ConfigMap, as they stand in the page."""

import re

from tests.lab.tools import ROOT

README = (ROOT / "README.md").read_text()


def test_the_install_line_turns_on_the_safe_settings(helm):
    flags = [f"--set={values}" for values in re.findall(r"--set (\S+)", README)]
    manifests = helm.render(flags=[flag.replace('"$IMAGE"', "raydrift") for flag in flags])
    (container,) = manifests["CronJob"][0]["spec"]["jobTemplate"]["spec"]["template"]["spec"][
        "containers"
    ]
    assert {"--scale-down=graceful", "--max-shrinks=10"} <= set(container["args"])
    assert "ValidatingAdmissionPolicy" in manifests


def test_the_configmap_is_valid(offline):
    (manifest,) = re.findall(r"(?s)```yaml\n(.*?)```", README)
    result = offline("validate", "--strict", "-", stdin=manifest, status=0)
    assert result.stdout.startswith("1 spec checked")
