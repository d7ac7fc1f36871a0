"""Does a kubelet's part for one Pod: runs its own command as its service account."""

import base64
import subprocess
from urllib.parse import urlsplit

from tests.lab.command import Command, finish
from tests.lab.process import clean_environment, wait_until
from tests.lab.tools import tool

_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def waiting_pod(ns):
    def find():
        return next((pod for pod in ns.all("Pod") if _is_waiting_job(pod)), None)

    return wait_until(find, "the Job's Pod to be admitted", seconds=90)


def _is_waiting_job(pod):
    return pod["status"]["phase"] == "Pending" and "job-name" in pod["metadata"].get("labels", {})


def run_pod(ns, pod, folder):
    """The result of each container. The Pod's status is set to match."""
    spec = pod["spec"]
    user = {"token": ns.plane.token_of(ns.name, spec["serviceAccountName"])}
    kubeconfig = ns.plane.write_kubeconfig(folder / "pod.kubeconfig", user=user, namespace=ns.name)
    results = []
    for container in spec["containers"]:
        if "command" in container:
            results.append(run_script(ns, spec, folder))
            continue
        arguments = container["args"]
        for mount in container["volumeMounts"]:
            (volume,) = (each for each in spec["volumes"] if each["name"] == mount["name"])
            _project_secrets(ns, volume, folder / mount["name"])
            arguments = [
                a.replace(mount["mountPath"], str(folder / mount["name"])) for a in arguments
            ]
        environment = {each["name"]: _variable(ns, each) for each in container.get("env", [])}
        results.append(Command(folder, environment | {"KUBECONFIG": kubeconfig})(*arguments))
    phase = "Failed" if any(result.status for result in results) else "Succeeded"
    ns.patch("Pod", pod["metadata"]["name"] + "/status", {"status": {"phase": phase}})
    return results


def run_script(ns, spec, folder, url=None):
    """The hook script of this Pod spec, on Python 3.9. `url` stands in for the API server's."""
    (container,) = spec["containers"]
    (volume,) = (each for each in spec["volumes"] if "configMap" in each)
    (mount,) = (each for each in container["volumeMounts"] if each["name"] == volume["name"])
    data = ns.get("ConfigMap", volume["configMap"]["name"])["data"]
    files = {item["path"]: data[item["key"]] for item in volume["configMap"]["items"]} | {
        "token": ns.plane.token_of(ns.name, spec["serviceAccountName"]),
        "ca.crt": ns.plane.authority.certificate.read_text(),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    python, *words = container["command"] + container["args"]
    assert python == "python3"
    for mounted in (mount["mountPath"], _ACCOUNT):
        words = [word.replace(mounted, str(folder)) for word in words]
    server = urlsplit(url or ns.plane.url)
    environment = clean_environment(
        folder, KUBERNETES_SERVICE_HOST=server.hostname, KUBERNETES_SERVICE_PORT=str(server.port)
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return finish(
        subprocess.Popen([tool("python3.9"), *words], env=environment, text=True, **pipes)
    )


def _secret_value(ns, name, key):
    secret = ns.get("Secret", name)
    return secret and base64.b64decode(secret["data"][key]).decode()


def _variable(ns, variable):
    if "value" in variable:
        return variable["value"]
    reference = variable["valueFrom"]["secretKeyRef"]
    return _secret_value(ns, reference["name"], reference["key"])


def _project_secrets(ns, volume, folder):
    folder.mkdir(exist_ok=True)
    for source in volume["projected"]["sources"]:
        for item in source.get("secret", {}).get("items", []):
            if value := _secret_value(ns, source["secret"]["name"], item["key"]):
                (folder / item["path"]).write_text(value)
