"""Does a kubelet's part for one Pod: runs its own command as its service account."""

import base64

from tests.lab.command import Command


def run_pod(ns, pod, folder):
    """The result of each container. The Pod's status is set to match."""
    spec = pod["spec"]
    user = {"token": ns.plane.token_of(ns.name, spec["serviceAccountName"])}
    kubeconfig = ns.plane.write_kubeconfig(folder / "pod.kubeconfig", user=user, namespace=ns.name)
    results = []
    for container in spec["containers"]:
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
