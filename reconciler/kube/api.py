"""The API server's verbs, with paging and retries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from reconciler.base.deadline import Deadline
from reconciler.base.errors import TransientError
from reconciler.base.retry import ATTEMPTS, with_retries
from reconciler.kube.rejections import Action, RefusedError, not_from_kubernetes, rejection
from reconciler.kube.resources import Json, Resource
from reconciler.kube.transport import Transport
from reconciler.net.http import SilenceError, TooLargeError

T = TypeVar("T")

FIELD_MANAGER = "raydrift"
# The server pages by count, so the count follows the size of the items seen so far.
FIRST_PAGE_ITEMS, _MOST_PAGE_ITEMS = 100, 2000
PAGE_BYTES = 4 << 20
_MOST_PAGE_BYTES = 3 * PAGE_BYTES
_LIST_RESTARTS = 3
# The API server gives up on a write after 34 s. Only its answer can name a webhook that hangs.
_PATCH_PATIENCE = 35.0
_JSON = "application/json"
_ONLY_METADATA = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"
_METHODS = {"list": "GET", "get": "GET", "create": "POST", "patch": "PATCH"}


class _Page(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None  # parsed one at a time, since a dictionary is ten times larger


@dataclass(frozen=True, slots=True)
class _Request:
    action: Action
    name: str | None = None
    query: Mapping[str, object] | None = None
    body: Json | list[Json] | None = None
    accept: str = _JSON
    patience: float | None = None
    most_bytes: int | None = None

    @property
    def path(self) -> str:
        path = self.action.resource.path(self.action.namespace, self.name)
        given = {key: value for key, value in (self.query or {}).items() if value}
        return f"{path}?{urlencode(given)}" if given else path

    @property
    def content_type(self) -> str | None:
        if self.action.verb != "patch":
            return _JSON if self.body else None
        return f"application/{'json' if isinstance(self.body, list) else 'merge'}-patch+json"


@dataclass(frozen=True, slots=True)
class Api:
    transport: Transport
    deadline: Deadline
    attempts: int = ATTEMPTS
    patch_patience: float = _PATCH_PATIENCE

    def authenticate(self) -> None:
        self.transport.authenticate()

    def now(self) -> datetime:
        """By the API server's clock, once it has answered a request."""
        return self.transport.clock.now()

    def list_all(
        self,
        resource: Resource,
        namespace: str | None,
        convert: Callable[[Json], T],
        selector: str | None = None,
        name: str | None = None,
    ) -> list[T]:
        """Only what `convert` keeps of each item outlives its page."""
        query = {"labelSelector": selector, "fieldSelector": name and f"metadata.name={name}"}
        return self._list(_Request(Action("list", resource, namespace), query=query), convert)

    def list_metadata(
        self,
        resource: Resource,
        namespace: str | None,
        convert: Callable[[Json], T],
        selector: str | None,
    ) -> list[T]:
        action, query = Action("list", resource, namespace), {"labelSelector": selector}
        return self._list(_Request(action, query=query, accept=_ONLY_METADATA), convert)

    def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        try:
            return self._send(_Request(Action("get", resource, namespace), name), _object)
        except RefusedError as error:
            if error.reason == "NotFound":
                return None
            raise

    def create(self, resource: Resource, namespace: str, body: Json) -> Json:
        query = {"fieldManager": FIELD_MANAGER}
        return self._send(
            _Request(Action("create", resource, namespace), None, query, body), _object
        )

    def merge(self, resource: Resource, key: tuple[str, str], body: Json) -> Json:
        """A merge patch. It is tried again, so it must not rest on anything that was read."""
        action, query = Action("patch", resource, key[0]), {"fieldManager": FIELD_MANAGER}
        return self._send(_Request(action, key[1], query, body), _object)

    def patch_once(
        self, resource: Resource, key: tuple[str, str], body: list[Json], *, dry_run: bool = False
    ) -> Json:
        """A JSON Patch. It is never tried again: after a wait, its reasons may no longer hold."""
        action = Action("patch", resource, key[0])
        query = {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else None}
        # A tenth of the time is left, to learn whether a patch with no answer has landed.
        patience = min(self.patch_patience, _PATCH_PATIENCE, self.deadline.check() * 0.9)
        try:
            return self._attempt(_Request(action, key[1], query, body, patience=patience), _object)
        except SilenceError:
            raise TransientError(
                f"The API server did not answer a request to {action} in time; "
                "look for an admission webhook that hangs, or raise --timeout."
            ) from None

    def _list(self, request: _Request, convert: Callable[[Json], T]) -> list[T]:
        items: list[T] = []
        token, limit, restarts = None, FIRST_PAGE_ITEMS, 0
        while True:
            query = {**(request.query or {}), "limit": limit, "continue": token}
            most_bytes = _MOST_PAGE_BYTES if limit > 1 else None
            try:
                page = self._send(replace(request, query=query, most_bytes=most_bytes), _page)
            except TooLargeError:
                limit = max(1, limit // 8)
                continue
            except RefusedError as error:
                if error.status != 410 or restarts == _LIST_RESTARTS:
                    raise
                items, token, restarts = [], None, restarts + 1  # the continue token expired
                limit = FIRST_PAGE_ITEMS
                continue
            items += (convert(msgspec.json.decode(item)) for item in page.items or ())
            if not (token := page.metadata.get("continue")):
                return items
            if page.items:
                fitting = PAGE_BYTES * len(page.items) // sum(map(len, page.items))
                limit = max(1, min(fitting, _MOST_PAGE_ITEMS))
            del page  # before the next one arrives

    def _send(self, request: _Request, parse: Callable[[bytes], T]) -> T:
        if self.attempts == 1:
            return self._attempt(request, parse)
        return with_retries(lambda: self._attempt(request, parse), self.deadline, self.attempts)

    def _attempt(self, request: _Request, parse: Callable[[bytes], T]) -> T:
        self.deadline.check()
        reply = self.transport.send(
            _METHODS[request.action.verb],
            request.path,
            request.body,
            request.content_type,
            self.deadline,
            accept=request.accept,
            patience=request.patience,
            most_bytes=request.most_bytes,
        )
        if not 200 <= reply.status < 300:
            raise rejection(reply, request.action)
        try:
            return parse(reply.body)
        except ValueError:
            raise not_from_kubernetes(request.action) from None


def _page(body: bytes) -> _Page:
    return msgspec.json.decode(body, type=_Page)


def _object(body: bytes) -> Json:
    parsed = msgspec.json.decode(body, type=Json)
    if parsed.get("kind") in {None, "Status"} or "metadata" not in parsed:
        raise ValueError("not an object")
    return parsed
