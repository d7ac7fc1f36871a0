"""Finds out which installations' CronJobs are suspended. A run never asks."""

from collections.abc import Collection
from contextlib import suppress

from reconciler.base.errors import RaydriftError
from reconciler.kube.api import Api
from reconciler.kube.resources import CRONJOBS, Json
from reconciler.model.snapshot import Key
from reconciler.observe.decode import decode_key
from reconciler.rules.base import dig

_MOST_GETS = 5  # for more it takes one list, since each service may have a release of its own
_MOST_SECONDS = 3  # no write rests on the answer


def suspended_among(api: Api, cronjobs: Collection[Key]) -> set[Key]:
    """Returns the CronJobs that are suspended. One that is missing or unreadable is left out."""
    api = api.briefly(min(_MOST_SECONDS, api.deadline.remaining / 4))
    found: list[Key | None] = []
    if len(cronjobs) <= _MOST_GETS:
        for key in cronjobs:
            with suppress(RaydriftError):
                found.append(_if_suspended(api.get(CRONJOBS, *key)))
    else:
        first, *others = {key.namespace for key in cronjobs}
        with suppress(RaydriftError):
            found = api.list_all(CRONJOBS, None if others else first, _if_suspended)
    return set(cronjobs).intersection(found)


def _if_suspended(raw: Json | None) -> Key | None:
    return decode_key(raw) if raw and dig(raw, "spec", "suspend") else None
