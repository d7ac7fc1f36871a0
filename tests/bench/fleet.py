"""A fleet of services with two worker groups each, and the ways to read and mend it."""

import gzip
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import yaml

from tests.bench import measure
from tests.bench.inputs import real_sized_spec
from tests.lab.command import WHOLE_POLICY
from tests.lab.conditions import report_healthy
from tests.lab.control_plane import JSON_PATCH
from tests.lab.namespace import ENABLED, OPERATOR_ANNOTATIONS, Namespace, cluster_spec, spec_text
from tests.lab.process import clean_environment
from tests.lab.proxy import proxy
from tests.lab.tools import downloaded

CONNECTIONS = 8


def each(work, items):
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return list(pool.map(work, items))


class Fleet:
    def __init__(self, plane, gateway, command):
        self.ns = Namespace(plane, "fleet")
        self.command = command
        self.gateway = gateway
        self.homes = {}  # each service's namespace, by the service's name
        self._plane = plane
        self._environment = clean_environment(plane.folder, KUBECONFIG=str(plane.kubeconfig))
        self._kubectl = downloaded("kubectl")  # one on PATH may be a slow wrapper

    @property
    def names(self):
        return list(self.homes)

    def grow(self, size, *, apart=False):
        """With `apart`, each new service gets a namespace of its own."""

        def create(number):
            name, counts = f"s{number}", self._counts(number)
            ns = Namespace(self._plane, f"team-{number}") if apart else self.ns
            ns.managed(name, live=counts, desired=counts)
            self._start(ns, name)
            return name, ns

        print(f"Creating services up to {size:,}", flush=True)
        self.homes.update(each(create, range(len(self.homes), size)))
        self.run("--all-namespaces")  # the first run writes each service's condition

    def grow_real_sized(self, size):
        """The size of each service in bytes."""

        def create(number):
            name, counts = f"s{number}", self._counts(number)
            spec = real_sized_spec(counts, kilobytes=12 + number % 21)
            applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(spec)}
            service = self.ns.service(name, spec, annotations=applied)
            # KubeRay copies a service's annotations to its cluster.
            annotations = OPERATOR_ANNOTATIONS | applied
            self.ns.cluster(f"{name}-active", service, spec, annotations=annotations)
            self.ns.name_clusters(name, active=f"{name}-active")
            self.ns.desire(name, **counts)
            self._start(self.ns, name)
            return len(json.dumps(service, separators=",:"))

        print(f"Creating {size:,} real-sized services", flush=True)
        sizes = each(create, range(size))
        self.run()
        return sizes

    def raydrift(self, *arguments, status=0):
        return measure.process([self.command, *arguments], self._environment, status)

    def kubectl(self, *arguments):
        return measure.process([self._kubectl, *arguments], self._environment)

    def write_manifests(self):
        """The file from which the whole fleet could have been applied."""
        documents = []
        for number, (name, ns) in enumerate(self.homes.items()):
            counts, meta = self._counts(number), {"labels": dict(ENABLED)}
            spec, data = {"rayClusterConfig": cluster_spec(counts)}, spec_text(**counts)
            documents += [
                ns.manifest("ray.io/v1", "RayService", name, meta, spec=spec),
                ns.manifest(
                    "v1", "ConfigMap", f"{name}-workers", meta, data={"workers.yaml": data}
                ),
            ]
        file = self._plane.folder / "fleet.yaml"
        file.write_text(yaml.dump_all(documents, Dumper=yaml.CSafeDumper))
        return file

    def delete_configmaps(self):
        each(lambda ns: self._plane.request("DELETE", ns.path("ConfigMap")), {*self.homes.values()})

    def restore_configmaps(self):
        for number, (name, ns) in enumerate(self.homes.items()):
            ns.desire(name, **self._counts(number))

    def add_unrelated(self, count):
        job = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "j", "uid": "j"}}

        def create(number):
            self.ns.cluster(f"job-{number}", job, cluster_spec(self._counts(number)))
            self.ns.configmap(f"unrelated-{number}", "x" * 10_000, labelled=False, key="blob")

        each(create, range(count))

    def drift(self):
        """Every cluster is left a worker short, and without Events."""
        each(lambda name: self.ns.set_counts(f"{name}-active", (1, 1, 1)), self.names)
        self._plane.request("DELETE", self.ns.path("Event"))

    def run(self, *more):
        command = ["run", "-n", self.ns.name, "--pushgateway", self.gateway.url]
        return self.raydrift(*command, *WHOLE_POLICY, "--timeout=600", *more)

    def requests_of(self, command):
        """`command` takes more options, as `run` does."""
        with proxy(self._plane.url, self._plane.http) as recorder:
            kubeconfig = self._plane.folder / "recorded"
            command("--kubeconfig", self._plane.write_kubeconfig(kubeconfig, url=recorder.url))
            return recorder.requests

    def floor(self, query=""):
        paths = (self.ns.path(kind) for kind in ("RayCluster", "RayService", "ConfigMap", "Pod"))
        commands = ([self._kubectl, "get", "--raw", path + query] for path in paths)
        return measure.in_turn(commands, self._environment)

    def cached_floor(self):
        return self.floor("?resourceVersion=0")

    def bytes_of_a_wait(self, name, seconds):
        """Of JSON, unpacked. The service has drifted, so the wait takes all its time."""
        sizes = []

        def record(exchange):
            status, headers, body = exchange.upstream()
            sizes.append(len(gzip.decompress(body) if "Content-Encoding" in headers else body))
            exchange.answer(status, headers, body)

        self.ns.desire(name, gpu=(3, 3, 3))
        with proxy(self._plane.url, self._plane.http) as recorder:
            recorder.on("GET", record)
            kubeconfig = self._plane.write_kubeconfig(self._plane.folder / "wait", url=recorder.url)
            command = [self.command, "wait", name, "-n", self.ns.name, f"--timeout={seconds}"]
            command += ["--kubeconfig", kubeconfig]
            done = subprocess.run(command, env=self._environment, capture_output=True, check=False)
        assert done.returncode == 5, done.stderr
        return sum(sizes)

    def add_unused_configmaps(self, count, size):
        for number in range(count):
            self.ns.configmap(f"unused-{number}", "x" * size)

    def kubectl_loop(self, sample):
        """Scaled up to the whole fleet from `sample` services."""
        commands = (
            [self._kubectl, "get", "-n", self.ns.name, "-o", "json", target]
            for name in self.names[:sample]
            for target in (f"rayservice/{name}", f"raycluster/{name}-active", f"cm/{name}-workers")
        )
        seconds = measure.in_turn(commands, self._environment).seconds
        return measure.Cost(seconds * len(self.names) / sample)

    def replay(self, requests):
        """Requests that raydrift sent, over eight connections."""

        def send(request):
            kind = JSON_PATCH if request.method == "PATCH" else "application/json"
            body = request.json if request.body else None
            self._plane.request(request.method, request.path, body, kind)

        return measure.timed(lambda: each(send, requests))

    @staticmethod
    def _start(ns, service):
        for number, group in enumerate(["gpu", "gpu", "cpu"]):
            ns.worker(f"{service}-{number}", cluster=f"{service}-active", group=group)
        report_healthy(ns, service, workers=3)

    @staticmethod
    def _counts(number):
        return {"gpu": (2, 2, 2), "cpu": (1, 1, 3 + number)}
