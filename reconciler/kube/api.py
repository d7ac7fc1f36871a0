"""The API server's verbs, with paging, retries and errors that say what to do."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlencode

from reconciler.deadline import Deadline
from reconciler.errors import RaydriftError, TransientError
from reconciler.kube.resources import Resource
from reconciler.kube.transport import Reply, Transport
from reconciler.retry import ATTEMPTS, is_transient, parse_retry_after, with_retries
from reconciler.text import printable, shorten

T = TypeVar("T")
Json = dict[str, Any]

PAGE_SIZE = 500
FIELD_MANAGER = "raydrift"
_LIST_RESTARTS = 3
_METHODS = {"list": "GET", "get": "GET", "create": "POST", "patch": "PATCH"}
# Parsing holds the GIL anyway. Taking turns keeps one page of dictionaries alive, not many.
_one_page_at_a_time = threading.Lock()


class RefusedError(RaydriftError):
    """The API server understood the request and said no."""

    def __init__(self, message: str, status: int, reason: str, detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.detail = detail  # the server's own words


@dataclass(frozen=True, slots=True)
class _Call:
    verb: str
    resource: Resource
    namespace: str | None
    name: str | None = None
    body: Json | list[Json] | None = None

    def __str__(self) -> str:
        where = f"namespace {self.namespace}" if self.namespace else "all namespaces"
        return f"{self.verb} {self.resource} in {where}"

    @property
    def content_type(self) -> str | None:
        if self.verb != "patch":
            return "application/json" if self.body else None
        return f"application/{'json' if isinstance(self.body, list) else 'merge'}-patch+json"


@dataclass(frozen=True, slots=True)
class Api:
    transport: Transport
    deadline: Deadline
    attempts: int = ATTEMPTS

    def list_all(
        self,
        resource: Resource,
        namespace: str | None,
        convert: Callable[[Json], T],
        selector: str | None = None,
        name: str | None = None,
    ) -> list[T]:
        """Only what `convert` keeps of each item outlives its page."""
        call = _Call("list", resource, namespace)
        query = {
            "limit": str(PAGE_SIZE),
            "labelSelector": selector,
            "fieldSelector": name and f"metadata.name={name}",
        }

        def read_page(body: bytes) -> tuple[list[T], str | None]:
            with _one_page_at_a_time:
                page = _parse(body, call, expect="items")
                return [convert(item) for item in page["items"]], page["metadata"].get("continue")

        items: list[T] = []
        token, restarts = None, 0
        while True:
            try:
                found, token = self._send(call, query | {"continue": token}, read_page)
            except RefusedError as error:
                if error.status != 410 or restarts == _LIST_RESTARTS:
                    raise
                items, token, restarts = [], None, restarts + 1  # the continue token expired
                continue
            items += found
            if not token:
                return items

    def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        try:
            return self._object(_Call("get", resource, namespace, name), {})
        except RefusedError as error:
            if error.reason == "NotFound":
                return None
            raise

    def create(self, resource: Resource, namespace: str, body: Json) -> Json:
        call = _Call("create", resource, namespace, body=body)
        return self._object(call, {"fieldManager": FIELD_MANAGER})

    def patch(
        self,
        resource: Resource,
        key: tuple[str, str],
        body: Json | list[Json],
        *,
        dry_run: bool = False,
        on_doubt: Callable[[], None] | None = None,
    ) -> Json:
        """A list is a JSON Patch and a mapping a merge patch.

        `on_doubt` is called for each attempt that may have been applied without our hearing of it.
        """
        query = {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else None}
        return self._object(_Call("patch", resource, *key, body=body), query, on_doubt)

    def _object(
        self,
        call: _Call,
        query: Mapping[str, str | None],
        on_doubt: Callable[[], None] | None = None,
    ) -> Json:
        return self._send(call, query, lambda body: _parse(body, call), on_doubt)

    def _send(
        self,
        call: _Call,
        query: Mapping[str, str | None],
        read: Callable[[bytes], T],
        on_doubt: Callable[[], None] | None = None,
    ) -> T:
        target = call.resource.path(call.namespace, call.name)
        if given := {key: value for key, value in query.items() if value}:
            target += "?" + urlencode(given)

        def attempt() -> T:
            self.deadline.check()
            reply = None
            try:
                reply = self.transport.send(
                    _METHODS[call.verb], target, call.body, call.content_type, self.deadline
                )
                if not 200 <= reply.status < 300:
                    raise _rejection(reply, call)
                return read(reply.body)
            except RaydriftError:
                if on_doubt and not (reply and 400 <= reply.status < 500):
                    on_doubt()
                raise

        return with_retries(attempt, self.deadline, self.attempts)


def _json_object(body: bytes) -> Json:
    try:
        parsed = json.loads(body)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _parse(body: bytes, call: _Call, expect: str = "kind") -> Json:
    parsed = _json_object(body)
    if parsed.get(expect) is None or "metadata" not in parsed or parsed.get("kind") == "Status":
        raise TransientError(
            f"The reply to {call} is cut off or not from Kubernetes; "
            "check the server address and any proxy in between."
        )
    return parsed


def _rejection(reply: Reply, call: _Call) -> RaydriftError:
    status = _json_object(reply.body)
    if status.get("kind") != "Status":
        status = {}  # a proxy's error page may echo the request's headers
    detail = printable(shorten(str(status.get("message") or "no details"), 600)).rstrip(".")
    if is_transient(reply.status):
        return TransientError(
            f"The API server failed to {call} (HTTP {reply.status}: {detail}); check its health.",
            parse_retry_after(reply.retry_after),
        )
    is_own_404 = reply.status == 404 and (status or reply.body.startswith(b"404 page not found"))
    if reply.status == 401:
        message = "The API server does not accept the credentials; renew them or log in again."
    elif reply.status == 403 and (f"cannot {call.verb} resource" in detail or not status):
        role = "a Role" if call.namespace else "a ClusterRole"
        message = f"Not allowed to {call}; grant that verb on that resource with {role}."
    elif call.verb == "list" and call.resource.group and is_own_404:
        message = "The Ray CRDs (ray.io/v1) are not installed; install KubeRay 1.0 or newer."
    else:
        message = f"The API server refused to {call} (HTTP {reply.status}: {detail})."
    return RefusedError(message, reply.status, str(status.get("reason", "")), detail)
