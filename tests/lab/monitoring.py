"""A real Pushgateway, Prometheus and Alertmanager."""

import base64
import json
import urllib.parse
import urllib.request
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.lab.pki import Authority
from tests.lab.process import free_port, listens, server
from tests.lab.tools import tool

PASSWORD = "p@ss word"
_PASSWORD_HASH = "$2b$04$tOU2zm426HEVyj27VegQDel9N8kcxDo8Gm9A61aJIEHmCTy3Ba1Mq"
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, method="GET"):
    with _direct.open(urllib.request.Request(url, method=method), timeout=60) as response:
        return response.read().decode()


class Metrics:
    def __init__(self, text, installation):
        self.samples = [
            sample
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name.startswith("raydrift_") and sample.labels["installation"] == installation
        ]

    def find(self, name, **labels):
        wanted = f"raydrift_{name}"
        return [s for s in self.samples if s.name == wanted and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        (sample,) = self.find(name, **labels)
        return sample.value

    def by(self, label, name, **labels):
        return {sample.labels[label]: sample.value for sample in self.find(name, **labels)}

    def states(self):
        return {s.labels["rayservice"]: s.labels["state"] for s in self.find("service_state")}


class Gateway:
    def __init__(self, address, port):
        self.port = port
        self.url = f"http://{address}:{port}"

    def metrics(self, installation):
        return Metrics(fetch(f"{self.url}/metrics"), installation)


@contextmanager
def pushgateway(folder, *arguments, port=None, address="127.0.0.1"):
    gateway = Gateway(address, port or free_port())
    binary = tool("prometheus-pushgateway")
    command = [binary, f"--web.listen-address={address}:{gateway.port}", "--persistence.file="]
    log = folder / "pushgateway.log"
    with server([*command, *arguments], log, lambda: listens(address, gateway.port)):
        yield gateway


class GuardedGateway:
    def __init__(self, port, authority):
        self.url = f"https://127.0.0.1:{port}/push"
        self.authority = authority

    def metrics(self, installation):
        login = {"Authorization": "Basic " + base64.b64encode(f"ops:{PASSWORD}".encode()).decode()}
        request = urllib.request.Request(f"{self.url}/metrics", headers=login)
        tls = urllib.request.HTTPSHandler(context=self.authority.client_context())
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(
            request
        ) as reply:
            return Metrics(reply.read().decode(), installation)


@contextmanager
def guarded_pushgateway(folder):
    """Behind TLS from its own CA, basic authentication for the user `ops`, and a path prefix."""
    authority = Authority(folder, "gateway-ca")
    certificate, key = map(str, authority.issue("gateway"))
    web = {
        "tls_server_config": {"cert_file": certificate, "key_file": key},
        "basic_auth_users": {"ops": _PASSWORD_HASH},
    }
    (folder / "web.yaml").write_text(json.dumps(web))
    with pushgateway(folder, "--web.config.file=web.yaml", "--web.route-prefix=/push") as gateway:
        yield GuardedGateway(gateway.port, authority)


class Prometheus:
    def __init__(self, url):
        self.url = url

    def api(self, endpoint, **parameters):
        query = urllib.parse.urlencode(parameters)
        return json.loads(fetch(f"{self.url}/api/v1/{endpoint}?{query}"))["data"]

    def query(self, expression):
        result = self.api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]


@contextmanager
def prometheus(folder, config, *arguments):
    storage = f"--storage.tsdb.path={folder}/tsdb"
    with _configured("prometheus", folder, config, storage, *arguments) as url:
        yield Prometheus(url)


def alertmanager(folder, config):
    (folder / "usr").symlink_to(tool("prometheus-alertmanager").parents[1])  # for its templates
    no_gossip = "--cluster.listen-address="
    storage = f"--storage.path={folder}/alerts"
    return _configured("prometheus-alertmanager", folder, config, storage, no_gossip)


@contextmanager
def _configured(name, folder, config, *arguments):
    address = f"127.0.0.1:{free_port()}"
    (folder / f"{name}.yaml").write_text(json.dumps(config))
    command = [tool(name), f"--config.file={folder}/{name}.yaml", f"--web.listen-address={address}"]
    log = folder / f"{name}.log"
    with server([*command, *arguments], log, lambda: fetch(f"http://{address}/-/ready")):
        yield f"http://{address}"
