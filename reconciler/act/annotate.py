"""Writes a pause or an override on a RayService, with a person's credentials. No run does this."""

from collections.abc import Callable, Mapping

from reconciler.base.errors import InvalidError, OutOfTimeError, RaydriftError, TransientError
from reconciler.kube.api import Api
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import SELF_REVIEWS, SERVICES, Json
from reconciler.model.snapshot import Key, Service
from reconciler.observe.fleet import FleetReader
from reconciler.observe.scope import not_managed

Annotations = Mapping[str, str | None]  # None removes one

IN_DOUBT = "It may have been stored all the same: `raydrift diff` shows whether it was."
_TRIES = 8
_WHO_AM_I_SECONDS = 5


def who_am_i(api: Api) -> str:
    """Returns the caller's name, or "" if the server does not say, as before Kubernetes 1.28."""
    api = api.briefly(_WHO_AM_I_SECONDS)
    review = {"apiVersion": f"{SELF_REVIEWS.group}/v1", "kind": "SelfSubjectReview"}
    try:
        answer = api.deadline.call(lambda: api.create(SELF_REVIEWS, "", review))
    except RaydriftError:
        return ""
    return str(answer.get("status", {}).get("userInfo", {}).get("username", ""))


def annotate(
    reader: FleetReader, service: Service, change: Callable[[Service], Annotations]
) -> Service:
    """Writes the annotations that `change` gives, and returns the service as it was just before.

    The new annotations depend on the old ones, so after another person's write it starts again.
    """
    key = service.key
    for _ in range(_TRIES):
        if not (annotations := change(service)):
            return service
        meta = {"annotations": annotations, "resourceVersion": service.revision}
        try:
            reader.api.merge(SERVICES, key, {"metadata": meta})
        except (TransientError, OutOfTimeError) as error:
            raise RaydriftError(f"{error} {IN_DOUBT}") from None
        except RefusedError as error:
            if error.reason != "Conflict":
                raise
        else:
            return service
        # After a lost reply, a retry conflicts with its own first try.
        if _has_annotations(reader.api, key, annotations):
            return service
        if (fresh := reader.service(key)) is None:
            raise InvalidError(not_managed(key.name, [key.namespace], reader.selector))
        service = fresh
    raise RaydriftError(f"RayService {key} kept changing, so nothing was stored; try again.")


def _has_annotations(api: Api, key: Key, annotations: Annotations) -> bool:
    """Whether the service has these annotations now."""

    def matches(raw: Json) -> bool:
        stored = raw["metadata"].get("annotations") or {}
        return all(stored.get(name) == value for name, value in annotations.items())

    return any(api.list_all(SERVICES, key.namespace, matches, name=key.name))
