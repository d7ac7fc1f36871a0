"""The hook script as the chart renders it, on Python 3.9 and with the chart's own Role."""

import ssl

from tests.lab.helm import Helm
from tests.lab.kubelet import run_script
from tests.lab.process import wait_until
from tests.lab.proxy import proxy

SCRIPT = {"hook": {"script": {"enabled": True, "image": "rayproject/ray:2.46.0"}}}
ALONE = SCRIPT | {"cronJob": {"enabled": False}}


class Script:
    def __init__(self, ns, folder, values):
        self.ns, self.folder = ns, folder
        manifests = Helm("helm4", folder).render(values, namespace=ns.name)
        for kind in ("ServiceAccount", "Role", "RoleBinding", "ConfigMap"):
            for manifest in manifests[kind]:
                ns.plane.apply(manifest)
        self.pod = manifests["Job"][0]["spec"]["template"]["spec"]
        token = ns.plane.token_of(ns.name, self.pod["serviceAccountName"])
        wait_until(lambda: ns.plane.allows(token, "get", "rayclusters.ray.io", ns.name), "the Role")

    def __call__(self, status=None, url=None):
        result = run_script(self.ns, self.pod, self.folder, url)
        assert status in {None, result.status}, result.stderr
        return result


def tls_proxy(plane, authority=None):
    """The script speaks only TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*(authority or plane.authority).issue("proxy", addresses=["127.0.0.1"]))
    return proxy(plane.url, plane.http, context)
