"""Records on a service's clusters the release that a hook has found ready."""

from reconciler.kube.api import Api
from reconciler.kube.resources import CLUSTERS
from reconciler.model.snapshot import Snapshot
from reconciler.plan.release import release_of
from reconciler.rules.annotations import RELEASED
from reconciler.spec.release import write_release


def record_release(api: Api, snapshot: Snapshot) -> None:
    text = write_release(release_of(snapshot))
    for _, cluster in snapshot.managed:
        if cluster.released != text:
            api.merge(CLUSTERS, cluster.key, {"metadata": {"annotations": {RELEASED: text}}})
