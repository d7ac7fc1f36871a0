"""An Application of the manual, aimed at a test's namespace and repository."""

import json

from tests.lab.argocd.servers import API_VERSION, NAMESPACE
from tests.lab.control_plane import path_of
from tests.lab.process import clean_environment, run, wait_until
from tests.lab.recipes import PAGES, blocks_in, manifest_in, run_waiting_jobs
from tests.lab.tools import ROOT, tool


def run_from_the_manual(plane, word, namespace="serving"):
    """The block of commands that has this word."""
    blocks = (text for page in PAGES for _, text in blocks_in(page.read_text()))
    (block,) = (text for text in blocks if word in text)
    environment = clean_environment(plane.folder, KUBECONFIG=str(plane.kubeconfig), NS=namespace)
    environment["PATH"] = f"{tool('kubectl').parent}:{environment['PATH']}"
    run("sh", "-ec", block, cwd=ROOT, env=environment)


class Application:
    def __init__(self, name, ns, repository):
        self.ns = ns
        self.repository = repository
        manifest = manifest_in("guides/gitops.md", "Application", name)
        manifest["metadata"]["name"] += f"-{ns.name}"
        manifest["spec"]["source"]["repoURL"] = repository.url
        manifest["spec"]["destination"]["namespace"] = ns.name
        self.manifest = manifest
        self.path = path_of(API_VERSION, "Application", NAMESPACE, manifest["metadata"]["name"])

    def create(self):
        self.ns.plane.create(self.manifest)

    def _look_at_git(self):
        """As a webhook would make it. By itself it looks every few minutes."""
        annotations = {"argocd.argoproj.io/refresh": "normal"}
        self.ns.plane.patch(self.path, {"metadata": {"annotations": annotations}})

    @property
    def status(self):
        return self.ns.plane.get(self.path).get("status", {})

    def service_message(self):
        (service,) = (each for each in self.status["resources"] if each["kind"] == "RayService")
        return service["health"]["message"]

    def becomes(self, health, phase="Succeeded", retrying=False):
        """Waits until the last commit is applied, and so judged. Hooks run meanwhile."""
        head = self.repository.head

        def seen():
            run_waiting_jobs(self.ns, self.repository.folder.parent)
            status = self.status
            if status.get("sync", {}).get("revision", head) != head:
                self._look_at_git()
            operation = status.get("operationState", {})
            return {
                "compared": status.get("sync", {}).get("revision"),
                "applied": operation.get("syncResult", {}).get("revision"),
                "sync": status.get("sync", {}).get("status"),
                "health": status.get("health", {}).get("status"),
                "phase": operation.get("phase"),
                "retrying": operation.get("phase") == "Running" and "finishedAt" in operation,
            }

        wanted = {"compared": head, "applied": head, "sync": "Synced", "health": health}
        wanted |= {"phase": phase, "retrying": retrying}
        try:
            wait_until(lambda: seen() == wanted, wanted, seconds=120, every=0.2)
        except TimeoutError as error:
            error.add_note(f"{seen()}\n{json.dumps(self.status, indent=1)}")
            raise
