"""A real etcd and kube-apiserver, and a client for them that shares no code with raydrift."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

import urllib3

from tests.lab.pki import Authority
from tests.lab.process import clean_environment, flags, free_port, listens, server, wait_until
from tests.lab.tools import tool

MERGE = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
LOOPBACK = "127.0.0.1"
SERVICE_RANGE, API_SERVICE_ADDRESS = "10.96.0.0/24", "10.96.0.1"


class ApiError(Exception):
    def __init__(self, status, text):
        super().__init__(f"HTTP {status}: {text}")
        self.status = status


@contextmanager
def unless_missing():
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise


def path_of(api_version, kind, namespace=None, name=None):
    plural = kind.lower()[:-1] + "ies" if kind.endswith("y") else kind.lower() + "s"
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", plural, name]))


class ControlPlane:
    def __init__(self, folder, address):
        self.folder = folder
        self.authority = Authority(folder)
        self.port = free_port()
        self.url = f"https://{address}:{self.port}"
        self.token = secrets.token_hex(16)
        self.http = urllib3.PoolManager(
            ssl_context=self.authority.client_context(), maxsize=32, retries=False, timeout=120
        )
        self.kubeconfig = self.write_kubeconfig(folder / "kubeconfig")

    def write_kubeconfig(self, path, *, url=None, user=None, namespace=None, cluster=None):
        address = {"server": url or self.url}
        trust = cluster or {"certificate-authority": str(self.authority.certificate)}
        context = {"cluster": "lab", "user": "lab"} | (
            {"namespace": namespace} if namespace else {}
        )
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": address | trust}],
            "users": [{"name": "lab", "user": {"token": self.token} if user is None else user}],
            "contexts": [{"name": "lab", "context": context}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path

    def request(self, method, path, body=None, content_type="application/json", token=None):
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": content_type}
        headers["User-Agent"] = "lab"
        data = None if body is None else json.dumps(body)
        response = self.http.request(method, self.url + path, body=data, headers=headers)
        if response.status >= 300:
            raise ApiError(response.status, response.data.decode())
        return response.json()

    def get(self, path):
        """None if it is not there."""
        with unless_missing():
            return self.request("GET", path)
        return None

    def create(self, manifest):
        meta = manifest.get("metadata", {})
        path = path_of(manifest["apiVersion"], manifest["kind"], meta.get("namespace"))
        return self.request("POST", path, manifest)

    def apply(self, manifest):
        meta = manifest["metadata"]
        path = path_of(
            manifest["apiVersion"], manifest["kind"], meta.get("namespace"), meta["name"]
        )
        path += "?fieldManager=lab&force=true"
        return self.request("PATCH", path, manifest, "application/apply-patch+yaml")

    def patch(self, path, body):
        return self.request("PATCH", path, body, JSON_PATCH if isinstance(body, list) else MERGE)

    def install_crds(self, crds):
        for crd in crds:
            self.apply(crd)
        for crd in crds:
            path = f"/apis/ray.io/v1/{crd['spec']['names']['plural']}?limit=1"
            wait_until(lambda path=path: self._answers(path), f"{path} to be served")

    def kubectl(self, *arguments, stdin=None):
        environment = clean_environment(self.folder, KUBECONFIG=str(self.kubeconfig))
        command = [tool("kubectl"), *arguments]
        done = subprocess.run(
            command, input=stdin, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def token_of(self, namespace, service_account):
        path = path_of("v1", "ServiceAccount", namespace, service_account) + "/token"
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def allows(self, token, verb, resource, namespace):
        plural, _, group = resource.partition(".")
        wish = {"verb": verb, "resource": plural, "group": group, "namespace": namespace or ""}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = self.request("POST", path, {"spec": {"resourceAttributes": wish}}, token=token)
        return review["status"]["allowed"]

    def is_ready(self):
        return self._answers("/readyz") and self._answers("/api/v1/namespaces/default")

    def _answers(self, path):
        try:
            headers = {"Authorization": f"Bearer {self.token}"}
            return self.http.request("GET", self.url + path, headers=headers).status == 200
        except urllib3.exceptions.HTTPError:
            return False


@contextmanager
def control_plane(folder, crds, address=LOOPBACK):
    """`address` is another one only inside the real node's own network."""
    plane = ControlPlane(folder, address)
    with ExitStack() as stack:
        etcd_url = stack.enter_context(_etcd(folder))
        certificate, key = plane.authority.issue(
            "apiserver",
            addresses=[address, API_SERVICE_ADDRESS],
            hosts=["kubernetes.default", "kubernetes.default.svc"],
        )
        (folder / "tokens.csv").write_text(f"{plane.token},admin,admin,system:masters\n")
        arguments = flags(
            etcd_servers=etcd_url,
            bind_address=address,
            advertise_address=address,
            secure_port=plane.port,
            endpoint_reconciler_type="none" if address == LOOPBACK else "lease",
            kubelet_preferred_address_types="InternalIP",
            tls_cert_file=certificate,
            tls_private_key_file=key,
            client_ca_file=plane.authority.certificate,
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range=SERVICE_RANGE,
            feature_gates="MutatingAdmissionPolicy=true",
            runtime_config="admissionregistration.k8s.io/v1beta1=true",
        )
        command = [tool("kube-apiserver"), *arguments]
        stack.enter_context(server(command, folder / "apiserver.log", plane.is_ready))
        plane.install_crds(crds)
        yield plane


@contextmanager
def controller_manager(plane, *controllers):
    arguments = flags(
        kubeconfig=plane.kubeconfig,
        controllers=",".join(controllers),
        root_ca_file=plane.authority.certificate,
        leader_elect="false",
        secure_port=0,
    )
    command = [tool("kube-controller-manager"), *arguments]
    with server(command, plane.folder / "controller-manager.log"):
        yield


@contextmanager
def _etcd(folder):
    port = free_port()
    clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    arguments = flags(
        data_dir=folder / "etcd",
        listen_client_urls=clients,
        advertise_client_urls=clients,
        listen_peer_urls=peers,
        initial_advertise_peer_urls=peers,
        initial_cluster=f"default={peers}",
    )
    with server([tool("etcd"), *arguments], folder / "etcd.log", lambda: listens(LOOPBACK, port)):
        yield clients
