"""Asks the API server who is calling: through raydrift's transport, and through kubectl."""

import json
import subprocess
import time

from reconciler.base.deadline import Deadline
from reconciler.kube.credentials import load_credentials
from reconciler.kube.transport import Transport
from tests.lab.process import clean_environment
from tests.lab.tools import tool

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def within(seconds):
    return Deadline(time.monotonic() + seconds, "Time ran out.")


def connect(kubeconfig):
    return Transport(load_credentials(str(kubeconfig), None))


def whoami(transport):
    reply = transport.send("POST", REVIEWS, {}, "application/json", within(60))
    assert reply.status == 201, reply.body
    return json.loads(reply.body)["status"]["userInfo"]


def kubectl_whoami(kubeconfig, **environment):
    environment = clean_environment(kubeconfig.parent, KUBECONFIG=str(kubeconfig)) | environment
    command = [tool("kubectl"), "auth", "whoami", "--output=json"]
    done = subprocess.run(command, env=environment, input=b"", capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["status"]["userInfo"]
