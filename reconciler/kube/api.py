"""The API server's verbs, with paging and retries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from reconciler.base.deadline import Deadline
from reconciler.base.errors import TransientError
from reconciler.base.go_json import as_go_writes
from reconciler.base.retry import ATTEMPTS, with_retries
from reconciler.kube.list_stream import NotAListError, read_list
from reconciler.kube.rejections import Action, RefusedError, not_from_kubernetes, rejection
from reconciler.kube.resources import Json, Resource
from reconciler.kube.transport import Transport
from reconciler.net.failures import SilenceError
from reconciler.net.http import Reply, Request
from reconciler.rules.annotations import FIELD_MANAGER

T = TypeVar("T")

PAGE_ITEMS = 500
_LIST_RESTARTS = 3
# The API server gives up on a write after 34 s. Only its answer can name a webhook that hangs.
_PATCH_PATIENCE = 35.0
_JSON = "application/json"
_JSON_PATCH = "application/json-patch+json"
_MERGE_PATCH = "application/merge-patch+json"
_APPLY = "application/apply-patch+yaml"
_ONLY_METADATA = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"
_METHODS = {"list": "GET", "get": "GET", "create": "POST", "patch": "PATCH"}


@dataclass(frozen=True, slots=True)
class _Request:
    action: Action
    name: str | None = None
    query: Mapping[str, object] = field(default_factory=dict)
    body: Json | list[Json] | None = None
    accept: str = _JSON
    patience: float | None = None
    body_type: str = _JSON

    def as_http(self) -> Request:
        path = self.action.resource.path(self.action.namespace, self.name)
        query = {"fieldManager": None if self.body is None else FIELD_MANAGER, **self.query}
        given = {key: value for key, value in query.items() if value}
        target, method = f"{path}?{urlencode(given)}" if given else path, _METHODS[self.action.verb]
        if self.body is None:
            return Request(method, target, {"Accept": self.accept})
        # The API server compares the bytes of a JSON Patch's `test`, so they are spelled as Go
        # spells them. The space after the type keeps the client from spelling them anew.
        headers = {"Accept": self.accept, "Content-Type": f"{self.body_type} "}
        return Request(method, target, headers, as_go_writes(self.body))


@dataclass(frozen=True, slots=True)
class Api:
    transport: Transport
    deadline: Deadline
    attempts: int = ATTEMPTS
    cached: bool = False  # lists come from the API server's cache, and may be stale

    def briefly(self, seconds: float) -> "Api":
        """Returns an Api for reads that a command can do without: one try, within these seconds."""
        return replace(self, deadline=self.deadline.within(seconds), attempts=1)

    def authenticate(self) -> None:
        self.transport.authenticate()

    def now(self) -> datetime:
        """Returns the time by the API server's clock, once that server has answered a request."""
        return self.transport.clock.now()

    def list_all(
        self,
        resource: Resource,
        namespace: str | None,
        convert: Callable[[Json], T],
        selector: str | None = None,
        name: str | None = None,
    ) -> list[T]:
        """Lists objects, and keeps in memory only what `convert` makes of each."""
        query = {"labelSelector": selector, "fieldSelector": name and f"metadata.name={name}"}
        return self._list(_Request(Action("list", resource, namespace), query=query), convert)

    def list_where(
        self, resource: Resource, namespace: str, convert: Callable[[Json], T], fields: str
    ) -> list[T]:
        """Lists the objects that match the field selector `fields`."""
        action = Action("list", resource, namespace)
        return self._list(_Request(action, query={"fieldSelector": fields}), convert)

    def list_metadata(
        self,
        resource: Resource,
        namespace: str | None,
        convert: Callable[[Json], T],
        selector: str | None,
    ) -> list[T]:
        action, query = Action("list", resource, namespace), {"labelSelector": selector}
        return self._list(_Request(action, query=query, accept=_ONLY_METADATA), convert)

    def may_list_everywhere(self, resource: Resource) -> bool:
        """Whether this account may list the resource in all namespaces. Asks for one object."""
        action = Action("list", resource, None)
        try:
            self._send(_Request(action, query={"limit": 1}, accept=_ONLY_METADATA), Reply.read)
        except RefusedError:
            return False
        return True

    def get(self, resource: Resource, namespace: str | None, name: str) -> Json | None:
        try:
            return self._send(_Request(Action("get", resource, namespace), name), _object)
        except RefusedError as error:
            if error.reason == "NotFound":
                return None
            raise

    def create(self, resource: Resource, namespace: str, body: Json) -> Json:
        return self._send(_Request(Action("create", resource, namespace), body=body), _object)

    def merge(self, resource: Resource, key: tuple[str, str], body: Json) -> Json:
        """Sends a merge patch. It may be retried, so it must not depend on an earlier read."""
        action = Action("patch", resource, key[0])
        return self._send(_Request(action, key[1], body=body, body_type=_MERGE_PATCH), _object)

    def apply(self, resource: Resource, key: tuple[str, str], body: Json) -> Json:
        """Sends a server-side apply, which leaves the fields of other writers as they are."""
        action, query = Action("patch", resource, key[0]), {"force": "true"}
        return self._send(_Request(action, key[1], query, body, body_type=_APPLY), _object)

    def patch_once(
        self, resource: Resource, key: tuple[str, str], body: list[Json], *, dry_run: bool = False
    ) -> Json:
        """Sends a JSON Patch, with no retry: after a wait, its plan may be out of date."""
        action = Action("patch", resource, key[0])
        query = {"dryRun": "All" if dry_run else None}
        # A tenth of the time is left, to learn whether a patch with no answer has landed.
        patience = min(_PATCH_PATIENCE, self.deadline.check() * 0.9)
        request = _Request(action, key[1], query, body, patience=patience, body_type=_JSON_PATCH)
        try:
            return self._attempt(request, _object)
        except SilenceError:
            raise TransientError(
                f"The API server did not answer a request to {action} in time; "
                "look for an admission webhook that hangs, or raise --timeout."
            ) from None

    def _list(self, request: _Request, convert: Callable[[Json], T]) -> list[T]:
        items: list[T] = []
        token, restarts = None, 0
        while True:
            start = {"continue": token} if token else {"resourceVersion": self.cached and "0"}
            page = replace(request, query={**request.query, "limit": PAGE_ITEMS, **start})
            try:
                more, metadata = self._send(page, lambda reply: read_list(reply.chunks, convert))
            except RefusedError as error:
                if error.status != 410 or restarts == _LIST_RESTARTS:
                    raise
                items, token, restarts = [], None, restarts + 1  # the continue token expired
                continue
            items += more
            if not (token := metadata.get("continue")):
                return items

    def _send(self, request: _Request, parse: Callable[[Reply], T]) -> T:
        if self.attempts == 1:
            return self._attempt(request, parse)
        return with_retries(lambda: self._attempt(request, parse), self.deadline, self.attempts)

    def _attempt(self, request: _Request, parse: Callable[[Reply], T]) -> T:
        self.deadline.check()
        with self.transport.open(request.as_http(), self.deadline, request.patience) as reply:
            if not 200 <= reply.status < 300:
                raise rejection(reply, request.action)
            try:
                return parse(reply)
            except (NotAListError, msgspec.DecodeError):
                raise not_from_kubernetes(request.action) from None


def _object(reply: Reply) -> Json:
    parsed = msgspec.json.decode(reply.read(), type=Json)
    if parsed.get("kind") in {None, "Status"} or "metadata" not in parsed:
        raise msgspec.DecodeError("not an object")
    return parsed
