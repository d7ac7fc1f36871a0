"""The API server's refusals, as errors that say what to do."""

from dataclasses import dataclass

import msgspec

from reconciler.base.errors import RaydriftError, TransientError
from reconciler.base.retry import is_transient, parse_retry_after
from reconciler.base.text import printable, shorten
from reconciler.kube.resources import SERVICES, Resource
from reconciler.net.http import Reply

_LONGEST_STATUS = 4 << 20  # one may quote the request, which has 3 MiB at most


class RefusedError(RaydriftError):
    """The API server understood the request and said no."""

    def __init__(self, message: str, status: int, reason: str, detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.detail = detail  # the server's own words


class PostponedError(TransientError):
    """The API server cannot do it now, and has written nothing."""


@dataclass(frozen=True, slots=True)
class Action:
    verb: str
    resource: Resource
    namespace: str | None

    def __str__(self) -> str:
        where = f"namespace {self.namespace}" if self.namespace else "all namespaces"
        return f"{self.verb} {self.resource} in {where}"


class _Status(msgspec.Struct):
    kind: str
    reason: str = ""
    message: str = ""


def rejection(reply: Reply, action: Action) -> RaydriftError:
    body = reply.read(_LONGEST_STATUS)
    status = _status(body)
    detail = printable(shorten((status and status.message) or "no details", 600)).rstrip(".")
    if is_transient(reply.status):
        by_webhook = "failed calling webhook" in detail
        kind = PostponedError if by_webhook or reply.status == 429 else TransientError
        return kind(
            f"The API server failed to {action} (HTTP {reply.status}: {detail}); "
            f"check {'that webhook' if by_webhook else 'its health'}.",
            parse_retry_after(reply.headers.get("Retry-After")),
        )
    is_own_404 = reply.status == 404 and (status or body.startswith(b"404 page not found"))
    if reply.status == 401:
        message = "The API server does not accept the credentials; renew them or log in again."
    elif reply.status == 403 and (f"cannot {action.verb} resource" in detail or not status):
        role = "a Role" if action.namespace else "a ClusterRole"
        message = f"Not allowed to {action}; grant that verb on that resource with {role}."
    elif action.verb == "list" and action.resource.group == SERVICES.group and is_own_404:
        message = "The Ray CRDs (ray.io/v1) are not installed; install KubeRay 1.0 or newer."
    else:
        message = f"The API server refused to {action} (HTTP {reply.status}: {detail})."
    return RefusedError(message, reply.status, status.reason if status else "", detail)


def not_from_kubernetes(action: Action) -> TransientError:
    return TransientError(
        f"The reply to {action} is cut off or not from Kubernetes; "
        "check the server address and any proxy in between."
    )


def _status(body: bytes) -> _Status | None:
    """Decodes a Status. Any other body gives None: a proxy's error page may echo our headers."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except ValueError:
        return None
    return status if status.kind == "Status" else None
