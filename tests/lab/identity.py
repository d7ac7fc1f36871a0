"""Asks the API server who is calling: through raydrift's transport, and through kubectl."""

import json
import subprocess
import time
from types import SimpleNamespace

from reconciler.base.deadline import Deadline
from reconciler.kube.api import Api
from reconciler.kube.credentials import load_credentials
from reconciler.kube.resources import SELF_REVIEWS
from reconciler.kube.transport import Transport
from reconciler.net.http import Request
from tests.lab.process import clean_environment
from tests.lab.tools import tool


def within(seconds):
    return Deadline(time.monotonic() + seconds, "Time ran out.")


def connect(kubeconfig):
    return Transport(load_credentials(str(kubeconfig), None))


def get(transport, target, deadline=None, patience=None):
    request = Request("GET", target, {"Accept": "application/json"})
    with transport.open(request, deadline or within(60), patience) as reply:
        return SimpleNamespace(status=reply.status, headers=reply.headers, body=reply.read())


def whoami(transport):
    review = {"apiVersion": f"{SELF_REVIEWS.group}/v1", "kind": "SelfSubjectReview"}
    return Api(transport, within(60), attempts=1).create(SELF_REVIEWS, "", review)["status"][
        "userInfo"
    ]


def kubectl_whoami(kubeconfig, **environment):
    environment = clean_environment(kubeconfig.parent, KUBECONFIG=str(kubeconfig)) | environment
    command = [tool("kubectl"), "auth", "whoami", "--output=json"]
    done = subprocess.run(command, env=environment, input=b"", capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["status"]["userInfo"]
