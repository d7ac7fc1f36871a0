"""Runs a command in a pod, as `kubectl exec` does."""

from collections.abc import Sequence
from urllib.parse import urlencode

import msgspec

from reconciler.base.errors import RaydriftError
from reconciler.base.text import printable, shorten
from reconciler.kube.api import Api
from reconciler.kube.rejections import Action, rejection
from reconciler.kube.resources import PODS
from reconciler.kube.transport import Reply
from reconciler.model.snapshot import Key
from reconciler.net.http import SilenceError

_PROTOCOL = "v4.channel.k8s.io"
_OUTPUT, _ERRORS, _STATUS = b"\x01", b"\x02", b"\x03"  # the first byte of each message
_PLAIN = "(),:/*!$@'"  # a query may have these as they are, which keeps a program's URL short
_MOST_BYTES = 16 << 20


class _Status(msgspec.Struct):
    status: str
    message: str = ""


def execute(api: Api, pod: Key, container: str, command: Sequence[str], seconds: float) -> bytes:
    """Its output, if it ends well within that time. It is never tried again."""
    query = {"container": container, "stdout": "true", "stderr": "true", "command": command}
    target = f"{PODS.path(*pod)}/exec?{urlencode(query, doseq=True, safe=_PLAIN)}"
    try:
        messages = api.transport.listen(target, _PROTOCOL, api.deadline, seconds, _MOST_BYTES)
    except SilenceError:
        raise RaydriftError(f"Pod {pod.name} did not answer within {seconds:.0f} s.") from None
    if isinstance(messages, Reply):
        raise rejection(messages, Action("exec into", PODS, pod.namespace))

    def channel(number: bytes) -> bytes:
        return b"".join(each[1:] for each in messages if each[:1] == number)

    try:
        ended = msgspec.json.decode(channel(_STATUS), type=_Status)
    except ValueError:
        raise RaydriftError(f"The reply of pod {pod.name} is cut short.") from None
    if ended.status != "Success":
        lines = channel(_ERRORS).decode(errors="replace").strip().splitlines() or [ended.message]
        said = printable(shorten(lines[-1].strip(), 300)).rstrip(".")
        raise RaydriftError(f"The command failed in pod {pod.name} ({said}).")
    return channel(_OUTPUT)
