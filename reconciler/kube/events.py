"""Lists the Events of one object, and none of its neighbours'."""

from reconciler.kube.api import Api, _Request
from reconciler.kube.rejections import Action
from reconciler.kube.resources import EVENTS, Json


def events_about(api: Api, namespace: str, uid: str) -> list[Json]:
    query = {"fieldSelector": f"involvedObject.uid={uid}"}
    return api._list(_Request(Action("list", EVENTS, namespace), query=query), lambda raw: raw)
