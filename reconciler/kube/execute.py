"""Runs a command in a pod, as `kubectl exec` does.

The request goes through the client like any other. Its `stream()` would drop impersonation, take
any proxy for an HTTP one, follow redirects with the token, and wait for ever to connect.
"""

import base64
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import urlencode

import msgspec

from reconciler.base.errors import RaydriftError
from reconciler.base.text import printable, shorten
from reconciler.kube.api import Api
from reconciler.kube.rejections import Action, rejection
from reconciler.kube.resources import PODS
from reconciler.model.snapshot import Key
from reconciler.net.failures import SilenceError
from reconciler.net.http import Reply, Request

_OUTPUT, _ERRORS, _STATUS = 1, 2, 3  # the first byte of each message
_PLAIN = "(),:/*!$@'="  # a query may have these as they are, which keeps a program's URL short
_MOST_BYTES = 16 << 20
_UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Protocol": "v4.channel.k8s.io",
}


class _Status(msgspec.Struct):
    status: str
    message: str = ""


def execute(api: Api, pod: Key, container: str, command: Sequence[str], seconds: float) -> bytes:
    """Runs the command once and returns its output. Raises RaydriftError if it fails or is late."""
    query = {"container": container, "stdout": "true", "stderr": "true", "command": command}
    target = f"{PODS.path(*pod)}/exec?{urlencode(query, doseq=True, safe=_PLAIN)}"
    headers = _UPGRADE | {"Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode()}
    try:
        with api.transport.open(Request("GET", target, headers), api.deadline, seconds) as reply:
            if reply.status != 101:
                raise rejection(reply, Action("exec into", PODS, pod.namespace))
            channels = _read_channels(reply, seconds)
    except SilenceError:
        raise RaydriftError(f"Pod {pod.name} did not answer within {seconds:.0f} s.") from None
    try:
        ended = msgspec.json.decode(channels[_STATUS], type=_Status)
    except ValueError:
        raise RaydriftError(f"The reply of pod {pod.name} is cut short.") from None
    if ended.status != "Success":
        lines = channels[_ERRORS].decode(errors="replace").strip().splitlines() or [ended.message]
        said = printable(shorten(lines[-1].strip(), 300)).rstrip(".")
        raise RaydriftError(f"The command failed in pod {pod.name} ({said}).")
    return bytes(channels[_OUTPUT])


def _read_channels(reply: Reply, seconds: float) -> defaultdict[int, bytearray]:
    from wsproto.connection import Connection, ConnectionType  # few runs need it
    from wsproto.events import BytesMessage, CloseConnection

    channels: defaultdict[int, bytearray] = defaultdict(bytearray)
    frames, message = Connection(ConnectionType.CLIENT), bytearray()
    size, give_up = 0, time.monotonic() + seconds
    for chunk in reply.chunks:
        if (size := size + len(chunk)) > _MOST_BYTES:
            raise RaydriftError("The reply is too large.")
        frames.receive_data(chunk)
        for event in frames.events():
            if isinstance(event, CloseConnection):
                return channels
            if isinstance(event, BytesMessage):
                message += event.data
                if event.message_finished and message:
                    channels[message[0]] += message[1:]
                    message.clear()
        if time.monotonic() > give_up:
            raise TimeoutError
    return channels
